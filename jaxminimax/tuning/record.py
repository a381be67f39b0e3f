"""The result of tuning."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.storage.registry import register


@register
class Fit(eqx.Module):
    """What `tune` found.

    Attributes:
        game: The tuned game.
        loss: Its objective.
        losses: The objective at each value of `grid`, or else at each step of the optimiser (for
            the default one, the best so far). Entries past `steps` repeat the last one.
        grid: The values of λ or the ridge that a search tried first; None after an optimiser.
        steps: How many values a search tried, or how many steps an optimiser took.
        converged: Whether tuning stopped because nothing more was to be gained.
        status: A `Status`. The tuned numbers are NaN unless it is OK.
    """

    game: Any
    loss: Float[Array, ""]
    losses: Float[Array, " n"]
    grid: Float[Array, " n"] | None
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
