"""Choosing a game's numbers from data."""

from jaxminimax.tuning.fit import tune
from jaxminimax.tuning.record import Fit

__all__ = ["Fit", "tune"]
