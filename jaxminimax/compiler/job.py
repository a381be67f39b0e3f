"""What a kernel is asked to do: a traced step, and where its arrays lie in memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxminimax.compiler.jaxprs import equations


class Unsupported(Exception):
    """The step holds something that a kernel cannot do, or that XLA does better."""


class Layout(NamedTuple):
    """An operand or a result. Its entries for one round of one series are contiguous.

    Attributes:
        type: The shape and dtype that the step sees.
        strides: How many entries apart its series are on each batch axis; 0 if they share it.
        time: How many entries apart its rounds are; 0 if it has none.
        offset: The entry at which it starts.
    """

    type: Any
    strides: tuple[int, ...]
    time: int
    offset: int

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def dtype(self) -> np.dtype:
        return scalar_dtype(self.type)


class Job(NamedTuple):
    """A batch of scans of `step(*constants, *carry, *rows) -> (*carry, *outputs)`.

    Attributes:
        step: A closed jaxpr, for one series.
        constants: With `init` and `rows`, the kernel's operands in order.
        ends: The last carry. With `outputs`, the kernel's results in order.
        batch: The size of each batch axis.
        settles: Whether to look for stretches of rounds that repeat the stretch before.
    """

    step: Any
    constants: list[Layout]
    init: list[Layout]
    rows: list[Layout]
    ends: list[Layout]
    outputs: list[Layout]
    length: int
    reverse: bool
    batch: tuple[int, ...]
    settles: bool

    @property
    def layouts(self) -> list[Layout]:
        return [*self.constants, *self.init, *self.rows, *self.ends, *self.outputs]

    def grouped(self, items: list[Any]) -> list[list[Any]]:
        """Splits an item for each layout into constants, init, rows, ends and outputs."""
        rest = iter(items)
        groups = self.constants, self.init, self.rows, self.ends, self.outputs
        return [[next(rest) for _ in group] for group in groups]

    def sizes(self) -> list[int]:
        """How many scalar operations each of the step's equations stands for."""
        return [_operations(e) for e in equations(self.step.jaxpr) if e.primitive.name not in _FREE]

    def largest_product(self) -> int:
        """The most operations in a product of matrices that reads each entry many times."""
        products = (e for e in equations(self.step.jaxpr) if e.primitive.name == "dot_general")
        pairs = (
            (_operations(e), max(x.aval.size for x in (*e.invars, *e.outvars))) for e in products
        )
        return max((count for count, entries in pairs if count > 4 * entries), default=0)


def scalar_dtype(aval: Any) -> np.dtype:
    """The dtype of one entry in a kernel. A key's two words make one 64-bit integer."""
    if str(aval.dtype) == "key<fry>":
        return np.dtype(np.uint64)
    if aval.dtype not in _DTYPES:
        raise Unsupported(f"dtype {aval.dtype}")
    return np.dtype(aval.dtype)


def power_of_two(limit: int) -> int:
    """The largest power of two that is at most `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1


_FREE = {"jit", "broadcast_in_dim", "reshape", "squeeze", "slice", "transpose", "stop_gradient"}
_DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()]  # noqa: SIM905


def _operations(equation: Any) -> int:
    name = equation.primitive.name
    atoms = equation.invars if name.startswith(("reduce", "arg")) else equation.outvars
    size = max((atom.aval.size for atom in atoms), default=0)
    if name != "dot_general":
        return size
    summed = equation.params["dimension_numbers"][0][0]
    return size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
