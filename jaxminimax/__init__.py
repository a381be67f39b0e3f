"""Minimax strategies for online prediction with square loss."""

from jaxminimax.arena import (
    Adversary,
    Bracket,
    Opening,
    Padded,
    Simulation,
    Turn,
    bracket,
    greedy,
    maximin,
    padded,
    random_outcomes,
    replay,
    rivals,
    simulate,
    worst_case,
)
from jaxminimax.games.ball import Ball
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.delay import delayed
from jaxminimax.games.drift import DriftingRegression
from jaxminimax.games.mixing import Experts, mix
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
from jaxminimax.games.tracking.clipped import Clipped
from jaxminimax.games.verbs import hindsight, is_exact, play, regret, solve
from jaxminimax.scans import engine
from jaxminimax.storage import load, save
from jaxminimax.streams import Streams
from jaxminimax.tuning import Fit, tune

__all__ = [
    "Adversary",
    "Ball",
    "Banded",
    "Bounded",
    "Bracket",
    "Certificate",
    "Clipped",
    "DriftingRegression",
    "Experts",
    "Fit",
    "Game",
    "Innovations",
    "Learner",
    "Opening",
    "Padded",
    "Regression",
    "Result",
    "Simplex",
    "Simulation",
    "Smooth",
    "State",
    "StateSpace",
    "Status",
    "Strategy",
    "Streams",
    "Tracking",
    "Turn",
    "bracket",
    "delayed",
    "elapsed",
    "engine",
    "greedy",
    "hindsight",
    "is_exact",
    "load",
    "maximin",
    "mix",
    "padded",
    "play",
    "random_outcomes",
    "regret",
    "replay",
    "rivals",
    "save",
    "simulate",
    "single_shot",
    "solve",
    "tune",
    "worst_case",
]
