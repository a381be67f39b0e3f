"""Recurrences on plain arrays, and the engines that run them. Nothing here knows a game."""

from jaxminimax.scans import engines as engines  # Registers the lowering rules.
from jaxminimax.scans.algebra import along, dot, outer, safe_sqrt, squared_norm
from jaxminimax.scans.loops import Merged, linear_scan, scan, sweep
from jaxminimax.scans.placement import while_loop
from jaxminimax.scans.total import Total

__all__ = [
    "Merged",
    "Total",
    "along",
    "dot",
    "linear_scan",
    "outer",
    "safe_sqrt",
    "scan",
    "squared_norm",
    "sweep",
    "while_loop",
]
