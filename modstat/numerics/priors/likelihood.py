"""The prior by maximum likelihood, for genes whose df differ (Chen et al. 2025)."""

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.numerics.lowess import adaptive_span, lowess, weighted_lowess
from modstat.numerics.multiplicity import adjust_p_values
from modstat.numerics.priors.moments import log_bias, log_spread, per_distinct
from modstat.numerics.priors.robust import outlier_adjusted_df
from modstat.numerics.priors.variance import Prior
from modstat.numerics.tails import f_p_value


def _log_centre(logs: Floats, precision: Floats, covariate: Floats | None) -> Floats | float:
    if covariate is None:
        return float(np.average(logs, weights=precision))
    span = adaptive_span(len(logs), small=500)
    if not np.ptp(precision):
        return lowess(covariate, logs, span, robustness_passes=0)
    relative = np.clip(precision / np.quantile(precision, 0.75), 1e-8, 100)
    return weighted_lowess(covariate, logs, relative, span)


def _maximise(
    variances: Floats, df: Floats, covariate: Floats | None, weights: Floats
) -> tuple[float, Floats | float]:
    from scipy.optimize import minimize_scalar

    floored = np.maximum(variances, 1e-12 * np.median(variances[weights > 0]))
    logs = np.log(floored) + per_distinct(log_bias, df)
    centre = _log_centre(logs, weights / per_distinct(log_spread, df), covariate)
    half = df / 2
    scaled = half * floored * np.exp(-centre)
    distinct_halves, position = np.unique(half, return_inverse=True)
    distinct_weights = np.bincount(position, weights)

    def deviance(share: float) -> float:
        prior_half = share / (1 - share)
        # ln(d₀/2 · s₀²) less the centre.
        shift = special.digamma(prior_half)
        gammas = special.gammaln(distinct_halves + prior_half) - special.gammaln(prior_half)
        penalties = (half + prior_half) * np.log1p(scaled * np.exp(-shift))
        gain = np.sum(distinct_weights * (gammas - distinct_halves * shift))
        return 2 * (np.sum(weights * penalties) - gain)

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
