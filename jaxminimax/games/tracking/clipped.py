"""The clipped game: tracking solved without the no-clipping condition, if its state is a number."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.elimination import ratio
from jaxminimax.games.records import Entry, State
from jaxminimax.games.rules import Domain, Law, Rules
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.faults import OVERFLOW
from jaxminimax.games.tracking.fixed import FixedRules, Rounds
from jaxminimax.games.tracking.forms import Bounded, Innovations, Smooth, StateSpace
from jaxminimax.games.tracking.game import Tracking
from jaxminimax.games.tracking.induction import Grid, Stage, Tables, induct
from jaxminimax.games.tracking.kalman import Estimate, restored_anchor
from jaxminimax.games.tracking.signals import Signals
from jaxminimax.games.wrapper import Wrapper

# On the horizon times the grid. The strategy holds four tables of that size.
_TABLE_LIMIT = 2**24


class Clipped(Wrapper):
    """A scalar tracking game, solved by backward induction over a grid of its one state.

    Where a prediction can leave the domain, `Tracking`'s linear strategy is not minimax. This one
    is, up to the grid's error. `strategy.value` is a guarantee on any grid, and `bracket` gives the
    lower bound that its adversary forces, so the error is at most their difference.

    The strategy is not linear, and it needs the right `bound`: on outcomes outside the domain its
    guarantee is infinite. Solving takes O(T grid^2) time and O(T grid) memory.

    Args:
        game: With a horizon, and a state of one number: `Smooth(1)` with `Bounded(0)`, `Bounded(1)`
            or `Innovations`; the vanilla game; or a `StateSpace` of one state with `Bounded(0)` or
            `Innovations`. Its `warmup` is the default or 0.
        grid: The number of cells. Twice as many leave about a quarter of the error.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=20, lam=100.0)
        >>> [round(jm.solve(g).value.item(), 2) for g in (game, jm.Clipped(game, grid=512))]
        [2.17, 2.12]
    """

    game: Tracking
    grid: int = eqx.field(static=True)

    def __init__(self, game: Tracking, grid: int = 512) -> None:
        if not isinstance(game, Tracking):
            raise TypeError(f"Clipped takes a Tracking game, got {type(game).__name__}")
        self.game, self.grid = game, check_count("grid", grid, 16)
        if reason := _obstacle(game, self.grid):
            raise ValueError(f"Clipped {reason}")

    @property
    def horizon(self) -> int | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.game.horizon

    def inner(self) -> Game:
        return self.game

    @property
    def outcome_shape(self) -> tuple[()]:
        return ()

    def check(self) -> Int[Array, ""]:
        return self.game.check()

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        return on_grid(self, self.game.sweep(status), self.grid)

    def sweep_first(self, status: Int[Array, ""], rounds: Int[Array, ""]) -> Strategy:
        return on_grid(self, self.game.sweep_first(status, rounds), self.grid)

    def coefficients(self, rules: "ClippedRules") -> "ClippedCoefficients":
        tables = rules.tables
        later = jnp.cumsum(tables.allowance[::-1])[::-1] - tables.allowance
        offsets = rules.grid.node(jnp.arange(self.grid + 1))
        return ClippedCoefficients(offsets, tables.move, tables.future + later[:, None])

    def best_predictions(self, y: Array, x: Any) -> Array:
        return self.game.best_predictions(y, x)

    def encode(self, y: Array) -> tuple[Array, Int[Array, ""]]:
        return Game.encode(self, y)  # Only scalars, unlike the inner game.

    def ignores_level(self) -> bool:
        return self.game.ignores_level()


def _obstacle(game: Tracking, grid: int) -> str | None:
    """Why a grid of this many cells cannot solve the game, if it cannot."""
    penalty, domain = game.penalty, game.domain
    if game.horizon is None:
        return "needs a game with a horizon"
    is_level = isinstance(penalty, Smooth) and penalty.order == 1
    is_scalar = is_level or (isinstance(penalty, StateSpace) and len(penalty.transition) == 1)
    most = int(is_level and penalty.ends == "free")  # pyright: ignore[reportAttributeAccessIssue]
    fits = isinstance(domain, Innovations) or (isinstance(domain, Bounded) and domain.order <= most)
    if not (is_scalar and fits):
        return (
            "needs a state of one number: Smooth(1) or a StateSpace of one state, with Bounded(0) "
            "or Innovations; or Smooth(1) with free ends and Bounded(1)"
        )
    if game.warmup:
        return "needs the default warmup or 0, since a longer one leaves the state unbounded"
    if game.horizon * grid > _TABLE_LIMIT:
        return f"holds at most {_TABLE_LIMIT:,} for the horizon times grid: use a smaller grid"
    return None


def takes_grid(game: Game, cells: int) -> bool:
    """Whether `on_grid` can solve this game, which may be of any kind."""
    return isinstance(game, Tracking) and not _obstacle(game, cells)


def on_grid(game: Game, linear: Strategy, cells: int) -> Strategy:
    """The clipped game's strategy, on the filter of the `linear` one."""
    rules = linear.rules
    model, closing = rules.filter.model, rules.filter.closing

    def stage_of(row: Rounds) -> Stage:
        kalman, anchor, _, fit, round_input = row.weights
        dynamics = model.dynamics(round_input)
        transition = dynamics.transition[0, 0]
        sight, push = dynamics.observation[0] * transition, kalman - restored_anchor(model, anchor)
        radius = row.scored * rules.radius(row)
        return Stage(transition - kalman[0] * sight, push[0], sight, fit, radius)

    stages = jax.vmap(stage_of)(rules.rounds)
    grid = Grid.covering(stages, cells)
    closing = jnp.zeros_like(grid.width) if closing is None else closing[0, 0]
    tables = induct(stages, closing, grid)
    value = jnp.sum(tables.allowance)
    status = first_fault(linear.status, (jnp.isfinite(value), OVERFLOW))
    rounds = jnp.arange(len(stages.fit), dtype=jnp.int32)
    return Strategy(game, value, status, ClippedRules(rounds, rules, grid, tables))


class ClippedCoefficients(NamedTuple):
    """The solution as functions of the offset: the Kalman mean less the domain's centre.

    Attributes:
        offsets: The grid's nodes, from zero up. Moves are odd in the offset, and values even.
        moves: Round `t` predicts the domain's centre plus row `t - 1`, at the offset before it.
        values: Row `t - 1` bounds the regret still to come, at the offset after round `t`.
    """

    offsets: Float[Array, " nodes"]
    moves: Float[Array, "T nodes"]
    values: Float[Array, "T nodes"]


class _Signals(NamedTuple):
    """The filter's signals with the grid's move, and the offset before and after the round."""

    inner: Signals
    before: Array
    after: Array


class _TwoPoints(NamedTuple):
    """A round's domain. The hardest law mixes `low` and `high` so that its mean is `move`."""

    centre: Array
    radius: Array
    move: Array
    low: Array
    high: Array

    def law(self) -> Law:
        width = self.high - self.low
        chance = jnp.clip(ratio(self.move - self.low, width, width > 0), 0, 1)
        points = self.centre + jnp.stack([self.high, self.low])
        return Law(points, jnp.stack([chance, 1 - chance]))

    def legal(self, u: Array) -> Array:
        return self.centre + self.radius * into_ball(u)


class ClippedRules(Rules[Int[Array, ""]]):
    """A round's row is its index in the tables.

    The identity's term is the round's regret plus the rise of `W_t - W_t(0)`. On legal outcomes it
    is at most the allowance.
    """

    rounds: Int[Array, " T"]
    linear: FixedRules
    grid: Grid
    tables: Tables

    def start(self, zero: Array) -> Estimate:
        return self.linear.start(zero)

    def zero_outcome(self, memory: Estimate) -> Array:
        return self.linear.zero_outcome(memory)

    def has_begun(self, state: State) -> Array:
        return self.linear.has_begun(state)

    def raised(self, memory: Estimate, amount: Array) -> Estimate:
        return self.linear.raised(memory, amount)

    def step(self, row: Array, memory: Estimate, y: Array) -> tuple[Estimate, _Signals]:
        own, offset = self.linear.row(row), memory.offset[0]
        after, signals = self.linear.step(own, memory, y)
        cell, share, _ = self._place(offset)
        move = jnp.sign(offset) * _between(self.tables.move, row, cell, jnp.minimum(share, 1))
        signals = signals._replace(move=jnp.where(own.scored > 0, move, signals.move))
        return after, _Signals(signals, offset, after.offset[0])

    def prediction(self, row: Array, signals: _Signals) -> Array:
        return signals.inner.centre + signals.inner.move

    def entry(self, row: Array, signals: _Signals, y: Array) -> Entry:
        entry = self.linear.entry(self.linear.row(row), signals.inner, y)
        # The last form is the comparator's closing loss, which a finished game has paid.
        rise = self._future(row, signals.after) - self._future(row - 1, signals.before)
        term = entry.loss - entry.comparator_loss + rise
        return entry._replace(term=term, allowance=self.tables.allowance[row])

    def loss(self, row: Array, memory: Estimate, prediction: Array, y: Array) -> Float[Array, ""]:
        return self.linear.loss(self.linear.row(row), memory, prediction, y)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return self.linear.comparator_loss(state)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        offset = state.memory.offset[0]
        return self.before_horizon(state, finished, lambda: -self._future(state.t - 1, offset))

    def guarantee(self, state: State) -> Float[Array, ""]:
        return jnp.where(state.ledger.in_domain, state.ledger.allowance.value, jnp.inf)

    @property
    def is_robust(self) -> bool:
        return self.linear.is_robust

    def domain(self, row: Array, state: State) -> Domain:
        (centre, move, _, _), offset, _ = self.preview(row, state.memory)
        cell, share, _ = self._place(offset)
        nearest = cell + (share > 0.5).astype(cell.dtype)
        low, high = self.tables.low[row, nearest], self.tables.high[row, nearest]
        low, high = jnp.where(offset < 0, -high, low), jnp.where(offset < 0, -low, high)
        return _TwoPoints(centre, self.linear.radius(self.linear.row(row)), move, low, high)

    def _place(self, offset: Array) -> tuple[Array, Array, Array]:
        """The offset's cell, its share of the way across, and the cell's width."""
        cell = self.grid.cell(jnp.abs(offset))
        start, end = self.grid.node(cell), self.grid.node(cell + 1)
        return cell, (jnp.abs(offset) - start) / (end - start), end - start

    def _future(self, row: Array, offset: Array) -> Array:
        """`W_t - W_t(0)` after the round with this index. Before the first, the offset is zero."""
        (cell, share, width), row = self._place(offset), jnp.maximum(row, 0)
        bulge = self.tables.curvature[row] * width**2 * share * (1 - share)
        return _between(self.tables.future, row, cell, share) + bulge


def _between(table: Array, row: Array, cell: Array, share: Array) -> Array:
    return table[row, cell] + share * (table[row, cell + 1] - table[row, cell])
