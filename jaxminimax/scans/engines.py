"""Chooses a loop's engine at lowering, when its batches and its platform are known.

An engine is a function `(loop, *operands) -> results` with the values of `Loop.plain`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jaxtyping import Array

from jaxminimax.scans.chunks import can_chunk, chunked
from jaxminimax.scans.jaxprs import bind, equations, evaluate, live_part
from jaxminimax.scans.kernel import MOST_ENTRIES, NotSelfContained
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.program import Loop
from jaxminimax.scans.scalars import SMALL, worth_splitting
from jaxminimax.scans.serial import serial
from jaxminimax.scans.settling import can_settle, settled
from jaxminimax.scans.tiles import tiled

Engine = Callable[..., list[Array]]

# How many series go down the time axis together on a CPU. With time last each series is a stream
# of its own through the cache, so few fit, but LLVM is slow to compile fewer than this.
_STRIDED_BLOCK = 64
_CONTIGUOUS_BLOCK = 1024
# Series times rounds: in a tile, and in the smallest job that is worth the tiles' compile time.
# Tiles of vectors take longer to compile, so four of their entries count as one.
_TILE = 8192
_LARGE = 2**20

# An accelerator pays for each iteration, whatever it does. Unrolling slows a CPU down.
_UNROLL = 8
# Rounds in a block that may be skipped. Most short periods divide these.
_ACCELERATOR_SPAN = 48
_CPU_SPAN = 840


def on_one_cpu(loop: Loop, *operands: Array) -> list[Array]:
    """The engine for a CPU that holds all the data: one kernel, if the step allows that."""
    entries = max([1, *map(_entries, equations(loop.step.jaxpr))])
    if entries > MOST_ENTRIES:
        return on_several_cpus(loop, *operands)
    series = math.prod(loop.batch)
    largest = max((x.size for x in loop.operands(operands)[2]), default=0)
    transposing = not loop.time_first and max(series * loop.length, largest // 4) >= _LARGE
    # A plain scan's block must not depend on its length, or its last bits would too.
    room = _CONTIGUOUS_BLOCK if series > 4 * _CONTIGUOUS_BLOCK else series
    room = _STRIDED_BLOCK if transposing and loop.kind != "any" else room
    block = _block(loop.batch, room)
    if block != loop.batch and (entries > SMALL or not worth_splitting(loop.step)):
        block = _block(loop.batch, min(room, MOST_ENTRIES // entries))
    try:
        if can_settle(loop) and loop.length >= 256 * _CPU_SPAN and block == loop.batch:
            return tiled(loop, *operands, block=block, span=_CPU_SPAN, skipping=True)
        if transposing or block != loop.batch:
            (span,) = _block((loop.length,), max(_TILE // math.prod(block), 32))
            return tiled(loop, *operands, block=block, span=span)
        return _time_first(functools.partial(serial, unroll=None), loop, *operands)
    except NotSelfContained:
        return on_several_cpus(loop, *operands)


def on_several_cpus(loop: Loop, *operands: Array) -> list[Array]:
    """The engine for a batch that may be sharded, and so must not be cut into blocks."""
    return _time_first(functools.partial(serial, unroll=1), loop, *operands)


def on_accelerator(loop: Loop, *operands: Array) -> list[Array]:
    """The engine for devices on which a sequential step is dear."""
    if can_chunk(loop):
        jaxpr, live, _ = live_part(lambda xs: chunked(loop, *xs), operands)
        return evaluate(jaxpr, live, bind)
    if can_settle(loop) and loop.length >= 4 * _ACCELERATOR_SPAN:
        engine = functools.partial(settled, _unrolled, _ACCELERATOR_SPAN)
        return _time_first(engine, loop, *operands)
    return _time_first(_unrolled, loop, *operands)


def on_several_accelerators(loop: Loop, *operands: Array) -> list[Array]:
    """A sharded batch of sweeps does not settle: the devices would have to agree on each skip."""
    unsettled = loop.replace(kind="any") if loop.kind == "sweep" and loop.batch else loop
    return on_accelerator(unsettled, *operands)


def _block(batch: tuple[int, ...], room: int) -> tuple[int, ...]:
    """How many series of each batch to take at once, with at most `room` in all."""
    block = ()
    for size in reversed(batch):
        # Equal blocks, so that the last repeats few series, but in whole vectors of 8.
        width = min(8 * math.ceil(size / math.ceil(size / room) / 8), room, size)
        block, room = (width, *block), room // width
    return block


def _entries(equation: Any) -> int:
    """The size of the equation's largest result, or of a matrix product before it is summed."""
    size = max((v.aval.size for v in equation.outvars), default=0)
    if equation.primitive.name != "dot_general":
        return size
    summed = equation.params["dimension_numbers"][0][0]
    return size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)


def _unrolled(loop: Loop, *operands: Array) -> list[Array]:
    return serial(loop, *operands, unroll=_UNROLL)


def _time_first(engine: Engine, loop: Loop, *operands: Array) -> list[Array]:
    """Runs the engine on arrays in which each round's row is contiguous."""
    if loop.time_first:
        return engine(loop, *operands)
    moved = [
        jnp.moveaxis(x, sum(port.batched), 0) if port.timed else x
        for x, port in zip(operands, loop.inputs, strict=True)
    ]
    return [
        jnp.moveaxis(x, 0, sum(port.batched)) if port.timed else x
        for x, port in zip(engine(loop.replace(time_first=True), *moved), loop.outputs, strict=True)
    ]


def lower(alone: Engine, sharded: Engine, context: Any, *operands: Any, loop: Loop) -> Any:
    engine = alone if _is_local(context.module_context.axis_context) else sharded
    return mlir.lower_fun(functools.partial(engine, loop))(context, *operands)


def _is_local(axes: Any) -> bool:
    """Whether each device has a loop of its own: there is one device, or a `shard_map` of all."""
    if hasattr(axes, "num_devices"):
        return axes.num_devices == 1
    # Older releases abort on a CPU kernel in a program for several devices.
    return jax.__version_info__ >= (0, 12, 2) and set(axes.mesh.axis_names) <= axes.manual_axes


mlir.register_lowering(loop_p, functools.partial(lower, on_accelerator, on_several_accelerators))
mlir.register_lowering(loop_p, functools.partial(lower, on_one_cpu, on_several_cpus), "cpu")
