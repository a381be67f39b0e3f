"""The game with no horizon, against long fixed games and a plain loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.tracking import reference as ref

T = 60
Y = np.random.default_rng(1).normal(size=T).cumsum() + 50
GAPPY = np.where(np.isin(np.arange(T), [0, 1, 3, 9, *range(20, 35), T - 1]), np.nan, Y)
SEEN = ~np.isnan(GAPPY)
TREND = [[1, 1], [0, 1]], [1, 0]


def stream(lam=10.0, k=1, p=1, **options):
    return jm.Tracking(None, lam, jm.Smooth(k), jm.Bounded(p), **options)


def plain_loop(q, lam, y):
    """Order 1 in scalars: predictions, the identity's sum, and the correction."""
    rho, noise = lam / (1 + lam), 1 / (1 + lam)
    variance, last, offset = None, 0.0, 0.0
    predictions, identity, drift = [], 0.0, 0.0
    for outcome in y:
        if variance is None:
            predictions.append(0.0)
            if not np.isnan(outcome):
                variance, last = rho, outcome
            continue
        variance += noise
        gain = variance / (variance + rho)
        c = gain + (gain - 1) ** 2 * q
        g = -max(c, 0) / (1 - min(c, 0))
        predictions.append(last + (1 + g) * offset)
        if not np.isnan(outcome):
            z = outcome - last
            identity += c * (z if c >= 0 else outcome - predictions[-1]) ** 2
            drift += (max(c, 0) ** 2 - max(c, 0) - q) * offset**2
            variance, last, offset = rho * gain, outcome, (gain - 1) * (z - offset)
    return predictions, identity, drift - q * offset**2


@pytest.mark.parametrize("y", [Y, GAPPY])
def test_the_identity_holds_with_its_correction(y):
    strategy = jm.solve(stream())
    result = jm.play(strategy, y)
    predictions, identity, correction = plain_loop(strategy.coefficients.Q.item(), 10.0, y)
    assert_allclose(result.predictions, predictions)
    assert_allclose(result.certificate.identity, identity)
    assert_allclose(result.certificate.correction, correction)
    assert result.regret <= result.certificate.guarantee
    assert_allclose(jm.regret(strategy.game, result.predictions, y), result.regret)


@pytest.mark.parametrize(
    ("penalty", "domain"),
    [
        (jm.Smooth(1), jm.Bounded(0)),
        (jm.Smooth(3), jm.Bounded(1)),
        (jm.StateSpace([[1, 1], [0, 0.8]], [1, 0], [1, 0.3]), jm.Innovations([5, 2])),
        (jm.StateSpace(*TREND, [1, 0.3]), jm.Bounded(1)),
    ],
)
def test_a_stream_is_the_middle_of_a_long_game(penalty, domain):
    y = np.random.default_rng(2).normal(size=1200)

    @jax.jit
    def both(lam):
        games = (jm.Tracking(horizon, lam, penalty, domain) for horizon in (None, len(y)))
        return [(strategy, jm.play(strategy, y)) for strategy in map(jm.solve, games)]

    for lam in (0.0, 0.5, 8.0):
        (endless, ours), (fixed, theirs) = both(lam)
        assert_allclose(endless.rate, fixed.coefficients.c[600], atol=1e-7)
        assert_allclose(ours.predictions[550:650], theirs.predictions[550:650], atol=1e-6)


def test_gaps_in_some_coordinates_are_separate_games():
    strategy = jm.solve(stream(50.0, 2, 2))
    together = jm.play(strategy, np.column_stack([Y, GAPPY]))
    apart = jax.vmap(jm.play, (None, 0))(strategy, jnp.stack([Y, GAPPY]))
    assert np.isfinite(together.predictions).all()
    assert_allclose(together.predictions.T, apart.predictions)
    assert_allclose(together.regret, apart.regret.sum())
    assert together.regret <= together.certificate.guarantee
    penalty = ref.difference_penalty(T, 2)
    path = ref.smoother(penalty, 50.0, SEEN) @ Y[SEEN]
    assert_allclose(jm.hindsight(strategy.game, np.column_stack([Y, GAPPY]))[:, 1], path)
    assert_allclose(apart.comparator_loss[1], Y[SEEN] @ (Y - path)[SEEN])


def test_elapsed_times_are_gaps():
    strategy = jm.solve(stream(50.0, 2, 2))
    gappy = jm.play(strategy, GAPPY)
    elapsed = jm.elapsed(np.flatnonzero(SEEN))
    timed = jm.play(strategy, Y[SEEN], elapsed)
    assert_allclose(timed.comparator_loss, gappy.comparator_loss)
    assert_allclose(timed.predictions, gappy.predictions[SEEN])
    path = jm.hindsight(strategy.game, Y[SEEN], elapsed)
    assert_allclose(path, jm.hindsight(strategy.game, GAPPY)[SEEN])


def test_even_timestamps_change_nothing():
    times = np.datetime64("2024-03-30T12:00:00") + np.arange(T) * np.timedelta64(3600, "s")
    strategy = jm.solve(stream())
    timed = jm.play(strategy, Y, jm.elapsed(times))
    assert_allclose(timed.predictions, jm.play(strategy, Y).predictions, rtol=1e-14)


def test_the_forecast_extends_the_one_sided_hodrick_prescott_filter():
    strategy = jm.solve(stream(1600.0, 2, 2, missing=False))
    observed = np.arange(T + 3) < T
    path = ref.smoother(ref.difference_penalty(T + 3, 2), 1600.0, observed) @ Y
    assert_allclose(strategy.forecast(jm.play(strategy, Y).state, 3), path[T:])
    with pytest.raises(ValueError, match="NaN"):
        jm.play(strategy, GAPPY)


@pytest.mark.parametrize(("k", "p"), [(1, 1), (2, 1)])
def test_derivatives_through_gaps_and_the_fixed_point(k, p):
    def loss(lam, y):
        return jm.play(jm.solve(stream(lam, k, p)), y).loss

    both = jax.jit(jax.value_and_grad(loss, (0, 1)))
    (high, _), (low, _), (_, (slope, pull)) = (both(lam, GAPPY) for lam in (5.001, 4.999, 5.0))
    assert_allclose(slope, (high - low) / 0.002, rtol=1e-6)
    assert np.isfinite(pull).all() and not pull[~SEEN].any()
    for lam in (0.0, 1e12):
        assert all(np.isfinite(part).all() for part in both(lam, 0 * GAPPY)[1])


def test_a_state_with_no_noise_is_learned_for_good():
    game = jm.Tracking(None, 4.0, jm.StateSpace(*TREND, [1, 0]), jm.Bounded(1))
    y = 1013 + 0.5 * np.arange(2000) + np.random.default_rng(3).normal(size=2000)
    errors = (y - jm.play(jm.solve(game), y).predictions)[1000:]
    assert abs(errors.mean()) < 0.5 and errors.std() < 1.3


@pytest.mark.parametrize("model", [([[0.9]], [1], [1]), ([[1]], [1], [0])])
def test_a_model_that_cannot_follow_its_domain_is_refused(model):
    with pytest.raises(ValueError, match="outrun"):
        jm.solve(jm.Tracking(None, 1.0, jm.StateSpace(*model)))
