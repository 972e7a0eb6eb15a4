"""Each group against the rest, and sparse input read by its entries."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import modstat as ms

ONE_PASS = [ms.welch_t, ms.student_t, ms.mann_whitney, ms.variance_f]


def cells(seed=0, n_genes=40, n_cells=90):
    """Mostly zeros, with ties, negative values, an empty gene and a perfect marker."""
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.arange(n_cells) % 4)
    detected = rng.random((n_genes, n_cells)) < rng.random((n_genes, 1))
    values = detected * rng.normal(1, 1, detected.shape)
    values[::2] = values[::2].round(1)
    values[0], values[1] = 0, (clusters == 2) * rng.uniform(1, 3, n_cells)
    return values, clusters


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.table, expected.table, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("test", ONE_PASS)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_each_against_the_rest_equals_one_at_a_time(test, gaps, rng):
    values, clusters = cells()
    values[rng.random(values.shape) < gaps] = np.nan
    values[5, clusters == 1] = np.nan if gaps else 0
    result = test(values, clusters, reference="rest", alternative="greater")
    assert (
        result.comparisons == ("0 - rest", "1 - rest", "2 - rest", "3 - rest")
        or test is ms.variance_f
    )
    for cluster in range(4):
        labels = np.where(clusters == cluster, str(cluster), "rest")
        expected = test(values, labels, str(cluster), "rest", alternative="greater")
        assert_same(result[cluster], expected)
        assert_same(test(values, clusters, cluster, "rest", alternative="greater"), expected)


def test_markers_equal_scipy():
    values, clusters = cells()
    values[1:, 0] += 0.5
    table = ms.mann_whitney(sparse.csc_array(values), clusters, reference="rest")["2 - rest"].table
    expected = stats.mannwhitneyu(
        values[1:, clusters == 2], values[1:, clusters != 2], axis=1, method="asymptotic"
    )
    assert_allclose(table["p_value"][1:], expected.pvalue, rtol=1e-10)
    assert table["auc"][1] == 1


def test_a_group_named_rest_is_that_group():
    values, clusters = cells()
    labels = np.array(["rest", "walk", "run", "swim"])[clusters]
    assert ms.welch_t(values, labels, "run", "rest").n_samples == np.sum(clusters % 2 == 0)


def test_a_cluster_of_one_cell_does_not_hold_up_the_others():
    values, clusters = cells()
    clusters[0] = 9
    result = ms.welch_t(values, clusters, reference="rest")
    assert set(result["9 - rest"].table["status"]) == {"too few values"}
    assert result["2 - rest"].table["p_value"][1] < 1e-10


@pytest.mark.parametrize("test", [ms.moderated_t, ms.robust_t])
def test_other_tests_take_one_group_at_a_time(test):
    values, clusters = cells()
    with pytest.raises(ms.ModstatError, match="level="):
        test(values, clusters, reference="rest")
    assert test(values, clusters, 2, "rest").comparisons == ("2 - rest",)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([sparse.csr_array, sparse.csc_array]), st.booleans())
def test_entries_give_the_dense_answer(seed, layout, is_view):
    values, clusters = cells(seed)
    stored = layout(values)
    stored.data[::11] = 0
    dense, thin = (ms.Dataset(given) for given in (stored.toarray(), stored))
    if is_view:
        genes, samples = np.arange(39, 0, -2), np.random.default_rng(seed).permutation(90)[:70]
        dense, thin, clusters = (
            dense.view(genes, samples),
            thin.view(genes, samples),
            clusters[samples],
        )
    for test in (ms.welch_t, ms.mann_whitney):
        for picked in ((None, "rest"), (3, 1)):
            assert_same(test(thin, clusters, *picked), test(dense, clusters, *picked))
    for test in (ms.oneway_f, ms.kruskal):
        assert_same(test(thin, clusters), test(dense, clusters))


@pytest.mark.parametrize("test", [ms.welch_t, ms.mann_whitney])
def test_entries_that_sums_would_get_wrong(test, rng):
    values, clusters = cells()
    options = {"groups": clusters, "reference": "rest", "check_scale": False}
    whole = sparse.csr_array(values)
    twice = np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr
    assert_same(test(sparse.csr_array(twice, values.shape), **options), test(values, **options))
    for odd in (1e9 + rng.normal(0, 1e-3, 90), np.r_[np.nan, values[3, 1:]]):
        values[3] = odd
        assert_same(test(sparse.csr_array(values), **options), test(values, **options))


@given(st.integers(0, 10**6), st.sampled_from([sparse.csr_array, sparse.csc_array]))
@settings(max_examples=20)
def test_ranks_by_stripes_of_any_genes_and_cells(seed, store):
    values, clusters = cells(seed)
    rng = np.random.default_rng(seed)
    genes, chosen = rng.permutation(40)[: rng.integers(1, 41)], rng.permutation(90)[:70]
    matrix = store(values)
    # Zeros that are stored.
    matrix.data[::7] = 0
    expected = ms.mann_whitney(matrix.toarray()[np.ix_(genes, chosen)], clusters[chosen], 2, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("modstat.data.sparse_genes._STRIPE_ENTRIES", 60)
        patch.setattr("modstat.data.sparse_genes._ENTRIES_PER_SAMPLE", 1)
        view = ms.Dataset(matrix).view(genes, chosen)
        found = ms.mann_whitney(view, clusters[chosen], 2, 1)
    pd.testing.assert_frame_equal(found.table.reset_index(drop=True), expected.table, rtol=1e-9)


@pytest.mark.parametrize("far", range(3))
@pytest.mark.parametrize("level", [0, 2e9])
def test_the_rest_keeps_a_small_spread_far_from_the_group(rng, far, level):
    values, clusters = 1e9 + 1e-3 * rng.normal(size=(2, 12)), np.arange(12) // 4
    values[:, clusters == far] = level
    expected = (values[:, clusters != far] - 1e9).std(axis=1, ddof=1) / np.sqrt(8)
    found = ms.welch_t(values, clusters, reference="rest")[far].table["se"]
    assert_allclose(found, expected, rtol=1e-3)
