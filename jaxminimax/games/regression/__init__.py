"""Online linear regression, with the features known in advance or revealed round by round."""

from jaxminimax.games.regression.game import Regression

__all__ = ["Regression"]
