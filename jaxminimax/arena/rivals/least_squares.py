"""Rivals for regression that refit least squares each round, in O(d^2)."""

from jaxtyping import Array, ArrayLike

from jaxminimax.arena.rivals.setting import LinearGame, expect, parameter
from jaxminimax.games.contract import Learner
from jaxminimax.games.regression.faults import BAD_RIDGE
from jaxminimax.games.regression.leader import LeastSquares


def online_ridge(game: LinearGame, ridge: ArrayLike = 1.0) -> Learner:
    """Predicts with the ridge fit to the rounds so far. At 0, the least-squares fit of least norm.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Regression([[1.0], [1.0]])
        >>> jm.simulate(game, jm.rivals.online_ridge(game), jm.replay([1, 1])).predictions.tolist()
        [0.0, 0.5]
    """
    expect(game, LinearGame, "online_ridge")
    return LeastSquares(game.comparators(), _ridge(ridge), looks_ahead=False)


def vovk_azoury_warmuth(game: LinearGame, ridge: ArrayLike = 1.0) -> Learner:
    """Online ridge that also fits the coming round, as if its label were the offset."""
    expect(game, LinearGame, "vovk_azoury_warmuth")
    return LeastSquares(game.comparators(), _ridge(ridge), looks_ahead=True)


def _ridge(ridge: ArrayLike) -> Array:
    return parameter("ridge", ridge, BAD_RIDGE)
