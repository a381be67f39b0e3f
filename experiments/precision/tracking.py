"""Prints how far tracking in float32 is from float64."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jaxtyping import Array

import jaxminimax as jm

Build = Callable[[Array, np.dtype], jm.Tracking]
LONG, SHORT = 100_000, 500


def named(horizon: int | None, k: int, p: int, ends: str, lam: Array, _: np.dtype) -> jm.Tracking:
    return jm.Tracking(horizon, lam, jm.Smooth(k, ends), jm.Bounded(p), np.float32(1))


def matrix(banded: bool, k: int, lam: Array, dtype: np.dtype) -> jm.Tracking:
    differences = np.diff(np.eye(SHORT, dtype=dtype), k, axis=0)
    penalty = differences.T @ differences
    form = jm.Banded.from_dense(penalty, k) if banded else penalty
    return jm.Tracking(SHORT, lam, form, jm.Bounded(k), np.float32(1))


def seasonal(
    horizon: int | None, period: float, harmonics: int, lam: Array, dtype: np.dtype
) -> jm.Tracking:
    model = jm.StateSpace.trend() + jm.StateSpace.seasonal(period, harmonics)
    model = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), model)
    return jm.Tracking(horizon, lam, model, bound=np.float32(1))


def errors(build: Build, y: np.ndarray, lams: np.ndarray) -> np.ndarray:
    """The largest error of a prediction, in typical forecast errors. NaN at a refused lam."""

    @jax.jit
    def predict(lam: Array, y: Array) -> Array:
        return jm.play(jm.solve(build(lam, y.dtype)), y).predictions

    def error(lam: np.float32) -> float:
        exact = np.asarray(predict(np.float64(lam), y.astype(float)))
        return np.abs(np.asarray(predict(lam, y)) - exact).max() / np.std(y - exact)

    return np.array([error(lam) for lam in lams])


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    noise = np.random.default_rng(0).normal(size=(2, LONG))
    y = noise[0] + 0.02 * noise[1].cumsum()
    y, lams = (y - y.mean()).astype("float32"), np.logspace(0, 9, 37, dtype="float32")
    orders = [(k, p) for k in (1, 2) for p in (0, 1, 2)]
    groups = {
        "free ends": [partial(named, LONG, k, p, "free") for k, p in orders],
        "zero ends": [partial(named, LONG, k, p, "zero") for k, p in orders],
        "stream": [partial(named, None, k, p, "free") for k, p in orders if p <= k],
    }
    for name, builds in groups.items():
        worst = np.max([errors(build, y, lams) for build in builds], axis=0)
        print(f"Smooth, {name}: {worst[lams <= 1e8].max():.1e} to 1e8, {worst.max():.1e} to 1e9")
    seasons = (24, 5), (52.18, 8), (365.25, 3), (365.25, 8)
    for name, horizon in (("fixed", SHORT), ("stream", None)):
        found = [errors(partial(seasonal, horizon, *s), y[:SHORT], lams) for s in seasons]
        print(f"trend and harmonics, {name}: {np.max(found):.0e}")
    for name, banded in (("Banded", True), ("dense", False)):
        for k in (1, 2):
            found = errors(partial(matrix, banded, k), y[:SHORT], lams)
            last = lams[np.isfinite(found)].max()
            print(f"{name}, order {k}: {np.nanmax(found):.0e}, accepted up to lam = {last:.0f}")


if __name__ == "__main__":
    main()
