"""The doubly trimmed, weighted mean of log ratios behind TMM."""

import numpy as np

from modstat.arrays import Floats
from modstat.jit import kernel, strict_kernel

RATIO_TRIM = 0.3
ABUNDANCE_TRIM = 0.05
# Not infinity, whose logarithm takes a slow path.
_LOG_UNUSED = 1000
_UNUSED = 2.0**_LOG_UNUSED


@kernel
def _ties(ascending: Floats, count: int, position: int) -> tuple[int, int]:
    start = end = position
    while start > 0 and ascending[start - 1] == ascending[position]:
        start -= 1
    while end < count - 1 and ascending[end + 1] == ascending[position]:
        end += 1
    return start, end


@kernel
def _kept_range(ascending: Floats, count: int, trim: float) -> tuple[float, float]:
    """The extreme values whose rank survives the trim, with ties at their average rank."""
    if not count:
        return np.inf, -np.inf
    first = int(count * trim)
    last = count - 1 - first
    start, end = _ties(ascending, count, first)
    low = ascending[start if start + end >= 2 * first else end + 1]
    start, end = _ties(ascending, count, last)
    return low, ascending[end if start + end <= 2 * last else start - 1]


@strict_kernel
def shares_and_ratios(counts: Floats, totals: Floats, reference: Floats, out: Floats) -> None:
    """Fill out[0] with the ratios to the `reference` shares, and out[1] with the shares.

    A gene that takes no part gets a huge value, which sorts last.
    """
    for sample in range(len(counts)):
        row, total, ratios, shares = counts[sample], totals[sample], out[0, sample], out[1, sample]
        for gene in range(len(row)):
            share = row[gene] / total
            is_used = (share > 0) & (reference[gene] > 0)
            ratios[gene] = share / reference[gene] if is_used else _UNUSED
            shares[gene] = share if is_used else _UNUSED


@kernel
def trimmed_log_ratios(
    counts: Floats, totals: Floats, variance: Floats, logs: Floats, ascending: Floats, out: Floats
) -> None:
    """`logs` are the log ratios and log abundances, and `variance` that of the reference's logs."""
    for sample in range(len(out)):
        row, ratios, abundances = counts[sample], logs[0, sample], logs[1, sample]
        count = len(row)  # A literal 0 would have the functions below compiled twice.
        for gene in range(len(row)):
            count -= ratios[gene] > _LOG_UNUSED - 1
        low, high = _kept_range(ascending[0, sample], count, RATIO_TRIM)
        least, most = _kept_range(ascending[1, sample], count, ABUNDANCE_TRIM)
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
        out[sample] = total / weight if 0 < weight < np.inf else 0.0
