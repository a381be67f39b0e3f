"""What every game and every strategy provides, as users see them."""

import abc
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import Numbers, as_argument, as_array, float_dtype
from jaxminimax.games.comparators import Comparators
from jaxminimax.games.levels import Origin, from_zero
from jaxminimax.games.records import Result, State, in_dtype_of
from jaxminimax.games.rollout import first_state, next_prediction, play_round
from jaxminimax.games.rules import Rules
from jaxminimax.games.scoring import score
from jaxminimax.games.status import (
    NON_FINITE_OUTCOME,
    first_fault,
    is_concrete,
    poison,
    raise_if_known,
)
from jaxminimax.games.trees import cast, widest
from jaxminimax.games.tunable import Tunable
from jaxminimax.scans.placement import on_auto_axes


class Learner(Protocol):
    """Anything that predicts one round at a time. `x` is what is revealed before the round."""

    def init(self, y: Any, /) -> Any: ...
    def predict(self, state: Any, x: Any = None, /) -> Array: ...
    def update(self, state: Any, y: Any, x: Any = None, /) -> Any: ...


class Game(Tunable):
    """What is fixed before the first round. Sizes are static, and numbers are leaves.

    Only `sweep` and `best_predictions` must be written.
    """

    horizon: eqx.AbstractVar[int | None]

    def __check_init__(self) -> None:
        if is_concrete(self):
            # Not ensure_compile_time_eval, which would compile each constant of the check apart.
            with jax.core.eval_context():
                raise_if_known(status_of(self))

    @abc.abstractmethod
    def sweep(self, status: Int[Array, ""]) -> "Strategy":
        """The backward sweep, which `solve` calls."""

    @abc.abstractmethod
    def best_predictions(self, y: Array, x: Any) -> Array:
        """The best comparator's predictions on encoded outcomes, which `hindsight` calls."""

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""]) -> "Strategy":
        """For `padded`: the sweep of the game that ends after `rounds`, in full-length arrays."""
        if self.horizon is not None:
            raise TypeError(f"a {type(self).__name__} game cannot be padded")
        return self.sweep(status)

    def coefficients(self, rules: Any) -> Any:
        """The papers' objects by name, read off the game's solved rules."""
        return rules.rounds

    def is_exact(self, rules: Any) -> Bool[Array, ""]:
        """Whether a test shows that the game's solved rules are minimax."""
        return jnp.array(False)

    def check(self) -> Int[Array, ""]:
        """The `Status` of the game's numbers."""
        return first_fault()

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        """The `Status` of what `best_predictions` needs beyond `check`."""
        return first_fault()

    def check_given(self, x: Any) -> None:
        """Raises if rounding would spoil `x`, which is a whole game's, as the user passed it."""

    def ignores_level(self) -> bool:
        """Whether a constant added to the outcomes is known to change no score.

        If so, its rules provide `has_begun` and `raised`.
        """
        return False

    @property
    def ignores_slope(self) -> bool:
        """Whether legal outcomes may climb at any rate, so that their steps dwarf the errors."""
        return False

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        """The `Status` of what `best_predictions` gave."""
        return first_fault((jnp.isfinite(path), NON_FINITE_OUTCOME))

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

    def comparators(self) -> Comparators:
        """The comparators as a family with parameters, which the arena's rivals learn."""
        return Comparators()

    def leader(self) -> Learner | None:
        """What predicts as the best comparator so far would, unless that is the outcomes' mean."""
        return None

    def admit(self, t: Array, y: Array, chosen: bool) -> tuple[Array, Int[Array, ""]]:
        """An outcome in the arena as the players see it. An adversary has `chosen` it, or not."""
        return y, first_fault()


class Strategy(eqx.Module):
    """A solved game, and a `Learner`.

    Attributes:
        game: The game that was solved.
        value: The regret guaranteed on the game's domain.
        status: A `Status`. Every number is NaN unless it is OK.
        rules: The arithmetic of one round, with its coefficients.
    """

    game: Game
    value: Float[Array, ""]
    status: Int[Array, ""]
    rules: Any

    def __init__(self, game: Game, value: Array, status: Array, rules: Rules) -> None:
        self.game, self.value, self.status, self.rules = game, poison(value, status), status, rules

    @property
    def coefficients(self) -> Any:
        """The papers' objects by name. Index `t - 1` belongs to round `t`."""
        return self.game.coefficients(self.rules)

    def init(self, y: Numbers) -> State:
        """The state before the first round. `y` gives only the shape and dtype of an outcome."""
        return _init(self, as_array(y))

    def predict(self, state: State, x: Any = None) -> Array:
        """The prediction for the next round."""
        prediction, status = _predict(self, state, _revealed(x))
        raise_if_known(status)
        return prediction

    def update(self, state: State, y: Numbers, x: Any = None) -> State:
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


def _revealed(x: Any) -> Any:
    """Whole numbers on the host, as floats. Anything else is the strategy's own business."""
    if x is None or not isinstance(x, (int, list, np.ndarray, np.integer)):
        return x
    x = as_argument(x)
    return x.astype(float) if x.dtype.kind in "iub" else x


@jax.jit
@on_auto_axes
def status_of(game: Game) -> Int[Array, ""]:
    """The game's `check`, compiled once for both its constructor and `solve`."""
    return widest(game).check()


@jax.jit
def _init(strategy: Strategy, y: Array) -> State:
    y = strategy.game.encode(y)[0]
    return first_state(cast(strategy.rules, y.dtype), y, strategy.status)


@jax.jit
def _predict(strategy: Strategy, state: State, x: Any) -> tuple[Array, Array]:
    rules, x = in_dtype_of(state, strategy.rules, x)
    prediction, status = next_prediction(rules, state, x)
    return poison(from_zero(prediction, state), status), status


def check_fits(rules: Rules, state: State, y: Array) -> None:
    """Raises unless the outcome has the shape that the state was started with."""
    expected = rules.zero_outcome(state.memory).shape
    if y.shape != expected:
        raise ValueError(f"the state was started for outcomes of shape {expected}, got {y.shape}")


@jax.jit
def _update(strategy: Strategy, state: State, y: Array, x: Any) -> State:
    y, status = strategy.game.encode(y)
    rules, y, x = in_dtype_of(state, strategy.rules, y, x)
    check_fits(rules, state, y)
    return play_round(rules, state._replace(status=first_fault(state.status, status)), y, x)[0]


@jax.jit
def _result(strategy: Strategy, state: State) -> Result:
    (rules,) = in_dtype_of(state, strategy.rules)
    return score(rules, state, finished=False)


@jax.jit
def _value_to_go(strategy: Strategy, state: State) -> Array:
    # The final regret is the identity's sum, and the rounds to come add at most their allowance.
    (value,) = in_dtype_of(state, strategy.value)
    ledger = state.ledger
    remaining = value - ledger.allowance.value
    return poison(remaining + (ledger.identity.value - ledger.loss.value), state.status)


def encoded(game: Game, y: Numbers) -> Array:
    """An outcome as floats. A class label becomes a vertex."""
    y, status = game.encode(as_array(y))
    raise_if_known(status)
    return y
