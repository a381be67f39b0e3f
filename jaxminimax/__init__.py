"""Minimax strategies for online prediction with square loss."""

from jaxminimax.games.ball import Ball
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.records import Certificate, Result, State
from jaxminimax.games.regression import Regression
from jaxminimax.games.simplex import Simplex
from jaxminimax.games.single_shot import single_shot
from jaxminimax.games.status import Status
from jaxminimax.games.tracking import (
    Banded,
    Bounded,
    Innovations,
    Smooth,
    StateSpace,
    Tracking,
    elapsed,
)
from jaxminimax.games.verbs import hindsight, is_exact, play, regret, solve
from jaxminimax.storage import load, save
from jaxminimax.streams import Streams
from jaxminimax.tuning import Fit, tune

__all__ = [
    "Ball",
    "Banded",
    "Bounded",
    "Certificate",
    "Fit",
    "Game",
    "Innovations",
    "Learner",
    "Regression",
    "Result",
    "Simplex",
    "Smooth",
    "State",
    "StateSpace",
    "Status",
    "Strategy",
    "Streams",
    "Tracking",
    "elapsed",
    "hindsight",
    "is_exact",
    "load",
    "play",
    "regret",
    "save",
    "single_shot",
    "solve",
    "tune",
]
