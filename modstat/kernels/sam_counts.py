"""Counting permuted scores between the sizes of the observed ones.

A level is a size |d| with its rounding slack, from `lows[k]` to `highs[k]`. An index over
size/(size + scale), which spreads the levels about evenly, finds a score's level without a search.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel


@kernel
def tally(
    scores: Floats, lows: Floats, highs: Floats, index: Ints, scale: float, cells: Ints
) -> None:
    """Count scores in `cells`, which run from the most negative: gap, level, gap, … level, gap."""
    middle, n_slots = len(cells) // 2, len(index) - 1
    # Unsigned positions spare numba its test for negative ones, and a loop apart vectorises.
    slots, one = np.empty(scores.shape[1], np.uint32), np.uint64(1)
    for b in range(scores.shape[0]):
        for g in range(scores.shape[1]):
            size = abs(scores[b, g])
            slots[g] = np.int32(size / (size + scale) * n_slots)
        for g in range(scores.shape[1]):
            size = abs(scores[b, g])
            level = np.uint64(index[slots[g]])
            # Two steps without a branch nearly always arrive.
            level += np.uint64(size >= lows[level + one])
            level += np.uint64(size >= lows[level + one])
            while size >= lows[level + one]:
                level += one
            cell = 2 * np.int64(level) + (size > highs[level])
            cells[np.uint64(middle + cell if scores[b, g] > 0 else middle - cell)] += 1


@kernel
def central_sizes(ascending: Floats, out: Floats) -> None:
    """The total size of each row, less the tenth at either end that a few changed genes fill."""
    tenth = ascending.shape[1] // 10
    for b in range(ascending.shape[0]):
        total, central = 0.0, ascending[b, tenth : ascending.shape[1] - tenth]
        for g in range(len(central)):
            total += abs(central[g])
        out[b] = total


@kernel
def step_down(scores: Floats, order: Ints, sizes: Floats, counts: Ints) -> None:
    """Count the rows in which a gene, or one before it in `order`, reaches that place's size."""
    last = len(scores) - 1
    # Four rows at once keep the running maxima from waiting on each other.
    for b in range(0, len(scores), 4):
        row0, row1 = scores[b], scores[min(b + 1, last)]
        row2, row3 = scores[min(b + 2, last)], scores[min(b + 3, last)]
        most0 = most1 = most2 = most3 = 0.0
        has1, has2, has3 = b + 1 <= last, b + 2 <= last, b + 3 <= last
        for i in range(len(order)):
            g, size = order[i], sizes[i]
            most0, most1 = max(most0, abs(row0[g])), max(most1, abs(row1[g]))
            most2, most3 = max(most2, abs(row2[g])), max(most3, abs(row3[g]))
            counts[i] += (most0 >= size) + (has1 & (most1 >= size))
            counts[i] += (has2 & (most2 >= size)) + (has3 & (most3 >= size))
