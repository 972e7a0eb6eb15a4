"""How much heavier than F's the tail of a test is, given the errors that the genes really have.

Each gene's residuals are shuffled over the samples and tested, which gives the statistic's null
distribution over all genes. Its far tail is set against what normal errors would give. The excess
is stated as a term added to 1/df: in an Edgeworth series, both multiply the tail by e^(c t⁴).
"""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.numerics import tails

_SHUFFLES = 300
_STANDARD_ERRORS = 3
# The tail is read where this many shuffles lie beyond. For 3,000 genes that is at 10⁻⁴, near the
# first call of a list, and at 10⁻³, near the last.
_BEYOND = (90, 900)


class Excess(NamedTuple):
    """The test rejects `inflation` times too often, unless `inverse_df` is added to 1/df."""

    inflation: float
    inverse_df: float
    # Whether normal errors would hardly ever show so much.
    is_certain: bool


def _directions(residuals: Floats, rng: np.random.Generator) -> Floats:
    """Rows of mean 0 and length 1, each in a random order. Gaps are filled from all genes."""
    # Sorted first, so that the order of the samples does not matter.
    rows = np.sort(residuals, axis=1)
    if (gaps := np.isnan(rows)).any():
        rows = np.nan_to_num(rows / np.sqrt(np.nanmean(np.square(rows), axis=1, keepdims=True)))
        rows[gaps] = rng.choice(rows[~gaps], np.count_nonzero(gaps))
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
    return rng.permuted(np.nan_to_num(rows, copy=False), axis=1, out=rows)


def tail_excess(residuals: Floats, weights: Floats, noisiness: Floats, df: float) -> Excess:
    """For the F test of `weights`ᵀy, whose columns are orthonormal, on `df`.

    `residuals` are genes × samples, with NaN for gaps. `noisiness` is each gene's own variance
    over the one that it is tested against. The draws are seeded, so the result is reproducible.
    """
    rng, (n, k) = np.random.default_rng(0), weights.shape
    directions = _directions(residuals, rng)
    rows = directions * np.sqrt(noisiness)[:, None]
    # One basis of the weights' span, whatever the contrasts' coding and the samples' order.
    weights = np.linalg.qr(weights - weights.mean(axis=0))[0]
    likeness = (weights @ (weights.T @ np.vecdot(weights, weights))).round(9)
    order = np.argsort(likeness, kind="stable")
    orders = rng.permuted(np.tile(order, (_SHUFFLES, 1)), axis=1).T
    effects = ((rows @ column[orders]).ravel() for column in weights.T)
    explained = reduce(iadd, (np.square(each, out=each) for each in effects))
    explained.partition(-_BEYOND[-1])
    largest = np.sort(explained[-_BEYOND[-1] :])
    cuts, real = largest[-np.array(_BEYOND), None], np.array(_BEYOND) / np.size(explained)
    # With normal errors, the share of a row's squares that is explained is beta.
    rates = special.betainc((n - 1 - k) / 2, k / 2, 1 - np.minimum(cuts / noisiness, 1))
    nominal = np.maximum(rates.mean(axis=1), 1e-100)
    added = np.r_[0, np.geomspace(1e-4, 1, 80)]
    f = tails.f_upper_quantile(nominal, k, df)
    log_rates = tails.f_log_p_value(f[:, None], k, 1 / (1 / df + added))
    needed = (
        np.interp(np.log(rate), logs, added) for rate, logs in zip(real, log_rates, strict=True)
    )
    # Normal rows of length 1 have E Σx⁴ = 3(n − 1)/(n(n + 1)).
    fourth = np.vecdot(squared := np.square(directions), squared) - 3 * (n - 1) / (n * (n + 1))
    is_certain = fourth.mean() > _STANDARD_ERRORS * fourth.std() / np.sqrt(len(fourth))
    return Excess(float(real[0] / nominal[0]), float(max(needed)), bool(is_certain))
