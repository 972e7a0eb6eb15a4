"""What the group tests need of each gene: moments, rank sums and medians, by group."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel, strict_kernel

_ONE = np.uint64(1)


@kernel
def group_moments(
    block: Floats,
    codes: Ints,
    columns: Ints,
    bounds: Ints,
    noise: float,
    counts: Floats,
    origins: Floats,
    offsets: Floats,
    squares: Floats,
) -> None:
    """Fill the last four: `origins` per gene, the others groups × genes. A mean is origin + offset.

    Group k is the samples with that code, listed in columns[bounds[k]:bounds[k + 1]]. It is
    measured from its first observed value, which keeps a small spread exact around a large mean,
    in one pass. An SD of up to `noise` times that value is rounding, and becomes 0.
    """
    for gene in range(block.shape[0]):
        shared = np.nan
        for group in range(len(bounds) - 1):
            start, stop = bounds[group], bounds[group + 1]
            first, last = columns[start], columns[stop - _ONE]
            origin = np.nan
            for position in range(start, stop):
                origin = block[gene, columns[position]]
                if origin == origin:
                    break
            count = 0
            total = square = 0.0
            # Reading past other groups' samples is quicker than gathering, unless they are many.
            if stop - start >= 16 and last - first < 4 * (stop - start):
                for sample in range(first, last + _ONE):
                    deviation = block[gene, sample] - origin
                    observed = (deviation == deviation) & (codes[sample] == group)
                    deviation = deviation if observed else 0.0
                    count += observed
                    total += deviation
                    square += deviation * deviation
            else:
                for position in range(start, stop):
                    deviation = block[gene, columns[position]] - origin
                    if deviation == deviation:
                        count += 1
                        total += deviation
                        square += deviation * deviation
            shared = shared if shared == shared else origin
            offset = total / count
            square -= total * offset
            counts[group, gene] = count
            offsets[group, gene] = offset + (origin - shared)
            squares[group, gene] = 0.0 if square <= count * (noise * origin) ** 2 else square
        origins[gene] = shared


@kernel
def pool_groups(counts: Floats, offsets: Floats, squares: Floats, pooled: Floats) -> None:
    """Add up each gene's groups in the rows of `pooled`: count, mean offset, df, squares."""
    for group in range(len(counts)):
        for gene in range(counts.shape[1]):
            count = counts[group, gene]
            pooled[0, gene] += count
            pooled[1, gene] += count * offsets[group, gene] if count > 0 else 0.0
            pooled[2, gene] += count - 1 if count > 0 else 0.0
            pooled[3, gene] += squares[group, gene] if count > 0 else 0.0
    for gene in range(counts.shape[1]):
        pooled[1, gene] /= pooled[0, gene]


@strict_kernel
def pack_nonzero(
    block: Floats, codes: Ints, padding: float, values: Floats, labels: Ints, widths: Ints
) -> None:
    """Move each row's observed nonzero values, and their groups, to the left. Code -1 is unused."""
    for gene in range(block.shape[0]):
        row, kept, kept_labels = block[gene], values[gene], labels[gene]
        usable = 0
        for sample in range(len(row)):
            kept[sample], kept_labels[sample] = row[sample], codes[sample]
            usable += (abs(row[sample]) > 0) & (codes[sample] >= 0)
        widths[gene] = usable
        if usable < len(row):
            width = np.uint64(0)
            for sample in range(len(row)):
                kept[width], kept_labels[width] = row[sample], codes[sample]
                width += np.uint64((abs(row[sample]) > 0) & (codes[sample] >= 0))
            for place in range(usable, len(row)):
                kept[place] = padding


@strict_kernel
def sum_ranks(
    ascending: Floats,
    order: Ints,
    labels: Ints,
    widths: Ints,
    counts: Floats,
    sums: Floats,
    ties: Floats,
) -> None:
    """Fill `sums` of midranks (groups × genes), and `ties` with Σ(t³ − t) over tied sets.

    A row has `widths` nonzero values. The rest of the groups' `counts` are zeros, which are
    counted and not sorted: single-cell data is mostly zeros.
    """
    # In halves of a rank, since integers add up several times as fast.
    halves, seen = np.empty(len(counts), np.int64), np.empty(len(counts), np.int64)
    for gene in range(len(widths)):
        values, places, groups, width = ascending[gene], order[gene], labels[gene], widths[gene]
        zeros, negatives, repeats = -width, 0, 0
        for group in range(len(counts)):
            halves[group] = seen[group] = 0
            zeros += int(counts[group, gene])
        for place in range(width):
            negatives += values[place] < 0
        for place in range(width - 1):
            repeats += values[place] == values[place + 1]
        tied = float(zeros) * (float(zeros) * zeros - 1)
        if not (repeats or zeros):
            for place in range(width):
                halves[np.uint64(groups[np.uint64(places[place])])] += 2 * place + 2
        start = 0 if repeats or zeros else width
        while start < width:
            stop = start + 1
            while stop < width and values[np.uint64(stop)] == values[np.uint64(start)]:
                stop += 1
            rank = start + stop + 1 + (2 * zeros if start >= negatives else 0)
            for place in range(np.uint64(start), np.uint64(stop)):
                label = np.uint64(groups[np.uint64(places[place])])
                halves[label] += rank
                seen[label] += 1
            run = float(stop - start)
            tied += run * (run * run - 1)
            start = stop
        for group in range(len(counts)):
            own_zeros = counts[group, gene] - seen[group] if zeros else 0.0
            sums[group, gene] = (halves[group] + own_zeros * (2 * negatives + zeros + 1)) / 2
        ties[gene] = tied


@strict_kernel
def median_and_mad(ordered: Floats, counts: Floats, medians: Floats, mads: Floats) -> None:
    """Each row holds counts[row] ascending values. The MAD is not scaled."""
    for gene in range(ordered.shape[0]):
        count = int(counts[gene])
        if count == 0:
            medians[gene] = mads[gene] = np.nan
            continue
        median = (ordered[gene, (count - 1) // 2] + ordered[gene, count // 2]) / 2
        # The values nearest the median are neighbours: bisect for the start of their window.
        last = count // 2
        start, stop = 0, count - last - 1
        while start < stop:
            middle = (start + stop) // 2
            if median - ordered[gene, middle] > ordered[gene, middle + last + 1] - median:
                start = middle + 1
            else:
                stop = middle
        below, above = median - ordered[gene, start], ordered[gene, start + last] - median
        mad = max(below, above)
        if count % 2 == 0:
            if below > above:
                below = abs(median - ordered[gene, start + 1])
            else:
                above = abs(ordered[gene, start + last - 1] - median)
            mad = (mad + max(below, above)) / 2
        medians[gene] = median
        mads[gene] = mad
