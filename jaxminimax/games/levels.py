"""Series whose changes float32 would round away: they lose their level first, or are refused.

Only values that are still on the host can be helped. A JAX array has been rounded already.
"""

import dataclasses
from typing import Any, Protocol

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from jaxminimax.games.arrays import as_argument, as_array, float_dtype
from jaxminimax.games.records import Result, State
from jaxminimax.games.status import is_concrete

# Steps of fewer units in the last place than these are refused, and are worth a change of origin.
_FEWEST, _PLENTY = 16, 1024
# One outcome has no steps to judge by. From this size on, its last place is 1/128 or more.
_LARGE = 2.0**16
# How many steps of a series may show that it needs nothing.
_SAMPLE = 32
# After this many rounds, a stream's errors stand for its steps.
_WARM = 4
_EPS = float(np.finfo(np.float32).eps)
_ADVICE = (
    "which float32 cannot hold. Subtract its level, or call "
    'jax.config.update("jax_enable_x64", True)'
)


class _Game(Protocol):
    """What this module reads of a game, whose own module imports this one."""

    def ignores_level(self) -> bool: ...
    @property
    def ignores_slope(self) -> bool: ...


class _Strategy(Protocol):
    game: Any
    status: Array
    rules: Any


def as_outcomes(y: Any, state: State | None = None) -> Array:
    """`as_array`, unless rounding to float32 would wipe out the steps of one of its columns.

    A flat stretch passes if the rounds before it had a loss, since that series has varied.
    """
    y = as_argument(y)
    if _would_round(y, None) and y.ndim and not _has_varied(state):
        _refuse_if_flattened(y)
    return as_array(y)


def less_level(game: _Game, y: Any, axis: int = 0) -> tuple[Any, NDArray | None]:
    """A whole series less its first value, and that value, if it helps and changes no score."""
    y = as_argument(y)
    if not (_would_round(y, None) and y.ndim > axis):
        return y, None
    rows = y.swapaxes(0, axis)
    if not (_is_coarse(rows) and game.ignores_level()):
        return y, None
    level = np.expand_dims(np.nan_to_num(_first_values(rows)).astype(np.float32), axis)
    level = level.astype(np.float64)
    return y - level, level


class Origin:
    """What one call's outcomes are measured from. A state remembers it between calls.

    Attributes:
        state: The state to play from, measured from the new origin, and holding none itself.
        y: The outcomes, measured likewise.
    """

    def __init__(
        self, strategy: _Strategy, state: State, y: Any, *, rounds: bool, skip: Any = None
    ) -> None:
        """`y` has a leading axis of `rounds` or not. A fleet's next axis is its streams."""
        self.state, self.y, self._value, self._begun = state, as_argument(y), state.origin, None
        dtype, y = state.ledger.loss.value.dtype, self.y
        if self._value is None and not (_would_round(y, dtype) and (rounds or _is_risky(y, state))):
            return
        rows = y if rounds else y[None]
        if not (isinstance(y, np.ndarray) and rows.ndim and is_concrete((strategy, state, skip))):
            self._stay(rounds)
            return
        if skip is not None:
            skip = np.asarray(skip).reshape(rows.shape[:2] + (1,) * (rows.ndim - 2))
            rows = np.where(skip, np.nan, rows)
        if self._value is not None:
            if not rounds and _is_near(rows[0], np.asarray(self._value), state):
                self._stay(rounds)
            else:
                self._move(strategy, rows, rounds)
        elif _needs_origin(rows, state, rounds) and strategy.game.ignores_level():
            self._move(strategy, rows, rounds)
        elif not rounds:
            _refuse_if_lost(rows[0], state)
        elif not _has_varied(state):
            _refuse_if_flattened(rows)
        if rounds and not _has_varied(state):
            check_bends(strategy.game, self.y if skip is None else np.where(skip, np.nan, self.y))

    def _stay(self, rounds: bool) -> None:
        if self._value is None:
            return
        origin = self._value[None] if rounds else self._value
        self.state = self.state._replace(origin=None)
        if isinstance(self.y, np.ndarray) and is_concrete(origin):
            self.y = self.y - np.asarray(origin, np.float64)
        else:
            self.y = jnp.asarray(self.y, origin.dtype) - origin

    def _move(self, strategy: _Strategy, rows: NDArray, rounds: bool) -> None:
        first = _first_values(rows)
        begun = np.asarray(_for_streams(_has_begun, strategy, self.state))
        if begun.shape != first.shape:
            raise ValueError(
                f"the state was started for outcomes of shape {begun.shape}, got {first.shape}"
            )
        old = np.zeros(first.shape) if self._value is None else np.asarray(self._value, np.float64)
        new = np.where(np.isfinite(first), first, old).astype(np.float32)
        amount = old - new
        state = self.state._replace(origin=None)
        state = state._replace(memory=_raised_where(strategy, state, begun, amount))
        if self._value is None:
            # A past that rounding has flattened lost the same digits that this value would.
            # A large one lost none, or it would have had an origin.
            flat = begun & (abs(first) < _LARGE) & (_squared_errors(state, first) == 0)
            state = state._replace(memory=_raised_where(strategy, state, flat, first - new))
        self.state, self.y, self._value = state, self.y - new.astype(np.float64), as_array(new)
        # Until a coordinate's first value its prediction is zero, and must not give that away.
        if not begun.all():
            seen = np.isfinite(rows)
            self._begun = (begun | (np.cumsum(seen, axis=0) > seen))[slice(None) if rounds else 0]

    def restored(self, predictions: Array) -> Array:
        """The call's predictions, measured from zero again."""
        if self._value is None:
            return predictions
        return _plus_where(predictions, self._value, self._begun)

    def restored_result(self, result: Result) -> Result:
        """The call's result, measured from zero again."""
        if self._value is None:
            return result
        assert result.predictions is not None
        predictions, state = self.restored(result.predictions), self.kept_in(result.state)
        return dataclasses.replace(result, predictions=predictions, state=state)

    def kept_in(self, state: State) -> State:
        """The state after the call, which remembers the origin."""
        return state if self._value is None else state._replace(origin=self._value)


def is_coarse(y: Any) -> bool:
    """Whether a series that starts a game would gain from an `Origin`."""
    return _would_round(y, None) and y.ndim > 0 and _is_coarse(y)


def from_zero(values: Array, state: State) -> Array:
    """Predictions from a state's memory, plus its origin if it has one."""
    return values if state.origin is None else _plus_where(values, state.origin, None)


def check_bends(game: _Game, y: Any) -> None:
    """Raises if rounding to float32 would wipe out a column's departures from its own trend."""
    if _would_round(y, None) and y.ndim and len(y) > _FEWEST and game.ignores_slope:
        with np.errstate(invalid="ignore"):
            slopes = np.diff(y.astype(np.float64), axis=0)
        bends, sizes = _steps_and_sizes(slopes[:-1], slopes[1:])[0], _resolution(y)[1]
        _refuse_under(_FEWEST / 4, y, bends, sizes, "leaves its trend")


@jax.jit
def _plus_where(values: Array, origin: Array, begun: Any) -> Array:
    origin = jnp.broadcast_to(origin, values.shape)
    return values + (origin if begun is None else jnp.where(begun, origin, 0))


def _would_round(y: Any, dtype: Any) -> bool:
    """Whether `y` is on the host with more digits than it will be played with."""
    if not isinstance(y, np.ndarray) or not (y.dtype == np.float64 or y.dtype.kind in "iu"):
        return False
    return y.size > 0 and (float_dtype(y.dtype) if dtype is None else dtype) == np.float32


def _is_large(y: NDArray) -> bool:
    return bool((abs(y) >= _LARGE).any())


def _squared_errors(state: State, y: NDArray) -> NDArray:
    """Each stream's mean loss so far, with axes to match its outcome."""
    mean = np.asarray(state.ledger.loss.value) / np.maximum(np.asarray(state.t), 1)
    return mean.reshape(mean.shape + (1,) * (y.ndim - mean.ndim))


def _outweighs(amounts: NDArray, state: State, rounds: int) -> NDArray:
    """Where `amounts` exceed the typical error of a stream that has had that many rounds."""
    errors, t = _squared_errors(state, amounts), np.asarray(state.t)
    return (amounts * amounts > errors) & (t >= rounds).reshape(errors.shape)


def _is_risky(y: NDArray, state: State) -> bool:
    """Whether a single outcome is large, or its last digits are not far below the errors so far."""
    t, loss = state.t, state.ledger.loss.value
    if y.shape[: t.ndim] != t.shape or isinstance(loss, jax.core.Tracer):
        return False
    largest = float(np.fmax.reduce(abs(y), None))
    if largest >= _LARGE:
        return True
    if (_FEWEST * _EPS * largest) ** 2 * int(np.asarray(t).max()) <= float(np.asarray(loss).min()):
        return False
    return bool(_outweighs(_FEWEST * _EPS * y, state, _WARM).any())


def _is_near(y: NDArray, origin: NDArray, state: State) -> bool:
    """Whether the origin still leaves a single outcome plenty of digits."""
    if y.shape != origin.shape:
        return False
    far = _outweighs(_PLENTY * _EPS * (y - origin), state, 0)
    return not (far.any() and np.any(far & (y.astype(np.float32) != origin)))


def _steps_and_sizes(earlier: NDArray, later: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's root mean square step and value, over the pairs that are finite."""
    with np.errstate(all="ignore"):
        steps = later.astype(np.float64) - earlier
        known = np.isfinite(steps)
        count = np.maximum(known.sum(axis=0), 1)
        squares = (np.where(known, a, 0.0) ** 2 for a in (steps, later))
        steps, sizes = (np.sqrt(square.sum(axis=0) / count) for square in squares)
    return steps, sizes


def _resolution(rows: NDArray) -> tuple[NDArray, NDArray]:
    """`_steps_and_sizes` between each column's successive values, across its gaps."""
    missing = ~np.isfinite(rows)
    if not missing.any():
        return _steps_and_sizes(rows[:-1], rows[1:])
    index = np.arange(len(rows)).reshape((-1,) + (1,) * (rows.ndim - 1))
    latest = np.maximum.accumulate(np.where(missing, 0, index), axis=0)
    return _steps_and_sizes(np.take_along_axis(rows, latest, 0)[:-1], rows[1:])


def _is_coarse(rows: NDArray) -> bool:
    stride = 1 + len(rows) // _SAMPLE
    later = rows[1::stride].astype(np.float64, copy=False)
    with np.errstate(invalid="ignore"):
        plenty = abs(later - rows[:-1:stride]) > _PLENTY * _EPS * abs(later)
    if (2 * plenty.sum(axis=0) > len(plenty)).all():
        return False
    steps, sizes = _resolution(rows)
    first = np.nan_to_num(_first_values(rows))
    lone = (np.abs(first) >= _LARGE) & (_rounding(first) > 0)
    return bool(np.any(np.where(steps > 1e-12 * sizes, steps < _PLENTY * _EPS * sizes, lone)))


def _needs_origin(rows: NDArray, state: State, rounds: bool) -> bool:
    if not rounds:
        lost = _rounding(rows[0])
        large = (lost > 0) & (abs(rows[0]) >= _LARGE)
        return bool(np.any(large | _outweighs(2 * _FEWEST * lost, state, _WARM)))
    if not _is_coarse(rows):
        return len(rows) == 1 and _needs_origin(rows, state, False)
    return _is_large(rows) or not _has_varied(state) or _needs_origin(rows, state, False)


def _refuse_if_flattened(rows: NDArray) -> None:
    if _is_coarse(rows):
        _refuse_under(_FEWEST, rows, *_resolution(rows), "moves")


def _refuse_under(units: float, rows: NDArray, steps: NDArray, sizes: NDArray, verb: str) -> None:
    flat = (1e-12 * sizes < steps) & (steps < units * _EPS * sizes)
    if np.any(flat) and np.any(flat := flat & np.any(_rounding(rows) > 0, axis=0)):
        step, size = (np.asarray(a)[flat].flat[0] for a in (steps, sizes))
        raise ValueError(f"y {verb} by steps of {step:.3g} around {size:.3g}, {_ADVICE}")


def _refuse_if_lost(y: NDArray, state: State) -> None:
    """With no steps in view, the errors so far are the measure."""
    if np.any(_outweighs(_FEWEST * _rounding(y), state, _FEWEST) & (abs(y) >= _LARGE)):
        raise ValueError(f"y's errors are no larger than its last digits, {_ADVICE}")


def _rounding(values: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        return np.abs(values - values.astype(np.float32).astype(np.float64))


def _first_values(rows: NDArray) -> NDArray:
    """Each column's first finite value, or NaN."""
    known = np.isfinite(rows)
    first = np.take_along_axis(rows, np.argmax(known, axis=0)[None], 0)[0]
    return np.where(known.any(axis=0), first, np.nan)


def _has_varied(state: State | None) -> bool:
    loss = None if state is None else state.ledger.loss.value
    return loss is not None and is_concrete(loss) and bool(np.all(np.asarray(loss) > 0))


def _has_begun(strategy: _Strategy, state: State) -> Array:
    return strategy.rules.has_begun(state)


def _raised(strategy: _Strategy, state: State, amount: Array) -> Any:
    return strategy.rules.raised(state.memory, amount)


def _raised_where(strategy: _Strategy, state: State, where: NDArray, amount: NDArray) -> Any:
    if not where.any():
        return state.memory
    return _for_streams(_raised, strategy, state, np.where(where, amount, 0).astype(np.float32))


@jax.jit(static_argnums=0)
def _mapped(function: Any, strategy: _Strategy, state: State, *rows: Array) -> Any:
    if state.t.ndim:
        function = jax.vmap(function, (0 if strategy.status.ndim else None, 0, *[0] * len(rows)))
    return function(strategy, state, *rows)


def _for_streams(function: Any, strategy: _Strategy, state: State, *rows: Any) -> Any:
    """`function` for one state or a fleet's. Its result is known, even inside `jit`."""
    with jax.core.eval_context():
        return _mapped(function, strategy, state, *rows)
