"""Sequence mixers to compare with `RegressionMemory`. Each gives `(outputs, state)`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax import nn
from jaxminimax.scans import scan


class Rival(eqx.Module):
    """The parameters of a `RegressionMemory`, with another rule for each head."""

    parts: nn.RegressionMemory

    def __init__(self, features: int, heads: int, *, key: Array) -> None:
        self.parts = nn.RegressionMemory(features, heads, key=key)

    def head(self, keys: Array, values: Array, queries: Array, *logits: Array) -> Array:
        raise NotImplementedError

    def __call__(self, x: Array) -> tuple[Array, None]:
        parts = self.parts
        rows = [(x @ p.T).reshape(len(x), parts.heads, -1) for p in parts.projections]
        logits = [x @ g.T + b[None] for g, b in zip(parts.gates, parts.gate_biases, strict=True)]
        answers = jax.vmap(self.head, 1, 1)(*rows, *logits)
        return answers.reshape(x.shape) @ parts.readout.T, None


class GatedDelta(Rival):
    """The map decays, then takes a gradient step on the row. Keys and queries have length 1."""

    def head(self, keys: Array, values: Array, queries: Array, *logits: Array) -> Array:
        def step(w: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
            key, value, query, rate, kept = row
            w = kept * w
            w = w + jnp.outer(rate * key, value - key @ w)
            return w, query @ w

        gates = jax.nn.sigmoid(logits[0] + 4), jax.nn.sigmoid(-logits[1] - 3)
        rows = self.scaled(keys, values, queries)
        return scan(step, jnp.zeros((keys.shape[1],) * 2), (*rows, *gates))[1]

    def scaled(self, keys: Array, values: Array, queries: Array) -> tuple[Array, ...]:
        return keys / _length(keys), values, queries / _length(queries)


class LinearDelta(GatedDelta):
    """The same, but a value is scaled with its key, which keeps a linear relation linear."""

    def scaled(self, keys: Array, values: Array, queries: Array) -> tuple[Array, ...]:
        return keys / _length(keys), values / _length(keys), queries


class Forgetting(Rival):
    """Exact ridge regression on the rows so far, whose weights decay by a gate."""

    def head(self, keys: Array, values: Array, queries: Array, *logits: Array) -> Array:
        def step(sums: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
            key, both, weight, kept = row
            sums = kept * sums + jnp.outer(weight * key, both)
            return sums, sums

        width = keys.shape[1]
        weights = 256 * jax.nn.sigmoid(logits[0]) / (1 + jnp.sum(keys**2, 1))
        rows = keys, jnp.hstack([keys, values]), weights, jax.nn.sigmoid(-logits[1] - 3)
        grams, products = jnp.split(scan(step, jnp.zeros((width, 2 * width)), rows)[1], 2, axis=2)
        solved = jnp.linalg.solve(grams + jnp.eye(width)[None], queries[..., None])
        return jnp.sum(solved * products, 1)


def _length(rows: Array) -> Array:
    return jnp.sqrt(jnp.sum(rows**2, 1, keepdims=True) + 1e-6)
