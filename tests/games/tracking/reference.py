"""The tracking game from its definition, in dense float64 NumPy. It shares no library code."""

from typing import NamedTuple

import numpy as np


class Solved(NamedTuple):
    c: np.ndarray
    weights: np.ndarray
    forms: list


def difference_penalty(horizon, order, ends="free"):
    pad = order if ends == "zero" else 0
    differences = np.diff(np.pad(np.eye(horizon), ((pad, pad), (0, 0))), order, axis=0)
    return differences.T @ differences


def extrapolation_domain(times, order):
    """Row t gives y_t less the polynomial through the `order` outcomes before it."""
    domain = np.eye(len(times))
    for t, now in enumerate(times):
        earlier = range(max(t - order, 0), t)
        for s in earlier:
            others = [times[r] for r in earlier if r != s]
            domain[t, s] = -np.prod([(now - other) / (times[s] - other) for other in others])
    return domain


def difference_domain(horizon, order):
    return extrapolation_domain(np.arange(horizon), order)


def smoother(penalty, lam, observed=None):
    """The (T, observed) matrix that maps the observed outcomes to the best path."""
    observed = np.ones(len(penalty), bool) if observed is None else observed
    return np.linalg.inv(np.diag(observed * 1.0) + lam * penalty)[:, observed]


def model_smoother(transition, observation, noise, start, lam, observed):
    """`smoother` for a state-space model, by least squares over its start and all its noise."""
    horizon, n = len(observed), len(transition)
    observation = np.broadcast_to(observation, (horizon, n))
    values, vectors = np.linalg.eigh(np.diag(noise) if np.ndim(noise) == 1 else noise)
    free = np.isinf(start)
    state = np.zeros((n, n * horizon))
    state[:, :n] = np.diag(np.sqrt(np.where(free, 1, start)))
    design = np.zeros((horizon, n * horizon))
    for t in range(horizon):
        if t:
            state = transition @ state
            state[:, n * t : n * t + n] = vectors * np.sqrt(np.maximum(values, 0))
        design[t] = observation[t] @ state
    ridge = np.diag(np.sqrt(lam) * np.concatenate([~free, np.ones(n * horizon - n)]))
    stacked = np.vstack([design[observed], ridge])
    return design @ np.linalg.pinv(stacked, rcond=1e-12)[:, : observed.sum()]


def innovation_domain(smoothing):
    """The innovations of the model whose smoother this is, by conditioning round by round."""
    residual = np.eye(len(smoothing)) - smoothing
    domain = np.eye(len(smoothing))
    for t in reversed(range(len(smoothing))):
        if residual[t, t] < 1e-9:
            break
        domain[t, : t + 1] = residual[t] / residual[t, t]
        residual = (residual - np.outer(residual[t], residual[t]) / residual[t, t])[:t, :t]
    return domain


def solve(form, domain):
    """The R_t recursion, from R_T = `form`."""
    horizon = len(form)
    c, weights, forms = np.zeros(horizon), np.zeros((horizon, horizon)), [form]
    for t in reversed(range(horizon)):
        past, b, c[t], u = form[:t, :t], form[:t, t], form[t, t], domain[t, :t] / domain[t, t]
        if c[t] >= 0:
            g = b - c[t] * u
            form = past + np.outer(g, g) - c[t] * np.outer(u, u)
        else:
            g = b / (1 - c[t])
            form = past + np.outer(b, g)
        weights[t, :t] = g
        forms.insert(0, form)
    return Solved(c, weights, forms)


def reach(solved, domain, bound):
    """The furthest that each round's prediction can be from its domain's centre."""
    lean = (solved.weights + np.tril(domain, -1)) @ np.linalg.inv(domain)
    return np.abs(lean) @ np.broadcast_to(bound, len(domain))


def brute_force_value(form, domain, points=21):
    """Backward induction over a grid of z in [-1, 1], each round's best move found by bisection."""
    horizon, grid = len(form), np.linspace(-1, 1, points)
    z = np.stack(np.meshgrid(*[grid] * horizon, indexing="ij"), -1)
    y = z @ np.linalg.inv(domain).T
    value = -np.einsum("...s,st,...t->...", y, np.eye(horizon) - form, y)
    for _ in range(horizon):
        low, high = np.full(value.shape[:-1], -1.0), np.full(value.shape[:-1], 1.0)
        for _ in range(45):
            middle = (low + high) / 2
            worst = grid[np.argmax((middle[..., None] - grid) ** 2 + value, axis=-1)]
            low, high = (
                np.where(worst > middle, middle, low),
                np.where(worst > middle, high, middle),
            )
        value = np.max((low[..., None] - grid) ** 2 + value, axis=-1)
    return float(value)
