"""One small real series, so that a first run needs no download."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NILE = Path(__file__).with_name("nile.csv")


def nile() -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The years 1871 to 1970, and the Nile's flow at Aswan in each, in 10^8 cubic metres.

    Public domain, by way of `statsmodels.datasets`. First analysed in G. W. Cobb (1978), "The
    problem of the Nile: conditional solution to a changepoint problem", Biometrika 65(2), 243-251.

    Example:
        >>> years, flow = nile()
        >>> int(years[0]), float(flow[0]), len(flow)
        (1871, 1120.0, 100)
    """
    years, flow = np.loadtxt(NILE, delimiter=",", skiprows=3, unpack=True)
    return years.astype(np.int64), flow
