"""A loop as data: its traced step, the roles of its operands, and the batches it runs over."""

import dataclasses
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

import jax
from jax import lax
from jax.core import ShapedArray, eval_jaxpr
from jax.extend.core import ClosedJaxpr  # pyright: ignore[reportPrivateImportUsage]
from jax.interpreters import partial_eval
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxminimax.scans import jaxprs
from jaxminimax.scans.merges import Merge, merge_rounds

Kind = Literal["any", "sweep", "linear"]
Mask = tuple[bool, ...]


class Port(NamedTuple):
    """The axes that an operand or a result has beyond its shape inside the step.

    Attributes:
        timed: Whether it has a row for each round.
        batched: Which of the loop's batch axes it has, outermost first.
        time_first: Whether the time axis comes before those, or after them.
    """

    timed: bool
    batched: Mask = ()
    time_first: bool = True

    @property
    def time_axis(self) -> int:
        return 0 if self.time_first else sum(self.batched)

    @property
    def batch_axis(self) -> int:
        """Where the batch axes begin."""
        return int(self.timed and self.time_first)

    def untimed(self) -> "Port":
        return Port(False, self.batched)

    def widened(self, batched: bool) -> "Port":
        """The port inside one more batch."""
        return self._replace(batched=(batched, *self.batched))


class Window(NamedTuple):
    """Where the first chunk starts, how far apart chunks are, and how many rounds there are."""

    first: int
    stride: int
    rounds: int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """A scan over flat lists of arrays, kept whole until its batches and platform are known.

    Attributes:
        step: One series' closed jaxpr, from `(*constants, *carry, *rows)` to `(*carry, *outputs)`.
        num_constants: How many operands are the same in every round.
        merges: For each output, how its rounds are merged into one, or None to stack them.
        length: The number of rounds.
        reverse: Whether they run from the last to the first.
        kind: What the caller promises about the step. See `sweep` and `linear_scan`.
        inputs: A port for each operand.
        outputs: A port for each result.
        batch: The size of each `vmap` around the loop, outermost first.
        window: If given, the outermost batch is of consecutive chunks. Arrays that have rounds
            lack that axis, and are as long as the whole; results are undefined outside the chunks.
    """

    step: Any
    num_constants: int
    merges: tuple[Merge | None, ...]
    length: int
    reverse: bool
    kind: Kind
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    batch: tuple[int, ...] = ()
    window: Window | None = None

    def __repr__(self) -> str:
        return f"Loop({self.kind}, length={self.length}, batch={self.batch})"

    def replace(self, **changes: Any) -> "Loop":
        return dataclasses.replace(self, **changes)

    @property
    def num_carry(self) -> int:
        return len(self.outputs) - len(self.merges)

    def operands(self, flat: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Splits one item for each operand into constants, carry and rows."""
        first, last = self.num_constants, self.num_constants + self.num_carry
        return list(flat[:first]), list(flat[first:last]), list(flat[last:])

    def results(self, flat: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Splits one item for each result into carry and outputs."""
        return list(flat[: self.num_carry]), list(flat[self.num_carry :])

    def __call__(self, *operands: Any) -> list[Array]:
        """One round of one series."""
        return eval_jaxpr(self.step.jaxpr, self.step.consts, *operands)

    def axes(self, port: Port, time: Any, batch: Sequence[Any]) -> list[Any]:
        """Orders an item for time and one for each batch as the port's leading axes are."""
        time, batch = [time] * port.timed, list(compress(batch, port.batched))
        batch = batch[1:] if self.window and port.timed else batch
        return time + batch if port.time_first else batch + time

    def leading_shape(self, port: Port) -> list[int]:
        return self.axes(port, self.window.rounds if self.window else self.length, self.batch)

    def result_types(self) -> list[ShapedArray]:
        sharding = NamedSharding(jax.sharding.get_abstract_mesh(), PartitionSpec())
        return [
            ShapedArray((*self.leading_shape(port), *a.shape), a.dtype, sharding=sharding)
            for port, a in zip(self.outputs, self.step.out_avals, strict=True)
        ]

    def single(self) -> "Loop":
        """The loop for one series."""
        inputs, outputs = (tuple(Port(p.timed) for p in ps) for ps in (self.inputs, self.outputs))
        return self.replace(inputs=inputs, outputs=outputs, batch=())

    def stacking(self, *merges: Merge) -> "Loop":
        """The loop that stacks the outputs which this one merges in the given ways."""
        carry, outputs = self.results(self.outputs)
        kept = tuple(None if merge in merges else merge for merge in self.merges)
        outputs = [port._replace(timed=m is None) for m, port in zip(kept, outputs, strict=True)]
        return self.replace(merges=kept, outputs=(*carry, *outputs))

    def vmap(
        self, function: Callable[..., list[Any]], inputs: Sequence[Port], outputs: Sequence[Port]
    ) -> Callable[..., list[Any]]:
        """Maps a function of one series over the loop's batches."""
        for level in reversed(range(len(self.batch))):
            in_axes, out_axes = (
                [p.batch_axis if p.batched[level] else None for p in ports]
                for ports in (inputs, outputs)
            )
            function = jax.vmap(function, tuple(in_axes), out_axes, axis_size=self.batch[level])
        return function

    def reach(self, marked: Sequence[bool], smooth: bool = False) -> tuple[list[bool], list[bool]]:
        """The operands and results that may depend on the marked operands, over all rounds.

        With `smooth`, only paths that carry a derivative count.
        """
        constants, carry, rows = self.operands(marked)
        while True:
            reached, outputs = self.results(
                jaxprs.reach(self.step, constants + carry + rows, smooth)
            )
            reached = [a or b for a, b in zip(carry, reached, strict=True)]
            if reached == carry:
                return constants + carry + rows, carry + outputs
            carry = reached

    def prune(self, wanted: Sequence[bool]) -> tuple["Loop", list[bool], list[bool]]:
        """The loop that computes only what is wanted, with the operands and results it keeps."""
        carry, outputs = self.results(wanted)
        while True:
            forced = [False] * self.num_constants + carry
            forced += [False] * (len(self.inputs) - len(forced))
            jaxpr, used = partial_eval.dce_jaxpr(self.step.jaxpr, carry + outputs, forced)
            constants, needed, _ = self.operands(used)
            if needed == carry:
                break
            carry = needed
        pruned = self.replace(
            step=ClosedJaxpr(jaxpr, self.step.consts),
            num_constants=sum(constants),
            merges=tuple(compress(self.merges, outputs)),
            inputs=tuple(compress(self.inputs, used)),
            outputs=tuple(compress(self.outputs, carry + outputs)),
        )
        return pruned, list(used), carry + outputs

    def plain(self, *operands: Array, unroll: int = 1) -> list[Array]:
        """What the loop means: `lax.scan` under `vmap`. Every engine is tested against it."""

        def one_series(*operands: Array) -> list[Array]:
            constants, init, rows = self.operands(operands)
            carry, outputs = lax.scan(
                lambda carry, row: self.results(self(*constants, *carry, *row)),
                init,
                rows,
                self.length,
                self.reverse,
                unroll,
            )
            return carry + list(map(merge_rounds, self.merges, outputs, strict=True))

        return self.vmap(one_series, self.inputs, self.outputs)(*operands)


def fill(mask: Sequence[bool], chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """`others`, with the items that the mask marks replaced by `chosen`, in order."""
    items = iter(chosen)
    return [next(items) if marked else other for marked, other in zip(mask, others, strict=True)]


def blank(like: Any, shape: Sequence[int] | None = None) -> jax.ShapeDtypeStruct:
    """The shape and dtype to trace with."""
    return jax.ShapeDtypeStruct(like.shape if shape is None else shape, like.dtype)
