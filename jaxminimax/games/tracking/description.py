"""A tracking game's fields, and what it refuses unseen: shapes, sizes and combinations."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxminimax.games.arrays import as_float, check_shape
from jaxminimax.games.contract import Game
from jaxminimax.games.tracking.bands import BANDWIDTH_LIMIT, DENSE_LIMIT
from jaxminimax.games.tracking.forms import (
    Banded,
    Bounded,
    Domain,
    Innovations,
    Penalty,
    Smooth,
    StateSpace,
)


class Description(Game):
    """The fields of `Tracking`, which the modules that solve it read."""

    horizon: int | None = eqx.field(static=True)
    lam: Float[Array, ""]
    penalty: Penalty
    domain: Domain
    bound: Float[Array, "*T"]
    warmup: int | None = eqx.field(static=True)
    missing: Bool[Array, " T"] | None
    elapsed: Float[Array, " T"] | None
    gapless: bool = eqx.field(static=True)

    @property
    def gaps(self) -> bool:
        """Whether an outcome may be missing."""
        return not self.gapless if self.horizon is None else self.missing is not None


def as_form(name: str, value: Any, forms: tuple[type, ...], horizon: int | None) -> Any:
    """A penalty or a domain as one of its structured `forms`, or as a dense array."""
    if isinstance(value, forms):
        return value
    names = ", ".join(form.__name__ for form in forms)
    if isinstance(value, eqx.Module | str | type) or value is None:
        raise TypeError(f"{name} must be one of {names}, or a T x T array; got {value!r}")
    if horizon is not None and horizon > DENSE_LIMIT:
        raise ValueError(
            f"a dense {name} costs O(T^3), so it takes a horizon of at most {DENSE_LIMIT}, got "
            f"{horizon}. The structured forms cost O(T): {names}"
        )
    return as_float(value)


def check_elapsed(penalty: Any, shape: tuple[int, ...]) -> None:
    """Raises unless the penalty can take a round's elapsed time of this shape."""
    if not isinstance(penalty, Smooth) or not penalty.order:
        raise ValueError(
            "uneven time steps need a Smooth penalty of order 1 or more. With a StateSpace, mark "
            "each step that has no outcome as missing"
        )
    if shape:
        raise ValueError(f"each round takes one elapsed time, got shape {shape} for a round")


def check_shapes(game: Description) -> None:
    """Raises `ValueError` unless the game's parts fit each other."""
    if game.lam.ndim:
        raise ValueError(f"lam must be a scalar, got shape {game.lam.shape}; use jax.vmap")
    if isinstance(game.domain, Innovations):
        _check_innovations(game.penalty, game.domain)
    filtered = isinstance(game.domain, Bounded | Innovations)
    if isinstance(game.penalty, StateSpace) and not filtered:
        raise ValueError("a StateSpace penalty takes a Bounded or an Innovations domain")
    filtered &= isinstance(game.penalty, Smooth | StateSpace)
    if not filtered and (game.horizon is None or game.gaps or game.elapsed is not None):
        raise ValueError(
            "streams, gaps and uneven times need a Smooth or StateSpace penalty, and a Bounded or "
            "Innovations domain. A matrix describes a fixed number of observed rounds"
        )
    if game.horizon is None:
        _check_stream(game)
    else:
        _check_rows(game, game.horizon)


def _check_innovations(penalty: Any, domain: Innovations) -> None:
    if isinstance(penalty, StateSpace):
        states = len(penalty.transition)
    elif isinstance(penalty, Smooth) and penalty.ends == "free":
        states = max(penalty.order, 1)
    else:
        raise ValueError(
            "an Innovations domain needs a StateSpace penalty, or Smooth with free ends"
        )
    check_shape("the domain's scale", domain.scale, (), (states,))


def _check_stream(game: Description) -> None:
    penalty, domain = game.penalty, game.domain
    if game.missing is not None:
        raise ValueError("a stream takes no mask of missing rounds: play NaN in its gaps")
    if game.elapsed is not None:
        raise ValueError("a stream takes its times as it goes: pass x=jm.elapsed(times) to play")
    check_shape("a stream's bound", game.bound, ())
    if isinstance(penalty, StateSpace):
        check_shape("a stream's observation", penalty.observation, (len(penalty.transition),))
    if isinstance(penalty, Smooth) and penalty.ends == "zero":
        raise ValueError("a stream has no last round, so its penalty needs ends='free'")
    if isinstance(penalty, Smooth) and isinstance(domain, Bounded) and domain.order > penalty.order:
        raise ValueError(
            f"in a stream the domain's order, {domain.order}, cannot exceed the penalty's, "
            f"{penalty.order}: legal series would outrun the comparator, with no limit on regret"
        )


def _check_rows(game: Description, horizon: int) -> None:
    check_shape("bound", game.bound, (), (horizon,))
    for name, form in (("penalty", game.penalty), ("domain", game.domain)):
        if isinstance(form, Banded):
            bands = form.rows.shape[-1]
            check_shape(f"the {name}'s rows", form.rows, (bands,), (horizon, bands))
            if bands - 1 > BANDWIDTH_LIMIT:
                raise ValueError(
                    f"a round costs the cube of the bandwidth, so it is at most {BANDWIDTH_LIMIT}; "
                    f"the {name}'s is {bands - 1}. Up to {DENSE_LIMIT} rounds, pass a dense array"
                )
        elif isinstance(form, StateSpace):
            states = len(form.transition)
            check_shape("observation", form.observation, (states,), (horizon, states))
        elif not isinstance(form, eqx.Module):
            check_shape(f"a dense {name}", form, (horizon, horizon))
    if game.missing is not None:
        check_shape("missing", game.missing, (horizon,))
        if game.missing.dtype != np.bool_:
            raise ValueError(f"missing must be a boolean mask, got dtype {game.missing.dtype}")
    if game.elapsed is not None:
        check_shape("times", game.elapsed, (horizon,))
        check_elapsed(game.penalty, ())
