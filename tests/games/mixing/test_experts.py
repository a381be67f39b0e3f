"""Experts and mixtures, against a plain float64 loop over the cumulative losses."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import jaxminimax as jm
from jaxminimax.data import nile

play = jax.jit(jm.play)


def adahedge(y, forecasts, prior, warmup=0):
    """The predictions, our loss, each expert's, and the bound on the regret against each."""
    n, log_prior = len(prior), np.log(prior / np.sum(prior))
    totals, positive, gaps, loss, predictions = np.zeros(n), 0.0, 0.0, 0.0, []

    def soft(totals, h):
        return -h * logsumexp(log_prior - totals / h) if h > 1e-13 else totals.min()

    for t, (outcome, row) in enumerate(zip(y, forecasts, strict=True)):
        h, here = positive / np.log(n), ~np.isnan(row.reshape(n, -1)).any(1)
        if not here.any():
            predictions.append(np.nan * outcome)
            continue
        behind = totals[here] - totals[here].min()
        weights = softmax(log_prior[here] - behind / max(h, 1e-300))
        predictions.append(mean := weights @ row[here])
        if t >= warmup:
            ours = np.nansum((mean - outcome) ** 2)
            theirs = np.where(here, [np.nansum((a - outcome) ** 2) for a in row], ours)
            gap = ours - (soft(totals + theirs, h) - soft(totals, h))
            totals, loss = totals + theirs, loss + ours
            positive, gaps = positive + max(gap, 0), gaps + gap
    return np.array(predictions), loss, totals, gaps - positive / np.log(n) * log_prior


def random_game(seed, shape=(), rounds=60, n=4):
    random = np.random.default_rng(seed)
    y = random.standard_t(3, (rounds, *shape))
    skill = random.uniform(0.2, 2, (2, n)).repeat(rounds // 2, 0)  # It changes half way.
    noise = np.einsum("tk,tk...->tk...", skill, random.normal(size=(rounds, n, *shape)))
    return y, y[:, None] + noise, random.uniform(0.1, 3, n)


def test_a_worked_example():
    y = [0.5, -0.25, 1, 0.75, -0.5, 0.25]
    forecasts = np.array([[0] * 6, [1, -1, 1, 1, 0, 1], [0.4, 0.2, 0.1, 0.9, 0.5, -0.2]]).T
    result = jm.play(jm.Experts(3), y, forecasts)
    assert_allclose(result.predictions, [0.466667, 0.2, 0.1, 0.924315, 0.145072, 0.928234], 1e-5)
    assert_allclose([result.regret, result.certificate.guarantee], [0.232616, 0.540238], 1e-5)


@pytest.mark.parametrize(("shape", "warmup"), [((), 0), ((2,), 5)])
def test_with_gaps_absences_and_a_prior(shape, warmup):
    for seed in range(10):
        y, forecasts, prior = random_game(seed, shape)
        random = np.random.default_rng(seed)
        y[8:][random.random(y[8:].shape) < 0.1] = np.nan
        forecasts[8:][random.random(forecasts[8:].shape) < 0.2] = forecasts[30] = np.nan
        game = jm.Experts(4, prior, warmup=warmup)
        result = play(game, y, forecasts)
        predictions, loss, totals, bounds = adahedge(y, forecasts, prior, warmup)
        assert_allclose(result.predictions, predictions, atol=1e-9)
        assert_allclose([result.loss, result.comparator_loss], [loss, totals.min()])
        assert_allclose(result.certificate.guarantee, np.min(bounds + totals) - totals.min())
        assert result.regret <= result.certificate.guarantee
        path = np.asarray(jm.hindsight(game, y, forecasts))
        assert_allclose(np.nansum((path - y)[warmup:] ** 2), totals.min())
        assert_allclose(jm.regret(game, path, y, forecasts), 0, atol=1e-9)


def test_regret_stays_bounded_against_an_adversary():
    n, rounds = 8, 20_000
    forecasts = np.random.default_rng(0).uniform(-1, 1, (rounds, n))

    def spite(turn):
        return jnp.where(turn.prediction > 0, -1.0, 1.0)

    played = jm.simulate(jm.Experts(n), None, spite, x=forecasts, keep=())
    assert played.regret <= played.certificate.guarantee <= 2 * (2 * np.log(n) + 1) * 2**2


@pytest.mark.parametrize(("unit", "level"), [(1e-12, 0), (1e12, 0), (1, 1e4)])
def test_float32_in_any_unit_and_at_a_level(unit, level):
    y, forecasts, prior = random_game(0, rounds=2000)
    y, forecasts = (np.float32(level + unit * a) for a in (y, forecasts))
    expected = adahedge(*((a.astype(float) - level) / unit for a in (y, forecasts)), prior)[0]

    def loss(forecasts):
        result = jm.play(jm.Experts(4, prior), y, forecasts)
        return result.loss / np.float32(unit), result

    slopes, result = jax.jit(jax.grad(loss, has_aux=True))(forecasts)
    assert result.regret <= result.certificate.guarantee and np.isfinite(slopes).all()
    assert_allclose((np.asarray(result.predictions, float) - level) / unit, expected, atol=5e-3)


def test_a_tight_guarantee_holds_in_float32():
    y, forecasts = np.random.default_rng(0).normal(size=(2, 2000, 12, 2)).astype(np.float32)
    forecasts[:, 1:] = 0.1 * forecasts[:, 1:] + y[:, 1:, :1]
    result = jax.vmap(play, (None, 0, 0))(jm.Experts(2), y[..., 0], forecasts)
    slack = np.asarray(result.certificate.guarantee - result.regret)
    assert slack.min() >= 0 and (slack < 1e-4).sum() > 10


def test_slopes_equal_differences():
    y, forecasts, prior = random_game(1, rounds=20)
    forecasts[5, 1] = forecasts[9] = y[12] = np.nan
    along = np.random.default_rng(0).normal(size=forecasts.shape)
    slopes = jax.jit(jax.grad(lambda x: jm.play(jm.Experts(4, prior), y, x).loss))(forecasts)
    up, down = (adahedge(y, forecasts + step * along, prior)[1] for step in (1e-6, -1e-6))
    assert_allclose(np.sum(slopes * along), (up - down) / 2e-6, 1e-5)


def test_one_expert_alone_has_no_regret():
    y, forecasts, _ = random_game(0, n=1)
    result = jm.play(jm.Experts(1), y, forecasts)
    assert_allclose(result.predictions, forecasts[:, 0])
    assert_allclose([result.regret, result.certificate.guarantee], 0, atol=1e-12)


def test_a_damaged_state_fails_the_certificate():
    y, forecasts, prior = random_game(0)
    strategy = jm.solve(jm.Experts(4, prior))
    state = play(strategy, y, forecasts).state
    damaged = eqx.tree_at(lambda s: s.memory.hedge.gaps.value, state, replace_fn=lambda a: 9 * a)
    with pytest.raises(ValueError, match="regret identity fails"):
        strategy.result(damaged)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.Experts(2, [1.0, 0.0]), "prior must be positive"),
        (lambda: jm.Experts(2, [-1.0, -1.0]), "prior must be positive"),
        (lambda: jm.Experts(2, [1.0]), r"prior must have shape \(2,\)"),
        (lambda: jm.play(jm.Experts(2), [1.0]), "needs its forecasts as x"),
        (lambda: jm.hindsight(jm.Experts(2), [1.0], [[1.0]]), r"shape \(2,\); got shape \(1,\)"),
        (lambda: jm.play(jm.Experts(2), [1.0], [[1.0, np.inf]]), "forecast is infinite"),
        (lambda: jm.play(jm.Experts(2, warmup=3), [np.inf], [[1.0, 2.0]]), "outcome is infinite"),
        (lambda: jm.mix(jm.solve(jm.Experts(2))), "stacked on one axis"),
        (lambda: jm.mix([jm.solve(jm.Experts(n)) for n in (2, 3)]), "of one kind"),
        (lambda: jm.bracket(jm.mix(bank_of(100, [1.0])), jax.random.key(0)), "no value in advance"),
        (lambda: jm.mix(bank_of(None, [1.0, -1.0])), "lam must be"),
        (lambda: jm.mix([jm.delayed(jm.solve(jm.Experts(2)), 1)]), r"delayed\(mix"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def bank_of(horizon, lams):
    return jax.vmap(lambda lam: jm.solve(jm.Tracking(horizon, lam)))(jnp.array(lams))


@pytest.mark.parametrize("horizon", [None, 100])
def test_a_mixtures_guarantees_add_on_the_nile(horizon):
    y, prior = nile()[1].astype(float), np.array([1.0, 2.0, 3.0])
    bank = bank_of(horizon, [0.01, 3.0, 1000.0])
    alone, result = jax.vmap(play, (0, None))(bank, y), jm.play(jm.mix(bank, prior), y)
    predictions, loss, _, bounds = adahedge(y, np.asarray(alone.predictions).T, prior, warmup=1)
    ceilings = alone.comparator_loss + alone.certificate.guarantee + bounds
    assert_allclose(result.predictions, predictions)
    assert_allclose(result.loss, loss)
    assert_allclose(result.comparator_loss, alone.comparator_loss[np.argmin(ceilings)])
    assert_allclose(result.comparator_loss + result.certificate.guarantee, ceilings.min())
    assert loss < np.median(alone.loss)  # It beats all but the best λ.


def test_members_with_other_losses_are_refused():
    bank = [jm.solve(jm.Ball(4, 2, weight)) for weight in ([1.0, 1.0], [1.0, 9.0])]
    with pytest.raises(ValueError, match="same rounds by the same loss"):
        jm.play(jm.mix(bank), np.full((4, 2), 0.5))


def test_members_whose_errors_are_all_rounding_are_alike():
    forms = jm.Smooth(2), jm.Bounded(2)
    bank = [jm.solve(jm.Tracking(None, lam, *forms)) for lam in (0.1, 100.0)]
    result = jm.play(jm.mix(bank), np.float32(1.1 + 0.37 * np.arange(50)))
    assert result.loss < 1e-9 and result.regret <= result.certificate.guarantee


def test_a_mixture_takes_a_level_off_in_float32():
    y = np.random.default_rng(0).normal(size=100).cumsum()
    expected = jm.play(jm.mix(bank_of(None, [0.01, 3.0, 1000.0])), y).loss
    with jax.enable_x64(False):
        loss = jm.play(jm.mix(bank_of(None, [0.01, 3.0, 1000.0])), 1e9 + y).loss
    assert_allclose(loss, expected, 1e-3)


def test_a_fleet_of_mixtures_is_saved_and_goes_on(tmp_path):
    y = np.random.default_rng(0).normal(size=(20, 3)).cumsum(0)
    strategy = jm.mix(bank_of(None, [0.01, 3.0, 1000.0]))
    fleet = jm.Streams.start(strategy, y[0])
    jm.save(tmp_path / "fleet", fleet.play(y[:10])[1])
    loaded = jm.load(tmp_path / "fleet")
    assert_allclose(loaded.play(y[10:])[0], fleet.play(y)[0][10:])
    state = jax.tree.map(lambda leaf: leaf[0], loaded.state)
    assert_allclose(loaded.strategy.weights(state).sum(), 1)


def test_tune_moves_the_prior_to_the_better_expert():
    y = np.random.default_rng(0).normal(size=10)
    fit = jm.tune(jm.Experts(2), y, np.c_[y, y + 1], steps=20)
    assert fit.game.prior[0] > 10 * fit.game.prior[1]
