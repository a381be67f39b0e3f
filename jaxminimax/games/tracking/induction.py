"""Backward induction over a grid, for tracking whose state is one number: the offset `d`.

The regret to come obeys

    W_{t-1}(d) = min_a max_{|z| <= B} (a - z)^2 - f (z - u d)^2 + W_t(decay d + push z).

Every approximation here errs upwards, so the result is a guarantee for the moves that are found.

- With `q_{t-1} = f u^2 + decay^2 q_t`, the objective plus `q_{t-1} d^2` is jointly convex in
  `(a, d)` if `W_t + q_t d^2` is convex. So moves that are interpolated between nodes keep to the
  interpolated `W + q d^2`.
- That exceeds the interpolated `W` by at most `q h^2 / 4` on a cell of width `h`. Lifted by so
  much, `W` is linear on each cell, where the objective is then convex in `z`. So the costliest `z`
  is an end of the domain or leads to a node, and all of those are tried.
"""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.elimination import ratio
from jaxminimax.games.trees import choose
from jaxminimax.scans import scan, while_loop

_MARGIN = 1.1  # The even cells go this far past the offset whose forecast leaves the domain.
_MOST_CUTS = 32
_LOWEST, _HIGHEST = -1, -2


class Stage(NamedTuple):
    """A round: the offset `d` becomes `decay d + push z`, and the comparator pays `fit e^2`.

    The innovation `e` is `z - sight d`. An unscored round has a `radius` of zero.
    """

    decay: Array
    push: Array
    sight: Array
    fit: Array
    radius: Array


class Grid(eqx.Module):
    """Nodes for `|d|`: evenly spaced until predictions clip, and then ever further apart.

    Attributes:
        width: That of the even cells.
        growth: The logarithm of the factor by which each later cell is wider than the one before.
    """

    width: Float[Array, ""]
    growth: Float[Array, ""]
    cells: int = eqx.field(static=True)

    @classmethod
    def covering(cls, stages: Stage, cells: int) -> Self:
        """It reaches every offset that legal outcomes can."""

        def widen(reach: Array, stage: Stage) -> tuple[Array, Array]:
            reach = jnp.abs(stage.decay) * reach + jnp.abs(stage.push) * stage.radius
            return reach, reach

        reach = jnp.max(scan(widen, jnp.zeros_like(stages.fit[0]), stages)[1])
        clips = _MARGIN * jnp.max(ratio(stages.radius, jnp.abs(stages.sight), stages.sight != 0))
        knee, even = jnp.minimum(reach, jnp.where(clips > 0, clips, reach)), _even(cells)
        width = jnp.where(knee > 0, knee, jnp.finfo(knee.dtype).eps) / even
        return cls(width, jnp.log(2 + (reach - knee) / width) / (cells - even), cells)

    def node(self, index: Array) -> Array:
        even, index = _even(self.cells), index.astype(self.width.dtype)
        tail = jnp.expm1(self.growth * jnp.maximum(index - even, 0)) / jnp.minimum(self.growth, 1)
        return self.width * (jnp.minimum(index, even) + tail)

    def cell(self, size: Array) -> Int[Array, "..."]:
        """The node below `size`. The last cell has no end."""
        even, (steps, growth) = (
            _even(self.cells),
            lax.stop_gradient((size / self.width, self.growth)),
        )
        tail = jnp.log1p(jnp.maximum(steps - even, 0) * jnp.minimum(growth, 1)) / growth
        return jnp.clip((jnp.minimum(steps, even) + tail).astype(jnp.int32), 0, self.cells - 1)


def _even(cells: int) -> int:
    return 3 * cells // 4


class Tables(NamedTuple):
    """The solution, with a row for each round and a column for each node. `W` is even, `a` odd.

    Attributes:
        allowance: `W_{t-1}(0) - W_t(0)`.
        curvature: `q_t`.
        future: `W_t` less `W_t(0)`.
        move: The best `a`.
        low: The lower of the two values of `z` that the hardest law mixes.
        high: The higher.
    """

    allowance: Float[Array, " T"]
    curvature: Float[Array, " T"]
    future: Float[Array, "T nodes"]
    move: Float[Array, "T nodes"]
    low: Float[Array, "T nodes"]
    high: Float[Array, "T nodes"]


def induct(stages: Stage, closing: Array, grid: Grid) -> Tables:
    """The backward sweep, from `W_T = -closing d^2`."""
    nodes = grid.node(jnp.arange(grid.cells + 1, dtype=jnp.int32))
    widths = jnp.diff(nodes)
    excess = jnp.append(widths, widths[-1:]) ** 2 / 4

    def one_round(after: tuple[Array, Array], stage: Stage) -> tuple[Any, Tables]:
        future, q = after
        # A round that takes nodes to nodes, such as a gap, needs no lift.
        exact = (stage.push * stage.radius == 0) & ((stage.decay == 0) | (stage.decay == 1))
        lifted = future + jnp.where(exact, 0, q) * excess
        value, move, low, high = jax.vmap(lambda d: _Shot(stage, grid, nodes, lifted, d).solved())(
            nodes
        )
        earlier = stage.fit * stage.sight**2 + stage.decay**2 * q
        past = value - value[0]
        slopes = jnp.diff(past) / widths + earlier * (nodes[1:] + nodes[:-1])
        shortfall = jnp.maximum(lax.cummax(slopes), 0) - slopes
        past += jnp.pad(jnp.cumsum(shortfall * widths), (1, 0))
        move = jnp.where(nodes == 0, 0, move)  # By symmetry, which makes it the best there.
        return (past, earlier), Tables(value[0], q, future, move, low, high)

    # A plain loop: its rounds are far too large for a kernel, and their own loops get one each.
    last = -closing * nodes**2, closing
    return lax.scan(jax.checkpoint(one_round), last, stages, reverse=True)[1]


class _Point(NamedTuple):
    """An outcome, and the objective there less the round's loss."""

    z: Array
    rest: Array


class _Shot(NamedTuple):
    """One round's game at the offset `d`. `W_t` is linear between its values `future` at the nodes.

    The outcomes that are tried go by an index: of the node that they lead to, counted from the
    mirror image of the last, or `_LOWEST` and `_HIGHEST`.
    """

    stage: Stage
    grid: Grid
    nodes: Float[Array, " nodes"]
    future: Float[Array, " nodes"]
    d: Float[Array, ""]

    def solved(self) -> tuple[Array, Array, Array, Array]:
        """The value, the move, and the two outcomes that hold the move in balance."""
        low, high, worst = map(self.point, lax.stop_gradient(self).search())
        a = _balance(low, high)
        return _cost(worst, a), a, low.z, high.z

    def search(self) -> tuple[Array, Array, Array]:
        """Two outcomes, and the one that costs most if the move is the best against those two.

        Any two give an upper bound. Cutting planes find the best, starting from the outcome that
        costs most if it is predicted exactly.
        """

        def cut(pair: tuple[Array, Array], new: Array, a: Array, count: Any) -> tuple:
            pair = choose(self.point(new).z > a, (pair[0], new), (new, pair[1]))
            new = self.costliest(a := _balance(*map(self.point, pair)))
            low, high, worst = (_cost(self.point(index), a) for index in (*pair, new))
            slack = self.grid.width**2 / 16 + 8 * jnp.finfo(a.dtype).eps * jnp.abs(worst)
            is_open = (worst > jnp.maximum(low, high) + slack) & (count < _MOST_CUTS)
            return is_open, (pair, new, a, count + 1)

        ends, sure = (jnp.int32(_LOWEST), jnp.int32(_HIGHEST)), self.point(self.costliest(None)).z
        start = jnp.array(True), (ends, self.costliest(sure), sure, jnp.int32(0))
        # The flag is carried. A batched loop evaluates its condition twice, and would never end
        # if the two rounded apart.
        pair, worst, _, _ = while_loop(lambda state: state[0], lambda state: cut(*state[1]), start)[
            1
        ]
        return *pair, worst

    def costliest(self, a: Array | None) -> Int[Array, ""]:
        """The outcome that costs the move `a` most. None stands for predicting each exactly."""
        targets, futures, shift, radius = self._inner()

        def attempt(best: tuple[Array, Array], row: tuple[Array, Array, Array]) -> tuple[Any, None]:
            target, future, index = row
            cost = _cost(self._at(target - shift, future), a)
            cost = jnp.where(jnp.abs(target - shift) < radius, cost, -jnp.inf)
            return choose(cost > best[0], (cost, index), best), None

        # Floats for indices, so that they share the costs' SIMD lanes.
        low, high = (
            (_cost(self._end(side), a), index) for side, index in ((-1, _LOWEST), (1, _HIGHEST))
        )
        cost, index = choose(high[0] > low[0], high, low)
        rows = targets, futures, jnp.arange(len(targets), dtype=cost.dtype)
        return scan(attempt, (cost, index.astype(cost.dtype)), rows)[0][1].astype(jnp.int32)

    def point(self, index: Array) -> _Point:
        targets, futures, shift, _ = self._inner()
        end = choose(index == _HIGHEST, self._end(1), self._end(-1))
        return choose(index < 0, end, self._at(targets[index] - shift, futures[index]))

    def _inner(self) -> tuple[Array, Array, Array, Array]:
        """`z = target - shift` leads to each node, and is legal within the radius, if any is."""
        decay, push, _, _, radius = self.stage
        steers = jnp.abs(push) * radius > jnp.finfo(radius.dtype).eps * self.grid.width
        targets = ratio(jnp.concatenate([-self.nodes[:0:-1], self.nodes]), push, steers)
        futures = jnp.concatenate([self.future[:0:-1], self.future])
        return targets, futures, ratio(decay * self.d, push, steers), jnp.where(steers, radius, 0)

    def _end(self, side: int) -> _Point:
        z = side * self.stage.radius
        size = jnp.abs(self.stage.decay * self.d + self.stage.push * z)
        cell = self.grid.cell(size)
        slope = (jnp.diff(self.future) / jnp.diff(self.nodes))[cell]
        return self._at(z, self.future[cell] + slope * (size - self.nodes[cell]))

    def _at(self, z: Array, future: Array) -> _Point:
        return _Point(z, future - self.stage.fit * (z - self.stage.sight * self.d) ** 2)


def _cost(point: _Point, a: Array | None) -> Array:
    return point.rest if a is None else (a - point.z) ** 2 + point.rest


def _balance(low: _Point, high: _Point) -> Array:
    """The best move against two outcomes."""
    width = high.z - low.z
    even = (low.z + high.z) / 2 + ratio(high.rest - low.rest, 2 * width, width > 0)
    return jnp.clip(even, low.z, high.z)
