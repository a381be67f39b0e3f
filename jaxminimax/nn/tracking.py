"""A causal sequence layer with one tracking game for each channel."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxminimax.games.arrays import as_float, check_count, float_dtype, optional_float
from jaxminimax.games.levels import as_outcomes
from jaxminimax.games.records import State
from jaxminimax.games.tracking import Tracking
from jaxminimax.games.verbs import solve
from jaxminimax.nn.learnable import LearnableGame
from jaxminimax.nn.sequence import checked, like_input, run
from jaxminimax.streams import as_flags
from jaxminimax.tuning.leaves import Free, free_names


class TrackingLayer(eqx.Module):
    """Gives, in row `t`, each channel's prediction of its row `t + 1` from the rows up to `t`.

    Each channel plays its own `Tracking(None, lam, **options)`, in O(1) a row.

    Args:
        channels: The width of the input and of the output.
        lam: The starting λ: positive, and a scalar or one for each channel. By default the
            channels are spread from 1 to 100, so that they begin with different memories.
        free: The leaves that each channel learns, as in `tune`, such as `"lam"` or
            `("lam", "penalty.noise")`. λ is always among them.
        **options: For `Tracking`: `penalty`, `domain`, or `missing=False` to promise that no
            input is NaN, which is faster.

    Example:
        >>> layer = TrackingLayer(channels=2)
        >>> outputs, state = layer(jnp.array([[1.0, 5.0], [1.0, 5.0]]))
        >>> outputs.tolist()
        [[1.0, 5.0], [1.0, 5.0]]
    """

    learnable: LearnableGame
    channels: int = eqx.field(static=True)

    def __init__(
        self, channels: int, lam: ArrayLike | None = None, *, free: Free = "lam", **options: Any
    ) -> None:
        self.channels = check_count("channels", channels, 1)
        lam = np.asarray(np.geomspace(1, 100, channels) if lam is None else lam, float)
        if lam.shape not in ((), (channels,)) or not np.all(np.isfinite(lam) & (lam > 0)):
            raise ValueError(f"lam must be positive, and a scalar or ({channels},), got {lam}")
        game = Tracking(None, 1.0, **options)
        one = LearnableGame(game, ("lam", *free_names(game, free)))
        parameters = jax.tree.map(lambda a: jnp.repeat(a[None], channels, 0), one.parameters)
        parameters["lam"] = as_float(np.log(np.broadcast_to(lam, channels)))
        self.learnable = eqx.tree_at(lambda learnable: learnable.parameters, one, parameters)

    @property
    def game(self) -> Tracking:
        """The channels' games, stacked: `layer.game.lam` holds each channel's λ."""
        return jax.vmap(lambda one: one(jnp.result_type(float)))(self.learnable)

    def __call__(
        self,
        x: Float[ArrayLike, "T channels"],
        state: State | None = None,
        *,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        key: Array | None = None,
    ) -> tuple[Float[Array, "T channels"], State]:
        """The outputs, in the dtype of `x`, and the channels' last states.

        Args:
            x: The sequence. NaN is a gap in its own channel: time passes, and nothing is seen.
            state: From an earlier call, to go on where that stopped.
            mask: `(T,)`, false on padding. Time stands still there, and the output repeats.
            reset: `(T,)`, true on each row that begins a new sequence.
            elapsed: `(T,)`, the time since the row before, in usual steps. Outputs look one usual
                step ahead.
            key: Ignored.
        """
        x, elapsed = as_outcomes(x, state), optional_float(elapsed)
        if x.ndim != 2 or x.shape[1] != self.channels:
            raise ValueError(
                f"x must be (T, {self.channels}), got shape {x.shape}. Use jax.vmap for a batch"
            )
        if elapsed is not None and elapsed.shape != (len(x),):
            raise ValueError(f"elapsed must have shape ({len(x)},), got {elapsed.shape}")
        if state is not None and state.t.shape != (self.channels,):
            raise ValueError(f"state must be of {self.channels} channels, got {state.t.shape}")
        flags = as_flags("mask", mask, len(x)), as_flags("reset", reset, len(x))
        return checked(*_apply(self.learnable, x, state, elapsed, *flags))


@jax.jit
def _apply(
    learnable: LearnableGame,
    given: Array,
    state: State | None,
    elapsed: Array | None,
    mask: Array | None,
    reset: Array | None,
) -> tuple[Array, State]:
    def channel(learnable: LearnableGame, y: Array, state: State | None) -> tuple[Array, State]:
        return run(solve(learnable(y.dtype)), y, elapsed, state, mask, reset, look_ahead=True)

    x = given.astype(float_dtype(given.dtype))
    outputs, state = jax.vmap(channel, (0, 1, 0), (1, 0))(learnable, x, state)
    return like_input(outputs, given), state
