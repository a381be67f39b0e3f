"""Recurrences on plain arrays, and the engines that run them. Nothing here knows a game."""

from jaxminimax.scans.choice import engine
from jaxminimax.scans.loops import linear_scan, scan, sweep, time_first
from jaxminimax.scans.merges import Merged
from jaxminimax.scans.placement import while_loop
from jaxminimax.scans.total import Total

__all__ = [
    "Merged",
    "Total",
    "engine",
    "linear_scan",
    "scan",
    "sweep",
    "time_first",
    "while_loop",
]
