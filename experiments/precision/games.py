"""How far float32 play is from float64 play on the same data: the table in docs/games.md."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxminimax as jm

Case = tuple[str, Callable[[], jm.Game], np.ndarray, np.ndarray | None]


def in_both_precisions(compute: Callable[[], Any]) -> Iterator[Any]:
    for x64 in (False, True):
        with jax.enable_x64(x64):
            yield jax.tree.map(lambda leaf: np.asarray(leaf, float), compute())


def rounded(array: np.ndarray) -> np.ndarray:
    """Numbers that both precisions hold exactly."""
    return array.astype(np.float32).astype(float)


def conditioned(rng: np.random.Generator, dim: int, condition: float) -> np.ndarray:
    left, right = np.linalg.qr(rng.normal(size=(2, dim, dim)))[0]
    return left * np.geomspace(1, 1 / condition, dim) @ right


def cases(rng: np.random.Generator) -> Iterator[Case]:
    horizon, root = 10**6, conditioned(rng, 4, 10)
    weight, y = rounded(root @ root.T), rounded(rng.dirichlet([8, 4, 2, 1], horizon))
    yield "simplex, T = 1e6, cond(W) 1e2", lambda: jm.Simplex(horizon, 4, weight), y, None
    yield "ball, T = 1e6, cond(W) 1e2", lambda: jm.Ball(horizon, 4, weight), y, None

    horizon, dim = 10**5, 16
    noise, time = rng.normal(size=(horizon, dim)), np.linspace(0, 1, horizon)
    designs = {f"cond {c:.0e}": noise @ conditioned(rng, dim, c) for c in (1, 1e2, 1e4)}
    designs["trend"] = np.column_stack([time**0, time, time**2, time**3, time > 0.5, noise[:, 5:]])
    for name, design in designs.items():
        x = rounded(design)
        signal = np.linalg.qr(x)[0] @ rng.normal(size=dim) * horizon**0.5
        y = rounded(signal + rng.normal(size=horizon))
        yield f"regression, {name}", lambda x=x: jm.Regression(x), y, None
        yield f"no horizon, {name}", lambda: jm.Regression(None, dim=dim), y, x
        yield f"budget, {name}", lambda: jm.Regression(None, dim=dim, budget=1.0), y, x

    time = np.linspace(0, 1, 10**6)
    cubic, y = rounded(np.vander(time, 4)), rounded(1 + time + rng.normal(size=len(time)))
    yield "regression, cubic, T = 1e6", lambda: jm.Regression(cubic), y, None


def main() -> None:
    alpha, exact = in_both_precisions(lambda: jm.solve(jm.Simplex(10**7, 2)).coefficients.alpha)
    print(f"alpha, T = 1e7: relative error {np.abs(alpha / exact - 1).max():.0e}")
    print(f"{'':32}prediction / std(y)   regret   identity")
    for name, game, y, x in cases(np.random.default_rng(0)):
        ours, exact = in_both_precisions(lambda g=game, y=y, x=x: jm.play(jm.solve(g()), y, x))
        errors = (
            np.abs(ours.predictions - exact.predictions).max() / y.std(axis=0).mean(),
            abs(ours.regret / exact.regret - 1),
            abs(ours.certificate.identity / exact.certificate.identity - 1),
        )
        print(f"{name:32}" + "{:19.0e}{:9.0e}{:11.0e}".format(*errors))


if __name__ == "__main__":
    main()
