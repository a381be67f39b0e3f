"""What every exported game and learner must satisfy, and the theorems that make the games exact.

Horizons are short, so the maximin law is enumerated: expectations here are sums, not samples.
"""

import functools
import inspect
import itertools
from typing import NamedTuple

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.games.rules import Rules

T, RANDOM_GAMES = 5, 200
_rng = np.random.default_rng(0)
DESIGN = _rng.normal(size=(T, 2))
STEPS = np.diff(np.eye(T), axis=0)
TREND = jm.StateSpace([[1, 1], [0, 0.9]], [1, 0], noise=[1, 0.1])


class Case(NamedTuple):
    """A game, whether its strategy is known to be minimax, and what is revealed each round."""

    build: functools.partial
    exact: bool
    x: np.ndarray | None = None


def case(kind, *arguments, exact=False, x=None, **options):
    return Case(functools.partial(kind, *arguments, **options), exact, x)


GAMES = {
    "simplex": case(jm.Simplex, T, 3, [1.0, 1.0, 6.0], exact=True),
    "ball": case(jm.Ball, T, 2, [[2.0, 1.0], [1.0, 3.0]], radius=2.0, centre=1.0, exact=True),
    "regression": case(jm.Regression, np.eye(2)[[0, 1, 0, 0, 1]], 2.0, 0.5, exact=True),
    "regression-ellipse": case(jm.Regression, DESIGN, 2.0, domain="ellipse", exact=True),
    "regression-stream": case(jm.Regression, None, dim=2, x=DESIGN),
    "regression-budget": case(jm.Regression, None, dim=2, budget=1.0, x=DESIGN),
    "drift": case(
        jm.DriftingRegression,
        np.c_[np.ones(T), DESIGN / 4],
        2.0,
        ridge=1.0,
        scale=1.0,
        weights=[1, 2, 0.5, 1, 1],
        exact=True,
    ),
    "drift-stream": case(jm.DriftingRegression, None, [2.0, 5.0], ridge=1.0, x=DESIGN),
    "tracking": case(jm.Tracking, T, 1.0, exact=True),
    "tracking-zero-ends": case(jm.Tracking.vanilla, T, 2.0, exact=True),
    "tracking-state-space": case(jm.Tracking, T, 2.0, TREND, jm.Innovations(1.0), exact=True),
    "tracking-banded": case(
        jm.Tracking, T, 2.0, jm.Banded([-1.0, 2.0]), jm.Banded([0.2, 1.0]), exact=True
    ),
    "tracking-dense": case(jm.Tracking, T, 2.0, STEPS.T @ STEPS, np.eye(T), exact=True),
    "tracking-stream": case(jm.Tracking, None, 2.0, x=_rng.uniform(0.5, 2, T)),
    "clipped": case(lambda: jm.Clipped(jm.Tracking(T, 30.0, bound=[1, 2, 1, 0.5, 1]), 32)),
    "experts": case(jm.Experts, 3, [1.0, 2.0, 1.0], x=_rng.normal(size=(T, 3))),
    "mix": case(lambda: jm.mix([jm.solve(jm.Tracking(T, lam)) for lam in (0.5, 9.0)]).game),
    "delayed": case(lambda: jm.delayed(solved("regression-stream"), 2).game, x=DESIGN),
}
# A rival plays the first game of each kind that it is meant for, unless FEWER spares it some.
KINDS = {kind.__name__.lower(): kind for kind in (jm.Simplex, jm.Ball, jm.Regression, jm.Tracking)}
KINDS |= {"drift": jm.DriftingRegression, "experts": jm.Experts}
FEWER = {
    "ader": ["ball"],
    "fixed_share": ["experts"],
    "hedge": ["simplex"],
    "forgetting_least_squares": ["drift"],
    "discounted_vovk_azoury_warmuth": ["regression"],
    "online_newton_step": ["regression"],
    "online_ridge": ["regression"],
    "vovk_azoury_warmuth": ["regression"],
    "last_value": ["tracking"],
    "exponential_smoothing": ["tracking"],
    "gradient_descent": ["simplex", "regression", "drift"],
    "follow_the_leader": ["ball", "regression", "tracking", "drift"],
}
RIVALS = [
    (name, rival)
    for rival in jm.rivals.__all__
    for name, kind in KINDS.items()
    if name in FEWER.get(rival, KINDS)
    if issubclass(kind, inspect.signature(getattr(jm.rivals, rival)).parameters["game"].annotation)
]
LEARNERS = [(name, None) for name in GAMES] + RIVALS


class Scripted(eqx.Module):
    """Takes the law's given branch, or `legal(u)` for a branch of -1. Its state is the chance."""

    script: tuple

    def init(self, y, key):
        return jnp.ones((), y.dtype)

    def respond(self, chance, turn):
        (branch, u), (points, chances) = turn.line, turn.law
        y = jnp.where(branch < 0, turn.legal(u), points[branch])
        return chance * jnp.where(branch < 0, 0, chances[branch]), y


@jax.jit
def simulate_all(strategy, learner, x, scripts):
    return jax.vmap(lambda script: jm.simulate(strategy, learner, Scripted(script), x=x))(scripts)


@jax.jit
def start(learner, y):
    return learner.init(y)


@jax.jit
def step(learner, state, y, x):
    return learner.predict(state, x), learner.update(state, y, x)


@functools.cache
def solved(name):
    return jm.solve(GAMES[name].build())


@functools.cache
def learner_of(name, rival):
    return solved(name) if rival is None else getattr(jm.rivals, rival)(solved(name).game)


@functools.cache
def all_games(name, rival):
    """Every path through the maximin law, in order, and then random legal games."""
    strategy = solved(name)
    shape, width = strategy.game.outcome_shape or (), 3 if name == "simplex" else 2
    branches = [*itertools.product(range(width), repeat=T), *[(-1,) * T] * RANDOM_GAMES]
    u = 2 * np.random.default_rng(1).normal(size=(len(branches), T, *shape))
    learner = rival and learner_of(name, rival)
    return jax.device_get(simulate_all(strategy, learner, GAMES[name].x, (np.array(branches), u)))


def layout(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


def revealed(name, t):
    return None if GAMES[name].x is None else GAMES[name].x[t]


def subclasses(kind):
    for child in kind.__subclasses__():
        if child.__module__.startswith("jaxminimax."):
            yield from ([] if inspect.isabstract(child) else [child])
            yield from subclasses(child)


def test_the_suite_covers_every_game_strategy_and_rival():
    exported = [getattr(jm, name) for name in jm.__all__]
    games = {k for k in exported if isinstance(k, type) and issubclass(k, jm.Game)} - {jm.Game}
    played = {type(solved(name).game) for name in GAMES}
    assert games <= played and set(subclasses(jm.Game)) == played
    assert set(subclasses(Rules)) == {type(solved(name).rules) for name in GAMES}
    assert {rival for _, rival in RIVALS} == set(jm.rivals.__all__)


@pytest.mark.parametrize(("name", "rival"), LEARNERS)
class TestEveryLearner:
    def test_each_game_stepped_alone_equals_the_batched_scan(self, name, rival):
        learner, played = learner_of(name, rival), all_games(name, rival)
        for game in (3, -1):
            y = played.outcomes[game]
            state = first = start(learner, y[0])
            for t in range(T):
                prediction, state = step(learner, state, y[t], revealed(name, t))
                assert_allclose(prediction, played.predictions[game, t], atol=1e-12)
            assert layout(state) == layout(first)

    def test_no_prediction_depends_on_a_later_outcome(self, name, rival):
        played = all_games(name, rival)
        y, predictions = played.outcomes[:-RANDOM_GAMES], played.predictions[:-RANDOM_GAMES]
        for t in range(T):
            pasts = y[:, :t].reshape(len(y), -1).round(9)
            _, first, group = np.unique(pasts, return_index=True, return_inverse=True, axis=0)
            assert len(first) < len(y)
            assert_allclose(predictions[:, t], predictions[first[group], t], atol=1e-12)

    def test_it_is_a_pytree_of_arrays_that_follows_the_outcomes_dtype(self, name, rival):
        learner = learner_of(name, rival)
        leaves, structure = jax.tree.flatten(learner)
        assert all(isinstance(leaf, jax.Array) for leaf in leaves)
        rebuilt = structure.unflatten(leaves)
        assert jax.tree.structure(rebuilt) == structure

        def one_round(y):
            first, x = rebuilt.init(y), revealed(name, 0)
            return first, rebuilt.update(first, y, x), rebuilt.predict(first, x)

        y = jax.ShapeDtypeStruct(solved(name).game.outcome_shape or (), np.float32)
        first, second, prediction = jax.eval_shape(one_round, y)
        assert layout(first) == layout(second)
        assert layout(prediction) == layout(y)


@pytest.mark.parametrize("name", GAMES)
class TestEveryStrategy:
    def test_a_batch_of_plays_equals_the_arena(self, name):
        strategy, played, x = solved(name), all_games(name, None), GAMES[name].x
        batch = jax.jit(jax.vmap(jm.play, (None, 0, None)))(strategy, played.outcomes, x)
        for field in ("predictions", "loss", "comparator_loss", "regret"):
            assert_allclose(getattr(batch, field), getattr(played, field), atol=1e-10)
        close = functools.partial(assert_allclose, atol=1e-10)
        jax.tree.map(close, batch.certificate, played.certificate)

    def test_no_legal_outcomes_push_regret_past_the_guarantee(self, name):
        played = all_games(name, None)
        certificate = played.certificate
        assert certificate.in_domain.all()
        assert_allclose(played.regret, certificate.identity + certificate.correction, atol=1e-10)
        assert np.all(played.regret <= np.minimum(certificate.guarantee, solved(name).value) + 1e-9)

    def test_the_maximin_law_forces_the_value_if_exact(self, name):
        strategy, played = solved(name), all_games(name, None)
        chances = played.adversary_state
        assert chances.min() >= 0
        assert_allclose(chances.sum(), 1)
        assert bool(jm.is_exact(strategy)) == GAMES[name].exact
        if GAMES[name].exact:
            assert_allclose(played.regret[chances > 1e-12], strategy.value)


@pytest.mark.parametrize(("name", "rival"), [pair for pair in RIVALS if GAMES[pair[0]].exact])
def test_no_rival_expects_less_regret_than_the_value(name, rival):
    # The excess is exactly the expected squared distance from the strategy's predictions.
    ours, theirs, game = all_games(name, None), all_games(name, rival), solved(name).game
    gaps = (theirs.predictions - ours.predictions).reshape(len(ours.loss), T, -1)
    weight = getattr(game, "weight", None)
    metric = np.eye(1) if weight is None else np.linalg.inv(weight)
    scored = gaps[:, 1:] if name == "tracking" else gaps
    if name == "drift":
        scored = scored * np.sqrt(game.weights)[None, :, None]
    excess = ours.adversary_state @ np.einsum("gti,ij,gtj->g", scored, metric, scored)
    assert excess > 1e-3
    assert_allclose(theirs.adversary_state @ theirs.regret, solved(name).value + excess)


def test_the_verbs_take_a_game_or_its_strategy():
    strategy, y = solved("tracking"), all_games("tracking", None).outcomes[3]
    game, predictions = strategy.game, all_games("tracking", None).predictions[3]
    assert_allclose(jm.play(game, y).predictions, predictions, atol=1e-12)
    assert_allclose(jm.hindsight(strategy, y), np.linalg.solve(np.eye(T) + STEPS.T @ STEPS, y))
    assert_allclose(jm.regret(strategy, predictions, y), strategy.value)
    with pytest.raises(TypeError, match="a game or its strategy; got ndarray"):
        jm.play(y, y)


def test_a_strategy_shows_only_what_the_manual_lists():
    public = {name for name in dir(solved("tracking")) if not name.startswith("_")}
    members = "game value status rules coefficients init predict update result value_to_go"
    assert public == set(members.split())


@pytest.mark.parametrize("name", ["tracking", "tracking-stream", "regression-stream", "simplex"])
def test_new_numbers_do_not_trace_a_game_again(name):
    strategy, x, y = solved(name), GAMES[name].x, all_games(name, None).outcomes
    chex.clear_trace_counter()
    play = jax.jit(chex.assert_max_traces(lambda game, y: jm.play(game, y, x), n=1))
    for scale, outcomes in (1, y[0]), (2, y[1]):
        result = play(jax.tree.map(lambda a, scale=scale: scale * a, strategy.game), outcomes)
        chex.assert_equal_shape([result.predictions, outcomes])
        chex.assert_shape([result.loss, result.regret, result.status], ())
        chex.assert_shape(result.certificate.terms, (T,))


class TestVariants(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    def test_a_play_is_the_same_under_jit_and_from_the_host_or_a_device(self):
        played = all_games("tracking", None)
        result = self.variant(jm.play)(solved("tracking"), played.outcomes[3])
        assert_allclose(result.predictions, played.predictions[3], atol=1e-12)
