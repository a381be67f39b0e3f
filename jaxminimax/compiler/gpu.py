"""A job as a Mosaic GPU kernel: a thread for each series, whose carry stays in registers."""

import math
from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental.mosaic import gpu as mosaic

from jaxminimax.compiler.arrays import Array, Memory
from jaxminimax.compiler.job import Job, Layout, Unsupported, power_of_two
from jaxminimax.compiler.mosaic import THREADS, MosaicWriter
from jaxminimax.compiler.steps import copy, is_owner, locate, read, write_round
from jaxminimax.compiler.writer import Position

_MOST_OPERATIONS = 8192  # In a round. One thread would be too slow for more.
_LONGEST_TILE = 16  # Rounds whose loads are all under way before the first is played.
_TILE_OPERATIONS = 768


def run(job: Job, operands: Sequence[jax.Array], results: Sequence[Any]) -> list[jax.Array]:
    """The job's results, which have the given types."""
    sizes, series = job.sizes(), math.prod(job.batch)
    largest = max([0, *sizes, *(x.size for x in job.init + job.rows + job.outputs)])
    if largest > MosaicWriter.unrolled[0] or sum(sizes) > _MOST_OPERATIONS:
        raise Unsupported("a large step")
    entries = sum(x.size for x in job.rows + job.outputs)
    cost = max(sum(sizes), 8 * entries, 1)
    span = power_of_two(min(_LONGEST_TILE, _TILE_OPERATIONS // cost, job.length)) if entries else 1

    def body(_: Any, *buffers: Any) -> None:
        writer = MosaicWriter()
        pointers = [writer.pointer(buffer) for buffer in buffers[:-1]]
        with writer.when(writer.test("slt", writer.thread(), series)):
            _write_thread(writer, job, pointers, span)

    grid, block = (-(-series // THREADS), 1, 1), (THREADS, 1, 1)
    given = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
    kernel = mosaic.as_gpu_kernel(body, grid, block, given, [*results], (), kernel_name="scan")
    return list(kernel(*operands))


def _write_thread(writer: MosaicWriter, job: Job, pointers: list[Any], span: int) -> None:
    # Neighbouring threads take the series that lie closest in the largest array.
    def entries(x: Layout) -> int:
        return x.size * math.prod(
            n for n, stride in zip(job.batch, x.strides, strict=True) if stride
        )

    strides = max(job.rows + job.outputs or job.ends, key=entries).strides
    axes = sorted(range(len(job.batch)), key=lambda axis: -(strides[axis] or math.inf))
    where = writer.unravel(writer.thread(), [job.batch[axis] for axis in axes])
    series = [where[axes.index(axis)] for axis in range(len(axes))]
    arrays = [locate(writer, p, x, series) for p, x in zip(pointers, job.layouts, strict=True)]
    constants, init, rows, ends, outputs = job.grouped(arrays)
    constants = read(constants, job.constants)
    carry = [Memory.new(writer, x.dtype, x.size, 1) for x in job.init]

    def play(t: Position, count: int) -> None:
        given, made = (
            [Memory.new(writer, x.dtype, count * x.size, 1) for x in layouts]
            for layouts in (job.rows, job.outputs)
        )
        for memory, tile, x in zip(rows, given, job.rows, strict=True):
            _move(memory.after(t * x.time), tile, x, count, inwards=True)
        for r in range(count)[:: -1 if job.reverse else 1]:

            def keep(results: list[Array], r: int = r) -> None:
                for result, tile in zip(results, made, strict=True):
                    result.write_to(tile.after(r * result.size))

            row = [tile.after(r * x.size) for tile, x in zip(given, job.rows, strict=True)]
            write_round(writer, job, constants, carry, row, keep)
        for memory, tile, x in zip(outputs, made, job.outputs, strict=True):
            with writer.when(is_owner(writer, x, series)):
                _move(memory.after(t * x.time), tile, x, count, inwards=False)

    copy(init, carry, job.init)
    tiles, rest = divmod(job.length, span)
    stretches = [(0, tiles, span), (tiles * span, rest, 1)]
    for first, count, size in stretches[:: -1 if job.reverse else 1]:
        for i in writer.each(count):
            play((count - 1 - i if job.reverse else i) * size + first, size)
    for memory, end, x in zip(carry, ends, job.ends, strict=True):
        with writer.when(is_owner(writer, x, series)):
            copy([memory], [end], [x])


def _move(memory: Memory, tile: Memory, layout: Layout, count: int, inwards: bool) -> None:
    """Copies some rounds into a thread's tile or out of it, 16 bytes at a time if they align."""
    writer, dtype = memory.start.writer, memory.stored_dtype
    runs, length = (1, count * layout.size) if layout.time == layout.size else (count, layout.size)
    apart = count * layout.time if runs == 1 else layout.time
    together = math.gcd(min(16 // dtype.itemsize, 4), length, apart, layout.offset, *layout.strides)
    for run in range(runs):
        for entry in range(0, length, together):
            places = memory.after(run * layout.time + entry), tile.after(run * length + entry)
            source, target = (
                m.after(writer.across(together)) for m in places[:: 1 if inwards else -1]
            )
            writer.store(
                target.pointer, writer.load(source.pointer, dtype, source.start), target.start
            )
