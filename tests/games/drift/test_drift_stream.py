"""Drifting regression with no horizon."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.drift import reference as ref

T, LAM = 24, np.array([3.0, 50.0, np.inf])
DOMAINS = {"zero": jm.Bounded(0), "last": jm.Bounded(1), "fit": jm.Innovations(1), "clipped": None}


def data(seed, rounds=T):
    """An intercept, a large feature, and a flag that starts late; with gaps."""
    rng = np.random.default_rng(seed)
    flag = (rng.random(rounds) < 0.4) & (np.arange(rounds) > 4)
    X = np.column_stack([np.ones(rounds), 300 * rng.normal(size=rounds), flag])
    y = X @ [5, 0.01, -2] + rng.normal(size=rounds).cumsum() / 3
    return X, np.where(rng.random(rounds) < 0.15, np.nan, y)


@pytest.mark.parametrize(
    ("hint", "scale"), [("zero", 2.0), ("last", None), ("fit", None), ("clipped", None)]
)
def test_predictions_and_certificate_match_the_dense_game(hint, scale):
    game = jm.DriftingRegression(None, LAM, ridge=0.5, scale=scale, domain=DOMAINS[hint], warmup=0)
    for seed in range(6):
        X, y = data(seed)
        added, seen = ref.variances(X, LAM, 0.5, scale), ~np.isnan(y)
        predictions, hints, f = ref.stream(X, y, added, hint)
        result, least = jm.play(game, y, X), ref.best(X, y, added)[1]
        regret, certificate = np.nansum((predictions - y) ** 2) - least, result.certificate
        assert_allclose(result.predictions, predictions, atol=1e-7)
        assert_allclose([result.comparator_loss, result.regret], [least, regret], rtol=1e-7)
        assert_allclose(certificate.terms, np.nan_to_num((1 - f) * (y - hints) ** 2), atol=1e-6)
        assert_allclose(certificate.identity + certificate.correction, regret, rtol=1e-7)
        volume = np.linalg.slogdet(np.eye(seen.sum()) + ref.kernel(X, added)[seen][:, seen])[1]
        assert regret <= certificate.guarantee <= certificate.scale**2 * volume


def test_many_features_match_the_dense_game():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 19)), rng.normal(size=40)
    expected = ref.stream(X, y, ref.variances(X, 30.0, 1e-4), "clipped")[0]
    result = jm.play(jm.DriftingRegression(None, 30.0, dim=19), y, X)
    assert_allclose(result.predictions, expected, atol=1e-7)


def test_known_values():
    X = np.column_stack([np.ones(6), [0.5, -1, 2, 0, -0.5, 1]])
    game = jm.DriftingRegression(None, 2, dim=2, ridge=1, scale=1, warmup=0, domain=jm.Bounded(1))
    result = jm.play(game, [0.5, -0.25, 1, 0.75, -0.5, 0.25], X)
    expected = [0, 0.4, -0.143939, 0.639266, 0.586429, -0.203863]
    assert_allclose(result.predictions, expected, atol=1e-6)
    assert_allclose(result.comparator_loss, 0.63593492)


GAME = jm.DriftingRegression(None, LAM)


def test_the_path_and_the_coefficients_now_are_the_best_comparators():
    X, y = data(0)
    path = ref.best(X, y, ref.variances(X, LAM, 1e-4))[0]
    assert_allclose(GAME.coefficient_path(y, X), path, atol=1e-8)
    assert_allclose(jm.hindsight(GAME, y, X), np.sum(X * path, 1), atol=1e-8)
    assert_allclose(GAME.coefficients_now(jm.play(GAME, y, X).state), path[-1], atol=1e-8)


def test_the_warm_up_counts_observed_rounds_for_everybody():
    X, y = data(1)
    y[1], added = np.nan, ref.variances(X, LAM, 1e-4)
    first = np.flatnonzero(~np.isnan(y))[3]
    least = ref.best(X, y, added)[1] - ref.best(X[:first], y[:first], added[:first])[1]
    result = jm.play(GAME, y, X)
    assert_allclose(result.loss, np.nansum((result.predictions - y)[first:] ** 2))
    assert_allclose(result.comparator_loss, least)
    assert_allclose(jm.regret(GAME, np.zeros(T), y, X), np.nansum(y[first:] ** 2) - least)


@pytest.mark.parametrize("missing", [None, False])
def test_each_output_plays_as_it_would_alone(missing):
    X, y = data(2)
    y = np.column_stack([y, data(3)[1]])
    y = np.nan_to_num(y) if missing is False else y
    game = jm.DriftingRegression(None, LAM, missing=missing)
    together, path = jm.play(game, y, X), game.coefficient_path(y, X)
    alone = [jm.play(GAME, column, X) for column in y.T]
    assert_allclose(together.predictions.T, [r.predictions for r in alone], atol=1e-9)
    assert_allclose(together.regret, sum(r.regret for r in alone))
    assert_allclose(path[..., 1], GAME.coefficient_path(y[:, 1], X), atol=1e-9)
    assert_allclose(game.coefficients_now(together.state), path[-1], atol=1e-8)


def test_the_certificate_fails_on_a_spoilt_ledger():
    X, y = data(0)
    state = jm.play(GAME, y, X).state
    memory = state.memory._replace(correction=state.memory.correction.plus(10.0))
    with pytest.raises(ValueError, match="regret identity fails"):
        jm.solve(GAME).result(state._replace(memory=memory))


@pytest.mark.parametrize("kind", ["units", "zero rows", "collinear", "constant"])
def test_float32_agrees_with_float64_on_awkward_features(kind):
    X, y = data(4, 4000)
    if kind == "zero rows":
        X[100:3500] = 0
    X[:, 2] = {"collinear": 3 * X[:, 1] + 7, "constant": 2020}.get(kind, X[:, 2])
    units = np.array([1e-25, 1e25, 5e4]) if kind == "units" else 1
    for lam in 1.0, 1e4:
        game = jm.DriftingRegression(None, np.full(3, lam))
        exact, rounded = jm.play(game, y, X), jm.play(game, y.astype("f4"), X * units)
        error = np.nanmedian(np.abs(exact.predictions - y))
        assert rounded.predictions.dtype == np.float32
        assert_allclose(rounded.predictions, np.array(exact.predictions), atol=1e-2 * error)
        assert_allclose(rounded.comparator_loss, np.array(exact.comparator_loss), rtol=1e-3)


def test_gradients_match_finite_differences():
    X, y = data(5)
    rng = np.random.default_rng(0)
    point = np.array([3.0, 50.0, 9.0]), np.array(0.1), X, y
    direction = [part * rng.normal(size=part.shape) for part in point]

    def regret(step):
        lam, ridge, X, y = (
            a + step * np.nan_to_num(b) for a, b in zip(point, direction, strict=True)
        )
        return jm.play(jm.DriftingRegression(None, lam, ridge=ridge), y, X).regret

    assert_allclose(jax.grad(regret)(0.0), (regret(1e-6) - regret(-1e-6)) / 2e-6, rtol=1e-5)


def test_tuning_finds_which_coefficient_drifts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] * rng.normal(size=600).cumsum() / 3 + 2 * X[:, 1] + rng.normal(size=600)
    one = jm.tune(jm.DriftingRegression(None, 1e6, dim=2), y, X)
    each = jm.tune(jm.DriftingRegression(None, [1e6, 1e6]), y, X, steps=90)
    assert 3 < each.game.lam[0] < 30 < 1000 < each.game.lam[1]
    assert each.loss < one.loss < jm.play(jm.DriftingRegression(None, 1e3, dim=2), y, X).loss


def test_a_saved_fleet_of_stacked_strategies_goes_on(tmp_path):
    (X, y), factors = data(0), jnp.array([1.0, 100.0])
    bank = jax.vmap(lambda k: jm.solve(jm.DriftingRegression(None, k * LAM)))(factors)
    ys, Xs = np.stack([y, y], 1), np.stack([X, X], 1)
    jm.save(tmp_path / "fleet.jmx", jm.Streams.start(bank, np.zeros(2)).play(ys[:12], Xs[:12])[1])
    predictions, _ = jm.load(tmp_path / "fleet.jmx").play(ys[12:], Xs[12:])
    alone = jm.play(jm.DriftingRegression(None, 100 * LAM), y, X)
    assert_allclose(predictions[:, 1], alone.predictions[12:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": [1, 0, 1]}, "lam must be positive"),
        ({"lam": [1, np.nan, 1]}, "lam must be positive"),
        ({"lam": 1.0}, "pass dim"),
        ({"dim": 2}, r"lam must have shape \(\) or \(2,\)"),
        ({"ridge": 0.0}, "ridge must be finite and positive"),
        ({"scale": -1.0}, "scale must be finite and positive"),
        ({"domain": jm.Bounded(2)}, "domain must be"),
        ({"domain": jm.Innovations(2)}, "only at a scale of 1"),
        ({"weights": [1, 1]}, "weights needs a design"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.DriftingRegression(None, **{"lam": LAM} | options)


@pytest.mark.parametrize("verb", [jm.play, jm.hindsight, jm.DriftingRegression.coefficient_path])
def test_bad_data_are_named(verb):
    X, y = data(0)
    with pytest.raises(ValueError, match="row of features, holds NaN or an infinity"):
        verb(GAME, y, np.where(np.arange(T)[:, None] == 9, np.inf, X))
    with pytest.raises(ValueError, match="an outcome is infinite"):
        verb(GAME, np.r_[np.inf, y[1:]], X)
    with pytest.raises(ValueError, match="too many times its first value"):
        verb(GAME, y, np.vstack([[1, 1e-20, 0], X[1:]]))
    for x in None, X[:, :2]:
        with pytest.raises(ValueError, match=r"features as x, of shape \(3,\)"):
            verb(GAME, y, x)


def test_variances_that_outgrow_float32_are_refused():
    # Equal columns leave a direction unseen, whose variance grows with every round.
    ones = np.ones((4_000_000, 3), "f4")
    with pytest.raises(ValueError, match="variances are too far apart"):
        jm.play(jm.DriftingRegression(None, np.ones(3)), ones[:, 0], ones)


def test_a_delayed_mixture_predicts_without_the_latest_labels():
    X, y = data(0)
    bank = jax.vmap(lambda k: jm.solve(jm.DriftingRegression(None, k * LAM)))(jnp.array([1.0, 99]))
    late = jm.delayed(jm.mix(bank), 2)
    result, changed = jm.play(late, y, X), jm.play(late, np.r_[y[:15], 50, y[16:]], X)
    assert result.regret <= result.certificate.guarantee
    assert np.flatnonzero(result.predictions != changed.predictions)[0] == 18
