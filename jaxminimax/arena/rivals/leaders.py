"""Rivals that predict with the comparator that is best so far."""

from jaxminimax.arena.rivals.averages import Average
from jaxminimax.arena.rivals.setting import expect
from jaxminimax.games.contract import Game, Learner
from jaxminimax.games.tracking import Tracking


def follow_the_leader(game: Game) -> Learner:
    """Predicts as the game's best comparator on the rounds so far would.

    That is the mean on a simplex or a ball, least squares with the game's ridge in regression,
    and `kalman_filter` in tracking.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Simplex(horizon=3, dim=2)
        >>> learner = jm.rivals.follow_the_leader(game)
        >>> jm.simulate(game, learner, jm.replay([0, 1, 1])).predictions.tolist()
        [[0.5, 0.5], [1.0, 0.0], [0.5, 0.5]]
    """
    expect(game, Game, "follow_the_leader")
    leader = game.leader()
    return Average(game, None) if leader is None else leader


def kalman_filter(game: Tracking) -> Learner:
    """The Kalman filter of the model behind a `Smooth` or `StateSpace` penalty.

    With zero ends it starts from zero, and takes no account of the end.
    """
    expect(game, Tracking, "kalman_filter")
    return game.leader()
