"""The no-clipping condition holds in the vanilla game, but is not typical of the others."""

import jax
import numpy as np
from matplotlib.colors import ListedColormap

import jaxminimax as jm
from experiments.claims.reference import HORIZON, domain_matrix, forms
from experiments.claims.report import BLUE, Report, label


def reach(lam: float) -> float:
    """The largest predicted change that changes of at most 1 can cause, in the default game."""
    from_changes = np.linalg.inv(domain_matrix(1))
    reaches = []
    for t, R in enumerate(forms(lam, 1, 1)[1:], 1):
        lean = R[t, :t] + (R[t, t] - 1) * np.eye(t)[-1]
        reaches.append(np.abs(lean @ from_changes[:t, :t]).sum())
    return max(reaches)


def run(report: Report) -> None:
    lams = np.geomspace(0.1, 1e4, report.size(11, 51))
    orders = report.size(((1, 1), (2, 2)), ((1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (2, 2)))
    games = {"vanilla": [jm.Tracking.vanilla(HORIZON, lam) for lam in lams]}
    for k, p in orders:
        name = f"k = {k}, p = {p}" + " (default)" * (k == p == 1)
        games[name] = [jm.Tracking(HORIZON, lam, jm.Smooth(k), jm.Bounded(p)) for lam in lams]
    strategies = {name: list(map(jm.solve, row)) for name, row in games.items()}
    holds = {name: np.array(list(map(jm.is_exact, row))) for name, row in strategies.items()}

    default = "k = 1, p = 1 (default)"
    wanted = np.array([reach(lam) <= 1 for lam in lams])
    report.check(holds[default] == wanted, "in the default game, the test fits a dense calculation")
    for name, row in holds.items():
        if name in ("vanilla", "k = 1, p = 0"):
            report.check(row, f"{name}: it holds at every λ")
        else:
            first = lams[row.argmin()]
            report.check(not row.all(), f"{name}: it fails first at λ = {first:.3g}")

    left, right = report.panels(2, "Where the tracking strategy is shown to be minimax, T = 100")
    colours, rows = ListedColormap(["#E4E4E4", BLUE]), np.arange(len(holds))
    edges = np.geomspace(lams[0], lams[-1], 2 * len(lams) - 1)[
        np.r_[0, 1 : 2 * len(lams) - 1 : 2, -1]
    ]
    left.pcolormesh(edges, np.arange(len(holds) + 1) - 0.5, list(holds.values()), cmap=colours)
    left.hlines(rows[1:] - 0.5, lams[0], lams[-1], color="white", linewidth=3)
    left.set_yticks(rows, list(holds))
    left.set(xscale="log", ylim=(len(holds) - 0.5, -0.5))
    label(
        left,
        "Blue: the no-clipping condition holds. Grey: it fails",
        "λ",
        "penalty order k, domain order p",
    )

    for name in report.size([default], [default, "k = 2, p = 1", "k = 2, p = 2"]):
        bounds = np.array([jm.bracket(s, jax.random.key(0)) for s in strategies[name]])
        gap = 100 * (1 - bounds[:, 0] / bounds[:, 1])
        report.check(
            gap[holds[name]] < 1e-6,
            f"{name}: the bracket closes where it holds, and is at most {gap.max():.1f}% wide",
        )
        right.semilogx(lams, gap, label=name)
    label(right, "How far the true value may lie below the guarantee", "λ", "gap, %")
