"""The loops of filters, normalisation, summaries and imputation."""

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.jit import kernel, strict_kernel

# One look at a block of counts. NaN cells count for nothing.


@kernel
def survey(
    block: Floats, ceiling: float, totals: Floats, silent: Ints
) -> tuple[int, int, int, int, int]:
    """Add to each sample's total, and to its cells in all-zero genes.

    Returns the numbers of genes with a count, and of cells that are positive, negative,
    fractions, and above `ceiling`.
    """
    expressed = positive = negative = fractions = large = 0
    for gene in range(len(block)):
        nonzero = 0
        for i in range(block.shape[1]):
            value = block[gene, i]
            totals[i] += value if value > 0 else 0.0
            negative += value < 0
            nonzero += value > 0
            fractions += value > np.floor(value)
            large += value > ceiling
        expressed += nonzero > 0
        positive += nonzero
        if not nonzero:
            for i in range(block.shape[1]):
                silent[i] += block[gene, i] == 0
    return expressed, positive, negative, fractions, large


@kernel
def reaches(block: Floats, cutoffs: Floats, n_samples: float, total: float, out: Mask) -> None:
    """Whether each gene reaches the cutoff of `n_samples` samples, and `total` over all."""
    for gene in range(len(block)):
        reached, seen = 0, 0.0
        for i in range(block.shape[1]):
            reached += block[gene, i] >= cutoffs[i]
            seen += block[gene, i] if block[gene, i] > 0 else 0.0
        out[gene] = reached >= n_samples and seen >= total


# The doubly trimmed, weighted mean of log ratios behind TMM.


# Not infinity, whose logarithm takes a slow path.
_UNUSED = 2.0**1000


@kernel
def _kept_range(values: Floats, ranks: Ints, split: Floats) -> tuple[float, float]:
    """The bounds of the values within `ranks`, with ties at their average rank.

    `split` has the values of those ranks at their places.
    """
    low, high = split[ranks[0]], split[ranks[1]]
    # Twice the average rank of the ties at each end.
    at_low = at_high = np.int64(-1)
    for gene in range(len(values)):
        at_low += np.int64(values[gene] < low) + np.int64(values[gene] <= low)
        at_high += np.int64(values[gene] < high) + np.int64(values[gene] <= high)
    return (
        low if at_low >= 2 * ranks[0] else np.nextafter(low, np.inf),
        high if at_high <= 2 * ranks[1] else np.nextafter(high, -np.inf),
    )


@strict_kernel
def shares_and_ratios(
    counts: Floats, totals: Floats, reference: Floats, out: Floats, used: Ints
) -> None:
    """Fill out[0] with the ratios to the `reference` shares, and out[1] with the shares.

    A gene that takes no part gets a huge value, which sorts last. `used` counts the others.
    """
    for sample in range(len(counts)):
        row, total, ratios, shares = counts[sample], totals[sample], out[0, sample], out[1, sample]
        count = 0
        for gene in range(len(row)):
            share = row[gene] / total
            is_used = (share > 0) & (reference[gene] > 0)
            ratios[gene] = share / reference[gene] if is_used else _UNUSED
            shares[gene] = share if is_used else _UNUSED
            count += is_used
        used[sample] = count


@kernel
def trimmed_log_ratios(
    counts: Floats,
    totals: Floats,
    variance: Floats,
    logs: Floats,
    ranks: Ints,
    split: Floats,
    out: Floats,
) -> None:
    """`logs` are the log ratios and log abundances, and `variance` that of the reference's logs."""
    for sample in range(len(out)):
        row, ratios, abundances = counts[sample], logs[0, sample], logs[1, sample]
        low, high = _kept_range(ratios, ranks[0, sample], split[0, sample])
        least, most = _kept_range(abundances, ranks[1, sample], split[1, sample])
        total = weight = 0.0
        per_read = 1 / totals[sample]
        for gene in range(len(row)):
            ratio, abundance = ratios[gene], abundances[gene]
            kept = (low <= ratio) & (ratio <= high) & (least <= abundance) & (abundance <= most)
            # The variance of a log share is 1/count − 1/total.
            precision = row[gene] / (1 + row[gene] * (variance[gene] - per_read))
            precision = precision if kept else 0.0
            total += ratio * precision
            weight += precision
        is_known = ranks[0, sample, 1] >= 0 and 0 < weight < np.inf
        out[sample] = total / weight if is_known else 0.0


# Quantile normalisation. Each row is a sample.


@kernel
def _interpolated(ascending: Floats, length: int, position: float) -> float:
    below = int(position)
    above = min(below + 1, length - 1)
    return ascending[below] + (position - below) * (ascending[above] - ascending[below])


@kernel
def add_quantiles(ascending: Floats, counts: Ints, total: Floats) -> None:
    """Add each row's first `counts` values to `total`, stretched to its length."""
    n_genes = len(total)
    for sample in range(len(ascending)):
        row, count = ascending[sample], counts[sample]
        if count == n_genes:
            for rank in range(n_genes):
                total[rank] += row[rank]
        elif count:
            step = (count - 1) / (n_genes - 1)
            for rank in range(n_genes):
                total[rank] += _interpolated(row, count, rank * step)


@kernel
def _assign_in_order(row: Floats, genes: Ints, count: int, target: Floats, out: Floats) -> None:
    step = (len(target) - 1) / (count - 1)
    first = 0
    while first < count:
        last = first
        while last + 1 < count and row[last + 1] == row[first]:
            last += 1
        if first == last and step == 1:
            out[genes[first]] = target[first]
        else:
            position = 0.5 * ((first + last) * step if count > 1 else len(target) - 1)
            value = _interpolated(target, len(target), position)
            for rank in range(first, last + 1):
                out[genes[rank]] = value
        first = last + 1
    for rank in range(count, len(target)):
        out[genes[rank]] = np.nan


@kernel
def assign_quantiles(
    ascending: Floats, order: Ints, counts: Ints, target: Floats, out: Floats
) -> None:
    """Give each value the target at its rank; ties take it at their mean rank."""
    for sample in range(len(ascending)):
        _assign_in_order(ascending[sample], order[sample], counts[sample], target, out[sample])


# Combining the rows of one gene, or the columns of one sample.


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


# Each gene's nearest genes, and the values they lend it.


@kernel
def keep_nearest(
    squares: Floats, shared: Floats, own: Ints, first: int, distances: Floats, nearest: Ints
) -> None:
    """Merge the genes from `first` on into each target's ascending list of squares/shared."""
    last = distances.shape[1] - 1
    for t in range(squares.shape[0]):
        worst = distances[t, last]
        for g in range(squares.shape[1]):
            # With no sample shared this compares 0 with 0, or with NaN.
            if squares[t, g] < worst * shared[t, g] and first + g != own[t]:
                distance, k = squares[t, g] / shared[t, g], last
                while k and distances[t, k - 1] > distance:
                    distances[t, k], nearest[t, k] = distances[t, k - 1], nearest[t, k - 1]
                    k -= 1
                distances[t, k], nearest[t, k] = distance, first + g
                worst = distances[t, last]


@kernel
def borrow(values: Floats, nearest: Ints, targets: Floats) -> None:
    """Fill each gap with the mean of the neighbours that have a value there. -1 is no gene."""
    for t in range(targets.shape[0]):
        for j in range(targets.shape[1]):
            if np.isnan(targets[t, j]):
                total = count = 0.0
                for g in nearest[t]:
                    if g >= 0 and not np.isnan(values[g, j]):
                        total += values[g, j]
                        count += 1
                targets[t, j] = total / count
