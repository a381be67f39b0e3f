"""The no-clipping test, which shows that a tracking strategy is minimax.

The lean is a weighted sum of the earlier z's. If the sum of |weight| times bound stays within each
round's own bound, the adversary can always centre its law on the prediction, and so force the
whole value from any learner.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxminimax.scans import scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.fixed import FixedStrategy, Rounds

# How many rounds back the weights are followed. They must have died out well before that.
WINDOW = 4096
_STRIDE = 256  # Rounds between two looks at whether the test has failed already.


def reach_of(strategy: "FixedStrategy", row: "Rounds") -> Array:
    """How large a round's z may be. A warm-up round has no bound, which a huge one stands for."""
    huge = jnp.max(strategy.game.bound) * jnp.finfo(row.c.dtype).eps ** -0.5
    return jnp.where(row.scored > 0, strategy.bound(row), huge)


def fits(strategy: "FixedStrategy", row: "Rounds", lean: Array) -> Bool[Array, "..."]:
    """Whether the largest possible `lean` is inside the round's domain."""
    slack = 1 + 64 * jnp.finfo(lean.dtype).eps
    return (row.scored == 0) | (lean <= slack * strategy.bound(row))


def never_clips(strategy: "FixedStrategy") -> Bool[Array, ""]:
    """The test for any filter. Each coordinate of a vector outcome carries one round's z."""
    strategy = lax.stop_gradient(strategy)
    horizon = len(strategy.rounds.c)
    width = min(horizon, WINDOW)
    slots = jnp.arange(width, dtype=jnp.int32)

    def one_round(carry: tuple[Array, Any, Array], _: None) -> tuple[Any, None]:
        t, memory, so_far = carry
        row = jax.tree.map(lambda column: column[t], strategy.rounds)
        fresh = slots == t % width
        memory = jax.tree.map(lambda part: jnp.where(fresh[None], 0, part), memory)
        signals = strategy.filter(row, memory, strategy.blank_input(memory))[1]
        weights = jnp.abs(signals.lean)
        passed = fits(strategy, row, jnp.sum(weights))
        if width < horizon:
            oldest = jnp.sum(jnp.where((slots - t) % width < width // 8, weights, 0))
            passed &= fits(strategy, row, oldest * jnp.finfo(oldest.dtype).eps ** -0.5)
        y = signals.centre + jnp.where(fresh, reach_of(strategy, row), 0)
        return (t + 1, strategy.filter(row, memory, y)[0], so_far & (passed | (t >= horizon))), None

    def one_stride(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        return scan(one_round, carry, length=min(horizon, _STRIDE))[0]

    memory = strategy.blank_memory(jnp.zeros_like(strategy.value, shape=width))
    start = jnp.int32(0), memory, strategy.status == 0
    return lax.while_loop(lambda carry: (carry[0] < horizon) & carry[2], one_stride, start)[2]
