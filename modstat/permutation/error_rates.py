"""Error rates beside the FDR: the local FDR, the miss rate, and those of a larger study."""

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.permutation.null import Pool

_PERCENTILES = {"": 0.5, "_q10": 0.1, "_q90": 0.9}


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
