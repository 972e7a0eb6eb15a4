"""Estimating the variance prior from all genes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.numerics.lowess import adaptive_span, interpolate, lowess, weighted_lowess
from modstat.numerics.multiplicity import adjust_p_values
from modstat.numerics.priors.variance import Prior
from modstat.numerics.ranks import ascending_order, average_ranks, quantiles
from modstat.numerics.tails import f_log_p_value, f_p_value, f_upper_quantile

# The prior by matching the moments of log variances (Smyth 2004), with an optional trend.


def _distinct(df: Floats) -> tuple[Floats, Ints]:
    """The distinct values, and each one's position among them."""
    if df.size and df.min() == df.max():
        return df.ravel()[:1], np.zeros(df.shape, np.intp)
    return np.unique(df, return_inverse=True)


def per_distinct(function: Callable[[Floats], Floats], df: Floats | float) -> Floats:
    """A costly function of degrees of freedom, which take few values."""
    if not np.ndim(df):
        return function(np.array([df]))[0]
    distinct, position = _distinct(np.asarray(df))
    return function(distinct)[position]


def log_bias(df: Floats) -> Floats:
    """−E ln(χ²/df): how far a log variance falls short on average."""
    return np.log(df / 2) - special.digamma(df / 2)


def log_spread(df: Floats) -> Floats:
    """Var ln χ²: the trigamma function at df/2."""
    return special.zeta(2, df / 2)


def df_with_log_spread(spread: float) -> float:
    """Invert `log_spread` by Newton's method on its reciprocal, which is nearly straight."""
    half = 0.5 + 1 / spread
    for _ in range(100):
        current = special.zeta(2, half)
        step = current * (1 - current / spread) / (2 * special.zeta(3, half))
        half -= step
        if abs(step) < 1e-13 * half:
            break
    return float(2 * half)


def natural_spline_basis(x: Floats, knots: Floats) -> Floats:
    """Truncated cubics, combined so as to be linear beyond the end knots."""
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    slopes = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones_like(x), x, slopes[:-1] - slopes[-1]]).T


def spline_knots(covariate: Floats) -> Floats:
    dimension = 1 + sum(len(covariate) >= enough for enough in (3, 6, 30))
    dimension = min(dimension, len(np.unique(covariate)))
    return np.unique(quantiles(covariate, np.linspace(0, 1, dimension)))


def fit_moments(
    variances: Floats,
    df: Floats | float,
    covariate: Floats | None = None,
    at: Floats | None = None,
) -> Prior:
    """Fit to positive variances. A trend in `covariate` is reported at the values `at`."""
    floored = variances
    if variances.min() < 2e-5 * variances.mean():  # The median is at most twice the mean.
        floored = np.maximum(variances, 1e-5 * quantiles(variances, 0.5))
    logs = np.log(floored) + per_distinct(log_bias, df)
    if covariate is None:
        centre = logs.mean()
        residuals, dimension = logs - centre, 1
    else:
        knots = spline_knots(covariate)
        basis = natural_spline_basis(covariate, knots)
        coefficients, _, rank, _ = np.linalg.lstsq(basis, logs)
        residuals, dimension = logs - basis @ coefficients, int(rank)
        centre = (basis if at is None else natural_spline_basis(at, knots)) @ coefficients
    excess = (
        np.square(residuals).sum() / (len(logs) - dimension) - per_distinct(log_spread, df).mean()
    )
    if excess <= 0:
        return Prior(np.inf, floored.mean() if covariate is None else np.exp(centre))
    prior_df = df_with_log_spread(excess)
    return Prior(prior_df, np.exp(centre - log_bias(np.asarray(prior_df))))


# The prior by maximum likelihood, for genes whose df differ (Chen et al. 2025).


def _log_centre(logs: Floats, precision: Floats, covariate: Floats | None) -> Floats | float:
    if covariate is None:
        return float(np.average(logs, weights=precision))
    span = adaptive_span(len(logs), small=500)
    if not np.ptp(precision):
        return lowess(covariate, logs, span, robustness_passes=0)
    relative = np.clip(precision / quantiles(precision, 0.75), 1e-8, 100)
    return weighted_lowess(covariate, logs, relative, span)


def _maximise(
    variances: Floats, df: Floats, covariate: Floats | None, weights: Floats
) -> tuple[float, Floats | float]:
    from scipy.optimize import minimize_scalar

    floored = np.maximum(variances, 1e-12 * quantiles(variances[weights > 0], 0.5))
    distinct, position = _distinct(df)
    logs = np.log(floored) + log_bias(distinct)[position]
    centre = _log_centre(logs, weights / log_spread(distinct)[position], covariate)
    half, distinct_halves = df / 2, distinct / 2
    scaled, weighted_halves = half * floored * np.exp(-centre), weights * half
    distinct_weights = np.bincount(position, weights)

    def deviance(share: float) -> float:
        prior_half = share / (1 - share)
        # ln(d₀/2 · s₀²) less the centre.
        shift = special.digamma(prior_half)
        gammas = special.gammaln(distinct_halves + prior_half) - special.gammaln(prior_half)
        penalties = np.log1p(scaled * np.exp(-shift))
        penalty = np.einsum("g,g", weighted_halves, penalties)
        penalty += prior_half * np.einsum("g,g", weights, penalties)
        gain = np.sum(distinct_weights * (gammas - distinct_halves * shift))
        return 2 * (penalty - gain)

    # limma's search, to the step: d₀ lies between 2 and 9,998.
    share = minimize_scalar(
        deviance, bounds=(0.5, 0.9998), method="bounded", options={"xatol": 2**-13}
    ).x
    prior_df = float(2 * share / (1 - share))
    return prior_df, np.exp(centre - log_bias(np.asarray(prior_df)))


def fit_likelihood(variances: Floats, df: Floats, covariate: Floats | None, robust: bool) -> Prior:
    """Fit to positive variances. Genes with no df only mark out the range of the trend."""
    weights = (df > 0).astype(np.float64)
    variances, df = np.where(df > 0, variances, 0), np.where(df > 0, df, 1)
    prior_df, scale = _maximise(variances, df, covariate, weights)
    if not robust:
        return Prior(prior_df, scale)
    ratios = variances / scale
    tails = f_p_value(ratios, df, prior_df)
    trust = adjust_p_values(2 * np.minimum(tails, 1 - tails))
    trust[trust > 0.3] = 1
    if (trust == 1).all():
        return Prior(prior_df, scale)
    # The floor leaves something to fit if every gene looks like an outlier.
    prior_df, scale = _maximise(variances, df, covariate, np.maximum(trust, 1e-100))
    return Prior(outlier_adjusted_df(ratios, df, tails, prior_df), scale)


# The prior from Winsorised moments, with less shrinkage for outliers (Phipson et al. 2016).


_CLIPPED_TAILS = np.array([0.05, 0.10])
_FEWEST_TO_CLIP = 10


@cache
def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(128)
    return (nodes + 1) / 2, weights / 2


def _clipped_log_f_moments(df1: float, df2: float) -> tuple[float, float]:
    """The mean and variance of ln F, clipped at its own quantiles."""
    limits = f_upper_quantile(np.array([1 - _CLIPPED_TAILS[0], _CLIPPED_TAILS[1]]), df1, df2)
    low, high = limits / (1 + limits)
    nodes, weights = _quadrature()
    share = low + (high - low) * nodes
    f = share / (1 - share)
    decay = df1 * f / 2 if np.isinf(df2) else (df1 + df2) / 2 * np.log1p(df1 * f / df2)
    log_density = (df1 / 2 - 1) * np.log(f) - decay - 2 * np.log1p(-share)
    # The mass between the limits is known, so the density needs no constant.
    mass = weights * np.exp(log_density - log_density.max())
    mass = np.append(mass / mass.sum() * (1 - _CLIPPED_TAILS.sum()), _CLIPPED_TAILS)
    logs = np.log(np.append(f, limits))
    mean = float(mass @ logs)
    return mean, float(mass @ np.square(logs - mean))


def _on_common_df(variances: Floats, df: Floats, plain: Prior) -> Floats:
    """Move each variance to the same quantile of the law with the most df."""
    ratios, most = variances / plain.variance, df.max()
    upper, lower = f_p_value(ratios, df, plain.df), f_p_value(1 / ratios, plain.df, df)
    moved = np.where(
        upper < lower,
        f_upper_quantile(upper, most, plain.df),
        1 / f_upper_quantile(lower, plain.df, most),
    )
    return np.where(df < most, moved * plain.variance, variances)


def _typical_share(ratios: Floats, tails: Floats) -> Floats:
    """The chance that a gene is no outlier: its tail probability over that of its rank."""
    count = len(ratios)
    return np.minimum(1, tails * count / (count - average_ranks(ratios) + 0.5))


def outlier_adjusted_df(
    ratios: Floats, df: Floats | float, tails: Floats, prior_df: float
) -> Floats | float:
    """Each gene's d₀, from its variance ratio to the prior and that ratio's upper tail."""
    typical = _typical_share(ratios, tails)
    if (typical == 1).all():
        return prior_df
    order = ascending_order(tails)[1]
    if np.isinf(prior_df):
        ordered = np.where(typical < 1, typical * len(ratios) * df, np.inf)[order]
    else:
        extreme = order[0]
        ratio, own_df = ratios[[extreme]], np.broadcast_to(df, ratios.shape)[extreme]
        outlier_df = 0.0
        if tails[extreme] > 0:
            # Two steps towards the df that would make the extreme gene the median.
            outlier_df = prior_df * np.log(0.5) / np.log(tails[extreme])
            outlier_df *= np.log(0.5) / f_log_p_value(ratio, own_df, outlier_df)[0]
        ordered = (typical * prior_df + (1 - typical) * outlier_df)[order]
        means = np.cumsum(ordered) / np.arange(1, len(ordered) + 1)
        ordered[: means.argmin() + 1] = means.min()
    adjusted = np.empty(len(ratios))
    adjusted[order] = np.maximum.accumulate(ordered)
    return adjusted


def _df_with_clipped_spread(spread: float, df: float, fewest: float) -> float:
    from scipy.optimize import brentq

    def from_share(share: float) -> float:
        return np.inf if share == 1 else share / (1 - share)

    def gap(share: float) -> float:
        return _clipped_log_f_moments(df, from_share(share))[1] - spread

    start = fewest / (1 + fewest)
    return fewest if gap(start) <= 0 else from_share(brentq(gap, start, 1, xtol=1e-13))


def fit_robust(variances: Floats, df: Floats | float, covariate: Floats | None) -> Prior:
    """Fit to positive variances."""
    variances = np.maximum(variances, 1e-12 * quantiles(variances, 0.5))
    plain = fit_moments(variances, df, covariate)
    if len(variances) < _FEWEST_TO_CLIP:
        return plain
    if isinstance(df, np.ndarray):
        variances, df = _on_common_df(variances, df, plain), float(df.max())
    logs = np.log(variances)
    if covariate is None:
        trimmed = len(logs) // 10
        centre = np.sort(logs)[trimmed : len(logs) - trimmed].mean()
    else:
        centre = lowess(covariate, logs, span=0.4)
    residuals = logs - centre
    limits = quantiles(residuals, np.array([_CLIPPED_TAILS[0], 1 - _CLIPPED_TAILS[1]]))
    clipped = np.clip(residuals, *limits)
    spread = clipped.var(ddof=1)
    if spread <= _clipped_log_f_moments(df, np.inf)[1]:
        prior_df = np.inf
    elif np.isinf(plain.df):
        return plain
    else:
        prior_df = _df_with_clipped_spread(spread, df, float(plain.df))
    scale = np.exp(centre + clipped.mean() - _clipped_log_f_moments(df, prior_df)[0])
    ratios = variances / scale
    tails = f_p_value(ratios, df, prior_df)
    return Prior(outlier_adjusted_df(ratios, df, tails, prior_df), scale)


# Choosing the genes and the estimator for the prior, and giving every gene its share of it.


ESTIMATORS = ("auto", "moments", "likelihood")
_FEWEST_GENES = 3
_LEAST_DF = 0.01


def _for_all_genes(prior: Prior, fitted: Mask, covariate: Floats | None) -> Prior:
    """Genes outside the fit take the typical d₀, and read s₀² off the trend."""
    if fitted.all():
        return prior
    df, variance = prior.df, prior.variance
    if isinstance(df, np.ndarray):
        df = np.full(len(fitted), df.max())
        df[fitted] = prior.df
    if covariate is not None:
        variance = np.empty(len(fitted))
        variance[fitted] = prior.variance
        curve = covariate[fitted], np.log(variance[fitted])
        variance[~fitted] = np.exp(interpolate(covariate[~fitted], *curve))
    return Prior(df, variance)


def fit_prior(
    variances: Floats,
    df: Floats | float,
    covariate: Floats | None = None,
    robust: bool = False,
    estimator: str = "auto",
) -> Prior:
    """Fit the prior to the genes that have residual variance and df. Every gene receives it.

    "auto" takes the likelihood estimator if those genes' df differ, and moments otherwise. With
    fewer than three such genes d₀ is 0, so nothing is shrunk.
    """
    df = np.full(variances.shape, df, dtype=np.float64)
    counted = (variances > 0) & (variances < np.inf) & (df >= _LEAST_DF)
    placed = np.full(len(df), True) if covariate is None else np.isfinite(covariate)
    counted &= placed
    if np.count_nonzero(counted) < _FEWEST_GENES:
        return Prior(0.0, float(variances[counted].mean()) if counted.any() else np.nan)
    if covariate is not None and not np.ptp(covariate[counted]):
        covariate = None
    chosen = slice(None) if counted.all() else counted
    counted_df = df[chosen]
    is_even = counted_df.min() == counted_df.max()

    if estimator == "likelihood" or (estimator == "auto" and not is_even):
        fitted = counted if robust else counted | ((df < _LEAST_DF) & placed)
        along = None if covariate is None else covariate[fitted]
        prior = fit_likelihood(variances[fitted], np.where(counted, df, 0)[fitted], along, robust)
        return _for_all_genes(prior, fitted, covariate)
    along = None if covariate is None else covariate[chosen]
    common_df = float(counted_df[0]) if is_even else counted_df
    if robust:
        return _for_all_genes(fit_robust(variances[chosen], common_df, along), counted, covariate)
    return fit_moments(variances[chosen], common_df, along, None if counted.all() else covariate)
