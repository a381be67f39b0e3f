"""The no-clipping test, which shows that a tracking strategy is minimax.

The move is a weighted sum of the earlier z's. If the sum of |weight| times bound stays within each
round's own bound, the adversary can always centre its law on the prediction, and so force the
whole value from any learner.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxminimax.games.tracking.filtered import KalmanFilter
from jaxminimax.games.tracking.fixed import FixedRules, Rounds
from jaxminimax.games.tracking.kalman import restored_anchor
from jaxminimax.games.tracking.models import Model
from jaxminimax.scans import scan

# How many rounds back the weights are followed. They must have died out well before that.
WINDOW = 4096
_STRIDE = 256  # Rounds between two looks at whether the test has failed already.


def _reach_of(rules: FixedRules, row: Rounds) -> Array:
    """How large a round's z may be. A warm-up round has no bound, which a huge one stands for."""
    huge = jnp.max(rules.bound) * jnp.finfo(row.c.dtype).eps ** -0.5
    return jnp.where(row.scored > 0, rules.radius(row), huge)


def _fits(rules: FixedRules, row: Rounds, move: Array) -> Bool[Array, "..."]:
    """Whether the largest possible `move` is inside the round's domain."""
    slack = 1 + 64 * jnp.finfo(move.dtype).eps
    return (row.scored == 0) | (move <= slack * rules.radius(row))


def never_clips(rules: FixedRules) -> Bool[Array, ""]:
    """The test for any filter. Each coordinate of a vector outcome carries one round's z."""
    rules = lax.stop_gradient(rules)
    if isinstance(rules.filter, KalmanFilter) and len(rules.filter.model.lift) == 1:
        return _scalar_never_clips(rules, rules.filter.model)
    horizon = len(rules.rounds.c)
    width = min(horizon, WINDOW)
    slots = jnp.arange(width, dtype=jnp.int32)

    def one_round(carry: tuple[Array, Any, Array], _: None) -> tuple[Any, None]:
        t, memory, so_far = carry
        row = rules.row(t)
        fresh = slots == t % width
        memory = jax.tree.map(lambda part: jnp.where(fresh[None], 0, part), memory)
        signals = rules.preview(row, memory)
        weights = jnp.abs(signals.move)
        passed = _fits(rules, row, jnp.sum(weights))
        if width < horizon:
            oldest = jnp.sum(jnp.where((slots - t) % width < width // 8, weights, 0))
            passed &= _fits(rules, row, oldest * jnp.finfo(oldest.dtype).eps ** -0.5)
        y = signals.centre + jnp.where(fresh, _reach_of(rules, row), 0)
        return (t + 1, rules.step(row, memory, y)[0], so_far & (passed | (t >= horizon))), None

    def one_stride(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        return scan(one_round, carry, length=min(horizon, _STRIDE))[0]

    memory = rules.start(jnp.zeros_like(rules.rounds.c, shape=width))
    start = jnp.int32(0), memory, jnp.isfinite(rules.rounds.c[0])
    return lax.while_loop(lambda carry: (carry[0] < horizon) & carry[2], one_stride, start)[2]


def _scalar_never_clips(rules: FixedRules, model: Model) -> Bool[Array, ""]:
    """The offset is one number, so its largest size obeys a recursion of its own."""

    def one_round(largest: Array, row: Rounds) -> tuple[Array, Array]:
        kalman, anchor, move, _, round_input = row.weights
        dynamics = model.dynamics(round_input)
        decay = dynamics.transition[0, 0] * (1 - kalman[0] * dynamics.observation[0])
        pushed = jnp.abs(kalman - restored_anchor(model, anchor))[0] * _reach_of(rules, row)
        return jnp.abs(decay) * largest + pushed, _fits(rules, row, jnp.abs(move[0]) * largest)

    return jnp.all(scan(one_round, jnp.zeros_like(rules.rounds.c[0]), rules.rounds)[1])
