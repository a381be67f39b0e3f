"""The games' own loops all become kernels. One that falls back is right, but far slower."""

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.compiler import cpu
from jaxminimax.compiler.job import Unsupported

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these kernels need a CPU")

T, VERBS = 40, (jm.play, jm.hindsight)
X = np.random.default_rng(0).uniform(1, 2, (T, 5))
SEASONS = jm.StateSpace.trend() + jm.StateSpace.seasonal(52.1, harmonics=2)
GAMES = {
    "uneven stream": (lambda: jm.Tracking(None, 3.0, jm.Smooth(3)), X[:, 0]),
    "seasons": (lambda: jm.Tracking(T, 3.0, SEASONS), None),
    "seasonal stream": (lambda: jm.Tracking(None, 3.0, SEASONS), None),
    "banded": (lambda: jm.Tracking(T, 2.0, jm.Banded([-1.0, 2.0]), jm.Banded([0.2, 1.0])), None),
    "regression stream": (lambda: jm.Regression(None, dim=5), X),
    "drift": (lambda: jm.DriftingRegression(X, 9.0), None),
    "drifting stream": (lambda: jm.DriftingRegression(None, 9.0, dim=5), X),
    "experts": (lambda: jm.Experts(5), X),
}


@pytest.mark.parametrize("name", GAMES)
def test_no_loop_is_left_to_xla(name, monkeypatch):
    run, causes = cpu.run, []

    def noting(*arguments):
        try:
            results = run(*arguments)
        except Unsupported as cause:
            causes.append(str(cause))
            raise
        causes.append(None)
        return results

    monkeypatch.setattr(cpu, "run", noting)
    build, x = GAMES[name]
    with jm.engine("auto"):
        eqx.filter_jit(lambda game: [verb(game, X[:, 1], x) for verb in VERBS]).lower(build())
    assert set(causes) == {None}
