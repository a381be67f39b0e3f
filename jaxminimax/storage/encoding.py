"""Python values to JSON and a list of arrays, and back.

A node is a JSON scalar, or an object whose `type` says how to read the rest.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import State
from jaxminimax.games.status import is_concrete
from jaxminimax.storage import layout, migrations
from jaxminimax.storage.registry import CLASSES

_SCALARS = (type(None), bool, int, float, str)


class Unusable(ValueError):
    """A sound file that this program cannot use."""


class Encoder:
    """Turns values into nodes, and collects their `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def node(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, (jax.Array, np.ndarray, np.generic)):
            return self.array(value)
        if type(value) in (list, tuple):
            return {"type": type(value).__name__, "items": self.siblings(value)}
        if type(value) is dict:
            keys, values = self.siblings(value), self.siblings(value.values())
            return {"type": "dict", "keys": keys, "values": values}
        if isinstance(value, State):
            raise TypeError("a state is saved beside its strategy: save(path, strategy, state)")
        if isinstance(value, Strategy):
            return self.strategy(value)
        if CLASSES.get(type(value).__name__) is type(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = dict(zip(names, self.siblings(getattr(value, n) for n in names), strict=True))
            return {"type": "module", "class": type(value).__name__, "fields": fields}
        raise TypeError(
            f"cannot save a {type(value).__name__}. A file holds games, strategies, states, "
            "arrays, numbers, strings, None, lists, tuples, dicts, and classes given to "
            "jaxminimax.storage.register"
        )

    def siblings(self, values: Iterable[Any]) -> list[Any]:
        """The nodes of a container's values. A state belongs to the last strategy before it."""
        nodes, owner = [], None
        for value in values:
            owner = value if isinstance(value, Strategy) else owner
            if isinstance(value, State) and owner is not None:
                nodes.append(self.state(value, owner))
            else:
                nodes.append(self.node(value))
        return nodes

    def array(self, value: Any) -> dict[str, Any]:
        if not is_concrete(value):
            raise TypeError("cannot save traced values: call save outside jit, vmap and grad")
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError("cannot save a masked array: save its data and its mask")
        array = np.asarray(value)
        if array.dtype.hasobject:
            raise TypeError("cannot save an array of Python objects: give it a dtype such as str")
        kind = "jax" if isinstance(value, jax.Array) else "numpy"
        node = {"type": kind, "index": len(self.arrays), "scalar": isinstance(value, np.generic)}
        if array.dtype.isbuiltin == 2:  # The .npy format has no name for bfloat16 and its kin.
            node["dtype"], array = array.dtype.name, array.view(f"u{array.itemsize}")
        self.arrays.append(array)
        return node

    def named(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return {name: self.array(array) for name, array in arrays.items()}

    def strategy(self, strategy: Strategy) -> dict[str, Any]:
        arrays, batch = layout.own_arrays(strategy), strategy.status.shape
        if any(leaf.shape[: len(batch)] != batch for leaf in jax.tree.leaves(strategy)):
            raise ValueError("cannot save a batch of strategies that shares some of its arrays")
        return {
            "type": "strategy",
            "game": self.node(strategy.game),
            "batch_axes": len(batch),
            "arrays": self.named(arrays),
        }

    def state(self, state: State, strategy: Strategy) -> dict[str, Any]:
        arrays = layout.named_arrays(state)
        node = {"type": "state", "arrays": self.named(arrays)}
        if layout.rebuild_state(strategy, arrays) is None:
            raise ValueError("the state was not started by the strategy that it is saved with")
        return node


@dataclasses.dataclass
class Decoder:
    """Turns nodes into values.

    Attributes:
        read: Gives the array with an index.
        format: The file's format number.
        same_release: Whether this release wrote the file. If not, its games are solved again,
            which leaves a release free to change what a strategy holds.
    """

    read: Callable[[int], np.ndarray]
    format: int
    same_release: bool

    def value(self, node: Any) -> Any:
        if type(node) in _SCALARS:
            return node
        match node["type"]:
            case "jax" | "numpy":
                return self.array(node)
            case "list":
                return self.siblings(node["items"])
            case "tuple":
                return tuple(self.siblings(node["items"]))
            case "dict":
                keys, values = self.siblings(node["keys"]), self.siblings(node["values"])
                return dict(zip(keys, values, strict=True))
            case "strategy":
                return self.strategy(node)
            case "module":
                return self.module(node)
        raise ValueError(f"unknown entry {node['type']!r}")

    def siblings(self, nodes: Iterable[Any]) -> list[Any]:
        values, owner = [], None
        for node in nodes:
            if isinstance(node, dict) and node["type"] == "state" and owner is not None:
                values.append(self.state(node, owner))
            else:
                values.append(self.value(node))
            owner = values[-1] if isinstance(values[-1], Strategy) else owner
        return values

    def array(self, node: Any) -> Any:
        array = self.read(node["index"])
        if "dtype" in node:
            array = array.view(jnp.dtype(node["dtype"]))
        if node["type"] == "numpy":
            return array[()] if node["scalar"] else array
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise Unusable(
                f"it holds {array.dtype} arrays, which JAX would round. First call "
                'jax.config.update("jax_enable_x64", True), or set JAX_ENABLE_X64=1'
            )
        return jax.device_put(array)

    def named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.array(node) for name, node in nodes.items()}

    def module(self, node: Any) -> Any:
        cls = CLASSES.get(node["class"])
        if cls is None:
            raise Unusable(
                f"it holds a {node['class']!r}, which is not a known class. If it is yours, give "
                "it to jaxminimax.storage.register first"
            )
        fields = dict(zip(node["fields"], self.siblings(node["fields"].values()), strict=True))
        if self.format == 1:
            fields = migrations.fields_from_format_1(node["class"], fields)
        if fields.keys() != {field.name for field in dataclasses.fields(cls)}:
            # The class has changed since, and its constructor knows what the new fields hold.
            try:
                inspect.signature(cls).bind(**fields)
            except TypeError as error:
                raise Unusable(f"its {cls.__name__} no longer fits the class: {error}") from error
            return cls(**fields)
        # As in unflattening a pytree, since a constructor would refuse a batch of games.
        module = object.__new__(cls)
        for name, field in fields.items():
            object.__setattr__(module, name, field)
        return module

    def strategy(self, node: Any) -> Strategy:
        game, batch_axes = self.value(node["game"]), node["batch_axes"]
        if self.same_release:
            strategy = layout.rebuild_strategy(game, self.named(node["arrays"]), batch_axes)
            if strategy is not None:
                return strategy
        return layout.solve_batch(game, batch_axes)

    def state(self, node: Any, strategy: Strategy) -> State:
        arrays, old = self.named(node["arrays"]), self.format == 1
        arrays = migrations.arrays_from_format_1(strategy, arrays) if old else arrays
        state = layout.rebuild_state(strategy, arrays)
        if state is None:
            raise Unusable(f"its state is not one that a {type(strategy.game).__name__} plays from")
        return migrations.state_from_format_1(strategy, state) if old else state
