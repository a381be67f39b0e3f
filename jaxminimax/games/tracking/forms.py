"""The ways to describe a tracking game's penalty and domain, besides dense matrices."""

from typing import Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxminimax.games.arrays import Numbers, as_float, check_count, optional_float
from jaxminimax.games.status import is_concrete
from jaxminimax.games.tracking import parts

# Past these orders, a stiff filter's covariance loses all its digits.
ORDER_LIMIT = 10
FLOAT32_ORDER_LIMIT = 5


def _check_order(order: int) -> int:
    if check_count("order", order, 0) > ORDER_LIMIT:
        raise ValueError(
            f"order must be at most {ORDER_LIMIT}, got {order}: higher ones lose all their digits"
        )
    return int(order)


class Smooth(eqx.Module):
    """A penalty on the path's squared differences of some order.

    Attributes:
        order: 1 penalises changes of level, and 2 changes of slope, as Hodrick-Prescott does.
        ends: "free" lets the path start and end anywhere. "zero" pads it with zeros on both
            sides, as the papers do, which pulls it towards zero.
    """

    order: int = eqx.field(static=True)
    ends: Literal["free", "zero"] = eqx.field(static=True)

    def __init__(self, order: int = 1, ends: Literal["free", "zero"] = "free") -> None:
        if ends not in ("free", "zero"):
            raise ValueError(f"ends must be 'free' or 'zero', got {ends!r}")
        self.order, self.ends = _check_order(order), ends


class StateSpace(eqx.Module):
    """A penalty on the noise that drives a linear model: seasons, damped trends, drifting slopes.

    The path is `observation @ x_t`, where `x_t = transition @ x_{t-1} + w_t`, and the penalty is
    the sum of `w_t' inv(noise) w_t`. A state with no noise follows the model exactly.

    Attributes:
        transition: `(n, n)`.
        observation: `(n,)`, or with a fixed horizon `(T, n)`, such as each round's features.
        noise: `(n,)` variances, or an `(n, n)` covariance.
        start: `(n,)` variances of the state at the first observed round, in the units of `noise`.
            `inf`, the default, leaves a state free. If the first rounds can hardly tell the free
            states apart, only the level and the slope stay free, and the others start vague.

    Example:
        >>> damped_trend = StateSpace([[1, 1], [0, 0.9]], [1, 0], noise=[1, 0.01])
        >>> weekly = StateSpace.trend(damping=0.9) + StateSpace.seasonal(52.18, harmonics=3)
        >>> weekly.noise.tolist()
        [1.0, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01]
    """

    transition: Float[Array, "n n"]
    observation: Float[Array, "*T n"]
    noise: Float[Array, "n *n"]
    start: Float[Array, " n"] | None

    def __init__(
        self,
        transition: Numbers,
        observation: Numbers,
        noise: Numbers,
        start: Numbers | None = None,
    ) -> None:
        self.transition, self.observation = as_float(transition), as_float(observation)
        self.noise, self.start = as_float(noise), optional_float(start)
        shape = self.transition.shape
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ValueError(f"transition must be a square matrix, got shape {shape}")
        n = shape[0]
        if self.observation.ndim not in (1, 2) or self.observation.shape[-1] != n:
            raise ValueError(
                f"observation must have shape ({n},) or (T, {n}), got {self.observation.shape}"
            )
        if self.noise.shape not in ((n,), (n, n)):
            raise ValueError(f"noise must have shape ({n},) or ({n}, {n}), got {self.noise.shape}")
        if self.start is not None and self.start.shape != (n,):
            raise ValueError(f"start must have shape ({n},), got {self.start.shape}")

    @classmethod
    def level(cls, noise: Numbers = 1.0) -> Self:
        """A level that wanders, by steps of variance `noise`."""
        return cls(*parts.level(noise))

    @classmethod
    def trend(
        cls, noise: Numbers = 1.0, slope_noise: Numbers = 0.01, damping: Numbers = 1.0
    ) -> Self:
        """A level and its slope, which each round is multiplied by `damping`."""
        return cls(*parts.trend(noise, slope_noise, damping))

    @classmethod
    def seasonal(cls, period: Numbers, harmonics: int | None = None, noise: Numbers = 0.01) -> Self:
        """A pattern that repeats every `period` rounds, and averages zero.

        By default each round of the period has its own effect. With `harmonics` the pattern is
        that many sine waves, and the period need not be whole.
        """
        if harmonics is None:
            return cls(*parts.dummies(period, noise))
        return cls(*parts.waves(period, harmonics, noise))

    @classmethod
    def autoregressive(cls, coefficients: Numbers, noise: Numbers = 1.0) -> Self:
        """A deviation that is `coefficients` times its last values, the latest first."""
        return cls(*parts.autoregression(coefficients, noise))

    def __add__(self, other: "StateSpace") -> "StateSpace":
        """The model of the sum of the two paths. Its states are these, and then the other's."""
        if not isinstance(other, StateSpace):
            return NotImplemented
        fields = ((m.transition, m.observation, m.noise, m.start) for m in (self, other))
        return StateSpace(*parts.summed(*fields))


class Banded(eqx.Module):
    """A symmetric penalty `K`, or a lower-triangular domain `V`, given by its bands.

    Attributes:
        rows: `(T, k + 1)`, or `(k + 1,)` if every row is the same. Row `t` holds columns `t - k`
            to `t` of the matrix's row `t`, so the diagonal comes last. Entries that would fall
            before the first column are ignored.

    Example:
        >>> Banded.from_dense([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]).rows.tolist()
        [[0.0, 1.0], [-1.0, 2.0], [-1.0, 1.0]]
    """

    rows: Float[Array, "*T bands"]

    def __init__(self, rows: Numbers) -> None:
        self.rows = as_float(rows)
        if self.rows.ndim not in (1, 2) or not self.rows.size:
            raise ValueError(f"rows must have shape (T, k + 1) or (k + 1,), got {self.rows.shape}")

    @classmethod
    def from_dense(cls, matrix: Numbers, bandwidth: int | None = None) -> Self:
        """Reads a matrix's lower triangle. Under tracing, say how many bands lie below the main."""
        matrix = as_float(matrix)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"the matrix must be square, got shape {matrix.shape}")
        if is_concrete(matrix):
            values = np.asarray(matrix)
            row, column = np.nonzero(values)
            needed = int(np.max(np.abs(row - column), initial=0))
            if np.triu(values, 1).any() and not np.allclose(values, values.T):
                raise ValueError("the matrix must be symmetric or lower triangular")
            if bandwidth is not None and bandwidth < needed:
                raise ValueError(f"the matrix has bandwidth {needed}, but {bandwidth} was given")
            bandwidth = needed if bandwidth is None else bandwidth
        lags = range(check_count("bandwidth", bandwidth, 0), -1, -1)
        bands = (jnp.diagonal(matrix, -lag) for lag in lags)
        return cls(jnp.stack([jnp.pad(band, (len(matrix) - len(band), 0)) for band in bands], 1))


class Bounded(eqx.Module):
    """A domain that bounds the outcomes' differences of some order.

    Across gaps and uneven steps it bounds the error of extrapolating the last `order` outcomes by
    a polynomial, which is the same thing.

    Attributes:
        order: 0 bounds the outcomes themselves, 1 their changes, and 2 their changes of slope.
    """

    order: int = eqx.field(static=True)

    def __init__(self, order: int = 1) -> None:
        self.order = _check_order(order)


class Innovations(eqx.Module):
    """A domain that bounds the errors of a twitchier Kalman filter of the penalty's own model.

    Attributes:
        scale: What that filter's noise is multiplied by: a scalar, or one number for each state.
            At 1 the strategy is the Kalman filter itself. More buys a wider worst case.
    """

    scale: Float[Array, "*n"]

    def __init__(self, scale: Numbers) -> None:
        self.scale = as_float(scale)
        if self.scale.ndim > 1:
            raise ValueError(f"scale must be a scalar or a vector, got shape {self.scale.shape}")


Penalty = Smooth | StateSpace | Banded | Float[Array, "T T"]
Domain = Bounded | Innovations | Banded | Float[Array, "T T"]
