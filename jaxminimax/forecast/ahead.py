"""Forecasts many steps ahead, from each series' stored rounds.

The members play those rounds again, and forecast from the end and from earlier origins. Their
errors at the earlier ones give the weights and the intervals.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import horizons, intervals, loops, paths, spread, windows
from jaxminimax.forecast.loops import take
from jaxminimax.forecast.results import Forecasts
from jaxminimax.forecast.settings import PREDICTION, TRIMMED, VALUE, Settings
from jaxminimax.forecast.spread import Spread
from jaxminimax.forecast.windows import Request, Windows

MOST_SCORED = 384  # Later steps take this one's weights.
_MOST_CELLS = 1_500_000  # Of the members' forecasts, held at once.


def forecast(
    settings: Settings, tables: Sequence[NDArray] | NDArray, request: Request, levels: list[float]
) -> Forecasts:
    """Forecasts from each series' table of stored rounds."""
    found = Forecasts.empty(request.rounds.shape, levels)

    def work(which: NDArray) -> None:
        asked = take(request, which)
        batch = windows.of(settings, [tables[i] for i in which], asked)
        known, spreads = paths.replay(settings, batch), _spreads(batch) if levels else None
        furthest = batch.furthest.max()
        cells = paths.count(settings) * (
            batch.origins.shape[1] * min(furthest, MOST_SCORED) + furthest
        )
        size = max(_MOST_CELLS // cells, 1)
        for part in (slice(first, first + size) for first in range(0, len(which), size)):
            made = _forecast(settings, levels, *take((batch, asked, known, spreads), part))
            found.points[which[part]], found.limits[which[part]] = made

    loops.for_each_batch(work, np.minimum([len(table) for table in tables], settings.replayed))
    return found


def _forecast(
    settings: Settings,
    levels: list[float],
    batch: Windows,
    request: Request,
    known: paths.Replay,
    spreads: tuple[Spread, Spread] | None,
) -> Forecasts:
    furthest, floors = batch.furthest.max(), request.floors[:, None]
    scored, favoured = min(furthest, MOST_SCORED), paths.favour(batch)
    earlier = paths.forecasts(settings, batch, known, batch.origins.shape[1], scored)
    last = earlier if furthest == scored else paths.forecasts(settings, batch, known, 1, furthest)
    last = np.maximum(last[:, :, 0], floors[None])
    earlier = np.maximum(earlier[:, :, 1:], floors[None, :, None])

    outcomes, ages = batch.outcomes(TRIMMED, scored), batch.lengths[:, None] - batch.origins[:, 1:]
    priors = paths.priors(settings, batch, favoured)
    weights = horizons.weights(outcomes[None] - earlier, priors, ages, batch.sparse, batch.lengths)
    every = horizons.guarded_mean(last, weights[..., np.arange(furthest).clip(None, scored - 1)])
    own = np.maximum(np.take_along_axis(every, batch.steps - 1, axis=1), floors)
    first = request.first[:, None]
    points = np.where((request.rounds == 1) | np.isnan(first), first, own)
    if spreads is None:
        return Forecasts(points, np.empty((*points.shape, 2, 0)))

    (usual, with_spikes), earlier = spreads, horizons.mean(earlier, weights)
    now, errors = take(usual, np.s_[:, 0]), take(usual, np.s_[:, 1:]).measure(outcomes, earlier)
    size = now.at(own)[..., None, None]
    widths = size * intervals.limits(errors, ages, favoured, batch.steps, now.errors, levels)
    # Spikes add as much to each step as to the first.
    spikes = (take(with_spikes, np.s_[:, 0]).at(own)[..., None, None] ** 2 - size**2).clip(0)
    widths = np.sqrt(widths**2 + spikes * spread.normal_limits(levels)[None, None, None] ** 2)
    return Forecasts(points, spread.around(points, widths, floors))


def _spreads(batch: Windows) -> tuple[Spread, Spread]:
    """At each origin: without the spikes, and with them."""
    table = batch.table[:, : batch.lengths.max() + 1]
    rest = table[..., PREDICTION], batch.lengths, batch.origins
    usual = spread.before(table[..., TRIMMED], *rest)
    same = np.array_equal(table[..., TRIMMED], table[..., VALUE], equal_nan=True)
    return usual, usual if same else spread.before(table[..., VALUE], *rest)
