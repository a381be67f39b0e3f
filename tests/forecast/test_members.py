"""The members that run ahead, and their weights, against plain loops."""

import jax
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.forecast import Forecaster, direct, horizons, lags, loops

RNG = np.random.default_rng(0)
T = np.arange(420)
Y = 30 + 5 * np.sin(np.pi * T / 12) + 3 * (T % 168 > 120) + RNG.normal(size=len(T)).cumsum() / 4
LAGS = [1, 2, 3, 23, 24, 25, 48, 168, 169]


def departure(y, t):
    """From the mean of the last five days, of those that there are."""
    days = [y[t - 24 * j] for j in range(1, 6) if t >= 24 * j and not np.isnan(y[t - 24 * j])]
    return (y[t] - np.mean(days), np.mean(days)) if days and t >= 0 else (np.nan, np.nan)


def features(y, t):
    return np.nan_to_num([departure(y, t - lag)[0] for lag in LAGS])


def test_a_lag_member_is_the_drifting_regression_and_runs_ahead_on_its_own_forecasts():
    y = np.where(np.isin(T, [50, 300, 301]), np.nan, Y)
    labels, baselines = np.array([departure(y, t) for t in T]).T
    game = jm.DriftingRegression(None, 1e6, dim=len(LAGS), ridge=0.1)
    result = jm.play(game, labels, np.array([features(y, t) for t in T]))
    slopes, longer = np.asarray(game.coefficients_now(result.state)), list(y)
    for t in range(len(T), len(T) + 30):
        longer.append(departure([*longer, 0.0], t)[1] + slopes @ features(longer, t))

    design, lengths = lags.design((24.0, 168.0), 0), np.array([len(T)])
    member = design.names.index("lags on the mean of 5 seasons of 24, raw")
    z = lags.channels(np.r_[y, [np.nan] * 30][None], np.empty((1, len(T) + 30, 0)))
    with loops.float64():
        blank = loops.repeat(lags.start(design), 1)
        predictions = lags.play(design, blank, z[: len(T)], 0, lengths)[1]
        coefficients = lags.coefficients(design, blank, z, lengths, lengths[None])
    np.testing.assert_allclose(predictions[0, :, member], baselines + result.predictions, 1e-8)
    found = lags.paths(design, z, coefficients, lengths[None], 30)
    np.testing.assert_allclose(found[member, 0, 0], longer[len(T) :], rtol=1e-8)


def test_an_unstable_regression_stays_within_twice_the_departures_seen():
    design = lags.design((24.0, 168.0), 0)
    z = lags.channels(np.r_[Y, [np.nan] * 240][None], np.empty((1, len(T) + 240, 0)))
    found = lags.paths(design, z, np.full((1, 1, 8, len(LAGS)), 3.0), np.array([[len(T)]]), 240)
    assert np.all(np.abs(found - Y.mean()) < 3 * (Y.max() + 10 * 2 * np.ptp(Y)))


def test_long_lags_are_a_ridge_regression_on_values_less_their_mean():
    z, count = Y - Y.mean(), 48
    rows = np.lib.stride_tricks.sliding_window_view(z, 2 * count)
    rows = rows - rows[:, :count].mean(axis=1, keepdims=True)
    x, labels = rows[:, :count], rows[:, count:]
    noise = min(np.mean((z[lag:] - z[:-lag]) ** 2) for lag in (1, 24))
    slopes = np.linalg.solve(x.T @ x + 3 * count * noise * np.eye(count), x.T @ labels)
    expected = Y[-count:].mean() + (Y[-count:] - Y[-count:].mean()) @ slopes
    found = direct.paths(Y[:], T >= 0, np.empty((len(T) + 40, 0)), (24.0,), np.array([len(T)]), 40)
    assert len(T) // 6 // 24 * 24 == count
    np.testing.assert_allclose(found[0, 0], expected[:40], rtol=1e-6)


def test_a_direct_member_has_not_seen_what_it_forecasts_from_past_origins():
    x, origins = np.cos(np.arange(len(T) + 8.0))[:, None], np.array([len(T), 380, 340, 100])
    changed = np.r_[Y[:380], Y[380:][::-1]]  # The same mean and range.
    one, other = (direct.paths(y, T >= 0, x, (24.0,), origins, 8) for y in (Y, changed))
    np.testing.assert_allclose(one[:, 1:3], other[:, 1:3], rtol=1e-9)
    assert np.isnan(one[:, 3]).all() and not np.allclose(one[:, 0], other[:, 0])


def test_weights_follow_the_errors_near_each_step():
    errors = RNG.uniform(0.5, 1, (3, 1, 6, 12)) * np.array([1, 1.2, 0.9])[:, None, None, None]
    errors[2, ..., 8:] *= 3  # Good only at first.
    ages, priors = np.arange(12, 72, 10), np.array([2.0, 1, 1])
    found = horizons.weights(errors, priors[:, None], ages[None], np.array([False]), np.array([90]))
    for k in range(12):
        steps = range(max(k + 1, 8))
        fading = np.array([[(j + 1) * np.exp((j - age) / 90) for j in steps] for age in ages])
        expected = priors * np.sum(errors[:, 0][..., steps] ** 1.5 * fading[None], (1, 2)) ** (
            -5 / 1.5
        )
        np.testing.assert_allclose(found[:, 0, k] / found[:, 0, k].sum(), expected / expected.sum())


def test_no_light_member_carries_the_forecast_away():
    forecasts, weights = np.array([10, 12, 1e90, np.nan]), np.array([0.5, 0.45, 0.05, 9])
    found = horizons.guarded_mean(forecasts[:, None, None], weights[:, None, None])
    np.testing.assert_allclose(found, 11)


@pytest.mark.parametrize(
    ("seasons", "rounds"), [((24, 168), 1200), (29.53, 500), ((7, 365.25), 1500)]
)
def test_several_and_fractional_seasons_are_forecast_down_to_the_noise(seasons, rounds):
    t = np.arange(rounds + 100)
    signal = sum(4 * np.cos(2 * np.pi * t / s) ** 3 for s in np.ravel(seasons))
    y = signal + 0.5 * np.random.default_rng(1).normal(size=len(t))
    with jax.enable_x64(False):
        found = Forecaster(seasons).fit(y[:rounds]).predict(100)
    assert np.sqrt(np.mean((found - signal[rounds:]) ** 2)) < 0.5
