"""What can be wrong with a drifting regression."""

from jaxminimax.games.status import Status

BAD_DRIFT = Status.define(
    "BAD_DRIFT", 70, "lam must be positive. An infinite one holds a coefficient still"
)
BAD_START = Status.define(
    "BAD_START", 71, "a drifting regression's ridge must be finite and positive"
)
BAD_FEATURE_SCALE = Status.define(
    "BAD_FEATURE_SCALE", 72, "scale must be finite and positive, or None for each feature's own"
)
BAD_HINT = Status.define(
    "BAD_HINT", 73, "a drifting regression takes an Innovations domain only at a scale of 1"
)
FEATURE_JUMP = Status.define(
    "FEATURE_JUMP",
    74,
    "a feature is too many times its first value that was not zero, or its scale, for this dtype: "
    "round a value such as sin(pi) to zero, pass the features' sizes as scale, or use float64",
)
LOST_DRIFT = Status.define(
    "LOST_DRIFT",
    75,
    "the coefficients' variances are too far apart for this dtype, as when features repeat each "
    "other for very long: drop a column that repeats others, raise lam, or use float64",
)
