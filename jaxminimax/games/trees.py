"""Small operations on pytrees of arrays."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array


def cast[Tree](tree: Tree, dtype: Any) -> Tree:
    """The pytree with every floating-point array in `dtype`."""
    return jax.tree.map(lambda a: a.astype(dtype) if eqx.is_inexact_array(a) else a, tree)


def widest[Tree](tree: Tree) -> Tree:
    """The pytree with every floating-point array in the widest dtype among them."""
    dtypes = [a.dtype for a in jax.tree.leaves(tree) if eqx.is_inexact_array(a)]
    return cast(tree, max(dtypes, key=lambda dtype: dtype.itemsize)) if dtypes else tree


def choose(flag: Array | None, if_true: Any, otherwise: Any) -> Any:
    """One of two pytrees, by a scalar flag. None is false, and costs nothing."""
    if flag is None:
        return otherwise
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), if_true, otherwise)


def named_arrays(tree: Any) -> dict[str, Any]:
    """The leaves under names such as `ledger.loss.value`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(blank: Any, arrays: dict[str, Any]) -> Any:
    """The pytree `blank` with the leaves that `arrays` names."""
    return jax.tree.unflatten(jax.tree.structure(blank), [arrays[n] for n in named_arrays(blank)])


def outline(tree: Any, batch_axes: int = 0) -> Any:
    """What two pytrees must share to stand in for each other."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape[batch_axes:], leaf.dtype) for leaf in leaves]


def with_leaves[Tree](tree: Tree, leaves: dict[str, Array]) -> Tree:
    """The pytree with some leaves replaced, by name."""
    return filled(tree, named_arrays(tree) | leaves)
