"""SAM's rule for calling genes, and the FDR from the mean number of false calls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.permutation.null import Null, Pool, ScoreSizes

# The level of the test that π₀ is below 1. Four against four can just reach it, with 2 of 70.
_WIDTH_LEVEL = 0.03


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The gaps between observed and expected scores, for the tested genes in ascending order."""

    scores: Floats
    expected: Floats
    # The delta up to which a gene's rank is called, −∞ if by none.
    reach: Floats
    # Whether the gene passes the minimum fold change.
    is_large: Mask
    # Added to a reach before it is compared with a delta.
    slack: float

    @classmethod
    def of(
        cls,
        scores: Floats,
        expected: Floats,
        is_large: Mask,
        levels: ScoreSizes,
        is_signed: bool,
        estimator: str,
    ) -> "Thresholds":
        expected = np.where(np.abs(expected) <= levels.slack(expected), 0, expected)
        gaps = scores - expected
        may_rise, may_fall = expected > 0, (expected < 0) & is_signed
        if estimator == "calibrated" and is_signed:
            # By the sign of `expected` alone, half the genes at most could be called on one side.
            quarter = len(scores) // 4
            may_rise |= scores > max(expected[-1 - quarter], 0)
            may_fall |= scores < min(expected[quarter], 0)
        up = np.maximum.accumulate(np.where(may_rise, gaps, -np.inf))
        down = np.maximum.accumulate(np.where(may_fall, -gaps, -np.inf)[::-1])[::-1]
        if estimator == "samr":
            return cls(scores, expected, np.where(scores > 0, up, down), is_large, 0.0)
        # Equal scores are called together, wherever the sign of `expected` changes.
        slack = levels.slack(scores)
        up = up[np.searchsorted(scores, scores + slack, side="right") - 1]
        down = down[np.searchsorted(scores, scores - slack)]
        return cls(scores, expected, np.where(scores > 0, up, down), is_large, float(slack.max()))

    def is_called(self, delta: float) -> Mask:
        return (self.reach + self.slack > delta) & self.is_large

    def exact_grid(self) -> Floats:
        """Zero and each delta at which the calls change."""
        grid = np.unique(np.append(self.reach[self.is_large & (self.reach > 0)], 0))
        return grid[np.diff(grid, prepend=-np.inf) >= self.slack]

    def coarse_grid(self) -> Floats:
        """samr's 50 deltas."""
        return np.abs(self.scores - self.expected).max() * np.square(np.arange(50) / 49)

    def side(self, deltas: Floats, sign: int, filtered: bool = True) -> tuple[Ints, Floats]:
        """How many genes each delta calls on one side, and the score nearest zero among them."""
        members = np.flatnonzero(
            ((self.scores > 0) == (sign > 0)) & (self.is_large | ~np.bool_(filtered))
        )
        outwards = members[::sign]
        first = np.searchsorted(self.reach[outwards] + self.slack, deltas, side="right")
        return len(outwards) - first, np.append(self.scores[outwards], sign * np.inf)[first]


@dataclass(frozen=True, eq=False)
class DeltaTable:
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


def _empty_side(thresholds: Thresholds, deltas: Floats, sign: int, null: Null) -> Floats:
    """The permuted scores that would have been called on a side where no gene is."""
    cuts = sign * thresholds.side(deltas, sign, filtered=False)[1]
    counts = np.zeros(len(deltas))
    # A side emptied only by the fold change keeps the cut that it had.
    had_cut = np.isfinite(cuts)
    low, up = (-np.inf, cuts[had_cut]) if sign > 0 else (-cuts[had_cut], np.inf)
    counts[had_cut] = null.pool.outside(np.asarray(low), np.asarray(up))
    if not had_cut.all():
        cuts = max((sign * thresholds.expected).max(), 0) + deltas[~had_cut]
        cuts -= null.levels.slack(cuts)
        counts[~had_cut] = null.at_least(cuts, sign)
    return counts


def mean_fdr(thresholds: Thresholds, null: Null, pi0: float, calibrated: bool) -> DeltaTable:
    deltas = thresholds.exact_grid()
    (n_down, low), (n_up, up) = thresholds.side(deltas, -1), thresholds.side(deltas, 1)
    total = null.pool.outside(low, up)
    if calibrated and null.engine.is_signed:
        for sign, is_empty in ((-1, n_down == 0), (1, n_up == 0)):
            total[is_empty] += _empty_side(thresholds, deltas[is_empty], sign, null)
    called = n_down + n_up
    false = total / null.pool.n_relabellings * (pi0 if calibrated else 1)
    fdr = np.minimum(false / np.where(called > 0, called, np.nan), 1)
    last_row = np.searchsorted(deltas, thresholds.reach + thresholds.slack)
    q_values = np.fmin.accumulate(np.append(1, fdr))[last_row * thresholds.is_large]
    table = {"delta": deltas, "called": called, "falsely_called": false, "fdr": fdr}
    return DeltaTable(pd.DataFrame(table | {"cut_low": low, "cut_up": up}), q_values)


# Error rates beside the FDR: the local FDR, the miss rate, and those of a larger study.


_PERCENTILES = {"": 0.5, "_q10": 0.1, "_q90": 0.9}


def _within(scores: Floats, low: Floats, up: Floats, slack: float) -> Ints:
    return np.searchsorted(scores, up + slack, side="right") - np.searchsorted(scores, low - slack)


def local_rates(scores: Floats, pool: Pool, pi0: float) -> Floats:
    """π₀ times the false calls that each of the ascending `scores` adds, made to fall outwards."""
    from scipy.optimize import isotonic_regression

    rates = np.empty(len(scores))
    for side, beyond in (
        (np.flatnonzero(scores <= 0), pool.up_to(scores)),
        (np.flatnonzero(scores > 0), pool.size - pool.below(scores)),
    ):
        # Equal scores have equal totals, and share what they add.
        totals, step, genes = np.unique(beyond[side], return_inverse=True, return_counts=True)
        if len(side):
            added = np.diff(totals, prepend=0) / pool.n_relabellings
            rates[side] = isotonic_regression(added / genes, weights=genes).x[step]
    return np.minimum(pi0 * rates, 1)


def miss_rates(
    uncalled: Floats, pool: Pool, pi0: float, slack: float, is_signed: bool
) -> pd.DataFrame:
    """The share of changed genes in each slice of the ascending `uncalled` scores."""
    percent = np.array([0, 5, 10, 15, 20, 25, 75, 80, 85, 90, 95, 100])[0 if is_signed else 6 :]
    edges = np.quantile(uncalled, percent / 100, method="nearest")
    low, up = edges[:-1], edges[1:]
    genes = _within(uncalled, low, up, slack)
    table = {"percentile_low": percent[:-1], "percentile_up": percent[1:]}
    table |= {"score_low": low, "score_up": up, "genes": genes}
    return pd.DataFrame(table).assign(
        miss_rate=np.maximum(1 - pi0 * pool.mean_within(low, up) / genes, 0)
    )


def _rates(sizes: Floats, changed: np.ndarray) -> dict[str, float]:
    """Call as many genes, on average, as there are changed ones."""
    n_genes, n_changed = sizes.shape[1], len(changed)
    cut = np.quantile(sizes, 1 - n_changed / n_genes)
    called, true = (sizes > cut).sum(axis=1), (sizes[:, changed] > cut).sum(axis=1)
    rates = {
        "fdr": (called - true) / np.maximum(called, 1),
        "fnr": (n_changed - true) / np.maximum(n_genes - called, 1),
    }
    return {"cut": float(cut)} | {
        name + suffix: float(np.quantile(values, share))
        for name, values in rates.items()
        for suffix, share in _PERCENTILES.items()
    }


def assess_sample_size(
    permuted: np.ndarray, shifts: Floats, factors: Floats, n_samples: int
) -> pd.DataFrame:
    """Plant `shifts`, each gene's effect/(s + s₀), in rows of `permuted` scores."""
    rng = np.random.default_rng(0)
    n_genes = len(shifts)
    null = rng.permuted(permuted, axis=0)
    counts = np.unique(np.round(np.geomspace(10, n_genes / 2, 10)).astype(np.intp))
    chosen = [rng.choice(n_genes, count, replace=False) for count in counts]
    rows = []
    for factor in factors:
        for changed in chosen:
            scores = null.astype(np.float64)
            scores[:, changed] += shifts[changed] * np.sqrt(factor)
            study = {"samples": round(factor * n_samples), "changed": len(changed)}
            rows.append(study | _rates(np.abs(scores), changed))
    return pd.DataFrame(rows)
