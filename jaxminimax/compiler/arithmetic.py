"""JAX's elementwise primitives on scalars, with XLA's results at the edges too.

A product always fuses with a sum that reads it, and nothing is reordered. So the rounding is not
the optimiser's choice, and is the same in every lane, chunk and thread.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxminimax.compiler.writer import BOOL, Scalar, Value, Writer

# The instruction for floats, for signed integers, and for unsigned ones and booleans.
_BINARY = {
    "add": ("fadd", "add", "add"), "sub": ("fsub", "sub", "sub"), "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"), "rem": ("frem", "srem", "urem"),
    "and": ("and",) * 3, "or": ("or",) * 3, "xor": ("xor",) * 3,
}  # fmt: skip
_COMPARISONS = {
    "eq": ("oeq", "eq", "eq"), "ne": ("une", "ne", "ne"),
    "lt": ("olt", "slt", "ult"), "le": ("ole", "sle", "ule"),
    "gt": ("ogt", "sgt", "ugt"), "ge": ("oge", "sge", "uge"),
}  # fmt: skip
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
_FUNCTIONS = {
    "sqrt", "cbrt", "floor", "ceil", "exp2", "pow", "erf", "erfc", "nextafter",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh",
}  # fmt: skip


class Arithmetic:
    """Applies a primitive, by name, to scalars."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    @classmethod
    def knows(cls, name: str) -> bool:
        tables = _BINARY, _COMPARISONS, _SHIFTS, _FUNCTIONS
        return any(name in table for table in tables) or hasattr(cls, f"_{name}")

    def __call__(self, name: str, *xs: Scalar, **params: Any) -> Scalar:
        dtype = xs[0].dtype
        kind = min("fiub".index(dtype.kind), 2)
        if name in _COMPARISONS:
            return self.writer.compare(_COMPARISONS[name][kind], *xs)
        if name in _FUNCTIONS:
            return self.writer.function(name, *(self.cast(x, dtype) for x in xs))
        if name in _SHIFTS:
            return self.shift(_SHIFTS[name], *xs)
        if name not in _BINARY:
            rule: Callable[..., Scalar] = getattr(self, f"_{name}")
            return rule(*xs, **params)
        a, b = xs
        if name in ("div", "rem") and dtype.kind != "f":
            return self.divide(_BINARY[name][kind], a, b)
        # Zero times x is left alone, since x may be infinite.
        neutral = {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(name)
        if _equals(b, neutral):
            return a
        if name in ("add", "mul") and _equals(a, neutral):
            return b
        if name in ("add", "sub") and (fused := self.fused(a, b, name == "sub")):
            return fused
        result = self.writer.instruction(_BINARY[name][kind], dtype, a, b)
        fusing = name == "mul" and dtype.kind == "f" and self.writer.fuses
        return result._replace(factors=(a, b)) if fusing else result

    def fused(self, a: Scalar, b: Scalar, subtract: bool) -> Value | None:
        """`a + b` or `a - b` with one rounding fewer, if either is a product."""
        if isinstance(b, Value) and b.factors:
            x, y = b.factors
            return self.writer.function("fma", self("neg", x) if subtract else x, y, a)
        if isinstance(a, Value) and a.factors:
            return self.writer.function("fma", *a.factors, self("neg", b) if subtract else b)
        return None

    def where(self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        if isinstance(condition, np.generic):
            return a if condition else b
        return self.writer.instruction("select", a.dtype, condition, a, b)

    def cast(self, x: Scalar, dtype: np.dtype) -> Scalar:
        """A float beyond an integer's range gives the nearest end of it, and NaN gives zero."""
        source, emit = x.dtype, self.writer.instruction
        if source == dtype:
            return x
        if dtype == BOOL:
            return self("ne", x, source.type(0))
        if isinstance(x, np.generic) and (source.kind != "f" or dtype.kind == "f"):
            with np.errstate(all="ignore"):
                return x.astype(dtype)
        wider = dtype.itemsize > source.itemsize or source == BOOL
        if dtype.kind == "f":
            floats = "fpext" if wider else "fptrunc"
            return emit({"f": floats, "i": "sitofp"}.get(source.kind, "uitofp"), dtype, x)
        if source.kind == "f":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            whole = emit("fptosi" if dtype.kind == "i" else "fptoui", dtype, x)
            whole = self.where(self("le", x, source.type(low)), dtype.type(low), whole)
            whole = self.where(self("ge", x, source.type(high)), dtype.type(high), whole)
            return self.where(self("ne", x, x), dtype.type(0), whole)
        if wider:
            return emit("sext" if source.kind == "i" else "zext", dtype, x)
        return emit("trunc" if dtype.itemsize < source.itemsize else "bitcast", dtype, x)

    def shift(self, name: str, x: Scalar, count: Scalar) -> Scalar:
        last = x.dtype.type(8 * x.dtype.itemsize - 1)
        fits = self.writer.compare("ule", count, last)
        shifted = self.writer.instruction(name, x.dtype, x, self.where(fits, count, last))
        return shifted if name == "ashr" else self.where(fits, shifted, x.dtype.type(0))

    def divide(self, name: str, a: Scalar, b: Scalar) -> Scalar:
        """Integer division, which must not trap: `a / 0` is all ones, and `a % 0` is `a`."""
        number: Any = a.dtype.type
        unsafe = by_zero = self("eq", b, number(0))
        if a.dtype.kind == "i":
            lowest = self("eq", a, number(np.iinfo(number).min))
            unsafe = self("or", by_zero, self("and", lowest, self("eq", b, number(-1))))
        result = self.writer.instruction(name, a.dtype, a, self.where(unsafe, number(1), b))
        return self.where(by_zero, ~number(0) if name.endswith("div") else a, result)

    def extreme(self, better: str, a: Scalar, b: Scalar) -> Scalar:
        """The larger or the smaller. A NaN wins."""
        a, b = (b, a) if isinstance(b, np.generic) else (a, b)
        chosen = self.where(self(better, a, b), a, b)
        return self.where(self("ne", a, a), a, chosen) if a.dtype.kind == "f" else chosen

    def _max(self, a: Scalar, b: Scalar) -> Scalar:
        return self.extreme("gt", a, b)

    def _min(self, a: Scalar, b: Scalar) -> Scalar:
        return self.extreme("lt", a, b)

    def _clamp(self, low: Scalar, x: Scalar, high: Scalar) -> Scalar:
        return self("min", self("max", x, low), high)

    def _add_any(self, a: Scalar, b: Scalar) -> Scalar:
        return self("add", a, b)

    def _neg(self, x: Scalar) -> Scalar:
        return self.writer.instruction(_BINARY["sub"][x.dtype.kind != "f"], x.dtype, _zero(x), x)

    def _not(self, x: Scalar) -> Scalar:
        zero: Any = x.dtype.type(0)
        return self("xor", x, ~zero)

    def _abs(self, x: Scalar) -> Scalar:
        if x.dtype.kind == "f":
            return self.writer.function("fabs", x)
        return self("max", x, self("neg", x))

    def _sign(self, x: Scalar) -> Scalar:
        zero, one = x.dtype.type(0), x.dtype.type(1)
        below = self.where(self("lt", x, zero), self("neg", one), x)
        return self.where(self("gt", x, zero), one, below)

    def _round(self, x: Scalar, *, rounding_method: Any) -> Scalar:
        return self.writer.function("roundeven" if int(rounding_method) else "round", x)

    def _is_finite(self, x: Scalar) -> Scalar:
        return self("lt", self("abs", x), x.dtype.type(np.inf))

    def _square(self, x: Scalar) -> Scalar:
        return self("mul", x, x)

    def _rsqrt(self, x: Scalar, **_: Any) -> Scalar:
        return self("div", x.dtype.type(1), self("sqrt", x))

    def _integer_pow(self, x: Scalar, *, y: int) -> Scalar:
        if y < 0:
            return self("div", x.dtype.type(1), self._integer_pow(x, y=-y))
        if y < 2:
            return x if y else x.dtype.type(1)
        even = self._square(self._integer_pow(x, y=y // 2))
        return self("mul", even, x) if y % 2 else even

    def _select_n(self, which: Scalar, *cases: Scalar) -> Scalar:
        if which.dtype == BOOL:
            return self.where(which, cases[-1], cases[0])
        chosen = cases[0]
        for number, case in enumerate(cases[1:], 1):
            chosen = self.where(self("ge", which, which.dtype.type(number)), case, chosen)
        return chosen

    def _convert_element_type(self, x: Scalar, *, new_dtype: Any, **_: Any) -> Scalar:
        return self.cast(x, np.dtype(new_dtype))

    def _bitcast_convert_type(self, x: Scalar, *, new_dtype: Any) -> Scalar:
        return self.writer.instruction("bitcast", np.dtype(new_dtype), x)


def _equals(x: Scalar, number: int | None) -> bool:
    return isinstance(x, np.generic) and bool(x == number)


def _zero(like: Scalar) -> Scalar:
    """What `-x` is subtracted from: for floats, the negative zero."""
    return like.dtype.type(-0.0)
