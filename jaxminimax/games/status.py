"""Bad values: an error where the value is known, and NaN with a status under tracing."""

import enum
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int

Tree = TypeVar("Tree")


class Status(enum.IntEnum):
    """Why a strategy, state or result holds NaN. `Status(int(result.status)).message` says it.

    The numbers are stored in saved states, so a member keeps its number for good.
    """

    message: str

    def __new__(cls, code: int, message: str = "") -> Self:
        member = int.__new__(cls, code)
        member._value_, member.message = code, message
        return member

    OK = 0, "nothing is wrong"
    PAST_HORIZON = 1, "a round was played past the game's horizon"
    NON_FINITE_OUTCOME = (
        2,
        "an outcome is infinite, too large for its dtype, or NaN where the game has no gap. With "
        "a fixed horizon, gaps must be known in advance: declare them, or use horizon=None",
    )
    BAD_BOUND = 3, "bound must be finite and not negative"

    BAD_LAM = 10, "lam must be finite and not negative"
    BAD_PENALTY = 11, "penalty must be finite, symmetric and positive semidefinite"
    BAD_DOMAIN = (
        12,
        "the domain must be finite and lower triangular, and no v_t may have a last entry of zero",
    )
    BAD_MODEL = (
        13,
        "a state-space model must be finite, its noise symmetric and positive semidefinite, and "
        "its start's variances not negative",
    )
    BAD_TIMES = 14, "times must be finite and increasing, and elapsed times positive"
    ILL_CONDITIONED = (
        15,
        "I + lam K is too ill-conditioned for this dtype: use float64, a smaller lam, or a Smooth "
        "or StateSpace penalty with a Bounded domain",
    )
    BAD_SCALE = 16, "an Innovations domain's scale must be finite and not negative"
    RUNAWAY_DOMAIN = (
        17,
        "in a stream, legal series would outrun this model, with no limit on regret: Bounded(1) "
        "needs a level that takes noise, and Bounded(2) a trend. Use Bounded(0) or Innovations",
    )
    OVERFLOW = 18, "the game's value or coefficients are too large for this dtype: use float64"
    HIGH_ORDER = 19, "differences of an order above 5 need float64"
    LOST_COVARIANCE = (
        50,
        "the filter's variances are negative, or too far apart for this dtype, as after a very "
        "long gap or from a huge start: use float64, a lower order, or start=inf",
    )

    BAD_WEIGHT = 20, "weight must be finite, symmetric and positive definite"
    BAD_ELLIPSOID = 21, "the ellipsoid's centre must be finite, and its axes finite and invertible"
    BAD_LABEL = 22, "a class label is out of range: labels are whole numbers from 0 to dim - 1"
    BAD_RADIUS = 23, "radius must be finite and positive"

    BAD_DESIGN = 30, "the design, or a row of features, holds NaN or an infinity"
    BAD_RIDGE = 31, "ridge must be finite and not negative"
    BAD_ROW_WEIGHTS = 32, "row weights must be finite and not negative"
    BAD_OFFSET = 33, "offset must be finite"
    BAD_BUDGET = 34, "budget must be finite, symmetric and positive definite"
    ILL_CONDITIONED_DESIGN = (
        35,
        "the design is too ill-conditioned, or its numbers too large, for this dtype: centre a "
        "column such as a year, drop one that nearly repeats others, or use float64",
    )

    BAD_PREDICTION = 40, "the learner's prediction is NaN, infinite or too large for its dtype"
    BAD_RATE = 41, "rate must be between 0 and 1"
    BAD_STEP = 42, "step must be finite and not negative"
    COARSE_OUTCOMES = (
        43,
        "legal outcomes have grown so large that this dtype cannot hold steps of the game's bound: "
        "use float64, fewer rounds, or a domain of lower order",
    )

    BROKEN_IDENTITY = (
        51,
        "the regret identity fails beyond rounding, so the scores cannot be trusted: the game is "
        "too ill-conditioned for this dtype, or the state is not from this strategy",
    )

    BAD_OBJECTIVE = 60, "the objective to tune is NaN or infinite, or too large for its dtype"


def first_fault(*checks: tuple[ArrayLike, Status] | Array) -> Int[Array, ""]:
    """The first status that is not OK. A check is a status, or `(condition, status if not)`."""
    status = jnp.zeros((), jnp.int32)
    for check in reversed(checks):
        if isinstance(check, tuple):
            status = jnp.where(jnp.all(check[0]), status, jnp.int32(check[1]))
        else:
            status = jnp.where(check == 0, status, check)
    return status


def is_concrete(tree: Any) -> bool:
    """Whether every value in the pytree is known now, rather than traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def raise_if_known(status: Array) -> None:
    """Raises `ValueError` with the status's message, unless it is OK or traced."""
    if is_concrete(status) and (code := int(status)):
        raise ValueError(Status(code).message)


def poison(tree: Tree, status: Array) -> Tree:
    """Makes every float NaN unless the status is OK. As a product, it reaches gradients too."""

    def scaled(leaf: Any) -> Any:
        if not eqx.is_inexact_array(leaf):
            return leaf
        return leaf * jnp.where(status == 0, 1, jnp.nan).astype(leaf.dtype)

    return jax.tree.map(scaled, tree)
