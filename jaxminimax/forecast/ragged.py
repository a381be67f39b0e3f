"""Series of unequal length, end to end in one array."""

from collections.abc import Iterable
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

    @classmethod
    def joined(cls, series: Iterable[NDArray]) -> Self:
        parts = list(series)
        return cls.of(np.concatenate(parts), np.array([len(part) for part in parts]))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def lengths_of(self, which: NDArray, most: int | NDArray | None = None) -> NDArray[np.int64]:
        lengths = self.starts[which + 1] - self.starts[which]
        return lengths if most is None else np.minimum(lengths, most)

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

    def rows_of(self, which: NDArray, last: int | NDArray | None = None) -> NDArray[np.int64]:
        """The rows of the series numbered `which`, or only the `last` of each."""
        lengths = self.lengths_of(which, last)
        return np.arange(lengths.sum()) + np.repeat(
            self.starts[which + 1] - np.cumsum(lengths), lengths
        )

    def select(self, which: NDArray, last: int | NDArray | None = None) -> "Ragged":
        return Ragged.of(self.values[self.rows_of(which, last)], self.lengths_of(which, last))

    def extend(self, which: NDArray, more: "Ragged") -> "Ragged":
        """Puts each series of `more` at the end of the one that `which` names."""
        lengths = self.lengths
        lengths[which] += more.lengths
        values = np.insert(self.values, more.spread(self.starts[which + 1]), more.values, axis=0)
        return Ragged.of(values, lengths)

    def block(self, which: NDArray, first: int | NDArray, rounds: int) -> NDArray:
        """Some rows of some series as `(series, rounds, ...)`, with NaN beyond each one's ends."""
        block = np.full((len(which), rounds, *self.values.shape[1:]), np.nan)
        for own, i, start in zip(block, which, np.broadcast_to(first, len(which)), strict=True):
            part = self.series(i)[max(start, 0) : max(start + rounds, 0)]
            own[max(-start, 0) :][: len(part)] = part
        return block
