"""Published textbook fits, to the digits printed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modstat as ms

# ENSG00000000460 of the parathyroid experiment, SRA study SRP012167.
COUNT = [396, 207, 210, 212, 221, 173, 611, 199, 1817, 286, 1869, 238]
COUNT += [188, 102, 389, 294, 778, 162, 85, 339, 229, 314, 350]
DEPTH = [9102683, 10827109, 5217761, 9706035, 5700022, 7854568, 8610014, 6844144, 24584280]
DEPTH += [8267977, 23590411, 8247122, 7341000, 8064268, 12481958, 16310090, 23697329, 7642648]
DEPTH += [7701432, 7135899, 13818393, 6099942, 15825211]
SHEET = (
    pd.DataFrame(
        [*product([1, 2, 3, 4], ["Control", "DPN", "OHT"], ["24h", "48h"])],
        columns=["patient", "treatment", "time"],
    )
    .drop(index=18)
    .reset_index(drop=True)
)
FORMULA = "~ treatment * time + C(patient)"
NAMES = ["Intercept", "treatment[T.DPN]", "time[T.48h]"]


def test_logistic_regression():
    y, x = [0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1], np.arange(-3, 3.5, 0.5)
    fit = ms.glm(y, "~ x", "binomial", samples=pd.DataFrame({"x": x}))
    table = fit.gene().coefficients
    assert_allclose(table["estimate"], [0.2331067, 0.8053177], atol=5e-8)
    assert_allclose(table["se"], [0.6881364, 0.4440177], atol=5e-8)
    slope = fit.test("x", method="wald").table.iloc[0]
    assert_allclose(slope[["effect", "p_value"]].astype(float), [0.8053177, 0.0697229], atol=5e-8)


def test_poisson_overdispersion():
    figures = ms.glm(COUNT, FORMULA, "poisson", samples=SHEET).diagnostics
    assert figures["overdispersion"].item() == pytest.approx(115.2631, abs=5e-5)


def test_negative_binomial_without_an_offset():
    fit = ms.glm(COUNT, FORMULA, samples=SHEET)
    gene, figures = fit.gene(), fit.diagnostics.iloc[0]
    assert figures["theta"] == pytest.approx(5.797945, abs=5e-7)
    assert figures["fit_p_value"] == pytest.approx(0.04729423, rel=1e-5)
    assert (round(figures["theta_se"], 2), round(figures["aic"], 2)) == (1.69, 308.63)
    deviances = figures["null_deviance"], figures["deviance"], 2 * figures["log_likelihood"]
    assert_allclose(deviances, [90.709, 23.560, -288.632], atol=5e-4)
    expected = [[5.622089, 0.279514], [0.415319, 0.324036], [-0.854023, 0.325959]]
    assert_allclose(gene.coefficients.loc[NAMES, ["estimate", "se"]], expected, atol=2e-6)
    assert_allclose(gene.residuals.agg(["min", "max"]), [-1.7692, 1.5579], atol=5e-5)
    assert all(line in gene.summary() for line in ("Theta: 5.7979", "Residual df: 14", "AIC"))


def test_negative_binomial_with_an_offset():
    fit = ms.glm(COUNT, FORMULA, offset=np.log(DEPTH), samples=SHEET)
    gene, figures = fit.gene(), fit.diagnostics.iloc[0]
    assert figures["theta"] == pytest.approx(82.98037, abs=5e-6)
    assert (round(figures["theta_se"], 1), round(figures["aic"], 2)) == (34.2, 253.94)
    deviances = figures["null_deviance"], figures["deviance"], 2 * figures["log_likelihood"]
    assert_allclose(deviances, [422.284, 24.637, -233.939], atol=5e-4)
    expected = [[-10.11672, 0.08217], [0.09023, 0.09418], [-0.89874, 0.10008]]
    assert_allclose(gene.coefficients.loc[NAMES, ["estimate", "se"]], expected, atol=5e-6)
    assert_allclose(gene.residuals.agg(["min", "max"]), [-2.1746, 1.6033], atol=5e-5)


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        (None, [1.64277658, 3.75083592, 3.6676223, 2.75849551, 0.13615681, 0.07991173, 0.46952521]),
        (
            np.log(DEPTH),
            [0.91792044, 6.84868664, 2.04982086, 10.7937945, 1.36995308, 1.78481023, 0.03194304],
        ),
    ],
)
def test_the_seven_contrasts(offset, expected):
    fit = ms.glm(COUNT, FORMULA, offset=offset, samples=SHEET)
    simple = fit.compare("treatment", ["DPN", "OHT"], "Control", within="time", method="wald")
    crossed = fit.interaction("treatment", "time", method="wald")
    statistics = pd.concat([simple.table, crossed.table])["statistic"]
    assert_allclose(statistics**2, expected, atol=2e-5, rtol=2e-5)


def test_aic_prefers_the_negative_binomial():
    families = ("gaussian", "poisson", "nb")
    aic = pd.DataFrame({f: ms.glm(COUNT, FORMULA, f, samples=SHEET).aic for f in families})
    assert aic.idxmin(axis=1).item() == "nb"
