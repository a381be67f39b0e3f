"""An optax optimiser, run in a compiled loop that can be paused to report progress."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

# A run has stalled when this many steps together gain less than this fraction of the objective.
_PATIENCE = 10
_STALL = 2e-5
# The largest slope, as a fraction of the objective, at which a stalled run has found a minimum.
_FLAT = 1e-2


class Run(NamedTuple):
    """A descent between two steps. `best` holds the parameters that gave `min(losses)`."""

    parameters: Any
    optimizer_state: Any
    best: Any
    losses: Float[Array, " steps"]
    steps: Int[Array, ""]
    stopped: Bool[Array, ""]
    converged: Bool[Array, ""]


def begin(optimizer: Any, parameters: Any, steps: int) -> Run:
    """A run of at most `steps` steps. An `optimizer` of None is L-BFGS with a line search."""
    dtype, no = jax.tree.leaves(parameters)[0].dtype, jnp.zeros((), bool)
    state = _or_default(optimizer).init(parameters)
    return Run(parameters, state, parameters, jnp.full(steps, jnp.inf, dtype), jnp.int32(0), no, no)


def descend(objective: Callable[[Any], Array], optimizer: Any, run: Run, until: Array) -> Run:
    """Steps until the run stops or has made `until` steps. The objective should be of size 1."""
    update = _or_default(optimizer).update

    def step(run: Run) -> Run:
        value, slope = jax.value_and_grad(objective)(run.parameters)
        changes, state = update(
            slope, run.optimizer_state, run.parameters, value=value, grad=slope, value_fn=objective
        )
        steepest = jnp.max(jnp.stack([jnp.max(jnp.abs(part)) for part in jax.tree.leaves(slope)]))
        healthy = jnp.isfinite(value) & jnp.isfinite(steepest)
        improved = jnp.isfinite(value) & (value < jnp.min(run.losses))
        losses = run.losses.at[run.steps].set(jnp.where(jnp.isfinite(value), value, jnp.inf))
        # A line search stalls only at a minimum. A fixed step also stalls when it is ill chosen.
        at_minimum = optimizer is None or steepest <= _FLAT * jnp.abs(value)
        converged = healthy & at_minimum & _stalled(losses, run.steps)
        return Run(
            parameters=jax.tree.map(jnp.add, run.parameters, changes),
            optimizer_state=jax.tree.map(_like, state, run.optimizer_state),
            best=jax.tree.map(lambda a, b: jnp.where(improved, a, b), run.parameters, run.best),
            losses=losses,
            steps=run.steps + 1,
            stopped=converged | ~healthy | (run.steps + 1 == len(losses)),
            converged=converged,
        )

    return lax.while_loop(lambda run: ~run.stopped & (run.steps < until), step, run)


def _stalled(losses: Array, last: Array) -> Bool[Array, ""]:
    index = jnp.arange(len(losses), dtype=last.dtype)
    earlier = jnp.min(jnp.where(index <= last - _PATIENCE, losses, jnp.inf))
    best = jnp.min(losses)
    return earlier - best <= _STALL * jnp.abs(best)


def _like(new: Any, old: Any) -> Array:
    return jnp.asarray(new, jnp.result_type(old))


def _or_default(optimizer: Any) -> Any:
    import optax  # It is slow to import, and tuning one number does without it.

    if optimizer is not None:
        return optax.with_extra_args_support(optimizer)
    search = optax.scale_by_backtracking_linesearch(30, decrease_factor=0.4, increase_factor=4.0)
    return optax.lbfgs(linesearch=search)
