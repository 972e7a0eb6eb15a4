"""Sets of genes that correlate between subjects, or within them, but not both."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from modstat.linear.strata import stratum_directions

N_SETS, SIZE = 400, 8
SETS = {f"set {i}": range(i * SIZE, (i + 1) * SIZE) for i in range(N_SETS)}
ONE = "~ group + time + (1 | subject)"


def study(sizes, shared):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    times = np.concatenate([np.arange(size) % 2 for size in sizes])
    sheet = pd.DataFrame({"subject": subjects, "group": subjects % 2 == 1, "time": times == 1})
    values = np.zeros((N_SETS * SIZE, len(sheet)))
    for level, codes in [("between", subjects), ("within", np.arange(len(sheet)))]:
        own = rng.normal(size=values.shape)
        if level == shared:
            own += rng.normal(size=(N_SETS, len(sheet))).repeat(SIZE, axis=0)
        values += own[:, codes]
    return values, sheet


@pytest.mark.parametrize("shared", ["between", "within"])
@pytest.mark.parametrize(("sizes", "missing"), [([4] * 10, 0), ([2, 3, 3, 4, 5, 6] * 2, 0.05)])
def test_null_sets_are_called_at_most_at_the_stated_rate(sizes, missing, shared):
    values, sheet = study(sizes, shared)
    values[np.random.default_rng(1).random(values.shape) < missing] = np.nan
    fit = ms.lm(values, ONE, sheet)
    for variable in ("group", "time"):
        for test in (ms.camera, ms.fry, partial(ms.gsea, rotations=200)):
            rate = (test(fit.compare(variable), SETS).table["p_value"] < 0.05).mean()
            assert 0.01 <= rate <= 0.08


def test_a_balanced_design_gives_the_residuals_of_the_subjects_means():
    values, sheet = study([4] * 10, "between")
    fit, genes = ms.lm(values[:100], ONE, sheet), np.arange(5)
    between, within = (
        stratum_directions(fit, *fit.compare(variable).hypotheses.values(), genes)
        for variable in ("group", "time")
    )
    assert (between.shape[1], within.shape[1]) == (8, 29)
    means = values[genes].reshape(5, 5, 2, 4).mean(axis=3)
    residuals = (means - means.mean(axis=1, keepdims=True)).reshape(5, 10)
    np.testing.assert_allclose(between @ between.T, np.corrcoef(residuals))
