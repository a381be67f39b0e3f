"""Every game through every interface, and the features that are built on them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxminimax as jm
from experiments.benchmarks.measure import Call, agree, figure, megabytes, print_table, race, walks
from jaxminimax import nn
from jaxminimax.forecast import Forecaster

_DIM = 3


def _features(rounds: int, dim: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((rounds, dim))


def dense_game(rounds: int) -> jm.Tracking:
    differences = np.diff(np.eye(rounds), axis=0)
    return jm.Tracking(rounds, 10.0, differences.T @ differences, np.eye(rounds))


def _scalars(series: int, rounds: int) -> np.ndarray:
    return walks(series, rounds, np.float64)


def _vectors(series: int, rounds: int) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(np.ones(_DIM), (series, rounds))


_BANDS = jm.Banded(np.array([-1.0, 2.0])), jm.Banded(np.array([-1.0, 1.0]))
_DAMPED_TREND = jm.StateSpace(np.array([[1, 1], [0, 0.9]]), np.array([1.0, 0.0]), np.ones(2))

# For each game: how to make it for a horizon, and its outcomes.
GAMES: dict[str, tuple[Callable[[int], jm.Game], Callable[[int, int], np.ndarray]]] = {
    "Tracking": (lambda rounds: jm.Tracking(rounds, 10.0), _scalars),
    "Tracking, order 2": (lambda rounds: jm.Tracking(rounds, 10.0, jm.Smooth(2)), _scalars),
    "Tracking, banded": (lambda rounds: jm.Tracking(rounds, 10.0, *_BANDS), _scalars),
    "Tracking, state space": (lambda rounds: jm.Tracking(rounds, 10.0, _DAMPED_TREND), _scalars),
    "Tracking, no horizon": (lambda rounds: jm.Tracking(None, 10.0), _scalars),
    "Simplex, d = 3": (lambda rounds: jm.Simplex(rounds, _DIM), _vectors),
    "Ball, d = 3": (lambda rounds: jm.Ball(rounds, _DIM), _vectors),
    "Regression, d = 16": (lambda rounds: jm.Regression(_features(rounds, 16)), _scalars),
}


def _predictions(game: jm.Game, y: jax.Array) -> Any:
    return jm.play(jm.solve(game), y).predictions


def _loss(game: jm.Game, y: jax.Array) -> jax.Array:
    return jm.play(jm.solve(game), y).loss


def _each(call: Call, count: int, check: Callable[[Any], None]) -> str:
    """Nanoseconds for each of `count` items, once the call's result has passed the check."""
    return figure(1e9 * race({"": call}, lambda: check(call()))[""].warm / count)


def _one_game(name: str, scale: float) -> list[str]:
    make, outcomes = GAMES[name]
    short, long, series, rounds = 101, int(100_003 * scale), int(333 * scale), 3001

    small, y = make(short), jnp.asarray(outcomes(1, short)[0])
    strategy, rows = jm.solve(small), list(np.asarray(y))
    with jax.enable_x64(True):
        expected = np.asarray(_predictions(make(short), outcomes(1, short)[0]))

    def step_through() -> list[jax.Array]:
        state, predictions = strategy.init(rows[0]), []
        for row in rows:
            predictions.append(strategy.predict(state))
            state = strategy.update(state, row)
        return predictions

    eager = _each(lambda: _predictions(small, y), 1000, lambda a: agree(name, a, expected))
    stepped = _each(step_through, 1000 * short, lambda a: agree(name, a, expected))

    run, data = jax.jit(_predictions), outcomes(1, long)[0]
    with jax.enable_x64(True):
        wide = make(long), jnp.asarray(data)
        precise = np.asarray(_predictions(*wide))
        double = _each(lambda: run(*wide), long, lambda a: agree(name, a, precise, 1e-9))
    game, y_long = make(long), jnp.asarray(data)
    single = _each(lambda: run(game, y_long), long, lambda a: agree(name, a, precise))

    def check_slopes(slopes: Any) -> None:
        # The loss is quadratic in the outcomes, so a central difference along them is exact.
        difference = _loss(game, 1.5 * y_long) - _loss(game, 0.5 * y_long)
        agree(name, np.sum(np.asarray(slopes[1], float) * data), difference, 1e-2)

    slopes = eqx.filter_jit(eqx.filter_grad(lambda both: _loss(*both)))
    gradient = _each(lambda: slopes((game, y_long)), long, check_slopes)

    def mapped(axis: int) -> str:
        game, rows = make(rounds), outcomes(series, rounds)
        batch, last = jnp.asarray(np.moveaxis(rows, 0, axis)), _predictions(game, rows[-1])
        run = jax.jit(jax.vmap(_predictions, (None, axis), axis))
        return _each(
            lambda: run(game, batch),
            series * rounds,
            lambda a: agree(name, jnp.take(a, -1, axis), last),
        )

    return [name, eager, stepped, single, double, gradient, mapped(0), mapped(1)]


def _other_jobs(scale: float) -> Iterator[tuple[str, int, Call]]:
    series = int(1000 * scale)
    y = jnp.asarray(walks(series, 1000))

    strategy = jm.solve(jm.Tracking(1000, 10.0))
    whole = jax.vmap(jm.play, (None, 0))
    yield (
        f"eager `vmap(play)`, whole result, {series:,} x 1,000",
        y.size,
        lambda: whole(strategy, y),
    )

    lams = jnp.geomspace(0.1, 1000, series)
    own = jax.jit(jax.vmap(jax.value_and_grad(lambda lam, y: _loss(jm.Tracking(1000, lam), y))))
    yield "loss and gradient, a λ for each of those series", y.size, lambda: own(lams, y)

    rounds = int(500 * scale)
    dense = dense_game(rounds)
    yield (
        f"dense K, solve and play, T = {rounds}",
        rounds,
        lambda: _predictions(dense, y[0, :rounds]),
    )

    x = jnp.asarray(_features(10 * series, 16))
    online, labels = jm.solve(jm.Regression(None, dim=16)), x @ jnp.ones(16)
    yield "regression with no horizon, d = 16", len(x), lambda: jm.play(online, labels, x)

    wide = jnp.asarray(_features(20 * series, 336))
    for name, rows, game in (
        ("likewise, d = 64", wide[:, :64], jm.Regression(None, dim=64)),
        (
            "drifting regression, no horizon, d = 336",
            wide,
            jm.DriftingRegression(None, 1e4, dim=336),
        ),
    ):
        yield name, len(rows), functools.partial(jm.play, game, rows[:, 0] + rows[:, 1] ** 2, rows)

    experts = jm.solve(jm.Experts(16))
    yield "`Experts`, n = 16", len(x), lambda: jm.play(experts, labels, x)

    bank = jax.vmap(lambda lam: jm.solve(jm.Tracking(None, lam)))(jnp.geomspace(0.1, 1e4, 16))
    mixture, long = jm.mix(bank), y[:10].ravel()
    late = jm.delayed(mixture, 96)
    yield "`mix` of 16 tracking streams", long.size, lambda: jm.play(mixture, long)
    yield "the same, `delayed` by 96", long.size, lambda: jm.play(late, long)

    keys = jax.random.split(jax.random.key(0), 20 * series)
    for name in "Tracking", "Simplex, d = 3", "Ball, d = 3", "Regression, d = 16":
        solved = jm.solve(GAMES[name][0](1000))
        games = jax.jit(jax.vmap(lambda key, s=solved: jm.simulate(s, key=key, keep=()).regret))
        label = f"`simulate`, {len(keys):,} games x 1,000: {name}"
        yield label, 1000 * len(keys), functools.partial(games, keys)

    yield "`tune`, one series of 1,000", 1000, lambda: jm.tune(jm.Tracking(1000, 1.0), y[0])

    tokens = jnp.asarray(walks(32, 64 * series).reshape(32, series, 64))
    layers = {
        "TrackingLayer": (nn.TrackingLayer(64), (tokens,), tokens.size),
        "DriftCorrector": (nn.DriftCorrector(None), (0.5 * tokens, tokens), tokens.size),
        "RegressionHead": (
            nn.RegressionHead(8, budget=1.0),
            (tokens[..., :8], tokens[..., 9]),
            32 * series,
        ),
    }
    train = eqx.filter_jit(eqx.filter_grad(lambda f, *xs: jnp.mean(jax.vmap(f)(*xs)[0] ** 2)))
    for name, (layer, inputs, count) in layers.items():
        label = f"`{name}`, gradient, {' x '.join(f'{n:,}' for n in inputs[0].shape)}"
        yield label, count, lambda layer=layer, inputs=inputs: train(layer, *inputs)

    monthly = np.asarray(y[0, :120]) + np.sin(np.arange(120) * np.pi / 6)
    forecast = lambda: Forecaster(season_length=12).fit(monthly).predict(h=12)  # noqa: E731
    yield "`Forecaster`, fit and predict, 120 months", 120, forecast


def _other_rows(scale: float) -> Iterator[list[str]]:
    for name, count, call in _other_jobs(scale):
        first, warm, memory = race({name: call}, lambda call=call: _finite(call()))[name]
        yield [name, figure(1e9 * warm / count), f"{first:.2f}", megabytes(memory)]


def _finite(result: Any) -> None:
    leaves = [leaf for leaf in jax.tree.leaves(result) if eqx.is_inexact_array(leaf)]
    if any(np.isnan(leaf).all() for leaf in leaves if leaf.size):
        raise SystemExit("a result is NaN")


def report(scale: float) -> None:
    header = ["Game", "Eager, µs", "Step, µs", "`jit`", "float64", "Gradient", "`vmap`"]
    rows = (_one_game(name, scale) for name in GAMES)
    print_table("Every game, every interface", [*header, "`vmap`, time first"], rows)
    print_table("Other features", ["Job", "ns", "First call, s", "MB"], _other_rows(scale))
