"""SAM's realised FDR for every kind of response. Each setting ends in its Monte Carlo error."""

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.calibration import Row

N_GENES, PERMUTATIONS = 1000, 200
CORRELATION = 0.5
# With no gene changed a run's false share is 0 or 1, so far more runs are needed.
RUNS = {0.0: 2000, 0.1: 500}


def two_class(rng, sizes=(10, 10), **options):
    """Like the others: the arguments of `ms.sam`, a change of one unit, and samples' batches."""
    groups = np.repeat([0, 1], sizes)
    return {"groups": groups, **options}, groups, 0


def blocked(rng):
    groups, blocks = np.tile([0, 1], 9), np.repeat([0, 1, 2], 6)
    return {"groups": groups, "blocks": blocks}, groups, blocks


def paired(rng, size=10):
    groups, pairs = np.tile([0, 1], size), np.repeat(np.arange(size), 2)
    return {"groups": groups, "pairs": pairs}, groups, pairs


def one_class(rng):
    return {}, np.full(10, 0.7), 0


def multiclass(rng, sizes=(5, 6, 7)):
    groups = np.repeat([0, 1, 2], sizes)
    return {"groups": groups}, groups * 0.6, 0


def quantitative(rng):
    values = rng.standard_normal(16)
    return {"groups": values, "kind": "quantitative"}, values * 0.6, 0


def adjusted(rng, size=8):
    """Each batch moves the genes, and holds three quarters of one group."""
    groups, batches = np.repeat([0, 1], size), np.repeat([0, 1], size)
    batches[::4] ^= 1
    sheet = pd.DataFrame({"batch": batches, "age": groups + rng.standard_normal(2 * size)})
    return {"groups": groups, "samples": sheet, "adjust_for": "~ batch + age"}, groups, batches


def survival(rng):
    risk = rng.standard_normal(30)
    death, end = rng.exponential(np.exp(-2 * risk)), rng.exponential(4, 30)
    return {"groups": np.ceil(10 * np.minimum(death, end)), "event": death < end}, risk, 0


DESIGNS = {
    "two-class, 10 v 10": two_class,
    "two-class, 4 v 12": lambda rng: two_class(rng, (4, 12)),
    "Wilcoxon, 8 v 8": lambda rng: two_class(rng, (8, 8), score="wilcoxon"),
    "two-class, 3 blocks of 6": blocked,
    "paired, 10 pairs": paired,
    "one-class, 10": one_class,
    "multiclass, 5, 6 and 7": multiclass,
    "quantitative, 16": quantitative,
    "survival, 30": survival,
    "adjusted, 8 v 8": adjusted,
    "rotated, 3 v 3": lambda rng: two_class(rng, (3, 3)),
    "rotated, 4 pairs": lambda rng: paired(rng, 4),
    "rotated, 2, 2 and 2": lambda rng: multiclass(rng, (2, 2, 2)),
}
NOISES = (
    "independent",
    "correlated in 50s",
    "all correlated",
    "20% missing",
    "skewed, 70% of a group missing",
)


def one_run(rng, design, noise, share, n_genes=N_GENES, permutations=PERMUTATIONS):
    """A result's table and its changed genes, which rise by 1 to 3 standard deviations."""
    arguments, pattern, batches = design(rng)
    values = rng.standard_normal((n_genes, len(pattern)))
    if "skewed" in noise and "groups" in arguments:
        values = np.exp(values) / 2
    if "correlated" in noise:
        size = n_genes if noise == "all correlated" else 50
        shared = np.repeat(rng.standard_normal((n_genes // size, len(pattern))), size, axis=0)
        values = np.sqrt(1 - CORRELATION) * values + np.sqrt(CORRELATION) * shared
    if np.ndim(batches):
        values += rng.standard_normal((n_genes, batches.max() + 1))[:, batches]
    changed = rng.permutation(n_genes) < share * n_genes
    values[changed] += np.outer(rng.uniform(1, 3, changed.sum()), pattern)
    values *= np.sqrt(1 / rng.chisquare(4, (n_genes, 1)))
    if noise == "20% missing":
        values[rng.random(values.shape) < 0.2] = np.nan
    if "skewed" in noise:
        values[(rng.random(values.shape) < 0.7) & (pattern > pattern.mean())] = np.nan
    result = ms.sam(values, **arguments, seed=int(rng.integers(2**32)), permutations=permutations)
    return result.table[["p_value", "adj_p_value"]], changed


def row(name, noise, share, n_runs, **options):
    rng = np.random.default_rng([list(DESIGNS).index(name), NOISES.index(noise), n_runs])
    runs = [one_run(rng, DESIGNS[name], noise, share, **options) for _ in range(n_runs)]
    error = np.std([Row.of("", "", [run]).fdr for run in runs], ddof=1) / np.sqrt(n_runs)
    return Row.of(f"SAM {name}", f"{noise}, {share:.0%} changed (FDR ± {error:.3f})", runs)


def rows():
    for name in DESIGNS:
        for noise in NOISES:
            for share, n_runs in RUNS.items():
                yield row(name, noise, share, n_runs)
