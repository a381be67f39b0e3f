"""Loops where types say how arrays are sharded: on explicit mesh axes, and under `shard_map`.

A loop's first state is often made of constants, whose types lack what the later states' have.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
from jax import lax
from jax.sharding import PartitionSpec


def is_placed(array: Any) -> bool:
    """Whether the array's type says where it lives."""
    return bool(jax.typeof(array).sharding.mesh.explicit_axes or varying_axes(array))


def on_mesh(tree: Any) -> Any:
    """Replicates constants over the current mesh's explicit axes, so that `vmap` can shard them."""
    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return tree
    return jax.tree.map(
        lambda x: jax.reshard(x, PartitionSpec()) if jax.typeof(x).sharding.mesh.empty else x, tree
    )


def on_auto_axes[Function: Callable[..., Any]](function: Function) -> Function:
    """Runs a function of pytrees with the mesh's explicit axes made automatic.

    Under `vmap` the batch stays sharded as it was. Types then say nothing of it, so solvers,
    gathers and loops need no annotations. Arguments that are themselves sharded keep their types.
    """

    @functools.wraps(function)
    def run(*args: Any) -> Any:
        axes = jax.sharding.get_abstract_mesh().explicit_axes
        if not axes or any(any(jax.typeof(x).sharding.spec) for x in jax.tree.leaves(args)):
            return function(*args)
        return jax.sharding.auto_axes(function, axes=axes, out_sharding=PartitionSpec())(*args)

    return cast(Function, run)


def placed_for(body: Callable[[Any], Any], state: Any) -> Any:
    """`state`, with the type that it will have once a loop has applied `body` to it."""
    state = on_mesh(state)
    while jax.sharding.get_abstract_mesh().manual_axes:
        leaves, structure = jax.tree.flatten(state)
        after: Any = jax.make_jaxpr(body)(state).out_avals
        missing = [
            tuple(aval.manual_axis_type.varying - varying_axes(x))
            for x, aval in zip(leaves, after, strict=False)
        ]
        if not any(missing):
            break
        pairs = zip(leaves, missing, strict=True)
        state = structure.unflatten([lax.pcast(x, axes, to="varying") for x, axes in pairs])
    return state


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """`lax.while_loop`, whose first state may be constants on any mesh."""
    return lax.while_loop(condition, body, placed_for(body, state))


def varying_alike(tree: Any) -> Any:
    """Under `shard_map`, each array varying wherever any does, so that branches agree in type."""
    axes = frozenset().union(*map(varying_axes, jax.tree.leaves(tree)))
    if not axes:
        return tree
    return jax.tree.map(lambda x: lax.pcast(x, tuple(axes - varying_axes(x)), to="varying"), tree)


def varying_axes(array: Any) -> frozenset[Any]:
    """The axes of a `shard_map` along which the array may differ."""
    return jax.typeof(array).manual_axis_type.varying
