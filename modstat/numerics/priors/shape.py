"""A prior on the shape of each gene's covariance, as well as on its scale.

A gene's errors have covariance σ²V(θ), where θ is one number: the log ratio of two groups'
variances, or of the variance between and within subjects. θ is normal over the genes, and σ² has
limma's prior (d₀, s₀²), with ln s₀² linear in θ. If a gene has the residual sum of squares S(θ) on
d degrees of freedom, integrating σ² out leaves the log likelihood

    −½ ln|V| − ½ ln|XᵀV⁻¹X| + ln Γ((d + d₀)/2) − ln Γ(d₀/2)
        − (d/2) ln(d₀s₀²) − ((d + d₀)/2) ln(1 + S/(d₀s₀²)).

θ is summed out on a grid. A p-value averaged over the posterior of θ is uniform given the
residuals, and is limma's when all genes share θ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.jit import strict_kernel
from modstat.numerics.priors.estimators import (
    fit_moments,
    log_bias,
    log_spread,
    natural_spline_basis,
    per_distinct,
    spline_knots,
)
from modstat.numerics.ranks import quantiles

# More genes than this change the prior by less than its own uncertainty matters.
FITTED_GENES = 3_000
# Fewer than this per fitted number would fit their own noise.
_GENES_PER_PARAMETER = 6
FEWEST_GENES = 5 * _GENES_PER_PARAMETER
_WIDEST_STEP = 0.35
_MOST_NODES = 160
_DF_LIMITS = (0.2, 1e4)
_STEEPEST_SLOPE = 2.0
_LOG_LIKELIHOOD_TOLERANCE = 0.05
# Exponentials that underflow are many times slower.
_LEAST_LOG = -700.0


def shape_grid(low: float, high: float, df: float, other_df: float) -> Floats:
    """Even steps of θ, fine enough for the log ratio of two variances on these df.

    The trapezoid rule integrates a normal curve to 10⁻⁴ with steps of 1.5 SD.
    """
    step = min(_WIDEST_STEP, 1.5 * np.sqrt(2 / max(df, 1) + 2 / max(other_df, 1)))
    return np.linspace(low, high, min(int(np.ceil((high - low) / step)) + 1, _MOST_NODES))


def narrowest(grid: Floats) -> float:
    """The least SD at which a normal curve still moves smoothly along the grid."""
    return float(grid[1] - grid[0]) / 2.5


class Profile(NamedTuple):
    """Each gene's generalised least squares at each θ of the grid."""

    # Genes × grid: the residual sum of squares under V(θ).
    squares: Floats
    # ln|V| + ln|XᵀV⁻¹X|, up to a constant per gene. Genes × grid, or one row for all.
    log_determinants: Floats
    # Per gene.
    df: Floats

    def take(self, genes: np.ndarray | slice) -> "Profile":
        shared = self.log_determinants.ndim == 1
        determinants = self.log_determinants if shared else self.log_determinants[genes]
        return Profile(self.squares[genes], determinants, self.df[genes])


class ShapePosterior(NamedTuple):
    """Genes × grid: the probability of each θ, and the moderated σ² there; per gene, its df."""

    weights: Floats
    variances: Floats
    df: Floats


@strict_kernel
def _below_peaks(logs: Floats, peaks: Floats) -> None:
    """Take each row's peak off it. NumPy is slow along rows this short."""
    for row in range(len(logs)):
        peak = logs[row, 0]
        for node in range(logs.shape[1]):
            peak = logs[row, node] if logs[row, node] > peak else peak
        peaks[row] = peak
        for node in range(logs.shape[1]):
            below = logs[row, node] - peak
            logs[row, node] = _LEAST_LOG if below < _LEAST_LOG else below


def normalise(logs: Floats) -> Floats:
    """Turn each row of logs into probabilities, in place. Returns the logs of the rows' totals."""
    _below_peaks(logs, peak := np.empty(len(logs)))
    np.exp(logs, out=logs)
    totals = np.einsum("gk->g", logs)
    logs *= (1 / totals)[:, None]
    return peak + np.log(totals)


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """θ ~ N(`centre`, `spread`²) on the `grid`, and ln s₀² = `log_variance` + `slope` θ.

    `centre` and `log_variance` are the coefficients of a spline with `knots`, or else one number.
    """

    grid: Floats
    df: float
    spread: float
    slope: float
    centre: Floats
    log_variance: Floats
    knots: Floats | None = None

    @classmethod
    def flat(cls, grid: Floats) -> "ShapePrior":
        """Borrows nothing between genes. For two groups this is the Behrens–Fisher test."""
        return cls(grid, 0.0, np.inf, 0.0, np.zeros(1), np.zeros(1))

    def basis(self, covariate: Floats | None) -> Floats:
        if self.knots is None or covariate is None:
            return np.ones((1, 1))
        return natural_spline_basis(covariate, self.knots)

    def log_density(self, basis: Floats) -> Floats:
        """Of θ, up to a constant per gene."""
        return -0.5 * np.square((self.grid - (basis @ self.centre)[:, None]) / self.spread)

    def variances(self, basis: Floats) -> Floats:
        """s₀² at each θ."""
        return np.outer(np.exp(basis @ self.log_variance), np.exp(self.slope * self.grid))

    def posterior(
        self, profile: Profile, covariate: Floats | None = None, trust: Floats | float = 1.0
    ) -> ShapePosterior:
        """Of any genes, so it can be taken block by block. `trust` scales a gene's d₀."""
        basis, prior_df = self.basis(covariate), self.df * np.reshape(trust, (-1, 1))
        df = profile.df[:, None] + prior_df
        with np.errstate(all="ignore"):
            variances = profile.squares + prior_df * self.variances(basis)
            variances /= df
            weights = np.log(variances)
            weights *= -df / 2
            tilt = prior_df / 2 * self.slope * self.grid
            weights += self.log_density(basis) + tilt - profile.log_determinants / 2
            normalise(weights)
        return ShapePosterior(weights, variances, df[:, 0])

    def typical(self, covariate: Floats | None = None) -> tuple[float, float]:
        """The mean and SD of θ over the genes, within the grid."""
        weights = self.log_density(self.basis(covariate))
        normalise(weights)
        shares = np.nanmean(weights, axis=0)
        mean = shares @ self.grid
        return float(mean), float(np.sqrt(shares @ np.square(self.grid - mean)))


def _with_parameters(prior: ShapePrior, parameters: Floats) -> ShapePrior:
    """In 1/d₀ and spread² the likelihood stays regular as the genes become alike."""
    inverse_df, variance, slope = parameters[:3]
    centre, log_variance = parameters[3:].reshape(2, -1)
    return ShapePrior(
        prior.grid, 1 / inverse_df, np.sqrt(variance), slope, centre, log_variance, prior.knots
    )


def _log_likelihood(prior: ShapePrior, profile: Profile, basis: Floats) -> tuple[float, Floats]:
    """The total, and each gene's derivatives by the parameters (parameters × genes)."""
    grid, half, prior_half = prior.grid, profile.df / 2, prior.df / 2
    ratios = profile.squares / (prior.df * prior.variances(basis))
    ratios += 1
    penalties = np.log(ratios)
    density = prior.log_density(basis)
    weights = penalties * -(half + prior_half)[:, None]
    weights -= np.outer(half, prior.slope * grid)
    weights += density - profile.log_determinants / 2
    logs = normalise(weights) - normalise(density)
    logs += per_distinct(special.gammaln, half + prior_half) - special.gammaln(prior_half)
    logs -= half * (np.log(prior.df) + basis @ prior.log_variance)

    powers = np.vander(grid, 3, increasing=True)
    moments = weights @ powers
    _, shift, square_shift = (moments - density @ powers).T
    # The derivative by ln s₀² at each θ is d₀/2 − ((d + d₀)/2)/(1 + S/(d₀s₀²)).
    shrunk = np.divide(weights, ratios, out=ratios) @ powers[:, :2]
    by_scale, by_slope = prior_half * moments.T[:2] - (half + prior_half) * shrunk.T
    by_df = per_distinct(special.digamma, half + prior_half) - special.digamma(prior_half)
    by_df = (by_df - np.einsum("gk,gk->g", weights, penalties)) / 2 + by_scale / prior.df
    variance = prior.spread**2
    by_variance = (square_shift - 2 * (basis @ prior.centre) * shift) / (2 * variance**2)
    scores = [-(prior.df**2) * by_df, by_variance, by_slope]
    return logs.sum(), np.vstack([*scores, basis.T * shift / variance, basis.T * by_scale])


def _maximise(start: ShapePrior, profile: Profile, basis: Floats) -> ShapePrior:
    """Scoring on the genes' own derivatives (Berndt, Hall, Hall and Hausman 1974), in a box."""
    grid, free = start.grid, np.full(2 * len(start.centre), np.inf)
    low = np.r_[1 / _DF_LIMITS[1], narrowest(grid) ** 2, -_STEEPEST_SLOPE, -free]
    high = np.r_[1 / _DF_LIMITS[0], np.ptp(grid) ** 2, _STEEPEST_SLOPE, free]
    here = np.r_[1 / start.df, start.spread**2, start.slope, start.centre, start.log_variance]
    here = np.clip(here, low, high)
    best, scores = _log_likelihood(_with_parameters(start, here), profile, basis)
    for _ in range(100):
        gradient, information = scores.sum(axis=1), scores @ scores.T
        # Levenberg's damping, for the numbers that the genes say nothing about.
        information += np.diag(0.1 + 1e-9 * information.diagonal())
        moving = np.ones(len(here), dtype=bool)
        for _ in range(len(here)):
            step = np.zeros(len(here))
            step[moving] = np.linalg.solve(information[moving][:, moving], gradient[moving])
            if not (held := (here == low) & (step < 0) | (here == high) & (step > 0)).any():
                break
            moving &= ~held
        if gradient @ step < _LOG_LIKELIHOOD_TOLERANCE:
            break
        for _ in range(12):
            there = np.clip(here + step, low, high)
            value, new_scores = _log_likelihood(_with_parameters(start, there), profile, basis)
            if value > best + 0.1 * max(gradient @ (there - here), 0):
                break
            step /= 2.5
        else:
            break
        here, best, scores = there, value, new_scores
    return _with_parameters(start, here)


def evenly_ranked(key: Floats, count: int = FITTED_GENES) -> np.ndarray:
    """At most `count` genes, evenly spread over the finite `key`, whatever the genes' order."""
    order = np.argsort(key)[: np.count_nonzero(key < np.inf)]
    if len(order) <= count:
        return order
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)]


def fit_shape_prior(grid: Floats, profile: Profile, covariate: Floats | None = None) -> ShapePrior:
    """Maximise the marginal likelihood. Too few genes give the flat prior.

    With a `covariate`, such as mean expression, both s₀² and the centre of θ follow a trend in it.
    """
    with np.errstate(all="ignore"):
        key = profile.squares[:, len(grid) // 2] / profile.df
        usable = (key > 0) & (True if covariate is None else np.isfinite(covariate))
        genes = evenly_ranked(np.where(usable, key, np.nan))
        if len(genes) < FEWEST_GENES:
            return ShapePrior.flat(grid)
        profile, start = profile.take(genes), ShapePrior.flat(grid)
        if covariate is not None:
            covariate = covariate[genes]
            knots = spline_knots(covariate)
            if len(knots) > 1 and len(genes) >= (3 + 2 * len(knots)) * _GENES_PER_PARAMETER:
                start = replace(start, knots=knots)
        basis = start.basis(covariate)

        # Start from limma's prior at the θ that suits all genes best.
        deviances = profile.df[:, None] * np.log(profile.squares) + profile.log_determinants
        node = np.nanargmin(deviances.sum(axis=0))
        along = None if start.knots is None else covariate
        limma = fit_moments(profile.squares[:, node] / profile.df, profile.df, along)
        start = replace(
            start,
            df=float(limma.df),
            spread=0.5,
            centre=grid[node] * np.eye(basis.shape[1])[0],
            log_variance=np.linalg.lstsq(basis, np.log(np.ravel(limma.variance)))[0],
        )
        return _maximise(start, profile, basis)


# The shape prior for two groups: θ is the log of the first one's variance over the second's.


# A sample with more leverage than this leaves has no residual to speak of.
LEAST_DF = 0.05
# How far the grid reaches from the typical θ: to SDs 20 times apart.
_REACH = 6.0
# Few genes get a flat prior, under which the grid has to hold the whole likelihood of each.
_FLAT_REACH = 14.0


class RatioMoments(NamedTuple):
    """The mean and variance of the genes' true θ, with their standard errors."""

    centre: float
    variance: float
    centre_se: float
    variance_se: float


@dataclass(frozen=True, eq=False)
class GroupSquares:
    """Genes × 2: sums of squares, as independent χ² times the groups' variances, and their df."""

    squares: Floats
    df: Floats

    @cached_property
    def _log_ratios(self) -> tuple[Floats, Floats, Floats]:
        """Of the genes that have one, with the df of the first group and of the second."""
        usable = np.logical_and(*((self.squares > 0) & (self.df > LEAST_DF)).T)
        first, second, first_df, second_df = (p[usable] for p in (*self.squares.T, *self.df.T))
        return np.log(first / first_df) - np.log(second / second_df), first_df, second_df

    def moments(self) -> RatioMoments | None:
        """From the log ratios, less their sampling variance. `None` if too few genes have one."""
        logs, *df = self._log_ratios
        if len(logs) < FEWEST_GENES:
            return None
        logs = logs + (per_distinct(log_bias, df[0]) - per_distinct(log_bias, df[1]))
        excess = np.square(logs - logs.mean()) - sum(per_distinct(log_spread, d) for d in df)
        root = np.sqrt(len(logs))
        return RatioMoments(logs.mean(), excess.mean(), logs.std() / root, excess.std() / root)

    def grid(self) -> Floats:
        logs, *df = self._log_ratios
        if len(logs) < FEWEST_GENES:
            logs = logs if len(logs) else np.zeros(1)
            low, high = logs.min() - _FLAT_REACH, logs.max() + _FLAT_REACH
        else:
            low, high = quantiles(logs, 0.5) + np.array([-_REACH, _REACH])
        return shape_grid(low, high, *(part.max(initial=1) for part in df))

    def ratio_prior(self) -> ShapePrior:
        """A prior that borrows only the ratio of the variances from other genes, not their size."""
        grid, found = self.grid(), self.moments()
        if found is None:
            return ShapePrior.flat(grid)
        spread = max(np.sqrt(max(found.variance, 0) + found.centre_se**2), narrowest(grid))
        # A gene's log likelihood has a slope below its df, so no posterior reaches further.
        reach = 7 * spread + np.nanmax(self.df) * spread**2
        prior = ShapePrior.flat(grid[np.abs(grid - found.centre) <= reach])
        return replace(prior, centre=np.array([found.centre]), spread=spread)

    def profile(self, grid: Floats, leaks: tuple[float, float] = (0, 0)) -> Profile:
        """A share `leaks` of each sum is the other group's noise."""
        own = np.array([[1 - leaks[0]], [leaks[1]]])
        scales = own * np.exp(grid) + (1 - own)
        total_df = np.einsum("gk->g", self.df)
        return Profile(self.squares @ (1 / scales), self.df @ np.log(scales), total_df)
