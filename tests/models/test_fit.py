"""What all fits share."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms

FITS = {
    "lm": lambda data, **options: ms.lm(ms.log2(data, pseudocount=1), "~ group", **options),
    "lm with a trend": lambda data: FITS["lm"](data, trend=True, robust=True),
    "voom": lambda data: ms.voom(data, "~ group"),
    "glm": lambda data: ms.glm(data, "~ group"),
}


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    means = rng.lognormal(5, 1, (120, 1)) * rng.gamma(10, 0.1, (120, 9))
    values = rng.poisson(means).astype(float)
    values[3, :3] = values[7, 4] = np.nan
    return ms.Dataset(values, pd.DataFrame({"group": np.repeat(["a", "b", "c"], 3)}))


@pytest.mark.parametrize("model", FITS)
@pytest.mark.parametrize("genes", [[7, 50, 3], [50], [3]])
def test_some_genes_of_a_fit_answer_as_in_the_whole(counts, model, genes):
    fit = FITS[model](counts)
    some, columns = fit.take(np.array(genes)), ["effect", "se", "df", "p_value"]
    whole, part = (each.compare("group", "b", "a").table for each in (fit, some))
    pd.testing.assert_frame_equal(part[columns], whole[columns].take(genes), rtol=1e-6)
    assert part["status"].tolist() == whole["status"].take(genes).tolist()
    pd.testing.assert_frame_equal(some.residuals(), fit.residuals().take(genes))


@pytest.mark.parametrize("model", FITS)
def test_wrong_options_are_refused(counts, model):
    fit = FITS[model](counts)
    with pytest.raises(TypeError, match="treshold"):
        fit.compare("group", treshold=1)
    with pytest.raises(ms.ModstatError, match="method='score' is not known"):
        fit.compare("group", method="score")
    with pytest.raises(ms.ModstatError, match="joint test"):
        fit.test("group", threshold=1)
