import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import modstat as ms
from modstat.numerics.ranks import row_quantiles
from tests import reference

CELLS = st.one_of(st.integers(-3, 3).map(float), st.floats(-20, 20), st.just(np.nan))
MATRICES = arrays(float, st.tuples(st.integers(2, 30), st.integers(1, 5)), elements=CELLS)


def plain_quantile_normalisation(values):
    grid = np.linspace(0, 1, len(values))
    columns = [column for column in values.T if not np.isnan(column).all()]
    if not columns:
        return values
    target = np.mean([np.nanquantile(column, grid) for column in columns], axis=0)
    ranks = stats.rankdata(values, axis=0, nan_policy="omit")
    counts = np.isfinite(values).sum(axis=0)
    levels = np.where(counts > 1, (ranks - 1) / np.maximum(counts - 1, 1), ranks / 2)
    return np.interp(levels, grid, target)


def test_quantiles_equal_limma_with_ties_and_missing_values():
    normalised = ms.quantile_normalise(reference.table("limma/data/unnormalised"), shared=False)
    np.testing.assert_allclose(normalised, reference.table("limma/quantile/normalised"), rtol=1e-12)


@given(MATRICES)
def test_quantiles_follow_the_definition(values):
    expected = plain_quantile_normalisation(values)
    np.testing.assert_allclose(ms.quantile_normalise(values, shared=False), expected, atol=1e-11)


@pytest.mark.parametrize("spread", [1e-5, 1e-2, 1e3])
def test_quantiles_keep_the_order_of_close_values(rng, spread):
    values = 1e9 + rng.normal(0, spread, (5_000, 3))
    values[0] = 0
    expected = plain_quantile_normalisation(values)
    np.testing.assert_allclose(ms.quantile_normalise(values), expected, rtol=1e-15)


def test_a_sample_with_no_value_changes_no_other(rng):
    values = rng.normal(size=(50, 4))
    values[:, 1] = np.nan
    for normalise in (ms.quantile_normalise, ms.median_normalise):
        result = normalise(values)
        assert np.isnan(result[:, 1]).all()
        np.testing.assert_allclose(result[:, [0, 2, 3]], normalise(values[:, [0, 2, 3]]))


@given(MATRICES)
def test_medians_become_their_mean(values):
    values = np.vstack([values, np.ones(values.shape[1])])
    medians = np.nanmedian(values, axis=0)
    expected = values - medians + medians.mean()
    np.testing.assert_allclose(ms.median_normalise(values, shared=False), expected, atol=1e-12)


def test_medians_refuse_unlogged_values(rng):
    values = rng.lognormal(6, 2, (500, 4))
    with pytest.raises(ms.ModstatError, match=r"ms\.log2"):
        ms.median_normalise(values)
    medians = np.median(ms.median_normalise(values, check_scale=False), axis=0)
    np.testing.assert_allclose(medians, np.median(values, axis=0).mean())


@pytest.mark.parametrize("normalise", [ms.quantile_normalise, ms.median_normalise])
def test_one_gene_is_not_normalised_by_itself(normalise):
    with pytest.raises(ms.ModstatError, match="one gene"):
        normalise([1.0, 2.0, 3.0])


SHARING = [ms.median_normalise, ms.quantile_normalise, ms.ratio_normalise]


@pytest.mark.parametrize("normalise", SHARING)
def test_gaps_that_follow_intensity_shift_no_gene(normalise, rng):
    truth = rng.normal(22, 2, (3000, 1)) + rng.normal(0, 0.05, (3000, 6))
    values = truth - np.repeat([0, 1], 3)
    values[values < 20] = np.nan
    normalised = normalise(values)
    assert np.array_equal(np.isnan(normalised), np.isnan(values))
    assert abs(np.nanmedian(normalised[:, 3:] - normalised[:, :3])) < 0.02


@pytest.mark.parametrize("normalise", SHARING)
def test_a_cohort_with_no_complete_gene(normalise, rng):
    values = rng.normal(22, 2, (2000, 1)) + rng.normal(0, 0.1, (2000, 80)) + rng.normal(size=80)
    values[rng.random(values.shape) < 0.15] = np.nan
    residuals = (normalised := normalise(values)) - np.nanmean(normalised, axis=1, keepdims=True)
    assert np.nanmedian(residuals, axis=0).std() < 0.08


@given(MATRICES)
def test_quantiles_on_shared_genes_keep_each_samples_order(values):
    normalised = ms.quantile_normalise(values)
    in_order = np.take_along_axis(normalised, np.argsort(values, axis=0), axis=0)
    assert not (np.diff(in_order, axis=0) < -1e-9).any()
    assert np.array_equal(np.isnan(normalised), np.isnan(values))


def test_ratios_are_the_size_factors_of_counts(rng):
    counts = rng.poisson(rng.lognormal(6, 1, (201, 1)) * [1, 2, 3, 1]) + 1
    logs = np.log2(counts)
    levels = np.log2(ms.norm_factors(counts, "median_ratio")["size"].to_numpy())
    np.testing.assert_allclose(ms.ratio_normalise(logs), logs - levels + levels.mean())


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_many_genes_that_rise_do_not_drag_the_ratios(rng, gaps):
    values = rng.normal(20, 2, (4000, 1)) + rng.normal(0, 0.2, (4000, 12)) + rng.normal(size=12)
    values[:1400, 6:] += 1
    values[rng.random(values.shape) < gaps] = np.nan
    data = ms.Dataset(values)
    checked, plain = ms.ratio_normalise(data), ms.ratio_normalise(data, controls=slice(None))
    left = [
        np.nanmean(x.values[1400:, 6:]) - np.nanmean(x.values[1400:, :6]) for x in (checked, plain)
    ]
    assert abs(left[0]) < 0.03
    assert left[1] < -0.1
    assert "vary least" in repr(checked)
    assert "vary least" not in repr(data) + repr(plain)


def test_controls_set_the_level_where_most_genes_change(rng):
    values = rng.normal(20, 2, (100, 1)) + np.arange(2)
    values[10:, 1] += 3
    changes = np.diff(ms.ratio_normalise(values, controls=np.arange(100) < 10))[:, 0]
    np.testing.assert_allclose(changes, [0] * 10 + [3] * 90, atol=1e-12)
    values[:10, 0] = np.nan
    with pytest.raises(ms.ModstatError, match="samples 0 have no value for any"):
        ms.ratio_normalise(values, controls=slice(10))


def test_loess_equals_limma():
    normalised = ms.loess_normalise(reference.table("prepare/peptides").drop(columns="protein"))
    np.testing.assert_allclose(normalised, reference.table("prepare/loess"), rtol=1e-10)


@given(MATRICES, st.floats(0, 1))
def test_row_quantiles_equal_numpy(values, level):
    values = np.column_stack([values, np.ones(len(values))])
    for levels in (level, np.array([level, 0.5])):
        expected = np.nanquantile(values, levels, axis=1).T
        np.testing.assert_allclose(row_quantiles(values, levels), expected, atol=1e-12)
