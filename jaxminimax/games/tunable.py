"""What `tune` and the layers need of a game. Every part has a default."""

from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax.games.parametrisations import (
    Parametrisation,
    positive,
    same_determinant,
    semidefinite,
)
from jaxminimax.games.ranges import TAIL, USUAL_POINTS, Range, between

SEARCHABLE = ("lam", "ridge")


class Tunable(eqx.Module):
    """Leaves go by their dotted names, such as "penalty.noise".

    Attributes:
        is_scale_free: Whether the outcomes' unit cannot change which numbers are best.
    """

    is_scale_free: ClassVar[bool] = False

    def usual_leaf(self) -> str:
        """What is tuned unless the user says otherwise."""
        return next((n for n in (*SEARCHABLE, "weight", "prior") if hasattr(self, n)), "lam")

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        """How a leaf moves from its start under gradient descent."""
        if name in (*SEARCHABLE, "bound", "radius", "weights"):
            return positive
        return {"budget": semidefinite, "weight": same_determinant}.get(name, jnp.add)

    def search_range(self, rounds: int, x: Array | None) -> Range:
        """The values of its `lam` or `ridge` that can make a difference over so many rounds."""
        one = jnp.ones_like(next(getattr(self, n) for n in SEARCHABLE if hasattr(self, n)))
        return between(1e-3 * one, float(rounds) ** 2 * one, USUAL_POINTS, TAIL)

    def spelled_out(self) -> Self:
        """The same game, with a leaf for each number that could be tuned."""
        return self

    def pinned(self, names: tuple[str, ...]) -> Self:
        """The same game, in which nothing else changes as the named leaves do."""
        return self
