import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

KEYS = jax.random.split(jax.random.key(0), 4000)
SIMPLEX = jm.Simplex(7, 3)


def many(game, adversary, **options):
    batch = jax.jit(jax.vmap(lambda key: jm.simulate(game, None, adversary, key, **options)))
    return jax.device_get(batch(KEYS))


def test_maximin_draws_each_class_as_often_as_the_strategy_predicts_it():
    played = many(SIMPLEX, jm.maximin())
    chances, hits = played.predictions.round(9).ravel(), played.outcomes.ravel()
    assert set(np.unique(hits)) == {0, 1}
    for chance in np.unique(chances):
        group = hits[chances == chance]
        assert abs(group.mean() - chance) < 4 * np.sqrt(chance * (1 - chance) / len(group))


def test_maximin_plays_the_law_of_its_own_strategy():
    narrow = jm.solve(jm.Tracking.vanilla(7, 2.0, bound=0.5))
    played = jm.simulate(jm.Tracking.vanilla(7, 2.0), None, jm.maximin(narrow), KEYS[0])
    assert_allclose(np.abs(played.outcomes), 0.5)
    assert_allclose(played.regret, narrow.value)


def test_random_outcomes_fill_a_streams_domain():
    played = many(jm.Tracking(None, 2.0, bound=3.0), jm.random_outcomes(), rounds=7)
    steps = np.diff(played.outcomes)
    assert played.certificate.in_domain.all()
    assert_allclose(np.quantile(steps, [0, 0.25, 0.5, 1]), [-3, -1.5, 0, 3], atol=0.06)


def test_random_outcomes_on_the_edge_of_a_simplex_are_even_labels():
    outcomes = many(SIMPLEX, jm.random_outcomes(edge=True)).outcomes
    assert set(np.unique(outcomes)) == {0, 1}
    assert_allclose(outcomes.mean(axis=(0, 1)), 1 / 3, atol=0.01)


def test_greedy_picks_the_class_that_the_learner_least_expects():
    played = jm.simulate(SIMPLEX, jm.rivals.follow_the_leader(SIMPLEX), jm.greedy())
    assert_allclose(np.sum(played.outcomes * played.predictions, 1), played.predictions.min(1))


def test_a_replay_sets_shape_and_dtype_and_may_leave_the_domain():
    y = np.full((7, 2), 3, np.float32)
    played = jm.simulate(jm.Tracking.vanilla(7, 2.0), adversary=jm.replay(y))
    assert (played.predictions.shape, played.regret.dtype) == ((7, 2), np.float32)
    assert not played.certificate.in_domain
    assert_allclose(played.certificate.scale, 18**0.5, rtol=1e-6)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="call solve"):
        jm.maximin(SIMPLEX)
    with pytest.raises(ValueError, match="one row for each round"):
        jm.replay([])
    with pytest.raises(ValueError, match=r"adversary's outcomes have shape \(3,\)"):
        jm.simulate(jm.Tracking.vanilla(7, 2.0), None, jm.maximin(jm.solve(SIMPLEX)), KEYS[0])
