"""What can be wrong with a regression."""

from jaxminimax.games.status import Status

BAD_DESIGN = Status.define(
    "BAD_DESIGN",
    30,
    "the design, or a row of features, holds NaN or an infinity",
)
BAD_RIDGE = Status.define("BAD_RIDGE", 31, "ridge must be finite and not negative")
BAD_ROW_WEIGHTS = Status.define(
    "BAD_ROW_WEIGHTS",
    32,
    "row weights must be finite and not negative",
)
BAD_OFFSET = Status.define("BAD_OFFSET", 33, "offset must be finite")
BAD_BUDGET = Status.define(
    "BAD_BUDGET",
    34,
    "budget must be finite, symmetric and positive definite",
)
ILL_CONDITIONED_DESIGN = Status.define(
    "ILL_CONDITIONED_DESIGN",
    35,
    "the design is too ill-conditioned, or its numbers too large, for this dtype: centre a "
    "column such as a year, drop one that nearly repeats others, or use float64",
)
