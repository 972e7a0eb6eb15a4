"""Linear models on normal data with inverse-χ² variances, a tenth of the genes changed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.calibration import Row

GENES = 5_000
RUNS = 60


def _runs(sheet, formula, term, missing=0.0, correlation=(0, 0), quality=1.0, **options):
    """`correlation` is the range of the genes' own, and `quality` the samples' variances."""
    rng = np.random.default_rng(0)
    shape, changed = (GENES, len(sheet)), np.arange(GENES) < GENES // 10
    subjects = sheet["subject"].to_numpy()
    is_raised = (sheet[term] == 1).to_numpy()
    for _ in range(RUNS):
        within = rng.uniform(*correlation, (GENES, 1))
        values = np.sqrt(1 - within) * rng.standard_normal(shape)
        values += np.sqrt(within) * rng.standard_normal(shape)[:, subjects]
        values *= np.sqrt(quality)
        values += np.outer(changed * rng.normal(0, 2.5, GENES), is_raised)
        values *= 0.25 * np.sqrt(4 / rng.chisquare(4, (GENES, 1)))
        values += rng.uniform(4, 12, (GENES, 1))
        values[rng.random(shape) < missing] = np.nan
        yield ms.lm(values, formula, sheet, **options).test(term).table, changed


def _sheet(n_groups: int, n_subjects: int, n_times: int = 1) -> pd.DataFrame:
    subjects = np.repeat(np.arange(n_groups * n_subjects), n_times)
    times = np.tile(np.arange(n_times), n_groups * n_subjects)
    labels = {"group": subjects % n_groups, "time": times}
    return pd.DataFrame(labels).astype("category").assign(subject=subjects)


def rows() -> Iterator[Row]:
    two, five, repeated = _sheet(2, 3), _sheet(2, 5), _sheet(2, 5, 3)
    mixed, shared = "~ group + time + (1 | subject)", {"correlation": (0.5, 0.5)}
    poor = {"quality": np.array([8, 1, 1, 1, 1, 1, 1, 1, 1, 1]), "sample_weights": True}
    settings = {
        "3 v 3": (two, "~ group", "group", {}),
        "3 v 3, trend and robust": (two, "~ group", "group", {"trend": True, "robust": True}),
        "5 v 5, 30% missing": (five, "~ group", "group", {"missing": 0.3}),
        "F of 4 groups of 3, 20% missing": (_sheet(4, 3), "~ group", "group", {"missing": 0.2}),
        "6 pairs, 20% missing": (_sheet(1, 6, 2), "~ C(subject) + time", "time", {"missing": 0.2}),
        "5 v 5, one poor sample, sample weights": (five, "~ group", "group", poor),
        "10 subjects × 3, ρ = 0.5, three poor samples, sample weights, between": (
            repeated,
            mixed,
            "group",
            shared | poor | {"quality": np.where(np.arange(30) % 10, 1, 8)},
        ),
    }
    for setting, (sheet, formula, term, options) in settings.items():
        yield Row.of("lm", setting, _runs(sheet, formula, term, **options))
