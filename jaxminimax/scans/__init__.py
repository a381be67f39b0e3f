"""Recurrences on plain arrays, and the engines that run them. Nothing here knows a game."""

from jaxminimax.scans.algebra import along, dot, outer, safe_sqrt, squared_norm
from jaxminimax.scans.choice import engine
from jaxminimax.scans.loops import linear_scan, scan, sweep
from jaxminimax.scans.merges import Merged
from jaxminimax.scans.placement import while_loop
from jaxminimax.scans.total import Total

__all__ = [
    "Merged",
    "Total",
    "along",
    "dot",
    "engine",
    "linear_scan",
    "outer",
    "safe_sqrt",
    "scan",
    "squared_norm",
    "sweep",
    "while_loop",
]
