"""Designs with a factor of many levels are fitted in another basis, to the same answers."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from modstat.design import basis

SHEET = pd.DataFrame(
    {
        "pair": np.repeat([f"p{k:02}" for k in range(12)], 3),
        "group": np.tile(["a", "b", "c"], 12),
        "age": np.repeat(np.linspace(20.5, 70.1, 12), 3),
    }
)


@pytest.mark.parametrize("formula", ["~ group + pair", "~ pair + group + age"])
@pytest.mark.parametrize("model", [ms.glm, ms.voom])
def test_answers_are_those_of_the_dense_basis(rng, monkeypatch, model, formula):
    counts = rng.negative_binomial(4, 4 / (4 + rng.lognormal(3, 1.5, (150, 1))), (150, 36)) * 1.0
    counts[rng.random(counts.shape) < 0.05] = np.nan
    counts[:10, 3:6], counts[10:20, 6:9], counts[20:25, ::3] = np.nan, 0, 0

    def answers():
        fit = model(counts, formula, samples=SHEET)
        results = fit.compare("group", "b", "a"), fit.test("group")
        if "age" not in formula:  # Which is confounded with the pairs.
            results += (fit.compare("pair", "p02", "p03"), fit.test("pair"))
        return np.count_nonzero(fit.design.basis.q), [result.table for result in results]

    filled, tables = answers()
    monkeypatch.setattr(basis, "_FEWEST_SEPARATE", 100)
    dense_filled, expected = answers()
    assert filled < dense_filled / 2
    for table, dense in zip(tables, expected, strict=True):
        pd.testing.assert_frame_equal(table, dense, rtol=1e-4)
