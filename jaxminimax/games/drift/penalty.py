"""The comparator's penalty, as the variances that each round adds to its coefficients."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.drift.faults import FEATURE_JUMP
from jaxminimax.games.regression.faults import BAD_DESIGN
from jaxminimax.games.status import first_fault
from jaxminimax.scans import scan


class Sizes(NamedTuple):
    """How large each feature has been. The filter sees features in `unit`s, so none overflows.

    Attributes:
        unit: The game's scale, or else the size of the feature's first value that was not zero.
        rounds: How many have measured it.
        mean_square: Its mean square over those, in units.
    """

    unit: Float[Array, " d"]
    rounds: Float[Array, " d"]
    mean_square: Float[Array, " d"]


class Row(NamedTuple):
    """A round's features in units, and the variances that come before its label.

    Attributes:
        noise: That of each coefficient's step since the last round.
        start: That of each coefficient which begins in this round, and otherwise 0.
    """

    features: Float[Array, " d"]
    noise: Float[Array, " d"]
    start: Float[Array, " d"]


class Penalty(eqx.Module):
    """`ridge (r w)^2` on a coefficient's start and `lam (r dw)^2` on each step, at size r."""

    lam: Float[Array, "..."]
    ridge: Float[Array, ""]
    scale: Float[Array, "..."] | None
    dim: int = eqx.field(static=True)

    def first_sizes(self) -> Sizes:
        one = jnp.ones_like(self.ridge, shape=self.dim)
        return Sizes(one if self.scale is None else one * self.scale, 0 * one, one)

    def step(
        self, sizes: Sizes, x: Float[Array, " d"], elapsed: Array | None = None
    ) -> tuple[Sizes, Row]:
        """Measures a round's features. With no scale, a coefficient begins with its feature."""
        unit, count, mean_square = sizes
        begun = count > 0
        if self.scale is None:
            present = x != 0
            begins, count = present & ~begun, jnp.where(present, count + 1, count)
            unit = jnp.where(begins, lax.stop_gradient(jnp.abs(x)), unit)
            change = ((x / unit) ** 2 - mean_square) / jnp.maximum(count, 1)
            mean_square = jnp.where(present, mean_square + change, mean_square)
        else:
            begins, count = ~begun, count + 1
        noise = (1 / self.lam if elapsed is None else elapsed / self.lam) / mean_square
        start = 1 / (self.ridge * mean_square)
        row = Row(x / unit, jnp.where(begun, noise, 0), jnp.where(begins, start, 0))
        return Sizes(unit, count, mean_square), row

    def check_row(self, sizes: Sizes, x: Float[Array, " d"]) -> Int[Array, ""]:
        """The `Status` of features. A fit to values of one unit must leave digits for these."""
        in_range = jnp.abs(self.step(sizes, x)[1].features) * jnp.finfo(x.dtype).eps <= 1
        return first_fault((jnp.isfinite(x), BAD_DESIGN), (in_range, FEATURE_JUMP))

    def check_design(self, design: Float[Array, "T d"]) -> Int[Array, ""]:
        """The `Status` of the first bad row."""

        def one_round(carry: tuple[Sizes, Array], x: Array) -> tuple[tuple[Sizes, Array], None]:
            sizes, status = carry
            return (self.step(sizes, x)[0], first_fault(status, self.check_row(sizes, x))), None

        return scan(one_round, (self.first_sizes(), first_fault()), design)[0][1]
