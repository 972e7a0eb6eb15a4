"""Combining the rows of one gene, or the columns of one sample."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel, strict_kernel

# As in R's medpolish.
_SWEEPS, _TOLERANCE = 10, 0.01


@kernel
def group_means(block: Floats, groups: Ints, sizes: Floats, out: Floats) -> None:
    """Each row is a sample: each group's mean observed value, into `out`, which starts as 0."""
    counts = np.empty(len(sizes))
    for sample in range(len(block)):
        row, sums = block[sample], out[sample]
        for group in range(len(sizes)):
            counts[group] = sizes[group]
        for gene in range(len(row)):
            if np.isnan(row[gene]):
                counts[groups[gene]] -= 1
            else:
                sums[groups[gene]] += row[gene]
        for group in range(len(sizes)):
            sums[group] /= counts[group]


@kernel
def sum_columns(block: Floats, columns: Ints, bounds: Ints, out: Floats) -> None:
    """Fill `out`, genes × groups. Group k is the columns columns[bounds[k]:bounds[k + 1]]."""
    for gene in range(block.shape[0]):
        for group in range(len(bounds) - 1):
            total = 0.0
            for position in range(bounds[group], bounds[group + 1]):
                total += block[gene, columns[position]]
            out[gene, group] = total


@strict_kernel
def _median(values: Floats, start: int, step: int, length: int, work: Floats) -> float:
    """Of the observed among `length` values, by Hoare's selection in `work`."""
    count = 0
    for i in range(length):
        work[count] = values[start + i * step]
        count += not np.isnan(work[count])
    if not count:
        return np.nan
    middle, low, high = count // 2, 0, count - 1
    while low < high:
        # Without branches, which the processor could not predict.
        pivot, smaller = work[middle], low
        for i in range(low, high + 1):
            value = work[i]
            work[i], work[smaller] = work[smaller], value
            smaller += value < pivot
        if middle < smaller:
            high = smaller - 1
            continue
        low = smaller
        for i in range(smaller, high + 1):
            value = work[i]
            work[i], work[low] = work[low], value
            low += value == pivot
        if middle < low:
            break
    below = work[middle] if count % 2 else work[0]
    for i in range(middle):
        below = max(below, work[i])
    return (below + work[middle]) / 2


@strict_kernel
def median_polish(cells: Floats, bounds: Ints, out: Floats) -> None:
    """Overall plus column effects of each group of rows, bounds[k]:bounds[k + 1], of flat `cells`.

    The cells become the residuals. Row effects are centred on a median of 0.
    """
    n_samples = out.shape[1]
    work, rows = np.empty(max(n_samples, bounds[-1]) + 1), np.empty(bounds[-1])
    for group in range(len(out)):
        first, n_rows = bounds[group] * n_samples, bounds[group + 1] - bounds[group]
        rows[:n_rows], out[group], before = 0, 0, 0.0
        for _ in range(_SWEEPS):
            for row in range(n_rows):
                start = first + row * n_samples
                shift = _median(cells, start, 1, n_samples, work)
                rows[row] += shift
                for cell in range(start, start + n_samples):
                    cells[cell] -= shift
            size = 0.0
            for sample in range(n_samples):
                shift = _median(cells, first + sample, n_samples, n_rows, work)
                out[group, sample] += shift
                for cell in range(first + sample, first + n_rows * n_samples, n_samples):
                    cells[cell] -= shift
                    size += 0.0 if np.isnan(cells[cell]) else abs(cells[cell])
            if size == 0 or abs(size - before) < _TOLERANCE * size:
                break
            before = size
        overall = _median(rows, 0, 1, n_rows, work)
        for sample in range(n_samples):
            out[group, sample] += overall
