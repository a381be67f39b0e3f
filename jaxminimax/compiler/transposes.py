"""Turns a few series' runs of entries into vectors with a lane for each series, and back."""

import numpy as np

from jaxminimax.compiler.arrays import Memory
from jaxminimax.compiler.job import power_of_two
from jaxminimax.compiler.writer import Position, Value


def transpose(series: Memory, tile: Memory, count: int, inwards: bool) -> None:
    """Copies `count` entries of each series into the tile, or out of it."""
    writer, lanes, apart = series.start.writer, series.lanes, series.start.step
    dtype = series.stored_dtype
    outer, inner = (
        Memory(m.pointer, dtype, m.start - writer.across(lanes, m.start.step))
        for m in (series, tile)
    )

    def load(memory: Memory, position: Position, size: int) -> Value:
        return writer.load(memory.pointer, dtype, memory.start + position + writer.across(size))

    def store(memory: Memory, position: Position, x: Value) -> None:
        memory.store(x, writer.across(x.lanes) + position)

    if apart == count < 8:  # The series are neighbours, so one long shuffle does it.
        source, target = (outer, inner) if inwards else (inner, outer)
        order = np.arange(lanes * count).reshape((lanes, count) if inwards else (count, lanes))
        x = load(source, 0, lanes * count)
        return store(target, 0, writer.shuffle(x, x, order.T.ravel()))

    side = power_of_two(min(lanes, count, writer.vector_bytes // max(dtype.itemsize, 4)))
    zipped = np.arange(2 * side).reshape(2, side).T.reshape(2, side)
    for i in writer.each(lanes // side):
        for j in writer.each(-(-count // side)):
            lane, entry = i * side, writer.least(j * side, count - side)  # The last may overlap.
            places = [
                [(outer, (lane + k) * apart + entry) for k in range(side)],
                [(inner, (entry + k) * lanes + lane) for k in range(side)],
            ]
            sources, targets = places if inwards else places[::-1]
            rows = [load(*source, side) for source in sources]
            # Interleaving the two halves of the rows, log2(side) times, transposes them.
            for _ in range(side.bit_length() - 1):
                pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
                rows = [writer.shuffle(a, b, picks) for a, b in pairs for picks in zipped]
            for target, x in zip(targets, rows, strict=True):
                store(*target, x)
