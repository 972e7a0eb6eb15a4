"""Counting permuted scores between the sizes of the observed ones.

A level is a size |d| with its rounding slack, from `lows[k]` to `highs[k]`. An index over
size/(size + scale), which spreads the levels about evenly, finds a score's level without a search.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

_RUN = 16


@kernel
def tally(
    scores: Floats, lows: Floats, highs: Floats, index: Ints, scale: float, cells: Ints
) -> None:
    """Count scores in `cells`, which run from the most negative: gap, level, gap, … level, gap."""
    middle, n_slots = np.uint64(len(cells) // 2), len(index) - 1
    # Unsigned positions spare numba its test for negative ones, and a loop apart vectorises.
    slots, one = np.empty(scores.shape[1], np.uint32), np.uint64(1)
    for b in range(scores.shape[0]):
        for g in range(scores.shape[1]):
            size = abs(scores[b, g])
            slots[g] = np.int32(size / (size + scale) * n_slots)
        for g in range(scores.shape[1]):
            size = abs(scores[b, g])
            level = np.uint64(index[slots[g]])
            # One step without a branch nearly always arrives.
            level += np.uint64(size >= lows[level + one])
            while size >= lows[level + one]:
                level += one
            cell = level + level + np.uint64(size > highs[level])
            cells[middle + cell if scores[b, g] > 0 else middle - cell] += 1


@kernel
def add_rows(ascending: Floats, sums: Floats, widths: Floats) -> None:
    """Add the rows to `sums`.

    A row's width is its total size, less the tenth at either end that a few changed genes fill.
    """
    tenth = ascending.shape[1] // 10
    for b in range(ascending.shape[0]):
        total, central = 0.0, ascending[b, tenth : ascending.shape[1] - tenth]
        for g in range(len(central)):
            total += abs(central[g])
        widths[b] = total
        for g in range(len(sums)):
            sums[g] += ascending[b, g]


@kernel
def step_down(scores: Floats, order: Ints, places: Ints, sizes: Floats, steps: Ints) -> None:
    """Count the rows in which a gene, or one before it in `order`, reaches that place's size.

    `places` is the inverse of `order`, `sizes` ascend, and the counts are the running sum of
    `steps`. Few genes beat the largest score of the first places, and only their runs are read.
    """
    n = len(order)
    n_runs = (n + _RUN - 1) // _RUN
    row, head, is_wanted = np.empty(n), n_runs // 16 + 1, np.empty(n_runs, np.bool_)
    for b in range(len(scores)):
        for g in range(n):
            row[g] = abs(scores[b, g])
        most, covered = -1.0, 0
        for run in range(n_runs):
            if run == head:
                is_wanted[:] = False
                for g in range(n):
                    if row[g] > most:
                        is_wanted[places[g] // _RUN] = True
            if run >= head and not is_wanted[run]:
                continue
            for place in range(run * _RUN, min(run * _RUN + _RUN, n)):
                if row[order[place]] > most:
                    most, start = row[order[place]], max(covered, place)
                    covered, beyond = start, n
                    while covered < beyond:
                        middle = (covered + beyond) // 2
                        if sizes[middle] <= most:
                            covered = middle + 1
                        else:
                            beyond = middle
                    steps[start] += 1
                    steps[covered] -= 1
