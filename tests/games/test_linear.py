"""A linear strategy's play, resumed from a state, against the same play in one piece."""

import jax
import numpy as np

import jaxminimax as jm

Y = np.random.default_rng(0).normal(size=8)


def test_play_in_two_parts_has_the_same_slopes():
    def regrets(lam):
        strategy = jm.solve(jm.Tracking(8, lam))
        first = jm.play(strategy, Y[:4], state=strategy.init(Y[0]))
        return jm.play(strategy, Y[4:], state=first.state).regret, jm.play(strategy, Y).regret

    (resumed, whole), slopes = jax.jit(lambda lam: (regrets(lam), jax.jacrev(regrets)(lam)))(3.0)
    np.testing.assert_allclose([resumed, slopes[0]], [whole, slopes[1]], rtol=1e-12)


def test_only_the_rounds_past_the_horizon_are_nan():
    strategy = jm.solve(jm.Tracking(6, 3.0))
    result = jax.jit(lambda y: jm.play(strategy, y, state=strategy.init(y[0])))(Y)
    np.testing.assert_allclose(result.predictions[:6], jm.play(strategy, Y[:6]).predictions)
    assert np.isnan(result.predictions[6:]).all() and np.isnan(result.regret)
    assert result.status == jm.Status.PAST_HORIZON
