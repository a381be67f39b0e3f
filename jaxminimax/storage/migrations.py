"""From the forms of earlier formats to today's."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxminimax.games.algebra import outer
from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import State, in_dtype_of
from jaxminimax.games.regression import Regression
from jaxminimax.games.regression.budgeted import BudgetedRules
from jaxminimax.games.tracking import Smooth, Tracking
from jaxminimax.games.tracking.filtered import KalmanFilter
from jaxminimax.games.tracking.models import GeneralModel
from jaxminimax.games.tracking.stream import SteadyRules
from jaxminimax.scans import Total

Arrays = dict[str, Any]


def fields_from_format_1(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A class's fields. `Tracking` held whether it had gaps, where it now holds the promise."""
    if name != "Tracking":
        return fields
    fields = dict(fields)
    return {"gapless": not fields.pop("gaps") and fields["horizon"] is None} | fields


def arrays_from_format_1(strategy: Strategy, arrays: Arrays) -> Arrays:
    """A state's arrays, by name."""
    if isinstance(strategy.rules, SteadyRules):
        arrays = stream_from_format_1(arrays, isinstance(strategy.rules.model, GeneralModel))
    elif isinstance(strategy.rules, BudgetedRules):
        # The outputs shared one root and one Gram matrix.
        outputs = arrays["memory.moment.value"].shape[arrays["t"].ndim + 1 :]
        for name in [name for name in arrays if name.startswith(("memory.root", "memory.gram"))]:
            shared = np.asarray(arrays[name])
            each = shared.reshape(shared.shape + (1,) * len(outputs))
            arrays = arrays | {name: np.broadcast_to(each, shared.shape + outputs)}
        # Nor were the labels' squares kept. Only their sum over the outputs is read.
        summed = np.asarray(arrays["ledger.comparator_loss.value"])
        share = summed.reshape(summed.shape + (1,) * len(outputs)) / math.prod(outputs)
        squares = share + np.sum(np.asarray(arrays["memory.moment.value"]) ** 2, summed.ndim)
        squares = np.asarray(squares)
        arrays |= {"memory.squares.value": squares, "memory.squares.error": np.zeros_like(squares)}
    return jax.device_put(arrays)


def stream_from_format_1(arrays: Arrays, factored: bool) -> Arrays:
    """The arrays of tracking streams' states.

    They held no correction, which was the regret less the identity, and their covariances whole,
    under another name.
    """
    arrays = {
        name.replace("memory.knowledge.", "memory.covariances."): a for name, a in arrays.items()
    }
    loss, comparator_loss, identity = (
        np.asarray(arrays[f"ledger.{name}.value"])
        for name in ("loss", "comparator_loss", "identity")
    )
    arrays["memory.correction.value"] = np.asarray(loss - comparator_loss - identity)
    arrays["memory.correction.error"] = np.zeros_like(loss)
    covariances = "memory.covariances"
    for name in (f"{covariances}.covariance", f"{covariances}.anchor_covariance"):
        if factored and name in arrays:
            # The matrix's axes follow the batch's, and come before the coordinates'.
            first = min(arrays[f"{covariances}.seen"].ndim, loss.ndim)
            matrix = np.moveaxis(np.asarray(arrays.pop(name)), (first, first + 1), (-2, -1))
            columns, weights = _factors(matrix)
            arrays[f"{name}.columns"] = np.moveaxis(columns, (-2, -1), (first, first + 1))
            arrays[f"{name}.weights"] = np.moveaxis(weights, -1, first)
    return arrays


def state_from_format_1(strategy: Strategy, state: State) -> State:
    """A state whose arrays have today's names and shapes, with today's meanings too."""
    game = strategy.game
    if isinstance(game, Regression) and game.warmup:
        migrate = _with_mean_for_labels_to_come
    elif isinstance(game, Tracking) and game.horizon is not None:
        if isinstance(game.penalty, Smooth) and isinstance(strategy.rules.filter, KalmanFilter):
            return state
        migrate = _rebalanced
    else:
        return state
    for axis in range(state.t.ndim):
        migrate = jax.vmap(migrate, (0 if axis < strategy.status.ndim else None, 0))
    return jax.jit(migrate)(*in_dtype_of(state, strategy), state)


def _rebalanced(strategy: Any, state: State) -> State:
    """Midway, a matrix's comparator held the correction too, and a model's start may differ."""
    ledger = state.ledger
    regret = ledger.identity.value + strategy.rules.correction(state, finished=False)
    comparator_loss = Total.of(ledger.loss.value - regret)
    return state._replace(ledger=ledger._replace(comparator_loss=comparator_loss))


def _with_mean_for_labels_to_come(strategy: Any, state: State) -> State:
    """During the warm-up, its fit took the labels to come as zeros."""

    def backwards(total: Any, row: Any) -> tuple[Any, None]:
        t, (_, gain, rate) = row
        return jnp.where(t >= state.t, gain + (1 - rate) * total, total), None

    warmup, memory = strategy.rules.rounds.warmup, state.memory
    rounds = jnp.arange(len(warmup.rate), dtype=state.t.dtype)
    total = jax.lax.scan(backwards, 0 * warmup.gain[0], (rounds, warmup), reverse=True)[0]
    return state._replace(memory=memory._replace(start=memory.start + outer(total, memory.mean)))


def _factors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns and weights, with no negative weight. Each state is measured in its own size."""
    wide = np.nan_to_num(matrix.astype(np.float64))
    sizes = np.sqrt(np.abs(np.diagonal(wide, axis1=-2, axis2=-1)))[..., None]
    sizes = np.where(sizes > 0, sizes, 1)
    weights, vectors = np.linalg.eigh(wide / sizes / sizes.swapaxes(-2, -1))
    return (sizes * vectors).astype(matrix.dtype), np.maximum(weights, 0).astype(matrix.dtype)
