"""Every form of the fixed-horizon game against its definition."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.tracking import reference as ref

T = 12
RNG = np.random.default_rng(0)
Y = RNG.normal(size=(T, 2)).cumsum(0)
BOUNDS = RNG.uniform(0.5, 2, T)
EVERY = np.ones(T, bool)
OBSERVED = np.array([0, 1, 0, 0, 1, 1, 0, 1, 1, 1, 1, 0], bool)


@jax.jit
def run(game, y):
    strategy = jm.solve(game)
    return strategy, jm.play(strategy, y)


def hindsight(game, y):
    """The path depends on the penalty alone, so games with other domains share a program."""
    return jm.hindsight(
        jm.Tracking(T, game.lam, game.penalty, missing=game.missing, elapsed=game.elapsed), y
    )


def assert_is_the_game(game, smoothing, domain, observed=EVERY, warmup=0, test_exact=False):
    """`smoothing` maps the observed outcomes to the path, and `domain` is V on those rounds."""
    outcomes = np.where(observed[:, None], Y, np.nan)
    strategy, result = jax.device_get(run(game, outcomes))
    y, form, last = Y[observed], smoothing[observed], np.diag(domain)
    bound, domain = np.broadcast_to(game.bound, T)[observed] / abs(last), domain / last[:, None]
    solved = ref.solve(form, domain)
    predictions, scored = solved.weights @ y, np.arange(len(y)) >= warmup
    errors, z = np.sum((y - predictions) ** 2, 1), np.sum((domain @ y) ** 2, 1)
    terms = scored * solved.c * np.where(solved.c >= 0, z, errors)

    def close(got, wanted):
        assert_allclose(got, wanted, rtol=1e-8, atol=1e-8)

    close(hindsight(game, outcomes), smoothing @ y)
    close(strategy.coefficients.c[observed], solved.c)
    close(result.predictions[observed], predictions)
    close(strategy.value, np.sum(scored * np.maximum(solved.c, 0) * bound**2))
    close(result.loss, np.sum(scored * errors))
    close(result.certificate.terms[observed], terms)
    close(result.regret, terms.sum())
    close(result.certificate.guarantee, np.max(scored * z / bound**2) * strategy.value)
    if not warmup:
        close(result.comparator_loss, np.sum(y * (y - form @ y)))
    if test_exact:
        reach = ref.reach(solved, domain, np.where(scored, bound, 1e4))
        assert jm.is_exact(strategy) == np.all((reach <= bound + 1e-6) | ~scored)
    assert np.isfinite(result.predictions).all()
    return solved


@pytest.mark.parametrize(
    ("k", "p", "ends"),
    [
        *[(k, p, "free") for k, p in [(0, 1), (1, 1), (2, 1), (3, 3)]],
        *[(k, p, "zero") for k, p in [(1, 2), (2, 1)]],
    ],
)
def test_differences(k, p, ends):
    for lam in (0.0, 0.3, 10.0, 100.0):
        game = jm.Tracking(T, lam, jm.Smooth(k, ends), jm.Bounded(p), BOUNDS)
        smoothing = ref.smoother(ref.difference_penalty(T, k, ends), lam)
        warmup = min(k, p) if ends == "free" else 0
        domain = ref.difference_domain(T, p)
        assert_is_the_game(game, smoothing, domain, warmup=warmup, test_exact=p == 1)


@pytest.mark.parametrize("warmup", [0, 4])
def test_both_signs_of_c_with_a_chosen_warmup(warmup):
    game = jm.Tracking(T, 10.0, jm.Smooth(1), jm.Bounded(2), warmup=warmup)
    smoothing = ref.smoother(ref.difference_penalty(T, 1), 10.0)
    solved = assert_is_the_game(game, smoothing, ref.difference_domain(T, 2), warmup=warmup)
    assert solved.c.min() < -0.1 < 0.1 < solved.c.max()


@pytest.mark.parametrize(("k", "p", "ends"), [(3, 2, "free"), (1, 1, "zero")])
def test_gaps_known_in_advance(k, p, ends):
    game = jm.Tracking(T, 5.0, jm.Smooth(k, ends), jm.Bounded(p), missing=~OBSERVED)
    smoothing = ref.smoother(ref.difference_penalty(T, k, ends), 5.0, OBSERVED)
    domain = ref.extrapolation_domain(np.flatnonzero(OBSERVED), p)
    assert_is_the_game(game, smoothing, domain, OBSERVED, min(k, p) if ends == "free" else 0)


def test_whole_steps_of_time_are_gaps():
    times = np.cumsum([1, 3, 1, 1, 2, 1, 5, 1, 1, 1, 2, 1]) - 1
    observed = np.isin(np.arange(times[-1] + 1), times)
    smoothing = ref.smoother(ref.difference_penalty(len(observed), 3), 5.0, observed)[observed]
    game = jm.Tracking(T, 5.0, jm.Smooth(3), jm.Bounded(2), times=1.7e9 + 60 * times)
    assert_is_the_game(game, smoothing, ref.extrapolation_domain(times, 2), warmup=2)


def test_fractional_times_penalise_slopes():
    steps = RNG.uniform(0.2, 3, T)
    slopes = np.diff(np.eye(T), axis=0) / np.sqrt(steps[1:, None])
    game = jm.Tracking(T, 5.0, jm.Smooth(1), jm.Bounded(2), elapsed=steps)
    domain = ref.extrapolation_domain(np.cumsum(steps), 2)
    assert_is_the_game(game, ref.smoother(slopes.T @ slopes, 5.0), domain, warmup=1)


DAMPED = np.array([[1, 1], [0, 0.8]]), np.array([1.0, 0]), np.array([[1, 0.2], [0.2, 0.3]])
SEASONAL = (
    np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, -1, -1], [0, 0, 1, 0.0]]),
    np.array([1, 0, 1, 0.0]),
    np.array([1, 0.1, 0.5, 0]),
)
FEATURES = np.eye(2), np.column_stack([np.ones(T), RNG.normal(size=T)]), np.array([1, 0.2])
AUTOREGRESSION = np.array([[0.7]]), np.array([1.0]), np.array([2.0])


@pytest.mark.parametrize(
    ("model", "start", "p", "observed", "warmup"),
    [
        (DAMPED, [np.inf, 2], 1, EVERY, 1),
        (SEASONAL, [np.inf] * 4, 2, EVERY, 2),
        (DAMPED, [np.inf] * 2, 0, np.roll(OBSERVED, -1), 0),
        (FEATURES, [np.inf] * 2, 1, EVERY, 1),
        (AUTOREGRESSION, [3], 1, EVERY, 0),
        (AUTOREGRESSION, [np.inf], 1, EVERY, 1),
    ],
)
def test_state_space_models(model, start, p, observed, warmup):
    missing = None if observed.all() else ~observed
    game = jm.Tracking(T, 3.0, jm.StateSpace(*model, start), jm.Bounded(p), missing=missing)
    smoothing = ref.model_smoother(*model, np.array(start), 3.0, observed)
    domain = ref.extrapolation_domain(np.flatnonzero(observed), p)
    assert_is_the_game(game, smoothing, domain, observed, warmup)


def test_innovations_of_a_twitchier_filter():
    transition, observation, noise = SEASONAL
    scale, free = np.array([5, 1, 2, 1.0]), np.full(4, np.inf)
    game = jm.Tracking(T, 3.0, jm.StateSpace(*SEASONAL), jm.Innovations(scale))
    twitchy = ref.model_smoother(transition, observation, scale * noise, free, 3.0, EVERY)
    strategy, result = run(game, Y)
    domain = ref.innovation_domain(twitchy)
    solved = ref.solve(ref.model_smoother(*SEASONAL, free, 3.0, EVERY), domain)
    assert_allclose(result.predictions[4:], (solved.weights @ Y)[4:], atol=1e-8)
    assert_allclose(strategy.value, np.maximum(solved.c[4:], 0).sum())
    assert_allclose(result.regret, result.certificate.identity)


def test_the_kalman_filter_is_minimax_for_its_own_innovations():
    strategy, result = run(jm.Tracking(T, 7.0, jm.Smooth(2), jm.Innovations(1.0)), Y)
    innovations = ref.innovation_domain(ref.smoother(ref.difference_penalty(T, 2), 7.0)) @ Y
    assert_allclose((Y - result.predictions)[2:], innovations[2:], atol=1e-9)
    assert jm.is_exact(strategy)


def random_matrices(seed, k, p):
    rng = np.random.default_rng(seed)
    root = np.triu(np.tril(rng.normal(size=(T, T))), -k)[1:]
    domain = np.triu(np.tril(rng.normal(size=(T, T)) / 2, -1), -p)
    return root.T @ root, domain + np.diag(rng.choice([-2, 1, 1.5], T))


def test_any_dense_game():
    signs = set()
    for seed in range(8):
        penalty, domain = random_matrices(seed, T, T)
        game = jm.Tracking(T, 2.0, penalty, domain, BOUNDS)
        signs |= set(np.sign(assert_is_the_game(game, ref.smoother(penalty, 2.0), domain).c))
    assert signs == {-1, 1}


@pytest.mark.parametrize(("k", "p"), [(0, 0), (1, 3), (2, 1)])
def test_any_banded_game(k, p):
    for seed in range(4):
        penalty, domain = random_matrices(seed, k, p)
        penalty += 0.1 * np.eye(T)
        forms = jm.Banded.from_dense(penalty), jm.Banded.from_dense(domain)
        assert_is_the_game(jm.Tracking(T, 2.0, *forms, BOUNDS), ref.smoother(penalty, 2.0), domain)


@pytest.mark.parametrize(
    ("penalty_form", "domain_form"),
    [("dense", "dense"), ("named", "banded"), ("banded", "dense"), ("dense", "named")],
)
def test_forms_mix_and_find_the_same_warmup(penalty_form, domain_form):
    penalty, domain = ref.difference_penalty(T, 2), ref.difference_domain(T, 2)
    penalties = {"dense": penalty, "banded": jm.Banded.from_dense(penalty), "named": jm.Smooth(2)}
    domains = {"dense": domain, "banded": jm.Banded.from_dense(domain), "named": jm.Bounded(2)}
    game = jm.Tracking(T, 100.0, penalties[penalty_form], domains[domain_form], BOUNDS)
    assert_is_the_game(game, ref.smoother(penalty, 100.0), domain, warmup=2)


def test_constant_bands_are_zero_ends():
    game = jm.Tracking(T, 4.0, jm.Banded([-1, 2]), jm.Banded([-1, 1]))
    smoothing = ref.smoother(ref.difference_penalty(T, 1, "zero"), 4.0)
    assert_is_the_game(game, smoothing, ref.difference_domain(T, 1), test_exact=True)


def test_coefficients():
    domain = ref.difference_domain(T, 2)
    solved = ref.solve(ref.smoother(ref.difference_penalty(T, 1), 10.0), domain)
    coefficients = jm.solve(jm.Tracking(T, 10.0, domain=jm.Bounded(2))).coefficients
    assert_allclose(coefficients.c, solved.c, atol=1e-10)
    assert_allclose(coefficients.weights(), solved.weights, atol=1e-10)
    assert_allclose(coefficients.weights(7), solved.weights[6, :6], atol=1e-10)
    assert_allclose(coefficients.R(7), solved.forms[7], atol=1e-10)
    assert coefficients.scored.tolist() == [False] + [True] * (T - 1)
    with pytest.raises(ValueError, match="at most the horizon"):
        coefficients.R(T + 1)
