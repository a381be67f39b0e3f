"""Equinox layers that predict online. None has a horizon, and each can carry its state.

A layer takes one sequence, time first, and gives `(outputs, state)`. Use `jax.vmap` for a batch.
"""

from jaxminimax.nn.drift import DriftCorrector
from jaxminimax.nn.memory import MemoryState, RegressionMemory
from jaxminimax.nn.regression import RegressionHead
from jaxminimax.nn.stage import Stage
from jaxminimax.nn.tracking import TrackingLayer

__all__ = [
    "DriftCorrector",
    "MemoryState",
    "RegressionHead",
    "RegressionMemory",
    "Stage",
    "TrackingLayer",
]
