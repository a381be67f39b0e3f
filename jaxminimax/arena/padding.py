"""Games of many horizons in arrays of one length, so that a sweep over them compiles once."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.games.arrays import as_array
from jaxminimax.games.contract import Game, Strategy, status_of
from jaxminimax.games.status import Status, first_fault, poison, raise_if_known
from jaxminimax.games.trees import widest
from jaxminimax.games.verbs import as_game, as_strategy
from jaxminimax.scans.placement import on_auto_axes

BAD_HORIZON = Status.define(
    "BAD_HORIZON", 110, "a padded game's horizon must be from 1 to the longest game's rounds"
)


class Padded(eqx.Module):
    """A solved game that ends before its arrays do. The arena takes it in place of a game.

    Attributes:
        strategy: The shorter game's, for `is_exact` and `maximin`. Its later rounds mean nothing.
        horizon: The number of rounds that are played.
    """

    strategy: Strategy
    horizon: Int[Array, ""]

    @property
    def value(self) -> Float[Array, ""]:
        """The regret that the strategy guarantees in the shorter game."""
        return self.strategy.value


def padded(game: Game | Strategy, horizon: ArrayLike) -> Padded:
    """Solves the game that ends after its first `horizon` rounds, which may be a traced number.

    All horizons then share one program, in a loop or under `jax.vmap`, and each takes the time of
    the longest. `simulate`, `worst_case` and `bracket` take the result as their game.

    Args:
        game: The longest game. In tracking, its penalty is `Smooth` or `StateSpace`.
        horizon: An integer, at most that game's.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Simplex(horizon=100, dim=2)
        >>> jax.vmap(lambda n: jm.padded(game, n).value)(jnp.array([1, 2])).tolist()
        [0.5, 0.625]
    """
    game, horizon = as_game(game), as_array(horizon)
    if not jnp.issubdtype(horizon.dtype, jnp.integer):
        raise TypeError(f"horizon must be an integer, got dtype {horizon.dtype}")
    if horizon.ndim:
        raise ValueError(f"horizon must be a scalar, got shape {horizon.shape}; use jax.vmap")
    solved = _padded(game, status_of(game), horizon)
    raise_if_known(solved.strategy.status)
    return solved


def refereed(game: Game | Strategy | Padded) -> tuple[Strategy, Array | None]:
    """The game's strategy, and the round after which it stops if it is padded."""
    return (game.strategy, game.horizon) if isinstance(game, Padded) else (as_strategy(game), None)


@jax.jit
@on_auto_axes
def _padded(game: Game, status: Array, horizon: Array) -> Padded:
    longest = min(game.horizon or 2**31 - 1, jnp.iinfo(horizon.dtype).max)
    status = first_fault(status, ((horizon >= 1) & (horizon <= longest), BAD_HORIZON))
    game, horizon = poison(widest(game), status), horizon.astype(jnp.int32)
    solved = game.sweep_first(status, horizon)
    return Padded(eqx.tree_at(lambda strategy: strategy.game, solved, game), horizon)
