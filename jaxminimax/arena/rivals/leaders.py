"""Rivals that predict with the comparator that is best so far."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, ArrayLike

from jaxminimax.arena.rivals.averages import Average
from jaxminimax.arena.rivals.least_squares import online_ridge
from jaxminimax.arena.rivals.setting import expect
from jaxminimax.games.contract import Game, Learner, in_dtype_of
from jaxminimax.games.records import State
from jaxminimax.games.regression import Regression
from jaxminimax.games.status import poison
from jaxminimax.games.tracking import Bounded, Innovations, Smooth, StateSpace, Tracking
from jaxminimax.games.verbs import solve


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
    if isinstance(game, Tracking):
        return kalman_filter(game)
    return online_ridge(game, game.ridge) if isinstance(game, Regression) else Average(game, None)


def kalman_filter(game: Tracking) -> Learner:
    """The Kalman filter of the model behind a `Smooth` or `StateSpace` penalty.

    With zero ends it starts from zero, and takes no account of the end.
    """
    expect(game, Tracking, "kalman_filter")
    if not isinstance(game.penalty, Smooth | StateSpace):
        raise TypeError("a Kalman filter needs a model: the penalty must be Smooth or StateSpace")
    zero_ends = isinstance(game.penalty, Smooth) and game.penalty.ends == "zero"
    # Where the domain bounds the filter's own errors, the minimax strategy is the filter.
    domain = Bounded(0) if zero_ends else Innovations(game.lam * 0 + 1)
    strategy = solve(eqx.tree_at(lambda game: game.domain, game, domain))
    return InnerFilter(strategy) if zero_ends else strategy


class InnerFilter(eqx.Module):
    """The Kalman filter that a fixed-horizon tracking strategy runs within itself."""

    strategy: Any

    def init(self, y: ArrayLike) -> State:
        return self.strategy.init(y)

    def predict(self, state: State, x: Any = None) -> Array:
        (strategy,) = in_dtype_of(state, self.strategy)
        # A preview takes the outcome to be zero, so its innovation is minus the prediction.
        return poison(-strategy.preview(state)[1].innovation, strategy.next_status(state, x))

    def update(self, state: State, y: ArrayLike, x: Any = None) -> State:
        return self.strategy.update(state, y, x)
