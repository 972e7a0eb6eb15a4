"""Against limma's stored output."""

import numpy as np
import pytest

import modstat as ms
from modstat.linear.correlation import gene_correlations
from tests import reference


def table(case, name):
    return reference.table(f"limma/{case}/{name}")


def inputs(case):
    files = reference.scalars(f"limma/{case}")["inputs"]
    return [reference.table(f"limma/{name.removesuffix('.csv')}") for name in files]


def fit_case(case, design=None, **options):
    values, *weights = inputs(case)
    if weights:
        options["weights"] = weights[0]
    design = table(case, "design") if design is None else design
    return ms.lm(values, design, table(case, "samples"), **options)


def assert_close(ours, theirs, floor=1e-3):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6 * floor)


def assert_matches(result, expected, prefix=""):
    ours, interval = result.table, result.interval()
    columns = {
        "coef": ours["effect"],
        "t": ours["statistic"],
        "amean": ours["mean"],
        "df_total": ours["df"],
        "adj_p": ours["adj_p_value"],
        "ci_low": interval["low"],
        "ci_high": interval["high"],
    }
    tested = (ours["status"] == "ok").to_numpy()
    assert_close(ours["p_value"], expected[prefix + "p"], floor=0)
    for name in columns:
        if prefix + name in expected:
            assert_close(columns[name][tested], expected[prefix + name][tested])
    if prefix + "B" in expected:
        assert_close(result.log_odds(), expected[prefix + "B"], floor=1)


TREND, ROBUST, MOMENTS = {"trend": True}, {"robust": True}, {"estimator": "moments"}
CASES = {
    "two_group": {},
    "two_group_trend_robust": TREND | ROBUST,
    "paired": {},
    "dye_swap": {},
    "continuous": {},
    "trend": TREND,
    "robust": ROBUST,
    "trend_robust": TREND | ROBUST,
    "infinite_d0": {},
    "infinite_d0_robust": ROBUST,
    "infinite_d0_trend": TREND,
    "missing_current": {},
    "missing_current_trend": TREND,
    "missing_legacy": MOMENTS,
    "missing_legacy_trend": MOMENTS | TREND,
    "missing_legacy_robust": MOMENTS | ROBUST,
    "missing_legacy_trend_robust": MOMENTS | TREND | ROBUST,
}


@pytest.mark.parametrize("case", CASES)
def test_one_coefficient(case):
    fit, expected = fit_case(case, **CASES[case]), table(case, "results")
    assert_matches(fit.test(reference.scalars(f"limma/{case}")["coef"]), expected)
    if "sigma" in expected:
        assert_close(np.sqrt(fit.variances), expected["sigma"])
        assert_close(fit.residual_df, expected["df_residual"])


@pytest.mark.parametrize(
    ("case", "formula", "question"),
    [
        ("two_group", "~ 0 + group", ("group", "AML", "ALL")),
        ("paired", "~ time + subject", ("time", "post", "pre")),
        ("continuous", "~ age + genotype * treatment", ("age",)),
    ],
)
def test_formula_gives_the_matrix_answer(case, formula, question):
    assert_matches(fit_case(case, formula).compare(*question), table(case, "results"))


@pytest.mark.parametrize("options", [{}, ROBUST])
def test_genes_without_variance_leave_limmas_prior_of_the_others(options):
    (values,) = inputs("zero_variance")
    design = table("zero_variance", "design")
    whole = ms.lm(values, design, **options).test("groupB").table.iloc[30:]
    others = ms.lm(values.iloc[30:], design, **options).test("groupB").table
    assert_close(whole["p_value"], others["p_value"], floor=0)
    assert_close(whole["effect"], table("zero_variance", "results")["coef"].iloc[30:])


def test_treat():
    result = fit_case("treat").test("groupAML", threshold=0.5)
    assert_matches(result, table("treat", "results"))
    assert_close(result.log_p_value(), np.log(table("treat", "results")["p"]))


@pytest.mark.parametrize(
    ("case", "file"), [("factorial", "results"), ("weights_contrast", "results_exact")]
)
def test_contrasts_and_their_joint_test(case, file):
    fit, contrasts, expected = fit_case(case), table(case, "contrasts"), table(case, file)
    result = fit.contrast(contrasts)
    for name in contrasts:
        assert_matches(result[name], expected, f"{name}.")
    joint = fit.contrast(contrasts, joint=True).table
    assert_close(joint["statistic"], expected["F"])
    assert_close(joint["p_value"], expected["F_p"], floor=0)
    assert (joint["df_numerator"] == 2).all()


def test_factorial_in_plain_words():
    fit, expected = fit_case("factorial", "~ treatment * genotype"), table("factorial", "results")
    within = fit.compare("treatment", within="genotype")
    assert_matches(within["trt - ctl | genotype = WT"], expected, "trt_in_WT.")
    assert_matches(within["trt - ctl | genotype = KO"], expected, "trt_in_KO.")
    interaction = fit.interaction("treatment", "genotype")
    assert interaction.comparisons == ("(trt - ctl) × (WT - KO)",)
    assert_close(-interaction.table["statistic"], expected["interaction.t"])


@pytest.mark.parametrize("method", ["separate", "global", "hierarchical", "nestedF"])
@pytest.mark.parametrize("own_covariances", [False, True])
def test_decide(method, own_covariances):
    weights = np.ones(inputs("factorial")[0].shape) if own_covariances else None
    result = fit_case("factorial", weights=weights).contrast(table("factorial", "contrasts"))
    expected = table("factorial", "decide").filter(like=method)
    np.testing.assert_array_equal(result.decide(method).to_numpy(int), expected)


def test_sample_weights():
    expected = table("array_weights", "array_weights")
    estimated = fit_case("array_weights", sample_weights=True)
    assert_close(estimated.sample_weights, expected["reml_converged"])
    given = fit_case("array_weights", weights=expected["reml"])
    assert_matches(given.test("groupB"), table("array_weights", "results"))


@pytest.mark.parametrize("own_covariances", [False, True])
def test_block_correlation(own_covariances):
    case = "block_correlation"
    weights = np.ones(inputs(case)[0].shape) if own_covariances else None
    fit = fit_case(case, "~ group + time + (1 | subject)", weights=weights, correlation="consensus")
    expected = table(case, "results")
    assert_close(fit.correlation, reference.scalars(f"limma/{case}")["consensus"])
    assert_matches(fit.compare("group", "case", "ctl"), expected, "groupcase.")
    assert_matches(fit.compare("time", "post", "pre"), expected, "timepost.")
    ours = gene_correlations(fit.observations, fit.design, np.ones(16), fit.noise.subjects)
    assert_close(np.arctanh(ours), expected["atanh_rho"], floor=1)


def test_block_correlation_with_weights():
    case, formula = "block_correlation_weights", "~ cell + (1 | batch)"
    # limma stops short of the optimum here, so its fit is checked at its own consensus.
    assert fit_case(case, formula, correlation="consensus").correlation == pytest.approx(
        0.010204, abs=1e-6
    )
    fit = fit_case(case, formula, correlation=reference.scalars(f"limma/{case}")["consensus"])
    assert_matches(fit.compare("cell", "WT_trt", "WT_ctl"), table(case, "results"))
