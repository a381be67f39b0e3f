"""The usual online learners, to set against a game's strategy. Each is made from the game.

All of them skip an outcome of NaN, and can be batched and differentiated in their parameters.
"""

from jaxminimax.arena.rivals.averages import exponential_smoothing, last_value
from jaxminimax.arena.rivals.descent import gradient_descent
from jaxminimax.arena.rivals.forgetting import (
    discounted_vovk_azoury_warmuth,
    forgetting_least_squares,
)
from jaxminimax.arena.rivals.leaders import follow_the_leader, kalman_filter
from jaxminimax.arena.rivals.least_squares import online_ridge, vovk_azoury_warmuth
from jaxminimax.arena.rivals.newton import online_newton_step
from jaxminimax.arena.rivals.panels import ader
from jaxminimax.arena.rivals.weights import fixed_share, hedge

__all__ = [
    "ader",
    "discounted_vovk_azoury_warmuth",
    "exponential_smoothing",
    "fixed_share",
    "follow_the_leader",
    "forgetting_least_squares",
    "gradient_descent",
    "hedge",
    "kalman_filter",
    "last_value",
    "online_newton_step",
    "online_ridge",
    "vovk_azoury_warmuth",
]
