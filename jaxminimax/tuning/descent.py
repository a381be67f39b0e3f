"""An optax optimiser, run in a compiled loop that can be paused to report progress."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.arena import lbfgs
from jaxminimax.games.status import first_fault
from jaxminimax.games.trees import choose
from jaxminimax.scans import while_loop
from jaxminimax.tuning.problem import BAD_OBJECTIVE

# A run has stalled when this many steps together gain less than this fraction of the objective.
_PATIENCE = 30
_STALL = 5e-5
# The largest slope, as a fraction of the objective, at which a stalled run has found a minimum.
_FLAT = 1e-2


class Run(NamedTuple):
    """A descent between two steps.

    Attributes:
        parameters: Where the next step evaluates the objective.
        optimizer_state: The optimiser's own.
        best: The parameters that gave `min(losses)`.
        probes: Points to try first, stacked. Where one holds NaN, `best` fills in.
        losses: The objective at each step so far, and infinite after that.
        steps: How many steps were taken.
        stopped: Whether the run is over.
        converged: Whether it ended at a minimum.
        status: The `Status` of the starting point.
    """

    parameters: Any
    optimizer_state: Any
    best: Any
    probes: Any
    losses: Float[Array, " steps"]
    steps: Int[Array, ""]
    stopped: Bool[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]


def begin(optimizer: Any, parameters: Any, probes: Any, steps: int) -> Run:
    """A run of at most `steps` steps. An `optimizer` of None is L-BFGS."""
    losses = jnp.full(steps, jnp.inf, jax.tree.leaves(parameters)[0].dtype)
    state, zero, no = _or_default(optimizer).init(parameters), jnp.int32(0), jnp.zeros((), bool)
    return Run(parameters, state, parameters, probes, losses, zero, no, no, zero)


def descend(
    score: Callable[[Any], tuple[Array, Array]], optimizer: Any, run: Run, until: Array
) -> Run:
    """Steps until the run stops or has made `until` steps. `score` gives objective and status."""
    update, searching = _or_default(optimizer).update, optimizer is None
    probe_count = len(jax.tree.leaves(run.probes)[0])

    def step(run: Run) -> Run:
        (value, status), gradient = jax.value_and_grad(score, has_aux=True)(run.parameters)
        first, finite = run.steps == 0, jnp.isfinite(value)
        status = first_fault(status, (finite, BAD_OBJECTIVE))
        status = jnp.where(first, status, run.status)

        # The optimiser sees the objective in units of its first value, so no unit can matter.
        size = jnp.abs(jnp.where(first, value, run.losses[0]))
        size = jnp.where(size > 0, size, 1)
        gradient = jax.tree.map(lambda part: part / size, gradient)
        with jax.numpy_dtype_promotion("standard"):  # optax relies on it.
            changes, state = update(
                gradient,
                run.optimizer_state,
                run.parameters,
                value=value / size,
                grad=gradient,
                value_fn=lambda parameters: score(parameters)[0] / size,
            )

        best, value = jnp.min(run.losses), jnp.where(finite, value, jnp.inf)
        losses = run.losses.at[run.steps].set(jnp.minimum(value, best) if searching else value)
        steepest = optax.tree.norm(gradient, ord="inf") * size
        # A line search backs away from a bad point, and stalls only at a minimum. A fixed step
        # does neither.
        lost = ~(finite & jnp.isfinite(steepest)) & (first | (not searching))
        at_minimum = searching or steepest <= _FLAT * jnp.abs(value)
        converged = ~lost & at_minimum & _stalled(losses, run.steps, probe_count)
        leader = choose(value < best, run.parameters, run.best)
        onwards = optax.apply_updates(run.parameters, changes)
        state = jax.tree.map(_like, state, run.optimizer_state)
        if probe_count:
            # The last of these steps returns to the best probe, where the optimiser begins.
            waiting = _probe(run.probes, run.steps, leader), run.optimizer_state
            onwards, state = choose(run.steps <= probe_count, waiting, (onwards, state))
        return Run(
            parameters=onwards,
            optimizer_state=state,
            best=leader,
            probes=run.probes,
            losses=losses,
            steps=run.steps + 1,
            stopped=converged | lost | (run.steps + 1 == len(losses)),
            converged=converged,
            status=status,
        )

    return while_loop(lambda run: ~run.stopped & (run.steps < until), step, run)


def _probe(probes: Any, index: Array, best: Any) -> Any:
    def filled(column: Array, best: Array) -> Array:
        row = column.at[index].get(mode="fill", fill_value=jnp.nan)
        return jnp.where(jnp.isnan(row), best, row)

    return jax.tree.map(filled, probes, best)


def _stalled(losses: Array, last: Array, first: int) -> Bool[Array, ""]:
    index = jnp.arange(len(losses), dtype=last.dtype)
    earlier = jnp.min(jnp.where(index <= last - _PATIENCE, losses, jnp.inf))
    best = jnp.min(losses)
    return (last >= first + _PATIENCE) & (earlier - best <= _STALL * jnp.abs(best))


def _like(new: Any, old: Any) -> Array:
    return jnp.asarray(new, jnp.result_type(old))


def _or_default(optimizer: Any) -> Any:
    return lbfgs if optimizer is None else optax.with_extra_args_support(optimizer)
