"""R's glm, glm.nb, zeroinfl, edgeR and voom, on the fixtures of tests/reference/counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import modstat as ms
from tests import reference

FORMULA = "~ treatment * time + patient"


def b_against_a(fit, **options):
    return fit.compare("treatment", "b", "a", at={"time": "early"}, **options).table


@pytest.mark.parametrize(
    "family", ["gaussian", "poisson", "quasipoisson", "binomial", "quasibinomial", "nb"]
)
def test_each_family_is_rs(experiment, family):
    expected = reference.table(f"counts/glm_{family}")
    data, options, unit = experiment[expected.index], {}, 1
    if "binomial" in family:
        data, options = data.with_values(reference.table("counts/successes")), {"trials": "trials"}
    elif family != "gaussian":
        options, unit = {"offset": np.log(experiment.values.sum(axis=0))}, np.log(2)
    fit = ms.glm(data, "~ time + dose", family, moderate=False, weights="weight", **options)
    wald = fit.test("dose", method="wald").table
    found = {
        **fit.diagnostics,
        **{f"estimate{i + 1}": fit.coefficients.iloc[:, i] for i in range(3)},
        "se3": wald["se"] * unit,
        "wald_p": wald["p_value"],
        "lrt_p": fit.test("dose", method="lrt").table["p_value"],
        "f_p": fit.test("dose", method="ql").table["p_value"],
        "fitted": fit.predict().iloc[:, 0],
        "deviance_residual": fit.residuals().iloc[:, 0],
        "pearson_residual": fit.residuals("pearson").iloc[:, 0],
    }
    for name in expected.columns.drop(["se1", "se2"]):
        assert_allclose(found[name], expected[name], rtol=1e-7, err_msg=name)
    first = fit.gene(expected.index[0])
    assert_allclose(first.coefficients["se"], expected.iloc[0][["se1", "se2", "se3"]], rtol=1e-7)


@pytest.mark.parametrize("family", ["zip", "zinb"])
def test_zero_inflated_fits_reach_pscls_likelihood(family):
    expected = reference.table(f"counts/glm_{family}")
    design = np.column_stack([np.ones(60), np.repeat([0, 1], 30)])
    fit = ms.glm(reference.table("counts/inflated"), design, family, offset=None)
    figures, table = fit.diagnostics, fit.contrast([0, 1], method="lrt").table
    # pscl only nears a boundary that modstat reaches.
    assert (figures["log_likelihood"] - expected["log_likelihood"]).between(-1e-8, 1e-4).all()
    assert_allclose(figures["zero_probability"], expected["zero_probability"], atol=1e-5)
    assert_allclose(table["effect"] * np.log(2), expected["slope"], atol=1e-5)
    ratio = 2 * (expected["log_likelihood"] - expected["null_log_likelihood"])
    assert_allclose(table["statistic"] ** 2, ratio, atol=1e-4)
    # Expected information against pscl's observed.
    assert_allclose(table["se"] * np.log(2), expected["se"], rtol=0.08)


def test_likelihood_ratios_at_a_given_dispersion_are_edgers(filtered):
    expected = reference.table("counts/edger")
    fit = ms.glm(filtered, FORMULA, dispersion=expected["dispersion"][::-1])
    single, joint = b_against_a(fit, method="lrt"), fit.test("treatment:time", method="lrt").table
    finite = expected["effect"].abs() < 10
    assert_allclose(single["effect"][finite], expected["effect"][finite], rtol=1e-6, atol=1e-6)
    assert_allclose(fit.diagnostics["deviance"], expected["deviance"], rtol=1e-6)
    assert_allclose(single["statistic"] ** 2, expected["single"], rtol=1e-6, atol=1e-6)
    assert_allclose(joint["p_value"], stats.chi2.sf(expected["joint"], 2), rtol=1e-6)


def test_thresholds_are_glmtreats(filtered):
    fit = ms.glm(filtered, FORMULA, dispersion=reference.table("counts/edger")["dispersion"])
    found = b_against_a(fit, method="lrt", threshold=0.5)["p_value"]
    expected = reference.table("counts/edger_tests")["treat"]
    assert_allclose(found, expected, rtol=1e-3)


def test_one_sample_against_one_at_a_given_dispersion_is_glmlrt(filtered):
    fit = ms.glm(filtered[:, :2], [[1, 0], [1, 1]], dispersion=0.1)
    expected = reference.table("counts/edger_tests")["one_against_one"]
    assert_allclose(fit.contrast([0, 1]).table["p_value"], expected, rtol=1e-4)
    with pytest.raises(ms.ModstatError, match=r'replicates.*"lrt"'):
        fit.contrast([0, 1], method="ql")


def test_quasi_likelihood_p_values_are_edgers(filtered):
    expected, fit = reference.table("counts/edger"), ms.glm(filtered, FORMULA)
    found, theirs = np.log(b_against_a(fit, method="ql")["p_value"]), np.log(expected["PValue"])
    # The two dispersion trends differ, and this edgeR does not adjust the deviance of low counts.
    assert_allclose(found, theirs, rtol=0.1, atol=0.05)
    assert np.median(np.abs(found - theirs)) < 0.01
    ratios = fit.diagnostics["dispersion"] / expected["trended"]
    assert np.median(np.abs(np.log(ratios))) < 0.1


@pytest.mark.parametrize(
    ("case", "formula", "options", "tolerance"),
    [
        ("span05", FORMULA, {}, 1e-9),
        # limma's iterations stop at about this distance from the estimates.
        ("sample_weights", FORMULA, {"sample_weights": True}, 1e-4),
        ("blocks", "~ treatment * time + (1 | patient)", {"correlation": "consensus"}, 1e-4),
    ],
)
def test_voom_is_limmas(filtered, case, formula, options, tolerance):
    expected = reference.table(f"counts/voom_{case}")
    table = b_against_a(ms.voom(filtered, formula, span=0.5, **options))
    for name in ("effect", "mean", "statistic", "p_value"):
        assert_allclose(table[name], expected[name], rtol=0, atol=tolerance, err_msg=name)


def test_voom_with_the_adaptive_span_and_all_zero_genes(experiment):
    expected, table = (
        reference.table("counts/voom_unfiltered"),
        b_against_a(ms.voom(experiment, FORMULA)),
    )
    assert_allclose(table["effect"][:-5], expected["effect"][:-5], atol=1e-9)
    assert_allclose(table["mean"], expected["mean"], atol=1e-9)
    assert (table["status"][-5:] == "constant").all()
