"""Series of unequal length, end to end in one array."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Ragged(NamedTuple):
    """Series `i` is `values[starts[i] : starts[i + 1]]`."""

    values: NDArray
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, values: NDArray, lengths: NDArray) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def series(self, i: int) -> NDArray:
        return self.values[self.starts[i] : self.starts[i + 1]]

    def spread(self, each: NDArray) -> NDArray:
        """One entry for each series, repeated for each of its rows."""
        return np.repeat(each, self.lengths)

    def places(self) -> NDArray[np.int64]:
        """Each row's position in its series."""
        return np.arange(len(self.values)) - self.spread(self.starts[:-1])

    def running_sum(self, counts: NDArray) -> NDArray[np.int64]:
        """The sum of `counts` over each row and those before it in its series."""
        total = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return total[1:] - self.spread(total[self.starts[:-1]])

    def select(self, which: NDArray, last: int | NDArray | None = None) -> "Ragged":
        """The series numbered `which`, or only the `last` rows of each."""
        stops = self.starts[which + 1]
        lengths = stops - self.starts[which]
        lengths = lengths if last is None else np.minimum(lengths, last)
        rows = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
        return Ragged.of(self.values[rows], lengths)

    def extend(self, which: NDArray, more: "Ragged") -> "Ragged":
        """Puts each series of `more` at the end of the one that `which` names."""
        lengths = self.lengths
        lengths[which] += more.lengths
        values = np.insert(self.values, more.spread(self.starts[which + 1]), more.values, axis=0)
        return Ragged.of(values, lengths)

    def block(self, which: NDArray, first: int, rounds: int) -> NDArray:
        """Some rows of some series as `(rounds, series)`, with NaN past each one's end."""
        rows = self.starts[which][None, :] + np.arange(first, first + rounds)[:, None]
        inside = rows < self.starts[which + 1][None, :]
        block = np.full(rows.shape, np.nan)
        block[inside] = self.values[rows[inside]]
        return block
