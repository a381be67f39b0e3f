"""How large one-step errors are now, and the one-step intervals that follow from that.

Each *gauge* is a fading mean of absolute errors, over a power of the prediction's size. They differ
in memory and in power, and are weighed by how likely they found the recent errors.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from jaxminimax.forecast import loops
from jaxminimax.forecast.loops import scan_live
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.settings import PREDICTION, TRIMMED, VALUE

MEMORIES = np.array([4.0, 16.0, 64.0, 1024.0])
POWERS = np.array([0.0, 0.5, 1.0])
JUDGED = 200  # Rounds over which the gauges' likelihoods fade.
SMALL = 0.1  # The size of a prediction of zero, as a share of the values' usual size.
MOST_SIZES = 1e3  # The largest spread. A miss from near zero would scale up without limit.
WORST = 8.0  # The most that one error costs a gauge's log likelihood beyond the best one's.
SPARSITY = 2.0  # How much wider an interval is for resting on few errors.
RATE = 0.05  # The step of the logarithm of a limit's factor, after a miss.
_PRIORS = np.array(
    [[-2.0, -1, 0, 1]] * len(POWERS)
)  # Log weights. A long memory is the least noisy.
NORMAL = np.sqrt(np.pi / 2)  # A normal error's deviation over its mean size.


class Gauges(NamedTuple):
    """Sums of errors and their weights, log likelihoods, the usual size and the errors so far."""

    sums: Float[Array, "powers memories"]
    terms: Float[Array, " memories"]
    merits: Float[Array, "powers memories"]
    usual: Float[Array, ""]
    errors: Float[Array, ""]


class Spread(NamedTuple):
    """Before a round: each power's factor, the values' usual size, and the errors so far."""

    factors: Any
    usual: Any
    errors: Any

    def at(self, predictions: NDArray) -> NDArray:
        """The mean absolute errors of predictions, which have one more axis."""
        size = np.abs(predictions) + SMALL * self.usual[..., None]
        constant, root, linear = (self.factors[..., i, None] for i in range(len(POWERS)))
        return np.minimum(constant + root * np.sqrt(size) + linear * size, MOST_SIZES * size)

    def measure(self, y: NDArray, predictions: NDArray) -> NDArray:
        """Errors in those units, and NaN for those that say nothing."""
        scales, idle = self.at(predictions), _idle(self.usual[..., None], y, predictions)
        return (y - predictions) / np.where(
            ~idle & (scales > 1e-12 * np.abs(predictions)), scales, np.nan
        )


def before(y: NDArray, predictions: NDArray, lengths: NDArray, at: NDArray) -> Spread:
    """The spread before the rounds `at`, from a batch's values and their predictions."""
    return loops.run(_gauge, None, loops.repeat(_blank(), len(y)), (y, predictions), lengths, at)[1]


def normal_limits(levels: list[float]) -> NDArray:
    """For each level, the half-width of a normal error whose mean size is 1."""
    return NORMAL * np.array([NormalDist().inv_cdf(0.5 + level / 200) for level in levels])


def few_errors(limits: Any, count: Any) -> Any:
    """How much wider such limits are, if their scale rests on `count` errors."""
    return 1 + SPARSITY * (1 + (limits / NORMAL) ** 2) / 4 / (1 + count)


def around(predictions: NDArray, widths: NDArray, floors: NDArray) -> NDArray:
    """The lower and upper limits `(..., 2, levels)` that lie those widths from the predictions."""
    limits = predictions[..., None, None] + np.stack([-widths[..., 0, :], widths[..., 1, :]], -2)
    return np.maximum(limits, floors[..., None, None])


def one_step(rounds: Ragged, levels: list[float]) -> NDArray:
    """`(rounds, 2, levels)`: how far each round's limits lie below and above its prediction.

    Each limit is the spread times a factor that tracks a quantile. Its logarithm rises after a
    miss and falls after a hit, so it settles where misses are as frequent as they should be.
    """
    found = np.empty((len(rounds.values), 2, len(levels)))
    constants = normal_limits(levels), (1 - np.array(levels) / 100) / 2

    def work(which: NDArray) -> None:
        lengths = rounds.lengths_of(which)
        table = rounds.block(which, 0, max(int(lengths.max()), 1))
        states = loops.repeat((_blank(), np.zeros((2, len(levels)))), len(which))
        rows = tuple(table[..., column] for column in (VALUE, TRIMMED, PREDICTION))
        widths = loops.run(_track, constants, states, rows, lengths)[1]
        for i, own in zip(which, widths, strict=True):
            found[rounds.starts[i] : rounds.starts[i + 1]] = own[: len(rounds.series(i))]

    loops.for_each_batch(work, rounds.lengths)
    return np.maximum.accumulate(found, axis=2)


def _blank() -> Gauges:
    table, zero = np.zeros((len(POWERS), len(MEMORIES))), np.zeros(())
    return Gauges(table, table[0], table, zero, zero)  # pyright: ignore[reportArgumentType]


def _step(state: Gauges, y: Array, prediction: Array) -> tuple[Gauges, Spread, Array]:
    """The gauges after a round, and before it the spread and its value for this prediction."""
    weights = jax.nn.softmax(state.merits + _PRIORS, axis=None)
    means = state.sums / jnp.maximum(state.terms, 1)[None]
    # Until there is an error, the value's own size stands in for one.
    factors = jnp.sum(weights * means, axis=1)
    factors += jnp.where((state.errors == 0) & (POWERS == 0), state.usual, 0)
    usual = jnp.where(
        state.usual > 0, state.usual + (jnp.abs(y) - state.usual) / JUDGED, jnp.abs(y)
    )
    error, size = jnp.abs(y - prediction), jnp.abs(prediction) + SMALL * state.usual
    sizes = jnp.stack([jnp.ones_like(size), jnp.sqrt(size), size])
    scales = means * sizes[:, None] + 1e-300
    cost = jnp.log(scales) + jnp.minimum(error / scales, 1e6)
    cost = jnp.minimum(cost - jnp.min(cost), WORST)
    # Errors of zero at the start, as before a launch, say nothing of those to come.
    begun = jnp.any(state.sums > 0)
    scored, kept = (
        ~jnp.isnan(error) & (begun | (error > 0)) & ~_idle(state.usual, y, prediction),
        1 - 1 / MEMORIES,
    )
    terms = error / jnp.where(sizes > 0, sizes, jnp.maximum(jnp.abs(y), 1e-300) ** POWERS)
    after = Gauges(
        sums=jnp.where(scored, kept[None] * state.sums + terms[:, None], state.sums),
        terms=jnp.where(scored, kept * state.terms + 1, state.terms),
        merits=jnp.where(scored & begun, (1 - 1 / JUDGED) * state.merits - cost, state.merits),
        usual=jnp.where(jnp.isnan(y), state.usual, usual),
        errors=state.errors + (~jnp.isnan(error)).astype(float),
    )
    return (
        after,
        Spread(factors, state.usual, state.errors),
        jnp.minimum(jnp.sum(factors * sizes), MOST_SIZES * size),
    )


def _idle(usual: Any, y: Any, prediction: Any) -> Any:
    """A zero that was foreseen, as in closed hours, says nothing of the errors in open ones."""
    return (y == 0) & (abs(prediction) < SMALL * usual)


def _gauge(_: None, state: Gauges, rows: tuple[Array, Array], live: Array) -> Any:
    def step(state: Gauges, row: tuple[Array, Array]) -> tuple[Gauges, Any]:
        after, spread, _ = _step(state, *row)
        return after, (None, spread)

    return scan_live(step, state, rows, live)


def _track(constants: tuple[Array, Array], state: Any, rows: Any, live: Array) -> Any:
    limits, tails = constants

    def step(state: tuple[Gauges, Array], row: tuple[Array, Array, Array]) -> tuple[Any, Any]:
        (gauges, logs), (y, trimmed, prediction) = state, row
        after, _, scale = _step(gauges, trimmed, prediction)  # A spike must not hide the next.
        widths = (scale * limits * few_errors(limits, gauges.errors))[None] * jnp.exp(logs)
        beyond = jnp.stack([prediction - y, y - prediction])[:, None]
        moves = RATE * ((beyond > widths).astype(float) - tails[None])
        scored = ~jnp.isnan(y - prediction) & (scale > 0) & ~_idle(gauges.usual, y, prediction)
        return (after, jnp.where(scored, jnp.clip(logs + moves, -1, 2), logs)), (widths, None)

    return scan_live(step, state, rows, live)
