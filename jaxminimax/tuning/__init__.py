"""Choosing a game's numbers from data."""

from jaxminimax.tuning.fit import Fit, tune

__all__ = ["Fit", "tune"]
