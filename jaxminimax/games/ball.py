"""Predicting a point of a ball or an ellipsoid, under a weighted square loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import squared_norm
from jaxminimax.games.arrays import Numbers, as_float, check_count, is_positive
from jaxminimax.games.comparators import Comparators, WeightedComparators, largest_stretch
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.matrices import (
    as_square,
    gram_spectrum,
    inverse_root,
    is_invertible,
    is_positive_definite,
    spectral_product,
    times,
    with_full_weight,
)
from jaxminimax.games.means import alphas, mean_path, round_numbers, surprise
from jaxminimax.games.records import Entry, State
from jaxminimax.games.rules import Domain, Law, Rules
from jaxminimax.games.single_shot import into_ball, sphere_law, within_ball
from jaxminimax.games.status import BAD_WEIGHT, Status, first_fault
from jaxminimax.scans import Total, sweep

BAD_ELLIPSOID = Status.define(
    "BAD_ELLIPSOID",
    21,
    "the ellipsoid's centre must be finite, and its axes finite and invertible",
)
BAD_RADIUS = Status.define("BAD_RADIUS", 23, "radius must be finite and positive")


class Ball(Game):
    """Predict a point of a ball or an ellipsoid, against the best fixed point in hindsight.

    A round costs `(a - y)' inv(weight) (a - y)`. Outcomes are `centre + radius * axes @ u` with
    `|u| <= 1`, which is the unit ball by default. The strategy is minimax for every weight.
    A round takes O(dim) time, or O(dim^2) with a weight or axes.

    Args:
        horizon: The number of rounds, T.
        dim: The length of an outcome.
        weight: A positive definite `(dim, dim)` matrix, or its diagonal. The identity by default.
        radius: A positive scalar.
        centre: A point of shape `(dim,)`, or a scalar for all coordinates.
        axes: An invertible `(dim, dim)` matrix, or its diagonal. The identity by default.

    Example:
        >>> import jaxminimax as jm
        >>> strategy = jm.solve(jm.Ball(horizon=2, dim=2))
        >>> result = jm.play(strategy, [[1.0, 0.0], [0.0, -1.0]])
        >>> result.predictions.tolist()
        [[0.0, 0.0], [0.5, 0.0]]
        >>> round(result.regret.item(), 6), strategy.value.item()
        (1.25, 1.25)
    """

    horizon: int = eqx.field(static=True)
    dim: int = eqx.field(static=True)
    weight: Float[Array, "d d"] | None
    radius: Float[Array, ""]
    centre: Float[Array, "..."]
    axes: Float[Array, "d d"] | None

    def __init__(
        self,
        horizon: int,
        dim: int,
        weight: Numbers | None = None,
        *,
        radius: Numbers = 1.0,
        centre: Numbers = 0.0,
        axes: Numbers | None = None,
    ) -> None:
        self.horizon = check_count("horizon", horizon, 1)
        self.dim = check_count("dim", dim, 1)
        self.weight = None if weight is None else as_square("weight", weight, self.dim)
        self.axes = None if axes is None else as_square("axes", axes, self.dim)
        self.radius, self.centre = as_float(radius), as_float(centre)
        if self.radius.ndim:
            raise ValueError(f"radius must be a scalar, got shape {self.radius.shape}; see axes")
        if self.centre.shape not in ((), (dim,)):
            raise ValueError(f"centre must have shape ({dim},), got {self.centre.shape}")

    @property
    def outcome_shape(self) -> tuple[int]:
        return (self.dim,)

    def check(self) -> Int[Array, ""]:
        return first_fault(
            (self.weight is None or is_positive_definite(self.weight), BAD_WEIGHT),
            (is_positive(self.radius), BAD_RADIUS),
            (jnp.isfinite(self.centre), BAD_ELLIPSOID),
            (self.axes is None or is_invertible(self.axes), BAD_ELLIPSOID),
        )

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        return self.sweep_first(status, None)

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""] | None) -> Strategy:
        frame = _frame(self)
        alpha = alphas(self.horizon, frame.top.dtype, rounds)

        # With M = inv(W) scaled to a top eigenvalue of 1, lambda_max(A_t) is alpha_t, and the
        # published step is inv(A_{t-1}) = inv(A_t) - inv(M + alpha_t I). For each eigenvalue m,
        # future_t = m / A_t - t turns that difference into a sum of positive terms.
        def step(future: Total, alpha: Array) -> tuple[Total, tuple[Array, Array]]:
            term = alpha / (frame.spectrum + alpha)
            slope = -term / (frame.spectrum + alpha)
            return future.plus(jnp.stack([term, slope])), (future.value[0], future.value[1])

        last = Total.of(jnp.zeros_like(frame.spectrum, shape=(2, len(frame.spectrum))))
        futures = sweep(step, last, alpha, reverse=True)[1]
        rows = _Row(round_numbers(self.horizon, alpha.dtype), alpha, *futures)
        rules = BallRules(rows, frame, _Ellipsoid(self.centre, self.radius, self.axes))
        return Strategy(self, frame.top * jnp.sum(alpha), status, rules)

    def best_predictions(self, y: Array, x: Any) -> Array:
        return mean_path(y)

    def coefficients(self, rules: "BallRules") -> "BallCoefficients":
        return BallCoefficients(rules, self.dim)

    def is_exact(self, rules: "BallRules") -> Bool[Array, ""]:
        return jnp.array(True)

    def comparators(self) -> Comparators:
        root = None if self.weight is None else inverse_root(self.weight)
        top = largest_stretch(root if self.axes is None else times(root, self.axes))
        return _Points(root, top * self.radius**2, _Ellipsoid(self.centre, self.radius, self.axes))

    def spelled_out(self) -> Any:
        return with_full_weight(self)


class _Ellipsoid(NamedTuple):
    centre: Array
    radius: Float[Array, ""]
    axes: Array | None

    def at(self, u: Array) -> Array:
        """The point that a point of the unit ball stands for."""
        return self.centre + self.radius * times(self.axes, u)


class _Points(WeightedComparators):
    ellipsoid: _Ellipsoid

    def centre(self, zero: Array) -> Array:
        return zero + self.ellipsoid.centre.astype(zero.dtype)

    def start(self, zero: Array) -> Array:
        return zero

    def predict(self, theta: Array, t: Array, x: Any) -> Array:
        return self.ellipsoid.at(theta)

    def project(self, theta: Array) -> Array:
        return into_ball(theta)


class _Frame(NamedTuple):
    """Coordinates in which the domain is the unit ball, and the loss is `top * diag(spectrum)`.

    For a round ball with no weight the matrices are None, and the spectrum is a single 1.
    """

    top: Float[Array, ""]
    spectrum: Array
    ties: Array | None = None
    basis: Array | None = None
    inward: Array | None = None
    outward: Array | None = None


def _frame(game: Ball) -> _Frame:
    if game.weight is None and game.axes is None:
        return _Frame(game.radius**2, jnp.ones_like(game.radius, shape=1))
    root = None if game.weight is None else inverse_root(game.weight)
    values, basis, ties = gram_spectrum(root if game.axes is None else times(root, game.axes))
    inward = basis.T if game.axes is None else jnp.linalg.solve(game.axes.T, basis).T
    top = jnp.max(values)
    outward = times(game.axes, basis)
    return _Frame(top * game.radius**2, values / top, ties / top, basis, inward, outward)


class _Row(NamedTuple):
    t: Array
    alpha: Array
    future: Array
    future_slope: Array


def _metric(row: _Row, m: Array) -> Array:
    return m


def _curvature(row: _Row, m: Array) -> Array:
    """The eigenvalues of A_t."""
    return m / (row.t + row.future)


def _shortfall(row: _Row, m: Array) -> Array:
    """The eigenvalues of `M / t - A_t`."""
    return _curvature(row, m) * row.future / row.t


def _gain(row: _Row, m: Array) -> Array:
    """The eigenvalues of `inv(M + alpha_t I - A_t) A_t`, written with no difference."""
    return m / ((m + row.alpha) * (row.t - 1 + row.future) + row.alpha)


class BallCoefficients(eqx.Module):
    """The papers' objects, for `u = inv(axes) (y - centre) / radius`. Matrices take O(T d^2)."""

    rules: "BallRules"
    dim: int = eqx.field(static=True)

    @property
    def alpha(self) -> Float[Array, " T"]:
        """alpha_t, at index `t - 1`."""
        return self.rules.rounds.alpha

    @property
    def lam(self) -> Float[Array, " T"]:
        """The largest eigenvalue of A_t. The value is their sum."""
        return self.rules.frame.top * self.alpha

    @property
    @jax.jit
    def A(self) -> Float[Array, "T d d"]:
        """A_t, the curvature of the value to go in the sum of the outcomes."""
        return self.rules.frame.top * self._matrices(_curvature)

    @property
    @jax.jit
    def gain(self) -> Float[Array, "T d d"]:
        """The matrix that turns the sum of the outcomes before round `t` into its move."""
        return self._matrices(_gain)

    def _matrices(self, function: Callable[[_Row, Array], Array]) -> Array:
        rules, basis = self.rules, self.rules.frame.basis
        vectors = jnp.eye(self.dim, dtype=self.alpha.dtype) if basis is None else basis

        def matrix(row: _Row) -> Array:
            return jax.vmap(lambda v: times(basis, rules.apply(function, row, v)))(vectors)

        return jax.vmap(matrix)(rules.rounds)


class BallRules(Rules[_Row]):
    """The solution of a `Ball` game. Its memory is the sum of the outcomes, in `frame`."""

    is_linear = True

    rounds: _Row
    frame: _Frame
    ellipsoid: _Ellipsoid

    def apply(self, function: Callable[[_Row, Array], Array], row: _Row, vector: Array) -> Array:
        """Multiplies by the matrix whose eigenvalues are `function(row, spectrum)`."""
        spectrum = self.frame.spectrum
        values, slopes = jax.jvp(
            lambda m, future: function(row._replace(future=future), m),
            (spectrum, row.future),
            (jnp.ones_like(spectrum), row.future_slope),
        )
        return spectral_product(values, slopes, self.frame.ties, vector)

    def start(self, zero: Array) -> Total:
        return Total.of(zero)

    def step(self, row: _Row, memory: Total, y: Array) -> tuple[Total, Array]:
        return memory.plus(self._inward(y - self.ellipsoid.centre)), memory.value

    def prediction(self, row: _Row, signals: Array) -> Array:
        return self.outward(self.apply(_gain, row, signals))

    def entry(self, row: _Row, signals: Array, y: Array) -> Entry:
        u, move = self._inward(y - self.ellipsoid.centre), self.apply(_gain, row, signals)
        allowance = self.frame.top * row.alpha
        slack = allowance * squared_norm(u - move) - self._form(_curvature, row, u - move)
        return Entry(
            loss=self._form(_metric, row, u - move),
            comparator_loss=self._form(_metric, row, surprise(row.t, signals, u)),
            term=allowance * squared_norm(u) - slack,
            allowance=allowance,
            squared_scale=squared_norm(u),
            in_domain=within_ball(squared_norm(u)),
            unclipped=within_ball(squared_norm(move)),
        )

    def loss(self, row: _Row, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return self._form(_metric, row, self._inward(prediction - y))

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        def form() -> Array:
            return self._form(_shortfall, self.row(jnp.maximum(state.t - 1, 0)), state.memory.value)

        return self.before_horizon(state, finished, form)

    @property
    def is_robust(self) -> bool:
        return True

    def domain(self, row: _Row, state: State) -> Domain:
        return _Round(self, self.apply(_gain, row, state.memory.value))

    def _form(self, function: Callable[[_Row, Array], Array], row: _Row, vector: Array) -> Array:
        return self.frame.top * jnp.sum(vector * self.apply(function, row, vector))

    def _inward(self, difference: Array) -> Array:
        return times(self.frame.inward, difference) / self.ellipsoid.radius

    def outward(self, u: Array) -> Array:
        """A point of the frame, as an outcome."""
        return self.ellipsoid.centre + self.ellipsoid.radius * times(self.frame.outward, u)


class _Round(NamedTuple):
    """A round's domain, given the strategy's move in the frame."""

    rules: BallRules
    move: Array

    def law(self) -> Law:
        costliest = (jnp.arange(len(self.move)) == len(self.move) - 1).astype(self.move.dtype)
        points, probabilities = sphere_law(self.move, costliest)
        return Law(jax.vmap(self.rules.outward)(points), probabilities)

    def legal(self, u: Array) -> Array:
        return self.rules.ellipsoid.at(into_ball(u))
