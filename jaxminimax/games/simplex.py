"""Forecasting a class, or a probability vector, under a weighted square (Brier) loss."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import dot, squared_norm
from jaxminimax.games.arrays import (
    Numbers,
    as_float,
    check_count,
    float_dtype,
    is_positive,
    optional_float,
)
from jaxminimax.games.comparators import Comparators, WeightedComparators, largest_stretch
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.enclosing import diagonal_centre, enclosing_centre, squared_distances
from jaxminimax.games.matrices import (
    as_square,
    inverse_root,
    is_positive_definite,
    times,
    with_full_weight,
)
from jaxminimax.games.means import alphas, mean_path, round_numbers, surprise
from jaxminimax.games.parametrisations import Parametrisation, simplex_weight
from jaxminimax.games.records import Entry, State
from jaxminimax.games.rules import Domain, Law, Rules
from jaxminimax.games.status import BAD_WEIGHT, Status, first_fault, is_concrete
from jaxminimax.scans import Total

BAD_LABEL = Status.define(
    "BAD_LABEL",
    22,
    "a class label is out of range: labels are whole numbers from 0 to dim - 1",
)

# Up to this many classes, comparing all pairs of entries is faster than sorting them.
_MOST_PAIRED = 16
# Past this many classes, a weight that is given as its diagonal is kept so.
_MOST_DENSE = 16


class Simplex(Game):
    """Predict a point of the probability simplex, against the best fixed point in hindsight.

    A round costs `(a - y)' inv(weight) (a - y)`. An outcome is a probability vector of shape
    `(dim,)`, or a class label from 0 to `dim - 1`. The strategy is minimax for every weight: it
    shrinks the outcomes' mean towards the centre of the smallest ball that holds the simplex.
    A round takes O(dim) time, or O(dim^2) with a full matrix as its weight.

    Args:
        horizon: The number of rounds, T.
        dim: The number of classes, at least 2.
        weight: A positive definite `(dim, dim)` matrix, or its diagonal. The identity by default.

    Example:
        >>> import jaxminimax as jm
        >>> strategy = jm.solve(jm.Simplex(horizon=2, dim=2))
        >>> result = jm.play(strategy, [0, 1])
        >>> result.predictions.tolist()
        [[0.5, 0.5], [0.75, 0.25]]
        >>> round(result.regret.item(), 6), strategy.value.item()
        (0.625, 0.625)
    """

    horizon: int = eqx.field(static=True)
    dim: int = eqx.field(static=True)
    weight: Float[Array, "K *K"] | None

    def __init__(self, horizon: int, dim: int, weight: Numbers | None = None) -> None:
        self.horizon = check_count("horizon", horizon, 1)
        self.dim = check_count("dim", dim, 2)
        given = optional_float(weight)
        if given is None or (self.dim > _MOST_DENSE and given.shape == (self.dim,)):
            self.weight = given
        elif self.dim > _MOST_DENSE and not given.ndim:
            self.weight = as_float((np if is_concrete(given) else jnp).full(self.dim, given))
        else:
            self.weight = as_square("weight", given, self.dim)

    @property
    def outcome_shape(self) -> tuple[int]:
        return (self.dim,)

    def encode(self, y: Array) -> tuple[Array, Int[Array, ""]]:
        if y.ndim:
            return super().encode(y)
        dtype = float_dtype(y.dtype)
        vertex = y.astype(dtype) == jnp.arange(self.dim, dtype=dtype)
        status = first_fault((jnp.any(vertex), BAD_LABEL))
        return jnp.where(status == 0, vertex.astype(dtype), jnp.nan), status

    def check(self) -> Int[Array, ""]:
        weight = self.weight
        if weight is not None and weight.ndim == 1:
            return first_fault((is_positive(weight), BAD_WEIGHT))
        return first_fault((weight is None or is_positive_definite(weight), BAD_WEIGHT))

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        return self.sweep_first(status, None)

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""] | None) -> Strategy:
        if self.weight is None:
            root, centre = None, jnp.full(self.dim, 1 / self.dim, jnp.result_type(float))
            distances = 1 - centre
        elif self.weight.ndim == 1:
            root, centre = jax.lax.rsqrt(self.weight), diagonal_centre(self.weight)
            distances = (1 - 2 * centre) / self.weight + jnp.sum(centre**2 / self.weight)
        else:
            root = inverse_root(self.weight)
            metric = dot(root.T, root)
            centre = enclosing_centre(metric)
            distances = squared_distances(metric, centre)
        alpha = alphas(self.horizon, centre.dtype, rounds)
        rows = _Row(round_numbers(self.horizon, centre.dtype), alpha)
        value = jnp.max(distances) * jnp.sum(alpha)
        return Strategy(self, value, status, SimplexRules(rows, root, centre, distances))

    def best_predictions(self, y: Array, x: Any) -> Array:
        return mean_path(y)

    def coefficients(self, rules: "SimplexRules") -> "SimplexCoefficients":
        radius, aligned = jnp.max(rules.distances), rules.touches(jnp.min(rules.distances))
        return SimplexCoefficients(rules.rounds.alpha, rules.centre, radius, aligned)

    def is_exact(self, rules: "SimplexRules") -> Bool[Array, ""]:
        # Any centre brackets the least squared radius between its mean and its largest distance.
        return rules.touches(jnp.sum(rules.centre * rules.distances))

    def comparators(self) -> Comparators:
        root = None if self.weight is None else inverse_root(self.spelled_out().weight)
        return _Points(root, largest_stretch(root))

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        return simplex_weight

    def spelled_out(self) -> Any:
        return with_full_weight(self)


class _Points(WeightedComparators):
    def centre(self, zero: Array) -> Array:
        return zero + 1 / len(zero)

    def project(self, theta: Array) -> Array:
        return into_simplex(theta)


class _Vertices(NamedTuple):
    """A round's domain, given the strategy's prediction and the centre."""

    move: Array
    centre: Array

    def law(self) -> Law:
        # The move is in the simplex already, unless an earlier outcome was not.
        masses = jnp.maximum(self.move, 0)
        masses = jnp.where(jnp.sum(masses) == 0, self.centre, masses)
        return Law(jnp.eye(len(masses), dtype=masses.dtype), masses / jnp.sum(masses))

    def legal(self, u: Array) -> Array:
        return into_simplex(u)


class SimplexCoefficients(NamedTuple):
    """The move is `a_t = centre + alpha_t sum_{q<t} (y_q - centre)`.

    Attributes:
        alpha: alpha_t, at index `t - 1`.
        centre: The centre of the smallest ball that holds the simplex, in the loss's norm.
        squared_radius: That ball's squared radius. The value is this times the sum of `alpha`.
        aligned: Whether every vertex touches the ball. Then every sequence of labels has the same
            regret, and `value_to_go` is the game's own, where otherwise it is an upper bound.
    """

    alpha: Float[Array, " T"]
    centre: Float[Array, " K"]
    squared_radius: Float[Array, ""]
    aligned: Bool[Array, ""]


class _Row(NamedTuple):
    t: Array
    alpha: Array


class SimplexRules(Rules[_Row]):
    """The solution of a `Simplex` game. Its memory is the sum of the outcomes.

    Attributes:
        root: The matrix that turns the loss into a Euclidean one, or its diagonal, or None.
        centre: The centre of the smallest ball that holds the simplex.
        distances: The squared distance of each vertex from it.
    """

    is_linear = True

    rounds: _Row
    root: Float[Array, "K *K"] | None
    centre: Float[Array, " K"]
    distances: Float[Array, " K"]

    def start(self, zero: Array) -> Total:
        return Total.of(zero)

    def step(self, row: _Row, memory: Total, y: Array) -> tuple[Total, Array]:
        return memory.plus(y), memory.value

    def prediction(self, row: _Row, signals: Array) -> Array:
        # As a mixture, so that rounding cannot make a probability negative.
        return jnp.maximum(1 - (row.t - 1) * row.alpha, 0) * self.centre + row.alpha * signals

    def entry(self, row: _Row, signals: Array, y: Array) -> Entry:
        prediction = self.prediction(row, signals)
        distance, squared_radius = self._squared_norm(y - self.centre), jnp.max(self.distances)
        return Entry(
            loss=self._squared_norm(prediction - y),
            comparator_loss=self._squared_norm(surprise(row.t, signals, y)),
            term=row.alpha * distance,
            allowance=row.alpha * squared_radius,
            squared_scale=distance / squared_radius,
            in_domain=_in_simplex(y),
            unclipped=_in_simplex(prediction),
        )

    def loss(self, row: _Row, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return self._squared_norm(prediction - y)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        def form() -> Array:
            t, alpha = self.row(jnp.maximum(state.t - 1, 0))
            departure = state.memory.value - jnp.where(state.t > 0, t, 0) * self.centre
            return (1 / t - alpha) * self._squared_norm(departure)

        return self.before_horizon(state, finished, form)

    @property
    def is_robust(self) -> bool:
        return True

    def domain(self, row: _Row, state: State) -> Domain:
        return _Vertices(self.prediction(row, state.memory.value), self.centre)

    def _squared_norm(self, vector: Array) -> Array:
        return squared_norm(times(self.root, vector))

    def touches(self, distance: Array) -> Array:
        """Whether a squared distance from the centre reaches the ball's edge."""
        return distance >= jnp.max(self.distances) * (1 - jnp.finfo(distance.dtype).eps ** 0.5)


def _in_simplex(point: Array) -> Bool[Array, ""]:
    tolerance = jnp.finfo(point.dtype).eps ** 0.5
    return jnp.all(point >= -tolerance) & (jnp.abs(jnp.sum(point) - 1) <= tolerance)


def into_simplex(point: Array) -> Array:
    """The nearest point of the simplex: all entries move by one amount, and stop at zero."""
    point = point - jnp.max(point)
    if len(point) <= _MOST_PAIRED:
        above = point[None, :] >= point[:, None]
        sums = jnp.sum(jnp.where(above, point[None, :], 0), axis=1)
        counts = jnp.sum(above.astype(point.dtype), axis=1)
    else:
        sums = jnp.cumsum(jnp.sort(point, descending=True))
        counts = round_numbers(len(point), point.dtype)
    return jnp.maximum(point - jnp.max((sums - 1) / counts), 0)
