"""What the members depend on, and what is stored of each round."""

from typing import NamedTuple

from numpy.typing import NDArray

from jaxminimax.forecast import lags
from jaxminimax.forecast.seasons import Seasons

# The columns of a table of rounds. A stamp is the time of the round's row, if it has one.
VALUE, PREDICTION, STAMP, TRIMMED = range(4)
REGRESSORS = slice(4, None)

MAX_ROUNDS_AHEAD, MAX_FORECASTS = 16_384, 50_000_000
_FEWEST_ROUNDS = 1_024
_YEAR_OF_HALF_HOURS = 17_568


class Settings(NamedTuple):
    """For the series that share their seasons.

    Attributes:
        seasons: Theirs. In a Forecaster's own settings, empty if they come from the times.
        caution: The trend members'.
        floor: The least prediction, or None for zero until a value is negative.
        regressors: How many there are.
    """

    seasons: Seasons
    caution: float
    floor: float | None
    regressors: int

    @property
    def length(self) -> int:
        """The season of the profiles and of the seasonal naive rule."""
        return round(self.seasons[0])

    @property
    def design(self) -> lags.Design | None:
        return lags.design(self.seasons, self.regressors)

    @property
    def lag_names(self) -> tuple[str, ...]:
        """The lag members', if there are any."""
        return self.design.names if self.design else ()

    @property
    def reach(self) -> int:
        """How many earlier rounds it takes to play one."""
        return max(self.design.reach if self.design else 0, round(self.seasons[-1]), 64)

    @property
    def replayed(self) -> int:
        """How many of the last rounds a forecast plays again."""
        return min(max(_FEWEST_ROUNDS, round(6 * self.seasons[-1])), self.stored)

    @property
    def stored(self) -> int:
        """How many of the last rounds are kept."""
        year = min(round(52 * self.seasons[-1]), _YEAR_OF_HALF_HOURS)
        return max(_FEWEST_ROUNDS, year, self.reach)


def check_furthest(steps: NDArray) -> None:
    """Refuses forecasts, `(series, steps)`, that lie too many rounds ahead."""
    most = min(MAX_ROUNDS_AHEAD, MAX_FORECASTS // len(steps))
    if (furthest := int(steps.max())) > most:
        raise ValueError(
            f"the last forecast is {furthest:,} steps ahead, with those that have no rows, and "
            f"the limit is {most:,}; forecast fewer, or set freq to 'rows'"
        )
