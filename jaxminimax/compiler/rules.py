"""JAX's primitives on whole arrays. Most say only which entry of an operand an index stands for.

A rule takes the types of its results, and then the primitive's operands and parameters.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from jaxminimax.compiler.arithmetic import Arithmetic
from jaxminimax.compiler.arrays import (
    Array,
    Memory,
    Shape,
    derived,
    folded,
    indices,
    is_small,
    ravel,
)
from jaxminimax.compiler.job import Unsupported, scalar_dtype
from jaxminimax.compiler.writer import INDEX, Position, Scalar, lanes_of

Entry = Sequence[Position]
Move = Callable[[Entry], Entry]


def elementwise(function: Callable[..., Scalar], out: Any, *xs: Array) -> Array:
    def at(i: Entry) -> Scalar:
        return function(*(x.at(_spread(i[: len(x.shape)], x)) for x in xs))

    return derived(out.shape, scalar_dtype(out), at, *xs, costly=True)


def _spread(i: Entry, x: Array) -> Entry:
    return [0 if size == 1 else position for position, size in zip(i, x.shape, strict=True)]


def _view(out: Any, x: Array, source: Move) -> Array:
    return derived(out.shape, x.dtype, lambda i: x.at(source(i)), x)


def _shifted(axis: int, by: int) -> Move:
    return lambda i: [*i[:axis], i[axis] + by, *i[axis + 1 :]]


def _inserted(axis: int, position: int) -> Move:
    return lambda i: [*i[:axis], position, *i[axis:]]


def _reshape(out: Any, x: Array, *, dimensions: Any = None, **_: Any) -> Array:
    if dimensions is not None:
        raise Unsupported("a reshape that transposes")
    long = [axis for axis, size in enumerate(out.shape) if size != 1]
    if x.memory is None and [out.shape[axis] for axis in long] == [n for n in x.shape if n != 1]:
        places = iter(long)
        sources = [None if size == 1 else next(places) for size in x.shape]
        return _view(out, x, lambda i: [0 if axis is None else i[axis] for axis in sources])
    if x.scalars is not None and is_small(x.writer, out.shape):
        return derived(out.shape, x.dtype, lambda i: x.flat(ravel(i, out.shape)), x)
    return Array.of(x.stored().memory or x.copy(), out.shape)


def _slice(out: Any, x: Array, *, start_indices: Any, strides: Any, **_: Any) -> Array:
    steps = strides or [1] * len(x.shape)
    return _view(out, x, lambda i: [p * k + s for p, k, s in zip(i, steps, start_indices)])  # noqa: B905


def _rev(out: Any, x: Array, *, dimensions: Any) -> Array:
    def source(i: Entry) -> Entry:
        return [x.shape[a] - 1 - p if a in dimensions else p for a, p in enumerate(i)]

    return _view(out, x, source)


def _split(outs: Any, x: Array, *, sizes: Any, axis: int) -> list[Array]:
    starts = itertools.accumulate(map(int, sizes), initial=0)
    return [_view(out, x, _shifted(axis, start)) for out, start in zip(outs, starts, strict=False)]


def _assembled(out: Any, pieces: Sequence[tuple[Array, Move]]) -> Array:
    """An array made by putting each piece's entries in their places, in order."""
    first, lanes = pieces[0][0], lanes_of(*(x for x, _ in pieces))
    if is_small(first.writer, out.shape):
        entries = {tuple(move(i)): x.at(i) for x, move in pieces for i in np.ndindex(*x.shape)}
        return Array(first.writer, out.shape, first.dtype, lanes, lambda i: entries[(*i,)], False)
    memory = Memory.new(first.writer, first.dtype, out.size, lanes)
    for x, move in pieces:
        x.write_to(memory, lambda i, move=move: ravel(move(i), out.shape))
    return Array.of(memory, out.shape)


def _concatenate(out: Any, *xs: Array, dimension: int) -> Array:
    starts = itertools.accumulate((x.shape[dimension] for x in xs), initial=0)
    return _assembled(out, [(x, _shifted(dimension, s)) for x, s in zip(xs, starts, strict=False)])


def _pad(out: Any, x: Array, value: Array, *, padding_config: Any) -> Array:
    lows, highs, gaps = ([int(side[k]) for side in padding_config] for k in range(3))
    # Negative padding cuts entries off.
    cut = [[max(-(n // (gap + 1)), 0) for n, gap in zip(ns, gaps)] for ns in (lows, highs)]  # noqa: B905
    shape = tuple(max(n - a - b, 0) for n, a, b in zip(x.shape, *cut, strict=True))
    kept = derived(shape, x.dtype, lambda i: x.at([p + a for p, a in zip(i, cut[0])]), x)  # noqa: B905

    def place(i: Entry) -> Entry:
        return [(p + a) * (g + 1) + low for p, a, g, low in zip(i, cut[0], gaps, lows, strict=True)]

    return _assembled(out, [(_view(out, value, lambda _: ()), lambda i: i), (kept, place)])


def _merged(ndim: int, *parts: tuple[Sequence[int], Entry]) -> list[Position]:
    """An index from its positions on some of the axes. The last part fills the other axes."""
    given = {axis: p for axes, part in parts[:-1] for axis, p in zip(axes, part, strict=False)}
    rest = iter(parts[-1][1])
    return [given[axis] if axis in given else next(rest) for axis in range(ndim)]


def _reduce(name: str, out: Any, x: Array, *, axes: Any, **_: Any) -> Array:
    neutral = {"add": 0, "mul": 1, "or": 0, "and": -1}.get(name)
    if neutral is None:
        limits = (-np.inf, np.inf) if x.dtype.kind == "f" else (False, True)
        limits = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else limits
        neutral = limits[name == "min"]
    axes = sorted(axes)
    shapes = out.shape, tuple(x.shape[axis] for axis in axes)
    term = lambda i, j: x.at(_merged(len(x.shape), (axes, j), ((), i)))  # noqa: E731
    return folded(name, np.array(neutral).astype(x.dtype)[()], shapes, term, x)


def _dot_general(out: Any, a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    (sum_a, sum_b), (batch_a, batch_b) = dimension_numbers
    op, dtype, free = Arithmetic(a.writer), scalar_dtype(out), len(a.shape) - len(sum_a)
    times, plus = ("and", "or") if dtype.kind == "b" else ("mul", "add")
    inner = tuple(a.shape[axis] for axis in sum_a)
    for x in a, b:
        if x.costly and x.size < out.size * math.prod(inner):
            x.stored()

    def term(i: Entry, j: Entry) -> Scalar:
        left = a.at(_merged(len(a.shape), (sum_a, j), (batch_a, i), ((), i[len(batch_a) : free])))
        right = b.at(_merged(len(b.shape), (sum_b, j), (batch_b, i), ((), i[free:])))
        return op(times, op.cast(left, dtype), op.cast(right, dtype))

    return folded(plus, dtype.type(0), (out.shape, inner), term, a, b)


def _running(name: str, out: Any, x: Array, *, axis: int, reverse: bool) -> Array:
    result, size, op = x.copy(), x.shape[axis], Arithmetic(x.writer)
    shape = (*x.shape[:axis], max(size - 1, 0), *x.shape[axis + 1 :])
    for i in np.ndindex(*shape) if x.scalars is not None else indices(x.writer, shape):
        before = [*i[:axis], size - 1 - i[axis] if reverse else i[axis], *i[axis + 1 :]]
        here = ravel(_shifted(axis, -1 if reverse else 1)(before), x.shape)
        result.store(op(name, result.load(ravel(before, x.shape)), result.load(here)), here)
    return Array.of(result, out.shape)


def _window(x: Array, sizes: Shape, starts: dict[int, Scalar]) -> tuple[list[Position], Scalar]:
    """Where a window starts once it is moved inside `x`, and whether it was inside already."""
    op, inside = Arithmetic(x.writer), np.True_
    corner: list[Position] = [0] * len(x.shape)
    for axis, start in starts.items():
        asked = op.cast(start, INDEX)
        allowed = op("clamp", np.int64(0), asked, np.int64(x.shape[axis] - sizes[axis]))
        corner[axis], inside = x.writer.index(allowed), op("and", inside, op("eq", asked, allowed))
    return corner, inside


def _plus(corner: Entry, i: Entry) -> Entry:
    return [a + b for a, b in zip(corner, i, strict=True)]


def _dynamic_slice(out: Any, x: Array, *starts: Array, **_: Any) -> Array:
    corner = _window(x.indexable(), out.shape, dict(enumerate(s.at(()) for s in starts)))[0]
    return derived(out.shape, x.dtype, lambda i: x.at(_plus(corner, i)), x, *starts)


def _dynamic_update_slice(out: Any, x: Array, update: Array, *starts: Array) -> Array:
    corner = _window(x, update.shape, dict(enumerate(s.at(()) for s in starts)))[0]
    result = x.copy(lanes_of(update, *starts))
    update.write_to(result, lambda i: ravel(_plus(corner, i), x.shape))
    return Array.of(result, out.shape)


def _locate(
    x: Array, points: Array, sizes: Shape, i: Entry, numbers: Sequence[Sequence[int]]
) -> tuple[Entry, Scalar]:
    """The entry of `x` that entry `i` of a gather's result, or of a scatter's update, is for."""
    window_axes, dropped, start_axes, batched, points_batched = numbers
    batch = [p for axis, p in enumerate(i) if axis not in window_axes]
    starts = {axis: points.at([*batch, k]) for k, axis in enumerate(start_axes)}
    parts = (dropped, [0] * len(dropped)), (batched, [batch[axis] for axis in points_batched])
    offset = _merged(len(x.shape), *parts, ((), [i[axis] for axis in window_axes]))
    corner, inside = _window(x, sizes, starts)
    return _plus(corner, offset), inside


def _gather(out: Any, x: Array, points: Array, *, dimension_numbers: Any, **params: Any) -> Array:
    filling = params["mode"] == lax.GatherScatterMode.FILL_OR_DROP

    def at(i: Entry) -> Scalar:
        position, inside = _locate(x, points, params["slice_sizes"], i, dimension_numbers)
        if not filling:
            return x.at(position)
        filler: Any = np.asarray(params["fill_value"], x.dtype)[()]
        return Arithmetic(x.writer).where(inside, x.at(position), filler)

    return derived(out.shape, x.dtype, at, x.indexable(), points, costly=True)


def _scatter(
    name: str | None, out: Any, x: Array, points: Array, update: Array, **params: Any
) -> Array:
    window_axes, dropped, _, batched, _ = numbers = params["dimension_numbers"]
    ones = [*dropped, *batched]
    extents = [update.shape[axis] for axis in window_axes]
    sizes: Any = _merged(len(x.shape), (ones, [1] * len(ones)), ((), extents))
    result, op = x.copy(lanes_of(points, update)), Arithmetic(x.writer)
    small = update.scalars is not None
    points = points if small else points.indexable()
    for i in np.ndindex(*update.shape) if small else indices(x.writer, update.shape):
        entry, inside = _locate(x, points, sizes, i, numbers)
        position = ravel(entry, x.shape)
        old = result.load(position)
        new = op(name, old, update.at(i)) if name else update.at(i)
        clipping = params["mode"] == lax.GatherScatterMode.CLIP
        result.store(new if clipping else op.where(inside, new, old), position)
    return Array.of(result, out.shape)


def _wrap(out: Any, words: Array, **_: Any) -> Array:
    op, wide = Arithmetic(words.writer), np.dtype(np.uint64)

    def at(i: Entry) -> Scalar:
        low, high = (op.cast(words.at([*i, k]), wide) for k in (0, 1))
        return op("or", low, op("shift_left", high, np.uint64(32)))

    return derived(out.shape, scalar_dtype(out), at, words, costly=True)


def _unwrap(out: Any, keys: Array) -> Array:
    op = Arithmetic(keys.writer)

    def at(i: Entry) -> Scalar:
        shift = op.cast(keys.writer.index(i[-1] * 32).value(), keys.dtype)
        return op.cast(op("shift_right_logical", keys.at(i[:-1]), shift), np.dtype(np.uint32))

    return derived(out.shape, np.dtype(np.uint32), at, keys, costly=True)


_COMBINING = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}

RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": lambda out, x, *, broadcast_dimensions, **_: _view(
        out, x, lambda i: _spread([i[axis] for axis in broadcast_dimensions], x)
    ),
    "transpose": lambda out, x, *, permutation: _view(
        out, x, lambda i: [i[axis] for axis in np.argsort(permutation)]
    ),
    "rev": _rev,
    "reshape": _reshape,
    "squeeze": lambda out, x, **_: _reshape(out, x),
    "slice": _slice,
    "split": _split,
    "unstack": lambda outs, x, *, axis: [
        _view(out, x, _inserted(axis, k)) for k, out in enumerate(outs)
    ],
    "concatenate": _concatenate,
    "stack": lambda out, *xs, axis: _assembled(
        out, [(x, _inserted(axis, k)) for k, x in enumerate(xs)]
    ),
    "pad": _pad,
    "dot_general": _dot_general,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": functools.partial(_scatter, None),
    "random_wrap": _wrap,
    "random_unwrap": _unwrap,
    "optimization_barrier": lambda _, *xs: xs,
    # Every derivative has been taken by now, and a kernel sees one device.
    **dict.fromkeys(("copy", "stop_gradient", "name", "pvary"), lambda _, x, **params: x),
    **{f"scatter-{name}": functools.partial(_scatter, name) for name in _COMBINING},
    **{
        f"{prefix}{suffix}": functools.partial(rule, name)
        for prefix, rule in (("reduce_", _reduce), ("cum", _running))
        for name, suffix in _COMBINING.items()
    },
    **{f"reduce_{name}": functools.partial(_reduce, name) for name in ("and", "or")},
}  # fmt: skip
