"""The estimates of the FDR that count the mean number of false calls on the exact grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.permutation.engine import Engine
from modstat.permutation.null import Null, total_at_least
from modstat.permutation.thresholds import Thresholds

# The level of the test that π₀ is below 1. Four against four can just reach it, with 2 of 70.
_WIDTH_LEVEL = 0.03


@dataclass(frozen=True, eq=False)
class Estimate:
    """The delta table, and the q-values in ascending order of score."""

    table: pd.DataFrame
    q_values: Floats


def central_shares(is_signed: bool) -> tuple[float, float]:
    """The quantiles of the permuted scores that enclose the half nearest to no change."""
    return (0.25, 0.75) if is_signed else (0.0, 0.5)


def unchanged_share(scores: Floats, null: Null, is_signed: bool) -> float:
    """π₀, from the genes in the central half of the pool, to which they belong themselves.

    It is 1 unless the scores are wider than chance allows. With few or correlated genes, the luck
    that yields false calls would otherwise also shrink the estimate of their number.

    A score tied across a quartile counts in proportion. Leaving it out would shrink π₀ by a third
    for rank scores of small groups.
    """
    if null.share_as_wide > _WIDTH_LEVEL:
        return 1.0
    pool = null.pool
    start, end = (share * pool.size for share in central_shares(is_signed))
    below = pool.below(scores)
    up_to = np.maximum(pool.up_to(scores), below + 1)
    inside = (np.clip(up_to, start, end) - np.clip(below, start, end)) / (up_to - below)
    return min(1.0, 2 * max(inside.sum(), 1) / len(scores))


def _empty_side(
    thresholds: Thresholds, deltas: Floats, sign: int, null: Null, engine: Engine
) -> Ints:
    """The permuted scores that would have been called on a side where no gene is."""
    cuts = sign * thresholds.side(deltas, sign, filtered=False)[1]
    counts = np.zeros(len(deltas), np.int64)
    # A side emptied only by the fold change keeps the cut that it had.
    had_cut = np.isfinite(cuts)
    low, up = (-np.inf, cuts[had_cut]) if sign > 0 else (-cuts[had_cut], np.inf)
    counts[had_cut] = null.pool.outside(np.asarray(low), np.asarray(up))
    if not had_cut.all():
        cuts = max((sign * thresholds.expected).max(), 0) + deltas[~had_cut]
        cuts -= null.levels.slack(cuts)
        known = null.tails[sign > 0].at_least(cuts)
        counts[~had_cut] = total_at_least(engine, cuts, sign) if known is None else known
    return counts


def mean_estimate(
    thresholds: Thresholds, null: Null, engine: Engine, pi0: float, calibrated: bool
) -> Estimate:
    deltas = thresholds.exact_grid()
    (n_down, low), (n_up, up) = thresholds.side(deltas, -1), thresholds.side(deltas, 1)
    total = null.pool.outside(low, up)
    if calibrated and engine.score.is_signed:
        for sign, is_empty in ((-1, n_down == 0), (1, n_up == 0)):
            total[is_empty] += _empty_side(thresholds, deltas[is_empty], sign, null, engine)
    called = n_down + n_up
    false = total / null.pool.n_relabellings * (pi0 if calibrated else 1)
    fdr = np.minimum(false / np.where(called > 0, called, np.nan), 1)
    last_row = np.searchsorted(deltas, thresholds.reach + thresholds.slack)
    q_values = np.fmin.accumulate(np.append(1, fdr))[last_row * thresholds.is_large]
    table = {"delta": deltas, "called": called, "falsely_called": false, "fdr": fdr}
    return Estimate(pd.DataFrame(table | {"cut_low": low, "cut_up": up}), q_values)
