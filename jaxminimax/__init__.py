"""Minimax strategies for online prediction with square loss."""

from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.records import Certificate, Result, State
from jaxminimax.games.single_shot import single_shot
from jaxminimax.games.status import Status
from jaxminimax.games.verbs import hindsight, is_exact, play, regret, solve

__all__ = [
    "Certificate",
    "Game",
    "Learner",
    "Result",
    "State",
    "Status",
    "Strategy",
    "hindsight",
    "is_exact",
    "play",
    "regret",
    "single_shot",
    "solve",
]
