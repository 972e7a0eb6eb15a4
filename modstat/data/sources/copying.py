"""The loops that move stored values into blocks, and look them over."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import strict_kernel


@strict_kernel
def any_reaches(values: Floats, limit: float) -> bool:
    """Whether a value of the flat array is `limit` or more in size."""
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) >= limit
    return found


@strict_kernel
def gather_columns(stored: np.ndarray, columns: Ints, rows: Ints, out: Floats) -> None:
    """Fill `out` from `stored`, which has a line per column.

    Eight columns at a time fill whole cache lines; NumPy would read all columns at once. All eight
    are read before any is written, since the compiler must fear that the arrays overlap.
    """
    n_columns = len(columns)
    for first in range(0, n_columns - 7, 8):
        a, b = stored[columns[first]], stored[columns[first + 1]]
        c, d = stored[columns[first + 2]], stored[columns[first + 3]]
        e, f = stored[columns[first + 4]], stored[columns[first + 5]]
        g, h = stored[columns[first + 6]], stored[columns[first + 7]]
        for place, row in enumerate(rows):
            values = a[row], b[row], c[row], d[row], e[row], f[row], g[row], h[row]
            for step in range(8):
                out[place, np.uint64(first + step)] = values[step]
    for column in range(n_columns - n_columns % 8, n_columns):
        for place in range(len(rows)):
            out[place, column] = stored[columns[column], rows[place]]


@strict_kernel
def regroup_tile(
    values: np.ndarray,
    rows: Ints,
    column_starts: Ints,
    row_starts: Ints,
    new_values: np.ndarray,
    new_columns: Ints,
) -> None:
    """Regroup by row the sparse entries of a few columns, in the same stretch of the new arrays.

    `row_starts` comes in as zeros, with two entries more than there are rows.
    """
    begin, end = np.uint64(column_starts[0]), np.uint64(column_starts[-1])
    one, two = np.uint64(1), np.uint64(2)
    for entry in range(begin, end):
        row_starts[np.uint64(rows[entry]) + two] += 1
    row_starts[0] = row_starts[1] = begin
    for row in range(2, len(row_starts)):
        row_starts[row] += row_starts[row - 1]
    for column in range(len(column_starts) - 1):
        for entry in range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])):
            cursor = np.uint64(rows[entry]) + one
            place = np.uint64(row_starts[cursor])
            row_starts[cursor] += 1
            new_values[place] = values[entry]
            new_columns[place] = column


@strict_kernel
def scatter_rows(
    values: np.ndarray, columns: Ints, row_starts: Ints, tile_width: int, rows: Ints, out: Floats
) -> None:
    """Add the sparse entries of `rows` to `out`. `row_starts` has one line per tile of columns."""
    for tile in range(row_starts.shape[0]):
        offset = np.uint64(tile * tile_width)
        for place in range(len(rows)):
            begin, end = row_starts[tile, rows[place]], row_starts[tile, rows[place] + 1]
            for entry in range(np.uint64(begin), np.uint64(end)):
                out[place, offset + np.uint64(columns[entry])] += values[entry]
