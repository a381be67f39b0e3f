"""A wrapper that corrects any model for the drift in its errors."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxminimax.games.arrays import as_array, check_count, float_dtype
from jaxminimax.games.contract import Strategy
from jaxminimax.games.delay import delayed, delayed_each
from jaxminimax.games.levels import as_outcomes
from jaxminimax.games.records import Result, State
from jaxminimax.games.tracking import Tracking
from jaxminimax.games.verbs import solve
from jaxminimax.nn.learnable import LearnableGame
from jaxminimax.nn.sequence import checked, like_input, run
from jaxminimax.streams import as_flags
from jaxminimax.tuning.leaves import Free


class DriftCorrector(eqx.Module):
    """Adds to a model's prediction the residual that its earlier residuals predict.

    The residuals `y - model(x)` are the outcomes of `Tracking(None, lam, **options)`. So on any
    data the corrected loss is at most that of the model plus the best smooth correction in
    hindsight, with its penalty, plus `result(state).certificate.guarantee`. No correction at all
    is among the rivals.

    Args:
        model: Maps one row of inputs to one prediction. If it is a module, it trains too. With
            None the inputs are the predictions themselves, which suits a sequence model.
        lam: The starting λ, which must be positive if it is learned.
        delay: How many rows a target is late by, or one such number for each output along the last
            axis. For forecasts of the next H steps that is `range(H)`. Each output then has a state
            and a result of its own. Masked rows do not count.
        free: The game's leaves to learn, as in `tune`. With `()` they all stay as given.
        **options: For `Tracking`: `penalty`, `domain`, `bound` or `missing`.

    Example:
        >>> corrector = DriftCorrector(lambda x: 2 * x)
        >>> x = jnp.arange(3.0)
        >>> predictions, state = corrector(x, 2 * x + 10)
        >>> predictions.tolist()
        [0.0, 12.0, 14.0]
    """

    model: Callable[..., Array] | None
    learnable: LearnableGame
    delay: int | tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        model: Callable[..., Array] | None,
        lam: ArrayLike = 10.0,
        *,
        delay: int | Sequence[int] = 0,
        free: Free = "lam",
        **options: Any,
    ) -> None:
        self.model, self.learnable = model, LearnableGame(Tracking(None, lam, **options), free)
        delays = tuple(check_count("delay", k, 0) for k in np.ravel(delay).tolist())
        self.delay = delays if np.ndim(delay) else delays[0]

    @property
    def game(self) -> Tracking:
        """The residuals' game, with the parameters learned so far."""
        return self.learnable(jnp.result_type(float))  # pyright: ignore[reportReturnType]

    def __call__(
        self,
        x: Any,
        y: Float[ArrayLike, "T ..."],
        state: State | None = None,
        *,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        key: Array | None = None,
    ) -> tuple[Float[Array, "T ..."], State]:
        """The corrected predictions, in the model's dtype, and the last state.

        Row `t` uses `y` up to row `t - 1 - delay`. To predict before a target is known, pass NaN
        for it and drop the state that comes back.

        Args:
            x: The model's inputs: a pytree of arrays with one row for each round.
            y: The targets. NaN is a gap: time passes, and nothing is seen.
            state: From an earlier call, to go on where that stopped.
            mask: `(T,)`, false on padding, where time stands still and `y` is ignored.
            reset: `(T,)`, true on each row that begins a new sequence.
            key: If given, each row's `model(x, key=...)` gets a key of its own.
        """
        y, model = as_outcomes(y, state), self.model
        if y.ndim == 0:
            raise ValueError("y must have one row for each round, got a scalar")
        if model is None:
            base = as_array(x)
        elif key is None:
            base = jax.vmap(model)(x)
        else:
            base = jax.vmap(lambda x, key: model(x, key=key))(x, jax.random.split(key, len(y)))
        if base.shape != y.shape:
            raise ValueError(
                f"the model's predictions have shape {base.shape}, but y has {y.shape}"
            )
        if isinstance(self.delay, tuple) and y.shape[1:][-1:] != (len(self.delay),):
            raise ValueError(f"there are {len(self.delay)} delays, but y has shape {y.shape}")
        flags = as_flags("mask", mask, len(y)), as_flags("reset", reset, len(y))
        return checked(*_apply(self.learnable, self.delay, base, y, state, *flags))

    def result(self, state: State) -> Result:
        """The corrected loss since the last reset, with its regret and guarantee."""
        strategy = _solved(self.learnable, self.delay, state.ledger.loss.value.dtype)
        return (jax.vmap(Strategy.result) if strategy.status.ndim else Strategy.result)(
            strategy, state
        )


def _solved(learnable: LearnableGame, delay: int | tuple[int, ...], dtype: Any) -> Strategy:
    strategy = solve(learnable(dtype))
    return delayed_each(strategy, delay) if isinstance(delay, tuple) else delayed(strategy, delay)


@jax.jit(static_argnames="delay")
def _apply(
    learnable: LearnableGame,
    delay: int | tuple[int, ...],
    given: Array,
    y: Array,
    state: State | None,
    mask: Array | None,
    reset: Array | None,
) -> tuple[Array, State]:
    base = given.astype(float_dtype(given.dtype))
    y = y.astype(base.dtype)
    # A NaN from the model must not pass for a gap, so it becomes an outcome that is refused.
    residuals = jnp.where(jnp.isnan(base) & ~jnp.isnan(y), jnp.inf, y - base)
    strategy = _solved(learnable, delay, base.dtype)
    play = jax.vmap(run, (0, -1, None, 0, None, None), (-1, 0)) if strategy.status.ndim else run
    corrections, state = play(strategy, residuals, None, state, mask, reset)
    return like_input(base + corrections, given), state
