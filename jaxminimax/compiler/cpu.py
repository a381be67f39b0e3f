"""A job as a CPU kernel: a SIMD lane for each series, and blocks of them on every core."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxminimax.compiler import runtime
from jaxminimax.compiler.arithmetic import Arithmetic
from jaxminimax.compiler.arrays import Array, Memory
from jaxminimax.compiler.job import Job, Layout, Unsupported, power_of_two
from jaxminimax.compiler.llvm import LlvmWriter, host_vector_bytes
from jaxminimax.compiler.steps import copy, is_owner, locate, read, write_round
from jaxminimax.compiler.transposes import transpose
from jaxminimax.compiler.writer import BOOL, INDEX, Position, Value

# In one equation, and in one product of matrices. XLA's libraries do better with more.
_MOST_OPERATIONS, _LARGEST_PRODUCT = 2**21, 2**15
_UNROLLED = 36  # Entries in an array that is held as scalars.
_GROUP_BYTES = 4096  # With time first, blocks move on together until they read this much a row.
_SETTLING_SPAN = 240  # Rounds in a stretch that may be skipped. Most short periods divide this.
_SMALL_JOB = 50_000  # Operations. Compiling a smaller job with care would never pay.
_WORTH_A_THREAD = 200_000  # Vector operations.


class Plan(NamedTuple):
    """How a job is cut up.

    Attributes:
        axis: The batch axis that goes in the lanes.
        lanes: How many series make a block.
        span: How many rounds make a tile, which a block plays without a break.
        group: How many blocks each play a tile before any plays the next.
        skipping: Whether a tile that repeats the one before is copied from it.
    """

    axis: int
    lanes: int
    span: int
    group: int
    skipping: bool


def cores() -> int:
    """How many cores the process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def run(job: Job, operands: Sequence[jax.Array], results: Sequence[Any]) -> list[jax.Array]:
    """The job's results, which have the given types."""
    sizes = job.sizes()
    if max(sizes, default=0) > _MOST_OPERATIONS or job.largest_product() > _LARGEST_PRODUCT:
        raise Unsupported("a large array")
    operations = sum(sizes) + 4 * sum(x.size for x in job.rows + job.outputs) + 1
    work = operations * job.length * math.prod(job.batch)
    plan = _plan(job, sizes, work)
    # For one series, a long vector is faster in the lanes than as scalars.
    writer = LlvmWriter(host_vector_bytes(), (_UNROLLED, _UNROLLED if plan.lanes > 1 else 6))
    kernel = _Kernel(writer, job, plan, runtime.buffers(writer, len(operands), len(results)))
    kernel.write()
    blocks = math.prod(kernel.grid)
    workers = max(1, min(cores(), blocks, work // plan.lanes // _WORTH_A_THREAD))
    pieces = min(blocks, workers * (1 if plan.group > 1 else 8))
    sharing = runtime.Sharing(blocks, pieces, workers)
    return runtime.call(writer, sharing, work > _SMALL_JOB, operands, results)


def _plan(job: Job, sizes: list[int], work: int) -> Plan:
    timed, state = job.rows + job.outputs, sum(x.size for x in job.init)
    floats = [x.dtype.itemsize for x in timed + job.init if x.dtype.kind == "f"]
    native = host_vector_bytes() // max(floats, default=4)
    axis = max(reversed(range(len(job.batch))), key=lambda i: min(job.batch[i], native), default=0)
    series = job.batch[axis] if job.batch else 1
    lanes = power_of_two(min(series, native))
    if work <= _SMALL_JOB or (lanes > 1 and _is_wide(job, sizes, axis)):
        lanes = 1
    elif sum(sizes) < 400 and series >= 8 * native:
        lanes *= 2 if timed else 4  # Several vectors hide each other's latency.
    if lanes == 1:
        contiguous = all(x.time == x.size for x in timed)
        skipping = job.settles and contiguous and job.length >= 4 * _SETTLING_SPAN
        return Plan(axis, 1, _SETTLING_SPAN if skipping else job.length, 1, skipping)
    time_first = any(0 < x.strides[axis] < x.time for x in timed)
    group = _GROUP_BYTES // (4 * lanes) if time_first and state <= _UNROLLED else 1
    span = min(job.length, 16 if time_first else 64) if timed else job.length
    return Plan(axis, lanes, span, group, False)


def _is_wide(job: Job, sizes: list[int], axis: int) -> bool:
    """Whether one series' arrays can fill the lanes, or a block's would not fit the cache."""
    rows = [x.size for x in job.rows + job.outputs if x.strides[axis]]
    return (
        any(n >= 32 for n in rows) or any(x.size > 100 for x in job.init) or max([0, *sizes]) > 1024
    )


class _Block(NamedTuple):
    """A block's coordinates in the batch, where its carry is kept, and each of its arrays."""

    series: list[Position]
    kept: list[Memory]
    constants: list[Memory]
    init: list[Memory]
    rows: list[Memory]
    ends: list[Memory]
    outputs: list[Memory]


class _Kernel:
    def __init__(self, writer: LlvmWriter, job: Job, plan: Plan, pointers: list[str]) -> None:
        self.writer, self.job, self.plan, self.pointers = writer, job, plan, pointers
        # Neighbouring blocks differ on the axis of the lanes.
        self.axes = sorted(range(len(job.batch)), key=lambda axis: axis == plan.axis)
        self.grid = [-(-job.batch[a] // (plan.lanes if a == plan.axis else 1)) for a in self.axes]
        self.kept = [self.room(x, plan.group * x.size) for x in job.init]

    def room(self, layout: Layout, count: int) -> Memory:
        varies = self.plan.lanes > 1 and layout.strides[self.plan.axis]
        return Memory.new(self.writer, layout.dtype, count, self.plan.lanes if varies else 1)

    def write(self) -> None:
        writer, job, plan = self.writer, self.job, self.plan
        first, last = (writer.index(Value(name, INDEX)) for name in ("%first", "%last"))
        tiles = -(-job.length // plan.span)
        # The short tile comes first. What it writes past its end, the next one writes over.
        short = job.length - (tiles - 1) * plan.span
        for group in writer.each(writer.unravel(last - first + plan.group - 1, [0, plan.group])[0]):
            start = first + group * plan.group
            count = writer.least(plan.group, last - start) if plan.group > 1 else 1
            for block in self.blocks(start, count):
                copy(block.init, block.kept, job.init)
            for tile in writer.each(tiles):
                rounds = writer.least(tile * plan.span + short, plan.span)
                t = tile * plan.span + short - rounds
                t = job.length - plan.span - t if job.reverse else t
                for block in self.blocks(start, count):
                    if plan.skipping:
                        self.play_or_skip(block, tile, t, rounds)
                    else:
                        self.play(block, t, rounds)
            for block in self.blocks(start, count):
                for kept, end, layout in zip(block.kept, block.ends, job.ends, strict=True):
                    with writer.when(is_owner(writer, layout, block.series)):
                        copy([kept], [end], [layout])

    def blocks(self, start: Position, count: Position) -> Iterator[_Block]:
        writer, job, plan = self.writer, self.job, self.plan
        for slot in writer.each(count):
            where = dict(zip(self.axes, writer.unravel(start + slot, self.grid), strict=True))
            if plan.lanes > 1:  # The last block is moved back to fit, and overlaps.
                lane = writer.least(
                    where[plan.axis] * plan.lanes, job.batch[plan.axis] - plan.lanes
                )
                where[plan.axis] = writer.across(plan.lanes) + lane
            series = [where[axis] for axis in sorted(where)]
            pairs = zip(self.pointers, job.layouts, strict=True)
            arrays = job.grouped([locate(writer, pointer, x, series) for pointer, x in pairs])
            kept = [m.after(slot * x.size) for m, x in zip(self.kept, job.init, strict=True)]
            yield _Block(series, kept, *arrays)

    def play(self, block: _Block, t: Position, rounds: Position) -> None:
        """Plays some rounds of the tile that starts at `t`."""
        writer, job = self.writer, self.job
        rows = [_Tile(self, m, x, t) for m, x in zip(block.rows, job.rows, strict=True)]
        outputs = [_Tile(self, m, x, t) for m, x in zip(block.outputs, job.outputs, strict=True)]
        owners = [is_owner(writer, x, block.series) for x in job.outputs]
        carry = [self.room(x, x.size) for x in job.init]
        constants = read(block.constants, job.constants)
        copy(block.kept, carry, job.init)
        for tile in rows:
            tile.move(inwards=True)
        for r in writer.each(rounds):
            r = self.plan.span - 1 - r if job.reverse else r

            def keep(results: list[Array], r: Position = r) -> None:
                for x, tile, owner in zip(results, outputs, owners, strict=True):
                    with writer.when(owner):
                        x.write_to(tile.row(r))

            for tile in rows + outputs if self.plan.group > 1 else ():
                tile.prefetch(r)
            write_round(writer, job, constants, carry, [tile.row(r) for tile in rows], keep)
        for tile, owner in zip(outputs, owners, strict=True):
            with writer.when(owner):
                tile.move(inwards=False)
        copy(carry, block.kept, job.init)

    def play_or_skip(self, block: _Block, tile: Position, t: Position, rounds: Position) -> None:
        """If a tile starts as the one before did, and has its rows, it must have its results."""
        writer, job, span, op = self.writer, self.job, self.plan.span, Arithmetic(self.writer)
        before = [self.room(x, x.size) for x in job.init]
        previous = t + (span if job.reverse else -span)

        def stretches(memory: Memory, x: Layout) -> tuple[Memory, Memory, int]:
            return memory.after(t * x.time), memory.after(previous * x.time), span * x.size

        repeats = Memory.new(writer, BOOL, 1, 1)
        repeats.store(writer.test("sgt", tile, 1))
        states = [(*pair, x.size) for *pair, x in zip(block.kept, before, job.init, strict=True)]
        for pair in [*states, *map(stretches, block.rows, job.rows, strict=True)]:
            with writer.when(repeats.load()):
                repeats.store(
                    op("eq", Value(self.libc("i32", "memcmp", *pair), np.dtype("i4")), np.int32(0))
                )
        for memory, x in zip(block.outputs, job.outputs, strict=True):
            with writer.when(op("and", repeats.load(), is_owner(writer, x, block.series))):
                self.libc("ptr", "memcpy", *stretches(memory, x))
        with writer.when(op("not", repeats.load())):
            copy(block.kept, before, job.init)
            self.play(block, t, rounds)

    def libc(self, result: str, name: str, a: Memory, b: Memory, count: int) -> str:
        places = (self.writer.address(m.pointer, m.stored_dtype, m.start.first()) for m in (a, b))
        return self.writer.call(result, name, *places, f"i64 {count * a.dtype.itemsize}")


class _Tile:
    """A block's rounds of one array. Unless its series are neighbours, they are transposed."""

    def __init__(self, kernel: _Kernel, memory: Memory, layout: Layout, t: Position) -> None:
        self.source, self.layout, self.span = (
            memory.after(t * layout.time),
            layout,
            kernel.plan.span,
        )
        self.writer = kernel.writer
        turned = memory.start.step > 1 and layout.size
        self.copy = kernel.room(layout, self.span * layout.size) if turned else None

    def row(self, r: Position) -> Memory:
        if self.copy is None:
            return self.source.after(r * self.layout.time)
        return self.copy.after(r * self.layout.size)

    def prefetch(self, r: Position) -> None:
        """Fetches this round for the block after next. The hardware would not see it coming."""
        if self.source.start.step == self.layout.size:
            count = self.source.lanes * self.layout.size
            ahead = self.source.after(r * self.layout.time + 2 * count)
            self.writer.prefetch(ahead.pointer, ahead.stored_dtype, ahead.start, count)

    def move(self, inwards: bool) -> None:
        size, time = self.layout.size, self.layout.time
        if self.copy is not None and time == size:
            transpose(self.source, self.copy, self.span * size, inwards)
        elif self.copy is not None:
            for r in self.writer.each(self.span):
                transpose(self.source.after(r * time), self.row(r), size, inwards)
