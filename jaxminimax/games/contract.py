"""What every game and every strategy provides, and the bookkeeping that they share."""

import abc
import dataclasses
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxminimax.games.arrays import as_argument, as_array, cast, float_dtype, widest
from jaxminimax.games.levels import Origin, from_zero
from jaxminimax.games.records import Certificate, Entry, Ledger, Result, State
from jaxminimax.games.status import Status, first_fault, is_concrete, poison, raise_if_known
from jaxminimax.scans import safe_sqrt, scan
from jaxminimax.scans.placement import on_auto_axes

_LAST_COUNT = 2**31 - 1


class Learner(Protocol):
    """Anything that predicts one round at a time. `x` is what is revealed before the round."""

    def init(self, y: Any, /) -> Any: ...
    def predict(self, state: Any, x: Any = None, /) -> Array: ...
    def update(self, state: Any, y: Any, x: Any = None, /) -> Any: ...


class Law(NamedTuple):
    """A distribution over finitely many outcomes."""

    points: Float[Array, "k ..."]
    probabilities: Float[Array, " k"]


class Game(eqx.Module):
    """What is fixed before the first round. Sizes are static, and numbers are leaves."""

    horizon: eqx.AbstractVar[int | None]

    def __check_init__(self) -> None:
        if is_concrete(self):
            # Not ensure_compile_time_eval, which would compile each constant of the check apart.
            with jax.core.eval_context():
                raise_if_known(status_of(self))

    @abc.abstractmethod
    def check(self) -> Int[Array, ""]:
        """The `Status` of the game's numbers."""

    @abc.abstractmethod
    def sweep(self, status: Int[Array, ""]) -> "Strategy":
        """The backward sweep, which `solve` calls."""

    @abc.abstractmethod
    def best_predictions(self, y: Array, x: Any) -> Array:
        """The best comparator's predictions on encoded outcomes, which `hindsight` calls."""

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        """The `Status` of what `best_predictions` needs beyond `check`."""
        return first_fault()

    def check_given(self, x: Any) -> None:
        """Raises if rounding would spoil `x`, which is a whole game's, as the user passed it."""

    def ignores_level(self) -> bool:
        """Whether a constant added to the outcomes is known to change no score.

        If so, its strategy provides `has_begun` and `raised`.
        """
        return False

    @property
    def ignores_slope(self) -> bool:
        """Whether legal outcomes may climb at any rate, so that their steps dwarf the errors."""
        return False

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        """The `Status` of what `best_predictions` gave."""
        return first_fault((jnp.isfinite(path), Status.NON_FINITE_OUTCOME))

    @property
    def outcome_shape(self) -> tuple[int, ...] | None:
        """The shape of an encoded outcome, or None if any will do."""
        return None

    def encode(self, y: Array) -> tuple[Array, Int[Array, ""]]:
        """One round's outcome as floats, with its `Status`."""
        if self.outcome_shape not in (None, y.shape):
            raise ValueError(f"an outcome must have shape {self.outcome_shape}, got {y.shape}")
        return y.astype(float_dtype(y.dtype)), first_fault()

    def check_rounds(self, y: Any, whole: bool) -> None:
        """Raises unless `y` is a sequence, which reaches the horizon if it is the `whole` game."""
        if y.ndim == 0 or len(y) == 0:
            raise ValueError(f"y must have one row for each round, got shape {y.shape}")
        if whole and self.horizon not in (None, len(y)):
            raise ValueError(
                f"y has {len(y)} rows but the game's horizon is {self.horizon}. Time is the "
                "leading axis; use jax.vmap for a batch of series"
            )

    def encode_rounds(self, y: Array, whole: bool = True) -> tuple[Array, Int[Array, ""]]:
        """`encode` for a sequence."""
        self.check_rounds(y, whole)
        y, statuses = jax.vmap(self.encode)(y)
        return y, jnp.max(statuses)


class Strategy(eqx.Module):
    """A solved game, and a `Learner`.

    A subclass gives the arithmetic of one round. It runs in the dtype of the outcomes: the
    public methods cast the strategy first.

    Attributes:
        game: The game that was solved.
        value: The regret guaranteed on the game's domain.
        status: A `Status`. Every number is NaN unless it is OK.
    """

    game: eqx.AbstractVar[Game]
    value: eqx.AbstractVar[Float[Array, ""]]
    status: eqx.AbstractVar[Int[Array, ""]]

    def init(self, y: ArrayLike) -> State:
        """The state before the first round. `y` gives only the shape and dtype of an outcome."""
        return _init(self, as_array(y))

    def predict(self, state: State, x: Any = None) -> Array:
        """The prediction for the next round."""
        prediction, status = _predict(self, state, _revealed(x))
        raise_if_known(status)
        return prediction

    def update(self, state: State, y: ArrayLike, x: Any = None) -> State:
        """The state once the round's outcome `y` is revealed."""
        origin = Origin(self, state, y, rounds=False)
        state = _update(self, origin.state, origin.y, _revealed(x))
        raise_if_known(state.status)
        return origin.kept_in(state)

    def result(self, state: State) -> Result:
        """The loss, regret and certificate of the rounds so far."""
        result = _result(self, state)
        if is_concrete(result.status) and not state.status:
            raise_if_known(result.status)
        return result

    def value_to_go(self, state: State) -> Float[Array, ""]:
        """V_t: the final regret is at most the loss so far plus this, if the rest is legal."""
        if self.game.horizon is None:
            raise ValueError("a game with no horizon has no value to go: use result(state)")
        return _value_to_go(self, state)

    @property
    @abc.abstractmethod
    def coefficients(self) -> Any:
        """The papers' objects by name. Index `t - 1` belongs to round `t`."""

    @abc.abstractmethod
    def exact(self) -> Bool[Array, ""]:
        """The test behind `is_exact`."""

    @abc.abstractmethod
    def blank_memory(self, zero: Array) -> Any:
        """The memory before the first round, given an outcome of zeros."""

    @abc.abstractmethod
    def move(self, state: State, x: Any) -> Array:
        """The next round's prediction."""

    @abc.abstractmethod
    def advance(self, state: State, y: Array, x: Any) -> tuple[Any, Entry]:
        """The memory after the encoded outcome `y`, and the round's entry."""

    @abc.abstractmethod
    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        """What anybody's `prediction` costs in the next round."""

    @abc.abstractmethod
    def maximin_law(self, state: State, x: Any) -> Law:
        """The hardest distribution of the next outcome. Its points are legal."""

    @abc.abstractmethod
    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        """Maps any `u` of an outcome's shape onto the next round's domain, differentiably.

        Zero goes to the domain's centre, and the unit ball covers the whole domain.
        """

    def has_begun(self, state: State) -> Array:
        """Whether each coordinate has had an outcome."""
        raise NotImplementedError

    def raised(self, memory: Any, amount: Array) -> Any:
        """The memory as it would be if all the outcomes so far had been higher by `amount`."""
        raise NotImplementedError

    def check_round(self, x: Any) -> Int[Array, ""]:
        """The `Status` of what is revealed before a round."""
        if x is not None:
            raise ValueError("this game fixes everything in advance, so it takes no x")
        return first_fault()

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        """The best comparator's loss on the rounds so far."""
        return state.ledger.comparator_loss.value

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array] | None:
        """The comparator's own objective on the whole game's outcomes, and its rounding error.

        It is for a strategy whose `comparator_loss` rests on the regret identity.
        """
        return None

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        """The `Status` of such a strategy's `comparator_loss`, where it cannot be refitted."""
        return first_fault()

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        """What the identity adds to its terms at `state`, which may be known to be `finished`."""
        zero = jnp.zeros_like(state.ledger.loss.value)
        if finished:
            return zero
        early = state.t != self.game.horizon
        return jax.lax.cond(early, lambda: self.early_correction(state), lambda: zero)

    def early_correction(self, state: State) -> Float[Array, ""]:
        """`correction` before the horizon. Unless a subclass knows its form, it checks nothing."""
        return state.ledger.loss.value - self.comparator_loss(state) - state.ledger.identity.value

    def check_scores(self, state: State) -> Int[Array, ""]:
        """The `Status` of what only the comparator's loss and the certificate depend on."""
        return first_fault()

    @property
    def is_robust(self) -> bool:
        """Whether its regret is reliable in any dtype, so that it need not wait for the checks."""
        return False

    def guarantee(self, state: State) -> Float[Array, ""]:
        """The most that the identity's terms so far could sum to, at the data's own bound."""
        scale, allowance = state.ledger.squared_scale, state.ledger.allowance.value
        return jnp.where(jnp.isinf(scale), scale, scale * allowance)

    def next_status(self, state: State, x: Any) -> Int[Array, ""]:
        """Whether another round can be played."""
        in_time = self.game.horizon is None or state.t < self.game.horizon
        return first_fault(state.status, (in_time, Status.PAST_HORIZON), self.check_round(x))

    def record(self, state: State, memory: Any, entry: Entry, rounds: int, status: Array) -> State:
        """The state after `rounds` more rounds, which `entry` sums up."""
        t = jnp.minimum(state.t, _LAST_COUNT - rounds) + rounds
        status = first_fault(status, (jnp.isfinite(entry.loss), Status.NON_FINITE_OUTCOME))
        return State(t, memory, state.ledger.plus(entry), status)

    def step(self, state: State, y: Array, x: Any) -> tuple[State, Entry]:
        """`update` for an encoded outcome, with the round's entry."""
        memory, entry = self.advance(state, y, x)
        return self.record(state, memory, entry, 1, self.next_status(state, x)), entry

    def rollout(self, state: State, y: Array, x: Any, whole: bool) -> tuple[State, Array, Array]:
        """The last state, the predictions and the identity's terms. `whole`: from a new state."""

        def one_round(state: State, row: tuple[Array, Any]) -> tuple[State, tuple[Array, Array]]:
            prediction = poison(self.move(state, row[1]), self.next_status(state, row[1]))
            state, entry = self.step(state, *row)
            return state, (prediction, entry.term)

        state, (predictions, terms) = scan(one_round, state, (y, x))
        return state, predictions, terms

    def total_loss(self, predictions: Array, y: Array, x: Any) -> Float[Array, ""]:
        """What anybody's predictions cost over the whole game."""

        def one_round(state: State, row: tuple[Array, Array, Any]) -> tuple[State, Array]:
            return self.step(state, *row[1:])[0], self.round_loss(state, *row)

        return jnp.sum(scan(one_round, self.init(y[0]), (predictions, y, x))[1])


def _revealed(x: Any) -> Any:
    """Whole numbers on the host, as floats. Anything else is the strategy's own business."""
    if x is None or not isinstance(x, (int, list, np.ndarray, np.integer)):
        return x
    x = as_argument(x)
    return x.astype(float) if x.dtype.kind in "iub" else x


def in_dtype_of(state: State, *trees: Any) -> Any:
    """The pytrees in the dtype that `state` is played in."""
    return cast(trees, state.ledger.loss.value.dtype)


@jax.jit
@on_auto_axes
def status_of(game: Game) -> Int[Array, ""]:
    """The game's `check`, compiled once for both its constructor and `solve`."""
    return widest(game).check()


@jax.jit
def _init(strategy: Strategy, y: Array) -> State:
    zero = jnp.zeros_like(strategy.game.encode(y)[0])
    memory = cast(strategy, zero.dtype).blank_memory(zero)
    ledger = Ledger.empty(jnp.zeros_like(zero, shape=()))
    return State(jnp.zeros((), jnp.int32), memory, ledger, strategy.status)


@jax.jit
def _predict(strategy: Strategy, state: State, x: Any) -> tuple[Array, Array]:
    strategy, x = in_dtype_of(state, strategy, x)
    status = strategy.next_status(state, x)
    return poison(from_zero(strategy.move(state, x), state), status), status


def check_fits(strategy: Strategy, state: State, y: Array, x: Any) -> None:
    """Raises unless the outcome has the shape that the state was started with."""
    expected = jax.eval_shape(Strategy.predict, strategy, state, x).shape
    if y.shape != expected:
        raise ValueError(f"the state was started for outcomes of shape {expected}, got {y.shape}")


@jax.jit
def _update(strategy: Strategy, state: State, y: Array, x: Any) -> State:
    y, status = strategy.game.encode(y)
    strategy, y, x = in_dtype_of(state, strategy, y, x)
    check_fits(strategy, state, y, x)
    return strategy.step(state._replace(status=first_fault(state.status, status)), y, x)[0]


@jax.jit
def _result(strategy: Strategy, state: State) -> Result:
    (strategy,) = in_dtype_of(state, strategy)
    return score(strategy, state, finished=False)


def score(
    strategy: Strategy, state: State, finished: bool, refitted: tuple[Array, Array] | None = None
) -> Result:
    """The state's result, checked against the regret identity.

    The loss never waits for that check, so a program that reads no certificate computes none.
    """
    ledger = state.ledger
    comparator_loss, rounding = refitted or (strategy.comparator_loss(state), 0)
    loss, correction = ledger.loss.value, strategy.correction(state, finished)
    eps = jnp.finfo(loss.dtype).eps
    rounding += 1e3 * eps**2 * state.t.astype(loss.dtype) * ledger.allowance.value
    holds = cancels(loss, -comparator_loss, -ledger.identity.value, -correction, rounding=rounding)
    checks = [strategy.check_scores(state), (holds, Status.BROKEN_IDENTITY)]
    if refitted is None:
        checks.append(strategy.check_without_labels(state))
    status = first_fault(state.status, *checks)
    certificate = Certificate(
        terms=None,
        identity=ledger.identity.value,
        correction=correction,
        scale=safe_sqrt(ledger.squared_scale),
        guarantee=strategy.guarantee(state) + correction,
        in_domain=ledger.in_domain & (status == 0),
        unclipped=ledger.unclipped & (status == 0),
    )
    compared = comparator_loss, loss - comparator_loss
    compared = poison(compared, state.status if strategy.is_robust else status)
    return Result(
        None, poison(loss, state.status), *compared, poison(certificate, status), state, status
    )


def cancels(*sums: Array, rounding: Any = 0) -> Bool[Array, ""]:
    """Whether sums that should add up to zero do, to a quarter of their dtype's digits."""
    info = jnp.finfo(sums[0].dtype)
    allowed = sum(info.eps**0.25 / 4 * jnp.abs(term) for term in sums)
    return jnp.abs(sum(sums)) <= allowed + rounding + info.tiny / info.eps


@jax.jit
def _value_to_go(strategy: Strategy, state: State) -> Array:
    # The final regret is the identity's sum, and the rounds to come add at most their allowance.
    (value,) = in_dtype_of(state, strategy.value)
    ledger = state.ledger
    remaining = value - ledger.allowance.value
    return poison(remaining + (ledger.identity.value - ledger.loss.value), state.status)


def with_rounds(result: Result, predictions: Array, terms: Array) -> Result:
    """A state's result, with the per-round arrays of the play that led to it."""
    certificate = dataclasses.replace(result.certificate, terms=terms)
    return dataclasses.replace(result, predictions=predictions, certificate=certificate)
