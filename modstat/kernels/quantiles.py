"""Quantile normalisation. Each row is a sample."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

_MOVES_PER_VALUE = 4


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


@kernel
def tag_with_positions(bits: Ints, mask: int, keys: Ints) -> None:
    """Keys for an argsort by way of a plain sort, which NumPy does three times as fast.

    Each value's last bits give way to its position. Sorting the keys leaves only values that
    agree in all their other bits out of order. It saves a third of quantile normalisation's time.
    """
    for row in range(bits.shape[0]):
        for position in range(bits.shape[1]):
            keys[row, position] = (bits[row, position] & ~mask) | position


@kernel
def untag_and_mend(values: Floats, mask: int, order: Ints, ascending: Floats) -> bool:
    """Turn sorted keys in `order` into positions. False if the mending would be slow."""
    moves_left = _MOVES_PER_VALUE * values.size
    for row in range(values.shape[0]):
        given, positions, done = values[row], order[row], ascending[row]
        for rank in range(len(given)):
            positions[rank] &= mask
            done[rank] = given[positions[rank]]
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
