"""Stacked strategies as one: they are the experts, and their guarantees add to the mixture's."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import Numbers
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.delay import Delayed
from jaxminimax.games.mixing.experts import Weighing
from jaxminimax.games.mixing.hedge import (
    Hedge,
    Weights,
    as_prior,
    bound_on_gaps,
    check_prior,
    weighted_mean,
)
from jaxminimax.games.parametrisations import Parametrisation, positive
from jaxminimax.games.records import Entry, Result, State
from jaxminimax.games.rollout import first_state, next_prediction, next_row, play_round, play_rounds
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.scoring import cancels, score
from jaxminimax.games.status import Status, first_fault, poison, raise_if_known
from jaxminimax.games.trees import cast, outline
from jaxminimax.games.wrapper import Wrapper

UNLIKE_MEMBERS = Status.define(
    "UNLIKE_MEMBERS",
    82,
    "the mixed strategies do not score the same rounds by the same loss, so their guarantees do "
    "not add. Give them one warmup and one set of weights, or pass their predictions to Experts",
)


def mix(bank: Strategy | Sequence[Strategy], prior: Numbers | None = None) -> Weighing:
    """One strategy that plays them all, and predicts their mean under the weights of `Experts`.

    That chooses a λ, say, as the rounds go by, and keeps a guarantee. The result's comparator is
    that of the member which gives the least bound on the loss, `comparator_loss + guarantee`.

    Args:
        bank: Strategies stacked by `jax.vmap(solve)`, or a list of them that differ only in their
            numbers. All must score the same rounds by the same loss.
        prior: Their positive weights at the start, in any unit. By default equal.

    Example:
        >>> import jaxminimax as jm
        >>> bank = jax.vmap(lambda lam: jm.solve(jm.Tracking(None, lam)))(jnp.array([0.1, 100.0]))
        >>> strategy = jm.mix(bank)
        >>> strategy.weights(jm.play(strategy, jnp.arange(20.0)).state).round(2).tolist()
        [1.0, 0.0]
    """
    members = list(bank) if isinstance(bank, (list, tuple)) else [bank]
    if not members or not all(isinstance(member, Strategy) for member in members):
        raise TypeError("mix takes strategies, stacked by jax.vmap(solve) or in a list")
    if any(outline(member) != outline(members[0]) for member in members):
        raise ValueError(
            "mix takes strategies of one kind, shape and dtype. To combine others, pass their "
            "predictions to Experts"
        )
    stacked = bank if isinstance(bank, Strategy) else _stacked(members)
    if stacked.status.ndim != 1 or not stacked.status.size:
        raise ValueError(f"mix takes strategies stacked on one axis, got {stacked.status.shape}")
    mixed = _mixed(Mixture(stacked.game, prior, len(stacked.status)), stacked, first_fault())
    raise_if_known(mixed.status)
    return mixed


class Mixture(Wrapper):
    """The game of `mix`: `count` games, stacked as `members`."""

    members: Game
    prior: Weights
    count: int = eqx.field(static=True)
    horizon: int | None = eqx.field(static=True, init=False)

    def __init__(self, members: Game, prior: Numbers | None, count: int) -> None:
        if isinstance(members, Delayed):
            raise ValueError("the weights would learn from labels early: use delayed(mix(bank), k)")
        self.members, self.prior = members, as_prior(prior, count)
        self.count, self.horizon = count, members.horizon

    def inner(self) -> Game:
        with jax.ensure_compile_time_eval():  # What is known stays so, and can be checked.
            return _member(self.members, 0)

    @property
    def outcome_shape(self) -> tuple[int, ...] | None:
        return self.members.outcome_shape

    def ignores_level(self) -> bool:
        return self.members.ignores_level()

    @property
    def ignores_slope(self) -> bool:
        return self.members.ignores_slope

    def check(self) -> Int[Array, ""]:
        return first_fault(check_prior(self.prior), jnp.max(self._each(lambda game: game.check())))

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        return _mixed(self, self._each(lambda game: game.sweep(status)), status)

    def best_predictions(self, y: Array, x: Any) -> Array:
        strategy = self.sweep(first_fault())
        rules = strategy.rules
        state = play_rounds(rules, first_state(rules, y[0], strategy.status), y, x, True)[0]
        path = _member(self.members, _verdict(rules, state).best).best_predictions(y, x)
        return poison(path, state.status)

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        return positive if name == "prior" else super().parametrisation(name, start)

    def _each(self, function: Callable[[Game], Any]) -> Any:
        return jax.vmap(function, axis_size=self.count)(self.members)


class Memory(NamedTuple):
    """The members' states, stacked, the weights', and whether all have scored alike so far."""

    members: State
    hedge: Hedge
    alike: Bool[Array, ""]


class MixtureRules(Rules[Any]):
    """The identity's terms are the gaps of `hedge`, and a member's regret joins the correction.

    Each member finds its own row, so with a horizon `rounds` holds nothing but its length.
    """

    members: Any
    prior: Weights
    rounds: Float[Array, "T 0"] | None

    def start(self, zero: Array) -> Memory:
        members = self._each(lambda rules: first_state(rules, zero, first_fault()))
        return Memory(members, Hedge.start(self.prior), jnp.array(True))

    def zero_outcome(self, memory: Memory) -> Array:
        rules, state = self._first(memory)
        return rules.zero_outcome(state.memory)

    def blank_input(self, zero: Array) -> Array:
        return _member(self.members, 0).blank_input(zero)

    def check_round(self, row: Any, memory: Memory) -> Int[Array, ""]:
        return jnp.max(self._each(lambda rules, own: next_row(rules, own, row)[1], memory.members))

    def check_memory(self, memory: Memory) -> Int[Array, ""]:
        return jnp.max(memory.members.status)

    def preview(self, row: Any, memory: Memory) -> tuple[Array, Any]:
        def predict(rules: Rules, own: State) -> Array:
            return next_prediction(rules, own, self._x(row))[0]

        return self._mean(memory, self._each(predict, memory.members)), None

    def late_prediction(self, row: Any, memory: Memory, delay: Any, pending: Array) -> Array:
        def predict(rules: Rules, own: State) -> Array:
            return rules.late_prediction(row, own.memory, delay, pending)

        return self._mean(memory, self._each(predict, memory.members))

    def step(self, row: Any, memory: Memory, y: Array) -> tuple[Memory, tuple[Array, Entry]]:
        def play(rules: Rules, own: State) -> Any:
            after, (prediction, _) = play_round(rules, own, y, self._x(row))
            return after, prediction, _loss(rules, own, self._x(row), prediction, y)

        members, predictions, own_losses = self._each(play, memory.members)
        mean = self._mean(memory, predictions)
        everyone = jnp.concatenate([mean[None], predictions])
        losses = jax.vmap(lambda prediction: self.loss(row, memory, prediction, y))(everyone)
        hedge, gap, rise = memory.hedge.after(self.prior, losses[0], losses[1:])
        loss, ledger = losses[0], members.ledger
        flags = jnp.all(ledger.in_domain), jnp.all(ledger.unclipped)
        entry = Entry(loss, rise, gap, jnp.zeros_like(loss), jnp.max(ledger.squared_scale), *flags)
        alike = memory.alike & jnp.all(cancels(own_losses, -losses[1:]))
        return Memory(members, hedge, alike), (mean, entry)

    def prediction(self, row: Any, signals: Any) -> Array:
        return signals[0]

    def entry(self, row: Any, signals: Any, y: Array) -> Entry:
        return signals[1]

    def loss(self, row: Any, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        return _loss(*self._first(memory), self._x(row), prediction, y)

    def domain(self, row: Any, state: State) -> Domain:
        rules, own = self._first(state.memory)
        return rules.domain(next_row(rules, own, self._x(row))[0], own)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return _verdict(self, state).comparator_loss

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return _verdict(self, state).correction

    def guarantee(self, state: State) -> Float[Array, ""]:
        verdict = _verdict(self, state)
        return bound_on_gaps(state.ledger, verdict.allowance, verdict.correction)

    def check_scores(self, state: State) -> Int[Array, ""]:
        return first_fault(_verdict(self, state).status, (state.memory.alike, UNLIKE_MEMBERS))

    def has_begun(self, state: State) -> Array:
        rules, own = self._first(state.memory)
        return rules.has_begun(own)

    def raised(self, memory: Memory, amount: Array) -> Memory:
        raised = self._each(lambda rules, own: rules.raised(own, amount), memory.members.memory)
        return memory._replace(members=memory.members._replace(memory=raised))

    def _x(self, row: Any) -> Any:
        return row if self.rounds is None else None

    def _mean(self, memory: Memory, predictions: Array) -> Array:
        return weighted_mean(memory.hedge.weights(self.prior), predictions)

    def _first(self, memory: Memory) -> tuple[Rules, State]:
        return _member((self.members, memory.members), 0)

    def _each(self, function: Callable[..., Any], *stacked: Any) -> Any:
        return jax.vmap(function, axis_size=len(self.prior))(self.members, *stacked)


class _Verdict(NamedTuple):
    """The member with the least bound on the mixture's loss, and the scores against it."""

    best: Int[Array, ""]
    comparator_loss: Float[Array, ""]
    correction: Float[Array, ""]
    allowance: Float[Array, ""]
    status: Int[Array, ""]


@jax.jit
def _verdict(rules: MixtureRules, state: State) -> _Verdict:
    members, hedge, _ = state.memory
    results: Result = rules._each(lambda rules, own: score(rules, own, False), members)
    # A member's own ledger never sees the rounding of its predictions, and the weights do.
    own, rounding = (
        results.certificate,
        state.ledger.comparator_loss.value + hedge.behind - results.loss,
    )
    corrections = own.identity + own.correction + rounding + hedge.corrections(rules.prior)
    allowances = own.guarantee + rounding + hedge.allowances(rules.prior)
    best = jnp.argmin(results.comparator_loss + allowances)
    scores = results.comparator_loss[best], corrections[best], allowances[best]
    return _Verdict(best, *scores, jnp.max(results.status))


@jax.jit
def _mixed(game: Mixture, bank: Strategy, status: Array) -> Weighing:
    dtype = bank.value.dtype
    prior = (game.prior / jnp.sum(game.prior)).astype(dtype)
    status = first_fault(status, check_prior(game.prior), jnp.max(bank.status))
    rounds = None if game.horizon is None else jnp.zeros((game.horizon, 0), dtype)
    rules = MixtureRules(members=bank.rules, prior=prior, rounds=rounds)
    return Weighing(cast(game, dtype), jnp.full((), jnp.inf, dtype), status, rules)


@jax.jit
def _stacked(strategies: list[Strategy]) -> Strategy:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *strategies)


def _loss(rules: Rules, state: State, x: Any, prediction: Array, y: Array) -> Float[Array, ""]:
    return rules.loss(next_row(rules, state, x)[0], state.memory, prediction, y)


def _member(stacked: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stacked)
