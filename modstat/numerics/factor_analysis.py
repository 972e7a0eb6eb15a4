"""Factor analysis of residuals: how many factors, how they lie along the design, and the cost.

Genes are scaled to unit noise, and the "eigenvalues" are those of the samples' mean products in
the residual space, largest first.
"""

import numpy as np
from scipy import special

from modstat.arrays import Floats

MAX_FACTORS = 50
# In units of the edge of pure noise: a factor below the first moves no z-score by over 5%, and one
# above the second is always worth fitting (Gavish and Donoho's threshold for many genes).
_NEGLIGIBLE, _WORTH_FITTING = 1.1, 2.0
# Independent noise passes this many units of Davidson and Szarek's bound in under 1% of studies.
_DEVIATIONS = 3.1
# γ for one effect. It takes this much to ignore a third of the genes that all rise by 4 standard
# errors (benchmarks/simulations/hidden.py), and thousands of genes make up for the lost efficiency.
_POWER = 2.0
_EFFICIENCY = (1 + 2 * _POWER) ** 1.5 / (1 + _POWER) ** 3
_MAX_STEPS, _SETTLED = 50, 1e-3
# Beside the factors, the directions that can take their place when a sample is held out.
_RUNNERS_UP = 10
_CHUNK = 256
# The chance that a null comparison is wider than `widest_null` allows.
_WIDER = 0.001


def noise_edge(size: int, n_genes: int) -> float:
    """The largest of `size` eigenvalues of independent noise, as a multiple of their mean."""
    return float((1 + (np.sqrt(size) + _DEVIATIONS) / np.sqrt(n_genes)) ** 2)


def count_factors(eigenvalues: Floats, n_genes: int) -> int:
    """How many eigenvalues stand clear of the bulk, which the median one places.

    Real noise spreads wider than independent noise, so the bulk's lower end shows its width: on
    the log scale, a factor stands twice as far above the median as that end is below it.
    """
    size = min(len(eigenvalues), n_genes)
    values, longer = eigenvalues[:size], max(len(eigenvalues), n_genes)
    edge = noise_edge(size, longer)
    median = np.median(values)
    reach = median / max(values[-1], median / (_WORTH_FITTING * edge))
    fence = median * np.clip(reach**2, _NEGLIGIBLE * edge, _WORTH_FITTING * edge)
    return min(int(np.count_nonzero(values > fence)), (size - 1) // 2, MAX_FACTORS)


def _signal_inverse(products: Floats, noise: Floats, count: float) -> Floats:
    """(products − count × noise)⁻¹, where no signal is taken to be below its own sampling error."""
    values, vectors = np.linalg.eigh(products - count * noise)
    return (vectors / np.maximum(values, 2 * np.sqrt(count))) @ vectors.T


def regress_on_loadings(
    effects: Floats, loadings: Floats, noise: Floats, shared: Floats, robust: bool
) -> tuple[Floats, float]:
    """A in effects = loadings·Aᵀ + error, for most genes, when the loadings are noisy too.

    With it comes the variance of those genes' errors, over what noise alone would give.

    `effects` is genes × m and `loadings` genes × k. `noise` is the covariance of a loading's
    error, and `shared` that with the effects' errors. A gene's weight is its error's normal
    density to the power γ (Fujisawa and Eguchi 2008), so that changed genes move neither A nor
    the scale, even if they are many. By Stein's lemma, those weights shrink what the noise adds
    to the products by 1 + γ.
    """
    size, weights, power = effects.shape[1], np.ones(len(effects)), 0.0
    slopes, scale = np.zeros((size, loadings.shape[1])), 1.0
    for step in range(_MAX_STEPS):
        weighted, count = loadings.T * weights, weights.sum() / (1 + power)
        before, scale_before = slopes, scale
        inverse = _signal_inverse(weighted @ loadings, noise, count)
        slopes = ((weighted @ effects).T - count * shared) @ inverse
        # Under the errors' covariance I + AAᵀ, which Woodbury's identity inverts.
        errors = effects - loadings @ slopes.T
        along = errors @ slopes
        inner = np.linalg.inv(np.eye(slopes.shape[1]) + slopes.T @ slopes)
        distances = np.einsum("gm,gm->g", errors, errors)
        distances -= np.einsum("gk,gk->g", along @ inner, along)
        if robust and not step:
            scale = float(np.median(distances)) / size
        else:
            scale = float(weights @ distances) / (size * count)
            moved = np.abs(slopes - before).max(initial=0)
            if not robust or max(moved, abs(scale / scale_before - 1) / 10) < _SETTLED:
                break
        power = _POWER / size
        weights = np.exp(-power / 2 * distances / max(scale, 1))
    return slopes, scale


def bulk_variance(z: Floats) -> float:
    """The variance of most genes' z-scores: `regress_on_loadings`, on no factor."""
    nothing = np.empty((len(z), 0))
    return regress_on_loadings(z[:, None], nothing, nothing[:0], nothing[:1], robust=True)[1]


def widest_null(eigenvalues: Floats, n_genes: int, chance: float = _WIDER) -> float:
    """How far chance can raise the variance of a comparison's z-scores, given the d noise values.

    Correlated genes count as ν independent ones, so that variance follows χ²ᵥ/ν (Efron 2007,
    JASA 102:93). The eigenvalues show ν: as Wishart's, their relative variance is (d + 1)/ν.
    What independent genes would give is no error of a test, and is taken off.
    """
    share = np.var(eigenvalues / eigenvalues.mean(), ddof=1) / (len(eigenvalues) + 1) - 1 / n_genes
    return float(special.chdtri(1 / share, chance) * share) if share > 0 else 1.0


def slope_errors(loadings: Floats, used: Floats, noise: Floats, robust: bool) -> Floats:
    """The variance that the error of A, from the `used` loadings, adds to each gene's z-score."""
    products = used.T @ used
    inverse = _signal_inverse(products, noise, len(used))
    covariance = inverse @ products @ inverse
    added = np.vecdot(loadings @ covariance, loadings) - np.sum(covariance * noise)
    return np.maximum(added, 0) / (_EFFICIENCY if robust else 1)


def _held_out(diagonals: Floats, directions: Floats, k: int) -> tuple[Floats, Floats]:
    """Per row: the k largest eigenvalues without that direction, and their products with it."""
    pulls = diagonals * directions
    own = np.vecdot(pulls, directions)
    pulls -= own[:, None] / 2 * directions
    rest = -pulls[:, :, None] * directions[:, None]
    rest = rest + rest.transpose(0, 2, 1) + diagonals[:, None] * np.eye(diagonals.shape[1])
    values, vectors = np.linalg.eigh(rest)
    return values[:, -k:], np.einsum("sdk,sd->sk", vectors[:, :, -k:], pulls)


def held_out_excess(eigenvalues: Floats, vectors: Floats, k: int) -> Floats:
    """For each sample, how much more noise is left in it than the fit would claim.

    Factors fitted to the residuals take up their largest chance variation, but none of that in a
    contrast (Abrahamsen and Hansen 2011). So each sample in turn plays the contrast: k factors
    come from the others and predict it, and its error is set against their residual variance.
    `vectors` is samples × eigenvalues.
    """
    lengths = np.linalg.norm(vectors, axis=1)
    free = np.flatnonzero(lengths > 1e-6)
    directions, top = vectors[free] / lengths[free, None], 2 * k + _RUNNERS_UP
    own = np.square(directions) @ eigenvalues
    # All later eigenvectors act as one (Rayleigh–Ritz).
    shares = np.square(directions[:, top:])
    tail = shares.sum(axis=1)
    lumped = shares @ eigenvalues[top:] / np.maximum(tail, np.finfo(np.float64).tiny)
    diagonals = np.column_stack([np.tile(eigenvalues[:top], (len(free), 1)), lumped])
    directions = np.column_stack([directions[:, :top], np.sqrt(tail)])
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(free), _CHUNK)]
    parts = [_held_out(diagonals[chunk], directions[chunk], k) for chunk in chunks]
    taken, products = map(np.vstack, zip(*parts, strict=True))
    claimed = (eigenvalues.sum() - own - taken.sum(axis=1)) / (len(eigenvalues) - 1 - k)
    slopes = products / np.maximum(taken - claimed[:, None], 1e-3 * taken)
    errors = own - np.vecdot(slopes, 2 * products - slopes * taken)
    ratios = errors / (1 + np.vecdot(slopes, slopes)) / claimed
    excess = np.full(len(vectors), ratios.mean())
    excess[free] = ratios
    return excess
