"""One round of a solved game, in three parts: predicting, scoring, and the domain.

A game's `Rules` hold arithmetic and nothing else. `rollout` keeps the count, the ledger and the
status, and `Strategy` is what users call. All of it runs in the dtype of the outcomes.
"""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import squared_norm
from jaxminimax.games.records import Entry, Ledger, State
from jaxminimax.games.status import first_fault


class Law(NamedTuple):
    """A distribution over finitely many outcomes."""

    points: Float[Array, "k ..."]
    probabilities: Float[Array, " k"]


class Domain(Protocol):
    """The outcomes that are legal in one round."""

    def law(self) -> Law:
        """The hardest distribution of them."""
        ...

    def legal(self, u: Array, /) -> Array:
        """Maps any `u` of an outcome's shape onto them, differentiably.

        Zero goes to their centre, and the unit ball covers them all.
        """
        ...


class Predictor[Input](eqx.Module):
    """How predictions are made. Only `start` and `step` must be written.

    Attributes:
        rounds: A pytree with each round's input on its first axis, or None with no horizon.
        is_linear: Whether `step`'s memory is affine in the one before, so that an engine may run
            all parts of the horizon at once.
    """

    rounds: eqx.AbstractVar[Any]
    is_linear: ClassVar[bool] = False

    @abc.abstractmethod
    def start(self, zero: Array) -> Any:
        """The memory before the first round, given an outcome of zeros."""

    @abc.abstractmethod
    def step(self, row: Input, memory: Any, y: Array) -> tuple[Any, Any]:
        """The memory after the outcome `y`, and the signals that the other methods read."""

    def prediction(self, row: Input, signals: Any) -> Array:
        """The round's prediction, from those of its signals that do not depend on its outcome."""
        return signals

    def preview(self, row: Input, memory: Any) -> Any:
        """The signals as they stand before the outcome. By default it is taken to be zero."""
        return self.step(row, memory, self.zero_outcome(memory))[1]

    def zero_outcome(self, memory: Any) -> Array:
        """Zeros in an outcome's shape, which by default is that of the memory's first array."""
        return jnp.zeros_like(jax.tree.leaves(memory)[0])

    def check_round(self, row: Input, memory: Any) -> Int[Array, ""]:
        """With no horizon, the `Status` of playing a round with this input."""
        return first_fault()

    def play_many(self, play: Callable[..., Any], state: State, y: Array, x: Any) -> Any:
        """With no horizon, `play(state, y, x)`, which takes the rounds one by one.

        Rules that can do part of the work for many rounds at once may do so first.
        """
        return play(state, y, x)

    def check_memory(self, memory: Any) -> Int[Array, ""]:
        """The `Status` of the strategies inside, after a round, for rules that play others."""
        return first_fault()

    def blank_input(self, zero: Array) -> Array:
        """For `delayed`: a legal input, in the shape of any. If it may be left out, its default."""
        return jnp.ones_like(zero, shape=())

    def late_prediction(self, row: Input, memory: Any, delay: Any, pending: Array) -> Array:
        """The prediction from the memory of `delay` rounds ago. `pending` stacks their inputs."""
        return self.prediction(row, self.preview(row, memory))

    def has_begun(self, state: State) -> Array:
        """If the game `ignores_level`: whether each coordinate has had an outcome."""
        raise NotImplementedError

    def raised(self, memory: Any, amount: Array) -> Any:
        """If the game `ignores_level`: the memory, had every outcome been higher by `amount`."""
        raise NotImplementedError

    @property
    def horizon(self) -> int | None:
        return None if self.rounds is None else len(jax.tree.leaves(self.rounds)[0])

    def row(self, t: Array) -> Input:
        """With a horizon, the input of the round after `t` others."""
        return jax.tree.map(lambda column: column[t], self.rounds)


class Scorer[Input](eqx.Module):
    """How a round enters the ledger, and what the ledger comes to. Only `entry` must be written."""

    @abc.abstractmethod
    def entry(self, row: Input, signals: Any, y: Array) -> Entry:
        """The round's line in the ledger."""

    def loss(self, row: Input, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        """What anybody's `prediction` costs."""
        return squared_norm(prediction - y)

    def adjusted(self, state: State) -> Ledger:
        """The ledger, for a domain that bounds the whole game rather than each round."""
        return state.ledger

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        """The best comparator's loss on the rounds so far."""
        return state.ledger.comparator_loss.value

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array] | None:
        """The comparator's own objective on the whole game's outcomes, and its rounding error.

        It is for rules whose `comparator_loss` rests on the regret identity.
        """
        return None

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        """The `Status` of such rules' `comparator_loss`, where it cannot be refitted."""
        return first_fault()

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        """What the identity adds to its terms at `state`, which may be known to be `finished`.

        This default checks nothing. `before_horizon` helps to give a closed form.
        """
        ledger = state.ledger
        rest = ledger.loss.value - self.comparator_loss(state) - ledger.identity.value
        return jnp.zeros_like(rest) if finished else rest

    def guarantee(self, state: State) -> Float[Array, ""]:
        """The most that the identity's terms so far could sum to, at the data's own bound."""
        scale, allowance = state.ledger.squared_scale, state.ledger.allowance.value
        return jnp.where(jnp.isinf(scale), scale, scale * allowance)

    def delay_cost(self, state: State) -> Float[Array, ""] | None:
        """The part of the correction that is owed to late labels, if there are any."""
        return None

    def check_scores(self, state: State) -> Int[Array, ""]:
        """The `Status` of what only the comparator's loss and the certificate depend on."""
        return first_fault()

    @property
    def is_robust(self) -> bool:
        """Whether its regret is reliable in any dtype, so that it need not wait for the checks."""
        return False


class Rules[Input](Predictor[Input], Scorer[Input]):
    """A solved game's arithmetic. For adversaries to play it, it must also give its `domain`.

    `Input` is what is known of a round before its outcome. With a horizon that is its row of
    coefficients. With none it is the caller's `x`: elapsed time, features, or whatever else.
    """

    def domain(self, row: Input, state: State) -> Domain:
        raise NotImplementedError(f"{type(self).__name__} has no domain for an adversary to use")

    def before_horizon(self, state: State, finished: bool, form: Callable[[], Array]) -> Array:
        """A correction's closed `form`, or zero once the horizon is reached."""
        zero = jnp.zeros_like(state.ledger.loss.value)
        return zero if finished else lax.cond(state.t != self.horizon, form, lambda: zero)
