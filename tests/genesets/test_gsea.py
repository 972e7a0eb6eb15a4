from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modstat as ms


def walked(scores, members):
    """The textbook's running sum over scores in falling order, for rows of members."""
    inside = np.zeros((len(members), len(scores)), dtype=bool)
    np.put_along_axis(inside, np.asarray(members), True, axis=1)
    rises = np.cumsum(inside * np.abs(scores), axis=1)
    sums = rises / rises[:, -1:] - np.cumsum(~inside, axis=1) / (~inside[0]).sum()
    return np.take_along_axis(sums, np.abs(sums).argmax(axis=1)[:, None], axis=1)[:, 0]


def falling(rng, n_genes):
    return pd.Series(np.sort(rng.standard_t(4, n_genes))[::-1])


@given(st.integers(0, 999), st.integers(1, 59))
def test_the_score_is_the_running_sums_furthest_point(seed, size):
    rng = np.random.default_rng(seed)
    scores, members = falling(rng, 60), rng.permutation(60)[:size]
    row = ms.gsea(scores, {"set": members}).table.iloc[0]
    assert abs(row["enrichment_score"]) == pytest.approx(abs(walked(scores.values, [members])[0]))
    assert 0 < row["p_value"] <= 1


def test_the_leading_edge_runs_from_the_end_to_the_peak():
    scores = pd.Series(np.linspace(5, -5, 20), list("abcdefghijklmnopqrst"))
    table = ms.gsea(scores, {"top": list("acbl"), "bottom": list("istr")}).table
    assert table["leading_edge"].tolist() == ["a, b, c", "t, s, r"]
    assert table["direction"].tolist() == ["up", "down"]


def test_p_values_and_nes_against_every_possible_set(rng):
    scores = falling(rng, 32)
    sets = np.array(list(combinations(range(32), 5)))
    null = walked(scores.values, sets)
    for sign in (1, -1):
        order = np.argsort(-sign * null)[: np.sum(sign * null > 0)]
        chosen = order[[30, 100, 1_000, 10_000, 50_000]]
        table = ms.gsea(scores, dict(enumerate(sets[chosen]))).table
        sizes = np.abs(null[order])
        exact = [np.mean(sizes >= abs(score) - 1e-12) for score in null[chosen]]
        np.testing.assert_allclose(np.log(table["p_value"]), np.log(exact), atol=np.log(1.5))
        np.testing.assert_allclose(table["statistic"], null[chosen] / sizes.mean(), rtol=0.03)


@pytest.mark.parametrize("size", [10, 27, 100])
def test_the_far_tail_is_smirnovs_where_weights_are_equal(size):
    n_genes = 4_000
    scores = pd.Series(np.linspace(1 + 1e-6, 1, n_genes))
    spans = n_genes * (1 - np.sqrt(np.array([3, 6, 9, 13]) / 2 / size))
    sets = {span: np.linspace(0, span, size).astype(int) for span in spans}
    table = ms.gsea(scores, sets).table
    for members, p_value in zip(sets.values(), table["p_value"], strict=True):
        others = np.setdiff1d(np.arange(n_genes), members)
        exact = stats.ks_2samp(members, others, method="exact").pvalue
        assert exact > 5e-8
        assert 1 / 1.5 < p_value / exact < 1.5


def test_beyond_the_simulated_tail_p_keeps_falling(rng):
    scores = falling(rng, 5_000)
    sets = {step: np.arange(100) * step for step in (1, 3, 6, 10, 15)}
    result = ms.gsea(scores, sets)
    assert (np.diff(result.log_p_value()) > 0).all()
    assert 0 < result.table["p_value"].min() < 1e-80


@given(st.integers(0, 999))
def test_neither_ties_nor_other_sets_make_the_order_matter(seed):
    rng = np.random.default_rng(seed)
    scores = pd.Series(rng.normal(size=100).round(), [f"g{i}" for i in range(100)])
    sets = {name: rng.choice(scores.index, 8) for name in "ab"}
    table = ms.gsea(scores, sets).table.drop(columns="adj_p_value")
    shuffled = ms.gsea(scores.sample(frac=1, random_state=seed), {"b": sets["b"][::-1]}).table
    pd.testing.assert_frame_equal(shuffled[table.columns], table[1:], check_exact=True)


def test_tied_genes_are_interchangeable():
    scores = pd.Series([3, 1, 1, 1, 0, -1, -2], list("abcdefg"))
    table = ms.gsea(scores, {"first": ["a", "b"], "last": ["a", "d"]}).table
    assert table["enrichment_score"].tolist() == [0.75, 0.75]


@pytest.mark.parametrize(("n_top", "size"), [(600, 2), (600, 37), (30, 10), (2_400, 20)])
def test_a_ranking_of_two_values_has_the_hypergeometric_tail(n_top, size):
    law, usual = stats.hypergeom(3_000, n_top, size), size * n_top // 3_000
    scores, counts = pd.Series(np.where(np.arange(3_000) < n_top, 1, -1)), np.r_[usual:size] + 1
    table = ms.gsea(scores, {k: np.r_[:k, n_top : n_top + size - k] for k in counts}).table
    exact = law.sf(counts - 1) / law.sf(usual)
    errors = np.abs(np.log(table["p_value"].to_numpy() / exact))
    # Beyond the simulated tail, the rate gives the order of magnitude.
    assert (errors < np.where(exact > 1e-6, np.log(1.5), -0.1 * np.log(exact))).all()


def test_a_genes_scores_are_averaged_and_missing_ones_left_out(rng):
    scores, sets = falling(rng, 50), {"set": range(0, 20, 2)}
    doubled = pd.concat([scores * 2, scores * 0, pd.Series({50: np.nan})]).astype(object)
    pd.testing.assert_frame_equal(ms.gsea(doubled, sets).table, ms.gsea(scores, sets).table)
    assert "assumes that they are independent" in repr(ms.gsea(scores, sets))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.arange(5.0), "Series of numbers"),
        (pd.Series([1, "#NUM!", None, 2]), "holds '#NUM!'\\."),
        (pd.Series([True, False]), "over_representation"),
        (pd.Series([1, np.inf, 2]), "infinite"),
        (pd.Series([1, 1, np.nan]), "all equal"),
    ],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.gsea(scores, {"set": [0]})


def test_a_fit_is_scored_by_its_t_and_gives_fine_p_values(golub):
    result = ms.moderated_t(golub, "group")
    t = result.table["statistic"]
    sets = {"top": t.nlargest(300).index[::6], "any": t.index[:40]}
    rotated, permuted = (ms.gsea(given, sets).table for given in (result, t))
    np.testing.assert_allclose(rotated["enrichment_score"], permuted["enrichment_score"])
    assert (rotated["p_value"] >= permuted["p_value"]).all()
    assert rotated["p_value"]["top"] < 1e-6
    with pytest.raises(ms.ModstatError, match="limit"):
        ms.gsea(result, sets, rotations=10**9)


def test_the_order_and_the_container_of_a_sets_ids_change_no_bit(golub):
    result, ids = ms.moderated_t(golub, "group"), list(golub.genes.index[:99])
    for test in (ms.gsea, ms.camera):
        forwards = test(result, {"set": ids}).table
        backwards = test(result, pd.Series({"set": ids[::-1]})).table
        pd.testing.assert_frame_equal(forwards, backwards, check_exact=True)


@pytest.mark.parametrize("per_group", [3, 10])
def test_co_expressed_sets_keep_their_level_on_random_splits(golub, rng, per_group):
    y = np.asarray(golub.values)[:1_000, golub.samples["group"] == "ALL"]
    sets = dict(enumerate(np.argsort(-np.corrcoef(y)[:60], axis=1)[:, :32]))
    rates = []
    for _ in range(25):
        split = y[:, rng.permutation(27)[: 2 * per_group]]
        result = ms.moderated_t(split, np.arange(2 * per_group) % 2)
        tests = (
            ms.gsea(result, sets, rotations=200),
            ms.camera(result, sets),
            ms.gsea(result.table["statistic"], sets),
        )
        rates.append([(test.table["p_value"] < 0.05).mean() for test in tests])
    rotated, camera, permuted = np.mean(rates, axis=0)
    assert max(rotated, camera) < 0.065
    assert permuted > 0.3
