"""Games of choosing among predictors as the rounds go by: given experts, or strategies."""

from jaxminimax.games.mixing.experts import Experts
from jaxminimax.games.mixing.mixture import Mixture, mix

__all__ = ["Experts", "Mixture", "mix"]
