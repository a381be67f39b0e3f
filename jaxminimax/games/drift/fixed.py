"""The strategy for a fixed design: tracking's, on the coefficients and the last label."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import dot, outer, squared_norm
from jaxminimax.games.drift.gains import Gains
from jaxminimax.games.drift.stream import Hint
from jaxminimax.games.records import Entry
from jaxminimax.games.recursions import r_step
from jaxminimax.games.tracking.fixed import Filter, FixedRules, Rounds
from jaxminimax.games.tracking.signals import Signals, warmup_surplus
from jaxminimax.scans import sweep


class Weights(NamedTuple):
    """A round's features, gain G, the move's weights on the memory, f, and its loss's weight."""

    features: Float[Array, "*T d"]
    kalman: Float[Array, "*T d"]
    move: Float[Array, "*T d+1"]
    fit: Float[Array, "*T"]
    weight: Float[Array, "*T"]


class Memory(NamedTuple):
    """The filter's coefficients, and the last label."""

    coefficients: Float[Array, "d ..."]
    last: Float[Array, "1 ..."]


class DriftFilter(Filter):
    """O(d) a round for each output."""

    hint: Hint = eqx.field(static=True)

    def sizes(self, rounds: Rounds) -> tuple[int, ...]:
        return rounds.weights.features.shape[-1], 1

    def as_memory(self, *arrays: Array) -> Memory:
        return Memory(*arrays)

    def step(self, weights: Weights, memory: Memory, y: Array) -> tuple[Memory, Signals]:
        w, last = memory
        m = dot(weights.features, w)
        centre = {"zero": jnp.zeros_like(m), "last": last[0], "fit": m}[self.hint]
        move = dot(weights.move[:-1], w) + weights.move[-1] * last[0]
        last = jnp.where(weights.weight > 0, y[None], last)
        after = Memory(w + outer(weights.kalman, y - m), last)
        return after, Signals(centre, move, y - centre, y - m)

    def comparator_term(self, row: Rounds, signals: Signals) -> Float[Array, ""]:
        surplus = jnp.where(row.scored == 0, warmup_surplus(signals, row.c), 0)
        return row.weights.fit * squared_norm(signals.innovation) + surplus


class WeightedRules(FixedRules):
    """Tracking's rules, where each round's c is for a unit of its weight."""

    def allowances(self) -> Float[Array, " T"]:
        return self.rounds.weights.weight * super().allowances()

    def entry(self, row: Rounds, signals: Signals, y: Array) -> Entry:
        entry = super().entry(row, signals, y)
        sums = "loss", "comparator_loss", "term", "allowance"
        return entry._replace(**{name: row.weights.weight * getattr(entry, name) for name in sums})

    def loss(self, row: Rounds, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return row.weights.weight * super().loss(row, memory, prediction, y)


def fixed_rules(
    gains: Gains, unit: Array, weights: Array, bound: Array, hint: Hint, warmup: int
) -> WeightedRules:
    """The backward sweep of the quadratic form Q on `s = (w, last label)`, in O(d^2) a round.

    With innovation e the state becomes `A s + Gamma e`, where `A s = (w, x'w)` and
    `Gamma = (G, 1)`. The domain bounds `e + u's`.
    """

    def backwards(future: Array, given: Any) -> tuple[Array, tuple[Array, Array]]:
        row, weight = given
        observed, x = weight > 0, jnp.pad(row.features, (0, 1))
        last = (jnp.arange(len(x)) == len(x) - 1).astype(x.dtype)
        gamma = jnp.pad(row.kalman, (0, 1), constant_values=1)
        u = {"zero": x, "last": x - last, "fit": 0 * x}[hint]

        def transposed_a(v: Array) -> Array:
            return jnp.concatenate([v[:-1], 0 * v[-1:]]) + outer(x, v[-1])

        form = future / jnp.where(observed, weight, 1)
        pull = jnp.where(observed, dot(form, gamma), 0)
        c = row.keep + dot(gamma, pull)
        past, k = r_step(transposed_a(transposed_a(form).T), transposed_a(pull), c, u)
        return jnp.where(observed, weight * (past + past.T) / 2, future), (c, u + k)

    nothing = jnp.zeros_like(unit, shape=(len(unit) + 1,) * 2)
    _, (c, move) = sweep(backwards, nothing, (gains, weights), reverse=True)
    observed, unit = weights > 0, unit[None]
    scored = (observed & (jnp.cumsum(observed.astype(jnp.int32)) > warmup)).astype(c.dtype)
    move = move * jnp.pad(unit, ((0, 0), (0, 1)), constant_values=1)
    rows = Weights(gains.features * unit, gains.kalman / unit, move, gains.fit, weights)
    rounds = Rounds(c, scored, observed, bound if bound.ndim else None, rows)
    return WeightedRules(rounds, DriftFilter(hint), bound)
