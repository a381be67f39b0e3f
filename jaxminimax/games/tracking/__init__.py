"""The time-series game: predict nearly as well as the best smooth path in hindsight."""

from jaxminimax.games.tracking.forms import Banded, Bounded, Innovations, Smooth, StateSpace
from jaxminimax.games.tracking.game import Tracking
from jaxminimax.games.tracking.times import elapsed

__all__ = ["Banded", "Bounded", "Innovations", "Smooth", "StateSpace", "Tracking", "elapsed"]
