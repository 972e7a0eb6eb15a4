"""Differential usage against limma, against identities, and on real data without a difference."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import modstat as ms

REFERENCE = Path(__file__).parents[1] / "reference" / "usage"
SHEET = pd.DataFrame({"group": list("aaabbb")})
GENE = np.arange(200) // 4


def exons(seed=0, n_samples=6):
    return np.random.default_rng(seed).normal(8, 0.3, (200, n_samples))


def usage_of(values, by=GENE, **options):
    return ms.differential_usage(ms.lm(values, "~ group", SHEET, **options).compare("group"), by)


def test_diff_splice():
    given, features, genes = (
        pd.read_csv(REFERENCE / f"{name}.csv") for name in ("input", "features", "genes")
    )
    y, w = (given.filter(like=prefix).to_numpy() for prefix in ("y.", "w."))
    result = ms.lm(y, "~ group", SHEET, weights=w).compare("group")
    usage = ms.differential_usage(result, given["gene"], method="limma")
    columns = ["effect", "statistic", "p_value"]
    assert_allclose(usage.table.loc[features["row"], columns], features[columns], rtol=1e-6)
    assert usage.table["p_value"].count() == len(features)
    by_gene = usage.by_gene.table.loc[genes["gene"]]
    assert_allclose(by_gene[["f", "f_p_value", "p_value"]], genes.iloc[:, 1:], rtol=1e-6)


def test_unmoderated_it_is_students_test_of_the_log_ratios():
    y = exons()
    usage = usage_of(y, moderate=False)
    ratios = y - (np.repeat(y.reshape(50, 4, 6).sum(axis=1), 4, axis=0) - y) / 3
    p = stats.ttest_ind(ratios[:, 3:], ratios[:, :3], axis=1).pvalue
    assert_allclose(usage.table["p_value"], p, rtol=1e-8)
    simes = stats.false_discovery_control(p.reshape(50, 4), axis=1).min(axis=1)
    assert_allclose(usage.by_gene.table["p_value"], simes, rtol=1e-8)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_a_genes_own_level_and_its_features_levels_cancel_despite_gaps(seed):
    rng, y = np.random.default_rng(seed), exons(seed)
    y[rng.random(y.shape) < 0.1] = np.nan
    moved = y + rng.normal(0, 2, (50, 6))[GENE] + rng.normal(0, 2, (200, 1))
    before, after = (usage_of(values, moderate=False).table for values in (y, moved))
    assert_allclose(after["effect"], before["effect"], atol=1e-4)


def test_features_without_company():
    y, by = exons(), GENE.astype(object)
    by[:3], y[4:7] = ["single", None, None], np.nan
    usage = usage_of(y, by)
    assert set(usage.table["status"][:8]) == {"no other feature of its gene"}
    assert usage.table["p_value"].count() == 192
    assert usage.by_gene.table["status"]["single"] == "fewer than two tested features"
    assert usage.by_gene.table["n_features"][2] == 4


@pytest.mark.parametrize("model", [ms.voom, ms.glm])
def test_counts(model):
    rng = np.random.default_rng(0)
    means = rng.uniform(100, 2000, (200, 1)) * rng.lognormal(0, 0.5, (50, 6))[GENE]
    means[:8, 3:] *= 4
    means[0, 3:] *= 4
    result = model(rng.poisson(means), "~ group", samples=SHEET).compare("group")
    usage = ms.differential_usage(result, GENE)
    assert usage.by_gene.top(fdr=0.01).index.tolist() == [0]
    assert usage.top(1)["effect"].to_dict() == {0: pytest.approx(2, abs=0.15)}


def test_a_glm_keeps_its_weights_and_offsets():
    rng = np.random.default_rng(0)
    offsets = 14 + rng.normal(0, 0.5, (200, 6))
    counts, weights = rng.poisson(np.exp(offsets - 7)), np.ones((200, 6))
    counts[::7, 0] *= 50
    weights[::7, 0] = 0
    options = {"offset": offsets, "weights": weights, "samples": SHEET}
    of_glm, of_voom = (
        ms.differential_usage(model(counts, "~ group", **options).compare("group"), GENE).table
        for model in (ms.glm, ms.voom)
    )
    assert_allclose(of_glm[["effect", "p_value"]], of_voom[["effect", "p_value"]], atol=1e-9)
    assert of_glm["effect"].abs().max() < 0.2


def test_scattered_features_in_many_blocks_leave_the_data_alone():
    rng = np.random.default_rng(0)
    values, genes = rng.normal(8, 0.3, (40_000, 6)), rng.permutation(40_000) // 4
    before = values.copy()
    effects = values[:, 3:].mean(axis=1) - values[:, :3].mean(axis=1)
    rest = (np.bincount(genes, effects)[genes] - effects) / 3
    assert_allclose(usage_of(values, genes).table["effect"], effects - rest, atol=1e-9)
    assert (values == before).all()


def test_several_comparisons_joint_tests_and_subjects():
    sheet = pd.DataFrame({"group": list("abc") * 4, "mouse": np.repeat(list("wxyz"), 3)})
    y = exons(n_samples=12)
    y[5, 2::3] += 3
    fit = ms.lm(y, "~ group + (1 | mouse)", sheet)
    usage = pickle.loads(pickle.dumps(ms.differential_usage(fit.compare("group"), GENE)))
    assert usage["c - a"].by_gene.comparisons == ("c - a",)
    assert usage["c - a"].by_gene.top(1).index.tolist() == [1]
    assert ms.differential_usage(fit.test("group"), GENE).top(1).index.tolist() == [5]
    assert repr(usage).startswith("Differential usage")


def test_bad_input():
    with pytest.raises(ms.ModstatError, match="result of a model"):
        ms.differential_usage(ms.welch_t(exons(), SHEET["group"]), GENE)
    with pytest.raises(ms.ModstatError, match="No gene has two features"):
        usage_of(exons(), np.arange(200))


def test_random_splits_of_real_counts_grouped_into_genes():
    counts, rng = ms.datasets.geuvadis().values, np.random.default_rng(0)
    counts = counts[counts.mean(axis=1) > 30][:600]
    rates = []
    for _ in range(30):
        split = counts[:, rng.permutation(counts.shape[1])[:6]]
        result = ms.voom(split, "~ group", samples=SHEET).compare("group")
        table = ms.differential_usage(result, np.arange(600) // 5).by_gene.table
        rates.append([(table["p_value"] < 0.05).mean(), (table["adj_p_value"] < 0.05).any()])
    below, any_call = np.mean(rates, axis=0)
    assert 0.02 < below < 0.065
    assert any_call <= 4 / 30


@pytest.mark.parametrize("test", [ms.camera, ms.fry, ms.gsea])
def test_set_tests_do_not_take_usage_for_two_plain_groups(test):
    with pytest.raises(ms.ModstatError, match=r"Differential usage.*over_representation"):
        test(usage_of(exons()), {"first": range(30)})


def test_shrinking_allows_for_a_factor_that_features_share(rng):
    values = exons() + np.outer(rng.normal(0, 0.5, 200), [0, 1, -1, 1, 2.5, 0])
    assert "empirical null" in usage_of(values).shrink().notes[-1]
