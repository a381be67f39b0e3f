import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

T, LAM, KEY = 7, 2.0, jax.random.key(0)
GAME, STREAM, SIMPLEX = jm.Tracking.vanilla(T, LAM), jm.Tracking(None, LAM), jm.Simplex(T, 3)
Y = np.random.default_rng(0).uniform(-1, 1, T)


@dataclasses.dataclass
class Constant:
    """A learner as a user writes one: not a pytree, mutable and unhashable."""

    level: float

    def init(self, y):
        return 0

    def predict(self, state, x=None):
        return self.level

    def update(self, state, y, x=None):
        return state + 1


class Noisy:
    """It predicts one draw, and its state sums the others."""

    def init(self, y, key):
        return jax.random.uniform(key)

    def predict(self, state, x=None, *, key):
        return jax.random.uniform(key)

    def update(self, state, y, x=None, key=None):
        return state + jax.random.uniform(key)


def comparator_loss(y):
    K = 2 * np.eye(T) - np.eye(T, k=1) - np.eye(T, k=-1)
    return y @ y - y @ np.linalg.solve(np.eye(T) + LAM * K, y)


def test_the_documented_spelling_in_float32_alone_and_in_a_batch():
    with jax.enable_x64(False):
        game = jm.Tracking.vanilla(T, LAM)
        strategy = jm.solve(game)

        def one_game(key):
            return jm.simulate(game, learner=strategy, adversary=jm.maximin(strategy), key=key)

        keys = jax.random.split(KEY, 50)
        batch, alone = jax.jit(jax.vmap(one_game))(keys), one_game(keys[3])
    assert isinstance(alone, jm.Result)
    assert alone.regret.dtype == alone.outcomes.dtype == np.float32
    assert_allclose(batch.regret, strategy.value, rtol=1e-5)
    assert_allclose(batch.certificate.guarantee, strategy.value, rtol=1e-5)
    assert np.array_equal(batch.outcomes[3], alone.outcomes)
    assert set(np.unique(batch.outcomes)) == {-1, 1}
    assert len(np.unique(batch.outcomes, axis=0)) > 20


def test_another_learner_is_scored_but_given_no_guarantee():
    learner = Constant(0.0)
    for learner.level in (0.25, -0.5):  # A change to a plain object must not be missed.
        played = jm.simulate(GAME, learner, jm.replay(Y))
        assert_allclose(played.regret, np.sum((Y - learner.level) ** 2) - comparator_loss(Y))
    certificate = played.certificate
    assert_allclose(certificate.terms.sum() + certificate.correction, played.regret)
    assert_allclose(played.strategy_regret, jm.play(jm.solve(GAME), Y).regret)
    assert certificate.guarantee == np.inf
    assert certificate.in_domain and not certificate.unclipped
    assert played.learner_state == T


def test_a_batch_of_games_has_slopes_and_only_the_right_strategy_has_a_guarantee():
    strategy = jm.solve(GAME)

    def regret(lam):
        played = jm.simulate(strategy, jm.solve(jm.Tracking.vanilla(T, lam)), jm.replay(Y), keep=())
        return played.regret, played.certificate.guarantee

    lams = np.array([LAM, LAM - 1e-4, LAM + 1e-4])
    (regrets, guarantees), slopes = jax.jit(jax.vmap(jax.value_and_grad(regret, has_aux=True)))(
        lams
    )
    assert_allclose(slopes[0], (regrets[2] - regrets[1]) / 2e-4, rtol=1e-6)
    assert np.isfinite(guarantees).tolist() == [True, False, False]


def test_a_function_is_an_adversary_with_a_key_for_each_round():
    def contrary(turn):
        return turn.legal(
            jnp.where(turn.prediction > 0, -1, 1) * jax.random.uniform(turn.key, (2,))
        )

    played = jm.simulate(GAME, None, contrary, jax.random.PRNGKey(0), shape=(2,))
    assert np.all(np.asarray(played.outcomes * played.predictions) <= 0)
    assert len(np.unique(np.abs(played.outcomes))) == 2 * T
    assert played.certificate.in_domain


def test_a_learner_draws_independent_numbers_and_leaves_the_adversarys_luck_alone():
    def both(key):
        rival = jm.simulate(GAME, Noisy(), lambda turn: jax.random.uniform(turn.key), key)
        return rival, jm.simulate(GAME, None, lambda turn: jax.random.uniform(turn.key), key)

    noisy, plain = jax.jit(jax.vmap(both))(jax.random.split(KEY, 4000))
    assert np.array_equal(noisy.outcomes, plain.outcomes)
    draws = np.c_[noisy.predictions, noisy.outcomes, noisy.learner_state]
    variances = np.r_[np.ones(2 * T), T + 1] / 12
    assert_allclose(
        np.cov(draws.T) / np.sqrt(np.outer(variances, variances)), np.eye(2 * T + 1), atol=0.08
    )


def test_features_can_be_chosen_with_the_learners_predictions_in_view():
    game, menu = (
        jm.Regression(None, dim=2, budget=1.0),
        np.random.default_rng(1).normal(size=(4, 2)),
    )

    class Chooser:
        def init(self, y, key):
            return 0.0

        def reveal(self, total, opening):
            moves = jax.vmap(opening.predict)(menu)
            return total + jnp.max(moves), jnp.asarray(menu)[jnp.argmax(moves)]

        def respond(self, total, turn):
            return total, turn.x[0] - 5 * turn.prediction

    played = jm.simulate(game, jm.rivals.online_ridge(game), Chooser(), rounds=T)
    X, y = np.asarray(played.x), np.asarray(played.outcomes)
    for t in range(T):
        moves = menu @ np.linalg.solve(np.eye(2) + X[:t].T @ X[:t], X[:t].T @ y[:t])
        assert_allclose([*X[t], y[t]], [*menu[moves.argmax()], X[t, 0] - 5 * moves.max()])
    assert len(np.unique(X, axis=0)) > 1
    assert_allclose(played.adversary_state, np.sum(played.predictions))
    assert_allclose(played.comparator_loss, np.linalg.lstsq(X, y)[1][0])
    with pytest.raises(ValueError, match="so leave x out"):
        jm.simulate(game, None, Chooser(), x=X)


def test_a_function_draws_features_with_keys_of_its_own():
    def draw(view):
        return jax.random.normal(view.key)

    game = jm.Regression(None, dim=1, budget=1.0)
    played = jm.simulate(game, None, draw, KEY, x=lambda opening: draw(opening)[None], rounds=T)
    assert len(np.unique(np.c_[played.x, played.outcomes])) == 2 * T
    assert_allclose(played.comparator_loss, np.linalg.lstsq(played.x, played.outcomes)[1][0])


def test_regrets_along_the_way_are_those_of_shorter_games_with_gaps():
    y = np.where(np.arange(T) == 3, np.nan, Y)
    played = jm.simulate(STREAM, jm.rivals.last_value(STREAM), jm.replay(y), every=3)
    assert_allclose(played.outcomes, y)
    assert_allclose(played.predictions, [0, *y[[0, 1, 2, 2, 4, 5]]])
    for n, regret in zip((3, 6, 7), played.regrets, strict=True):
        seen, steps = ~np.isnan(y[:n]), np.diff(np.eye(n), axis=0)
        known = np.nan_to_num(y[:n])
        best = known @ known - known @ np.linalg.solve(np.diag(seen) + LAM * steps.T @ steps, known)
        assert_allclose(regret, np.sum(np.diff(y[:n][seen]) ** 2) - best)


def test_a_declared_gap_has_no_outcome_for_the_learner_either():
    game = jm.Tracking(T, LAM, missing=np.arange(T) == 3)
    played = jm.simulate(game, jm.rivals.last_value(game), jm.replay(Y))
    assert np.isnan(played.outcomes[3]) and played.predictions[4] == Y[2]
    assert_allclose(played.loss, np.sum(np.diff(np.delete(Y, 3)) ** 2))


def test_a_million_long_games_keep_only_what_is_asked_for():
    strategy = jm.solve(jm.Tracking(1000, 10.0))
    learner = jm.rivals.last_value(strategy.game)
    batch = jax.jit(jax.vmap(lambda key: jm.simulate(strategy, learner, key=key, keep=())))
    keys = jax.ShapeDtypeStruct((10**6,), KEY.dtype)
    memory = batch.lower(keys).compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.output_size_in_bytes < 1e9
    kept = jax.eval_shape(lambda: jm.simulate(strategy, key=KEY, keep="outcomes"))
    assert (kept.outcomes.shape, kept.predictions, kept.certificate.terms) == ((1000,), None, None)


def test_games_can_be_spread_over_a_mesh():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "games"), jax.P("games")
    batch = jax.vmap(lambda key: jm.simulate(GAME, key=key, every=T).regrets)
    spread = jax.shard_map(batch, mesh=mesh, in_specs=spec, out_specs=spec)
    assert_allclose(jax.jit(spread)(jax.random.split(KEY)), jm.solve(GAME).value)


def test_under_tracing_a_fault_is_nan_and_a_status_for_that_game_alone():
    def one_game(level, label):
        played = jm.simulate(SIMPLEX, Constant(jnp.full(3, level)), lambda turn: label)
        return played.status, played.regret, played.certificate.guarantee

    statuses, *scores = jax.jit(jax.vmap(one_game))(np.array([0, np.nan, 0]), np.array([2, 2, 3]))
    assert statuses.tolist() == [jm.Status.OK, jm.Status.BAD_PREDICTION, jm.Status.BAD_LABEL]
    assert np.isnan(scores).tolist() == [[False, True, True]] * 2


def test_the_learner_is_blamed_when_its_nan_spoils_the_outcome_too():
    with pytest.raises(ValueError, match="learner's prediction is NaN"):
        jm.simulate(GAME, Constant(np.nan), lambda turn: -turn.prediction)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"game": jm.Tracking}, TypeError, "a game or its strategy"),
        ({"learner": GAME}, TypeError, "a learner has init, predict and update"),
        ({"learner": jm.rivals.last_value}, TypeError, "last_value itself, not yet called"),
        ({"learner": Constant(np.zeros(2))}, ValueError, r"prediction has shape \(2,\)"),
        ({"adversary": jm.maximin}, TypeError, "maximin itself, not yet called"),
        ({"adversary": Y}, TypeError, "an adversary has init and respond"),
        ({"adversary": lambda turn: Y}, ValueError, r"outcome has shape \(7,\)"),
        ({"adversary": jm.replay(Y[:3])}, ValueError, "7 by the game's horizon, but 3 by"),
        ({"adversary": jm.replay(Y), "shape": (2,)}, ValueError, "an outcome's shape is"),
        ({"key": None}, ValueError, "pass a key"),
        ({"key": None, "learner": Noisy()}, ValueError, "this learner is random: pass a key"),
        ({"x": lambda opening: 1.0}, ValueError, "nobody can choose its x"),
        ({"key": 0}, TypeError, "must be a random key"),
        ({"key": jax.random.split(KEY)}, ValueError, "use jax.vmap"),
        ({"game": STREAM}, ValueError, "needs rounds"),
        ({"game": STREAM, "rounds": 3, "x": np.ones(4)}, ValueError, "3 by rounds, but 4 by x"),
        ({"game": SIMPLEX, "shape": (2,)}, ValueError, r"\(3,\) by the game"),
        ({"x": np.ones(T)}, ValueError, "takes no x"),
        ({"keep": ["regret"]}, ValueError, "keep takes"),
        ({"every": 0}, ValueError, "every must be at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        jm.simulate(**{"game": GAME, "key": KEY} | arguments)
