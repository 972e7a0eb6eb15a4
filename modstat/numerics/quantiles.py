"""Quantiles of each row's observed values, as R's and NumPy's default: linear between ranks."""

import numpy as np

from modstat.arrays import Floats, Ints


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


def row_medians(rows: Floats) -> Floats:
    return row_quantiles(rows, 0.5)
