"""The fixed-design strategy against labels with `sum h_t |y_t|^2 <= bound^2`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import safe_sqrt
from jaxminimax.games.records import Ledger, State
from jaxminimax.games.regression.fixed import BoxRules, Row
from jaxminimax.games.rules import Domain, Law
from jaxminimax.games.single_shot import BallDomain, squared_ratio, within_ball
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total


class _Budget(NamedTuple):
    """What is left of the budget. The hardest adversary spends nothing until its last chance."""

    ball: BallDomain
    is_last: Array

    def law(self) -> Law:
        return self.ball._replace(radius=jnp.where(self.is_last, self.ball.radius, 0)).law()

    def legal(self, u: Array) -> Array:
        return self.ball.legal(u)


class EllipseRules(BoxRules):
    """The same moves as for the box. The domain bounds the regret itself, so they are minimax.

    The adversary has one budget for the whole game. A round's domain is what is left of it.

    Attributes:
        last: The index of the last round in which a label adds regret, or -1 if there is none.
    """

    last: Int[Array, ""]

    def __init__(self, rounds: Row, *rest: Any) -> None:
        super().__init__(rounds, *rest)
        self.last = jnp.max(jnp.where(rounds.h > 0, jnp.arange(len(rounds.h), dtype=jnp.int32), -1))

    def worst_regret(self) -> Float[Array, ""]:
        return jnp.where(self.last >= 0, self.rounds.bound[0] ** 2, 0)

    def domain(self, row: Row, state: State) -> Domain:
        whole = self.round(row, self.preview(row, state.memory)).domain()
        free, left = row.h <= 0, self.worst_regret() - state.ledger.identity.value
        radius = jnp.where(free, row.bound, safe_sqrt(left / jnp.where(free, 1, row.h)))
        return _Budget(whole._replace(radius=radius), state.t == self.last)

    def adjusted(self, state: State) -> Ledger:
        spent, over = state.ledger.identity, state.t > self.last
        squared_scale = squared_ratio(safe_sqrt(spent.value), self.rounds.bound[0])
        return state.ledger._replace(
            allowance=choose(over, Total.of(self.worst_regret()), spent),
            squared_scale=squared_scale,
            in_domain=within_ball(squared_scale),
            unclipped=jnp.ones_like(state.ledger.unclipped),
        )

    def guarantee(self, state: State) -> Float[Array, ""]:
        return state.ledger.identity.value
