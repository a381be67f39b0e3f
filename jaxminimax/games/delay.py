"""A stream whose labels arrive some rounds late."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.ranges import Range
from jaxminimax.games.records import Entry, Ledger, State
from jaxminimax.games.rollout import first_state, next_row, play_round
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.scoring import score
from jaxminimax.games.status import Status, first_fault
from jaxminimax.games.trees import choose
from jaxminimax.games.wrapper import Wrapper

LONGEST_DELAY = 10_000

EARLY_LABEL = Status.define(
    "EARLY_LABEL",
    83,
    "with live=True no label arrives in the first `delay` rounds, so y must be NaN there. For "
    "labels beside their own rows, leave live out",
)
DROPPED_INPUT = Status.define(
    "DROPPED_INPUT", 84, "a delayed stream that was given x needs it in every later round"
)


def delayed(strategy: Strategy, delay: int, *, live: bool = False) -> Strategy:
    """The strategy, if the label of round t first moves the prediction of round `t + delay + 1`.

    It predicts from the state that the arrived labels give, with this round's `x`. Tracking runs
    that state ahead. The certificate is the undelayed strategy's, plus `delay_cost`, which is
    measured afterwards and not guaranteed.

    Args:
        strategy: Any with no horizon. A mixture goes inside: `delayed(mix(bank), delay)`.
        delay: In rounds, at most 10,000. With 0 the strategy comes back as it is.
        live: Whether each round's `y` is the label that arrives then, that of `delay` rounds
            before, and NaN until the first does. Scores then cover the arrived labels. By default
            each label is passed beside its own row, and held back.

    Example:
        >>> import jaxminimax as jm
        >>> strategy = jm.delayed(jm.solve(jm.Tracking(None, 0.0)), 2)
        >>> jm.play(strategy, [1.0, 2.0, 3.0, 4.0, 5.0]).predictions.tolist()
        [0.0, 0.0, 0.0, 1.0, 2.0]
    """
    if not isinstance(strategy, Strategy):
        got = type(strategy).__name__
        raise TypeError(f"delayed takes a strategy: call solve(game) first; got {got}")
    if strategy.status.ndim:
        raise ValueError("delayed takes one strategy. For a stack, use jax.vmap, or mix it first")
    if check_count("delay", delay, 0) == 0:
        return strategy
    return Delayed(strategy.game, int(delay), bool(live)).around(strategy)


def delayed_each(strategy: Strategy, delays: Sequence[int]) -> Strategy:
    """A stack of delayed strategies, which share one program. Their rounds take no `x`."""
    longest = delayed(strategy, max(1, *delays))

    def own(lag: Array) -> Strategy:
        rules = dataclasses.replace(longest.rules, lag=lag)
        return Strategy(longest.game, longest.value, longest.status, rules)

    return jax.vmap(own)(jnp.array(delays, jnp.int32))


class Delayed(Wrapper):
    """The game of `delayed`."""

    game: Game
    delay: int = eqx.field(static=True)
    live: bool = eqx.field(static=True)
    horizon: ClassVar[None] = None

    def __init__(self, game: Game, delay: int, live: bool) -> None:
        if game.horizon is not None:
            raise ValueError("only a game with no horizon can be delayed: use horizon=None")
        if delay > LONGEST_DELAY:
            raise ValueError(f"delay must be at most {LONGEST_DELAY:,} rounds, got {delay:,}")
        if isinstance(game, Delayed):
            raise ValueError("this strategy is delayed already: give the whole delay once")
        self.game, self.delay, self.live = game, delay, live

    def inner(self) -> Game:
        return self.game

    def around(self, strategy: Strategy) -> Strategy:
        """The delayed form of the inner game's strategy."""
        rules = DelayedRules(strategy.rules, self.delay, self.live)
        return Strategy(self, strategy.value, strategy.status, rules)

    @property
    def outcome_shape(self) -> tuple[int, ...] | None:
        return self.game.outcome_shape

    def check(self) -> Int[Array, ""]:
        return self.game.check()

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        return self.around(self.game.sweep(status))

    def best_predictions(self, y: Array, x: Any) -> Array:
        _refuse_if_live(self.live)
        return self.game.best_predictions(y, x)

    def usual_leaf(self) -> str:
        return f"game.{self.game.usual_leaf()}"

    def search_range(self, rounds: int, x: Array | None) -> Range:
        return self.game.search_range(rounds, x)

    def spelled_out(self) -> Self:
        return eqx.tree_at(lambda own: own.game, self, self.game.spelled_out())


class Memory(NamedTuple):
    """What has arrived, and a ring of the rounds that wait for their labels.

    Attributes:
        arrived: The inner strategy's state on the labels that have.
        undelayed: Its state on all labels, which keeps the score. None if they are live.
        inputs: Each waiting round's `x`.
        held: Its label or, if that is live, its prediction.
        clock: Counts the rounds. Once the ring is full it cycles from `delay` to twice that.
    """

    arrived: State
    undelayed: State | None
    inputs: Array
    held: Array
    clock: Int[Array, ""]

    @property
    def scorer(self) -> State:
        return self.arrived if self.undelayed is None else self.undelayed


class DelayedRules(Rules[Any]):
    """The ledger is the inner strategy's, but for the loss.

    Attributes:
        lag: In a stack of streams with no `x`, each one's own delay, from 0 to `delay`.
    """

    rounds: ClassVar[None] = None

    inner: Any
    delay: int = eqx.field(static=True)
    live: bool = eqx.field(static=True)
    lag: Int[Array, ""] | None = None

    def start(self, zero: Array) -> Memory:
        state = first_state(self.inner, zero, first_fault())
        x, y = (jnp.repeat(a[None], self.delay, 0) for a in (self.inner.blank_input(zero), zero))
        return Memory(state, None if self.live else state, x, y, jnp.zeros((), jnp.int32))

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.held[0])

    def check_round(self, row: Any, memory: Memory) -> Int[Array, ""]:
        status = first_fault(memory.arrived.status, next_row(self.inner, memory.scorer, row)[1])
        if row is None:
            blank = self.inner.blank_input(memory.held[0])
            return first_fault(status, (memory.inputs == blank[None], DROPPED_INPUT))
        if row.shape != memory.inputs.shape[1:]:
            name = type(self.inner).__name__
            raise ValueError(f"x has shape {row.shape} a round, unlike {name}.blank_input")
        return status

    def preview(self, row: Any, memory: Memory) -> tuple[Array, Any]:
        inner, arrived = self.inner, memory.arrived.memory
        if self.lag is None:
            return inner.late_prediction(row, arrived, self.delay, memory.inputs), None
        late = inner.late_prediction(row, arrived, self.lag, memory.inputs)
        prompt = inner.prediction(row, inner.preview(row, arrived))
        return jnp.where(self.lag > 0, late, prompt), None

    def step(self, row: Any, memory: Memory, y: Array) -> tuple[Memory, tuple[Array, Entry]]:
        lag = self.delay if self.lag is None else self.lag
        cycle = self.delay if self.lag is None else jnp.maximum(self.lag, 1)
        prediction, slot = self.preview(row, memory)[0], memory.clock % cycle
        x, held = None if row is None else memory.inputs[slot], memory.held[slot]
        due, nothing = memory.clock >= lag, jnp.zeros_like(y, shape=())
        label = jnp.where(due, y, 0) if self.live else jnp.where(lag > 0, held, y)
        arrived, (_, term) = play_round(self.inner, memory.arrived, label, x)
        arrived = choose(due, arrived, memory.arrived)
        if memory.undelayed is None:
            loss = self.inner.loss(x, memory.arrived.memory, held, label)
            undelayed, (loss, term) = None, choose(due, (loss, term), (nothing, nothing))
            early = first_fault((due | jnp.isnan(y), EARLY_LABEL))
            arrived = arrived._replace(status=first_fault(arrived.status, early))
        else:
            undelayed, (_, term) = play_round(self.inner, memory.undelayed, y, row)
            loss = self.loss(row, memory, prediction, y)
        after = Memory(
            arrived,
            undelayed,
            memory.inputs if row is None else memory.inputs.at[slot].set(row),
            memory.held.at[slot].set(prediction if self.live else y),
            jnp.where(memory.clock + 1 < 2 * cycle, memory.clock + 1, cycle),
        )
        always = jnp.array(True)
        return after, (prediction, Entry(loss, nothing, term, nothing, nothing, always, always))

    def check_memory(self, memory: Memory) -> Int[Array, ""]:
        return memory.scorer.status

    def prediction(self, row: Any, signals: Any) -> Array:
        return signals[0]

    def entry(self, row: Any, signals: Any, y: Array) -> Entry:
        return signals[1]

    def loss(self, row: Any, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        _refuse_if_live(self.live)
        return self.inner.loss(row, memory.scorer.memory, prediction, y)

    def domain(self, row: Any, state: State) -> Domain:
        _refuse_if_live(self.live)
        return self.inner.domain(row, state.memory.scorer)

    def adjusted(self, state: State) -> Ledger:
        return state.memory.scorer.ledger._replace(loss=state.ledger.loss)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return self.inner.comparator_loss(state.memory.scorer)

    def delay_cost(self, state: State) -> Float[Array, ""]:
        return state.ledger.loss.value - state.memory.scorer.ledger.loss.value

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return self.inner.correction(state.memory.scorer, False) + self.delay_cost(state)

    def guarantee(self, state: State) -> Float[Array, ""]:
        return self.inner.guarantee(state.memory.scorer)

    def check_scores(self, state: State) -> Int[Array, ""]:
        return score(self.inner, state.memory.scorer, False).status


def _refuse_if_live(live: bool) -> None:
    if live:
        raise ValueError("this needs each label beside its own row: use delayed without live=True")
