"""An optimiser: optax's L-BFGS directions, with a line search of one trial a step.

`optax.lbfgs` evaluates the objective inside its line search, which compiles a game's gradient two
more times. Here each trial is an ordinary step. The weak Wolfe conditions suit an objective that
has kinks, and let the step grow until it leaves a plateau.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxminimax.games.trees import choose

_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 12
_GROWTH = 4.0
# No trial moves a parameter further than this. Most of them are logarithms.
_LONGEST_MOVE = 4.0

_directions = optax.scale_by_lbfgs(memory_size=20)


class Line(NamedTuple):
    """A search from `origin` along `direction`. The right length is between `short` and `long`."""

    memory: Any
    origin: Any
    direction: Any
    value: Float[Array, ""]
    slope: Float[Array, ""]
    length: Float[Array, ""]
    short: Float[Array, ""]
    long: Float[Array, ""]
    trials: Int[Array, ""]


def init(parameters: Any) -> Line:
    """A line of no length, whose first trial is accepted."""
    zero = jnp.zeros((), jax.tree.leaves(parameters)[0].dtype)
    still, endless = optax.tree.zeros_like(parameters), zero + jnp.inf
    memory = _directions.init(parameters)
    return Line(memory, parameters, still, endless, zero, zero, zero, endless, jnp.int32(0))


def update(gradient: Any, line: Line, parameters: Any, *, value: Array, **_: Any) -> tuple:
    """The change that leads to the next trial, given the objective at this one."""
    slope = optax.tree.vdot(gradient, line.direction)
    lower = (value <= line.value + _DECREASE * line.length * line.slope) & jnp.isfinite(slope)
    flatter = jnp.greater_equal(slope, _CURVATURE * line.slope)
    short, long = (
        jnp.where(lower, line.length, line.short),
        jnp.where(lower, line.long, line.length),
    )
    longest = _longest(line.direction)
    shrunk = jnp.where(short > 0, (short + long) / 2, long / _GROWTH)
    length = jnp.where(jnp.isinf(long), jnp.minimum(_GROWTH * short, longest), shrunk)
    onwards = line._replace(length=length, short=short, long=long, trials=line.trials + 1)

    # A step without the curvature condition would spoil the memory, so that starts again.
    memory = choose(flatter, line.memory, _directions.init(parameters))
    ascent, memory = _directions.update(gradient, memory, parameters)
    direction = optax.tree.scale(-1.0, ascent)
    turned = init(parameters)._replace(
        memory=memory,
        direction=direction,
        value=value,
        slope=optax.tree.vdot(gradient, direction),
        length=jnp.minimum(1, _longest(direction)),
    )
    spent = line.trials >= _MOST_TRIALS
    accepted = lower & (flatter | spent | (line.length >= longest))
    line = choose(accepted, turned, choose(spent, init(line.origin), onwards))
    trial = optax.tree.add_scale(line.origin, line.length, line.direction)
    return optax.tree.sub(trial, parameters), line


def _longest(direction: Any) -> Float[Array, ""]:
    return _LONGEST_MOVE / optax.tree.norm(direction, ord="inf")
