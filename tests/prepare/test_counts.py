"""Filtering, normalisation factors and CPM."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import modstat as ms
from tests import reference

METHODS = ("tmm", "upper_quartile", "median_ratio")
STEPS = (ms.norm_factors, ms.cpm, ms.log_cpm, ms.filter_by_expr)


@pytest.fixture
def counts():
    return reference.table("counts/counts").astype(float)


def test_the_filter_is_edgers(counts):
    sheet, expected = reference.table("counts/samples"), reference.table("counts/keep")
    keep = ms.filter_by_expr(counts, "~ treatment * time + patient", samples=sheet)
    assert_array_equal(keep, expected["design"])
    for groups in ("time", "~ time", sheet["time"][::-1], list(sheet["time"])):
        assert_array_equal(ms.filter_by_expr(counts, groups, samples=sheet), expected["group"])
    assert counts[keep].shape == ms.Dataset(counts)[keep].shape == (expected["design"].sum(), 17)


def test_a_count_exactly_at_the_cutoff_passes():
    values = np.array([[10, 10, 10], [9, 10, 10], [984, 983, 983]])
    assert ms.filter_by_expr(values).tolist() == [True, False, True]


def test_a_large_group_needs_only_a_share_of_its_samples():
    values = np.array([[50] * 17 + [0] * 3, [50] * 16 + [0] * 4, [10**6] * 20])
    assert ms.filter_by_expr(values).tolist() == [True, False, True]


def test_the_filter_drops_unlabelled_samples_on_request(counts):
    groups = [None] + ["a", "b"] * 8
    with pytest.raises(ms.ModstatError, match=r"s01.*missing_samples"):
        ms.filter_by_expr(counts, groups)
    dropped = ms.filter_by_expr(counts, groups, missing_samples="drop")
    assert_array_equal(dropped, ms.filter_by_expr(counts.iloc[:, 1:], groups[1:]))


@pytest.mark.parametrize("method", METHODS)
def test_factors_are_edgers(counts, method):
    table = ms.norm_factors(counts, method)
    assert_allclose(table["factor"], reference.table("counts/factors")[method], rtol=1e-10)
    assert_allclose(table["size"], counts.sum() * table["factor"])


def test_log_cpm_is_edgers(counts):
    assert_allclose(ms.log_cpm(counts)[:20], reference.table("counts/log_cpm"), rtol=1e-10)


def test_cpm_divides_by_the_effective_size(counts):
    assert_allclose(ms.cpm(counts, None).sum(), 1e6)
    pd.testing.assert_frame_equal(ms.cpm(counts), counts / ms.norm_factors(counts)["size"] * 1e6)


@given(st.integers(0, 1000), st.sampled_from([1, 3, 50]))
def test_tmm_trims_tied_values_by_their_average_rank(seed, mean):
    values = np.random.default_rng(seed).poisson(mean, (60, 2)) + np.eye(60, 2)
    shares = values / values.sum(axis=0)
    both = (values > 0).all(axis=1)
    ratios, kept = np.log2(shares[both, 1] / shares[both, 0]), True
    for ranked, trim in ((ratios, 0.3), (np.log2(shares[both]).sum(axis=1), 0.05)):
        ranks, dropped = stats.rankdata(ranked), int(both.sum() * trim)
        kept &= (ranks >= dropped + 1) & (ranks <= both.sum() - dropped)
    weights = 1 / ((1 - shares[both]) / values[both]).sum(axis=1)
    factors = ms.norm_factors(values)["factor"]
    # Which sample is the reference can move a ratio's last digit, and with it a tie.
    if np.array_equal(stats.rankdata(ratios), stats.rankdata(ratios.round(9))):
        expected = np.average(ratios[kept], weights=weights[kept]) if kept.any() else 0
        assert np.log2(factors[1] / factors[0]) == pytest.approx(expected, abs=1e-12)
    assert factors.prod() == pytest.approx(1)


@pytest.mark.parametrize("mean", [0.05, 1, 50])
def test_tmm_selects_what_a_sort_finds(rng, mean, monkeypatch):
    values = rng.poisson(mean, (3000, 5)).astype(float)
    values[values[:, 0] > 0, 4] = 0
    values[0, 4] += 1
    selected = ms.norm_factors(values)
    monkeypatch.setattr("modstat.prepare.norm_factors._SELECTED_GENES", np.inf)
    pd.testing.assert_frame_equal(selected, ms.norm_factors(values), check_exact=True)


@pytest.mark.parametrize("method", METHODS)
def test_sizes_see_through_a_few_dominant_genes_and_missing_cells(rng, method):
    values = rng.poisson(rng.lognormal(6, 0.5, (2000, 1)) * [1, 2, 1, 1]).astype(float)
    values[:10, 2] *= 300
    values[rng.random(2000) < 0.3, 3] = np.nan
    sizes = ms.norm_factors(values, method)["size"]
    assert_allclose(sizes / sizes[0], [1, 2, 1, 1], rtol=0.03)


@pytest.mark.parametrize("step", STEPS)
def test_what_is_not_counts_is_refused(counts, step):
    with pytest.raises(ms.ModstatError, match="look logged"):
        step(np.log2(counts + 0.5).clip(0))
    with pytest.raises(ms.ModstatError, match=r"'s03' have no counts"):
        step(counts.assign(s03=0))
    counts.iloc[4, 1] = -1
    with pytest.raises(ms.ModstatError, match=r"negative.*g005.*s02"):
        step(counts)


def test_factors_that_cannot_be_estimated_say_why(counts):
    with pytest.raises(ms.ModstatError, match="at least 20"):
        ms.norm_factors(counts[:5])
    with pytest.raises(ms.ModstatError, match="its own library"):
        ms.cpm(counts[:1], None)
    with pytest.raises(ms.ModstatError, match="upper quartile is zero"):
        ms.norm_factors(np.eye(30), "upper_quartile")
    with pytest.raises(ms.ModstatError, match="in every sample"):
        ms.norm_factors(np.eye(30), "median_ratio")
    assert_allclose(ms.norm_factors(np.eye(30))["factor"], 1)
    with pytest.raises(ms.ModstatError, match="prior_count"):
        ms.log_cpm(counts, prior_count=0)


@given(st.integers(0, 1000), st.sampled_from(["any", "all"]))
def test_the_filter_by_observed_values(seed, in_groups):
    values = np.where(np.random.default_rng(seed).random((30, 10)) < 0.5, np.nan, 1.0)
    groups = np.array(list("abbabbabbb"))
    observed = pd.DataFrame(values.T).groupby(groups).count().T
    expected = getattr(observed >= [2, 4], in_groups)(axis=1)
    assert ms.filter_by_observed(values, groups, in_groups=in_groups).equals(expected)
