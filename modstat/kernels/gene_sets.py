"""Enrichment scores, the random sets behind their null, and the tails of overlap counts."""

import math

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel

# A proposal gives each stratum a whole number of these, so that a draw is one look-up.
SLOTS = 1 << 16


@kernel
def enrichment_scores(
    places: Ints, weights: Floats, above: Floats, through: Floats, scores: Floats, peaks: Ints
) -> None:
    """The running sum's furthest point, and the member it lies at, for rows of sorted places.

    `above` and `through` count the genes before and to the end of a place's ties, which make
    one step.
    """
    size = places.shape[1]
    miss = 1 / (len(weights) - size)
    for row in range(len(places)):
        total = 0.0
        for member in range(size):
            total += weights[places[row, member]]
        hit = 1 / total
        gathered, high, low, at_high, at_low = 0.0, -1.0, 1.0, 0, 0
        for member in range(size):
            place = places[row, member]
            before = gathered * hit - (above[place] - member) * miss
            gathered += weights[place]
            after = gathered * hit - (through[place] - member - 1) * miss
            if before < low:
                low, at_low = before, member
            if after > high:
                high, at_high = after, member
        # Small sets often reach equally far both ways, and rounding must not choose.
        scores[row], peaks[row] = (high, at_high) if high > 1e-12 - low else (low, at_low)


@kernel
def _random_bits(counter: np.uint64) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _relative_chances(strata: Ints, odds: Floats, n_genes: int, work: Floats) -> None:
    """Into `work[0]`, each proposal's chance of these draws over that of uniform ones.

    The draws come in fours, which share their loads and stores.
    """
    chance, left, norm = work[0], work[1], work[2]
    for p in range(len(chance)):
        chance[p], left[p], norm[p] = 1.0, n_genes, 1.0
    whole = len(strata) // 4 * 4
    for i in range(0, whole, 4):
        s0, s1, s2, s3 = strata[i], strata[i + 1], strata[i + 2], strata[i + 3]
        genes = float(n_genes - i)
        uniform = 1 / (genes * (genes - 1) * (genes - 2) * (genes - 3))
        for p in range(len(chance)):
            o0, o1, o2, o3, rest = odds[s0, p], odds[s1, p], odds[s2, p], odds[s3, p], left[p]
            chance[p] *= o0 * o1 * o2 * o3
            norm[p] *= rest * (rest - o0) * (rest - o0 - o1) * (rest - o0 - o1 - o2) * uniform
            left[p] = rest - o0 - o1 - o2 - o3
    for i in range(whole, len(strata)):
        for p in range(len(chance)):
            chance[p] *= odds[strata[i], p]
            norm[p] *= left[p] / (n_genes - i)
            left[p] -= odds[strata[i], p]
    for p in range(len(chance)):
        chance[p] = chance[p] / norm[p] if chance[p] > 0 else 0.0


@kernel
def draw_sets(
    edges: Ints, slots: Ints, odds: Floats, draws: Ints, seed: int, places: Ints, ratios: Floats
) -> None:
    """Draw sets without replacement from each proposal, with their likelihood ratios.

    `slots` is proposals × strata. `odds`, strata × proposals, is a gene's chance relative to a
    uniform draw. A ratio is of the uniform law to the mixture of all proposals.
    """
    n_genes, size = edges[-1], np.uint64(places.shape[1])
    stratum_of, strata = np.empty(SLOTS, np.uint8), np.empty(size, np.uint8)
    taken_in, work = np.full(n_genes, -1, np.int32), np.empty((3, len(slots)))
    starts, widths = edges.astype(np.uint64), (edges[1:] - edges[:-1]).astype(np.uint64)
    counter, row, half = np.uint64(seed) << np.uint64(40), 0, np.uint64(32)
    for proposal in range(len(slots)):
        filled = 0
        for stratum in range(slots.shape[1]):
            stratum_of[filled : filled + slots[proposal, stratum]] = stratum
            filled += slots[proposal, stratum]
        for _ in range(draws[proposal]):
            member = np.uint64(0)
            while member < size:
                counter += np.uint64(1)
                bits = _random_bits(counter)
                drawn = stratum_of[bits & np.uint64(SLOTS - 1)]
                place = starts[drawn] + (((bits >> half) * widths[drawn]) >> half)
                # The next draw overwrites a gene that was taken already, which spares a branch.
                places[row, member], strata[member] = place, drawn
                member += np.uint64(taken_in[place] != row)
                taken_in[place] = row
            _relative_chances(strata, odds, n_genes, work)
            mixture = 0.0
            for other in range(len(draws)):
                mixture += draws[other] * work[0, other]
            ratios[row] = 1 / mixture
            row += 1


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def hypergeometric_log_tails(
    overlaps: Ints, sizes: Ints, n_hits: int, n_genes: int, out: Floats
) -> None:
    """ln P(X ≥ overlap), summed away from the mode so that no term overflows."""
    for index in range(len(out)):
        size, overlap = sizes[index], overlaps[index]
        others, least = n_genes - size, max(0, n_hits + size - n_genes)
        if overlap <= least:
            out[index] = 0.0
            continue
        is_upper = overlap * n_genes > size * n_hits
        start = overlap if is_upper else overlap - 1
        first = _log_choose(size, start) + _log_choose(others, n_hits - start)
        first -= _log_choose(n_genes, n_hits)
        term, total, k = 1.0, 0.0, start
        while term > 1e-17 * total:
            total += term
            if is_upper:
                term *= (size - k) * (n_hits - k) / ((k + 1) * (others - n_hits + k + 1))
            else:
                term *= k * (others - n_hits + k) / ((size - k + 1) * (n_hits - k + 1))
            k += 1 if is_upper else -1
        tail = first + math.log(total)
        out[index] = tail if is_upper else math.log1p(-math.exp(tail))


@kernel
def wallenius_tails(
    overlaps: Ints, sizes: Ints, odds: Floats, n_hits: int, n_genes: int, out: Floats
) -> None:
    """P(X ≥ overlap) when the hits are drawn one by one, a set's genes at these odds."""
    for index in range(len(out)):
        size, overlap = sizes[index], overlaps[index]
        # The chance of each count so far below the overlap, and the part of it that moves up.
        counts, rising = np.zeros(overlap + 1), np.zeros(overlap + 1)
        counts[0], reached = 1.0, 0.0 if overlap else 1.0
        for drawn in range(n_hits if overlap else 0):
            for k in range(min(overlap, drawn + 1)):
                inside = odds[index] * (size - k)
                outside = max(n_genes - size - drawn + k, 0)
                rising[k + 1] = counts[k] * inside / (inside + outside) if counts[k] > 1e-290 else 0
            for k in range(min(overlap, drawn + 2)):
                counts[k] += rising[k] - rising[k + 1]
            reached += rising[overlap]
        out[index] = min(reached, 1.0)
