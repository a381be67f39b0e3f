"""Regression against coefficients that drift."""

from jaxminimax.games.drift.game import DriftingRegression

__all__ = ["DriftingRegression"]
