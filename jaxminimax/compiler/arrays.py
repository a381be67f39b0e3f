"""One series' arrays inside a kernel. Each is a function from an index to a scalar.

A small array is evaluated at once, entry by entry, and so lives in registers. A large one stays a
function, which fuses with its neighbours, until it must be stored: then a loop evaluates it.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxminimax.compiler.arithmetic import Arithmetic
from jaxminimax.compiler.job import power_of_two
from jaxminimax.compiler.writer import BOOL, Index, Position, Scalar, Value, Writer, lanes_of

REGISTERS = 4  # A vector of entries may take up to this many.

Shape = tuple[int, ...]
At = Callable[[Sequence[Position]], Scalar]


class Memory(NamedTuple):
    """Entries at `start + stride * position`. If series differ, `start` has a lane for each."""

    pointer: Any
    dtype: np.dtype
    start: Index
    stride: int = 1

    @classmethod
    def new(cls, writer: Writer, dtype: np.dtype, count: int, lanes: int) -> "Memory":
        return cls(writer.scratch(dtype, count, lanes), dtype, writer.across(lanes), lanes)

    @property
    def lanes(self) -> int:
        return self.start.lanes

    @property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def after(self, position: Position) -> "Memory":
        return self._replace(start=self.start + position * self.stride)

    def load(self, position: Position = 0) -> Scalar:
        writer = self.start.writer
        stored = writer.load(self.pointer, self.stored_dtype, self.after(position).start)
        return Arithmetic(writer).cast(stored, self.dtype)

    def store(self, x: Scalar, position: Position = 0) -> None:
        writer = self.start.writer
        stored = Arithmetic(writer).cast(x, self.stored_dtype)
        writer.store(self.pointer, stored, self.after(position).start)


class Array:
    """`at(index)` writes the code that gives an entry.

    Attributes:
        lanes: 1 if all series share it.
        costly: Whether `at` computes, rather than only reads.
        scalars: The entries in row-major order, if it is small.
        memory: Where they lie in that order, if anywhere.
    """

    def __init__(
        self, writer: Writer, shape: Shape, dtype: np.dtype, lanes: int, at: At, costly: bool
    ) -> None:
        self.writer, self.shape, self.dtype, self.lanes = writer, tuple(shape), dtype, lanes
        self.size, self._at, self.costly = math.prod(shape), at, costly
        self.scalars: list[Scalar] | None = None
        self.memory: Memory | None = None
        if is_small(writer, shape):
            self.scalars, self.costly = [at(i) for i in np.ndindex(*shape)], False

    @classmethod
    def of(cls, memory: Memory, shape: Shape) -> "Array":
        """What the memory holds. A small array is read now, and a large one when it is used."""
        at = lambda i: memory.load(ravel(i, shape))  # noqa: E731
        array = cls(memory.start.writer, shape, memory.dtype, memory.lanes, at, False)
        array.memory = memory if array.scalars is None else None
        return array

    def at(self, index: Sequence[Position]) -> Scalar:
        if self.scalars is None and self.memory is None:
            return self._at(index)
        return self.flat(ravel(index, self.shape))

    def flat(self, position: Position) -> Scalar:
        """An entry by its row-major position. A variable one needs the array `stored`."""
        if self.scalars is not None and (self.size == 1 or not isinstance(position, Index)):
            return self.scalars[0 if isinstance(position, Index) else position]
        assert self.memory is not None
        return self.memory.load(position)

    def stored(self) -> "Array":
        """This array, once it is in memory. Call it outside any loop over entries."""
        if self.memory is None and self.size != 1:
            self.memory, self.costly = self.copy(), False
        return self

    def indexable(self) -> "Array":
        """This array, once `at` takes a loop's variables."""
        return self if self.scalars is None else self.stored()

    def copy(self, lanes: int = 1) -> Memory:
        memory = Memory.new(self.writer, self.dtype, self.size, max(self.lanes, lanes))
        self.write_to(memory)
        return memory

    def write_to(
        self, memory: Memory, place: Callable[[Sequence[Position]], Position] | None = None
    ) -> None:
        """Stores each entry, in row-major order or at `place(index)`."""
        if self.scalars is not None:
            every: Any = np.ndindex(*self.shape)
        else:
            every = indices(self.writer, self.shape, width(memory, self.shape))
        for index in every:
            memory.store(self.at(index), place(index) if place else ravel(index, self.shape))


def is_small(writer: Writer, shape: Shape) -> bool:
    most, longest = writer.unrolled
    return math.prod(shape) == 0 or (math.prod(shape) <= most and max((0, *shape)) <= longest)


def ravel(index: Sequence[Position], shape: Shape) -> Position:
    flat: Position = 0
    for position, size in zip(index, shape, strict=True):
        flat = flat if size == 1 else flat * size + position
    return flat


def width(memory: Memory, shape: Shape) -> int:
    """How many entries along the last axis go in one vector, if no series need the lanes."""
    if memory.lanes > 1:
        return 1
    fitting = REGISTERS * memory.start.writer.vector_bytes // max(memory.dtype.itemsize, 4)
    return power_of_two(min(fitting, (1, *shape)[_last_axis(shape) + 1]))


def indices(writer: Writer, shape: Shape, lanes: int = 1) -> Iterator[list[Position]]:
    """Writes loops over an array's entries, several at a time. The last vector may overlap."""
    last = _last_axis(shape)

    def nest(index: list[Position]) -> Iterator[list[Position]]:
        if len(index) == len(shape):
            yield index
            return
        size = shape[len(index)]
        together = lanes if len(index) == last else 1
        for i in writer.each(-(-size // together)):
            if together > 1:
                i = writer.least(i * together, size - together) if size % together else i * together
                i = writer.across(together) + i
            yield from nest([*index, i])

    return nest([])


def derived(shape: Shape, dtype: np.dtype, at: At, *operands: Array, costly: bool = False) -> Array:
    """An array whose entries come from those of the operands."""
    writer = operands[0].writer
    if not is_small(writer, shape):
        for x in operands:  # An entry that is read many times is computed once.
            _ = x.stored() if x.costly and x.size < math.prod(shape) else x.indexable()
    costly = costly or any(x.costly for x in operands)
    return Array(writer, shape, dtype, lanes_of(*operands), at, costly)


def folded(
    name: str,
    neutral: np.generic,
    shapes: tuple[Shape, Shape],
    term: Callable[[Sequence[Position], Sequence[Position]], Scalar],
    *operands: Array,
) -> Array:
    """Entry `i` is `term(i, j)` combined over all `j` by the primitive `name`."""
    (shape, inner), writer, dtype = shapes, operands[0].writer, neutral.dtype
    combine = functools.partial(Arithmetic(writer), name)
    if is_small(writer, inner):

        def spelled_out(i: Sequence[Position]) -> Scalar:
            terms = [term(i, j) for j in np.ndindex(*inner)]
            return functools.reduce(combine, terms) if terms else neutral

        return derived(shape, dtype, spelled_out, *operands, costly=True)

    for x in operands:
        x.indexable()
    result = Memory.new(writer, dtype, math.prod(shape), lanes_of(*operands))

    def total(i: Sequence[Position], part: Shape, lanes: int, skip: int = 0) -> Scalar:
        running = Memory.new(writer, dtype, 1, max(result.lanes, lanes, lanes_of(*i)))
        running.store(neutral)
        for j in indices(writer, part, lanes):
            j[_last_axis(inner)] += skip
            running.store(combine(running.load(), term(i, j)))
        return running.load()

    # The lanes go along the result or along the terms, whichever lies closer in memory.
    outwards, inwards = width(result, shape), width(result, inner)
    if outwards > 1 and inwards > 1:
        along_result = _scattered(writer, lambda: term(_probe(writer, shape), [0] * len(inner)))
        along_terms = _scattered(writer, lambda: term([0] * len(shape), _probe(writer, inner)))
        outwards = 1 if along_terms < along_result else outwards
    inwards, last = 1 if outwards > 1 else inwards, _last_axis(inner)
    rest = inner[last] % inwards
    for i in indices(writer, shape, outwards):
        x = total(i, (*inner[:last], inner[last] - rest, *inner[last + 1 :]), inwards)
        while inwards > 1 and isinstance(x, Value) and x.lanes > 1:
            x = combine(*(writer.shuffle(x, x, half) for half in np.split(np.arange(x.lanes), 2)))
        if rest:
            x = combine(
                x, total(i, (*inner[:last], rest, *inner[last + 1 :]), 1, inner[last] - rest)
            )
        result.store(x, ravel(i, shape))
    return Array.of(result, shape)


def _last_axis(shape: Shape) -> int:
    """The last axis that has several entries, or else the last."""
    return max((axis for axis, size in enumerate(shape) if size > 1), default=len(shape) - 1)


def _probe(writer: Writer, shape: Shape) -> list[Position]:
    return [writer.across(2) if axis == _last_axis(shape) else 0 for axis in range(len(shape))]


def _scattered(writer: Writer, write: Callable[[], Any]) -> int:
    """How many loads in a piece of code skip entries. Nothing uses the code, so it is dropped."""
    before = writer.scattered_loads
    write()
    return writer.scattered_loads - before
