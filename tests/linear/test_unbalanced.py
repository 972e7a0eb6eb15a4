"""The default test where a question rests unevenly on the samples."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import modstat as ms
from benchmarks import cohorts

UNEQUAL, HEAVY = "Moderated t for unequal variances", "Moderated t for heavy tails"


def simulate(sizes, sds=1.0, n_genes=4000, seed=0, tail_df=None):
    """Null genes with inverse-χ² variances, and a sheet. `sds` are by group, or gene × group."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    shape = n_genes, len(codes)
    values = rng.standard_t(tail_df, shape) if tail_df else rng.standard_normal(shape)
    values *= np.broadcast_to(sds, (n_genes, len(sizes)))[:, codes]
    values *= 0.25 * np.sqrt(6 / rng.chisquare(6, (n_genes, 1)))
    sheet = pd.DataFrame({"group": np.array(list("abcd"))[codes], "z": rng.normal(size=len(codes))})
    return values + 8, sheet


def error_rate(result, level=0.01):
    """Over the nominal one."""
    return np.mean(result.table["p_value"].dropna() < level) / level


@pytest.mark.parametrize("sizes", [(20, 5), (8, 2), (4, 3), (10, 1), (40, 5), (12, 3, 12)])
@pytest.mark.parametrize("n_genes", [60, 3000])
def test_normal_data_keep_limmas_numbers(sizes, n_genes):
    values, sheet = simulate(sizes, n_genes=n_genes)
    fit = ms.lm(values, "~ group + z", sheet)
    for ask in (fit.compare, fit.test):
        pd.testing.assert_frame_equal(ask("group").table, ask("group", method="limma").table)


def test_a_few_tied_groups_do_not_pass_for_unequal_variances():
    values, sheet = simulate((20, 5), n_genes=1000)
    values[:10, :20] = 0.1
    assert ms.lm(values, "~ group", sheet).compare("group").method == "Moderated t"


def test_golub_keeps_limmas_numbers(golub):
    default, limma = (
        ms.moderated_t(golub, "group", method=name) for name in ("calibrated", "limma")
    )
    pd.testing.assert_frame_equal(default.table, limma.table)
    assert default.method == "Moderated t"


def test_a_balanced_question_reads_the_data_only_once():
    values, sheet = simulate((6, 6, 6), (1, 3, 1))
    fit = ms.lm(values, "~ group", sheet)
    values[:] = 0
    assert fit.compare("group").method == "Moderated t"
    assert fit.test("group").method == "Moderated F"


def test_a_noisier_small_group_gets_its_own_variance():
    values, sheet = simulate((20, 5), (1, 3), 20_000)
    result = ms.moderated_t(values, sheet["group"])
    assert result.method == UNEQUAL
    assert "5 of the samples, with 3 times the SD" in " ".join(repr(result).split())
    assert 0.8 < error_rate(result) < 1.2
    for options in ({"method": "limma"}, {"equal_var": True}):
        assert error_rate(ms.moderated_t(values, sheet["group"], **options)) > 10


def test_a_ratio_that_varies_by_gene():
    sds = np.exp(np.random.default_rng(1).normal(0, 0.5, (20_000, 2)) * [0, 1])
    values, sheet = simulate((20, 5), sds, 20_000)
    assert 0.7 < error_rate(ms.moderated_t(values, sheet["group"]), 0.005) < 1.25


@pytest.mark.parametrize("formula", ["~ group", "~ group + z", "~ group + C(batch)"])
@pytest.mark.parametrize("options", [{}, {"trend": True, "robust": True}])
def test_covariates_gaps_and_joint_tests(formula, options):
    values, sheet = simulate((15, 5, 15), (1, 3, 1), 10_000)
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    fit = ms.lm(values, formula, sheet.assign(batch=np.arange(35) % 5), **options)
    assert 0.6 < error_rate(fit.compare("group", "b")) < 1.3
    assert 0.6 < error_rate(fit.test("group")) < 1.3


def test_equal_var_false_ignores_other_groups_and_loses_little():
    values, sheet = simulate((5, 5, 30), (1, 1, 0.2), 10_000)
    result = ms.lm(values, "~ group", sheet).compare("group", "b", equal_var=False)
    alone = ms.moderated_t(values[:, :10], sheet["group"][:10])
    assert result.method == UNEQUAL
    ratios = np.log(result.table["p_value"]) / np.log(alone.table["p_value"])
    assert_allclose(ratios, 1, atol=0.06)


def test_heavy_tails_with_a_far_point():
    values, sheet = simulate((30,), n_genes=40_000, tail_df=3)
    sheet.loc[0, "z"] = 6
    fit = ms.lm(values, "~ z", sheet)
    assert fit.compare("z").method == HEAVY
    assert (
        error_rate(fit.compare("z"), 0.001)
        < 1.5
        < error_rate(fit.compare("z", method="limma"), 0.001)
    )


def test_a_far_point_that_is_noisier_in_every_gene():
    values, sheet = simulate((1, 29), (2, 1), 20_000)
    sheet.loc[0, "z"] = 6
    fit = ms.lm(values, "~ z", sheet)
    assert 0.6 < error_rate(fit.compare("z")) < 1.2
    assert error_rate(fit.compare("z", method="limma")) > 4


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([{}, {"threshold": 0.2}, {"alternative": "less"}, {"equal_var": False}]),
    st.integers(0, 99),
)
def test_one_answer_whatever_the_function_and_the_order(options, seed):
    values, sheet = simulate((24, 4), (1, 2), 600, seed, tail_df=3)
    values[::7, seed % 28] = np.nan
    rng = np.random.default_rng(seed)
    genes, samples = rng.permutation(600), rng.permutation(28)
    result = ms.moderated_t(values, sheet["group"], **options)
    shuffled = values[genes][:, samples], "~ group", sheet.iloc[samples].reset_index(drop=True)
    other = ms.lm(*shuffled).compare("group", **options)
    assert result.method == other.method
    assert_allclose(other.table["p_value"], result.table["p_value"][genes], rtol=1e-5)
    if "threshold" not in options:
        low, high = pickle.loads(pickle.dumps(result)).interval(0.9).to_numpy().T
        assert ((low > 0) | (high < 0)).tolist() == (result.table["p_value"] < 0.1).tolist()


def test_equal_var_false_says_what_it_needs():
    values, sheet = simulate((6, 1), n_genes=50)
    with pytest.raises(ms.ModstatError, match=r"replicates in both groups.*'b'"):
        ms.moderated_t(values, sheet["group"], equal_var=False)
    with pytest.raises(ms.ModstatError, match="about a covariate"):
        ms.lm(values, "~ z", sheet).compare("z", equal_var=False)
    with pytest.raises(ms.ModstatError, match="pools the variances"):
        ms.moderated_t(values, sheet["group"], equal_var=False, method="limma")


def test_a_y_gene_in_three_men_keeps_a_tiny_p():
    data = ms.datasets.geuvadis()
    is_male = (data.samples["sex"] == "Male").to_numpy()
    few = data[:, ~is_male | (np.cumsum(is_male) <= 3)]
    table = ms.voom(few, "~ sex").compare("sex").table
    assert table.loc["ENSG00000129824", "p_value"] < 1e-10


@pytest.mark.parametrize(
    ("name", "method", "design"),
    [("golub", "lm", "leverage"), ("golub", "lm", "5v40"), ("geuvadis", "voom", "leverage")],
)
def test_random_splits_of_real_cohorts(name, method, design):
    cohort = next(cohort for cohort in cohorts.cohorts() if cohort.name == name)
    cohort = cohort._replace(values=cohort.values[:3000])
    known = cohorts.ON_COUNTS if cohort.is_counts else cohorts.ON_LOGS
    found = cohorts.rates(known[method], cohort, design, splits=40)
    assert found.any <= 0.12
    assert found.fdr <= 0.065
    assert found.power > 0.65


@pytest.mark.parametrize("sizes", [(5, 5, 30), (6, 3, 40)])
def test_two_small_noisy_groups_beside_a_large_one(sizes):
    values, sheet = simulate(sizes, [2, 2, 1])
    fit = ms.lm(values, "~ group", sheet)
    assert error_rate(fit.compare("group", "b", "a", method="limma")) > 5
    assert 0.5 < error_rate(fit.compare("group", "b", "a")) < 1.5


def test_an_interaction_with_a_small_noisy_group():
    values, sheet = simulate((24, 6), [1, 3])
    fit = ms.lm(values, "~ group * time", sheet.assign(time=np.tile(["early", "late"], 15)))
    assert error_rate(fit.test("group:time", method="limma")) > 5
    assert 0.5 < error_rate(fit.test("group:time")) < 1.5


def test_a_covariate_does_not_hide_the_smaller_group():
    values, sheet = simulate((5, 3), [1, 3], n_genes=10_000)
    # The two sides' shares of the estimate's variance come out even.
    sheet["z"] = [-0.4, 2.0, 1.6, -0.6, -1.1, -0.5, -1.0, -0.2]
    fit = ms.lm(values, "~ group + z", sheet)
    assert error_rate(fit.compare("group", method="limma")) > 1.8
    assert error_rate(fit.compare("group")) < 1.4
