"""The χ² law that a negative binomial unit deviance follows, to two moments.

A small count's deviance d is far from χ²₁. With E and V its mean and variance, αd has the mean
and variance of χ² on κ df, for α = 2E/V and κ = 2E²/V (Chen et al. 2025, Nucleic Acids Research
53:gkaf018). Both are tabulated by summing over the distribution.
"""

from functools import cache

import numpy as np
from scipy import special

from modstat.arrays import Floats

LOG_MEANS = np.linspace(-12, 8, 81)
_DISPERSIONS = np.expm1(np.linspace(4e-6, 5.4, 28)) / 4
_SHORT = 1 + 1e-9


def _counts_and_widths() -> tuple[Floats, Floats]:
    """Every small count, then a trapezoid rule whose steps grow with the count."""
    counts = np.concatenate([np.arange(50.0), 50 * np.exp(np.arange(600) / 50)])
    return counts, np.gradient(counts)


def _moments(dispersion: float) -> tuple[Floats, Floats]:
    y, widths = _counts_and_widths()
    size, mean = 1 / dispersion, np.exp(LOG_MEANS)[:, None]
    saturated = special.xlogy(y, y) - (y + size) * np.log1p(y / size)
    at_mean = y * np.log(mean) - (y + size) * np.log1p(mean / size)
    log_ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    mass = np.exp(np.maximum(at_mean + log_ways - y * np.log(size), -200)) * widths
    mass /= mass.sum(axis=1, keepdims=True)
    deviance = 2 * (saturated - at_mean)
    expected = (mass * deviance).sum(axis=1)
    return expected, (mass * np.square(deviance - expected[:, None])).sum(axis=1)


@cache
def deviance_law() -> Floats:
    """α and κ along the last axis, by dispersion and by `LOG_MEANS`."""
    expected, variance = np.stack([_moments(phi) for phi in _DISPERSIONS], axis=1)
    return np.stack([2 * expected / variance, 2 * expected**2 / variance], axis=-1)


def places_in_law(dispersion: Floats, log_mean: Floats) -> tuple[Floats, Floats]:
    """Fractional rows and columns of `deviance_law`, short of the last."""
    rows = np.interp(dispersion, _DISPERSIONS, np.arange(len(_DISPERSIONS)))
    columns = (log_mean - LOG_MEANS[0]) * (1 / (LOG_MEANS[1] - LOG_MEANS[0]))
    return np.minimum(rows, len(_DISPERSIONS) - _SHORT), np.minimum(
        columns, len(LOG_MEANS) - _SHORT
    )
