"""Chooses how a loop runs at lowering, when its batches and its platform are known.

An engine is a function `(loop, *operands) -> results` with the values of `Loop.plain`.
"""

import functools
import math
from typing import Any

from jax.interpreters import mlir
from jaxtyping import Array

from jaxminimax.scans import affine, choice
from jaxminimax.scans.guessing import guessed, guessed_once, may_forget
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.program import Loop
from jaxminimax.scans.serial import serial

_UNROLL = 8  # Rounds in each iteration of an accelerator's loop.
_SPAN = 32  # The fewest rounds in one of its chunks.
_FEWEST_CHUNKS = 6
_THREADS = 2**23  # Series times chunks beyond this gain nothing.
_MOST_JOINED = 2**20


def on_cpu(loop: Loop, *operands: Array) -> list[Array]:
    """A kernel. A few long series fill its lanes with chunks; a sweep skips what repeats."""
    run, series = functools.partial(serial, compiled=True), math.prod(loop.batch)
    if loop.kind != "sweep" and series < 8 and loop.length >= 2**18 and may_forget(loop):
        count = 32 * math.ceil(loop.length / 2**19)
        return guessed_once(run, loop.length // count, loop, *operands)
    return run(loop, *operands)


def on_accelerator(unroll: int, local: bool, loop: Loop, *operands: Array) -> list[Array]:
    """Chunks, where a loop is long and its series alone would leave the device idle."""
    run = functools.partial(serial, unroll=unroll)
    count = min(_THREADS // math.prod(loop.batch), loop.length // _SPAN)
    if count < _FEWEST_CHUNKS:
        return run(loop, *operands)
    if (joined := min(count, _MOST_JOINED, affine.most_chunks(loop))) >= min(count, 16):
        span = -(-loop.length // joined)
        return affine.corrected(run, span + -span % 16, loop, *operands)
    # Devices that share a batch would have to agree on every guess.
    if loop.kind != "linear" and (local or not loop.batch) and may_forget(loop):
        span = loop.length // count
        return guessed(run, span, min(max(count // 4, 4), 1024), loop, *operands)
    return run(loop, *operands)


def _lower(is_cpu: bool, context: Any, *operands: Any, loop: Loop) -> Any:
    module, name = context.module_context, choice.chosen()
    local = _is_local(module.axis_context)
    # An exported program must run with JAX alone, and XLA cannot partition a kernel.
    compiling = local and not module.lowering_parameters.for_export

    def run(*operands: Array) -> list[Array]:
        if name == "plain":
            return loop.plain(*operands)
        if is_cpu and name == "auto":
            return on_cpu(loop, *operands) if compiling else serial(loop, *operands)
        # Unrolled code is slow to compile for a CPU, and no faster.
        return on_accelerator(1 if is_cpu else _UNROLL, local, loop, *operands)

    return mlir.lower_fun(run)(context, *operands)


def _is_local(axes: Any) -> bool:
    """Whether each device has a loop of its own: there is one device, or a `shard_map` of all."""
    if hasattr(axes, "num_devices"):
        return axes.num_devices == 1
    return set(axes.mesh.axis_names) <= axes.manual_axes


mlir.register_lowering(loop_p, functools.partial(_lower, False))
mlir.register_lowering(loop_p, functools.partial(_lower, True), "cpu")
