"""The error rates that a larger or smaller study would have."""

import numpy as np
import pandas as pd

from modstat.arrays import Floats

_PERCENTILES = {"": 0.5, "_q10": 0.1, "_q90": 0.9}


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
