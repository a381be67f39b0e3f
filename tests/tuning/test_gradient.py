"""Learning more than λ: the coordinates, the optimiser, and the held-out loss."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.games.trees import named_arrays
from jaxminimax.tuning import descent
from jaxminimax.tuning.leaves import free_names
from jaxminimax.tuning.parameters import game_at
from tests.games.tracking import reference as ref

T = 10
K = ref.difference_penalty(T, 2)
V = 2 * ref.difference_domain(T, 1)
W = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])


def dense(rows):
    rows = np.broadcast_to(rows, (T, rows.shape[-1]))
    lower = sum(np.diag(rows[lag:, -1 - lag], -lag) for lag in range(rows.shape[1]))
    return lower + np.tril(lower, -1).T


def semidefinite(matrix):
    return np.array_equal(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > -1e-10


def same_volume(weight, basis):
    volumes = [np.linalg.det(basis @ np.linalg.solve(w, basis.T)) for w in (weight, W)]
    return semidefinite(weight) and np.isclose(*volumes)


def unchecked(cls, **fields):
    """A game with only these fields. A constructor would compile a check of its numbers."""
    game = object.__new__(cls)
    vars(game).update(dict.fromkeys(cls.__dataclass_fields__) | fields)
    return game


@pytest.mark.parametrize(
    ("cls", "field", "start", "valid"),
    [
        (jm.Tracking, "penalty", K, lambda k: semidefinite(k) and np.allclose(k.sum(1), 0)),
        (jm.Tracking, "penalty", lambda: jm.Banded([1, -4, 6]), lambda k: semidefinite(dense(k))),
        (jm.Tracking, "penalty", lambda: jm.Banded.from_dense(K), lambda k: semidefinite(dense(k))),
        (jm.Tracking, "domain", V, lambda v: np.array_equal(np.triu(v), np.triu(V))),
        (jm.Tracking, "domain", lambda: jm.Banded([0, -2, 2]), lambda v: v[-1] == 2),
        (jm.Tracking, "domain", lambda: jm.Innovations([0, 2]), lambda s: s[0] == 0 < s[1]),
        (jm.Ball, "weight", W, lambda w: same_volume(w, np.eye(3))),
        (jm.Simplex, "weight", W, lambda w: same_volume(w, np.diff(np.eye(3), axis=0))),
    ],
)
def test_any_parameters_give_a_valid_game_and_zeros_give_the_start(cls, field, start, valid):
    game = unchecked(cls, **{field: start() if callable(start) else jnp.asarray(start)})
    (name,) = free_names(game, lambda game: getattr(game, field))
    first = named_arrays(game)[name]
    leaf_at = jax.jit(lambda values: named_arrays(game_at(game, {name: values}))[name])
    assert_allclose(leaf_at(np.zeros(first.shape)), first, atol=1e-4)
    for values in np.random.default_rng(0).normal(size=(5, *first.shape)):
        moved = np.asarray(leaf_at(values))
        assert valid(moved) and not np.allclose(moved, first, atol=1e-2)


def minimise(function, start, optimizer=None):
    run = descent.begin(optimizer, start, jnp.zeros((0, len(start))), 300)
    return descent.descend(lambda p: (function(p), jnp.int32(0)), optimizer, run, jnp.int32(300))


def test_the_line_search_gets_past_a_valley_a_kink_a_plateau_and_nan():
    def awkward(p):
        valley = (1 - p[0]) ** 2 + 20 * (p[1] - p[0] ** 2) ** 2
        return 1 + valley + jnp.abs(p[2] - 1) + (jnp.exp(p[3]) - 1) ** 2 + 0 * jnp.sqrt(1.5 - p[3])

    run = minimise(awkward, jnp.array([-1.2, 1, 0, -5]))
    assert run.converged
    assert_allclose(run.best, [1, 1, 1, 0], atol=2e-2)


def test_a_step_too_small_to_move_is_not_convergence():
    run = minimise(lambda p: jnp.sum(p**2), jnp.ones(1), optax.sgd(1e-9))
    assert not run.converged and run.steps == 300


def held_out(game, y):
    return jax.vmap(lambda y: jm.play(jm.solve(game), y).loss)(y).sum()


def test_a_learned_model_predicts_new_data_as_well_as_the_true_one():
    random, horizon, transition = np.random.default_rng(0), 100, np.array([[1, 1], [0, 0.9]])
    states = random.normal(size=(horizon, 64, 2)) * [0.3, 0.2]
    for t in range(1, horizon):
        states[t] += states[t - 1] @ transition.T
    train, test = np.split((100 + states[..., 0] + random.normal(size=(horizon, 64))).T, 2)

    def game(lam, noise):
        penalty = jm.StateSpace(transition, [1, 0], noise)
        return jm.Tracking(horizon, lam, penalty, jm.Innovations(1.0))

    with jax.enable_x64(False):
        reports, start = [], game(0.0, [1, 1e-6])
        fit = jm.tune(
            start,
            train,
            free=lambda game: (game.lam, game.penalty.noise),
            batched=True,
            progress=lambda *report: reports.append(report),
        )
        truth = held_out(game(1.0, [0.09, 0.04]), test)
        assert held_out(fit.game, test) < 1.02 * truth < held_out(start, test) / 1.1
        assert_allclose(fit.loss, held_out(fit.game, train), rtol=1e-5)
    assert fit.converged and np.all(np.diff(fit.losses) <= 0)
    assert reports[0][0] == 10 and reports[-1] == (fit.steps, pytest.approx(float(fit.loss)))


def test_a_learned_dense_penalty_does_too(capsys):
    truth = 3 * K + 0.05 * np.eye(T)
    covariance = np.linalg.inv(truth) + np.eye(T)
    train, test = np.random.default_rng(0).multivariate_normal(np.zeros(T), covariance, (2, 500))
    start = jm.Tracking(T, 1.0, np.eye(T), V)
    fit = jm.tune(start, train, free="penalty", batched=True, progress=True)
    weights = [
        ref.solve(ref.smoother(np.asarray(k), 1), V).weights
        for k in (fit.game.penalty, truth, start.penalty)
    ]
    learned, true, first = (np.sum((test @ w.T - test) ** 2) for w in weights)
    assert learned < 1.02 * true < first
    assert fit.game.warmup == 0 and "tuning: step 10 of at most 500" in capsys.readouterr().err


def test_an_optax_optimiser_learns_one_weight_for_each_series_under_jit():
    y = np.random.default_rng(0).normal(size=(3, 200, 2)) * [
        [[0.1, 0.2]],
        [[0.2, 0.1]],
        [[1, np.nan]],
    ]
    game, adam = jm.Ball(200, 2), optax.adam(0.05)
    traced = jax.jit(jax.vmap(lambda y: jm.tune(game, y, optimizer=adam))).trace(y)
    assert "callback" not in str(traced.jaxpr)
    fit = traced.lower().compile()(y)
    for weight, rows in zip(fit.game.weight[:2], y, strict=False):
        spread = rows.T @ rows  # With its determinant fixed, the best W is the errors' covariance.
        assert_allclose(weight, spread / np.sqrt(np.linalg.det(spread)), atol=0.05)
    assert fit.converged.tolist() == [True, True, False]
    assert fit.status[2] == jm.Status.NON_FINITE_OUTCOME and np.isnan(fit.game.weight[2]).all()
