"""The regression game: what describes it, and its best comparator."""

from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along, dot
from jaxminimax.games.arrays import Numbers, as_float, check_count, is_size, optional_float
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.games.matrices import as_square, identity_like, inverse_root, is_positive_definite
from jaxminimax.games.ranges import TAIL, USUAL_POINTS, Range, between, least_positive, or_one
from jaxminimax.games.regression.box import stays_in_box
from jaxminimax.games.regression.budgeted import BudgetCoefficients, BudgetedRules
from jaxminimax.games.regression.coefficients import RegressionCoefficients
from jaxminimax.games.regression.design import whiten
from jaxminimax.games.regression.ellipse import EllipseRules
from jaxminimax.games.regression.faults import (
    BAD_BUDGET,
    BAD_DESIGN,
    BAD_OFFSET,
    BAD_RIDGE,
    BAD_ROW_WEIGHTS,
    ILL_CONDITIONED_DESIGN,
)
from jaxminimax.games.regression.fixed import BoxRules
from jaxminimax.games.regression.hinted import HintedRules
from jaxminimax.games.regression.labels import (
    check_offset,
    checked_features,
    known,
    with_first_rows,
)
from jaxminimax.games.regression.leader import LeastSquares, LinearComparators
from jaxminimax.games.regression.rank import check_resolvable
from jaxminimax.games.regression.stream import presence
from jaxminimax.games.status import BAD_BOUND, first_fault

_RULES = {"box": BoxRules, "ellipse": EllipseRules}


class Regression(Game):
    """Predict labels from features, against the best linear fit in hindsight.

    The comparator minimises `sum u_t |offset_t + x_t'theta - y_t|^2 + ridge |theta|^2`. On any
    labels the strategy's regret is `sum h_t |y_t - offset_t|^2`, where `h` depends on the features
    alone. In the box that is at most `strategy.value`, which is the minimax value if `is_exact`.
    A label is a scalar or a vector. Solving takes O(T d^2) time and O(T d) memory.

    Args:
        design: The features of all rounds, `(T, d)`, of any rank. With None there is no horizon:
            each round's features are passed as `x`, and NaN in a label is missing.
        bound: The box `|y_t - offset_t| <= bound`, a scalar or `(T,)`. Only clipping lets it change
            a prediction.
        ridge: The weight of the comparator's penalty.
        weights: The weights `u_t` of the rounds' losses, `(T,)`. Where one is 0, `y_t` may be NaN.
        offset: What labels are measured from: a scalar, `(T,)`, `(T, k)` or `(1, k)`. With no
            horizon, a scalar or `(k,)`.
        warmup: How many first rounds go unscored, for labels far from zero. Their least-squares
            fit joins the offset, and the comparator's loss on them alone is taken off its total.
        clip: Whether to pull predictions into the box. On labels in the box that never hurts.
        domain: "box", or "ellipse" for labels with `sum h_t |y_t - offset_t|^2 <= bound^2`.
        dim: With no horizon, the number of features. A `budget` with an axis gives it too.
        budget: With no horizon, `inv(P_0) - ridge I`: a `(d, d)` matrix, its diagonal or a scalar.
            It is in the units of `x x'`, and plays the fixed-design recursion forwards. With no
            budget the strategy leans on least squares, in any units, and `bound` is on a label's
            distance from that fit.

    Example:
        >>> import jaxminimax as jm
        >>> strategy = jm.solve(jm.Regression([[1, 0], [1, 1], [1, 2], [1, 3]]))
        >>> result = jm.play(strategy, [0.5, -0.25, 1.0, 0.75])
        >>> round(result.regret.item(), 4), round(strategy.value.item(), 4)
        (1.0988, 2.4161)
    """

    design: Float[Array, "T d"] | None
    bound: Float[Array, "..."]
    ridge: Float[Array, ""]
    weights: Float[Array, " T"] | None
    offset: Float[Array, "..."]
    budget: Float[Array, "d d"] | None
    warmup: int = eqx.field(static=True)
    clip: bool = eqx.field(static=True)
    domain: str = eqx.field(static=True)
    dim: int = eqx.field(static=True)
    horizon: int | None = eqx.field(static=True, init=False)

    def __init__(
        self,
        design: Numbers | None,
        bound: Numbers = 1.0,
        ridge: Numbers = 0.0,
        *,
        weights: Numbers | None = None,
        offset: Numbers = 0.0,
        warmup: int = 0,
        clip: bool = False,
        domain: Literal["box", "ellipse"] = "box",
        dim: int | None = None,
        budget: Numbers | None = None,
    ) -> None:
        self.bound, self.ridge, self.offset = as_float(bound), as_float(ridge), as_float(offset)
        self.weights = optional_float(weights)
        self.warmup, self.clip, self.domain = check_count("warmup", warmup, 0), bool(clip), domain
        if domain not in _RULES:
            raise ValueError(f'domain must be "box" or "ellipse", got {domain!r}')
        if self.ridge.ndim:
            raise ValueError(f"ridge must be a scalar, got shape {self.ridge.shape}")
        if design is None:
            budget = optional_float(budget)
            if dim is None and budget is not None and budget.ndim:
                dim = len(budget)
            if dim is None:
                raise ValueError("with no design, pass dim, the number of features")
            self.design = self.horizon = None
            self.dim = check_count("dim", dim, 1)
            self.budget = None if budget is None else as_square("budget", budget, self.dim)
            self._check_stream_shapes()
            return
        self.design, self.budget = as_float(design), None
        if self.design.ndim != 2 or not self.design.size:
            raise ValueError(
                f"design must be (T, d), a row of features for each round, got shape "
                f"{self.design.shape}. For one feature pass x[:, None]"
            )
        self.horizon, self.dim = self.design.shape
        if budget is not None or dim not in (None, self.dim):
            raise ValueError("a design fixes dim and budget: pass them only with design=None")
        self._check_fixed_shapes(self.horizon)
        check_resolvable(design, self.ridge)

    def _check_stream_shapes(self) -> None:
        needs_design = {
            "weights": self.weights is not None,
            "warmup": self.warmup > 0,
            'domain="ellipse"': self.domain == "ellipse",
            "a bound for each round": self.bound.ndim > 0,
        }
        for option, given in needs_design.items():
            if given:
                raise ValueError(f"{option} needs a design that is known in advance")

    def _check_fixed_shapes(self, horizon: int) -> None:
        if self.bound.shape not in ((), (horizon,)):
            raise ValueError(f"bound must be a scalar or ({horizon},), got {self.bound.shape}")
        if self.weights is not None and self.weights.shape != (horizon,):
            raise ValueError(f"weights must have shape ({horizon},), got {self.weights.shape}")
        if self.offset.shape[:1] not in ((), (1,), (horizon,)):
            raise ValueError(
                f"offset must be a scalar or have 1 or {horizon} rows, got shape "
                f"{self.offset.shape}. For one value an output, pass offset[None]"
            )
        if self.warmup and not self.dim <= self.warmup < horizon:
            raise ValueError(
                f"warmup must be 0, or at least the {self.dim} features that it fits and below the "
                f"horizon of {horizon}, got {self.warmup}"
            )
        if self.domain == "ellipse" and (self.clip or self.bound.ndim):
            raise ValueError("the ellipse bounds no single round: it takes a scalar bound, no clip")

    def check(self) -> Int[Array, ""]:
        return first_fault(
            (self.design is None or jnp.isfinite(self.design), BAD_DESIGN),
            (is_size(self.bound), BAD_BOUND),
            (is_size(self.ridge), BAD_RIDGE),
            (is_size(self.weights), BAD_ROW_WEIGHTS),
            (jnp.isfinite(self.offset), BAD_OFFSET),
            (
                self.budget is None or is_positive_definite(self.first_precision()),
                BAD_BUDGET,
            ),
        )

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        if self.design is not None:
            weights, bound = self.row_weights(self.design), self.bound
            given = self.design, weights, self.row_offsets(), bound, self.ridge, self.warmup
            rules, resolved = _RULES[self.domain].of(*given, self.clip)
            status = first_fault(status, (resolved, ILL_CONDITIONED_DESIGN))
            return Strategy(self, rules.worst_regret(), status, rules)
        given = self.offset, self.bound, self.ridge, self.dim, self.clip
        if self.budget is None:
            rules = HintedRules(*given)
        else:
            rules = BudgetedRules(*given, inverse_root(self.first_precision()).T)
        return Strategy(self, jnp.full_like(self.ridge, jnp.inf), status, rules)

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""]) -> Strategy:
        if self.design is None:
            return self.sweep(status)
        return with_first_rows(self, self.row_weights(self.design), rounds).sweep(status)

    def coefficients(self, rules: Any) -> Any:
        """With no design and no budget, nothing is known before the features."""
        if self.design is not None:
            return RegressionCoefficients(rules)
        return None if self.budget is None else BudgetCoefficients(dot(rules.root, rules.root.T))

    def is_exact(self, rules: Any) -> Bool[Array, ""]:
        if self.design is not None and self.domain == "box":
            return stays_in_box(rules.rounds)
        return jnp.array(self.design is not None)

    def comparators(self) -> LinearComparators:
        offset = self.offset if self.design is None else self.row_offsets()
        return LinearComparators(self.design, self.weights, offset, self.dim)

    def leader(self) -> Learner:
        return LeastSquares(self.comparators(), self.ridge, looks_ahead=False)

    def search_range(self, rounds: int, x: Array | None) -> Range:
        if self.design is None and x is None:
            raise ValueError("a regression with no horizon needs its features as x")
        rows = jnp.asarray(self.design if x is None else x, self.ridge.dtype)
        energy = jnp.mean(rows.reshape(-1, self.dim) ** 2, 0)
        low, high = 1e-3 * least_positive(energy), 1e2 * rounds * or_one(jnp.sum(energy))
        return between(low, high, USUAL_POINTS // 2, TAIL)

    def check_given(self, x: Any) -> None:
        if self.design is None and x is not None:
            check_resolvable(x, self.ridge)

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        if self.design is None:
            checked_features(None if x is None else x[0], self.dim)
        elif x is not None:
            raise ValueError("this game's design is fixed in advance, so it takes no x")
        return first_fault((x is None or jnp.isfinite(x), BAD_DESIGN))

    def best_predictions(self, y: Array, x: Any) -> Array:
        def fitted(design: Array, weights: Array, labels: Array) -> Array:
            whitened = whiten(design, weights, self.ridge)
            return dot(whitened.rows, whitened.fit(weights, known(labels, along(weights, labels))))

        offsets = self.offset[None] if self.design is None else self.row_offsets()
        check_offset(offsets[0], y[0])
        offsets = along(offsets, y)
        if self.design is not None:
            return offsets + fitted(self.design, self.row_weights(y), y - offsets)
        each = over_coordinates(lambda labels: fitted(x, presence(labels), labels), y.ndim - 1)
        return offsets + each(y - offsets)

    def row_weights(self, rows: Array) -> Float[Array, " T"]:
        """The weight of each of `rows`."""
        return jnp.ones_like(rows, shape=len(rows)) if self.weights is None else self.weights

    def row_offsets(self) -> Array:
        """The offset of each round of a fixed design."""
        return jnp.broadcast_to(self.offset, (self.horizon, *self.offset.shape[1:]))

    def first_precision(self) -> Float[Array, "d d"]:
        """`inv(P_0)` of the game with no horizon."""
        assert self.budget is not None
        return self.budget + self.ridge * identity_like(self.budget)
