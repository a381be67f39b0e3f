"""The papers' definitions in plain NumPy, which the library's answers are checked against."""

import numpy as np
from numpy.typing import NDArray

# The tracking claims share one horizon, and so their compiled programs. The Nile series has it too.
HORIZON = 100


def alphas(horizon: int) -> NDArray:
    """alpha_T = 1/T and alpha_{t-1} = alpha_t + alpha_t^2, at index t - 1."""
    alpha = [1 / horizon]
    for _ in range(horizon - 1):
        alpha.append(alpha[-1] + alpha[-1] ** 2)
    return np.array(alpha[::-1])


def penalty_matrix(order: int, horizon: int = HORIZON) -> NDArray:
    """The K that sums a path's squared differences, with free ends."""
    differences = np.diff(np.eye(horizon), order, axis=0)
    return differences.T @ differences


def domain_matrix(order: int) -> NDArray:
    """Row t is v_t: differences of this order, or of the highest order that round t has."""
    identity = np.eye(HORIZON)
    return np.array([np.diff(identity[: t + 1], min(order, t), axis=0)[-1] for t in range(HORIZON)])


def forms(lam: float, penalty_order: int, domain_order: int) -> list[NDArray]:
    """R_1 to R_T, by backward induction from R_T = inv(I + lam K)."""
    found = [np.linalg.inv(np.eye(HORIZON) + lam * penalty_matrix(penalty_order))]
    domain = domain_matrix(domain_order)
    for t in range(HORIZON - 1, 0, -1):
        A, b, c, u = found[-1][:t, :t], found[-1][:t, t], found[-1][t, t], domain[t, :t]
        if c >= 0:
            found.append(A + np.outer(b - c * u, b - c * u) - c * np.outer(u, u))
        else:
            found.append(A + np.outer(b, b) / (1 - c))
    return found[::-1]


def tracking_regret(predictions: NDArray, y: NDArray, lam: float, order: int = 1) -> float:
    """Regret against the best path with free ends. The first `order` rounds are not scored."""
    path = np.linalg.solve(np.eye(len(y)) + lam * penalty_matrix(order, len(y)), y)
    return float(np.sum((predictions - y)[order:] ** 2) - y @ (y - path))


def regression_regret(predictions: NDArray, design: NDArray, y: NDArray) -> NDArray:
    """Regret against least squares, for each column of `y`."""
    fitted = design @ np.linalg.lstsq(design, y)[0]
    return np.sum((predictions - y) ** 2 - (fitted - y) ** 2, axis=0)
