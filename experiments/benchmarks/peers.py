"""The same jobs in other libraries. Each function prepares a job and returns the call to time.

No peer plays the minimax strategy. The nearest thing that they do, at about the same cost, is the
Kalman filter of the same model, or its limit, the exponentially weighted mean.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from coreforecast.grouped_array import GroupedArray
from coreforecast.lag_transforms import ExponentiallyWeightedMean
from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params
from river.stats import EWMean
from scipy.linalg import solveh_banded
from scipy.signal import lfilter
from statsforecast.models import SimpleExponentialSmoothingOptimized
from statsmodels.regression.recursive_ls import RecursiveLS

from experiments.benchmarks.measure import Call

_CORES = os.cpu_count() or 1


def settled_gain(lam: float) -> float:
    """The weight on the newest outcome that the first-order Kalman filter tends to."""
    return float((np.sqrt(1 + 4 * lam) - 1) / (2 * lam))


def dynamax(y: np.ndarray, lam: float, order: int, axis: int) -> Call:
    """The Kalman filter's predictions, which are shifted one round early."""
    transition = jnp.eye(order) + jnp.eye(order, k=1)
    noise = jnp.diag(jnp.eye(order)[-1]) / lam
    model = make_lgssm_params(
        jnp.zeros(order), 100 * jnp.eye(order), transition, noise, jnp.eye(1, order), jnp.eye(1)
    )

    def one_series(model: Any, y: jax.Array) -> jax.Array:
        return lgssm_filter(model, y[:, None]).filtered_means @ transition[0]

    run, data = jax.jit(jax.vmap(one_series, (None, axis), axis)), jnp.asarray(y)
    return lambda: run(model, data)


def coreforecast(y: np.ndarray, lam: float) -> Call:
    """Each row's predictions, on every core."""
    ends = np.arange(0, y.size + 1, y.shape[1], dtype=np.int32)
    rows = GroupedArray(y.ravel(), ends, num_threads=_CORES)
    mean = ExponentiallyWeightedMean(lag=1, alpha=settled_gain(lam))
    return lambda: mean.transform(rows).reshape(y.shape)


def scipy_filter(y: np.ndarray, lam: float) -> Call:
    """One series' predictions, or a batch's in a part for each core."""
    gain = settled_gain(lam)
    b, a = np.array([[0, gain], [1, gain - 1]], y.dtype)
    if y.ndim == 1:
        return lambda: lfilter(b, a, y)
    pool, parts = ThreadPoolExecutor(_CORES), np.array_split(y, _CORES)
    return lambda: list(pool.map(lambda rows: lfilter(b, a, rows), parts))


def scipy_smoother(y: np.ndarray, lam: float) -> Call:
    """Solves (I + lam D'D) path = y for second differences. Building the bands is not timed."""
    bands = np.repeat([[6.0], [-4.0], [1.0]], len(y), 1)
    bands[0, [0, 1, -2, -1]], bands[1, [0, -2]] = [1, 5, 5, 1], -2
    bands *= lam
    bands[0] += 1
    return lambda: solveh_banded(bands, y, lower=True, check_finite=False)


def statsforecast(y: np.ndarray) -> Call:
    """Each row's best weight on its newest outcome, by a process for each core."""
    pool = ProcessPoolExecutor(_CORES, multiprocessing.get_context("spawn"))
    return lambda: np.concatenate(list(pool.map(_best_weights, np.array_split(y, _CORES))))


def _best_weights(y: np.ndarray) -> list[float]:
    return [SimpleExponentialSmoothingOptimized().fit(row).model_["alpha"] for row in y]


def statsmodels(design: np.ndarray, y: np.ndarray) -> Call:
    """Recursive least squares, without the smoothing pass that `fit` would add."""
    return lambda: RecursiveLS(y, design).filter(return_ssm=True).filtered_state[:, -1]


def river(count: int, lam: float) -> Any:
    """A function that gives each stream's prediction, and then shows it its outcome."""
    means = [EWMean(settled_gain(lam)) for _ in range(count)]

    def tick(outcomes: list[float]) -> list[float]:
        predictions = [mean.get() for mean in means]
        for mean, outcome in zip(means, outcomes, strict=True):
            mean.update(outcome)
        return predictions

    return tick
