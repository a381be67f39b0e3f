"""The usual parts of a state-space model, each as its transition, observation and noise."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxminimax.games.arrays import Numbers, as_float, check_count
from jaxminimax.games.status import is_concrete

Part = tuple[Any, Any, Any]


def level(noise: Numbers) -> Part:
    return [[1.0]], [1.0], [_scalar("noise", noise)]


def trend(noise: Numbers, slope_noise: Numbers, damping: Numbers) -> Part:
    noises = [_scalar("noise", noise), _scalar("slope_noise", slope_noise)]
    return [[1.0, 1.0], [0.0, _scalar("damping", damping)]], [1.0, 0.0], noises


def dummies(period: Any, noise: Numbers) -> Part:
    """The effects of a whole period sum to noise, which is an autoregression."""
    if not is_concrete(period) or _scalar("period", period) % 1:
        raise ValueError(f"a period that is not a known whole number needs harmonics, got {period}")
    return autoregression(-np.ones(check_count("period", int(period), 2) - 1), noise)


def waves(period: Any, harmonics: int, noise: Numbers) -> Part:
    """Each harmonic is a pair of states that turns. One that only alternates is a single state."""
    period, states = _scalar("period", period), 2 * check_count("harmonics", harmonics, 1)
    if is_concrete(period):
        if not states <= float(period) < np.inf:
            raise ValueError(f"{harmonics} harmonics need a period of at least {states}: {period}")
        states -= states == float(period)
    numpy = _numpy_for(period)
    angles = [2 * np.pi * k / period for k in range(1, harmonics + 1)]
    turns = [[[numpy.cos(a), numpy.sin(a)], [-numpy.sin(a), numpy.cos(a)]] for a in angles]
    transition = _block_diagonal(*map(numpy.asarray, turns))[:states, :states]
    return (
        transition,
        [1.0, 0.0] * (states // 2) + [1.0] * (states % 2),
        [_scalar("noise", noise)] * states,
    )


def autoregression(coefficients: Any, noise: Numbers) -> Part:
    numpy = _numpy_for(coefficients)
    row = numpy.atleast_1d(numpy.asarray(as_float(coefficients)))
    if row.ndim != 1 or not row.size:
        raise ValueError(f"coefficients must have one number for each lag, got shape {row.shape}")
    lags = np.eye(len(row), dtype=row.dtype)
    noises = [_scalar("noise", noise)] + [0.0] * (len(row) - 1)
    return numpy.concatenate([row[None], lags[:-1]]), lags[0], noises


def summed(first: tuple, second: tuple) -> tuple:
    """Two models' transitions, observations, noises and starts, side by side."""
    numpy = _numpy_for((first, second))
    transitions, observations, noises, starts = zip(first, second, strict=True)
    rounds = {rows.shape[:-1] for rows in observations} - {()}
    if len(rounds) > 1:
        raise ValueError(f"the parts' observations cover different numbers of rounds: {rounds}")
    rows = [numpy.broadcast_to(a, (*max(rounds, default=()), a.shape[-1])) for a in observations]
    if all(noise.ndim == 1 for noise in noises):
        noise = numpy.concatenate(noises)
    else:
        noise = _block_diagonal(*(numpy.diag(a) if a.ndim == 1 else a for a in noises))
    start = None
    if any(part is not None for part in starts):
        free = (np.full(len(a), np.inf, a.dtype) for a in transitions)
        start = numpy.concatenate(
            [b if a is None else a for a, b in zip(starts, free, strict=True)]
        )
    return _block_diagonal(*transitions), numpy.concatenate(rows, -1), noise, start


def _scalar(name: str, value: Any) -> Any:
    if np.ndim(value):
        raise ValueError(f"{name} must be a scalar, got shape {np.shape(value)}")
    return value


def _numpy_for(values: Any) -> Any:
    """Known values stay known inside `jit`, so that they can be checked."""
    return np if is_concrete(values) else jnp


def _block_diagonal(*blocks: Any) -> Any:
    numpy, ends = _numpy_for(blocks), np.cumsum([len(block) for block in blocks])
    pads = [((0, 0), (end - len(a), ends[-1] - end)) for a, end in zip(blocks, ends, strict=True)]
    return numpy.concatenate([numpy.pad(*pair) for pair in zip(blocks, pads, strict=True)])
