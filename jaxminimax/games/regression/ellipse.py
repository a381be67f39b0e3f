"""The fixed-design strategy against labels with `sum h_t |y_t|^2 <= bound^2`."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxminimax.games.arrays import choose
from jaxminimax.games.contract import Law
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.fixed import RegressionStrategy, Row
from jaxminimax.games.regression.rounds import Round
from jaxminimax.games.single_shot import squared_ratio, within_ball
from jaxminimax.scans import Total, safe_sqrt


class EllipseStrategy(RegressionStrategy):
    """The same moves as for the box. The domain bounds the regret itself, so they are minimax.

    The adversary has one budget for the whole game. A round's domain is what is left of it.
    """

    @staticmethod
    def worst_regret(rounds: Row) -> Float[Array, ""]:
        return jnp.where(jnp.any(rounds.h > 0), rounds.bound[0] ** 2, 0)

    def exact(self) -> Bool[Array, ""]:
        return jnp.array(True)

    def next_round(self, state: State) -> Round:
        this = super().next_round(state)
        free = this.h <= 0
        radius = safe_sqrt((self.value - state.ledger.identity.value) / jnp.where(free, 1, this.h))
        return this._replace(bound=jnp.where(free, this.bound, radius))

    def maximin_law(self, state: State, x: Any) -> Law:
        # The adversary gives nothing away until its last chance to spend.
        this = self.next_round(state)
        return this._replace(bound=jnp.where(state.t == self._last(), this.bound, 0)).law()

    def record(self, state: State, memory: Any, entry: Entry, rounds: int, status: Array) -> State:
        state = super().record(state, memory, entry, rounds, status)
        spent, over = state.ledger.identity, state.t > self._last()
        squared_scale = squared_ratio(safe_sqrt(spent.value), self.game.bound)
        ledger = state.ledger._replace(
            allowance=choose(over, Total.of(self.value), spent),
            squared_scale=squared_scale,
            in_domain=within_ball(squared_scale),
            unclipped=jnp.ones_like(state.ledger.unclipped),
        )
        return state._replace(ledger=ledger)

    def guarantee(self, state: State) -> Float[Array, ""]:
        return state.ledger.identity.value

    def _last(self) -> Array:
        """The index of the last round in which a label adds regret."""
        return len(self.rounds.h) - 1 - jnp.argmax(self.rounds.h[::-1] > 0).astype(jnp.int32)
