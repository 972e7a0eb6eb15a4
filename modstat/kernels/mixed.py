"""The loops of models with random effects."""

from typing import TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

# Least squares when the samples of a subject are equally correlated.
#
# `members[starts[s]:starts[s + 1]]` are the samples of subject s. `shares[m]` is a factor that
# depends on the number m of them that a gene was seen in.


@kernel
def subtract_shared(
    values: Floats, roots: Floats, members: Ints, starts: Ints, shares: Floats
) -> None:
    """From each value in use (`roots` > 0), subtract a share of its subject's sum."""
    for g in range(values.shape[0]):
        row = g if len(roots) > 1 else 0
        for s in range(len(starts) - 1):
            total, count = 0.0, 0
            for at in range(starts[s], starts[s + 1]):
                total += values[g, members[at]]
                count += roots[row, members[at]] > 0
            total *= shares[count]
            for at in range(starts[s], starts[s + 1]):
                values[g, members[at]] -= total if roots[row, members[at]] > 0 else 0.0


@kernel
def downdate(
    packed: Floats, q: Floats, roots: Floats, members: Ints, starts: Ints, shares: Floats
) -> None:
    """From packed QᵀWQ, subtract share × t tᵀ for each subject's t = Σ √w q. Genes come last."""
    rank, n_genes = q.shape[1], roots.shape[1]
    sums = np.empty((rank, n_genes))
    share = np.empty(n_genes)
    for s in range(len(starts) - 1):
        for g in range(n_genes):
            count = 0
            for at in range(starts[s], starts[s + 1]):
                count += roots[members[at], g] > 0
            share[g] = shares[count]
        for i in range(rank):
            own = sums[i]
            for g in range(n_genes):
                own[g] = 0.0
            for at in range(starts[s], starts[s + 1]):
                root, value = roots[members[at]], q[members[at], i]
                for g in range(n_genes):
                    own[g] += value * root[g]
            for j in range(i + 1):
                entry, other = packed[i * (i + 1) // 2 + j], sums[j]
                for g in range(n_genes):
                    entry[g] -= share[g] * own[g] * other[g]


@kernel
def subject_sums(
    roots: Floats,
    residuals: Floats,
    q: Floats,
    members: Ints,
    starts: Ints,
    sums: Floats,
    sizes: Floats,
) -> None:
    """For each gene and subject, Σ √w (q, residual) and the number of samples in use."""
    rank = q.shape[1]
    for g in range(len(roots)):
        for s in range(len(starts) - 1):
            for j in range(rank + 1):
                sums[g, s, j] = 0.0
            count = 0
            for at in range(starts[s], starts[s + 1]):
                sample = members[at]
                root = roots[g, sample]
                count += root > 0
                for j in range(rank):
                    sums[g, s, j] += root * q[sample, j]
                sums[g, s, rank] += root * residuals[g, sample]
            sizes[g, s] = count


# Each gene's REML estimate of γ = σ_b²/σ² under the covariance σ²(I + γZZᵀ).
#
# With M the residual projector, T = ZᵀMZ and b = ZᵀMy, γ minimises ln det(I + γT) + d ln(yᵀMy − γ
# bᵀ(I + γT)⁻¹b). Once T is tridiagonal, a step costs one sweep. T may be given without eigenvalues
# 1, 2, … in whose directions b is 0: `spare` counts them.


_TOLERANCE = 1e-11
_MAX_STEPS = 200
_NO_INFORMATION = 1e-8

# T's diagonal and the entries beside it, `spare`, b, yᵀMy, d, and a typical eigenvalue of T.
_Gene: TypeAlias = tuple[Floats, Floats, Floats, Floats, float, float, float]


@kernel
def tridiagonalise(matrices: Floats, vectors: Floats, diagonal: Floats, beside: Floats) -> None:
    """Householder's reduction of each T, which is overwritten. `vectors` turn with it."""
    n_genes, size = vectors.shape
    mirror, image = np.empty(size), np.empty(size)
    for g in range(n_genes):
        matrix, vector = matrices[g], vectors[g]
        for k in range(size - 1, -1, -1):
            squares = 0.0
            for j in range(k):
                mirror[j] = matrix[k, j]
                squares += mirror[j] ** 2
            diagonal[g, k], beside[g, k] = matrix[k, k], 0.0
            if squares < 1e-60:
                continue
            beside[g, k] = -np.copysign(np.sqrt(squares), mirror[k - 1])
            scale = 1 / (squares - beside[g, k] * mirror[k - 1])
            mirror[k - 1] -= beside[g, k]
            along = overlap = 0.0
            for i in range(k):
                total = 0.0
                for j in range(k):
                    total += matrix[i, j] * mirror[j]
                image[i] = scale * total
                overlap += image[i] * mirror[i]
                along += vector[i] * mirror[i]
            for i in range(k):
                image[i] -= scale * overlap / 2 * mirror[i]
                vector[i] -= scale * along * mirror[i]
            for i in range(k):
                own_mirror, own_image = mirror[i], image[i]
                for j in range(k):
                    matrix[i, j] -= own_mirror * image[j] + own_image * mirror[j]


@kernel
def _slope(ratio: float, gene: _Gene) -> float:
    """The objective's derivative, scaled so as to be linear in γ for balanced blocks."""
    diagonal, beside, spare, b, rss, df, typical = gene
    reciprocal = pivot_rate = z = z_rate = log_det_rate = form = form_rate = 0.0
    for j in range(len(b)):
        link = ratio * beside[j] * reciprocal
        link_rate = (beside[j] - link * pivot_rate) * reciprocal
        reciprocal = 1 / (1 + ratio * (diagonal[j] - beside[j] * link))
        pivot_rate = diagonal[j] - beside[j] * (link + ratio * link_rate)
        z, z_rate = b[j] - link * z, -link_rate * z - link * z_rate
        log_det_rate += pivot_rate * reciprocal
        form += z * z * reciprocal
        form_rate += z * reciprocal * (2 * z_rate - z * pivot_rate * reciprocal)
    for j in range(len(spare)):
        log_det_rate += spare[j] * (j + 1) / (1 + ratio * (j + 1))
    slope = log_det_rate * (rss - ratio * form) - df * (form + ratio * form_rate)
    return slope * (1 + ratio * typical) ** 2


@kernel
def _root(near: float, near_slope: float, far: float, far_slope: float, gene: _Gene) -> float:
    """The Illinois method, between slopes of opposite sign."""
    for _ in range(_MAX_STEPS):
        step = near_slope * (far - near) / (near_slope - far_slope)
        if not abs(step) > _TOLERANCE * (1 + abs(near)):
            break
        slope = _slope(near + step, gene)
        if (slope > 0) == (near_slope > 0):
            far_slope /= 2
        else:
            far, far_slope = near, near_slope
        near, near_slope = near + step, slope
    return near


@kernel
def _nearest_minimum(grid: Floats, gene: _Gene) -> float:
    """Walk downhill from the point nearest 0, since unbalanced blocks can give several minima."""
    at = 0
    while grid[at] < 0:
        at += 1
    slope = _slope(grid[at], gene)
    way = -1 if slope > 0 else 1
    while 0 <= at + way < len(grid):
        ahead = _slope(grid[at + way], gene)
        if (ahead > 0) != (slope > 0):
            return _root(grid[at + way], ahead, grid[at], slope, gene)
        at, slope = at + way, ahead
    return grid[at]


@kernel
def best_ratios(
    tridiagonal: Floats,
    spare: Floats,
    vectors: Floats,
    rss: Floats,
    df: Floats,
    grid: Floats,
    out: Floats,
) -> None:
    """The best γ between the ends of `grid`. One T may be shared by all genes."""
    for g in range(len(out)):
        row = g if tridiagonal.shape[1] > 1 else 0
        diagonal, beside = tridiagonal[0, row], tridiagonal[1, row]
        trace = squares = 0.0
        for j in range(len(diagonal)):
            trace += diagonal[j]
            squares += diagonal[j] ** 2 + 2 * beside[j] ** 2
        for j in range(spare.shape[1]):
            trace += spare[row, j] * (j + 1)
            squares += spare[row, j] * (j + 1) ** 2
        out[g] = np.nan
        if trace > _NO_INFORMATION and rss[g] > 0:
            gene = (diagonal, beside, spare[row], vectors[g], rss[g], df[g], squares / trace)
            out[g] = _nearest_minimum(grid, gene)


# Eliminating the random effects from each gene's mixed-model equations.
#
# All genes share the pattern of the sparse matrix, so the steps are listed once, and each is done
# for many genes at a time. Genes run along the last axis.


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
