"""Chooses how a loop runs at lowering, when its batches and its platform are known.

An engine is a function `(loop, *operands) -> results` with the values of `Loop.plain`.
"""

import functools
import math
from typing import Any, NamedTuple

from jax.interpreters import mlir
from jaxtyping import Array

from jaxminimax.scans import affine, choice
from jaxminimax.scans.guessing import guessed, guessed_once, may_forget
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.program import Loop
from jaxminimax.scans.serial import serial


class Accelerator(NamedTuple):
    """When a device that pays for each sequential step cuts a loop into chunks.

    Attributes:
        backend: The compiler's module for the device, if it has one.
        unroll: Rounds in each iteration of a loop that XLA runs.
        rounds: The fewest rounds that are worth cutting.
        span: The fewest in a chunk.
        threads: Series times chunks beyond this gain nothing.
        chunks: The most that can be joined quickly.
        join: How a linear loop's chunks are joined.
    """

    backend: str | None
    unroll: int
    rounds: int
    span: int
    threads: int
    chunks: int
    join: affine.Join


XLA = Accelerator(None, 8, 192, 32, 2**23, 2**20, affine.by_tree)
KERNELS = Accelerator("compiler.gpu", 8, 2048, 64, 2**17, 1024, affine.by_loop)


def on_cpu(loop: Loop, *operands: Array) -> list[Array]:
    """A kernel. A few long series fill its lanes with chunks; a sweep skips what repeats."""
    run, series = functools.partial(serial, "compiler.cpu", 1), math.prod(loop.batch)
    if loop.kind != "sweep" and series < 8 and loop.length >= 2**18 and may_forget(loop):
        count = 32 * math.ceil(loop.length / 2**19)
        return guessed_once(run, loop.length // count, loop, *operands)
    return run(loop, *operands)


def on_accelerator(device: Accelerator, local: bool, loop: Loop, *operands: Array) -> list[Array]:
    """Chunks, where a loop is long and its series alone would leave the device idle."""
    run = functools.partial(serial, device.backend, device.unroll)
    count = min(device.threads // math.prod(loop.batch), loop.length // device.span)
    if loop.length < device.rounds or count < min(16, device.rounds // device.span):
        return run(loop, *operands)
    if (joined := min(count, device.chunks, affine.most_chunks(loop))) >= min(count, 16):
        span = -(-loop.length // joined)
        return affine.corrected(run, device.join, span + -span % 16, loop, *operands)
    # Devices that share a batch would have to agree on every guess.
    if loop.kind != "linear" and (local or not loop.batch) and may_forget(loop):
        span = max(loop.length // count, 240 if device.backend else device.span)
        return guessed(run, span, min(max(loop.length // span // 4, 4), 1024), loop, *operands)
    return run(loop, *operands)


def _lower(platform: str, context: Any, *operands: Any, loop: Loop) -> Any:
    module, name = context.module_context, choice.chosen()
    local = _is_local(module.axis_context)
    # An exported program must run with JAX alone, and XLA cannot partition a kernel.
    compiling = name == "auto" and local and not module.lowering_parameters.for_export

    def run(*operands: Array) -> list[Array]:
        if name == "plain":
            return loop.plain(*operands)
        if platform == "cpu" and name == "auto":
            return on_cpu(loop, *operands) if compiling else serial(None, 1, loop, *operands)
        if platform == "cpu":  # Unrolled code is slow to compile for a CPU, and no faster.
            return on_accelerator(XLA._replace(unroll=1), local, loop, *operands)
        kernels = compiling and platform == "cuda" and choice.load("compiler.gpu")
        return on_accelerator(KERNELS if kernels else XLA, local, loop, *operands)

    return mlir.lower_fun(run)(context, *operands)


def _is_local(axes: Any) -> bool:
    """Whether each device has a loop of its own: there is one device, or a `shard_map` of all."""
    if hasattr(axes, "num_devices"):
        return axes.num_devices == 1
    return set(axes.mesh.axis_names) <= axes.manual_axes


mlir.register_lowering(loop_p, functools.partial(_lower, "other"))
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(loop_p, functools.partial(_lower, _platform), _platform)
