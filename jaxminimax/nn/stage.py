"""A layer as a member of `eqx.nn.Sequential`."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array


class Stage(eqx.nn.StatefulLayer):
    """Gives a layer's outputs without its state, which is what `eqx.nn.Sequential` passes on.

    A layer that takes labels gets them from a pair: its stage's input is `(x, y)`.

    Args:
        layer: Any layer of `jaxminimax.nn`.
        carry_like: An input of any length, of which only the shapes and dtypes count. With it, the
            layer's state goes from call to call in the model's `eqx.nn.State`. Without it, every
            call starts afresh.

    Example:
        >>> from jaxminimax.nn import TrackingLayer
        >>> model = eqx.nn.Sequential([Stage(TrackingLayer(2)), eqx.nn.Lambda(jax.nn.relu)])
        >>> model(np.ones((5, 2))).shape
        (5, 2)
    """

    layer: Callable[..., tuple[Array, Any]]
    index: eqx.nn.StateIndex | None

    def __init__(self, layer: Callable[..., tuple[Array, Any]], *, carry_like: Any = None) -> None:
        self.layer, self.index = layer, None
        if carry_like is not None:  # One row of padding leaves the state as it starts.
            row = jax.tree.map(lambda a: np.zeros((1, *a.shape[1:]), a.dtype), carry_like)
            self.index = eqx.nn.StateIndex(layer(*_arguments(row), mask=np.zeros(1, bool))[1])

    def is_stateful(self) -> bool:
        return self.index is not None

    def __call__(self, x: Any, state: Any = None, *, key: Array | None = None) -> Any:
        """The outputs, and with `carry_like` the new `eqx.nn.State` too."""
        if self.index is None:
            outputs = self.layer(*_arguments(x), key=key)[0]
            return outputs if state is None else (outputs, state)
        if not isinstance(state, eqx.nn.State):
            raise TypeError(
                "a Stage with carry_like needs the model's state: build the model with "
                "eqx.nn.make_with_state, and call model(x, state)"
            )
        outputs, last = self.layer(*_arguments(x), state=state.get(self.index), key=key)
        return outputs, state.set(self.index, last)


def _arguments(x: Any) -> tuple[Any, ...]:
    return x if isinstance(x, tuple) else (x,)
