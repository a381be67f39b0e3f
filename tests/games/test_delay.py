"""Late labels, against the undelayed strategy stepped by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm

T, K = 14, 3
RANDOM = np.random.default_rng(0)
Y = RANDOM.normal(size=T).cumsum()
Y[6] = np.nan
X = RANDOM.normal(size=(T, 2))


def trends():
    bank = jax.vmap(lambda lam: jm.solve(jm.Tracking(None, lam, jm.Smooth(2))))
    return bank(jnp.array([0.1, 50.0]))


def states_of(strategy, x):
    """The state before each round, with no delay."""
    states = [strategy.init(Y[0])]
    for t in range(T):
        states.append(strategy.update(states[-1], Y[t], None if x is None else x[t]))
    return states


@pytest.mark.parametrize("game", [jm.Regression(None, dim=2), jm.Experts(2)], ids=type)
def test_it_predicts_from_the_old_state_and_the_new_features(game):
    strategy = jm.solve(game)
    states, prompt = states_of(strategy, X), jm.play(strategy, Y, X)
    expected = np.array([strategy.predict(states[max(t - K, 0)], X[t]) for t in range(T)])
    late = jm.play(jm.delayed(strategy, K), Y, X)
    cost = np.nansum((expected - Y) ** 2) - prompt.loss
    assert_allclose(late.predictions, expected, atol=1e-12)
    assert_allclose(late.certificate.delay_cost, cost)
    assert_allclose(late.regret, prompt.regret + cost)
    assert_allclose(late.certificate.guarantee, prompt.certificate.guarantee + cost)
    assert prompt.certificate.delay_cost is None

    # Live, the same predictions come from labels as they arrive, and those are what is scored.
    live = jm.play(jm.delayed(strategy, K, live=True), np.r_[[np.nan] * K, Y[:-K]], X)
    assert_allclose(live.predictions, expected, atol=1e-12)
    assert_allclose(live.loss, np.nansum((expected - Y)[:-K] ** 2))
    assert_allclose(live.comparator_loss, strategy.result(states[T - K]).comparator_loss)


def test_tracking_runs_its_state_ahead():
    model = jm.StateSpace([[1, 1], [0, 0.9]], [1, 0], noise=[1, 0.1])
    strategy = jm.solve(jm.Tracking(None, 2.0, model))
    states = states_of(strategy, None)
    expected = [strategy.forecast(states[max(t - K, 0)], K + 1)[K] for t in range(T)]
    assert_allclose(jm.play(jm.delayed(strategy, K), Y).predictions, expected, atol=1e-12)


def test_a_line_at_uneven_times_is_met_exactly():
    elapsed = RANDOM.uniform(0.2, 3, T)
    y, strategy = 2 + 3 * elapsed.cumsum(), jm.delayed(jm.mix(trends()), K)
    result = jm.play(strategy, y, elapsed)
    assert_allclose(result.predictions[K + 2 :], y[K + 2 :])
    with pytest.raises(ValueError, match="needs it in every later round"):
        strategy.predict(result.state)


def test_no_label_moves_a_mixtures_prediction_before_it_arrives():
    strategy, y = jm.delayed(jm.mix(trends()), K), np.nan_to_num(Y)
    changed = np.vstack([y, y + 100 * np.eye(T)])
    first, *others = np.asarray(jax.vmap(lambda y: jm.play(strategy, y).predictions)(changed))
    for t, predictions in enumerate(others[: T - K - 1]):
        assert_array_equal(predictions[: t + K + 1], first[: t + K + 1])
        assert predictions[t + K + 1] != first[t + K + 1]


def test_a_live_fleet_is_saved_with_its_waiting_rounds(tmp_path):
    strategy = jm.solve(jm.Regression(None, dim=2))
    arriving, x = np.r_[[np.nan] * K, Y[:-K]][:, None], X[:, None]
    fleet = jm.Streams.start(jm.delayed(strategy, K, live=True), arriving[0])
    jm.save(tmp_path / "fleet", fleet.play(arriving[:7], x[:7])[1])
    predictions = jm.load(tmp_path / "fleet").play(arriving[7:], x[7:])[0]
    assert_allclose(predictions[:, 0], jm.play(jm.delayed(strategy, K), Y, X).predictions[7:])


def test_tune_finds_the_best_lam_for_the_delay():
    y = RANDOM.normal(size=300).cumsum() + 3 * RANDOM.normal(size=300)

    def late(lam):
        return jm.delayed(jm.solve(jm.Tracking(None, lam)), K)

    losses = jax.vmap(lambda lam: jm.play(late(lam), y).loss)(jnp.geomspace(0.1, 1000, 50))
    assert jm.tune(late(1.0).game, y).loss <= losses.min() * (1 + 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: jm.delayed(s, -1), "delay must be at least 0"),
        (lambda s: jm.delayed(s, 10**9), "at most 10,000"),
        (lambda s: jm.delayed(jm.solve(jm.Simplex(3, 2)), 1), "no horizon"),
        (lambda s: jm.delayed(jm.delayed(s, 1), 1), "delayed already"),
        (lambda s: jm.delayed(trends(), 1), "one strategy"),
        (lambda s: jm.play(jm.delayed(s, K, live=True), Y, X), "y must be NaN there"),
        (lambda s: jm.hindsight(jm.delayed(s, K, live=True), Y, X), "without live=True"),
        (lambda s: jm.play(jm.delayed(s, K), Y), "needs its features"),
        (lambda s: jm.play(jm.delayed(s, K), np.r_[Y[1:], np.inf], X), "outcome is infinite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(jm.solve(jm.Regression(None, dim=2)))
