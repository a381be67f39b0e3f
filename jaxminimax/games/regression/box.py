"""Whether predictions can leave the box, which decides if the strategy is minimax."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.regression.design import in_blocks
from jaxminimax.games.single_shot import squared_ratio, within_ball
from jaxminimax.scans import dot

if TYPE_CHECKING:
    from jaxminimax.games.regression.fixed import Row

# The T x T matrix of one label's effect on another round is formed this many rows at a time.
_BLOCK = 64


def _block_reach(rounds: "Row", g: Array, index: Array) -> Array:
    """The reach of the rounds in block `index`, whose gains are `g`."""
    earlier = jnp.arange(len(rounds.z))[None, :] < (index * _BLOCK + jnp.arange(_BLOCK))[:, None]
    effects = jnp.where(earlier, jnp.abs(dot(g, rounds.z.T)), 0)
    return dot(effects, rounds.weight * rounds.bound)


@jax.jit
def reach(rounds: "Row") -> Float[Array, " T"]:
    """The largest move that legal labels can cause in each round. O(T^2 d) time, O(T d) memory."""
    g = in_blocks(rounds.g, _BLOCK)
    one_block = jax.checkpoint(lambda block: _block_reach(rounds, *block))
    return lax.map(one_block, (g, jnp.arange(len(g)))).reshape(-1)[: len(rounds.g)]


def stays_in_box(rounds: "Row") -> Bool[Array, ""]:
    """Whether every scored round's reach is within its bound. It stops at the first that is not."""
    rounds = lax.stop_gradient(rounds)
    g, bound, weight = (in_blocks(a, _BLOCK) for a in (rounds.g, rounds.bound, rounds.weight))

    def test(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index = carry[0] - 1
        ratios = jax.vmap(squared_ratio)(_block_reach(rounds, g[index], index), bound[index])
        return index, jnp.all(within_ball(ratios) | (weight[index] == 0))

    # From the last block, since the reach tends to grow with the rounds.
    start = jnp.array(len(g)), jnp.array(True)
    return lax.while_loop(lambda carry: (carry[0] > 0) & carry[1], test, start)[1]
