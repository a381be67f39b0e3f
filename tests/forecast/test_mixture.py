"""The forecaster's arithmetic, against a plain loop and against the core."""

import itertools

import jax
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.forecast import Forecaster
from jaxminimax.forecast.bank import MODEL_NAMES, MODELS
from jaxminimax.forecast.profiles import PROFILES
from jaxminimax.forecast.trends import NAMES


def seasonal(rounds, season, seed=0, noise=0.3, level=20.0):
    t, rng = np.arange(rounds), np.random.default_rng(seed)
    return level + 0.02 * t + 3 * np.sin(2 * np.pi * t / season) + noise * rng.normal(size=rounds)


class Kalman:
    """The textbook filter, started at a first value of zero."""

    def __init__(self, level, trend):
        self.transition = np.array([[1, 1], [0, trend.damping]])
        self.noise = np.diag([level, trend.noise * (1 + level)])
        self.x, self.covariance = np.zeros(2), np.diag([1, trend.start * (1 + level)])

    def predict(self):
        self.x = self.transition @ self.x
        self.covariance = self.transition @ self.covariance @ self.transition.T + self.noise
        return self.x[0]

    def observe(self, y):
        gain = self.covariance[0] / (self.covariance[0, 0] + 1)
        self.x = self.x + gain * (y - self.x[0])
        self.covariance = self.covariance - np.outer(gain, self.covariance[0])


def offset(z, seen, season, profile):
    """The profile's value for the round after `z`, from the whole history."""
    if profile is None or len(z) < season:
        return 0.0
    half, total, weight = season // 2, 0.0, 0.0
    for phase in range(season):
        apart = min((len(z) - phase) % season, (phase - len(z)) % season)
        share = np.exp(-apart / (season * profile.blur)) if profile.blur else float(apart == 0)
        for s in reversed(range(phase, len(z) - half, season)):
            if seen[s]:
                ends = (z[s - half] + z[s + half]) / 2 * (season % 2 == 0) if s >= half else 0
                mean = (sum(z[s - half : s + half + 1]) - ends) / season
                total += share * (z[s] - (mean if s >= half else np.mean(z[:season])))
                weight += share
                share *= profile.memory
    return total / (weight + profile.doubt) if weight else 0.0


class Blend:
    """Weights from fading absolute errors."""

    def __init__(self, count):
        self.errors, self.count = np.zeros(count), 0.0

    def weights(self):
        errors = self.errors + 1e-14
        weights = (errors / errors.min()) ** (-0.7 * self.count)
        return weights / weights.sum()

    def observe(self, errors):
        self.errors, self.count = 0.98 * self.errors + np.abs(errors), 0.98 * self.count + 1


class AdaHedge:
    """Experts that are absent are charged our own loss."""

    def __init__(self, prior):
        self.prior, self.losses, self.gaps, self.loss = prior, np.zeros(len(prior)), 0.0, 0.0

    def shares(self, losses):
        behind, h = losses - losses.min(), self.gaps / np.log(len(self.prior))
        return np.exp(-behind / h) if h > 1e-20 else 1.0 * (behind < 1e-20), h

    def soft(self):
        shares, h = self.shares(self.losses)
        return self.losses.min() - h * np.log(self.prior @ shares)

    def weights(self, present):
        weights = self.prior[present] * self.shares(self.losses[present])[0]
        return weights / weights.sum()

    def observe(self, loss, losses):
        before = self.soft()
        self.losses, self.loss = self.losses + losses, self.loss + loss
        self.gaps += max(loss - (self.soft() - before), 0)


def reference(y, season):
    """At caution 1, of a positive series: one-step predictions, the last weights and the regret."""
    views = list(itertools.product((0, 1), [None, *PROFILES] if season > 1 else [None]))
    filters = [[Kalman(*model) for model in MODELS] for _ in views]
    z, smooth, seen, predictions = [np.zeros(2)], np.zeros(2), [True], [np.nan]
    count = len(views) * len(MODELS)
    inner, outer, hedge = Blend(count), Blend(2), AdaHedge(np.r_[0.999, [0.001 / 129] * 129])
    present = np.r_[np.arange(129) <= count, True]
    for t, value in enumerate([*y[1:], np.nan], 1):
        offsets = [
            offset(np.array(z)[:, logged], seen, season, profile) for logged, profile in views
        ]
        own = np.array([[f.predict() + o for f in row] for row, o in zip(filters, offsets)])  # noqa: B905
        logs = np.minimum(own[len(views) // 2 :], max(np.array(z)[seen, 1]) + 1)
        members = np.vstack([y[0] + own[: len(views) // 2], y[0] * np.exp(logs)]).ravel()
        parts = np.array([inner.weights() @ members, np.nanmean(y[:t])])
        experts, weights = np.r_[outer.weights() @ parts, members, parts[1]], hedge.weights(present)
        predictions.append(weights @ experts)
        trend, mean = outer.weights()
        weights = weights[1:] + weights[0] * np.r_[trend * inner.weights(), mean]
        usual = np.array(offsets[2::4] if season > 1 else [0, 0])
        seen.append(not np.isnan(value))
        if not seen[-1]:
            z.append(smooth + usual)
            continue
        z.append(np.array([value - y[0], np.log(value / y[0])]))
        smooth = (smooth + z[t] - usual) / 2
        inner.observe(members - value)
        outer.observe(parts - value)
        losses = np.full(130, loss := (predictions[-1] - value) ** 2)
        losses[present] = (experts - value) ** 2
        hedge.observe(loss, losses)
        for (logged, _), row, o in zip(views, filters, offsets, strict=True):
            for f in row:
                f.observe(z[-1][logged] - o)
    return np.array(predictions), weights, hedge.loss - hedge.losses.min()


@pytest.mark.parametrize("season", [1, 2, 7, 12])
def test_predictions_weights_and_regret_match_a_plain_loop(season):
    y = seasonal(45, max(season, 3), seed=season)
    y[[3, 17, 18, 30]] = np.nan
    expected, weights, regret = reference(y, season)
    model = Forecaster(season, caution=1)
    np.testing.assert_allclose(model.fit_one_step(y), expected[:-1], rtol=1e-9)
    np.testing.assert_allclose(model.predict(1), expected[-1:], rtol=1e-9)
    np.testing.assert_allclose(model.weights(3)["weight"], np.sort(weights)[:-4:-1], rtol=1e-6)
    np.testing.assert_allclose(model.report()["regret"], regret, rtol=1e-6)


def test_the_guarantee_holds_on_hostile_series():
    rng = np.random.default_rng(4)
    kinds = [
        lambda: rng.standard_cauchy(200),
        lambda: rng.standard_cauchy(200).cumsum(),
        lambda: rng.choice([-1.0, 1.0], 200) * 1.1 ** np.arange(200),
        lambda: np.repeat(rng.lognormal(0, 3, 20), 10),
        lambda: np.where(rng.random(200) < 0.5, np.nan, rng.poisson(0.3, 200)),
    ]
    y = np.concatenate([kind() for kind in kinds for _ in range(6)])
    data = {"unique_id": np.arange(len(y)) // 200, "ds": np.arange(len(y)) % 200, "y": y}
    for season in (4, (24, 168)):
        report = Forecaster(season).fit(data).report()
        assert np.all(np.isfinite(report["guarantee"]) & (report["regret"] <= report["guarantee"]))
        assert np.all(report["leader_regret"] <= report["leader_guarantee"])


def test_the_first_step_of_a_forecast_is_the_one_step_prediction():
    y = seasonal(40, 12)
    model = Forecaster(12, caution=30).fit(y[:-1])
    assert model.predict(5)[0] == model.one_step(y)[-1]
    np.testing.assert_allclose(model.predict(5), model.predict(np.int32(20))[:5], rtol=1e-12)


def test_the_report_gives_the_errors_and_the_leaders_own_certificate():
    y = np.random.default_rng(1).normal(size=80).cumsum() - 50
    model = Forecaster()
    predictions = model.fit_one_step(y)
    report = {name: column[0] for name, column in model.report().items()}
    assert report["observations"] == 80
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean((y - predictions)[1:] ** 2)))
    assert report["naive_rmse"] == pytest.approx(np.sqrt(np.mean(np.diff(y) ** 2)))

    level, trend = MODELS[MODEL_NAMES.index(report["leader"].removesuffix(", no season, raw"))]
    penalty = jm.StateSpace(
        np.array([[1, 1], [0, trend.damping]]),
        np.array([1.0, 0]),
        np.array([level, trend.noise * (1 + level)]),
        np.array([np.inf, trend.start * (1 + level)]),
    )
    game = jm.Tracking(None, 1.0, penalty, jm.Innovations(np.array([3.0, 1])))
    result = jm.play(jm.solve(game), y)
    assert report["leader_regret"] == pytest.approx(float(result.regret))
    assert report["leader_guarantee"] == pytest.approx(float(result.certificate.guarantee))
    assert report["leader_regret"] <= report["leader_guarantee"]


def test_the_seasonal_naive_rule_falls_back_on_the_last_value():
    y = np.array([1.0, 5, 2, np.nan, 4, 9, 3])
    errors = np.array([5 - 1, 2 - 1, 4 - 2, 9 - 4, 3 - 4])
    found = Forecaster(2).fit(y).report()["seasonal_naive_rmse"]
    np.testing.assert_allclose(found, np.sqrt(np.mean(errors**2)))


def test_weights_name_the_members_that_suit_the_series():
    t = np.arange(96)
    y = np.exp(0.03 * t + 0.3 * np.sin(np.pi * t / 6) + 0.01 * seasonal(96, 1, level=0))
    weights = Forecaster(12).fit(y).weights(top=1000)
    assert sorted(weights["member"]) == sorted([*NAMES, "the mean so far"])
    assert weights["weight"].sum() == pytest.approx(1)
    assert weights["member"][0].endswith("season, logged")
    assert "no season" not in weights["member"][0]


@pytest.mark.parametrize("constant", [0.0, -3.5, 7.0, 1e9 + 0.1, 1e-200])
def test_a_constant_series_predicts_its_constant(constant):
    y = np.full(40, constant)
    y[5] = np.nan
    model = Forecaster(12)
    assert np.all(model.fit_one_step(y)[1:] == constant)
    assert all(np.all(column == constant) for column in model.predict(14, level=95).values())


@pytest.mark.parametrize("y", [[4.0], [0.0], [1, 100], [1e-9, 1, 1e3], [3, -2, 0], [0, 0, 0, 5]])
def test_short_series_get_finite_forecasts_of_a_sensible_size(y):
    found = Forecaster(12).fit(y).predict(12, level=80)
    assert np.all(np.abs(found["prediction"]) <= 25 * np.max(np.abs(y)))
    assert np.all(np.isfinite(found["lo-80"]) & (found["lo-80"] <= found["hi-80"]))


@pytest.mark.parametrize("season", [12, 52, 168])
def test_seasons_with_gaps_are_learned_down_to_the_noise(season):
    y = seasonal(6 * season + 60, season, level=-5) + 2.0 * (
        np.arange(6 * season + 60) % season == 3
    )
    given = np.where(np.random.default_rng(2).random(len(y)) < 0.1, np.nan, y)
    model = Forecaster(season)
    errors = (model.fit_one_step(given[:-season]) - y[:-season])[-2 * season :]
    assert np.sqrt(np.mean(errors**2)) < 1.4 * 0.3
    assert np.sqrt(np.mean((model.predict(season) - y[-season:]) ** 2)) < 2 * 0.3


def test_a_level_of_a_billion_keeps_its_small_changes_under_float32():
    changes = 0.01 * seasonal(90, 12, level=0)
    with jax.enable_x64(False):
        high, low = (Forecaster(12).one_step(level + changes) - level for level in (1e9, 1e5))
        assert not jax.config.jax_enable_x64
    np.testing.assert_allclose(high[1:], low[1:], atol=1e-4)
    assert np.std((high - changes)[-30:]) < 0.5 * np.std(np.diff(changes))


@pytest.mark.parametrize("scale", [1e-80, 1e-3, 1e80])
def test_units_do_not_matter(scale):
    y = seasonal(50, 4)
    model = Forecaster(4)
    np.testing.assert_allclose(model.one_step(scale * y), scale * model.one_step(y), rtol=1e-9)


def test_forecasts_stay_finite_on_wild_series():
    rng = np.random.default_rng(3)
    wild = [10 ** rng.uniform(-99, 99, 60), rng.poisson(0.2, 60), 2.0 ** np.arange(60)]
    for y in [*wild, np.r_[np.arange(30, 0, -1.0), np.full(300, np.nan)]]:
        assert all(np.isfinite(c).all() for c in Forecaster(7).fit(y).predict(16, 80).values())
