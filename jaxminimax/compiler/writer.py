"""What a kernel is made of: instructions on scalars or SIMD vectors, memory, and loops."""

import abc
import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)


class Value(NamedTuple):
    """A number that the kernel computes, or one in each of several lanes."""

    handle: Any
    dtype: np.dtype
    lanes: int = 1
    factors: "tuple[Scalar, Scalar] | None" = None  # If it is a product of floats.


Scalar = Value | np.generic


def lanes_of(*items: Any) -> int:
    """The lanes of what is computed from these. An item with one lane serves them all."""
    return max((getattr(item, "lanes", 1) for item in items), default=1)


@dataclasses.dataclass(frozen=True)
class Index:
    """The position `variable + constant + step * lane`. It adds and scales like an integer.

    Keeping the parts apart shows when the lanes read neighbouring entries, or all the same one.
    """

    writer: "Writer"
    variable: Value | None = None
    constant: int = 0
    step: int = 0
    width: int = 1

    @property
    def lanes(self) -> int:
        return lanes_of(self.variable) if self.step == 0 else self.width

    def __add__(self, other: "Position") -> "Index":
        other = self.writer.index(other)
        a, b = self.variable, other.variable
        variable = self.writer.instruction("add", INDEX, a, b) if a and b else a or b
        constant, step = self.constant + other.constant, self.step + other.step
        width = self.width if self.step else other.width
        return Index(self.writer, variable, constant, step, width)

    def __mul__(self, factor: int) -> "Index":
        factor = int(factor)  # An equation's strides and sizes may be NumPy's integers.
        variable = self.variable if factor else None
        if variable and factor != 1:
            variable = self.writer.instruction("mul", INDEX, variable, np.int64(factor))
        return Index(self.writer, variable, self.constant * factor, self.step * factor, self.width)

    def __sub__(self, other: "Position") -> "Index":
        return self + other * -1

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def first(self) -> Scalar:
        """The position, less its step."""
        if self.variable and self.constant:
            return self.writer.instruction("add", INDEX, self.variable, np.int64(self.constant))
        return self.variable or np.int64(self.constant)

    def value(self) -> Scalar:
        """The position in each lane."""
        if self.step == 0:
            return self.first()
        ramp = self.writer.ramp(self.step, self.width)
        return self.writer.instruction("add", INDEX, self.first(), ramp)


Position = Index | int


class Writer(abc.ABC):
    """Writes a kernel. Instructions and predicates have LLVM's names.

    Attributes:
        vector_bytes: The size of a SIMD register.
        fuses: Whether the processor multiplies and adds in one instruction.
        unrolled: The most entries that an array may have, and the most on one axis, if it is to
            be held as scalars. Any other lives in memory, and is worked on by loops.
        scattered_loads: How many loads so far had lanes that were not neighbours in memory.
    """

    vector_bytes: int
    fuses: bool
    unrolled: tuple[int, int]
    scattered_loads: int = 0

    @abc.abstractmethod
    def instruction(self, name: str, dtype: np.dtype, *operands: Scalar) -> Value:
        """A binary operation, a cast or `select`, whose result has this dtype."""

    @abc.abstractmethod
    def compare(self, predicate: str, a: Scalar, b: Scalar) -> Value: ...

    @abc.abstractmethod
    def function(self, name: str, *operands: Scalar) -> Value:
        """A function of C's mathematical library."""

    @abc.abstractmethod
    def scratch(self, dtype: np.dtype, count: int, lanes: int = 1) -> Any:
        """A pointer to room for `count` entries in each lane."""

    @abc.abstractmethod
    def load(self, pointer: Any, dtype: np.dtype, index: Index) -> Value: ...

    @abc.abstractmethod
    def store(self, pointer: Any, x: Scalar, index: Index) -> None: ...

    @abc.abstractmethod
    def loop(self, count: Scalar) -> AbstractContextManager[Value]:
        """Repeats what is written inside, and gives the iteration's number."""

    @abc.abstractmethod
    def when(self, condition: Scalar) -> AbstractContextManager[None]: ...

    @abc.abstractmethod
    def ramp(self, step: int, lanes: int) -> Value:
        """`step * lane`."""

    @abc.abstractmethod
    def shuffle(self, a: Value, b: Value, picks: Any) -> Value:
        """The chosen lanes of `a` followed by `b`."""

    def index(self, x: Position | Scalar) -> Index:
        if isinstance(x, Index):
            return x
        return Index(self, x) if isinstance(x, Value) else Index(self, constant=int(x))  # pyright: ignore

    def across(self, lanes: int, step: int = 1) -> Index:
        """Zero in the first lane, and `step` more in each next one."""
        return Index(self, step=step if lanes > 1 else 0, width=lanes)

    def each(self, count: Position) -> Iterator[Position]:
        """`for i in writer.each(n)` writes a loop, so its body runs once in Python."""
        if isinstance(count, int) and count <= 1:
            yield from range(count)
        else:
            with self.loop(self.index(count).first()) as i:
                yield Index(self, i)

    def least(self, a: Position, b: Position) -> Position:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        x, y = self.index(a).value(), self.index(b).value()
        return self.index(self.instruction("select", INDEX, self.compare("slt", x, y), x, y))

    def test(self, predicate: str, a: Position, b: Position) -> Value:
        return self.compare(predicate, self.index(a).value(), self.index(b).value())

    def unravel(self, flat: Position, sizes: list[int]) -> list[Position]:
        """The coordinates of a position in a grid whose last axis runs fastest."""
        coordinates: list[Position] = []
        for size in reversed(sizes[1:]):
            whole = self.instruction("udiv", INDEX, self.index(flat).value(), np.int64(size))
            coordinates.insert(0, self.index(flat) - self.index(whole) * size)
            flat = self.index(whole)
        return [flat, *coordinates][: len(sizes)]
