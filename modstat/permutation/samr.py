"""The estimate of R's samr 3.0: the median number of false calls on a grid of 50 deltas."""

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.permutation.engine import Engine
from modstat.permutation.fdr import DeltaTable, Thresholds, central_shares
from modstat.permutation.null import Null

# The cut that samr gives a side with no calls, which still takes part in "nearest cut".
_NO_CUT = 1e10


def _neighbours(engine: Engine, score: float) -> tuple[float, float]:
    """The permuted scores next below and next above `score`. This costs a run."""
    found = [-np.inf, np.inf]

    def summarise(scores: Floats, _: Mask) -> tuple[float, float]:
        is_below = scores < score
        return np.where(is_below, scores, -np.inf).max(), np.where(is_below, np.inf, scores).min()

    def consume(pair: tuple[float, float]) -> None:
        found[:] = max(found[0], pair[0]), min(found[1], pair[1])

    engine.run(summarise, consume)
    return found[0], found[1]


def _from_quantile(scores: Floats, share: float, null: Null, engine: Engine) -> Floats:
    """The sign of each score less that quantile of the permuted scores."""
    whole, fraction = divmod(share * (null.pool.size - 1), 1)
    below, up_to = null.pool.below(scores), null.pool.up_to(scores)
    signs = (below > whole) * 1.0 - (up_to <= whole + (fraction > 0))
    # Counts cannot place a score between the very two that the quantile interpolates.
    if fraction and (between := (below == whole + 1) & (up_to == below)).any():
        low, high = _neighbours(engine, scores[between][0])
        signs[between] = np.sign(scores[between] - (low + fraction * (high - low)))
    return signs


def samr_unchanged_share(scores: Floats, null: Null, engine: Engine) -> float:
    """π₀, from the scores strictly inside the central half. It may exceed 1."""
    start, end = (
        _from_quantile(scores, share, null, engine) for share in central_shares(engine.is_signed)
    )
    return 2 * np.count_nonzero((start > 0) & (end < 0)) / len(scores)


def _false_calls(engine: Engine, low: Floats, up: Floats) -> Ints:
    """Relabellings × cuts: how many scores lie strictly outside."""
    parts: list[Ints] = []

    def summarise(scores: Floats, _: Mask) -> Ints:
        scores.sort(axis=1)
        inside = [row.searchsorted(up, side="right") - row.searchsorted(low) for row in scores]
        return scores.shape[1] - np.array(inside, np.int32)

    engine.run(summarise, parts.append)
    return np.concatenate(parts)


def _at_nearest_cut(scores: Floats, cuts: Floats, fdr: Floats) -> Floats:
    values, nearest = np.ones(len(scores)), np.full(len(scores), np.inf)
    for cut, rate in zip(np.clip(cuts, -_NO_CUT, _NO_CUT), fdr, strict=True):
        distance = np.abs(scores - cut)
        values[distance <= nearest] = rate
        nearest = np.minimum(nearest, distance)
    return values


def samr_fdr(thresholds: Thresholds, null: Null, engine: Engine, pi0: float) -> DeltaTable:
    deltas = thresholds.coarse_grid()
    (n_down, low), (n_up, up) = thresholds.side(deltas, -1), thresholds.side(deltas, 1)
    counts = _false_calls(engine, low - null.levels.slack(low), up + null.levels.slack(up))
    false = pi0 * np.array([np.quantile(column, [0.5, 0.9]) for column in counts.T]).T
    called = n_down + n_up
    fdr = false / np.where(called > 0, called, np.nan)
    table = {"delta": deltas, "called": called, "falsely_called": false[0], "fdr": fdr[0]}
    table |= {"cut_low": low, "cut_up": up, "falsely_called_q90": false[1], "fdr_q90": fdr[1]}
    scores, rates = thresholds.scores, np.nan_to_num(fdr[0], nan=1)
    falling = np.maximum.accumulate(_at_nearest_cut(scores[scores < 0], low, rates))
    rising = np.minimum.accumulate(_at_nearest_cut(scores[scores >= 0], up, rates))
    q_values = np.where(thresholds.is_large, np.append(falling, rising), 1)
    return DeltaTable(pd.DataFrame(table), q_values)
