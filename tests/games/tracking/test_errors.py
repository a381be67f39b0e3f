"""Bad input names its cause, and under tracing gives NaN and a status."""

from dataclasses import replace
from datetime import timedelta

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxminimax as jm

EYE = np.eye(3)
LEVEL = jm.StateSpace([[1]], [1], [1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"lam": -1.0}, "lam must be finite and not negative"),
        ({"lam": np.nan}, "lam must be finite"),
        ({"lam": [1.0, 2.0]}, "lam must be a scalar"),
        ({"bound": -1.0}, "bound must be finite and not negative"),
        ({"bound": [1.0, 2.0]}, r"bound must have shape \(\) or \(3,\)"),
        ({"penalty": -EYE}, "positive semidefinite"),
        ({"penalty": EYE + np.eye(3, k=1) / 2}, "symmetric"),
        ({"penalty": np.eye(4)}, r"penalty must have shape \(3, 3\)"),
        ({"penalty": jm.Banded([-2, 1])}, "positive semidefinite"),
        ({"penalty": jm.StateSpace([[1]], [1], [-1])}, "noise"),
        ({"domain": np.diag([1, 0, 1])}, "last entry of zero"),
        ({"domain": np.ones((3, 3))}, "lower triangular"),
        ({"domain": jm.Banded([1, 0])}, "last entry of zero"),
        ({"domain": jm.Innovations(-1)}, "scale must be finite"),
        ({"domain": jm.Innovations([1, 2])}, "scale must have shape"),
        ({"domain": jm.Innovations(2), "penalty": EYE}, "Innovations domain needs"),
        ({"domain": EYE, "penalty": LEVEL}, "StateSpace penalty takes"),
        ({"horizon": 10**6, "penalty": EYE}, "at most 2048.*Smooth, StateSpace, Banded"),
        ({"penalty": jm.Banded(np.ones(66))}, "at most 64"),
        ({"missing": [0, 1, 0]}, "boolean mask"),
        ({"missing": [False, True, False], "penalty": EYE}, "gaps"),
        ({"times": [1, 2, 2]}, "increasing.*entry 2"),
        ({"times": [1, 2, 3], "penalty": LEVEL}, "uneven time steps need a Smooth"),
        ({"elapsed": [1, 0, 1]}, "elapsed times positive"),
        ({"horizon": None, "domain": jm.Bounded(2)}, "cannot exceed the penalty's"),
        ({"horizon": None, "penalty": jm.Smooth(1, "zero")}, "no last round"),
        ({"horizon": None, "times": [1, 2, 3]}, "pass x="),
    ],
)
def test_a_bad_game_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jm.Tracking(**{"horizon": 3, "lam": 1.0, **options})


def test_an_order_that_would_lose_its_digits_is_refused():
    with pytest.raises(ValueError, match="at most 10"):
        jm.Smooth(11)
    with jax.enable_x64(False), pytest.raises(ValueError, match="above 5 need float64"):
        jm.Tracking(20, 1.0, jm.Smooth(6))


def test_a_domain_is_not_a_penalty():
    with pytest.raises(TypeError, match="penalty must be one of"):
        jm.Tracking(3, 1.0, jm.Bounded(1))


@pytest.mark.parametrize(
    ("y", "x", "message"),
    [
        (np.ones(4), None, "horizon is 3"),
        ([np.nan, 1, 1], None, "gaps must be known in advance"),
        (np.ma.masked_equal([1.0, -999, 1], -999), None, "gaps must be known in advance"),
        ([1, 1, np.inf], None, "infinite"),
        (np.ones(3), np.ones(3), "takes no x"),
    ],
)
def test_bad_outcomes_are_refused(y, x, message):
    game = jm.Tracking(3, 1.0)
    with pytest.raises(ValueError, match=message):
        jm.play(jm.solve(game), y, x)
    with pytest.raises(ValueError, match=message):
        jm.hindsight(game, y, x)


@pytest.mark.parametrize("horizon", [1, None])
def test_a_bad_outcome_is_noticed_in_the_warmup(horizon):
    strategy = jm.solve(jm.Tracking(horizon, 1.0, missing=False))
    for bad in (np.inf, np.nan):
        with pytest.raises(ValueError, match="infinite"):
            strategy.update(strategy.init(0.0), bad)
    traced = jax.jit(lambda game, y: jm.play(jm.solve(game), y).status)
    assert traced(strategy.game, np.array([np.inf])) == jm.Status.NON_FINITE_OUTCOME


@pytest.mark.parametrize("horizon", [3, None])
def test_a_traced_bad_value_spoils_only_its_own_game(horizon):
    def run(lam):
        return jm.play(jm.solve(jm.Tracking(horizon, lam)), jnp.arange(3.0))

    result = jax.vmap(run)(jnp.array([1.0, -0.5]))
    assert result.status.tolist() == [jm.Status.OK, jm.Status.BAD_LAM]
    assert np.isfinite(result.predictions[0]).all() and np.isnan(result.predictions[1]).all()
    assert np.isfinite(result.regret[0]) and np.isnan(result.regret[1])


def test_timestamps_keep_their_precision():
    times = np.datetime64("2026-01-01", "ns") + np.array([0, 10, 20, 50], "m8[ns]")
    assert jm.elapsed(times).tolist() == [1, 1, 1, 3]
    assert jm.elapsed(times, np.timedelta64(5, "ns")).tolist() == [1, 2, 2, 6]
    assert jm.elapsed(["2026-01-01", "2026-01-03"]).tolist() == [1, 1]
    assert jm.elapsed(times, timedelta(microseconds=1)).tolist() == [1, 0.01, 0.01, 0.03]
    zoned = pd.date_range("2026-03-28", periods=4, freq="12h", tz="Europe/Paris")
    assert jm.elapsed(zoned).tolist() == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="spacing must be positive"):
        jm.elapsed([1, 2], 0)
    assert jm.elapsed([7]).tolist() == [1]
    assert jax.jit(jm.elapsed)(jnp.array([0.0, 2, 4, 10])).tolist() == [1, 1, 1, 3]


def test_a_game_can_be_copied_with_another_horizon():
    game = jm.Tracking(3, 2.0, LEVEL, bound=4.0, warmup=2)
    assert eqx.tree_equal(
        replace(game, horizon=96), jm.Tracking(96, 2.0, LEVEL, bound=4.0, warmup=2)
    )
    assert replace(game, horizon=None).gaps
    assert not replace(jm.Tracking(None, 1.0, missing=False), lam=2.0).gaps
    assert replace(jm.Regression(EYE), design=np.ones((5, 3))).horizon == 5
    with pytest.raises(ValueError, match="bound must have shape"):
        replace(jm.Tracking(3, 2.0, bound=np.ones(3)), horizon=96)
