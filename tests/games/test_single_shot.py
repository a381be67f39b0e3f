"""The single-shot game against a search over grids of moves and outcomes."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.games.single_shot import sphere_law

ALPHAS = [-3.0, -1.0, -0.2, 0.0, 0.3, 1.0, 2.5]


def payoffs(alpha, b, moves, outcomes):
    losses = np.sum((moves[:, None] - outcomes[None]) ** 2, axis=-1)
    return losses + (alpha - 1) * np.sum(outcomes**2, axis=-1) + 2 * outcomes @ b


@pytest.mark.parametrize("alpha", ALPHAS)
def test_value_and_move_match_a_grid_search_on_the_line(alpha):
    moves, outcomes = np.linspace(-2, 2, 401)[:, None], np.linspace(-1, 1, 201)[:, None]
    for b in [0.0, 0.4, -1.0, 1.5, -6.0]:
        worst = payoffs(alpha, np.array([b]), moves, outcomes).max(axis=1)
        value, move, clipped = jm.single_shot(alpha, b)
        assert_allclose(value, worst.min(), atol=2e-4)
        assert_allclose(move, moves[worst.argmin(), 0], atol=0.011)
        assert clipped == (abs(b) > 1 - min(alpha, 0))


@pytest.mark.parametrize("alpha", ALPHAS)
def test_the_move_ensures_the_value_and_no_nearby_move_does_better_on_the_disc(alpha):
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    disc = (np.linspace(0, 1, 101)[:, None, None] * circle).reshape(-1, 2)
    for b in np.array([[0.3, -0.5], [-1.2, 0.9], [4.0, 3.0]]):
        value, move, _ = jm.single_shot(alpha, b)
        # The worst case is convex in the move, so a local minimum is the minimum.
        moves = np.asarray(move) + np.concatenate([np.zeros((1, 2)), 0.1 * circle[::30]])
        worst = payoffs(alpha, b, moves, disc).max(axis=1)
        assert_allclose(value, worst[0], atol=5e-4)
        assert worst.argmin() == 0


def test_gradients_are_finite_at_zero_and_right_when_clipped():
    slope = jax.jit(jax.grad(lambda alpha, b: jm.single_shot(alpha, b).value, argnums=(0, 1)))
    assert_allclose(np.hstack(slope(0.5, np.zeros(2))), [1, 0, 0])
    assert_allclose(np.hstack(slope(-1.0, np.array([3.0, 4.0]))), [1, 1.2, 1.6])


@pytest.mark.parametrize("mean", [[0.0, 0.0], [0.3, -0.4], [0.0, 1.0], [-3.0, 4.0]])
def test_the_law_lies_on_the_sphere_and_has_the_clipped_mean(mean):
    points, probabilities = map(np.asarray, jax.jit(sphere_law)(np.array(mean)))
    assert_allclose(np.linalg.norm(points, axis=1), 1)
    assert_allclose(probabilities @ points, mean / np.maximum(np.linalg.norm(mean), 1), atol=1e-12)
    assert probabilities.min() >= 0


def test_a_vector_of_alphas_is_refused():
    with pytest.raises(ValueError, match="alpha must be a scalar"):
        jm.single_shot([0.1, 0.2], 0.5)
