import jax
import numpy as np
import pytest
from scipy import stats

from jaxminimax.arena.sfc32 import Sfc32
from jaxminimax.games.rules import Law

KEYS = jax.random.split(jax.random.key(0), 400)


def throws(throw, shape=(), count=100):
    """`count` throws for each key."""

    def one_game(key):
        return jax.lax.scan(
            lambda generator, _: throw(generator), Sfc32.of(key, shape), length=count
        )[1]

    return np.asarray(jax.jit(jax.vmap(one_game))(KEYS))


def test_the_words_are_those_of_sfc32():
    a, b, c, counter = map(int, Sfc32.of(KEYS[0]))
    for word in throws(Sfc32.bits)[0]:
        expected = (a + b + counter) % 2**32
        a, b, c = b ^ b >> 9, 9 * c % 2**32, (c * 2**21 + c // 2**11 + expected) % 2**32
        counter += 1
        assert word == expected


def test_throws_are_uniform_and_independent_across_rounds_and_games():
    u = throws(lambda generator: generator.uniform(np.float32))
    assert 0 < u.min() < u.max() < 1
    assert np.array_equal(u, throws(lambda generator: generator.uniform(np.float64)))
    for first, second in ((u[:, ::2], u[:, 1::2]), (u[::2], u[1::2])):
        counts = np.histogram2d(first.ravel(), second.ravel(), 10, [(0, 1)] * 2)[0]
        assert stats.chisquare(counts.ravel()).pvalue > 0.01


@pytest.mark.parametrize("weights", [[0, 1, 0, 3, 0], [0, 1, 2, 0, 3, 1, 1, 5, 2, 1, 0]])
def test_a_law_is_sampled_in_proportion(weights):
    chances = np.array(weights) / sum(weights)
    law = Law(jax.numpy.arange(len(weights)), jax.numpy.asarray(chances))
    counts = np.bincount(
        throws(lambda generator: generator.sample(law)).ravel(), minlength=len(weights)
    )
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * counts.sum()).pvalue > 0.01


def test_points_are_uniform_in_the_ball():
    points = throws(lambda generator: generator.in_ball(np.float64), (3,)).reshape(-1, 3)
    radius = np.linalg.norm(points, axis=1)
    assert stats.kstest(radius**3, "uniform").pvalue > 0.01
    # On a sphere in three dimensions, each coordinate is uniform.
    assert stats.kstest(points[:, 0] / radius, "uniform", (-1, 2)).pvalue > 0.01
