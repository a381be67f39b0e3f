"""The usual online learners, to set against a game's strategy. Each is made from the game.

All of them skip an outcome of NaN, and can be batched and differentiated in their parameters.
"""

from jaxminimax.arena.rivals.averages import exponential_smoothing, last_value
from jaxminimax.arena.rivals.descent import gradient_descent
from jaxminimax.arena.rivals.leaders import follow_the_leader, kalman_filter
from jaxminimax.arena.rivals.least_squares import online_ridge, vovk_azoury_warmuth

__all__ = [
    "exponential_smoothing",
    "follow_the_leader",
    "gradient_descent",
    "kalman_filter",
    "last_value",
    "online_ridge",
    "vovk_azoury_warmuth",
]
