import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms
from modstat.prepare import impute
from tests import reference


def one_gene_at_a_time(values, neighbours):
    filled, means = values.copy(), np.nanmean(values, axis=0)
    masked = np.ma.masked_invalid(values)
    for gene, row in enumerate(masked):
        distances = np.square(masked - row).mean(axis=1).filled(np.inf)
        distances[gene] = np.inf
        nearest = [other for other in np.argsort(distances) if np.isfinite(distances[other])]
        lent = masked[nearest[:neighbours]].mean(axis=0).filled(means)
        filled[gene] = row.filled(lent)
    return filled


def gapped(seed, n_genes):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n_genes, 6))
    for row in values[1:]:
        row[rng.choice(6, rng.integers(4), replace=False)] = np.nan
    return values


@given(st.integers(0, 1000), st.sampled_from([2, 5, 40]), st.integers(1, 12))
def test_matches_a_search_gene_by_gene(seed, n_genes, neighbours):
    values = gapped(seed, n_genes)
    np.testing.assert_allclose(
        ms.impute_knn(values, neighbours), one_gene_at_a_time(values, neighbours)
    )


def test_matches_r():
    filled = ms.impute_knn(reference.table("sam/impute/gapped"))
    pd.testing.assert_frame_equal(filled, reference.table("sam/impute/filled"), atol=1e-10, rtol=0)


def test_observed_cells_and_the_input_stay_as_they_are(set_threads):
    values = gapped(0, 700)
    seen, before = ~np.isnan(values), values.copy()
    filled = ms.impute_knn(values)
    assert (filled[seen] == values[seen]).all()
    np.testing.assert_array_equal(values, before)
    np.testing.assert_allclose(ms.impute_knn(values + 1e9) - 1e9, filled, atol=1e-5)
    set_threads(1)
    assert (ms.impute_knn(ms.Dataset(np.asfortranarray(values))).values == filled).all()


def test_a_mostly_missing_gene_takes_the_sample_means_with_a_warning():
    values = gapped(0, 30)
    values[0, :4] = np.nan
    with pytest.warns(ms.ModstatWarning, match="genes 0 have over 50%"):
        np.testing.assert_allclose(ms.impute_knn(values)[0, :4], np.nanmean(values, axis=0)[:4])
    np.testing.assert_allclose(ms.impute_knn(values, max_missing=1), one_gene_at_a_time(values, 10))


def test_bad_input():
    values = gapped(0, 30)
    for options, message in (({"neighbours": 0}, "whole number"), ({"max_missing": 50}, "share")):
        with pytest.raises(ms.ModstatError, match=message):
            ms.impute_knn(values, **options)
    values[3:, 2] = np.nan
    with pytest.raises(ms.ModstatError, match="samples 2 have over 80%"):
        ms.impute_knn(values)


def test_many_genes_are_searched_in_parts_with_little_loss(rng, monkeypatch):
    truth = rng.normal(8, 2, (4000, 1)) + rng.normal(size=(4000, 2)) @ rng.normal(size=(2, 12))
    values = truth + rng.normal(0, 0.3, truth.shape)
    gaps = rng.random(truth.shape) < 0.05
    values[gaps] = np.nan
    exact = np.std((ms.impute_knn(values) - truth)[gaps])
    monkeypatch.setattr(impute, "SEARCHED_GENES", 1000)
    assert exact < np.std((ms.impute_knn(values) - truth)[gaps]) < 1.15 * exact
