"""Many streams that advance together, each of which may join, skip a tick or start again."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import Numbers, as_argument, as_array, check_count, optional_float
from jaxminimax.games.contract import Strategy
from jaxminimax.games.levels import Origin
from jaxminimax.games.records import Result, State
from jaxminimax.games.trees import choose, filled, named_arrays, outline
from jaxminimax.scans import scan
from jaxminimax.storage.registry import register


def advance(strategy: Strategy, state: State, y: Array, x: Any, skip: Array | None) -> State:
    """`strategy.update`, unless the round is skipped. Then `y` and `x` may hold anything."""
    # What is thrown away must still be finite, or it would reach the gradients as 0 * NaN.
    y, x = choose(skip, (jnp.zeros_like(y), jax.tree.map(jnp.ones_like, x)), (y, x))
    return choose(skip, state, strategy.update(state, y, x))


def as_flags(name: str, flags: Numbers | None, length: int) -> Bool[Array, " n"] | None:
    """`flags` as `length` booleans, or an error that names them."""
    if flags is None:
        return None
    flags = as_array(flags)
    if flags.dtype != bool or flags.shape != (length,):
        raise ValueError(
            f"{name} must be booleans of shape ({length},), got {flags.dtype} of shape "
            f"{flags.shape}"
        )
    return flags


# Not an Equinox module, whose constructor and methods would each add 30 µs to a tick.
@register
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Streams:
    """A fleet of independent streams. Every method gives a new fleet, and changes nothing.

    Arrays have one row for each stream. A bad outcome spoils only its own stream: its `status`
    names the cause, and its predictions are NaN until it is reset.

    Attributes:
        strategy: One that all the streams share, or one for each from `jax.vmap(solve)`.
        state: The streams' states, stacked.
        shape: The shape of one stream's outcome.

    Example:
        >>> import jaxminimax as jm
        >>> streams = Streams.start(jm.solve(jm.Tracking(None, 10.0)), np.zeros(2))
        >>> streams = streams.update([3.0, 5.0]).join(1)
        >>> streams = streams.update([3.0, 0.0, 7.0], skip=[False, True, False])
        >>> streams.predict().tolist()
        [3.0, 5.0, 7.0]
    """

    strategy: Strategy
    state: State
    shape: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def start(cls, strategy: Strategy, y: Numbers) -> "Streams":
        """New streams, one for each row of `y`, which gives only a shape and a dtype."""
        if not isinstance(strategy, Strategy):
            raise TypeError(f"Streams.start takes a solved game, got {type(strategy).__name__}")
        y = as_array(y)
        if y.ndim == 0:
            raise ValueError("y must have one row for each stream, such as zeros(count)")
        if strategy.status.shape not in ((), y.shape[:1]):
            raise ValueError(
                f"y has {len(y)} rows, but the strategies have batch shape {strategy.status.shape}"
            )
        return _start(strategy, y)

    def __len__(self) -> int:
        return len(self.state.t)

    @property
    def status(self) -> Int[Array, " n"]:
        """Each stream's `Status`."""
        return self.state.status

    def predict(self, x: Numbers | None = None) -> Float[Array, "n ..."]:
        """Each stream's next prediction. `x` has a row for each: elapsed time, or features."""
        return _predict(self, optional_float(x))

    def update(
        self, y: Numbers, x: Numbers | None = None, *, skip: Numbers | None = None
    ) -> "Streams":
        """The streams after one tick.

        Args:
            y: Each stream's outcome. NaN is a gap: the stream's time passes, and it sees nothing.
            x: What was revealed to each stream before the tick.
            skip: True for the streams that sit this tick out. Their time stands still, and their
                rows of `y` and `x` are ignored.
        """
        skip = self._flags("skip", skip)
        origin = Origin(self.strategy, self.state, y, rounds=False, skip=skip)
        state = _update(self._holding(origin.state), origin.y, optional_float(x), skip)
        return self._holding(origin.kept_in(state))

    def step(
        self, y: Numbers, x: Numbers | None = None, *, skip: Numbers | None = None
    ) -> tuple[Float[Array, "n ..."], "Streams"]:
        """`predict`, then `update`, in one call."""
        skip = self._flags("skip", skip)
        origin = Origin(self.strategy, self.state, y, rounds=False, skip=skip)
        predictions, state = _step(self._holding(origin.state), origin.y, optional_float(x), skip)
        return origin.restored(predictions), self._holding(origin.kept_in(state))

    def play(
        self, y: Numbers, x: Numbers | None = None, *, skip: Numbers | None = None
    ) -> tuple[Float[Array, "T n ..."], "Streams"]:
        """Many ticks of `step` in one call. Every array has a leading axis of ticks."""
        y, x, skip = as_argument(y), optional_float(x), None if skip is None else as_array(skip)
        shapes = [np.shape(rows)[:2] for rows in (y, x, skip) if rows is not None]
        if np.ndim(y) < 2 or set(shapes) != {(shapes[0][0], len(self))}:
            raise ValueError(f"y, x and skip must begin with (ticks, {len(self)}), got {shapes}")
        if skip is not None and (skip.dtype != bool or skip.ndim != 2):
            raise ValueError(f"skip must be booleans of shape {shapes[0]}, got {skip.dtype}")
        origin = Origin(self.strategy, self.state, y, rounds=True, skip=skip)
        predictions, state = _play(self._holding(origin.state), origin.y, x, skip)
        return origin.restored(predictions), self._holding(origin.kept_in(state))

    def reset(self, which: Numbers) -> "Streams":
        """Starts again the streams where `which` is true. Shapes stay, so nothing recompiles."""
        return self._holding(_reset(self, self._flags("which", which)))

    def join(self, newcomers: "int | Streams") -> "Streams":
        """Appends a number of new streams with the shared strategy, or another fleet."""
        if isinstance(newcomers, Streams):
            ours = _with_own_strategies(_alike(self, newcomers))
            theirs = _with_own_strategies(_alike(newcomers, self))
            if outline(ours, 1) != outline(theirs, 1):
                raise ValueError("only fleets of the same kind of game, outcome and dtype can join")
            return _concatenate(ours, theirs)
        if self.strategy.status.ndim:
            raise ValueError(
                "each of these streams has its own strategy, so newcomers must bring theirs: "
                "join(Streams.start(strategy, y))"
            )
        new = _start(self.strategy, self._zeros(check_count("newcomers", newcomers, 0)))
        return self._holding(_concatenate(self.state, _alike(new, self).state))

    def select(self, which: Numbers) -> "Streams":
        """Only some of the streams, chosen on the host by indices or by a mask."""
        rows = np.arange(len(self))[np.atleast_1d(which) if np.size(which) else slice(0)]
        strategy = _take(self.strategy, rows) if self.strategy.status.ndim else self.strategy
        return Streams(strategy, _take(self.state, rows), self.shape)

    def result(self) -> Result:
        """Each stream's loss, regret and certificate so far."""
        return _result(self)

    def export(
        self, *, x: Numbers | None = None, skip: bool = False, **options: Any
    ) -> "tuple[jax.export.Exported, dict[str, Array]]":
        """`step` as a program that can be serialised and run with JAX alone, and its first state.

        The state is a plain dict, and the strategy is built in:
        `predictions, state = exported.call(state, y)`, with `x=` and `skip=` if asked for here.

        Args:
            x: An example of each tick's `x`, if there is one.
            skip: Whether each tick takes a `skip` mask.
            **options: For `jax.export.export`, such as `platforms`.
        """

        def step(state: dict[str, Array], y: Array, **rows: Array) -> tuple[Array, Any]:
            predictions, streams = self._holding(filled(self.state, state)).step(y, **rows)
            return predictions, named_arrays(streams.state)

        rows = {"x": optional_float(x), "skip": np.zeros(len(self), bool) if skip else None}
        given = {name: array for name, array in rows.items() if array is not None}
        state, y = named_arrays(self.state), self._zeros(len(self))
        return jax.export.export(jax.jit(step), **options)(state, y, **given), state

    def _flags(self, name: str, flags: Numbers | None) -> Array | None:
        return None if flags is None else as_flags(name, flags, len(self))

    def _holding(self, state: State) -> "Streams":
        return Streams(self.strategy, state, self.shape)

    def _zeros(self, count: int) -> Array:
        return jnp.zeros((count, *self.shape), self.state.ledger.loss.value.dtype)


def _alike(streams: Streams, other: Streams) -> Streams:
    """The fleet with an origin, of zero, if only the other one has any."""
    if streams.state.origin is not None or other.state.origin is None:
        return streams
    return streams._holding(streams.state._replace(origin=streams._zeros(len(streams))))


def _each(function: Callable[..., Any], streams: Streams, **rows: Array | None) -> Any:
    """Maps `function(strategy, state, *rows)` over the streams."""
    for name, array in rows.items():
        if array is not None and array.shape[:1] != (len(streams),):
            raise ValueError(
                f"{name} must have one row for each of the {len(streams)} streams, got shape "
                f"{array.shape}"
            )
    axes = (0 if streams.strategy.status.ndim else None, 0, *[0] * len(rows))
    return jax.vmap(function, axes)(streams.strategy, streams.state, *rows.values())


@jax.jit
def _start(strategy: Strategy, y: Array) -> Streams:
    axes = (0 if strategy.status.ndim else None, 0)
    outcomes = jax.vmap(lambda strategy, y: strategy.game.encode(y)[0], axes)(strategy, y)
    return Streams(strategy, jax.vmap(Strategy.init, axes)(strategy, y), outcomes.shape[1:])


@jax.jit
def _predict(streams: Streams, x: Array | None) -> Array:
    return _each(Strategy.predict, streams, x=x)


@jax.jit
def _update(streams: Streams, y: Array, x: Array | None, skip: Array | None) -> State:
    return _step(streams, y, x, skip)[1]


@jax.jit
def _step(streams: Streams, y: Array, x: Array | None, skip: Array | None) -> tuple[Array, State]:
    # As a loop of one round it is one kernel, and has the very bits of a longer play.
    def one_stream(strategy: Strategy, state: State, *row: Any) -> tuple[Array, State]:
        predictions, state = _ticks(strategy, state, jax.tree.map(lambda a: a[None], row))
        return predictions[0], state

    return _each(one_stream, streams, y=y, x=x, skip=skip)


@jax.jit
def _play(streams: Streams, y: Array, x: Array | None, skip: Array | None) -> tuple[Array, State]:
    axes = 0 if streams.strategy.status.ndim else None, 0, 1
    return jax.vmap(_ticks, axes, (1, 0))(streams.strategy, streams.state, (y, x, skip))


def _ticks(strategy: Strategy, state: State, rows: Any) -> tuple[Array, State]:
    def tick(state: State, row: Any) -> tuple[State, Array]:
        return advance(strategy, state, *row), strategy.predict(state, row[1])

    return scan(tick, state, rows)[::-1]


@jax.jit
def _reset(streams: Streams, which: Array) -> State:
    new = _alike(_start(streams.strategy, streams._zeros(len(streams))), streams)
    return jax.vmap(choose)(which, new.state, streams.state)


@jax.jit
def _result(streams: Streams) -> Result:
    return _each(Strategy.result, streams)


@jax.jit
def _with_own_strategies(streams: Streams) -> Streams:
    return Streams(_each(lambda strategy, _: strategy, streams), streams.state, streams.shape)


@jax.jit
def _concatenate(first: Any, second: Any) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), first, second)


@jax.jit
def _take(tree: Any, rows: Array) -> Any:
    return jax.tree.map(functools.partial(jnp.take, indices=rows, axis=0), tree)
