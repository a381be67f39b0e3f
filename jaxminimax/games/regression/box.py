"""Whether predictions can leave the box, and how far below the guarantee the value then lies."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxminimax.games.arrays import check_count
from jaxminimax.games.records import State
from jaxminimax.games.regression.design import in_blocks
from jaxminimax.games.single_shot import squared_ratio, within_ball
from jaxminimax.scans import Total, dot, scan, squared_norm

if TYPE_CHECKING:
    from jaxminimax.games.regression.fixed import RegressionStrategy, Row

# The T x T matrix of one label's effect on another round is formed this many rows at a time.
_BLOCK = 64


class Bracket(NamedTuple):
    """`lower <= the game's value <= upper`, where `lower` is a mean with a standard `error`."""

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    error: Float[Array, ""]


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
    return lax.while_loop(lambda carry: (carry[0] > 0) & carry[1], test, (len(g), True))[1]


@jax.jit(static_argnums=(2, 3))
def bracket(
    strategy: "RegressionStrategy", key: PRNGKeyArray, samples: int, shape: tuple[int, ...]
) -> Bracket:
    """Plays the maximin law, against which our regret is always `strategy.value`.

    No learner does better against it than one that predicts the law's mean, and that one gains
    on us only the squared distance from our move to the mean.
    """
    samples, dtype = check_count("samples", samples, 2), strategy.value.dtype

    def gain(key: PRNGKeyArray) -> Array:
        def one_round(carry: tuple[State, Total], _: None) -> tuple[tuple[State, Total], None]:
            state, total = carry
            this, (points, chances) = strategy.next_round(state), strategy.maximin_law(state, None)
            draw = jax.random.uniform(jax.random.fold_in(key, state.t), dtype=dtype)
            y = jnp.where(draw < chances[0], points[0], points[1])
            excess = squared_norm(this.centre + this.move - dot(chances, points))
            return (strategy.step(state, y, None)[0], total.plus(this.weight * excess)), None

        start = strategy.init(jnp.zeros(shape, dtype)), Total.of(jnp.zeros((), dtype))
        return scan(one_round, start, length=strategy.game.horizon)[0][1].value

    gains = jax.vmap(gain)(jax.random.split(key, samples))
    error = jnp.std(gains, ddof=1) / samples**0.5
    return Bracket(strategy.value - jnp.mean(gains), strategy.value, error)
