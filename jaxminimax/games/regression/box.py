"""Whether predictions can leave the box, which decides if the strategy is minimax."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, in_blocks
from jaxminimax.games.regression.fixed import Row
from jaxminimax.games.single_shot import squared_ratio, within_ball
from jaxminimax.scans import Total, scan, while_loop

# The T x T matrix of each label's effect on each move is formed in square tiles of this size.
_TILE = 256


def _tiled(*columns: Array) -> list[Array]:
    return [in_blocks(column, min(len(column), _TILE)) for column in columns]


def _block_reach(z: Array, sizes: Array, g: Array, index: Array) -> Array:
    """The reach in block `index`, whose gains are `g`, of tiled features and label sizes."""
    place = jnp.arange(len(g))

    def add(total: Total, tile: tuple[Array, Array, Array]) -> tuple[Total, None]:
        z, sizes, column = tile

        def part() -> Array:
            earlier = (column < index) | (place[None, :] < place[:, None])
            return dot(jnp.where(earlier, jnp.abs(dot(g, z.T)), 0), sizes)

        return total.plus(lax.cond(column <= index, part, lambda: jnp.zeros_like(sizes))), None

    return scan(add, Total.of(jnp.zeros_like(sizes[0])), (z, sizes, jnp.arange(len(z))))[0].value


@jax.jit
def reach(rounds: Row) -> Float[Array, " T"]:
    """The largest move that legal labels can cause in each round. O(T^2 d) time, O(T d) memory."""
    z, sizes, g = _tiled(rounds.z, rounds.weight * rounds.bound, rounds.g)
    one_block = jax.checkpoint(lambda block: _block_reach(z, sizes, *block))
    return lax.map(one_block, (g, jnp.arange(len(g)))).reshape(-1)[: len(rounds.g)]


def stays_in_box(rounds: Row) -> Bool[Array, ""]:
    """Whether every scored round's reach is within its bound. It stops at the first that is not."""
    rounds = lax.stop_gradient(rounds)
    z, g, bound, weight = _tiled(rounds.z, rounds.g, rounds.bound, rounds.weight)

    def test(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index = carry[0] - 1
        furthest = _block_reach(z, weight * bound, g[index], index)
        ratios = jax.vmap(squared_ratio)(furthest, bound[index])
        return index, jnp.all(within_ball(ratios) | (weight[index] == 0))

    # From the last block, since the reach tends to grow with the rounds.
    start = jnp.array(len(g)), jnp.array(True)
    return while_loop(lambda carry: (carry[0] > 0) & carry[1], test, start)[1]
