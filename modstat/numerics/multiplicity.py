"""Adjusting p-values for the number of tests."""

from collections.abc import Callable

import numpy as np

from modstat.arrays import Floats
from modstat.numerics.null_share import null_share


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
    # NumPy's vectorised sort gives way to a slow one if it meets a NaN.
    if (missing := np.isnan(p)).any():
        adjusted[~missing] = adjust_p_values(p[~missing], method)
        return adjusted
    order = np.argsort(p)
    adjusted[order] = ADJUSTMENTS[method](p.take(order))
    return np.minimum(adjusted, 1, out=adjusted)
