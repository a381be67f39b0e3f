"""The drifting regression game: what describes it, and its best comparator."""

from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along
from jaxminimax.games.arrays import (
    Numbers,
    as_array,
    as_float,
    check_count,
    check_rows,
    check_shape,
    is_positive,
    is_size,
    optional_float,
)
from jaxminimax.games.contract import Game, Learner, Strategy, status_of
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.games.drift import fixed, stream
from jaxminimax.games.drift.faults import (
    BAD_DRIFT,
    BAD_FEATURE_SCALE,
    BAD_HINT,
    BAD_START,
    LOST_DRIFT,
)
from jaxminimax.games.drift.gains import best_path, gains_of
from jaxminimax.games.drift.inputs import COLUMNS, Inputs, split
from jaxminimax.games.drift.penalty import Penalty
from jaxminimax.games.levels import as_outcomes
from jaxminimax.games.ranges import TAIL, USUAL_POINTS, Range, between, least_positive, or_one
from jaxminimax.games.records import State
from jaxminimax.games.regression.faults import BAD_DESIGN, BAD_ROW_WEIGHTS
from jaxminimax.games.regression.labels import with_first_rows
from jaxminimax.games.regression.leader import LinearComparators
from jaxminimax.games.regression.stream import presence
from jaxminimax.games.status import (
    BAD_BOUND,
    NON_FINITE_OUTCOME,
    first_fault,
    poison,
    raise_if_known,
)
from jaxminimax.games.tracking.exactness import never_clips
from jaxminimax.games.tracking.faults import BAD_TIMES
from jaxminimax.games.tracking.forms import Bounded, Innovations
from jaxminimax.games.tracking.times import elapsed as elapsed_between
from jaxminimax.games.trees import cast
from jaxminimax.games.verbs import solve


class DriftingRegression(Game):
    """Predict labels from features, against the best drifting coefficients in hindsight.

    The comparator is the path `w` that minimises `sum_t u_t |x_t'w_t - y_t|^2 + ridge |r w_1|^2 +
    sum_{t>1} sum_j lam_j r_j^2 (w_{t,j} - w_{t-1,j})^2`, where `r` holds the features' sizes. On
    any labels, regret is at most `result.certificate.guarantee`. With a design it is at most
    `strategy.value` on the domain, which is the minimax value if `is_exact`. A label is a scalar
    or a vector. A round takes O(d^2).

    Args:
        design: The features of all rounds, `(T, d)`, of any rank. With None there is no horizon:
            each round's features are passed as `x`, and NaN in a label is missing.
        lam: What a step of the coefficients costs: one number, or one for each feature. A
            coefficient remembers about `sqrt(lam)` rounds, and with `inf` it holds still.
        ridge: What the first coefficients cost, above 0.
        scale: The features' sizes `r`: one number, or one for each. By default each is its root
            mean square over the rounds so far in which it was not zero, so units do not matter.
        domain: What a label lies within `bound` of: zero for `Bounded(0)`, the last label for
            `Bounded(1)`, or the Kalman filter's prediction for `Innovations(1)`. The default is
            the last label with a design, and with none that prediction, clipped to the range of
            the labels so far.
        bound: One number or, with a design, one for each round. It changes no prediction.
        warmup: How many of the first observed rounds go unscored. By default `d` with no horizon.
            With a design it is 0, since a warm-up's lasting effect on regret then goes into the
            comparator's loss, as in tracking.
        dim: With no horizon, the number of features. A `lam` with an axis gives it too.
        weights: With a design, the weights `u_t`, `(T,)`. Where one is 0, `y_t` may be NaN.
        missing: With a design, a `(T,)` mask of the rounds that have no label. With no horizon,
            False promises that none is missing, so that all outputs share one covariance.
        times: With a design, each round's timestamp: short for `elapsed=jm.elapsed(times)`.
        elapsed: With a design, the time before each round, by which its step's cost is divided.
        columns: With no horizon, what follows the features in each row of `x`, in order: "weight",
            "elapsed" or both. They mean what `weights` and `elapsed` do with a design.
        gapless: The same as `missing=False`, and the field that keeps it.

    Example:
        >>> game = DriftingRegression(None, 100.0, dim=2)
        >>> x = [[1, 0], [1, 1000], [1, 2000], [1, 500]]
        >>> game.coefficient_path([5, 7, 9, 6], x)[-1].round(3).tolist()
        [5.0, 0.002]
    """

    is_scale_free = True

    design: Float[Array, "T d"] | None
    lam: Float[Array, "..."]
    ridge: Float[Array, ""]
    scale: Float[Array, "..."] | None
    domain: Bounded | Innovations | None
    bound: Float[Array, "..."]
    weights: Float[Array, " T"] | None
    missing: Bool[Array, " T"] | None
    elapsed: Float[Array, " T"] | None
    warmup: int = eqx.field(static=True)
    dim: int = eqx.field(static=True)
    columns: tuple[str, ...] = eqx.field(static=True)
    gapless: bool = eqx.field(static=True)
    horizon: int | None = eqx.field(static=True, init=False)

    def __init__(
        self,
        design: Numbers | None,
        lam: Numbers,
        *,
        ridge: Numbers = 1e-4,
        scale: Numbers | None = None,
        domain: Bounded | Innovations | None = None,
        bound: Numbers = 1.0,
        warmup: int | None = None,
        dim: int | None = None,
        weights: Numbers | None = None,
        missing: Numbers | Literal[False] | None = None,
        times: Any = None,
        elapsed: Numbers | None = None,
        columns: str | Sequence[str] = (),
        gapless: bool = False,
    ) -> None:
        if times is not None and elapsed is not None:
            raise ValueError("give times or elapsed, not both")
        elapsed = elapsed if times is None else elapsed_between(times)
        self.lam, self.ridge, self.bound = as_float(lam), as_float(ridge), as_float(bound)
        self.design, self.scale = optional_float(design), optional_float(scale)
        self.weights, self.elapsed = optional_float(weights), optional_float(elapsed)
        self.domain, self.columns = (
            domain,
            (columns,) if isinstance(columns, str) else tuple(columns),
        )
        self.missing = None if missing is None or missing is False else as_array(missing)
        self.gapless = bool(gapless) or missing is False
        if self.design is None:
            if dim is None and not self.lam.ndim:
                raise ValueError("with no design, pass dim, the number of features")
            self.horizon = None
            self.dim = check_count("dim", len(self.lam) if dim is None else dim, 1)
        elif self.design.ndim != 2 or not self.design.size:
            raise ValueError(
                f"design must be (T, d), a row of features for each round, got shape "
                f"{self.design.shape}. For one feature pass x[:, None]"
            )
        else:
            self.horizon, self.dim = self.design.shape
            if dim not in (None, self.dim):
                raise ValueError(f"dim is {dim}, but the design has {self.dim} features")
        usual = self.dim if self.design is None else 0
        self.warmup = usual if warmup is None else check_count("warmup", warmup, 0)
        self._check_options()

    def _check_options(self) -> None:
        domain, horizon = self.domain, self.horizon
        if not isinstance(domain, Bounded | Innovations | None) or getattr(domain, "order", 0) > 1:
            raise ValueError(
                f"domain must be Bounded(0), Bounded(1), Innovations(1) or None, got {domain!r}"
            )
        if not set(self.columns) <= set(COLUMNS) or len(set(self.columns)) < len(self.columns):
            raise ValueError(f"columns may name each of {COLUMNS} once, got {self.columns}")
        if self.columns and horizon is not None:
            raise ValueError("a design takes no x, and so no columns: pass weights or elapsed")
        features, rounds = [(), (self.dim,)], [] if horizon is None else [(horizon,)]
        allowed = {"lam": features, "scale": features, "ridge": [()], "bound": [(), *rounds]}
        for name, shapes in (allowed | dict.fromkeys(_FOR_EACH_ROUND, rounds)).items():
            value = getattr(self, name)
            if value is not None and not shapes:
                raise ValueError(
                    f"{name} needs a design that is known in advance; a stream has columns"
                )
            if value is not None:
                check_shape(name, value, *shapes)
        if self.missing is not None and self.missing.dtype != np.bool_:
            raise ValueError(f"missing must be a boolean mask, got dtype {self.missing.dtype}")
        if horizon is not None and self.warmup >= horizon:
            raise ValueError(
                f"a warmup of {self.warmup} leaves none of the {horizon} rounds to be scored"
            )

    def coefficients_now(self, state: State) -> Float[Array, "d ..."]:
        """The last coefficients of the best path through the rounds that led to `state`."""
        if not isinstance(state.memory, stream.Memory | fixed.Memory):
            raise TypeError("the state is not that of a DriftingRegression's own strategy")
        return _coefficients_now(state)

    def coefficient_path(self, y: Numbers, x: Numbers | None = None) -> Float[Array, "T d ..."]:
        """The best comparator's coefficients in each round, chosen with all of `y` in view."""
        path, status = _coefficient_path(self, as_outcomes(y), optional_float(x))
        raise_if_known(status)
        return path

    def check(self) -> Int[Array, ""]:
        return first_fault(
            (self.design is None or jnp.isfinite(self.design), BAD_DESIGN),
            (self.lam > 0, BAD_DRIFT),
            (is_positive(self.ridge), BAD_START),
            (is_positive(self.scale), BAD_FEATURE_SCALE),
            (not isinstance(self.domain, Innovations) or self.domain.scale == 1, BAD_HINT),
            (is_size(self.bound), BAD_BOUND),
            (is_size(self.weights), BAD_ROW_WEIGHTS),
            (is_positive(self.elapsed), BAD_TIMES),
        )

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        options = self.bound, self._hint(), self.warmup
        if self.design is None:
            rules = stream.DriftRules(self._penalty(), *options, not self.gapless, self.columns)
            return Strategy(self, jnp.full_like(self.ridge, jnp.inf), status, rules)
        weights = self._row_weights(self.design)
        gains, unit, fault = gains_of(self._penalty(), self.design, weights, self.elapsed)
        rules = fixed.fixed_rules(gains, unit, weights, *options)
        return rules.strategy(self, first_fault(status, self.check_hindsight(None), fault))

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""]) -> Strategy:
        if self.design is None:
            return self.sweep(status)
        return with_first_rows(self, self._row_weights(self.design), rounds).sweep(status)

    def is_exact(self, rules: Any) -> Bool[Array, ""]:
        return jnp.array(False) if self.design is None else never_clips(rules)

    def comparators(self) -> LinearComparators:
        offset = jnp.zeros_like(self.ridge, shape=() if self.horizon is None else self.horizon)
        weights = None if self.design is None else self._row_weights(self.design)
        return LinearComparators(self.design, weights, offset, self.dim)

    def leader(self) -> Learner:
        domain = Innovations(jnp.ones_like(self.ridge))
        return solve(eqx.tree_at(lambda game: game.domain, self, domain, is_leaf=_is_domain))

    def search_range(self, rounds: int, x: Array | None) -> Range:
        energy = jnp.ones_like(self.ridge, shape=self.dim)
        if self.scale is not None:
            rows = self._inputs(x, 1 if x is None else x.ndim - 1).features.astype(energy.dtype)
            energy = jnp.mean(rows.reshape(-1, self.dim) ** 2, 0) / self.scale**2
        low, high = 1e-4 * least_positive(energy), float(rounds) ** 2 * or_one(jnp.sum(energy))
        span = between(low, high, USUAL_POINTS // 2, TAIL)
        return span._replace(points=span.points[1:])  # Neither lam nor ridge may be zero.

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        inputs = self._inputs(x)
        return first_fault(self._penalty().check_design(inputs.features), inputs.check())

    def best_predictions(self, y: Array, x: Any) -> Array:
        path = poison(*self._best_path(y, x))
        return jnp.sum(along(self._inputs(x).features, path) * path, axis=1)

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        gap = self.design is None and not self.gapless
        gap = jnp.isnan(y) & (gap | along(self._row_weights(y) == 0, y))
        usable = jnp.isfinite(y * y) | gap
        return first_fault((usable, NON_FINITE_OUTCOME), (jnp.isfinite(path), LOST_DRIFT))

    def _best_path(self, y: Array, x: Any) -> tuple[Array, Int[Array, ""]]:
        design, weights, elapsed = self._inputs(x)
        weights = self._row_weights(y) if weights is None else weights

        def shared(labels: Array, weights: Array) -> tuple[Array, Array]:
            gains, unit, status = gains_of(self._penalty(), design, weights, elapsed)
            path = best_path(gains, weights, labels)
            return path / along(unit[None], path), status

        if self.design is not None or self.gapless:
            return shared(y, weights)
        path, statuses = over_coordinates(shared, y.ndim - 1)(y, along(weights, y) * presence(y))
        return path, jnp.max(statuses)

    def _inputs(self, x: Any, leading: int = 1) -> Inputs:
        if self.design is None:
            return split(x, self.dim, self.columns, leading)
        if x is not None:
            raise ValueError("this game's design is fixed in advance, so it takes no x")
        return Inputs(self.design, self._row_weights(self.design), self.elapsed)

    def _row_weights(self, rows: Array) -> Float[Array, " T"]:
        weights = jnp.ones_like(rows, shape=len(rows)) if self.weights is None else self.weights
        return weights if self.missing is None else jnp.where(self.missing, 0, weights)

    def _penalty(self) -> Penalty:
        return Penalty(self.lam, self.ridge, self.scale, self.dim)

    def _hint(self) -> stream.Hint:
        if self.domain is None:
            return "clipped" if self.design is None else "last"
        if isinstance(self.domain, Innovations):
            return "fit"
        return "last" if self.domain.order else "zero"


_FOR_EACH_ROUND = ("weights", "missing", "elapsed")


def _is_domain(value: Any) -> bool:
    return isinstance(value, Bounded | Innovations | None)


@jax.jit
def _coefficients_now(state: State) -> Array:
    memory = state.memory
    now = stream.coefficients_of(memory) if isinstance(memory, stream.Memory) else memory[0]
    return poison(now, state.status)


@jax.jit
def _coefficient_path(game: DriftingRegression, y: Array, x: Array | None) -> tuple[Array, Array]:
    y, status = game.encode_rounds(y)
    check_rows(x, y)
    checked = status_of(game)
    game, x = cast((game, x), y.dtype)
    status = first_fault(checked, game.check_hindsight(x), status)
    path, fault = game._best_path(y, x)
    status = first_fault(status, fault, game.check_path(path, y))
    return poison(path, status), status
