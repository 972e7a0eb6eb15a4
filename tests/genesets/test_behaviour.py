import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms

pytestmark = pytest.mark.parametrize("test", [ms.camera, ms.fry, ms.gsea])
SETS = {"first": range(20), "second": range(15, 60), "pair": [70, 71]}
SHEET = pd.DataFrame({"group": list("ABC") * 4, "patient": np.repeat(list("wxyz"), 3)})
FORMULA = "~ patient + group"


def values(seed=0, n_genes=200):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(n_genes, 12)) * rng.lognormal(0, 0.4, (n_genes, 1))
    y[:20, 1::3] += 2
    return y


def compared(y, formula=FORMULA, levels=("B", "A"), sheet=SHEET, **options):
    return ms.lm(y, formula, samples=sheet, **options).compare("group", *levels)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.table, other.table, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"trend": True, "robust": True},
        {"moderate": False},
        {"formula": "~ group + (1|patient)"},
    ],
)
def test_a_shifted_set_leads(test, options):
    result = test(compared(values(), **options), SETS)
    top = result.top(1).iloc[0]
    assert (top.name, top["direction"], top["n_genes"]) == ("first", "up", 20)
    assert top["adj_p_value"] < 0.01
    assert "B - A" in repr(pickle.loads(pickle.dumps(result)))


@given(st.integers(0, 999))
def test_the_coding_of_the_design_does_not_matter(test, seed):
    y, rng = values(seed), np.random.default_rng(seed)
    weights = rng.uniform(0.5, 2, y.shape) if seed % 2 else None
    result = compared(y, weights=weights)
    recoding = rng.normal(size=(6, 6)) + 4 * np.eye(6)
    refit = ms.lm(y, result.fit.design.matrix @ recoding, weights=weights)
    expected = test(result, SETS)
    assert_same(test(refit.contrast(recoding[4]), SETS), expected)
    assert_same(test(compared(y, "~ 0 + group + patient", weights=weights), SETS), expected)


def test_reversing_the_comparison_reverses_the_direction(test):
    # GSEA's NES is scaled by a simulated mean.
    column = "enrichment_score" if test is ms.gsea else "statistic"
    forward, back = (test(compared(values(), levels=pair), SETS).table for pair in ("BA", "AB"))
    np.testing.assert_allclose(forward[column], -back[column])
    assert (forward["direction"] != back["direction"]).all()


def test_several_comparisons_stack(test):
    both = test(compared(values(), levels=(["B", "C"], "A")), SETS)
    assert_same(both["C - A"], test(compared(values(), levels="CA"), SETS))
    assert both.to_limma()["comparison"].tolist() == ["B - A"] * 3 + ["C - A"] * 3


def test_a_threshold_or_a_side_changes_nothing(test):
    result = compared(values())
    strict = result.fit.compare("group", "B", "A", threshold=1, alternative="less")
    assert_same(test(strict, SETS), test(result, SETS))


def test_repeated_unknown_and_untested_genes_do_not_count(test):
    y = np.vstack([values(), np.full((1, 12), 0.1), np.full((1, 12), np.nan)])
    padded = {name: [*ids, *ids, 200, 201, 999, None] for name, ids in SETS.items()}
    assert_same(test(compared(y), padded), test(compared(values()), SETS))


def test_sets_without_genes_get_a_status_and_stay_out_of_the_fdr(test):
    result = compared(values())
    table = test(result, {**SETS, "empty": set(), "unknown": ("nope",)}).table
    assert table["status"].tolist() == ["ok"] * 3 + ["no tested gene"] * 2
    assert table[["p_value", "direction"]][3:].isna().all(axis=None)
    np.testing.assert_allclose(table["adj_p_value"][:3], test(result, SETS).table["adj_p_value"])


def test_sets_may_use_other_names_that_probes_share(test):
    entrez = pd.DataFrame({"entrez": [np.nan, *(np.arange(199) // 2 + 1000)]})
    result = compared(ms.Dataset(values(), genes=entrez))
    if test is ms.gsea:
        counted = test(result, {"a": ["1000", "1001", "nan"], "b": [1005]}, by="entrez")
        assert counted.table["n_genes"].tolist() == [2, 1]
        return
    by_name = test(result, {"a": ["1000", "1001", "nan"], "b": [1005]}, by="entrez")
    assert_same(by_name, test(result, {"a": [1, 2, 3, 4], "b": [11, 12]}))


def test_a_sample_of_weight_zero_is_as_if_absent(test):
    without = compared(values()[:, 1:], sheet=SHEET[1:].reset_index(drop=True))
    weighted = compared(values(), weights=[0] + [1] * 11)
    columns = ["statistic", "p_value"]
    np.testing.assert_allclose(*(test(r, SETS).table[columns] for r in (weighted, without)))


def test_missing_cells_cost_no_gene(test, rng):
    y = values()
    y[np.arange(200), rng.integers(12, size=200)] = np.nan
    y[0, :3] = np.nan
    table = test(compared(y), SETS).table
    assert table["n_genes"].tolist() == [20, 45, 2]
    assert table["p_value"].idxmin() == "first"


def test_large_offsets_and_threads_do_not_matter(test, set_threads):
    y = values(n_genes=9_000)
    sets = {size: range(size, 90 * size, 3) for size in range(1, 15 if test is ms.gsea else 100, 7)}
    set_threads(1)
    alone = test(compared(y), sets).table
    set_threads(3)
    pd.testing.assert_frame_equal(test(compared(y), sets).table, alone, check_exact=True)
    shifted = test(compared(y + 1e9), sets).table
    column = "enrichment_score" if test is ms.gsea else "statistic"
    np.testing.assert_allclose(shifted[column], alone[column], atol=1e-4)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_correlated_sets_keep_their_level(test, missing, rng):
    y = rng.normal(size=(1_500, 10, 12)) + 0.5 * rng.normal(size=(1_500, 1, 12))
    y[rng.uniform(size=y.shape) < missing] = np.nan
    sets = dict(enumerate(np.arange(15_000).reshape(-1, 10)))
    p = test(compared(y.reshape(-1, 12)), sets).table["p_value"]
    assert 0.01 < (p < 0.05).mean() < 0.065


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ([[1, 2]], "must map"),
        ({}, "must map"),
        (pd.DataFrame({"a": [1], "b": [1], "c": [1]}), "Keep just two"),
        ({"a": "TP53"}, "list of gene ids"),
        ({"a": ["TP53"]}, r"'TP53'.*by="),
        ({"a": np.arange(200) < 5}, "True and False"),
    ],
)
def test_bad_sets_are_refused(test, sets, message):
    with pytest.raises(ms.ModstatError, match=message):
        test(compared(values()), sets)


def test_other_results_are_refused(test):
    fit = compared(values()).fit
    for result, message in [
        (fit, "not a LinearFit"),
        (fit.test("group"), "joint test"),
        (ms.welch_t(values(), SHEET["group"], "B", "A"), r"ms\.lm"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            test(result, SETS)


def test_a_set_of_every_gene_or_of_untested_ones(test):
    y = values(n_genes=30)
    y[0] = 1
    whole = test(compared(y), {"all": range(30)}).table["status"].item()
    assert whole == ("ok" if test is ms.fry else "too few other genes")
    assert test(compared(y), {"constant": [0]}).table["status"].item() == "no tested gene"


@pytest.mark.parametrize("options", [{}, {"trend": True, "robust": True}, {"threshold": 1}])
def test_the_moderated_t_is_its_linear_model(test, options):
    y, compared_only = values(), (SHEET["group"] != "C").to_numpy()
    result = ms.moderated_t(y, SHEET["group"], "B", "A", **options)
    priors = {name: value for name, value in options.items() if name != "threshold"}
    sheet = SHEET[compared_only].reset_index(drop=True)
    expected = compared(y[:, compared_only], "~ group", sheet=sheet, **priors)
    assert_same(test(result, SETS), test(expected, SETS))


def correlated_counts(rng):
    means = np.exp(rng.normal(5, 1, (300, 10, 1)) + 0.15 * rng.normal(size=(300, 1, 12)))
    means[0, :, 1::3] *= 4
    return rng.negative_binomial(12, 12 / (12 + means)).reshape(-1, 12)


def test_a_glm_finds_the_shifted_set_and_keeps_its_level(test, rng):
    counts = correlated_counts(rng)
    counts[0, ::3] = 0
    fit = ms.glm(counts, "~ group", samples=SHEET)
    sets = dict(enumerate(np.arange(3_000).reshape(-1, 10)))
    table = test(fit.compare("group", "B", "A"), sets).table
    assert (table["p_value"].idxmin(), table["direction"][0]) == (0, "up")
    assert 0.01 < (table["p_value"][1:] < 0.05).mean() < 0.07


def test_sets_past_the_size_limits_stay_out_of_the_fdr(test):
    table = test(compared(values()), SETS, min_size=3, max_size=30).table
    assert table["status"].tolist() == ["ok", "more than 30 genes", "fewer than 3 genes"]
    assert table["n_genes"].tolist() == [20, 45, 2]
    assert table["adj_p_value"]["first"] == table["p_value"]["first"]
