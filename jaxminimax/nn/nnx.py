"""The layers inside Flax NNX. Importing this module needs `flax`."""

from typing import Any

import equinox as eqx
import jax
from flax import nnx


class Trainable(nnx.Module):
    """A layer whose floating-point arrays are each an `nnx.Param`. Call it as the layer itself.

    NNX trains only `nnx.Param`s, so it takes a bare layer's λ and weights for constants.

    Example:
        >>> from jaxminimax import nn
        >>> module = Trainable(nn.TrackingLayer(3))
        >>> [leaf.shape for leaf in jax.tree.leaves(nnx.state(module, nnx.Param))]
        [(3,)]
    """

    def __init__(self, layer: eqx.Module) -> None:
        if not isinstance(layer, eqx.Module):
            raise TypeError(f"layer must be an Equinox module, got a {type(layer).__name__}")
        leaves, self.structure = jax.tree.flatten(layer)
        self.leaves = nnx.List(nnx.Param(a) if eqx.is_inexact_array(a) else a for a in leaves)

    @property
    def layer(self) -> Any:
        """The Equinox layer, with the parameters learned so far."""
        leaves = (a.get_value() if isinstance(a, nnx.Param) else a for a in self.leaves)
        return self.structure.unflatten(leaves)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.layer(*args, **kwargs)
