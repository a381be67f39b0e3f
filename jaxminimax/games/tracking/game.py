"""The tracking game: its description, and the choice of the form that solves it."""

from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxminimax.games.arrays import as_array, as_float, check_count, is_size, widest
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.games.status import Status, first_fault, is_concrete
from jaxminimax.games.tracking import banded, matrices
from jaxminimax.games.tracking.dense import DenseStrategy, dense_path
from jaxminimax.games.tracking.filtered import FilteredStrategy
from jaxminimax.games.tracking.forms import (
    FLOAT32_ORDER_LIMIT,
    Banded,
    Bounded,
    Domain,
    Innovations,
    Penalty,
    Smooth,
    StateSpace,
)
from jaxminimax.games.tracking.models import model_of
from jaxminimax.games.tracking.shapes import as_form, check_elapsed, check_shapes
from jaxminimax.games.tracking.smoother import smooth
from jaxminimax.games.tracking.starts import has_free_level
from jaxminimax.games.tracking.stream import StreamStrategy
from jaxminimax.games.tracking.times import elapsed as elapsed_between
from jaxminimax.scans import along

_LEVEL_CHANGES, _BOUNDED_CHANGES = Smooth(1, "free"), Bounded(1)


class Tracking(Game):
    """Predict a series nearly as well as the best smooth path chosen in hindsight.

    The comparator is the path `a` that minimises `sum_t |a_t - y_t|^2 + lam tr(a' K a)`. On every
    series with `|sum_s V[t, s] y_s| <= bound_t`, regret against it is at most `strategy.value`, and
    on any other series at most `result.certificate.guarantee`. `is_exact` tests whether no
    strategy guarantees less. Outcomes may be scalars or vectors.

    Args:
        horizon: The number of rounds T, or None for an endless stream.
        lam: The penalty's weight, 0 or more. A larger one means a smoother path.
        penalty: `Smooth`, `StateSpace`, `Banded`, or K itself, `(T, T)`. The first three cost O(T).
        domain: `Bounded`, `Innovations`, `Banded`, or the lower-triangular V itself, `(T, T)`.
        bound: One number, or one for each round. It scales the value, and changes no prediction.
        warmup: How many of the first observed rounds go unscored. The default is those that only
            locate the series, so that its level does not count as regret. The papers use 0.
        missing: With a horizon, a `(T,)` mask of the rounds known in advance to have no outcome.
            In a stream any NaN is a gap, unless this is False, which is faster in batches.
        times: With a horizon, each round's timestamp: short for `elapsed=jm.elapsed(times)`.
        elapsed: With a horizon, the time before each round, in steps. A stream takes it as `x`.
        gapless: The same as `missing=False`, and the field that keeps it.

    Example:
        >>> import jaxminimax as jm
        >>> strategy = jm.solve(Tracking(horizon=4, lam=2.0))
        >>> result = jm.play(strategy, [20.0, 20.5, 19.75, 20.25])
        >>> bool(result.regret <= strategy.value), bool(jm.is_exact(strategy))
        (True, True)
    """

    horizon: int | None = eqx.field(static=True)
    lam: Float[Array, ""]
    penalty: Penalty
    domain: Domain
    bound: Float[Array, "*T"]
    warmup: int | None = eqx.field(static=True)
    missing: Bool[Array, " T"] | None
    elapsed: Float[Array, " T"] | None
    gapless: bool = eqx.field(static=True)

    def __init__(
        self,
        horizon: int | None,
        lam: ArrayLike,
        penalty: Penalty | ArrayLike = _LEVEL_CHANGES,
        domain: Domain | ArrayLike = _BOUNDED_CHANGES,
        bound: ArrayLike = 1.0,
        *,
        warmup: int | None = None,
        missing: ArrayLike | Literal[False] | None = None,
        times: Any = None,
        elapsed: ArrayLike | None = None,
        gapless: bool = False,
    ) -> None:
        if times is not None and elapsed is not None:
            raise ValueError("give times or elapsed, not both")
        elapsed = elapsed if times is None else elapsed_between(times)
        self.horizon = None if horizon is None else check_count("horizon", horizon, 1)
        self.lam, self.bound = as_float(lam), as_float(bound)
        self.penalty = as_form("penalty", penalty, (Smooth, StateSpace, Banded), self.horizon)
        self.domain = as_form("domain", domain, (Bounded, Innovations, Banded), self.horizon)
        self.warmup = None if warmup is None else check_count("warmup", warmup, 0)
        self.missing = None if missing is None or missing is False else as_array(missing)
        self.elapsed = None if elapsed is None else as_float(elapsed)
        self.gapless = bool(gapless) or missing is False
        check_shapes(self)

    @classmethod
    def vanilla(cls, horizon: int, lam: ArrayLike, bound: ArrayLike = 1.0) -> Self:
        """The published game: first differences, zero ends, and `|y_t| <= bound`.

        Its strategy shrinks towards zero, so it suits only series that are centred by nature.
        """
        return cls(horizon, lam, Smooth(1, "zero"), Bounded(0), bound)

    @property
    def gaps(self) -> bool:
        """Whether an outcome may be missing."""
        return not self.gapless if self.horizon is None else self.missing is not None

    def ignores_level(self) -> bool:
        penalty, domain = self.penalty, self.domain
        follows = isinstance(domain, Innovations) or (isinstance(domain, Bounded) and domain.order)
        if not follows or self.warmup == 0 or self.missing is not None:
            return False
        if isinstance(penalty, Smooth):
            return penalty.order > 0 and penalty.ends == "free"
        return isinstance(penalty, StateSpace) and is_concrete(penalty) and has_free_level(penalty)

    @property
    def ignores_slope(self) -> bool:
        if isinstance(self.domain, Bounded):
            return self.domain.order > 1
        return isinstance(self.domain, Innovations) and getattr(self.penalty, "order", 2) > 1

    def check(self) -> Int[Array, ""]:
        game = jax.lax.stop_gradient(widest(self))
        return first_fault(
            (is_size(game.lam), Status.BAD_LAM),
            (is_size(game.bound), Status.BAD_BOUND),
            game._check_orders(),
            game._check_penalty(),
            game._check_domain(),
            _check_elapsed(game.elapsed),
        )

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        penalty, domain = self.penalty, self.domain
        if isinstance(penalty, Smooth | StateSpace) and isinstance(domain, Bounded | Innovations):
            model = model_of(penalty, domain, self.lam, self.warmup)
            if self.horizon is None:
                return StreamStrategy(self, status, model)
            return FilteredStrategy(self, status, model)
        if not eqx.is_array(penalty) and not eqx.is_array(domain):
            return banded.BandedStrategy(self, status, self._bands(penalty), self._bands(domain))
        depths = [self._bands(form).shape[1] - 1 for form in (penalty, domain) if _is_form(form)]
        if _is_form(penalty):
            penalty = matrices.mirrored(matrices.lower_triangle(self._bands(penalty)))
        if _is_form(domain):
            domain = matrices.lower_triangle(self._bands(domain))
        assert isinstance(penalty, Array) and isinstance(domain, Array)
        return DenseStrategy(self, status, penalty, domain, min([len(domain), *depths]))

    def best_predictions(self, y: Array, x: Any) -> Array:
        penalty, lam = self.penalty, self.lam
        if isinstance(penalty, Banded):
            return banded.banded_path(lam, self._bands(penalty), y)
        if not isinstance(penalty, Smooth | StateSpace):
            return dense_path(lam, penalty, y)
        if self.horizon is not None:
            observed = None if self.missing is None else ~self.missing
            return smooth(penalty, lam, y, self.elapsed, observed)
        if not self.gaps:
            return smooth(penalty, lam, y, x, None)
        return over_coordinates(lambda y: smooth(penalty, lam, y, x, ~jnp.isnan(y)), y.ndim - 1)(y)

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        if x is not None:
            if self.horizon is not None:
                raise ValueError("this game fixes its times in advance, so it takes no x")
            check_elapsed(self.penalty, x.shape[1:])
        if isinstance(self.penalty, Smooth | StateSpace):
            return first_fault(self._check_orders(), _check_elapsed(x))
        if isinstance(self.penalty, Banded):
            tame = banded.is_tame(self.lam, self._bands(self.penalty))
        else:
            tame = matrices.is_well_conditioned(self.lam, self.penalty)
        return first_fault((tame, Status.ILL_CONDITIONED))

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        # Ordinary outcomes give a path of NaN only if the filter gave up.
        gap = jnp.isnan(y) & (self.gaps if self.missing is None else along(self.missing, y))
        filtered = isinstance(self.penalty, Smooth | StateSpace)
        lost = filtered & jnp.all(jnp.isfinite(y * y) | gap) & jnp.any(jnp.isnan(path))
        return first_fault((~lost, Status.LOST_COVARIANCE), super().check_path(path, y))

    def _bands(self, form: Any) -> Array:
        assert self.horizon is not None
        return matrices.bands_of(form, self.horizon, self.lam.dtype)

    def _check_orders(self) -> Int[Array, ""]:
        order = max(getattr(form, "order", 0) for form in (self.penalty, self.domain))
        precise = order <= FLOAT32_ORDER_LIMIT or self.lam.dtype == jnp.float64
        return first_fault((precise, Status.HIGH_ORDER))

    def _check_penalty(self) -> Int[Array, ""]:
        penalty = self.penalty
        if isinstance(penalty, Smooth):
            return first_fault()
        if isinstance(penalty, Banded):
            sound = banded.bands_are_semidefinite(self._bands(penalty))
            return first_fault((sound, Status.BAD_PENALTY))
        if not isinstance(penalty, StateSpace):
            return first_fault((matrices.is_semidefinite(penalty), Status.BAD_PENALTY))
        noise = penalty.noise
        conditions = (
            jnp.isfinite(penalty.transition),
            jnp.isfinite(penalty.observation),
            is_size(noise) if noise.ndim == 1 else matrices.is_semidefinite(noise),
            penalty.start is None or penalty.start >= 0,
        )
        return first_fault(*((condition, Status.BAD_MODEL) for condition in conditions))

    def _check_domain(self) -> Int[Array, ""]:
        domain = self.domain
        if isinstance(domain, Bounded):
            return first_fault()
        if isinstance(domain, Innovations):
            return first_fault((is_size(domain.scale), Status.BAD_SCALE))
        if isinstance(domain, Banded):
            rows = self._bands(domain)
            conditions = jnp.isfinite(rows), rows[:, -1] != 0
        else:
            conditions = jnp.isfinite(domain), jnp.diag(domain) != 0, jnp.triu(domain, 1) == 0
        return first_fault(*((condition, Status.BAD_DOMAIN) for condition in conditions))


def _is_form(value: Any) -> bool:
    return isinstance(value, eqx.Module)


def _check_elapsed(elapsed: Array | None) -> Int[Array, ""]:
    return first_fault((elapsed is None or jnp.isfinite(elapsed) & (elapsed > 0), Status.BAD_TIMES))
