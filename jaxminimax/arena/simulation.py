"""One game between a learner and an adversary. The game's strategy referees and keeps the score."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxminimax.arena.adversaries import Maximin, Replay
from jaxminimax.arena.padding import BAD_HORIZON, Padded, refereed
from jaxminimax.arena.plans import (
    Plan,
    as_adversary,
    check_chooser,
    check_learner,
    compiled,
    plan_of,
)
from jaxminimax.arena.protocol import Adversary, Opening, Turn, loss_of
from jaxminimax.arena.seats import Seat
from jaxminimax.games.arrays import optional_float
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.records import Result, State
from jaxminimax.games.rollout import next_prediction, play_round
from jaxminimax.games.scoring import score
from jaxminimax.games.status import Status, first_fault, poison, raise_if_known
from jaxminimax.games.trees import cast, choose
from jaxminimax.scans import Total, scan
from jaxminimax.scans.placement import placed_for

BAD_PREDICTION = Status.define(
    "BAD_PREDICTION",
    40,
    "the learner's prediction is NaN, infinite or too large for its dtype",
)

KEPT = ("predictions", "outcomes", "terms", "x")

Chooser = Callable[[Opening], ArrayLike]


class Simulation(Result):
    """A `Result` for the learner, with the outcomes that it met.

    The certificate's `terms` and `identity` are the strategy's on the same outcomes, and the
    learner's extra loss joins `correction`, so `regret = identity + correction` holds for anybody.
    Only the strategy's predictions carry a guarantee: unless the learner made those, to within
    rounding, `guarantee` is infinite and `unclipped` is false. `state` is the strategy's.

    Attributes:
        outcomes: One row for each round, or None unless kept. A class label is a one-hot
            vector, and a gap is NaN, for the learner too.
        x: The features that were chosen for each round, or None unless chosen and kept.
        regrets: The learner's regret after every `every` rounds and after the last, or None.
        strategy_regret: The regret that the game's strategy has on the same outcomes.
        learner_state: The learner's state after the last round.
        adversary_state: The adversary's.
    """

    outcomes: Float[Array, "T ..."] | None
    x: Float[Array, "T *features"] | None
    regrets: Float[Array, " n"] | None
    strategy_regret: Float[Array, ""]
    learner_state: Any
    adversary_state: Any


def simulate(
    game: Game | Strategy | Padded,
    learner: Learner | None = None,
    adversary: Adversary | Callable[[Turn], Any] | None = None,
    key: PRNGKeyArray | None = None,
    *,
    shape: tuple[int, ...] | None = None,
    x: ArrayLike | Chooser | None = None,
    rounds: int | None = None,
    keep: Collection[str] = KEPT,
    every: int | None = None,
) -> Simulation:
    """Plays one game: each round the learner predicts, and then the adversary picks the outcome.

    Use `jax.vmap` over keys or parameters for a batch, and `jax.grad` for slopes.

    Args:
        game: A game, or its strategy, which saves solving it again, or a `padded` game.
        learner: Anything with `init`, `predict` and `update`. By default the game's strategy.
            Each of those methods that has a parameter called `key` gets a new random key.
        adversary: An `Adversary`, or a function of a `Turn`. By default `maximin()`.
        key: One random key, if a player needs it.
        shape: An outcome's shape, where the game leaves it open. By default a scalar.
        x: For a game with no horizon, what is revealed before each round: one row a round, or a
            function that chooses it from an `Opening`.
        rounds: For a game with no horizon, how many to play, unless `x` or a replay says so.
        keep: Which of "predictions", "outcomes", "terms" and a chosen "x" to store for each round.
            With none of them, memory does not grow with the number of rounds.
        every: Also score the learner each time this many rounds have passed, as `regrets`.

    Raises:
        ValueError: On a bad shape, or a prediction or outcome that is not finite. Under tracing
            the latter makes the scores NaN instead, and `status` names the cause.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking.vanilla(horizon=6, lam=2.0)
        >>> strategy = jm.solve(game)
        >>> played = jm.simulate(game, strategy, jm.maximin(strategy), jax.random.key(0))
        >>> round(played.regret.item(), 4), round(strategy.value.item(), 4), played.outcomes.shape
        (1.928, 1.928, (6,))
    """
    strategy, stop = refereed(game)
    chooser, x = (x, None) if callable(x) else (None, optional_float(x))
    learner = None if learner is strategy else check_learner(learner)
    adversary = Maximin() if adversary is None else adversary
    script = getattr(adversary, "script", None)
    sample = adversary.script if isinstance(adversary, Replay) else None
    keep = {keep} if isinstance(keep, str) else set(keep)
    if unknown := keep - set(KEPT):
        raise ValueError(
            f"keep takes {', '.join(KEPT)}; got {', '.join(sorted(map(str, unknown)))}"
        )
    plan = plan_of(strategy, key, shape, rounds, (x, script), sample, frozenset(keep), every)
    run, adversary = compiled(play_out, learner, adversary, chooser), as_adversary(adversary)
    check_chooser(strategy, x is not None, chooser is not None, hasattr(adversary, "reveal"))
    simulation = run(strategy, learner, adversary, key, x, plan, stop, chooser)
    raise_if_known(simulation.status)
    return simulation


class _Standing(NamedTuple):
    """Everyone's state. `distance` sums the squared gaps from the strategy's predictions."""

    referee: State
    learner: Any
    adversary: Any
    loss: Total
    distance: Array


def play_out(
    strategy: Strategy,
    learner: Learner | None,
    adversary: Adversary,
    key: PRNGKeyArray | None,
    x: Array | None,
    plan: Plan,
    stop: Array | None = None,
    chooser: Chooser | None = None,
) -> Simulation:
    """`simulate`, once its arguments are checked. Nothing changes after `stop` rounds."""
    strategy, x = cast((strategy, x), plan.dtype)
    game, rules, zero = strategy.game, strategy.rules, jnp.zeros(plan.shape, plan.dtype)
    first_key, game_key, learner_key, opening_key = [None] * 4 if key is None else _keys(key)
    seat = None if learner is None else Seat(learner, learner_key)
    reveals = chooser is not None or hasattr(adversary, "reveal")

    def opened(now: _Standing, line: Any) -> tuple[_Standing, Array]:
        def predict(x: ArrayLike) -> Array:
            x = jnp.asarray(x, plan.dtype)
            if seat is None:
                return next_prediction(rules, now.referee, x)[0]
            return seat.probe(now.referee.t, now.learner, x)

        opening = Opening(line, strategy, now.referee, opening_key, predict)
        if chooser is not None:
            return now, jnp.asarray(chooser(opening), plan.dtype)
        state, x = adversary.reveal(now.adversary, opening)  # pyright: ignore
        return now._replace(adversary=state), jnp.asarray(x, plan.dtype)

    def one_round(now: _Standing, row: tuple[Any, Any]) -> tuple[_Standing, dict[str, Array]]:
        (x, line), referee = row, now.referee
        if reveals:
            now, x = opened(now, line)
        move, status = next_prediction(rules, referee, x)
        prediction = move
        if seat is not None:
            prediction = seat.predict(referee.t, now.learner, x)
            prediction = _like(zero, prediction, "the learner's prediction")
            distance = loss_of(strategy, referee, prediction, move, x)
            status = first_fault(status, (jnp.isfinite(distance), BAD_PREDICTION))
            now = now._replace(distance=now.distance + distance)

        turn = Turn(line, strategy, referee, game_key, prediction, x)
        adversary_state, y = adversary.respond(now.adversary, turn)
        y, fault = game.encode(jnp.asarray(y))
        y = _like(zero, y, "the adversary's outcome")
        y, refusal = game.admit(referee.t, y, chosen=not isinstance(adversary, Replay))
        referee = referee._replace(status=first_fault(status, fault, refusal))
        state, (_, term) = play_round(rules, referee, y, x)
        now = now._replace(referee=state, adversary=adversary_state)
        if seat is not None:
            learned = seat.update(referee.t, now.learner, y, x)
            now = now._replace(learner=learned, loss=now.loss.plus(turn.loss(y)))
        kept = {"predictions": poison(prediction, status), "outcomes": y, "terms": term}
        kept |= {"x": x} if reveals else {}
        return now, {name: kept[name] for name in kept if name in plan.keep}

    def until_stop(now: _Standing, row: tuple[Any, Any]) -> tuple[_Standing, dict[str, Array]]:
        assert stop is not None
        after, kept = one_round(now, row)
        blank = {name: 0 if name == "terms" else jnp.nan for name in kept}
        return choose(now.referee.t < stop, (after, kept), (now, blank))

    def total_of(now: _Standing) -> Array:
        return (now.referee.ledger.loss if learner is None else now.loss).value

    def judged(state: State) -> State:
        """A padded game that has stopped is scored as one that has reached its horizon."""
        if stop is None or game.horizon is None:
            return state
        return state._replace(t=jnp.where(state.t == stop, game.horizon, state.t))

    def regret_of(now: _Standing) -> Array:
        referee = judged(now.referee)
        return poison(total_of(now) - rules.comparator_loss(referee), referee.status)

    nothing = jnp.zeros((), plan.dtype)
    start = _Standing(
        strategy.init(zero),
        None if seat is None else seat.init(zero),
        adversary.init(zero, first_key),
        Total.of(nothing),
        nothing,
    )
    step, rows = one_round, (x, getattr(adversary, "script", None))
    if stop is not None:
        status = first_fault(start.referee.status, (stop <= plan.rounds, BAD_HORIZON))
        step, start = until_stop, start._replace(referee=start.referee._replace(status=status))
    if plan.every is None:
        (end, kept), regrets = scan(step, start, rows, length=plan.rounds), None
    else:
        end, kept, regrets = _in_stages(step, regret_of, start, rows, plan.rounds, plan.every)
    ours = score(rules, judged(end.referee), finished=plan.rounds == game.horizon)
    return _scored(ours, end, total_of(end), kept, regrets)


def _keys(key: PRNGKeyArray) -> list[PRNGKeyArray]:
    """For the adversary's start and its turns, for the learner, and for openings."""
    return [*jax.random.split(key), *jax.random.split(jax.random.fold_in(key, 2))]


def _like(zero: Array, value: Any, name: str) -> Array:
    if jnp.shape(value) != zero.shape:
        raise ValueError(
            f"{name} has shape {jnp.shape(value)}, but this game's outcomes have shape {zero.shape}"
        )
    return jnp.asarray(value, zero.dtype)


def _in_stages(
    step: Callable[..., Any],
    measure: Callable[[_Standing], Array],
    start: _Standing,
    rows: Any,
    rounds: int,
    every: int,
) -> tuple[_Standing, Any, Array]:
    """A scan that also stacks `measure` of its state, every `every` rounds and at the end."""

    def stages(now: _Standing, first: int, count: int, length: int) -> tuple[_Standing, Any]:
        def stage(now: _Standing, rows: Any) -> tuple[_Standing, Any]:
            now, kept = scan(step, now, rows, length=length)
            return now, (kept, measure(now)[None])

        part = jax.tree.map(
            lambda a: a[first : first + count * length].reshape(count, length, *a.shape[1:]), rows
        )
        # A plain loop: as one kernel with the rounds, regression's scoring compiles 5 times slower.
        now = placed_for(lambda now: stage(now, jax.tree.map(lambda a: a[0], part))[0], now)
        now, stacked = jax.lax.scan(stage, now, part, length=count)
        return now, jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), stacked)

    count, rest = divmod(rounds, every)
    end, outputs = stages(start, 0, count, every)
    if rest:
        end, last = stages(end, count * every, 1, rest)
        outputs = jax.tree.map(lambda *parts: jnp.concatenate(parts), outputs, last)
    return end, *outputs


def _scored(
    ours: Result, end: _Standing, loss: Array, kept: dict[str, Array], regrets: Array | None
) -> Simulation:
    """The learner's result, from the strategy's on the same outcomes."""
    loss, certificate = poison(loss, ours.state.status), ours.certificate
    extra = loss - ours.loss
    same = end.distance <= jnp.finfo(loss.dtype).eps * ours.loss
    certificate = dataclasses.replace(
        certificate,
        terms=kept.get("terms"),
        correction=certificate.correction + extra,
        guarantee=certificate.guarantee + extra + jnp.where(same, 0, jnp.inf).astype(loss.dtype),
        unclipped=certificate.unclipped & same,
    )
    return Simulation(
        predictions=kept.get("predictions"),
        loss=loss,
        comparator_loss=ours.comparator_loss,
        regret=loss - ours.comparator_loss,
        certificate=certificate,
        state=end.referee,
        status=ours.status,
        outcomes=kept.get("outcomes"),
        x=kept.get("x"),
        regrets=regrets,
        strategy_regret=ours.regret,
        learner_state=end.learner,
        adversary_state=end.adversary,
    )
