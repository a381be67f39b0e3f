"""Outputs of a step that are merged over the rounds, rather than stacked."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array

Merge = Literal["sum", "max", "all"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Merged:
    """Marks an output of a step that is merged over the rounds, and so never stored.

    Attributes:
        value: The round's term: floating-point for "sum" and "max", and boolean for "all".
        merge: How the terms are merged. Sums are compensated, so float32 does not stall.

    Example:
        >>> from jaxminimax.scans import scan
        >>> step = lambda level, y: (y, Merged((y - level) ** 2, "sum"))
        >>> float(scan(step, 0.0, jnp.array([1.0, 3.0]))[1])
        5.0
    """

    value: Array
    merge: Merge = dataclasses.field(metadata={"static": True})


def is_merged(node: Any) -> bool:
    return isinstance(node, Merged)


def merge_rounds(merge: Merge | None, stacked: Array) -> Array:
    """Merges an output that is stacked along its first axis."""
    if merge is None:
        return stacked
    reduce = {"sum": jnp.sum, "max": jnp.max, "all": jnp.all}[merge]
    return reduce(stacked, axis=0).astype(stacked.dtype)
