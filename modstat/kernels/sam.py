"""The loops of SAM."""

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.jit import kernel, strict_kernel

# SAM's scores of a block of genes under a batch of relabellings.
#
# The innermost loops run over genes or relabellings and vectorise as written, so they round alike
# for each of them.


# A difference of sums of squares below this share of them is rounding.
_CANCELLED = 1e-13
# So many relabellings of one gene stay in cache.
_LANES = 32
# So many genes stay in cache.
_TILE = 256
# From this variance on, a binomial quantile is within a twentieth of a count of its expansion.
_NORMAL_VARIANCE = 9.0


@strict_kernel
def centre(x: Floats, count: Floats, mean: Floats, squares: Floats) -> None:
    """Take each gene's mean off `x` (samples × genes) and zero its gaps. The rest come in as 0."""
    n_samples, n_genes = x.shape
    rest = np.zeros(n_genes)
    for j in range(n_samples):
        for g in range(n_genes):
            count[g] += 1.0 if x[j, g] == x[j, g] else 0.0
            mean[g] += x[j, g] if x[j, g] == x[j, g] else 0.0
    for g in range(n_genes):
        mean[g] /= count[g]
    # Far from zero, the mean's own rounding is not small beside the spread.
    for j in range(n_samples):
        for g in range(n_genes):
            rest[g] += x[j, g] - mean[g] if x[j, g] == x[j, g] else 0.0
    for g in range(n_genes):
        rest[g] /= count[g]
    for j in range(n_samples):
        for g in range(n_genes):
            x[j, g] = x[j, g] - mean[g] - rest[g] if x[j, g] == x[j, g] else 0.0
            squares[g] += x[j, g] * x[j, g]


@strict_kernel
def midranks(block: Floats, order: Ints, ranks: Floats) -> None:
    """Rank each gene, given the `order` that sorts it with missing cells last."""
    n = block.shape[1]
    for g in range(block.shape[0]):
        first = 0
        while first < n:
            x = block[g, order[g, first]]
            end = first + 1
            while end < n and block[g, order[g, end]] == x:
                end += 1
            for k in range(first, end):
                ranks[g, order[g, k]] = (first + end + 1) / 2 if x == x else np.nan
            first = end


@strict_kernel
def restore_length(covariates: Floats, totals: Floats, tested: Floats) -> None:
    """Scale the `tested` coordinates as if the `covariates` took nothing of the sums of squares."""
    left = np.empty(len(totals))
    for b in range(tested.shape[1]):
        for g in range(len(left)):
            left[g] = totals[g]
        for k in range(len(covariates)):
            for g in range(len(left)):
                left[g] -= covariates[k, b, g] * covariates[k, b, g]
        for k in range(len(tested)):
            for g in range(len(left)):
                kept = left[g] if left[g] > _CANCELLED * totals[g] else np.nan
                tested[k, b, g] *= np.sqrt(totals[g] / kept)


@strict_kernel
def linear_scores(coordinates: Floats, terms: Floats, s0: float, scores: Floats) -> bool:
    """r/(s + s₀) from the coordinates along the response, as columns × relabellings × genes.

    The rows of `terms` are the true labelling's explained and residual sums of squares, and the
    factors that turn their roots into r and s. Returns whether all scores are finite.
    """
    n_columns, n_rows, n_genes = coordinates.shape
    explained, residual, r_factor, s_factor = terms[0], terms[1], terms[2], terms[3]
    length, undefined = np.empty(n_genes), 0
    for b in range(n_rows):
        size, out = coordinates[0, b], scores[b]
        if n_columns > 1:
            length[:] = 0.0
            for k in range(n_columns):
                for g in range(n_genes):
                    length[g] += coordinates[k, b, g] * coordinates[k, b, g]
            for g in range(n_genes):
                length[g] = np.sqrt(length[g])
            size = length
        for g in range(n_genes):
            # Measured from the true labelling, so that its mirror image ties however large t is.
            freed = explained[g] - size[g] * size[g]
            noise = _CANCELLED * (explained[g] + residual[g])
            left = residual[g] + freed
            left = residual[g] if abs(freed) < noise else (0.0 if left < noise else left)
            score = size[g] * r_factor[g] / (np.sqrt(left) * s_factor[g] + s0)
            out[g] = score
            undefined += not abs(score) < np.inf
    return undefined == 0


@strict_kernel
def _shuffle(x: Floats, slots: Ints, orders: Ints, moved: Floats) -> None:
    """Deal a gene's observed values, in each order, to its `slots`: the rows of `moved`.

    A gap is dealt too, without a branch, to the slot that the next value then takes. So one slot
    follows the last, for the gaps that come after it.
    """
    for b in range(orders.shape[0]):
        filled = np.uint64(0)
        for i in range(orders.shape[1]):
            value = x[orders[b, i]]
            moved[slots[filled], b] = value
            filled += np.uint64(value == value)


@strict_kernel
def shuffled_coordinates(x: Floats, steps: Ints, basis: Floats, orders: Ints, out: Floats) -> None:
    """The coordinates of `x`, shuffled within its observed cells, in each gene's own `basis`.

    `x` and `steps` are 0 in the gaps, and `steps` 1 elsewhere. `basis` is genes × columns × slots:
    the observed cells in order, then zeros. `out` is columns × relabellings × genes.
    """
    last = len(orders) - 1
    for g in range(len(x)):
        values, step = x[g], steps[g]
        for k in range(basis.shape[1]):
            weights = basis[g, k]
            # Four sums at once do not wait on each other.
            for b0 in range(0, len(orders), 4):
                b1, b2, b3 = min(b0 + 1, last), min(b0 + 2, last), min(b0 + 3, last)
                order0, order1, order2, order3 = orders[b0], orders[b1], orders[b2], orders[b3]
                slot0 = slot1 = slot2 = slot3 = np.uint64(0)
                sum0 = sum1 = sum2 = sum3 = 0.0
                for i in range(len(order0)):
                    j0, j1, j2, j3 = order0[i], order1[i], order2[i], order3[i]
                    sum0 += values[j0] * weights[slot0]
                    sum1 += values[j1] * weights[slot1]
                    sum2 += values[j2] * weights[slot2]
                    sum3 += values[j3] * weights[slot3]
                    slot0, slot1 = slot0 + step[j0], slot1 + step[j1]
                    slot2, slot3 = slot2 + step[j2], slot3 + step[j3]
                out[k, b0, g], out[k, b1, g], out[k, b2, g], out[k, b3, g] = sum0, sum1, sum2, sum3


@strict_kernel
def add_leading_sums(x: Floats, counts: Floats, factors: Floats, orders: Ints, out: Floats) -> None:
    """Add `factors` times the sum of each gene's first `counts` observed values in each order.

    `x` is samples × genes, and `out` columns × relabellings × genes.
    Samples come in fours, which share their loads and stores. The counts never reach the padding.
    """
    left, total = np.empty(_TILE), np.empty(_TILE)
    for start in range(0, x.shape[1], _TILE):
        span = slice(start, start + _TILE)
        wanted = counts[span]
        for b in range(orders.shape[0]):
            for g in range(len(wanted)):
                total[g], left[g] = 0.0, wanted[g]
            for i in range(0, orders.shape[1], 4):
                x0, x1 = x[orders[b, i], span], x[orders[b, i + 1], span]
                x2, x3 = x[orders[b, i + 2], span], x[orders[b, i + 3], span]
                for g in range(len(wanted)):
                    so_far, rest = total[g], left[g]
                    for value in (x0[g], x1[g], x2[g], x3[g]):
                        is_taken = (value == value) & (rest > 0)
                        so_far += value if is_taken else 0.0
                        rest -= 1.0 if is_taken else 0.0
                    total[g], left[g] = so_far, rest
            for k in range(len(out)):
                target, factor = out[k, b, span], factors[k, span]
                for g in range(len(wanted)):
                    target[g] += factor[g] * total[g]


@strict_kernel
def shuffled_cox(x: Floats, terms: Floats, slots: Ints, orders: Ints, r: Floats, s: Floats) -> None:
    """`cox` for centred genes × samples with gaps, each with its own `terms` by time."""
    n = x.shape[1]
    moved, sums = np.empty((n + 1, _LANES)), np.empty((3, _LANES))
    for start in range(0, len(orders), _LANES):
        some = orders[start : start + _LANES]
        for g in range(len(x)):
            moved[:], sums[:] = 0.0, 0.0
            _shuffle(x[g], slots[g], some, moved)
            for j in range(n):
                u, v, w = terms[0, g, j], terms[1, g, j], terms[2, g, j]
                for b in range(_LANES):
                    value = moved[j, b]
                    total = sums[0, b] = sums[0, b] + value
                    sums[1, b] += u * value
                    sums[2, b] += v * value * value - w * total * total
            for b in range(len(some)):
                r[start + b, g], s[start + b, g] = sums[1, b], sums[2, b]


@strict_kernel
def cox(x: Floats, terms: Floats, orders: Ints, r: Floats, s: Floats) -> None:
    """Cox's score and its variance for centred samples × genes, by Breslow's rule for ties.

    Each row of `orders` lists the samples from the latest time to the earliest, so that the risk
    set only grows. For each time, `terms` holds the weight of x in r, and those of x² and of the
    squared running sum in the variance. Times come in fours, which share their loads and stores.
    """
    total = np.empty(x.shape[1])
    for b in range(orders.shape[0]):
        for g in range(len(total)):
            total[g] = r[b, g] = s[b, g] = 0.0
        for i in range(0, orders.shape[1], 4):
            j0, j1, j2, j3 = orders[b, i], orders[b, i + 1], orders[b, i + 2], orders[b, i + 3]
            u0, u1, u2, u3 = terms[0, i], terms[0, i + 1], terms[0, i + 2], terms[0, i + 3]
            v0, v1, v2, v3 = terms[1, i], terms[1, i + 1], terms[1, i + 2], terms[1, i + 3]
            w0, w1, w2, w3 = terms[2, i], terms[2, i + 1], terms[2, i + 2], terms[2, i + 3]
            for g in range(len(total)):
                x0, x1, x2, x3 = x[j0, g], x[j1, g], x[j2, g], x[j3, g]
                t0 = total[g] + x0
                t1 = t0 + x1
                t2 = t1 + x2
                t3 = total[g] = t2 + x3
                r[b, g] += u0 * x0 + u1 * x1 + u2 * x2 + u3 * x3
                squares = v0 * x0 * x0 + v1 * x1 * x1 + v2 * x2 * x2 + v3 * x3 * x3
                s[b, g] += squares - (w0 * t0 * t0 + w1 * t1 * t1 + w2 * t2 * t2 + w3 * t3 * t3)


@strict_kernel
def cox_scores(r: Floats, s: Floats, squares: Floats, s0: float) -> None:
    """Overwrite the variances `s` with r/(√s + s₀), or NaN where no risk set varies."""
    for b in range(r.shape[0]):
        for g in range(r.shape[1]):
            score = r[b, g] / (np.sqrt(s[b, g]) + s0)
            s[b, g] = score if s[b, g] > _CANCELLED * squares[g] else np.nan


@strict_kernel
def resample(
    counts: Floats, trials: Floats, chances: Floats, levels: Floats, draws: Ints, out: Floats
) -> None:
    """Quantiles of Binomial(count × trials, chance), as genes × draws × samples.

    For each sample, `levels` holds ascending probabilities and then their normal deviates, and
    `draws` the draw that each goes to.
    """
    for g in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            size, chance = np.rint(counts[g, j] * trials[j]), chances[j]
            variance = size * chance * (1 - chance)
            if not 0 < variance < _NORMAL_VARIANCE:
                # Cornish and Fisher's expansion, which is exact for no variance.
                mean, sd, skew = size * chance, np.sqrt(variance), (1 - 2 * chance) / 6
                skew *= variance > 0
                for i in range(draws.shape[1]):
                    z = levels[1, j, i]
                    out[g, draws[j, i], j] = np.rint(mean + sd * z + skew * (z * z - 1))
                continue
            # Walk up the distribution of the rarer outcome, whose first term cannot underflow.
            rare = min(chance, 1 - chance)
            k, odds = 0.0, rare / (1 - rare)
            term = total = np.exp(size * np.log1p(-rare))
            for step in range(draws.shape[1]):
                i = step if chance <= 0.5 else draws.shape[1] - 1 - step
                level = levels[0, j, i] if chance <= 0.5 else 1 - levels[0, j, i]
                while total < level and k < size and term > 0:
                    term *= odds * (size - k) / (k + 1)
                    total += term
                    k += 1
                out[g, draws[j, i], j] = k if chance <= 0.5 else size - k


# Counting permuted scores between the sizes of the observed ones.
#
# A level is a size |d| with its rounding slack, from `lows[k]` to `highs[k]`. An index over
# size/(size + scale), which spreads the levels about evenly, finds a score's level without a
# search.


_RUN = 16
_SEARCHED = 64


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
def _mark_runs(sizes: Floats, most: float, places: Ints, is_wanted: Mask) -> None:
    """Mark the runs of places that hold a size above `most`. The search of a stretch vectorises."""
    for run in range(len(is_wanted)):
        is_wanted[run] = False
    for start in range(0, len(sizes), _SEARCHED):
        part, is_found = sizes[start : start + _SEARCHED], False
        for g in range(len(part)):
            is_found |= part[g] > most
        for g in range(len(part) if is_found else 0):
            if part[g] > most:
                is_wanted[places[start + g] // _RUN] = True


@kernel
def step_down(scores: Floats, order: Ints, places: Ints, sizes: Floats, steps: Ints) -> None:
    """Count the rows in which a gene, or one before it in `order`, reaches that place's size.

    `places` is the inverse of `order`, `sizes` ascend, and the counts are the running sum of
    `steps`. Few genes beat the largest score of the first places, and only their runs are read.
    """
    n = len(order)
    n_runs = (n + _RUN - 1) // _RUN
    row, head, is_wanted = np.empty(n), n_runs // 32 + 1, np.empty(n_runs, np.bool_)
    for b in range(len(scores)):
        for g in range(n):
            row[g] = abs(scores[b, g])
        most, covered = -1.0, 0
        for run in range(n_runs):
            if run == head:
                _mark_runs(row, most, places, is_wanted)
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
