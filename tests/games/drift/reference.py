"""Drifting regression in dense float64 NumPy, from its definitions."""

import numpy as np


def sizes(X, scale):
    """Each feature's size in each round, or NaN before it has one."""
    if scale is not None:
        return np.ones_like(X) * scale
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.cumsum(X**2, 0) / np.cumsum(X != 0, 0))


def variances(X, lam, ridge, scale=None, elapsed=None):
    """What each round adds to each coefficient's variance."""
    r = sizes(X, scale)
    begun = np.vstack([np.zeros_like(X[:1], bool), ~np.isnan(r[:-1])])
    steps = np.ones(len(X)) if elapsed is None else elapsed
    return np.nan_to_num(np.where(begun, steps[:, None] / lam, 1 / ridge) / r**2)


def kernel(X, added):
    rounds = np.arange(len(X))
    return np.einsum("sj,stj,tj->st", X, added.cumsum(0)[np.minimum.outer(rounds, rounds)], X)


def best(X, y, added, weights=None):
    """The best path and its loss, by one least-squares problem in all its scaled steps."""
    weights = ~np.isnan(y) * (1.0 if weights is None else weights)
    (T, d), root = X.shape, np.sqrt(added)
    rows = (np.tri(T)[:, :, None] * X[:, None] * root[None]).reshape(T, -1)
    system = np.vstack([np.sqrt(weights)[:, None] * rows, np.eye(T * d)])
    target = np.r_[np.sqrt(weights) * np.nan_to_num(y), np.zeros(T * d)]
    steps = np.linalg.lstsq(system, target)[0]
    path, first = np.cumsum(steps.reshape(T, d) * root, 0), np.argmax(added > 0, 0)
    path = np.where(np.arange(T)[:, None] < first, path[first, range(d)], path)  # Before it begins.
    return path, np.sum((system @ steps - target) ** 2)


def stream(X, y, added, hint):
    """Each round's prediction, hint and f, by conditioning on the earlier labels afresh."""
    C, rows = kernel(X, added), []
    for t in range(len(y)):
        past = np.flatnonzero(~np.isnan(y[:t]))
        pull = np.linalg.solve(np.eye(len(past)) + C[np.ix_(past, past)], C[past, t])
        m, f = pull @ y[past], 1 / (1 + C[t, t] - pull @ C[past, t])
        seen = y[past] if len(past) else np.zeros(1)
        hints = {"zero": 0, "last": seen[-1], "fit": m, "clipped": m.clip(seen.min(), seen.max())}
        rows.append((hints[hint] + f * (m - hints[hint]), hints[hint], f))
    return np.array(rows).T


def fixed(C, y, weights, order):
    """The value and predictions, by backward induction on the whole history of labels."""
    R, value, predictions = np.linalg.inv(C + np.diag(1 / weights)), 0, np.zeros(len(y))
    for t in reversed(range(len(y))):
        # The round is worth u (a - y)^2 - [s, y] R [s, y], with y within 1 of centre's.
        u, centre = weights[t], order * np.eye(t + 1)[t - 1, :t]
        A, b, c = R[:t, :t], -R[:t, t] / u, 1 - R[t, t] / u
        edge = max(c, 0)
        g = (b + edge * centre) / (1 - min(c, 0))
        R = A - u * (np.outer(b + edge * centre, g) - edge * np.outer(centre, centre))
        value, predictions[t] = value + u * edge, g @ y[:t]
    return value, predictions


def filtered(X, y, added, weights):
    """The Kalman filter's predictions and the comparator's loss, from the whole covariance."""
    w, P, means, least = np.zeros(X.shape[1]), np.zeros((X.shape[1],) * 2), [], 0.0
    for x, label, noise, u in zip(X, y, added, weights, strict=True):
        P = P + np.diag(noise)
        means.append(x @ w)
        if not np.isnan(label):
            column, error = P @ x, label - x @ w
            f = u / (1 + u * x @ column)
            w, P, least = (
                w + f * error * column,
                P - f * np.outer(column, column),
                least + f * error**2,
            )
    return np.array(means), least
