"""A head that fits a linear model in context."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxminimax.games.arrays import as_array, check_count, float_dtype
from jaxminimax.games.delay import delayed
from jaxminimax.games.drift import DriftingRegression
from jaxminimax.games.levels import as_outcomes
from jaxminimax.games.records import State
from jaxminimax.games.regression import Regression
from jaxminimax.games.verbs import solve
from jaxminimax.nn.learnable import LearnableGame
from jaxminimax.nn.sequence import checked, like_input, run
from jaxminimax.streams import as_flags
from jaxminimax.tuning.leaves import Free


class RegressionHead(eqx.Module):
    """Predicts each label from its row's features, and from the labelled rows before it.

    It plays `Regression(None, dim=features, budget=budget)`, or with `lam` `DriftingRegression` at
    `scale=1`. Gradients reach the features, so the network below learns features in which each
    sequence's task is linear. A row costs O(features^2) for each output.

    Args:
        features: The length of a row of features.
        budget: By default the head leans on least squares, in any units, and has nothing to learn.
            A budget is a starting precision, in the units of `x x'`: a scalar, a diagonal or a
            matrix. A larger one makes the head slower to trust a few rows.
        lam: Lets the coefficients drift, with no budget: the starting λ, or one for each feature.
        ridge: With `lam`, what the first coefficients cost. At about 1, a long or wide sequence
            runs in blocks from its first row, several times faster.
        delay: How many rows a label is late by. Masked rows do not count.
        free: The game's leaves to learn, as in `tune`. By default the budget or λ, if there is one.

    Example:
        >>> predictions, state = RegressionHead(features=1)(jnp.ones((4, 1)), jnp.full(4, 3.0))
        >>> predictions.round(6).tolist()
        [0.0, 3.0, 3.0, 3.0]
    """

    # Equinox reads weights by position, so with no budget an empty leaf stands in its place.
    # A budgeted head's weights then fail to load, where they would be skipped or misplaced.
    no_budget: Float[Array, " 0"] | None
    learnable: LearnableGame
    features: int = eqx.field(static=True)
    delay: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        budget: ArrayLike | None = None,
        *,
        lam: ArrayLike | None = None,
        ridge: ArrayLike = 1e-4,
        delay: int = 0,
        free: Free | None = None,
    ) -> None:
        if lam is None:
            game = Regression(None, dim=features, budget=budget)
            usual = () if budget is None else "budget"
        elif budget is None:
            # Activations can start at 1e-9 of their size, too little to measure a feature by.
            game, usual = DriftingRegression(None, lam, dim=features, ridge=ridge, scale=1.0), "lam"
        else:
            raise ValueError("a head that drifts takes no budget: pass lam or budget, not both")
        free, self.delay = usual if free is None else free, check_count("delay", delay, 0)
        self.no_budget = as_array(np.zeros(0, np.float32)) if budget is None else None
        self.learnable, self.features = LearnableGame(game, free), game.dim

    @property
    def game(self) -> Regression | DriftingRegression:
        """The game with the parameters learned so far."""
        return self.learnable(jnp.result_type(float))  # pyright: ignore[reportReturnType]

    def __call__(
        self,
        x: Float[ArrayLike, "T features"],
        y: Float[ArrayLike, "T ..."],
        state: State | None = None,
        *,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        key: Array | None = None,
    ) -> tuple[Float[Array, "T ..."], State]:
        """The predictions, shaped like `y` and in the dtype of `x`, and the last state.

        Args:
            x: The features.
            y: The labels, `(T,)` or `(T, k)`. NaN is a query: predicted, and not learned.
            state: From an earlier call, to go on where that stopped.
            mask: `(T,)`, false on the rows not to learn from. They are predicted all the same,
                with NaN features read as zeros.
            reset: `(T,)`, true on each row that begins a new task.
            key: Ignored.
        """
        x, y = as_array(x), as_outcomes(y, state)
        if x.ndim != 2 or x.shape[1] != self.features or y.shape[:1] != x.shape[:1]:
            raise ValueError(
                f"x must be (T, {self.features}) and y must have T rows, got shapes {x.shape} and "
                f"{y.shape}. Use jax.vmap for a batch"
            )
        flags = as_flags("mask", mask, len(x)), as_flags("reset", reset, len(x))
        return checked(*_apply(self.learnable, self.delay, x, y, state, *flags))


@jax.jit(static_argnames="delay")
def _apply(
    learnable: LearnableGame,
    delay: int,
    given: Array,
    y: Array,
    state: State | None,
    mask: Array | None,
    reset: Array | None,
) -> tuple[Array, State]:
    x = given.astype(float_dtype(given.dtype))
    if mask is not None:
        x = jnp.where(mask[:, None] | jnp.isfinite(x), x, 0)
    strategy = delayed(solve(learnable(x.dtype)), delay)
    predictions, state = run(strategy, y.astype(x.dtype), x, state, mask, reset)
    return like_input(predictions, given), state
