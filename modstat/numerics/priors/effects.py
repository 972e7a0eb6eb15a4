"""Adaptive shrinkage: a prior on the effects, as a mixture of normals about zero.

An estimate is its true effect plus its standard error times t. Since t is a normal whose precision
follows a gamma law, each gene's posterior is a mixture of normals too, over the prior's components
and a grid of precisions. See Stephens (2017), Biostatistics 18:275, and for the t likelihood Lu and
Stephens (2019), arXiv:1901.10679.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from modstat.arrays import Floats

# Zero gets this many extra genes, so that its share is as large as the data allow.
NULL_BIAS = 9
MAX_COMPONENTS = 80

# Enough for an error of about 1% in the furthest tail. Below 4 df, twice as many are taken.
_N_PRECISIONS = 12
# The grid of precisions ends where their density has fallen by e to this power. It reaches
# further down for a large t, as far as the second power: no study has an unchanged gene beyond.
_USUAL_FALL, _FURTHEST_FALL = 8, 20
# From here t is normal to within the grid's own error.
_NORMAL_DF = 1e5
_LARGEST_SQUARE = 1e30
_MAX_STEPS = 100
_GRADIENT_TOLERANCE = 1e-7
_PROBABILITY_TOLERANCE = 1e-6


def component_sds(effect: Floats, se: Floats) -> Floats:
    """Zero, then steps of √2 from a tenth of the least error to twice the largest effect."""
    least, excess = se.min() / 10, (np.square(effect) - np.square(se)).max()
    most = max(2 * np.sqrt(excess), least) if excess > 0 else 8 * least
    steps = np.ceil(2 * np.log2(most / least))
    return np.append(
        0, most * np.exp2(np.linspace(-steps / 2, 0, int(min(steps + 1, MAX_COMPONENTS))))
    )


def _gamma_range(shape: Floats, fall: float) -> tuple[Floats, Floats]:
    """The u on either side of 0 at which shape·(eᵘ − 1 − u) is `fall`, by Newton's method."""
    height = fall / shape
    ends = np.array([-height - np.sqrt(2 * height), np.log1p(height + np.sqrt(2 * height))])
    ends -= 1 - (ends + height) / np.expm1(ends)
    return ends[0], ends[1]


def _noise(t: Floats, df: Floats) -> tuple[Floats, Floats]:
    """t as a mixture of normals, by the trapezium rule: variances and weights, nodes × genes."""
    if (df >= _NORMAL_DF).all():
        return np.ones((1, len(t))), np.ones((1, len(t)))
    shape = np.minimum(df, _NORMAL_DF) / 2
    low, high = _gamma_range(shape, _USUAL_FALL)
    # Given no effect, the log precision lies lower by this much.
    shift = np.log1p(np.square(t) / (2 * shape))
    low = np.maximum(low - shift, _gamma_range(shape, _FURTHEST_FALL)[0])
    nodes = low + (high - low) * np.linspace(0, 1, _N_PRECISIONS * (1 + (df.min() < 4)))[:, None]
    precisions = np.exp(nodes)
    weights = np.exp(shape * (nodes + 1 - precisions))
    return 1 / precisions, weights / weights.sum(axis=0)


def likelihoods(sds: Floats, effect: Floats, se: Floats, df: Floats) -> Floats:
    """Components × genes, each gene's relative to its largest."""
    # Single precision is ample for the weights of a mixture, and twice as fast.
    spread, square = (
        np.minimum(np.square(part / se), _LARGEST_SQUARE).astype(np.float32)
        for part in (sds[:, None], effect)
    )
    total, precision, density = np.zeros((3, *spread.shape), np.float32)
    for variance, weight in zip(*np.array(_noise(effect / se, df), np.float32), strict=True):
        np.reciprocal(np.add(spread, variance, out=precision), out=precision)
        np.exp(np.multiply(precision, -square / 2, out=density), out=density)
        density *= np.sqrt(precision, out=precision)
        density *= weight
        total += density
    return np.divide(total, total.max(axis=0), dtype=np.float64)


def mixture_weights(likelihoods: Floats) -> Floats:
    """The π that maximises Σ ln(πᵀL) over genes, plus `NULL_BIAS` · ln π₀.

    Less n·Σπ, this is concave with π ≥ 0 as its only constraint. Each Newton step is then a
    non-negative least-squares problem (Kim, Carbonetto, Stephens and Anitescu 2020, JCGS 29:261).
    """
    from scipy.optimize import nnls

    size, n = len(likelihoods), likelihoods.shape[1] + NULL_BIAS
    pi = np.full(size, 1 / size)
    fitted, ratios = pi @ likelihoods, np.empty_like(likelihoods)
    for _ in range(_MAX_STEPS):
        inverse = 1 / fitted
        gradient = likelihoods @ inverse - n
        gradient[0] += NULL_BIAS / pi[0]
        if np.where(pi > 0, np.abs(gradient), gradient).max() < _GRADIENT_TOLERANCE * n:
            break
        np.multiply(likelihoods, inverse, out=ratios)
        hessian = ratios @ ratios.T
        hessian[0, 0] += NULL_BIAS / pi[0] ** 2
        # Neighbouring components are all but the same.
        hessian += np.diag(1e-10 * (hessian.diagonal() + 1))
        root = np.linalg.cholesky(hessian)
        target = root.T @ pi + np.linalg.solve(root, gradient)
        step = nnls(root.T, target, maxiter=30 * size)[0] - pi
        moved = step @ likelihoods
        change = np.append(moved * inverse, step[0] / pi[0])
        # Newton's parabola underrates the cost of taking away a gene's only component.
        length = min(1, 0.9 / max(-change.min(), 1e-300))
        for _ in range(_MAX_STEPS):
            logs = np.log1p(length * change)
            if logs[:-1].sum() + NULL_BIAS * logs[-1] >= length * n * step.sum() - 1e-12 * n:
                break
            length /= 2
        pi, fitted = pi + length * step, fitted + length * moved
    return pi / pi.sum()


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each gene's chance of no effect, and its normal components as components × genes."""

    at_zero: Floats
    weights: Floats
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, sds: Floats, pi: Floats, effect: Floats, se: Floats, df: Floats) -> "Posterior":
        """Under the prior with these `sds`, the first of them 0, and weights `pi`."""
        variances, shares = _noise(effect / se, df)
        noise, prior = variances * np.square(se), np.square(sds[pi > 0])[:, None, None]
        precision = 1 / (prior + noise)
        exponents = precision * (-np.square(effect) / 2)
        weights = np.exp(exponents - exponents.max(axis=(0, 1))) * np.sqrt(precision)
        weights *= shares
        weights *= pi[pi > 0, None, None]
        weights /= weights.sum(axis=(0, 1))
        kept = prior[1:] * precision[1:]
        parts = weights[1:], kept * effect, np.sqrt(kept * noise)
        return cls(weights[0].sum(axis=0), *(part.reshape(-1, len(effect)) for part in parts))

    def _expected(self, values: Floats) -> Floats:
        return np.einsum("cg,cg->g", self.weights, values)

    def mean_and_sd(self) -> tuple[Floats, Floats]:
        mean = self._expected(self.means)
        variance = self._expected(np.square(self.means - mean) + np.square(self.sds))
        return mean, np.sqrt(variance + self.at_zero * np.square(mean))

    def false_sign_rate(self, threshold: float) -> Floats:
        """The chance that the effect is not beyond `threshold` on the side of its estimate."""
        short = special.ndtr((threshold - np.abs(self.means)) / self.sds)
        return np.minimum(self.at_zero + self._expected(short), 1)

    def lower_bound(self, tail: float, sign: int) -> Floats:
        """The quantile of sign · effect that leaves `tail` below it."""
        means = sign * self.means
        negative = self._expected(special.ndtr(-means / self.sds))
        bounds = np.zeros(len(negative))
        genes = np.flatnonzero((negative > tail) | (negative + self.at_zero < tail))
        if len(genes):
            wanted = np.where(negative > tail, tail, tail - self.at_zero)[genes]
            parts = (part[:, genes] for part in (self.weights, means, self.sds))
            bounds[genes] = _normal_mixture_quantile(wanted, *parts)
        return bounds


def _normal_mixture_quantile(wanted: Floats, weights: Floats, means: Floats, sds: Floats) -> Floats:
    """Newton's method on the probit scale, where one normal is a line, inside a bracket."""
    mass = weights.sum(axis=0)
    weights, wanted = weights / mass, np.minimum(wanted / mass, 1 - 1e-15)
    z = special.ndtri(wanted)
    own = means + z * sds
    low, high, x = own.min(axis=0), own.max(axis=0), np.einsum("cg,cg->g", weights, own)
    found, genes = np.empty(len(x)), np.arange(len(x))
    for _ in range(_MAX_STEPS):
        scores = (x - means) / sds
        below = np.einsum("cg,cg->g", weights, special.ndtr(scores))
        density = np.einsum("cg,cg->g", weights, np.exp(-np.square(scores) / 2) / sds)
        low, high = np.where(below < wanted, x, low), np.where(below < wanted, high, x)
        probit = special.ndtri(below)
        step = x + (z - probit) * np.exp(-np.square(probit) / 2) / density
        is_inside, gap = (step >= low) & (step <= high), np.abs(below / wanted - 1)
        # A last step squares the error.
        is_open = gap > np.where(is_inside, np.sqrt(_PROBABILITY_TOLERANCE), _PROBABILITY_TOLERANCE)
        found[genes] = x = np.where(is_inside, step, np.where(is_open, (low + high) / 2, x))
        if not is_open.any():
            break
        if not is_open.all():
            genes = genes[is_open]
            wanted, z, x, low, high, weights, means, sds = (
                part[..., is_open] for part in (wanted, z, x, low, high, weights, means, sds)
            )
    return found


def s_values(lfsr: Floats) -> Floats:
    """The mean false sign rate of the genes that are at least as sure. Ties share a value."""
    rates, position, counts = np.unique(lfsr, return_inverse=True, return_counts=True)
    return (np.cumsum(rates * counts) / np.cumsum(counts))[position]
