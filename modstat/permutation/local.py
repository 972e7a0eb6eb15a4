"""Error rates within a range of scores: the local FDR and the miss rate."""

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.permutation.pool import Pool


def _within(scores: Floats, low: Floats, up: Floats, slack: float) -> Ints:
    return np.searchsorted(scores, up + slack, side="right") - np.searchsorted(scores, low - slack)


def local_fdr(scores: Floats, pool: Pool, pi0: float) -> Floats:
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
