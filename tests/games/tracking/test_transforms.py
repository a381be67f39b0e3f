"""Batches and derivatives, against solo runs and the dense reference's finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.tracking import reference as ref

T = 6
RNG = np.random.default_rng(0)
Y = RNG.normal(size=(3, T))
K, V = ref.difference_penalty(T, 1), ref.difference_domain(T, 2)


def regret(lam, y):
    return jm.play(jm.solve(jm.Tracking(T, lam, domain=jm.Bounded(2), warmup=0)), y).regret


def dense_scores(lam, y, penalty=K, domain=V, bound=1.0):
    form = ref.smoother(penalty, lam)
    solved = ref.solve(form, domain)
    value = np.sum(np.maximum(solved.c, 0) * (bound / np.diag(domain)) ** 2)
    return np.array([np.sum((y - solved.weights @ y) ** 2) - y @ (y - form @ y), value])


def test_batches_of_series_and_of_lam():
    lams = np.array([0.0, 1.0, 10.0])
    wanted = np.array([[dense_scores(lam, y)[0] for y in Y] for lam in lams])
    assert_allclose(jax.vmap(jax.vmap(regret, (None, 1)), (0, None))(lams, Y.T), wanted)
    assert_allclose(jax.vmap(regret)(lams, Y), np.diag(wanted))


def test_a_new_lam_does_not_compile_again(caplog):
    regret(1.0, Y[0])
    with jax.log_compiles():
        again = regret(2.0, Y[0])
    assert_allclose(again, dense_scores(2.0, Y[0])[0])
    assert not caplog.records


def test_hessian_in_lam_and_the_data():
    def dense(point):
        return dense_scores(point[0], point[1:])[0]

    point, steps = np.concatenate([[10.0], Y[0]]), 1e-3 * np.eye(T + 1)
    wanted = [
        [
            sum(s * r * dense(point + s * a + r * b) for s in (1, -1) for r in (1, -1)) / 4e-6
            for a in steps
        ]
        for b in steps
    ]
    hessian = jax.jit(jax.hessian(lambda point: regret(point[0], point[1:])))(point)
    assert_allclose(hessian, wanted, atol=1e-6)


@pytest.mark.parametrize("banded", [False, True])
def test_derivatives_in_everything(banded):
    def scores(lam, y, penalty, domain, bound):
        if banded:
            penalty, domain = jm.Banded.from_dense(penalty, 1), jm.Banded.from_dense(domain, 2)
        strategy = jm.solve(jm.Tracking(T, lam, penalty, domain, bound, warmup=0))
        return jm.play(strategy, y).regret + strategy.value

    point = 10.0, Y[0], K, V, np.ones(T)
    gradient = jax.jit(jax.grad(scores, range(5)))
    nudge = RNG.normal(size=(T, T))
    nudges = 1.0, Y[1], (nudge + nudge.T) * (K != 0), nudge * (V != 0), Y[2]
    for i, slope in enumerate(gradient(*point)):
        high, low = (
            dense_scores(*point[:i], point[i] + step * nudges[i], *point[i + 1 :]).sum()
            for step in (1e-7, -1e-7)
        )
        assert_allclose(np.sum(slope * nudges[i]), (high - low) / 2e-7, rtol=1e-5)
    assert all(np.isfinite(part).all() for part in gradient(0.0, 0 * Y[0], *point[2:]))


def test_gradients_are_finite_on_zeros_and_at_the_sign_switch():
    def everything(lam, y):
        strategy = jm.solve(jm.Tracking(T, lam, domain=jm.Bounded(2)))
        result = jm.play(strategy, y)
        certificate, c = result.certificate, strategy.coefficients.c[4]
        return result.regret + certificate.scale + certificate.guarantee + strategy.value, c

    gradient = jax.jit(jax.grad(everything, (0, 1), has_aux=True))
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if gradient(middle, Y[0])[1] > 0 else (low, middle)
    assert abs(gradient(high, Y[0])[1]) < 1e-14
    for lam in (0.0, low, high):
        for y in (Y[0], jnp.zeros(T)):
            assert all(np.isfinite(part).all() for part in gradient(lam, y)[0])
