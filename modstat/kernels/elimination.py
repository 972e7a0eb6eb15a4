"""Eliminating the random effects from each gene's mixed-model equations.

All genes share the pattern of the sparse matrix, so the steps are listed once, and each is done
for many genes at a time. Genes run along the last axis.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

# Enough genes to fill the vector units, and few enough to stay in cache.
LANES = 64
# No product of this many pivots overflows.
_PIVOTS_PER_LOG = 16


@kernel
def _load(source: Floats, first: int, lanes: int, into: Floats) -> None:
    for row in range(len(into)):
        genes = source[row, first:]
        for g in range(lanes):
            into[row, g] = genes[g]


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
    # Loops of a fixed length, between arrays that cannot overlap, compile to straight vector code.
    work, own = np.empty((n_entries, LANES)), np.zeros((n_entries, LANES))
    below, scales = np.empty((n_entries, LANES)), np.zeros((factors.shape[1], LANES))
    product, inverse, logs = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for first in range(0, n_genes, LANES):
        lanes = min(LANES, n_genes - first)
        _load(sums, first, lanes, own)
        for node in range(len(factors)):
            _load(factors[node], first, lanes, scales)
            for step in range(len(scaling)):
                e, s, a, b = scaling[step, 0], scaling[step, 1], scaling[step, 2], scaling[step, 3]
                if step and e == scaling[step - 1, 0]:
                    for g in range(LANES):
                        work[e, g] += own[s, g] * scales[a, g] * scales[b, g]
                else:
                    for g in range(LANES):
                        work[e, g] = own[s, g] * scales[a, g] * scales[b, g]
            for g in range(LANES):
                product[g], logs[g] = 1.0, 0.0
            step = 0
            for column in range(n_columns):
                pivot, size = starts[column], starts[column + 1] - starts[column] - 1
                for g in range(LANES):
                    product[g] *= work[pivot, g] + 1
                    inverse[g] = 1 / (work[pivot, g] + 1)
                if column % _PIVOTS_PER_LOG == _PIVOTS_PER_LOG - 1 or column == n_columns - 1:
                    for g in range(lanes):
                        logs[g] += np.log(product[g])
                    for g in range(LANES):
                        product[g] = 1.0
                for row in range(size):
                    for g in range(LANES):
                        below[row, g] = work[pivot + 1 + row, g]
                for upper in range(size):
                    for lower in range(upper, size):
                        e = targets[step]
                        for g in range(LANES):
                            work[e, g] -= below[upper, g] * inverse[g] * below[lower, g]
                        step += 1
            for kept in range(len(left)):
                entry, source = left[kept, node, first:], work[starts[n_columns] + kept]
                for g in range(lanes):
                    entry[g] = source[g]
            for g in range(lanes):
                log_determinants[node, first + g] = logs[g]
