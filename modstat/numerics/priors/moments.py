"""The prior by matching the moments of log variances (Smyth 2004), with an optional trend."""

from collections.abc import Callable

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.numerics.priors.variance import Prior


def per_distinct(function: Callable[[Floats], Floats], df: Floats | float) -> Floats:
    """A costly function of degrees of freedom, which take few values."""
    if not np.ndim(df):
        return function(np.array([df]))[0]
    distinct, position = np.unique(df, return_inverse=True)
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
    return np.unique(np.quantile(covariate, np.linspace(0, 1, dimension)))


def fit_moments(
    variances: Floats,
    df: Floats | float,
    covariate: Floats | None = None,
    at: Floats | None = None,
) -> Prior:
    """Fit to positive variances. A trend in `covariate` is reported at the values `at`."""
    floored = variances
    if variances.min() < 2e-5 * variances.mean():  # The median is at most twice the mean.
        floored = np.maximum(variances, 1e-5 * np.median(variances))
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
