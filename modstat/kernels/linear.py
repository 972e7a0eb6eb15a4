"""The loops of linear models."""

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.jit import kernel

# Getting a block ready for least squares.
#
# Where the design has a constant, a gene is shifted by one of its own values. That is exact, so
# values near 1e9 keep their small spread and a constant gene becomes zeros.


@kernel
def centre_complete(
    block: Floats, shift: bool, scales: Floats, centred: Floats, summary: Floats
) -> None:
    """Fill `summary` with rows of centres, means and sums of squares. A gap makes them NaN.

    The centred values and their squares are multiplied by each sample's `scales`.
    """
    n_genes, n_samples = block.shape
    for g in range(n_genes):
        centre = block[g, 0] if shift else 0.0
        total = squares = 0.0
        for j in range(n_samples):
            value = block[g, j] - centre
            total += value
            value *= scales[j]
            centred[g, j] = value
            squares += value * value
        summary[0, g] = centre
        summary[1, g] = centre + total / n_samples
        summary[2, g] = squares


@kernel
def centre_weighted(
    block: Floats, shift: bool, weights: Floats, centred: Floats, summary: Floats
) -> None:
    """Zero the weights of missing cells, and the values of cells without weight.

    The rows of `summary` are centres, plain means, counts of cells in use, their total weights
    and their weighted sums of squares.
    """
    n_genes, n_samples = block.shape
    for g in range(n_genes):
        centre = 0.0
        for j in range(n_samples if shift else 0):
            if weights[g, j] > 0 and not np.isnan(block[g, j]):
                centre = block[g, j]
                break
        total = weight_sum = squares = 0.0
        seen = used = 0
        for j in range(n_samples):
            is_seen = not np.isnan(block[g, j])
            value = block[g, j] - centre if is_seen else 0.0
            weight = weights[g, j] if is_seen else 0.0
            total += value
            seen += is_seen
            used += weight > 0
            weight_sum += weight
            squares += weight * value * value
            weights[g, j] = weight
            centred[g, j] = value if weight > 0 else 0.0
        summary[0, g] = centre
        summary[1, g] = centre + total / seen
        summary[2, g] = used
        summary[3, g] = weight_sum
        summary[4, g] = squares


# Cholesky factors of one small symmetric matrix per gene.
#
# A matrix is packed as its lower triangle, row by row, along the first axis. Genes run along the
# last axis, so that every inner loop vectorises across them. The first `n_diagonal` rows of a
# matrix hold nothing off the diagonal, as those of its factor then do, so they take one place each.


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


# Residual vectors in the coordinates that a Householder QR of the design gives them.


# A pivot that should be 0 must not choose its reflection by the sign of its rounding.
_ZERO_PIVOT = 1e-10


@kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for position in range(len(first)):
        total += first[position] * second[position]
    return total


@kernel
def _reflect(normal: Floats, values: Floats) -> None:
    along = _dot(normal, values)
    for position in range(len(values)):
        values[position] -= along * normal[position]


@kernel
def householder_qr(designs: Floats) -> None:
    """Turn each design (columns × samples) into the normals, √2 long, of its reflections."""
    for design in designs:
        for step in range(len(design)):
            normal = design[step, step:]
            length = np.sqrt(_dot(normal, normal))
            normal[0] += length if normal[0] > -_ZERO_PIVOT * length else -length
            scale = np.sqrt(2 / _dot(normal, normal))
            for position in range(len(normal)):
                normal[position] *= scale
            for later in range(step + 1, len(design)):
                _reflect(normal, design[later, step:])


@kernel
def unit_coordinates(normals: Floats, residuals: Floats, out: Floats) -> None:
    """Reflect each gene by its own normals, or by the only ones, and keep the last coordinates."""
    rank = normals.shape[1]
    for gene in range(len(residuals)):
        own = normals[gene if len(normals) > 1 else 0]
        for step in range(rank):
            _reflect(own[step, step:], residuals[gene, step:])
        last = residuals[gene, rank:]
        scale = 1 / np.sqrt(_dot(last, last))
        for position in range(len(last)):
            out[gene, position] = last[position] * scale


# The weight that voom's curve gives every cell.


@kernel
def per_million(counts: Floats, log_millions: Floats, logs: Floats) -> None:
    """Take `log_millions`, one row for all genes or one for each, from the `logs` of `counts`.

    Equal counts, above all zeros, would differ by library size alone: they get their mean.
    """
    n_genes, n_samples = logs.shape
    for g in range(n_genes):
        row = min(g, len(log_millions) - 1)
        for j in range(n_samples):
            logs[g, j] -= log_millions[row, j]
        if abs(counts[g, 0] - counts[g, n_samples - 1]) > 0:
            continue
        least, most, total, seen = np.inf, -np.inf, 0.0, 0
        for j in range(n_samples):
            least = counts[g, j] if counts[g, j] < least else least
            most = counts[g, j] if counts[g, j] > most else most
            if not np.isnan(logs[g, j]):
                total += logs[g, j]
                seen += 1
        for j in range(n_samples if least == most else 0):
            logs[g, j] = 0 * logs[g, j] + total / seen


@kernel
def inverse_fourth_powers(x: Floats, y: Floats, slopes: Floats, first: Ints, at: Floats) -> None:
    """Overwrite `at` with curve(at)⁻⁴. The curve is constant beyond its ends, and NaN reads as x₀.

    `first[k]` is the last point at or before the k-th of equal steps along x, which spares most
    of a search.
    """
    low, high = x[0], x[-1]
    per_unit = (len(first) - 2) / (high - low) if high > low else 0.0
    for cell in range(len(at)):
        place = min(at[cell], high) if at[cell] > low else low
        step = np.uint64((place - low) * per_unit)
        point, last = np.uint64(first[step]), np.uint64(first[step + np.uint64(1)])
        while point < last and x[point + np.uint64(1)] <= place:
            point += np.uint64(1)
        at[cell] = y[point] + slopes[point] * (place - x[point])
    # A loop of its own, which vectorises.
    for cell in range(len(at)):
        at[cell] = 1 / (at[cell] * at[cell] * at[cell] * at[cell])


# A checksum of each gene's values.


# The golden ratio's bits: an odd multiplier that spreads a change over the whole word.
_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def add_fingerprints(bits: np.ndarray, out: np.ndarray) -> None:
    """Fold each row of uint64 into `out`, so that its values and their order both count."""
    for g in range(bits.shape[0]):
        total = out[g] * _MIX
        for j in range(bits.shape[1]):
            word = bits[g, j] + np.uint64(j) * _MIX
            word = (word ^ (word >> np.uint64(32))) * _MIX
            total += word ^ (word >> np.uint64(29))
        out[g] = total
