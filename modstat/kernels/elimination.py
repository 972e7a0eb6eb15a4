"""Eliminating the random effects from each gene's mixed-model equations.

All genes share the pattern of the sparse matrix, so the steps are listed once, and each is done
for many genes at a time. Genes run along the last axis.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

# Enough genes to fill the vector units, and few enough to stay in cache.
_LANES = 64
# No product of this many pivots overflows.
_PIVOTS_PER_LOG = 16


@kernel
def eliminate(
    sums: Floats,
    factors: Floats,
    scaling: Ints,
    starts: Ints,
    targets: Ints,
    left: Floats,
    log_determinants: Floats,
) -> None:
    """For each node, form ΛᵀAΛ + I from A's entries, and eliminate its first columns.

    `sums` is entries × genes, column by column from the diagonal down; column j begins at
    `starts[j]`. `factors` is nodes × entries of Λ × genes. A row (e, s, a, b) of `scaling` adds
    sums[s] · factors[a] · factors[b] to entry e, and rows are in order of e. `targets` lists the
    entry that each pair of a column's rows updates. The entries of the columns that are not
    eliminated go to `left` (entries × nodes × genes).
    """
    n_entries, n_genes = sums.shape
    n_columns = len(starts) - 1
    work, product, ratio = np.empty((n_entries, _LANES)), np.empty(_LANES), np.empty(_LANES)
    inverse, logs = np.empty(_LANES), np.empty(_LANES)
    for first in range(0, n_genes, _LANES):
        last = min(first + _LANES, n_genes)
        lanes = last - first
        for node in range(len(factors)):
            previous = -1
            for step in range(len(scaling)):
                entry, source = work[scaling[step, 0]], sums[scaling[step, 1], first:last]
                one = factors[node, scaling[step, 2], first:last]
                other = factors[node, scaling[step, 3], first:last]
                if scaling[step, 0] == previous:
                    for g in range(lanes):
                        entry[g] += source[g] * one[g] * other[g]
                else:
                    for g in range(lanes):
                        entry[g] = source[g] * one[g] * other[g]
                previous = scaling[step, 0]
            for g in range(lanes):
                product[g], logs[g] = 1.0, 0.0
            step = 0
            for column in range(n_columns):
                pivot = work[starts[column]]
                for g in range(lanes):
                    product[g] *= pivot[g] + 1
                    inverse[g] = 1 / (pivot[g] + 1)
                if column % _PIVOTS_PER_LOG == _PIVOTS_PER_LOG - 1 or column == n_columns - 1:
                    for g in range(lanes):
                        logs[g] += np.log(product[g])
                        product[g] = 1.0
                for upper in range(starts[column] + 1, starts[column + 1]):
                    source = work[upper]
                    for g in range(lanes):
                        ratio[g] = source[g] * inverse[g]
                    for lower in range(upper, starts[column + 1]):
                        entry, source = work[targets[step]], work[lower]
                        for g in range(lanes):
                            entry[g] -= ratio[g] * source[g]
                        step += 1
            for kept in range(len(left)):
                entry, source = left[kept, node, first:last], work[starts[n_columns] + kept]
                for g in range(lanes):
                    entry[g] = source[g]
            for g in range(lanes):
                log_determinants[node, first + g] = logs[g]
