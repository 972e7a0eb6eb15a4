"""Cholesky factors of one small symmetric matrix per gene.

A matrix is packed as its lower triangle, row by row, along the first axis. Genes run along the
last axis, so that every inner loop vectorises across them. The first `n_diagonal` rows of a matrix
hold nothing off the diagonal, as those of its factor then do, so they take one place each.
"""

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.jit import kernel

# A pivot that rounding has eaten stays positive, so its variance is huge and not zero.
_SMALLEST_PIVOT = 1e-15
# The matrices of `find_lost` have eigenvalues between 0 and 1.
_LOST_PIVOT = 1e-11


@kernel
def _row(i: int, n_diagonal: int) -> int:
    """Entry (i, j) stands at this place plus j."""
    return 0 if i < n_diagonal else (i * (i + 1) - n_diagonal * (n_diagonal - 1)) // 2


@kernel
def factorise(packed: Floats, n_diagonal: int, lost: Mask) -> None:
    """Overwrite A with L, holding 1/Lᵢᵢ on the diagonal, or 0 for a direction that is `lost`."""
    size, n_genes = lost.shape
    total = np.empty(n_genes)
    for i in range(size):
        row = _row(i, n_diagonal)
        for j in range(i if i < n_diagonal else 0, i + 1):
            other = _row(j, n_diagonal)
            entry = packed[row + j]
            for g in range(n_genes):
                total[g] = entry[g]
            for k in range(0 if j < n_diagonal else j):
                left, right = packed[row + k], packed[other + k]
                for g in range(n_genes):
                    total[g] -= left[g] * right[g]
            if j < i:
                reciprocal = packed[other + j]
                for g in range(n_genes):
                    entry[g] = total[g] * reciprocal[g]
            else:
                for g in range(n_genes):
                    pivot = max(total[g], _SMALLEST_PIVOT * entry[g])
                    entry[g] = 0.0 if lost[i, g] else 1 / np.sqrt(pivot)


@kernel
def substitute(factor: Floats, n_diagonal: int, values: Floats, transposed: bool) -> None:
    """Overwrite each gene's b with L⁻¹b, or with L⁻ᵀb."""
    size, n_genes = values.shape
    for step in range(size):
        i = size - 1 - step if transposed else step
        target = values[i]
        start, end = (max(i + 1, n_diagonal), size) if transposed else (0, i * (i >= n_diagonal))
        for k in range(start, end):
            entry = factor[_row(max(i, k), n_diagonal) + min(i, k)]
            known = values[k]
            for g in range(n_genes):
                target[g] -= entry[g] * known[g]
        reciprocal = factor[_row(i, n_diagonal) + i]
        for g in range(n_genes):
            target[g] *= reciprocal[g]


@kernel
def invert(factor: Floats, n_diagonal: int, size: int, inverse: Floats) -> None:
    """Fill zeros with A⁻¹ by Takahashi's recurrence, save where `n_diagonal` says A is 0."""
    n_genes = factor.shape[1]
    for j in range(size - 1, -1, -1):
        reciprocal, start = factor[_row(j, n_diagonal) + j], max(j + 1, n_diagonal)
        for row in range(size - 1, start - 2, -1):
            i = row if row >= start else j
            entry = inverse[_row(i, n_diagonal) + j]
            for k in range(start, size):
                known = inverse[_row(max(i, k), n_diagonal) + min(i, k)]
                below = factor[_row(k, n_diagonal) + j]
                for g in range(n_genes):
                    entry[g] -= known[g] * below[g]
            for g in range(n_genes):
                entry[g] = (entry[g] + (reciprocal[g] if i == j else 0.0)) * reciprocal[g]


@kernel
def find_lost(packed: Floats, n_diagonal: int, vectors: Floats, lost: Mask, unseen: Floats) -> None:
    """Eliminate with full pivoting, which is what reveals a singular matrix's rank reliably.

    The diagonal rows go first, since no subtraction blurs their pivots. Marks the directions left
    over as `lost`, and adds to `unseen` (genes × vectors) the squared part of each column of
    `vectors` that is left in them.
    """
    size, n_vectors = vectors.shape
    rest = size - n_diagonal
    # Row k is the k-th column of L in the other rows, and then the k-th entries of L⁻¹ · vectors.
    done = np.empty((size, rest + n_vectors))
    row, pivots = np.empty(rest + n_vectors), np.empty(size)
    for g in range(packed.shape[1]):
        for i in range(size):
            pivots[i] = packed[_row(i, n_diagonal) + i, g]
        rank = 0
        for step in range(size):
            best = min(step, n_diagonal)
            for i in range(n_diagonal if step >= n_diagonal else size, size):
                best = i if pivots[i] > pivots[best] else best
            pivot, pivots[best] = pivots[best], -1.0
            for j in range(n_diagonal, size):
                row[j - n_diagonal] = packed[_row(max(best, j), n_diagonal) + min(best, j), g]
            for j in range(n_vectors):
                row[rest + j] = vectors[best, j]
            for k in range(rank if best >= n_diagonal else 0):
                earlier, share = done[k], done[k, best - n_diagonal]
                for j in range(len(row)):
                    row[j] -= share * earlier[j]
            lost[best, g] = pivot <= _LOST_PIVOT
            if lost[best, g]:
                for j in range(n_vectors):
                    unseen[g, j] += row[rest + j] ** 2
                continue
            scale = 1 / np.sqrt(pivot)
            for j in range(len(row)):
                done[rank, j] = row[j] * scale
            for j in range(rest):
                pivots[n_diagonal + j] -= done[rank, j] ** 2
            rank += 1
