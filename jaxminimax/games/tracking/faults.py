"""What can be wrong with a tracking game."""

from jaxminimax.games.status import Status

BAD_LAM = Status.define("BAD_LAM", 10, "lam must be finite and not negative")
BAD_PENALTY = Status.define(
    "BAD_PENALTY",
    11,
    "penalty must be finite, symmetric and positive semidefinite",
)
BAD_DOMAIN = Status.define(
    "BAD_DOMAIN",
    12,
    "the domain must be finite and lower triangular, and no v_t may have a last entry of zero",
)
BAD_MODEL = Status.define(
    "BAD_MODEL",
    13,
    "a state-space model must be finite, its noise symmetric and positive semidefinite, and its "
    "start's variances not negative",
)
BAD_TIMES = Status.define(
    "BAD_TIMES",
    14,
    "times must be finite and increasing, and elapsed times positive",
)
ILL_CONDITIONED = Status.define(
    "ILL_CONDITIONED",
    15,
    "I + lam K is too ill-conditioned for this dtype: use float64, a smaller lam, or a Smooth or "
    "StateSpace penalty with a Bounded domain",
)
BAD_SCALE = Status.define(
    "BAD_SCALE",
    16,
    "an Innovations domain's scale must be finite and not negative",
)
RUNAWAY_DOMAIN = Status.define(
    "RUNAWAY_DOMAIN",
    17,
    "in a stream, legal series would outrun this model, with no limit on regret: Bounded(1) "
    "needs a level that takes noise, and Bounded(2) a trend. Use Bounded(0) or Innovations",
)
OVERFLOW = Status.define(
    "OVERFLOW",
    18,
    "the game's value or coefficients are too large for this dtype: use float64",
)
HIGH_ORDER = Status.define("HIGH_ORDER", 19, "differences of an order above 5 need float64")
COARSE_OUTCOMES = Status.define(
    "COARSE_OUTCOMES",
    43,
    "legal outcomes have grown so large that this dtype cannot hold steps of the game's bound: "
    "use float64, fewer rounds, or a domain of lower order",
)
LOST_COVARIANCE = Status.define(
    "LOST_COVARIANCE",
    50,
    "the filter's variances are negative, or too far apart for this dtype, as after a very long "
    "gap or from a huge start: use float64, a lower order, or start=inf",
)
