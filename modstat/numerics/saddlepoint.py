"""The tail of an estimate Σ aᵢeᵢ, when each error e is drawn from the gene's own residuals.

The sum's cumulant generating function is K(s) = Σᵢ log meanⱼ exp(s aᵢeⱼ). At the s where K′(s) = z,
its tail is the normal's beyond r* = w + log(v/w)/w, with w² = 2(sz − K) and v² = s²K″. That is the
bootstrap without its draws (Davison and Hinkley 1988, Biometrika 75:417; Barndorff-Nielsen 1986,
Biometrika 73:307).

Like weights are pooled, and like residuals, so the cost grows with the samples and not with their
square. Pooling keeps the variance: what it takes from the residuals comes back as normal noise.
"""

import math

import numpy as np

from modstat.arrays import Floats
from modstat.jit import kernel

_WEIGHT_BINS, _RESIDUAL_BINS = 8, 24
_MAX_STEPS = 60
# Of K′ − z, in standard deviations.
_TOLERANCE = 1e-6


@kernel
def _solve(weights: Floats, repeats: Floats, atoms: Floats, chances: Floats, z: Floats) -> None:
    """Lower each z > 0 to r*. Rows are genes; the sum has mean 0 and variance 1."""
    for g in range(len(z)):
        noise = 1.0
        for j in range(atoms.shape[1]):
            noise -= chances[g, j] * atoms[g, j] * atoms[g, j]
        s, low, high = z[g], 0.0, math.inf
        for _ in range(_MAX_STEPS):
            k, slope, bend = noise * s * s / 2, noise * s, noise
            for i in range(weights.shape[1]):
                if repeats[g, i] > 0:
                    a, total, first, second = weights[g, i], 0.0, 0.0, 0.0
                    for j in range(atoms.shape[1]):
                        if chances[g, j] > 0:
                            x = a * atoms[g, j]
                            tilted = chances[g, j] * math.exp(s * x)
                            total += tilted
                            first += tilted * x
                            second += tilted * x * x
                    first /= total
                    k += repeats[g, i] * math.log(total)
                    slope += repeats[g, i] * first
                    bend += repeats[g, i] * (second / total - first * first)
            square, gap = 2 * (s * z[g] - k), z[g] - slope
            # Any s bounds w from below, so a tail no heavier than the normal's shows at once.
            if square >= z[g] * z[g]:
                break
            if gap * gap < _TOLERANCE * _TOLERANCE * bend:
                w, v = math.sqrt(square), s * math.sqrt(bend)
                # Near the end of the sum's range v falls to 0, and the correction fails.
                r = w + math.log(v / w) / w if v > w else w
                z[g] = r if r < z[g] else z[g]
                break
            if gap > 0:
                low = s
            else:
                high = s
            s += gap / bend
            if not (low < s and s < high):
                s = (low + high) / 2 if high < math.inf else 2 * low


def _bin_sums(places: Floats, n_bins: int, *values: Floats) -> list[np.ndarray]:
    """Each row's sums of `values`, in equal bins of `places`, which run from 0 to 1."""
    bins = (places * (n_bins - 1e-9)).astype(np.intp)
    bins += n_bins * np.arange(len(places))[:, None]
    sums = (np.bincount(bins.ravel(), part.ravel(), n_bins * len(places)) for part in values)
    return [part.reshape(-1, n_bins) for part in sums]


def resampled_z(z: Floats, weights: Floats, residuals: Floats) -> Floats:
    """Each z, or the normal deviate of its resampled tail if that is nearer to 0.

    `z` is Σ aᵢeᵢ over its standard deviation, and its sign picks the tail. `weights` (a) and
    `residuals` are genes × samples, each on any scale; the weights may be one row for all genes.
    A sample that is missing has weight 0 and a NaN residual.
    """
    observed = ~np.isnan(residuals)
    with np.errstate(all="ignore"):
        shares = observed / observed.sum(axis=1, keepdims=True)
        errors = np.where(observed, residuals, 0)
        errors -= np.einsum("gi,gi->g", errors, shares)[:, None]
        errors *= observed
        spread = np.sqrt(np.einsum("gi,gi,gi->g", errors, errors, shares))
        weights = np.sign(z)[:, None] * weights
        length = np.sqrt(np.einsum("gi,gi->g", weights, weights))
        genes = np.flatnonzero((spread * length * np.abs(z) > 0) & np.isfinite(spread * length * z))
        errors, shares = errors[genes] / spread[genes, None], shares[genes]
        weights = weights[genes] / length[genes, None]

        lowest = errors.min(axis=1, keepdims=True)
        places = (errors - lowest) / (errors.max(axis=1, keepdims=True) - lowest)
        chances, sums = _bin_sums(places, _RESIDUAL_BINS, shares, shares * errors)
        atoms = np.where(chances > 0, sums / chances, 0)
        # A bin of weights becomes one weight, repeated, with the same Σa² and Σa³.
        places = (1 + weights / np.abs(weights).max(axis=1, keepdims=True)) / 2
        squares = weights * weights
        squares, cubes = _bin_sums(places, _WEIGHT_BINS, squares, squares * weights)
        pooled = cubes / squares
        repeats = np.where(squares > 1e-20, squares / (pooled * pooled), 0)
    sizes, found = np.abs(z[genes]), np.array(z, dtype=np.float64)
    _solve(pooled, repeats, atoms, chances, sizes)
    found[genes] = np.copysign(sizes, z[genes])
    return found
