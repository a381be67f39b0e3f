"""Runs a step with its small arrays split into scalars.

XLA compiles arithmetic on 2 x 2 matrices badly: each slice and sum becomes a little loop through
memory. As scalars the same step stays in registers, its products with a model's zeros and ones
fold away, and under `vmap` each scalar becomes one contiguous vector over the batch.

A split array is a NumPy array of objects, each a traced scalar or a NumPy constant, so NumPy does
the reshaping. A primitive with no rule here gets whole arrays again, and is bound as it was.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import primitives

from jaxminimax.scans.jaxprs import bind, equations, evaluate, live_part
from jaxminimax.scans.program import blank

SMALL = 16  # The most entries in an array that is split.
_LONGEST_AXIS = 4  # A longer vector is as fast whole, and compiles sooner.
_MOST_SCALARS = 2500  # Past this many operations, compiling takes longer than splitting saves.
_FEW_SCALARS = 200  # Up to this many, it costs nothing.

# Primitives that only call a jaxpr, with the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
}

# Elementwise primitives, with what folds them when every operand is a constant.
ELEMENTWISE: dict[str, Callable[..., Any] | None] = {
    "add": np.add, "add_any": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative,
    "max": np.maximum, "min": np.minimum, "abs": np.abs, "square": np.square,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "is_finite": np.isfinite, "convert_element_type": lambda x: x,
    **dict.fromkeys((
        "div", "rem", "pow", "integer_pow", "sqrt", "rsqrt", "sign", "floor", "ceil", "round",
        "exp", "expm1", "log", "log1p", "logistic", "tanh", "sin", "cos", "erf_inv", "nextafter",
        "one_minus_square", "clamp", "select_n",
        "shift_left", "shift_right_logical", "shift_right_arithmetic",
    )),
}  # fmt: skip

REDUCTIONS = {
    "reduce_sum": primitives.add_p,
    "reduce_prod": primitives.mul_p,
    "reduce_max": primitives.max_p,
    "reduce_min": primitives.min_p,
    "reduce_and": primitives.and_p,
    "reduce_or": primitives.or_p,
}


def _broadcast(x: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(i, 1) for i in range(len(shape))]), shape)


def _slice(x: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return x[(*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)]


def _pad(x: Any, value: Any, *, padding_config: Any) -> Any:
    for axis, (low, high, gap) in enumerate(padding_config):
        n = x.shape[axis]
        place = {low + i * (gap + 1): i for i in range(n)}
        picks = [place.get(i, n) for i in range(low + high + n + max(n - 1, 0) * gap)]
        filler = np.broadcast_to(value, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        x = np.concatenate([x, filler], axis).take(np.array(picks, int), axis)
    return x


def _barrier(*arrays: Any) -> list[Any]:
    traced = [x for array in arrays for x in array.flat if not _is_constant(x)]
    held = iter(lax.optimization_barrier(traced))
    return [
        pack([x if _is_constant(x) else next(held) for x in array.flat], array.shape)
        for array in arrays
    ]


REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "reshape": lambda x, *, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "rev": lambda x, *, dimensions: np.flip(x, dimensions) if dimensions else x,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "unstack": lambda x, *, axis: [p.squeeze(axis) for p in np.split(x, x.shape[axis], axis)],
    "split": lambda x, *, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "tile": lambda x, *, reps: np.tile(x, reps),
    "iota": lambda *, dtype, shape, dimension, **_: split(
        np.indices(shape)[dimension].astype(dtype)
    ),
    "optimization_barrier": _barrier,
    "copy": lambda x: x,
    "stop_gradient": lambda x: x,  # Every derivative has been taken by now.
}


def is_small(aval: Any) -> bool:
    fits = 0 < aval.size <= SMALL and max(aval.shape, default=0) <= _LONGEST_AXIS
    return fits and not jnp.issubdtype(aval.dtype, jax.dtypes.extended)


def worth_splitting(step: Any, alone: bool = False) -> bool:
    """Whether the step's results are small, and its scalars few enough to compile quickly.

    A long sweep or filter that runs `alone`, on one series, gains only if many of them fold away.
    """
    count = sum(
        max(v.aval.size for v in (*e.invars, *e.outvars) if is_small(v.aval))
        for e in equations(step.jaxpr)
        if e.primitive.name not in REARRANGEMENTS
        and e.primitive.name not in CALLS
        and any(is_small(v.aval) for v in e.outvars)
    )
    if count > _MOST_SCALARS or not all(a.size <= 1 or is_small(a) for a in step.out_avals):
        return False
    return not alone or count <= _FEW_SCALARS or _operations_once_split(step) < 0.75 * count


def _operations_once_split(step: Any) -> int:
    def run(operands: list[Any]) -> list[Any]:
        return [
            list(x.flat) if is_split(x) else x for x in Interpreter(True, True).run(step, operands)
        ]

    return len(live_part(run, list(map(blank, step.in_avals)))[0].eqns)


def is_split(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def pack(scalars: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
    """A split array from its entries, in row-major order."""
    packed = np.empty(len(scalars), object)
    for i, scalar in enumerate(scalars):
        packed[i] = scalar
    return packed.reshape(shape)


def split(value: Any) -> np.ndarray:
    """Splits an array into scalars."""
    if is_split(value):
        return value
    if not isinstance(value, jax.Array):
        return pack(list(np.asarray(value).flat), np.shape(value))
    if value.ndim == 0:
        return pack([value], ())
    entries = [lax.slice(value, i, [j + 1 for j in i]) for i in np.ndindex(value.shape)]
    return pack([lax.reshape(entry, ()) for entry in entries], value.shape)


def join(value: Any) -> Any:
    """Undoes `split`."""
    if not is_split(value):
        return value
    if value.ndim == 0:
        return value[()]
    if all(map(_is_constant, value.flat)):
        return np.array(list(value.flat)).reshape(value.shape)
    entries = [lax.reshape(entry, (1,)) for entry in value.flat]
    return lax.reshape(lax.concatenate(entries, 0), value.shape)


def _is_constant(scalar: Any) -> bool:
    return isinstance(scalar, np.generic)


def _equals(scalar: Any, number: int) -> bool:
    return _is_constant(scalar) and bool(scalar == number)


class Interpreter:
    """Evaluates jaxprs on arrays that may be split. With `splitting` off, it only inlines calls.

    With `spell_products`, a matrix product of whole arrays becomes a multiplication and a sum.
    """

    def __init__(self, splitting: bool, spell_products: bool) -> None:
        self.splitting, self.spell_products = splitting, spell_products
        self.seen: dict[Any, tuple[Any, Any]] = {}

    def run(self, closed: Any, operands: Sequence[Any]) -> list[Any]:
        jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
        return evaluate(jaxpr, [*consts, *operands], self.apply)

    def apply(self, equation: Any, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name in CALLS:
            return self.run(equation.params[CALLS[name]], operands)
        if (rule := self.rule(equation)) is None:
            return self.whole(equation, list(map(join, operands)))
        operands = [self.once(id(x), x, functools.partial(split, x)) for x in operands]
        results = rule(*operands, **equation.params)
        return results if equation.primitive.multiple_results else [results]

    def once(self, key: Any, owners: Any, make: Callable[[], Any]) -> Any:
        """Makes one value for each key. `owners` are kept, so that no id in a key is used again."""
        if key not in self.seen:
            self.seen[key] = (make(), owners)
        return self.seen[key][0]

    def rule(self, equation: Any) -> Callable[..., Any] | None:
        """The equation's rule on split arrays, if it has one and its arrays are small."""
        name, atoms = equation.primitive.name, [*equation.invars, *equation.outvars]
        if not self.splitting or not atoms or not all(is_small(atom.aval) for atom in atoms):
            return None
        dtype = atoms[-1].aval.dtype
        if name in ELEMENTWISE:
            return functools.partial(self.elementwise, equation.primitive, dtype)
        if name in REDUCTIONS:
            return functools.partial(self.reduce, REDUCTIONS[name], dtype)
        if name == "dot_general" and all(atom.aval.dtype == dtype for atom in atoms):
            return functools.partial(self.contract, dtype)
        return REARRANGEMENTS.get(name)

    def whole(self, equation: Any, operands: list[Any]) -> Any:
        dtypes = {atom.aval.dtype for atom in (*equation.invars, *equation.outvars)}
        if self.spell_products and equation.primitive.name == "dot_general" and len(dtypes) == 1:
            a, b = map(jnp.asarray, operands)
            a, b, axes = _align(a, b, equation.params["dimension_numbers"])
            return [jnp.sum(a * b, axes, dtype=a.dtype)]
        return bind(equation, operands)

    def elementwise(self, primitive: Any, dtype: Any, *operands: Any, **params: Any) -> Any:
        operands = np.broadcast_arrays(*operands)
        entries = zip(*(x.flat for x in operands), strict=True)
        return pack(
            [self.scalar(primitive, dtype, xs, params) for xs in entries], operands[0].shape
        )

    def reduce(self, primitive: Any, dtype: Any, x: Any, *, axes: Any, **_: Any) -> Any:
        shape = [n for axis, n in enumerate(x.shape) if axis not in axes]
        terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *shape)
        rows = [terms[i, ...] for i in range(len(terms))]
        return functools.reduce(functools.partial(self.elementwise, primitive, dtype), rows)

    def contract(self, dtype: Any, a: Any, b: Any, *, dimension_numbers: Any, **_: Any) -> Any:
        a, b, axes = _align(a, b, dimension_numbers)
        products = self.elementwise(primitives.mul_p, dtype, a, b)
        return self.reduce(primitives.add_p, dtype, products, axes=axes)

    def scalar(self, primitive: Any, dtype: Any, xs: tuple[Any, ...], params: Any) -> Any:
        """One operation on scalars: folded if it can be, and bound once however often it recurs."""
        name, fold = primitive.name, ELEMENTWISE[primitive.name]
        if fold is not None and all(map(_is_constant, xs)):
            with np.errstate(all="ignore"):
                return np.asarray(fold(*xs)).astype(dtype)[()]
        if name == "select_n" and _is_constant(xs[0]):
            return xs[1 + int(xs[0])]
        if name in ("add", "add_any", "mul") and xs[0].dtype == dtype:
            for constant, other in (xs, xs[::-1]):
                if _equals(constant, int(name == "mul")):
                    return other
                if name == "mul" and _equals(constant, 0):
                    return constant
        if name == "sub" and _equals(xs[1], 0):
            return xs[0]
        names = [(x.dtype, x.tobytes()) if _is_constant(x) else id(x) for x in xs]
        key = (name, *names, *params.items())
        return self.once(key, xs, lambda: primitive.bind(*xs, **params))


def _align(a: Any, b: Any, dimension_numbers: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """Lays out the operands of `dot_general` so that it is `sum(a * b, axes)`."""
    (sum_a, sum_b), (batch_a, batch_b) = dimension_numbers
    free_a = [i for i in range(a.ndim) if i not in (*sum_a, *batch_a)]
    free_b = [i for i in range(b.ndim) if i not in (*sum_b, *batch_b)]
    a, b = a.transpose([*sum_a, *batch_a, *free_a]), b.transpose([*sum_b, *batch_b, *free_b])
    shared = len(sum_a) + len(batch_a)
    a = a.reshape(a.shape + (1,) * len(free_b))
    b = b.reshape(b.shape[:shared] + (1,) * len(free_a) + b.shape[shared:])
    return a, b, tuple(range(len(sum_a)))
