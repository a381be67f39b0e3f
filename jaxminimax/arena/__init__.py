"""Any learner against any adversary, with the game's own strategy as the referee."""

from jaxminimax.arena import rivals
from jaxminimax.arena.adversaries import greedy, maximin, random_outcomes, replay
from jaxminimax.arena.bounds import Bracket, bracket
from jaxminimax.arena.padding import Padded, padded
from jaxminimax.arena.protocol import Adversary, Opening, Turn
from jaxminimax.arena.search import worst_case
from jaxminimax.arena.simulation import Simulation, simulate

__all__ = [
    "Adversary",
    "Bracket",
    "Opening",
    "Padded",
    "Simulation",
    "Turn",
    "bracket",
    "greedy",
    "maximin",
    "padded",
    "random_outcomes",
    "replay",
    "rivals",
    "simulate",
    "worst_case",
]
