"""Ranks, quantiles and sorting."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

# Ranks across genes.


def ascending_order(values: Floats) -> tuple[Floats, Ints]:
    """A vector in ascending order, with any NaN last, and the positions that it came from.

    It is `sorted_with_order` for one long row, with no kernel to compile.
    """
    if (values[1:] >= values[:-1]).all():
        return values.copy(), np.arange(len(values))
    mask = (1 << len(values).bit_length()) - 1
    order = np.fmax(np.fmin(values, LAST, dtype=np.float64), -LAST).view(np.int64)
    order &= ~mask
    order |= np.arange(len(values))
    order.view(np.float64).sort()
    order &= mask
    ascending = values.take(order)
    if not (ascending[1:] >= ascending[:-1]).all():
        mended = np.argsort(ascending, kind="stable")
        return ascending[mended], order[mended]
    return ascending, order


def average_ranks(values: Floats) -> Floats:
    """Ranks from 1 of a vector without NaN; ties share their average."""
    ascending, order = ascending_order(values)
    bounds = np.flatnonzero(np.r_[True, ascending[1:] > ascending[:-1], True])
    ranks = np.empty(len(order))
    ranks[order] = np.repeat((bounds[:-1] + bounds[1:] + 1) / 2, np.diff(bounds))
    return ranks


# Quantiles of each row's observed values, as R's and NumPy's default: linear between ranks.


def sort_rows(rows: Floats) -> tuple[Floats, Ints]:
    """Each row in ascending order, with its missing values last, and how many it has observed."""
    ordered = np.sort(rows, axis=1)
    counts = np.full(len(rows), rows.shape[1])
    if (has_gaps := np.isnan(ordered[:, -1])).any():
        counts[has_gaps] -= np.count_nonzero(np.isnan(ordered[has_gaps]), axis=1)
    return ordered, counts


def row_quantiles(rows: Floats, levels: Floats | float, skipped: Ints | int = 0) -> Floats:
    """Rows × levels, or a number per row for one level, without each row's `skipped` smallest."""
    if isinstance(levels, float) and np.ptp(skipped) == 0 and not np.isnan(rows.sum()):
        # Selecting one rank takes half the time of a sort.
        first = int(np.max(skipped))
        position = first + levels * (rows.shape[1] - first - 1)
        split = np.partition(rows, rank := int(position), axis=1)
        below, above = split[:, rank], split[:, int(np.ceil(position)) :].min(axis=1)
        return below + (above - below) * (position % 1)
    ordered, counts = sort_rows(rows)
    positions = np.maximum(skipped + np.multiply.outer(levels, counts - skipped - 1), 0)
    below, above = (
        ordered[np.arange(len(rows)), side(positions).astype(np.intp)]
        for side in (np.floor, np.ceil)
    )
    return np.transpose(below + (above - below) * (positions % 1))


def quantiles(values: Floats, levels: Floats | float) -> Floats:
    """Of one vector, several times as quick as `np.quantile`, whose selection is not vectorised."""
    return row_quantiles(values[None], levels)[0]


def row_medians(rows: Floats) -> Floats:
    return row_quantiles(rows, 0.5)


# Argsort by way of a plain sort: 2 to 3 times as fast as NumPy's, on rows of 100 values or more.
#
# The rank tests and quantile normalisation spend most of their time here. Each value's last bits
# give way to its position. Sorting those keys leaves only values that agree in all their other bits
# out of order, and an insertion sort mends them.


# Stands in for a missing value, since it sorts last, and quickly, unlike NaN.
LAST = float(np.finfo(np.float64).max)
_MOVES_PER_VALUE = 4


@kernel
def _tag_with_positions(bits: Ints, mask: int, keys: Ints) -> None:
    for row in range(bits.shape[0]):
        for position in range(bits.shape[1]):
            keys[row, position] = (bits[row, position] & ~mask) | position


@kernel
def _untag_and_mend(values: Floats, mask: int, order: Ints, ascending: Floats) -> bool:
    """Turn sorted keys in `order` into positions. False if the mending would be slow."""
    moves_left = _MOVES_PER_VALUE * values.size
    for row in range(values.shape[0]):
        given, positions, done = values[row], order[row], ascending[row]
        for rank in range(len(given)):
            positions[rank] &= mask
            done[rank] = given[np.uint64(positions[rank])]
        for rank in range(1, len(given)):
            at = rank
            while at and done[at - 1] > done[at]:
                done[at - 1], done[at] = done[at], done[at - 1]
                positions[at - 1], positions[at] = positions[at], positions[at - 1]
                at -= 1
                moves_left -= 1
                if moves_left < 0:
                    return False
    return True


def sorted_with_order(values: Floats) -> tuple[Floats, Ints]:
    """Each row in ascending order, and the positions that its values came from. All are finite."""
    mask = (1 << values.shape[1].bit_length()) - 1
    order, ascending = np.empty(values.shape, np.int64), np.empty(values.shape)
    _tag_with_positions(values.view(np.int64), mask, order)
    order.view(np.float64).sort(axis=1)
    if _untag_and_mend(values, mask, order, ascending):
        return ascending, order
    return np.sort(values, axis=1), np.argsort(values, axis=1)
