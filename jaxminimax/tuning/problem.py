"""What is minimised: an objective, summed over the series that share one game."""

from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.arrays import float_dtype
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.records import Result
from jaxminimax.games.status import Status
from jaxminimax.games.trees import cast
from jaxminimax.games.verbs import play, solve
from jaxminimax.scans import time_first

BAD_OBJECTIVE = Status.define(
    "BAD_OBJECTIVE",
    60,
    "the objective to tune is NaN or infinite, or too large for its dtype",
)

Objective = Literal["loss", "bound", "regret"] | Callable[[Strategy, Result, Array], Array]

OBJECTIVES: dict[str, Callable[[Strategy, Result, Array], Array]] = {
    "loss": lambda strategy, result, y: result.loss,
    "bound": lambda strategy, result, y: result.comparator_loss + result.certificate.guarantee,
    "regret": lambda strategy, result, y: result.regret,
}


class Problem(eqx.Module):
    """A starting game and its data.

    Attributes:
        game: Where tuning starts.
        y: The outcomes, time first, with the series on the second axis if `batched`.
        x: What is revealed before each round, likewise.
        objective: A key of `OBJECTIVES`, or the user's function.
        batched: Whether several series share the game.
    """

    game: Game
    y: Array
    x: Array | None
    objective: Any = eqx.field(static=True)
    batched: bool = eqx.field(static=True)

    def starting_from(self, game: Game) -> "Problem":
        return Problem(game, self.y, self.x, self.objective, self.batched)

    def prepared(self) -> tuple["Problem", Float[Array, ""]]:
        """The problem in one dtype, and the unit that its outcomes were divided by.

        Tracking is linear in the outcomes, so their unit cannot matter, except that squares of
        very large or small ones leave the dtype's range. A power of two rounds nothing.
        """
        dtype = float_dtype(self.y.dtype)
        game, y, x = lax.stop_gradient(cast((self.game, self.y, self.x), dtype))
        unit = jnp.ones((), dtype)
        if game.is_scale_free and not callable(self.objective):
            y = y.astype(dtype)
            largest = jnp.max(jnp.where(jnp.isfinite(y), jnp.abs(y), 0))
            unit = _power_of_two_near(largest)
            y = y / unit
        return Problem(game, time_first(y), x, self.objective, self.batched), unit

    def score(self, game: Game) -> tuple[Float[Array, ""], Int[Array, ""]]:
        """The objective with `game` in the start's place, and the `Status` of playing it."""
        strategy = solve(game)
        objective: Any = self.objective if callable(self.objective) else OBJECTIVES[self.objective]

        def one_series(y: Array, x: Array | None) -> tuple[Array, Array]:
            result = play(strategy, y, x)
            value = jnp.asarray(objective(strategy, result, y), result.loss.dtype)
            if value.ndim:
                raise ValueError(f"the objective must give a scalar, got shape {value.shape}")
            return value, result.state.status  # `result.status` would compute the certificate.

        if not self.batched:
            return one_series(self.y, self.x)
        values, statuses = jax.vmap(one_series, 1)(self.y, self.x)
        return jnp.sum(values), jnp.max(statuses)


def _power_of_two_near(size: Array) -> Array:
    """Keeps the exponent's bits alone. The limits leave the reciprocal an ordinary number."""
    info = jnp.finfo(size.dtype)
    bits = lax.bitcast_convert_type(jnp.clip(size, info.tiny, 1 / info.tiny), f"int{info.bits}")
    return lax.bitcast_convert_type(bits >> info.nmant << info.nmant, size.dtype)
