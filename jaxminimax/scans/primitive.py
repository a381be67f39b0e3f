"""The primitive that carries a `Loop` through JAX's transformations.

`lax.scan` fixes its layout as soon as `vmap` meets it, before the platform is known. This
primitive only takes note of each batch, so that an engine can be chosen at lowering. Each rule
turns a loop into other loops, and so derivatives run on the same engines.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, partial_eval
from jaxtyping import Array

from jaxminimax.scans.merges import Merge, merge_rounds
from jaxminimax.scans.placement import is_placed
from jaxminimax.scans.program import Kind, Loop, Port, blank, fill

loop_p = core.Primitive("loop")
loop_p.multiple_results = True
loop_p.def_impl(lambda *operands, loop: loop.plain(*operands))
loop_p.def_abstract_eval(lambda *_, loop: loop.result_types())


def bind_loop(
    step: Callable[..., list[Array]],
    operands: tuple[Sequence[Array], Sequence[Array], Sequence[Array]],
    merges: Sequence[Merge | None],
    length: int,
    reverse: bool,
    kind: Kind,
) -> list[Array]:
    """Loops `step(*constants, *carry, *row)`, which must close over no traced value."""
    constants, init, rows = operands
    fixed = [*constants, *init]
    traced = jax.make_jaxpr(step)(*map(blank, fixed), *(blank(x, x.shape[1:]) for x in rows))
    inputs = (Port(False),) * len(fixed) + (Port(True),) * len(rows)
    outputs = (Port(False),) * len(init) + tuple(Port(merge is None) for merge in merges)
    loop = Loop(traced, len(constants), tuple(merges), length, reverse, kind, inputs, outputs)
    return loop_p.bind(*fixed, *rows, loop=loop)


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, loop: Loop
) -> tuple[list[Array], list[int | None]]:
    """Adds an outermost batch axis, in the layout that moves the least data."""
    mapped = [(x, axis) for x, axis in zip(operands, axes, strict=True) if axis is not None]
    size = mapped[0][0].shape[mapped[0][1]]
    if not isinstance(size, int) or size == 0 or any(map(is_placed, operands)):
        return jax.vmap(loop.plain, tuple(axes))(*operands), [0] * len(loop.outputs)

    def time_axis(port: Port, axis: int | None) -> int:
        return port.time_axis + (axis is not None and axis <= port.time_axis)

    # Each operand keeps time where it has it. The results follow most of the data.
    marks_in, marks_out = loop.reach([axis is not None for axis in axes])
    inputs, arranged, votes = [], [], 0
    for x, axis, port, batched in zip(operands, axes, loop.inputs, marks_in, strict=True):
        wider = port.widened(batched)
        if port.timed and batched:
            wider = wider._replace(time_first=time_axis(port, axis) == 0)
            x = jnp.moveaxis(x, (time_axis(port, axis), axis), (wider.time_axis, wider.batch_axis))  # pyright: ignore
        elif batched:
            x = batching.bdim_at_front(x, axis, size)
        votes += x.size * (port.timed and any(wider.batched)) * (1 if wider.time_first else -1)
        inputs.append(wider)
        arranged.append(x)
    pairs = zip(loop.outputs, marks_out, strict=True)
    outputs = [port.widened(batched)._replace(time_first=votes >= 0) for port, batched in pairs]
    wide = loop.replace(inputs=tuple(inputs), outputs=tuple(outputs), batch=(size, *loop.batch))
    results, out_axes = loop_p.bind(*arranged, loop=wide), []
    # Each series must get back the layout that the inner loop promised.
    for i, (port, wider) in enumerate(zip(loop.outputs, outputs, strict=True)):
        axis = min(port.batch_axis, wider.batch_axis) if wider.batched[0] else None
        if port.timed:
            results[i] = jnp.moveaxis(results[i], wider.time_axis, time_axis(port, axis))
        out_axes.append(axis)
    return results, out_axes


def _jvp(
    operands: Sequence[Array], tangents: Sequence[Any], *, loop: Loop
) -> tuple[list[Array], list[Any]]:
    """The loop itself, and a second one that carries tangents beside its own copy of the state.

    The second loop is linear in the tangents and needs nothing but the operands, so reverse
    mode saves nothing between the passes.
    """
    moving, moved = loop.reach([type(t) is not ad.Zero for t in tangents], smooth=True)
    merges = [*[None] * loop.num_carry, *loop.merges]
    peaks = [m and merge == "max" for m, merge in zip(moved, merges, strict=True)]
    tangents = [ad.instantiate_zeros(t) for t in compress(tangents, moving)]
    results = loop_p.bind(*operands, loop=loop)
    slopes = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    summed = [m and not peak for m, peak in zip(moved, peaks, strict=True)]
    if any(summed):
        slopes = fill(summed, _tangents(loop, operands, tangents, moving, summed), slopes)
    if any(peaks):
        slopes = fill(peaks, _peak_tangents(loop, operands, tangents, moving, peaks), slopes)
    return results, slopes


def _tangents(
    loop: Loop,
    operands: Sequence[Array],
    tangents: Sequence[Array],
    moving: list[bool],
    wanted: list[bool],
) -> list[Array]:
    """The tangents of the wanted results, given those of the moving operands."""
    count = len(operands)
    moving_constants, moving_carry, _ = loop.operands(moving)
    wanted_carry, wanted_outputs = loop.results(wanted)
    # Operands are (values, tangents), regrouped so that constants, carry and rows stay together.
    slots = loop.operands(fill(moving, range(count, count + len(tangents)), [None] * count))
    order = [
        i
        for group, extra in zip(loop.operands(range(count)), slots, strict=True)
        for i in group + extra
        if i is not None
    ]

    def regroup(items: Sequence[Any], extras: Sequence[Any]) -> tuple[Any, ...]:
        both = [*items, *extras]
        return tuple(both[i] for i in order)

    def select(items: Sequence[Any], slopes: Sequence[Any]) -> list[Any]:
        return [*loop.results(items)[0], *compress(slopes, moving_carry + wanted_outputs)]

    def step(*regrouped: Array) -> list[Array]:
        both = [x for _, x in sorted(zip(order, regrouped, strict=True), key=lambda p: p[0])]
        values, slopes = both[:count], both[count:]
        moved = list(compress(values, moving))
        return select(*jax.jvp(lambda *xs: loop(*fill(moving, xs, values)), moved, slopes))

    types = list(map(blank, loop.step.in_avals))
    joint = loop.replace(
        step=jax.make_jaxpr(step)(*regroup(types, list(compress(types, moving)))),
        num_constants=loop.num_constants + sum(moving_constants),
        merges=tuple(compress(loop.merges, wanted_outputs)),
        inputs=regroup(loop.inputs, list(compress(loop.inputs, moving))),
        outputs=tuple(select(loop.outputs, loop.outputs)),
    )
    slopes = loop_p.bind(*regroup(operands, tangents), loop=joint)[loop.num_carry :]
    keep = [*compress(wanted_carry, moving_carry), *[True] * sum(wanted_outputs)]
    return list(compress(slopes, keep))


def _peak_tangents(
    loop: Loop,
    operands: Sequence[Array],
    tangents: Sequence[Array],
    moving: list[bool],
    peaks: list[bool],
) -> list[Array]:
    """The tangent of a maximum is not a merge of tangents, so these outputs are stacked first."""
    stacked = loop.stacking("max")
    ports = list(compress(stacked.outputs, peaks))
    maxima = loop.vmap(
        lambda *xs: [merge_rounds("max", x) for x in xs], ports, [p.untimed() for p in ports]
    )
    values = list(compress(loop_p.bind(*operands, loop=stacked), peaks))
    return jax.jvp(maxima, values, _tangents(stacked, operands, tangents, moving, peaks))[1]


def _transpose(cotangents: Sequence[Any], *operands: Any, loop: Loop) -> list[Any]:
    """A linear map's transpose is its pull-back at zero. Each series is pulled back alone."""
    linear = [ad.is_undefined_primal(x) for x in operands]
    given = [type(c) is not ad.Zero for c in cotangents]
    if not any(given):
        return [None] * len(operands)
    values = [
        jnp.zeros(x.aval.shape, x.aval.dtype) if undefined else x
        for x, undefined in zip(operands, linear, strict=True)
    ]

    def shared_axes(port: Port) -> list[int]:
        return [port.batch_axis + level for level, has in enumerate(port.batched) if not has]

    def for_first_series(cotangent: Array, port: Port) -> Array:
        # A result that the series share must be pulled back once, and not once for each.
        cotangent = jnp.expand_dims(cotangent, shared_axes(port))
        sizes = loop.leading_shape(everywhere(port))
        padding = [(0, n - m, 0) for n, m in zip(sizes, cotangent.shape, strict=False)]
        padding += [(0, 0, 0)] * (cotangent.ndim - len(sizes))
        return lax.pad(cotangent, jnp.zeros((), cotangent.dtype), padding)

    def everywhere(port: Port) -> Port:
        return port._replace(batched=(True,) * len(loop.batch))

    def pull_back(*both: Array) -> list[Array]:
        count = len(values)
        return _pull_back(loop.single(), both[:count], both[count:], linear, given)

    sources, targets = list(compress(loop.outputs, given)), list(compress(loop.inputs, linear))
    pulled = loop.vmap(
        pull_back, [*loop.inputs, *map(everywhere, sources)], list(map(everywhere, targets))
    )(*values, *map(for_first_series, compress(cotangents, given), sources, strict=True))
    sums = [jnp.sum(x, shared_axes(port)) for x, port in zip(pulled, targets, strict=True)]
    return fill(linear, sums, [None] * len(operands))


def _pull_back(
    loop: Loop,
    operands: Sequence[Array],
    cotangents: Sequence[Array],
    linear: list[bool],
    given: list[bool],
) -> list[Array]:
    """Runs one series forwards, keeping each round's carry, and then its cotangents backwards."""
    constants, init, rows = loop.operands(operands)

    def remember(*operands: Array) -> list[Array]:
        return loop.results(loop(*operands))[0] + loop.operands(operands)[1]

    history = bind_loop(
        remember, (constants, init, rows), [None] * len(init), loop.length, loop.reverse, loop.kind
    )[len(init) :]

    moving, _ = loop.reach(linear, smooth=True)
    moving_constants, moving_carry, moving_rows = loop.operands(moving)
    last, of_outputs = loop.results(fill(given, cotangents, [None] * len(given)))
    last = [jnp.zeros_like(x) if c is None else c for x, c in zip(init, last, strict=True)]
    pairs = list(zip(of_outputs, loop.merges, strict=True))
    groups = (
        (constants, [None if merge is None else c for c, merge in pairs]),
        list(compress(last, moving_carry)),
        (history, rows, [c if merge is None else None for c, merge in pairs]),
    )
    structure = jax.tree.structure(groups)

    def step(*flat: Array) -> list[Array]:
        (constants, of_sums), of_carry, (carry, row, of_stacks) = structure.unflatten(flat)
        values = [*constants, *carry, *row]
        of_outputs = [a if b is None else b for a, b in zip(of_sums, of_stacks, strict=True)]
        chosen = moving_carry + [c is not None for c in of_outputs]
        _, pull = jax.vjp(
            lambda *xs: list(compress(loop(*fill(moving, xs, values)), chosen)),
            *compress(values, moving),
        )
        pulled = pull(of_carry + [c for c in of_outputs if c is not None])
        to_constants, to_carry, to_row = loop.operands(fill(moving, pulled, [None] * len(values)))
        return [c for c in to_carry + to_constants + to_row if c is not None]

    merges = ["sum"] * sum(moving_constants) + [None] * sum(moving_rows)
    leaves = tuple(jax.tree.leaves(group) for group in groups)
    pulled = bind_loop(step, leaves, merges, loop.length, not loop.reverse, "linear")  # pyright: ignore
    first, last = sum(moving_carry), sum(moving_carry) + sum(moving_constants)
    in_order = pulled[first:last] + pulled[:first] + pulled[last:]
    return list(compress(in_order, compress(linear, moving)))


def _prune(wanted: list[bool], *rest: Any) -> tuple[list[bool], core.JaxprEqn | None]:
    """Drops what nobody reads, so that a play for its regret alone writes no predictions."""
    equation = rest[-1]  # What comes before it differs between JAX releases.
    if not any(wanted):
        return [False] * len(equation.invars), None
    loop, used, kept = equation.params["loop"].prune(wanted)
    return used, equation.replace(
        invars=list(compress(equation.invars, used)),
        outvars=list(compress(equation.outvars, kept)),
        params={"loop": loop},
    )


batching.primitive_batchers[loop_p] = _batch
ad.primitive_jvps[loop_p] = _jvp
ad.primitive_transposes[loop_p] = _transpose
partial_eval.dce_rules[loop_p] = _prune
