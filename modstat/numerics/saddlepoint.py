"""Saddlepoint approximations to tails."""

import math

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.jit import kernel

# The tail of an estimate Σ aᵢeᵢ, when each error e is drawn from the gene's own residuals.
#
# The sum's cumulant generating function is K(s) = Σᵢ log meanⱼ exp(s aᵢeⱼ). At the s where K′(s) =
# z, its tail is the normal's beyond r* = w + log(v/w)/w, with w² = 2(sz − K) and v² = s²K″. That is
# the bootstrap without its draws (Davison and Hinkley 1988, Biometrika 75:417; Barndorff-Nielsen
# 1986, Biometrika 73:307).
#
# Like weights are pooled, and like residuals, so the cost grows with the samples and not with their
# square. Pooling keeps the variance: what it takes from the residuals comes back as normal noise.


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
    """Genes × bins: the sums of `values`, in equal bins of `places`, which run from 0 to 1."""
    bins, n_genes = (places * (n_bins - 1e-9)).astype(np.intp), places.shape[1]
    bins += np.arange(0, n_bins * n_genes, n_bins)
    sums = (np.bincount(bins.ravel(), part.ravel(), n_bins * n_genes) for part in values)
    return [part.reshape(-1, n_bins) for part in sums]


def resampled_z(z: Floats, weights: Floats, residuals: Floats) -> Floats:
    """Each z, or the normal deviate of its resampled tail if that is nearer to 0.

    `z` is Σ aᵢeᵢ over its standard deviation, and its sign picks the tail. `weights` (a) and
    `residuals` are samples × genes, each on any scale; the weights may be one column for all genes.
    A sample that is missing has weight 0 and a NaN residual.
    """
    observed = ~np.isnan(residuals)
    with np.errstate(all="ignore"):
        shares = observed / observed.sum(axis=0)
        errors = np.where(observed, residuals, 0)
        errors -= np.einsum("ig,ig->g", errors, shares)
        errors *= observed
        spread = np.sqrt(np.einsum("ig,ig,ig->g", errors, errors, shares))
        length = np.sign(z) * np.sqrt(np.einsum("ig,ig->g", weights, weights))
        genes = np.flatnonzero((spread * length * z > 0) & np.isfinite(spread * length * z))
        parts = errors / spread, shares, weights / length
        errors, shares, weights = (part.take(genes, axis=1) for part in parts)

        lowest = errors.min(axis=0)
        places = (errors - lowest) / (errors.max(axis=0) - lowest)
        chances, sums = _bin_sums(places, _RESIDUAL_BINS, shares, shares * errors)
        atoms = sums / np.maximum(chances, 1e-300)
        # A bin of weights becomes one weight, repeated, with the same Σa² and Σa³.
        places = (1 + weights / np.abs(weights).max(axis=0)) / 2
        squares = weights * weights
        squares, cubes = _bin_sums(places, _WEIGHT_BINS, squares, squares * weights)
        pooled = cubes / squares
        repeats = np.where(squares > 1e-20, squares / (pooled * pooled), 0)
    sizes, found = np.abs(z[genes]), np.array(z, dtype=np.float64)
    _solve(pooled, repeats, atoms, chances, sizes)
    found[genes] = np.copysign(sizes, z[genes])
    return found


# P(Σ aᵢuᵢ² ≥ q) for u uniform on the unit sphere. Each row of `spectra` is one ascending a.


_NEWTON_STEPS = 60
_CONVERGED = 1e-12
# Nearer to the mean than this, the saddlepoint formula is 0/0 and its limit takes over.
_CENTRAL = 1e-3


def beta_tail(spectra: Floats, observed: Floats) -> Floats:
    """By the beta law with the same range, mean and variance. NaN entries are left out."""
    count = np.count_nonzero(~np.isnan(spectra), axis=1)
    lowest = np.fmin.reduce(spectra, axis=1)
    width = spectra[:, -1] - lowest
    shares = (spectra - lowest[:, None]) / width[:, None]
    mean = np.nansum(shares, axis=1) / count
    variance = 2 * np.nansum(np.square(shares - mean[:, None]), axis=1) / (count * (count + 2))
    precision = mean * (1 - mean) / variance - 1
    left = np.clip((spectra[:, -1] - observed) / width, 0, 1)
    return special.betainc((1 - mean) * precision, mean * precision, left)


def _saddlepoints(weights: Floats) -> Floats:
    """The s that minimises −Σ ln(1 − s wᵢ), by Newton's method inside a bracket."""
    low, high = 1 / weights[:, 0], 1 / weights[:, -1]
    s = np.zeros(len(weights))
    for _ in range(_NEWTON_STEPS):
        terms = weights / (1 - s[:, None] * weights)
        slope, curvature = terms.sum(axis=1), np.einsum("ij,ij->i", terms, terms)
        if not (slope**2 > _CONVERGED**2 * curvature).any():
            break
        low, high = np.where(slope < 0, s, low), np.where(slope > 0, s, high)
        step = s - slope / curvature
        s = np.where((step >= low) & (step <= high), step, (low + high) / 2)
    return s


def saddlepoint_tail(spectra: Floats, observed: Floats) -> Floats:
    """As P(Σ (aᵢ − q) χ²ᵢ ≥ 0), by Barndorff-Nielsen's r* (Kuonen 1999, Biometrika 86:929)."""
    weights = (spectra - observed[:, None]) / spectra[:, -1:]
    # q lies within the range of a, which rounding must not undo.
    epsilon = np.finfo(np.float64).eps
    weights[:, 0], weights[:, -1] = (
        np.minimum(weights[:, 0], -epsilon),
        np.maximum(weights[:, -1], epsilon),
    )
    scaled = _saddlepoints(weights)[:, None] * weights
    sign = -np.sign(weights.sum(axis=1))
    root = sign * np.sqrt(np.maximum(np.log1p(-scaled).sum(axis=1), 0))
    wald = sign * np.sqrt(np.square(scaled / (1 - scaled)).sum(axis=1) / 2)
    skewness = np.sqrt(8) * (weights**3).sum(axis=1) / np.square(weights).sum(axis=1) ** 1.5
    shift = np.where(np.abs(root) < _CENTRAL, skewness / 6, np.log(wald / root) / root)
    return special.ndtr(-(root + shift))
