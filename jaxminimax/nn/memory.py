"""A sequence mixer whose memory is a regression with drifting coefficients."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.games.algebra import dot
from jaxminimax.games.arrays import as_array, check_count, float_dtype
from jaxminimax.games.blocks import Posterior, Rows, filter_blocks
from jaxminimax.games.status import Status, first_fault
from jaxminimax.games.trees import cast
from jaxminimax.nn.sequence import checked, like_input, resumed
from jaxminimax.streams import as_flags

NON_FINITE_INPUT = Status.define(
    "NON_FINITE_INPUT",
    90,
    "an input, weight or state of the memory is NaN, infinite or too large for its dtype. Only "
    "rows that mask leaves out may hold such values",
)

# These keep the covariance far enough from singular for float32, at any length.
MOST_WEIGHT = 256.0
LEAST_DECAY, MOST_DECAY = 1e-5, 8.0


class MemoryState(NamedTuple):
    """Each head's map from keys to values, its covariance, and the last call's status."""

    coefficients: Float[Array, "heads width width"]
    covariance: Float[Array, "heads width width"]
    status: Int[Array, ""]


class RegressionMemory(eqx.Module):
    """Regresses values on keys, and answers each row's query from the rows up to its own.

    Each head projects row t to a key k, a value v and a query q, and to two gates: a weight u, and
    the share a of its map that survives. It answers q'W_t, from the path W_0 to W_t that minimises

        |W_0|^2 + sum_s |W_s - a_s W_{s-1}|^2 / (1 - a_s^2) + sum_s u_s |k_s'W_s - v_s|^2

    That is a Kalman filter's estimate, and it carries no regret guarantee. A row costs
    O(features^2) for the projections, and O(width^2 + block^2) for each head.

    Args:
        features: The width of the input and of the output.
        heads: The number of regressions. It must divide `features`, to give each head's width.
        block: The number of rows taken at once. It changes only speed and rounding. Up to 8 runs
            in a CPU kernel; a larger one takes fewer sequential steps.
        key: For the starting weights.

    Example:
        >>> memory = RegressionMemory(8, heads=2, key=jax.random.key(0))
        >>> outputs, state = memory(jnp.ones((5, 8)))
        >>> outputs.shape, state.coefficients.shape
        ((5, 8), (2, 4, 4))
    """

    # Keys, values and queries, then the gates for weight and drift.
    projections: Float[Array, "3 features features"]
    gates: Float[Array, "2 heads features"]
    gate_biases: Float[Array, "2 heads"]
    readout: Float[Array, "features features"]
    features: int = eqx.field(static=True)
    heads: int = eqx.field(static=True)
    block: int = eqx.field(static=True)

    def __init__(self, features: int, heads: int, *, block: int = 8, key: Array) -> None:
        self.features = check_count("features", features, 1)
        self.heads, self.block = check_count("heads", heads, 1), check_count("block", block, 1)
        if features % heads:
            raise ValueError(f"heads must divide features, got {heads} heads and {features}")
        matrices = jax.random.normal(key, (4, features, features)) / features**0.5
        self.projections, self.readout = matrices[:3], matrices[3]
        self.gates = jnp.zeros((2, heads, features), matrices.dtype)
        # The heads begin with different memories: their maps fade over 50 to 1,000 rows.
        biases = np.full(heads, -4.0), np.linspace(-6, -9, heads)
        self.gate_biases = jnp.asarray(np.stack(biases), matrices.dtype)

    def __call__(
        self,
        x: Float[ArrayLike, "T features"],
        state: MemoryState | None = None,
        *,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        key: Array | None = None,
    ) -> tuple[Float[Array, "T features"], MemoryState]:
        """The outputs, in the dtype of `x`, and the last state.

        Args:
            x: The sequence.
            state: From an earlier call, to go on where that stopped.
            mask: `(T,)`, false on padding. Time stands still there, and the output is zero.
            reset: `(T,)`, true on each row that begins a new sequence.
            key: Ignored.
        """
        x = as_array(x)
        if x.ndim != 2 or x.shape[1] != self.features:
            raise ValueError(
                f"x must be (T, {self.features}), got shape {x.shape}. Use jax.vmap for a batch"
            )
        flags = as_flags("mask", mask, len(x)), as_flags("reset", reset, len(x))
        return checked(*_apply(self, x, state, *flags))


@jax.jit
def _apply(
    layer: RegressionMemory,
    given: Array,
    state: MemoryState | None,
    mask: Array | None,
    reset: Array | None,
) -> tuple[Array, MemoryState]:
    x = given.astype(float_dtype(given.dtype))
    layer, shape = cast(layer, x.dtype), (layer.heads, layer.features // layer.heads)
    identity = jnp.tile(jnp.eye(shape[1], dtype=x.dtype), (layer.heads, 1, 1))
    state = resumed(state, MemoryState(jnp.zeros_like(identity), identity, jnp.int32(0)))
    seen = jnp.ones((len(x), 1), bool) if mask is None else mask[:, None]
    reset = jnp.zeros(len(x), bool) if reset is None else reset

    x = jnp.where(seen, x, 0)
    keys, values, queries = (dot(x, p.T).reshape(len(x), *shape) for p in layer.projections)
    weights, decay = _gates(layer, x, keys)
    weights, decay = jnp.where(seen, weights, 0), jnp.where(seen, decay, 0)
    # The noise restores just the variance that decay removes, so the covariance stays below I.
    noise = jnp.where(reset[:, None], 1, -jnp.expm1(-2 * decay))[..., None]

    def head(start: Posterior, *columns: Array) -> tuple[Posterior, Array]:
        end, filtered = filter_blocks(start, Rows(*columns, resets=reset), layer.block)
        return end, filtered.answers

    start = Posterior(state.coefficients, state.covariance)
    end, answers = jax.vmap(head, (0, *[1] * 6), (0, 1))(
        start, keys, values, queries, weights, noise, decay
    )
    outputs = like_input(dot(answers.reshape(x.shape), layer.readout.T), given)
    status = first_fault((jnp.isfinite(outputs), NON_FINITE_INPUT))
    return outputs, MemoryState(*end, status)


def _gates(layer: RegressionMemory, x: Array, keys: Array) -> tuple[Array, Array]:
    """Each row's weight and decay, for each head."""
    logits = dot(x, jnp.moveaxis(layer.gates, 2, 0)) + layer.gate_biases[None]
    lengths = jnp.sum(keys**2, 2)
    # A long key loses weight. Normalising it would bend a linear relation with its value.
    weights = MOST_WEIGHT * jax.nn.sigmoid(logits[:, 0]) / (1 + lengths)
    decay = LEAST_DECAY + MOST_DECAY * jax.nn.sigmoid(logits[:, 1])
    # A bad row spoils its key too, and so what follows. Its gates must not spoil its whole block.
    return jnp.where(jnp.isfinite(lengths + weights), weights, 1), jnp.nan_to_num(decay)
