"""The comparator's own Kalman filter, as a learner."""

from typing import Any

import equinox as eqx
from jaxtyping import Array

from jaxminimax.games.arrays import Numbers
from jaxminimax.games.contract import Learner, Strategy
from jaxminimax.games.records import State, in_dtype_of
from jaxminimax.games.rollout import next_row
from jaxminimax.games.status import poison
from jaxminimax.games.tracking.description import Description
from jaxminimax.games.tracking.forms import Bounded, Innovations, Smooth, StateSpace
from jaxminimax.games.verbs import solve


def kalman_learner(game: Description) -> Learner:
    """With zero ends it starts from zero, and takes no account of the end."""
    if not isinstance(game.penalty, Smooth | StateSpace):
        raise TypeError("a Kalman filter needs a model: the penalty must be Smooth or StateSpace")
    zero_ends = isinstance(game.penalty, Smooth) and game.penalty.ends == "zero"
    # Where the domain bounds the filter's own errors, the minimax strategy is the filter.
    domain = Bounded(0) if zero_ends else Innovations(game.lam * 0 + 1)
    strategy = solve(eqx.tree_at(lambda game: game.domain, game, domain))
    return InnerFilter(strategy) if zero_ends else strategy


class InnerFilter(eqx.Module):
    """The Kalman filter that a fixed-horizon tracking strategy runs within itself."""

    strategy: Strategy

    def init(self, y: Numbers) -> State:
        return self.strategy.init(y)

    def predict(self, state: State, x: Any = None) -> Array:
        (rules,) = in_dtype_of(state, self.strategy.rules)
        row, status = next_row(rules, state, x)
        # A preview takes the outcome to be zero, so its innovation is minus the prediction.
        return poison(-rules.preview(row, state.memory).innovation, status)

    def update(self, state: State, y: Numbers, x: Any = None) -> State:
        return self.strategy.update(state, y, x)
