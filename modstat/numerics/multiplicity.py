"""Adjusting p-values for the number of tests."""

from collections.abc import Callable
from functools import cache

import numpy as np

from modstat.arrays import Floats
from modstat.numerics.ranks import ascending_order


def _benjamini_hochberg(ascending: Floats) -> Floats:
    count = len(ascending)
    scaled = ascending * (count / np.arange(1.0, count + 1))
    return np.fmin.accumulate(scaled[::-1])[::-1]


def _benjamini_yekutieli(ascending: Floats) -> Floats:
    return _benjamini_hochberg(ascending) * np.sum(1 / np.arange(1, len(ascending) + 1))


def _storey(ascending: Floats) -> Floats:
    return null_share(ascending) * _benjamini_hochberg(ascending)


def _holm(ascending: Floats) -> Floats:
    return np.maximum.accumulate(ascending * np.arange(len(ascending), 0, -1))


def _bonferroni(ascending: Floats) -> Floats:
    return ascending * len(ascending)


ADJUSTMENTS: dict[str, Callable[[Floats], Floats]] = {
    "bh": _benjamini_hochberg,
    "by": _benjamini_yekutieli,
    "storey": _storey,
    "holm": _holm,
    "bonferroni": _bonferroni,
}


def adjust_p_values(p: Floats, method: str = "bh") -> Floats:
    """Adjust a vector over its non-missing entries."""
    adjusted = np.full(len(p), np.nan)
    if (missing := np.isnan(p)).any():
        adjusted[~missing] = adjust_p_values(p[~missing], method)
        return adjusted
    ascending, order = ascending_order(p)
    adjusted[order] = ADJUSTMENTS[method](ascending)
    return np.minimum(adjusted, 1, out=adjusted)


# Storey's π₀: the share of tests whose null hypothesis holds.


_THRESHOLDS = np.arange(1, 20) / 20
_SPLINE_DF = 3
# With fewer p-values past the last threshold, the spline's end is too noisy to keep the FDR.
_MIN_TAIL_COUNT = 20


@cache
def _spline_end_weights() -> Floats:
    """The last row of the cubic smoothing spline's hat matrix (Green and Silverman 1994, §2.3)."""
    from scipy.optimize import brentq

    inner = len(_THRESHOLDS) - 2
    differences = np.diff(np.eye(inner + 2), 2, axis=0)
    overlaps = 4 * np.eye(inner) + np.eye(inner, k=1) + np.eye(inner, k=-1)
    roughness, basis = np.linalg.eigh(differences.T @ np.linalg.solve(overlaps, differences))
    penalty = brentq(lambda weight: np.sum(1 / (1 + weight * roughness)) - _SPLINE_DF, 0, 1e6)
    return basis @ (basis[-1] / (1 + penalty * roughness))


def null_share(ascending: Floats) -> float:
    """π₀ from sorted p-values: #{p ≥ λ}/(m(1 − λ)), smoothed over λ and read at 0.95.

    Few p-values near 1 give way to λ = ½ with one added to the count, which keeps the FDR for
    any number of independent tests.
    """
    count = len(ascending)
    beyond = count - np.searchsorted(ascending, _THRESHOLDS)
    if beyond[-1] >= _MIN_TAIL_COUNT:
        smoothed = _spline_end_weights() @ (beyond / (count * (1 - _THRESHOLDS)))
        # No estimate is believed that the last count alone contradicts.
        if smoothed * count >= beyond[-1]:
            return min(float(smoothed), 1.0)
    return min(2 * (np.count_nonzero(ascending > 0.5) + 1) / max(count, 1), 1.0)
