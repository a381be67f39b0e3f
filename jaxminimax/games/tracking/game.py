"""The tracking game: its description, and the choice of the form that solves it."""

import dataclasses
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxminimax.games.algebra import along
from jaxminimax.games.arrays import (
    Numbers,
    as_array,
    as_float,
    check_count,
    is_positive,
    is_size,
    optional_float,
)
from jaxminimax.games.contract import Learner, Strategy
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.games.parametrisations import Parametrisation
from jaxminimax.games.ranges import Range
from jaxminimax.games.status import BAD_BOUND, first_fault, is_concrete
from jaxminimax.games.tracking import banded, bands
from jaxminimax.games.tracking.coefficients import Coefficients
from jaxminimax.games.tracking.dense import dense_path, solve_dense
from jaxminimax.games.tracking.description import Description, as_form, check_elapsed, check_shapes
from jaxminimax.games.tracking.exactness import never_clips
from jaxminimax.games.tracking.faults import (
    BAD_DOMAIN,
    BAD_LAM,
    BAD_MODEL,
    BAD_PENALTY,
    BAD_SCALE,
    BAD_TIMES,
    COARSE_OUTCOMES,
    HIGH_ORDER,
    ILL_CONDITIONED,
    LOST_COVARIANCE,
)
from jaxminimax.games.tracking.filtered import solve_filtered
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
from jaxminimax.games.tracking.leader import kalman_learner
from jaxminimax.games.tracking.models import model_of
from jaxminimax.games.tracking.smoother import smooth
from jaxminimax.games.tracking.starts import has_free_level
from jaxminimax.games.tracking.stream import solve_stream
from jaxminimax.games.tracking.times import elapsed as elapsed_between
from jaxminimax.games.tracking.tunable import lam_range, parametrisation_of
from jaxminimax.games.trees import widest
from jaxminimax.games.verbs import solve

_LEVEL_CHANGES, _BOUNDED_CHANGES = Smooth(1, "free"), Bounded(1)


class Tracking(Description):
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

    is_scale_free = True

    def __init__(
        self,
        horizon: int | None,
        lam: Numbers,
        penalty: Penalty | Numbers = _LEVEL_CHANGES,
        domain: Domain | Numbers = _BOUNDED_CHANGES,
        bound: Numbers = 1.0,
        *,
        warmup: int | None = None,
        missing: Numbers | Literal[False] | None = None,
        times: Any = None,
        elapsed: Numbers | None = None,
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
        self.elapsed = optional_float(elapsed)
        self.gapless = bool(gapless) or missing is False
        check_shapes(self)

    @classmethod
    def vanilla(cls, horizon: int, lam: Numbers, bound: Numbers = 1.0) -> Self:
        """The published game: first differences, zero ends, and `|y_t| <= bound`.

        Its strategy shrinks towards zero, so it suits only series that are centred by nature.
        """
        return cls(horizon, lam, Smooth(1, "zero"), Bounded(0), bound)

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
            (is_size(game.lam), BAD_LAM),
            (is_size(game.bound), BAD_BOUND),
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
                return solve_stream(self, status, model)
            return solve_filtered(self, status, model)
        if not eqx.is_array(penalty) and not eqx.is_array(domain):
            return banded.solve_banded(self, status, self._bands(penalty), self._bands(domain))
        depths = [self._bands(form).shape[1] - 1 for form in (penalty, domain) if _is_form(form)]
        if _is_form(penalty):
            penalty = bands.mirrored(bands.lower_triangle(self._bands(penalty)))
        if _is_form(domain):
            domain = bands.lower_triangle(self._bands(domain))
        assert isinstance(penalty, Array) and isinstance(domain, Array)
        return solve_dense(self, status, penalty, domain, min([len(domain), *depths]))

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""]) -> Strategy:
        penalty, domain = self.penalty, self.domain
        if self.horizon is None:
            return self.sweep(status)
        if not isinstance(penalty, Smooth | StateSpace) or not isinstance(
            domain, Bounded | Innovations
        ):
            raise TypeError("a game with a matrix or Banded part cannot be padded")
        later = jnp.arange(self.horizon, dtype=rounds.dtype) >= rounds
        missing, elapsed = later if self.missing is None else later | self.missing, self.elapsed
        if isinstance(penalty, Smooth) and penalty.order and penalty.ends == "zero":
            # The gaps take no time, or they would put off the zero end.
            elapsed = jnp.where(later, 0, jnp.ones_like(self.lam) if elapsed is None else elapsed)
        return dataclasses.replace(self, missing=missing, elapsed=elapsed).sweep(status)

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

    def coefficients(self, rules: Any) -> Any:
        return rules.steady if self.horizon is None else Coefficients(rules)

    def is_exact(self, rules: Any) -> Bool[Array, ""]:
        return jnp.array(False) if self.horizon is None else never_clips(rules)

    def leader(self) -> Learner:
        return kalman_learner(self)

    def admit(self, t: Array, y: Array, chosen: bool) -> tuple[Array, Int[Array, ""]]:
        if self.missing is not None:
            y = jnp.where(self.missing[t], jnp.nan, y)  # Or it could mislead the learner.
        if not (chosen and self.ignores_slope):
            return y, first_fault()
        # Rounding must move the outcome by much less than the domain's radius, if it has one.
        bound = jnp.max(self.bound)
        held = ~(jnp.finfo(y.dtype).eps * jnp.abs(y) > bound / 4) | (bound == 0)
        return y, first_fault((held, COARSE_OUTCOMES))

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        return parametrisation_of(name, start) or super().parametrisation(name, start)

    def search_range(self, rounds: int, x: Array | None) -> Range:
        return lam_range(self, rounds, x)

    def pinned(self, names: tuple[str, ...]) -> Self:
        """The default warm-up depends on a matrix's values, and all must be scored alike."""
        matrices = {"penalty", "penalty.rows", "domain", "domain.rows"}
        if self.warmup is not None or matrices.isdisjoint(names):
            return self
        if not is_concrete(self):
            raise ValueError("to tune a traced game's matrix, give the game a warmup, such as 1")
        with jax.core.eval_context():
            warmup = int(jnp.sum(~solve(self).coefficients.scored))
        return dataclasses.replace(self, warmup=warmup)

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
            tame = bands.is_well_conditioned(self.lam, self.penalty)
        return first_fault((tame, ILL_CONDITIONED))

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        # Ordinary outcomes give a path of NaN only if the filter gave up.
        gap = jnp.isnan(y) & (self.gaps if self.missing is None else along(self.missing, y))
        filtered = isinstance(self.penalty, Smooth | StateSpace)
        lost = filtered & jnp.all(jnp.isfinite(y * y) | gap) & jnp.any(jnp.isnan(path))
        return first_fault((~lost, LOST_COVARIANCE), super().check_path(path, y))

    def _bands(self, form: Any) -> Array:
        assert self.horizon is not None
        return bands.bands_of(form, self.horizon, self.lam.dtype)

    def _check_orders(self) -> Int[Array, ""]:
        order = max(getattr(form, "order", 0) for form in (self.penalty, self.domain))
        precise = order <= FLOAT32_ORDER_LIMIT or self.lam.dtype == jnp.float64
        return first_fault((precise, HIGH_ORDER))

    def _check_penalty(self) -> Int[Array, ""]:
        penalty = self.penalty
        if isinstance(penalty, Smooth):
            return first_fault()
        if isinstance(penalty, Banded):
            sound = banded.bands_are_semidefinite(self._bands(penalty))
            return first_fault((sound, BAD_PENALTY))
        if not isinstance(penalty, StateSpace):
            return first_fault((bands.is_semidefinite(penalty), BAD_PENALTY))
        noise = penalty.noise
        conditions = (
            jnp.isfinite(penalty.transition),
            jnp.isfinite(penalty.observation),
            is_size(noise) if noise.ndim == 1 else bands.is_semidefinite(noise),
            penalty.start is None or penalty.start >= 0,
        )
        return first_fault(*((condition, BAD_MODEL) for condition in conditions))

    def _check_domain(self) -> Int[Array, ""]:
        domain = self.domain
        if isinstance(domain, Bounded):
            return first_fault()
        if isinstance(domain, Innovations):
            return first_fault((is_size(domain.scale), BAD_SCALE))
        if isinstance(domain, Banded):
            rows = self._bands(domain)
            conditions = jnp.isfinite(rows), rows[:, -1] != 0
        else:
            conditions = jnp.isfinite(domain), jnp.diag(domain) != 0, jnp.triu(domain, 1) == 0
        return first_fault(*((condition, BAD_DOMAIN) for condition in conditions))


def _is_form(value: Any) -> bool:
    return isinstance(value, eqx.Module)


def _check_elapsed(elapsed: Array | None) -> Int[Array, ""]:
    return first_fault((is_positive(elapsed), BAD_TIMES))
