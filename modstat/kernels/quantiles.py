"""Quantile normalisation. Each row is a sample."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel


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
