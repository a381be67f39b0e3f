"""The training loop that every comparison uses."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import optax
from jaxtyping import Array


@eqx.filter_jit
def descend(loss: Callable[..., Array], model: Any, data: Any, batches: Array, rate: Array) -> Any:
    """One step of Adam for each row of `batches`, which indexes the data, with a cosine decay."""
    schedule = optax.cosine_decay_schedule(1.0, len(batches))
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adam(lambda step: rate * schedule(step))
    )

    def step(carry: tuple, rows: Array) -> tuple[tuple, None]:
        model, moments = carry
        slopes = eqx.filter_grad(loss)(model, jax.tree.map(lambda a: a[rows], data))
        changes, moments = optimizer.update(slopes, moments)
        return (eqx.apply_updates(model, changes), moments), None

    return jax.lax.scan(step, (model, optimizer.init(model)), batches)[0][0]
