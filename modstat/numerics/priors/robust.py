"""The prior from Winsorised moments, with less shrinkage for outliers (Phipson et al. 2016)."""

from functools import cache

import numpy as np

from modstat.arrays import Floats
from modstat.numerics.lowess import lowess
from modstat.numerics.priors.moments import fit_moments
from modstat.numerics.priors.variance import Prior
from modstat.numerics.ranks import average_ranks
from modstat.numerics.tails import f_log_p_value, f_p_value, f_upper_quantile

_CLIPPED_TAILS = np.array([0.05, 0.10])
_FEWEST_GENES = 10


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
    order = np.argsort(tails, kind="stable")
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
    variances = np.maximum(variances, 1e-12 * np.median(variances))
    plain = fit_moments(variances, df, covariate)
    if len(variances) < _FEWEST_GENES:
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
    limits = np.quantile(residuals, [_CLIPPED_TAILS[0], 1 - _CLIPPED_TAILS[1]])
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
