"""The plot of sheet columns against components and hidden factors."""

import numpy as np
import pytest
from scipy import stats

import modstat as ms
from benchmarks.simulations.hidden import study


def test_cells_are_adjusted_r_squared(rng):
    values, sheet, _ = study(rng, 24, 2, n_genes=500)
    sheet = sheet.assign(id=[f"s{i}" for i in range(24)], site="one", w1=sheet["w1"][1:])
    sheet["$lot$"] = np.arange(24) // 3
    fit = ms.lm(values, "~ group", sheet, hidden=2)
    factors = fit.design.hidden_factors()
    for ax in (ms.plot.associations(fit), ms.plot.associations(factors, samples=sheet)):
        labels = [label.get_text() for label in ax.get_yticklabels()]
        cells = dict(zip(labels, ax.images[0].get_array(), strict=True))
        assert set(cells) == {"w0 (slope)", "w1 (slope)", "group", r"\$lot\$"}
        r = stats.pearsonr(sheet["w1"][1:], factors["HF2"][1:]).statistic
        np.testing.assert_allclose(cells["w1 (slope)"][1], 1 - (1 - r**2) * 22 / 21)
        within = factors["HF1"].groupby(sheet["group"], observed=True).var().mean()
        np.testing.assert_allclose(cells["group"][0], 1 - within)
        assert f"{cells['w0 (slope)'][0]:.2f}" in [text.get_text() for text in ax.texts]


def test_nothing_to_show(rng):
    values, sheet, _ = study(rng, 12, 0, k=0, n_genes=200)
    with pytest.raises(ms.ModstatError, match="no hidden factor"):
        ms.plot.associations(ms.lm(values, "~ group", sheet, hidden="auto"))
    with pytest.raises(ms.ModstatError, match="samples=sheet"):
        ms.plot.associations(ms.pca(values))
