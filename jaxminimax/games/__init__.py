"""The games, and the contract that they share. A new game is written with these names."""

from jaxminimax.games.records import Entry
from jaxminimax.games.rules import Law, Rules
from jaxminimax.games.single_shot import BallDomain

__all__ = ["BallDomain", "Entry", "Law", "Rules"]
