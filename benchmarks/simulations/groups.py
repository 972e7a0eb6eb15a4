"""The group tests on normal genes with inverse-χ² variances, a tenth of them shifted by 2 SD."""

from functools import partial

import numpy as np

import modstat as ms
from benchmarks.calibration import Row

GENES, RUNS = 5_000, 60
CHANGED = np.arange(GENES) < GENES // 10


def simulate(test, sizes, outliers=0.0, missing=0.0, spread=1.0, changes_spread=False):
    """`spread` is the first group's SD over the others', by gene or for all.

    An outlier has ten times the SD, and a changed gene moves by twice the largest group SD.
    """
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    is_changed = CHANGED[:, None] & (groups == groups[-1])
    shift = 2 * np.maximum(spread, 1)
    for _ in range(RUNS):
        values = rng.standard_normal(is_changed.shape) * np.where(groups == 0, spread, 1)
        values *= np.where(rng.random(values.shape) < outliers, 10, 1)
        values = (
            values * np.where(is_changed, 4, 1) if changes_spread else values + shift * is_changed
        )
        values *= np.sqrt(1 / rng.chisquare(4, (GENES, 1)))
        values[rng.random(values.shape) < missing] = np.nan
        yield test(values, groups).table, CHANGED


def paired(test):
    return lambda values, groups: test(values, groups, pairs=np.arange(len(groups)) % 10)


def rows():
    def row(test, sizes, note="", name=None, **options):
        setting = " v ".join(map(str, sizes)) + (f", {note}" if note else "")
        return Row.of(f"`{name or test.__name__}`", setting, simulate(test, sizes, **options))

    for test in (ms.moderated_t, ms.student_t, ms.welch_t, ms.robust_t, ms.mann_whitney):
        yield row(test, (4, 4))
        yield row(test, (10, 10))
    yield row(ms.moderated_t, (10, 10), "20% missing", missing=0.2)
    yield row(ms.robust_t, (3, 50))
    for test in (ms.welch_t, ms.robust_t):
        yield row(test, (20, 20), "10% outliers", outliers=0.1)
    varying = np.random.default_rng(1).lognormal(0, 0.5, (GENES, 1))
    for note, spread in (("equal SD", 1), ("SD 3 v 1", 3), ("ratio varying by gene", varying)):
        limma = partial(ms.moderated_t, method="limma")
        yield row(limma, (5, 20), f"{note}, limma's", "moderated_t", spread=spread)
        for test in (ms.moderated_t, ms.welch_t, ms.robust_t):
            yield row(test, (5, 20), note, spread=spread)
    for test in (ms.paired_t, ms.signed_rank):
        yield row(paired(test), (10, 10), "paired", test.__name__)
    yield row(lambda values, _: ms.one_sample_t(values), (10,), name="one_sample_t")
    yield row(ms.variance_f, (10, 10), "SD changed fourfold", changes_spread=True)
    for test in (ms.oneway_f, ms.kruskal):
        yield row(test, (5, 5, 5))
        yield row(test, (10, 10, 10))
    yield row(partial(ms.oneway_f, equal_var=False), (10, 10, 10), "Welch's", "oneway_f")
