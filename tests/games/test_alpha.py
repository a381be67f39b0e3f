"""alpha_t against its recursion in float64."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxminimax.games.means import alphas

solve = jax.jit(alphas, static_argnums=(0, 1))


@pytest.mark.parametrize(("horizon", "total"), [(1, 1.0), (10, 2.02788787), (1000, 5.35407737)])
def test_alpha_solves_its_recursion(horizon, total):
    alpha = np.asarray(solve(horizon, np.float64))
    assert_allclose(alpha[-1], 1 / horizon, rtol=1e-15)
    assert_allclose(alpha[:-1], alpha[1:] + alpha[1:] ** 2, rtol=1e-14)
    assert_allclose(alpha.sum(), total, rtol=1e-8)


def test_float32_is_accurate_over_ten_million_rounds():
    horizon = 10**7

    def published(alpha, _):
        return alpha + alpha**2, alpha

    exact = jax.lax.scan(published, np.float64(1 / horizon), length=horizon, reverse=True)[1]
    with jax.enable_x64(False):
        alpha = np.asarray(solve(horizon, np.float32))
    assert np.abs(alpha / np.asarray(exact) - 1).max() < 1e-6
