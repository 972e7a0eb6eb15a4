"""Choosing the genes and the estimator for the prior, and giving every gene its share of it."""

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.numerics.lowess import interpolate
from modstat.numerics.priors.likelihood import fit_likelihood
from modstat.numerics.priors.moments import fit_moments
from modstat.numerics.priors.robust import fit_robust
from modstat.numerics.priors.variance import Prior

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
    placed = True if covariate is None else np.isfinite(covariate)
    counted = (variances > 0) & (variances < np.inf) & (df >= _LEAST_DF) & placed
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
