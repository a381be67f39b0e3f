"""Turns a few series' runs of entries into vectors with a lane for each series, and back."""

import numpy as np

from jaxminimax.compiler.arrays import Memory
from jaxminimax.compiler.job import power_of_two
from jaxminimax.compiler.writer import Position, Value, Writer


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

    if apart == count <= 4 and inwards:  # The writer has a quick way to load with short gaps.
        for entry in range(count):
            tile.store(series.load(entry), entry)
        return None
    if apart == count < 8:  # The series are neighbours, so one long shuffle does it.
        source, target = (outer, inner) if inwards else (inner, outer)
        order = np.arange(lanes * count).reshape((lanes, count) if inwards else (count, lanes))
        x = load(source, 0, lanes * count)
        return store(target, 0, writer.shuffle(x, x, order.T.ravel()))

    side = power_of_two(min(lanes, count, writer.vector_bytes // max(dtype.itemsize, 4)))
    for i in writer.each(lanes // side):
        for j in writer.each(-(-count // side)):
            lane, entry = i * side, writer.least(j * side, count - side)  # The last may overlap.
            places = [
                [(outer, (lane + k) * apart + entry) for k in range(side)],
                [(inner, (entry + k) * lanes + lane) for k in range(side)],
            ]
            sources, targets = places if inwards else places[::-1]
            rows = [load(*source, side) for source in sources]
            rows = _transposed(writer, rows)
            for target, x in zip(targets, rows, strict=True):
                store(*target, x)


def _transposed(writer: Writer, rows: list[Value]) -> list[Value]:
    """Swaps each bit of the row's number with the same bit of the column's, one bit at a time."""
    side, columns = len(rows), np.arange(len(rows))
    for bit in 1 << np.arange(side.bit_length() - 1):
        low = np.where(columns & bit, side + columns - bit, columns)
        rows = [writer.shuffle(rows[k & ~bit], rows[k | bit], low + (k & bit)) for k in range(side)]
    return rows
