import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import modstat as ms
from tests import reference


@pytest.fixture(scope="module")
def data():
    sheet = reference.table("limma/remove_batch/samples")
    return ms.Dataset(reference.table("limma/data/factorial"), sheet)


def test_equals_limma_however_the_design_is_given(data):
    expected = reference.table("limma/remove_batch/corrected_centred")
    design = reference.table("limma/remove_batch/design")
    for keep in ("~ genotype * treatment", "cell", design[::-1], list(data.samples["cell"])):
        corrected = ms.remove_batch(data, "batch", keep, covariates="age")
        np.testing.assert_allclose(corrected.values, expected, rtol=1e-10)


def test_uncentred_covariates_differ_by_a_constant_per_gene(data):
    corrected = ms.remove_batch(data, "batch", "cell", covariates="age").to_frame()
    assert (corrected - reference.table("limma/remove_batch/corrected")).std(axis=1).max() < 1e-10


@given(st.integers(0, 999))
def test_each_gene_uses_its_observed_samples(seed):
    rng = np.random.default_rng(seed)
    batch, group, age = np.arange(18) % 3, np.arange(18) // 9, rng.normal(50, 10, 18)
    values = rng.normal(size=(5, 18))
    values[np.arange(4).repeat(2), rng.integers(18, size=8)] = np.nan
    unwanted = np.c_[np.array([[1, 0], [0, 1], [-1, -1]])[batch], age - age.mean()]
    columns = np.c_[unwanted, np.ones(18), group]
    corrected = ms.remove_batch(values, batch, group, covariates=age)
    for gene, result in zip(values, corrected, strict=True):
        seen = ~np.isnan(gene)
        effects = np.linalg.lstsq(columns[seen], gene[seen])[0][:3]
        np.testing.assert_allclose(result, gene - unwanted @ effects, atol=1e-9)


@pytest.mark.parametrize("names", ["abc", "cab", "bca"])
def test_a_gene_absent_from_a_batch_is_centred_on_the_others(names):
    nan = np.nan
    values = [[1, 3, 11, 13, nan, nan], [nan] * 6, [nan] * 5 + [2]]
    expected = [[6, 8, 6, 8, nan, nan], *values[1:]]
    np.testing.assert_allclose(ms.remove_batch(values, np.repeat(list(names), 2)), expected)


def test_a_batch_confounded_in_one_gene_leaves_its_difference():
    values = [1, 2, np.nan, np.nan, 7, 8]
    np.testing.assert_allclose(ms.remove_batch(values, list("aabbbb"), list("xxxyyy"))[4:], [7, 8])


def test_several_and_nested_batches(rng):
    sheet = pd.DataFrame({"site": np.arange(12) // 6, "run": np.arange(12) // 3})
    values = 1e9 + rng.normal(size=(4, 12))
    values[0, 0] = np.nan
    for batch in (["site", "run"], sheet, sheet.to_numpy()):
        runs = np.nanmean(ms.remove_batch(values, batch, samples=sheet).reshape(4, 4, 3), axis=2)
        assert np.ptp(runs, axis=1).max() < 1e-6


def test_one_batch_changes_nothing(data):
    np.testing.assert_array_equal(ms.remove_batch(data.values, ["a"] * data.shape[1]), data.values)


@pytest.mark.parametrize("column", ["batch", "cell", "age"])
@pytest.mark.parametrize("by_name", [True, False])
def test_samples_without_a_value(data, column, by_name):
    sheet = data.samples.copy()
    sheet.loc["s02", column] = None
    options = {"keep": "cell" if by_name else sheet["cell"], "covariates": "age", "samples": sheet}
    with pytest.raises(ms.ModstatError, match=r"'s02'.*missing_samples"):
        ms.remove_batch(data, "batch", **options)
    dropped = ms.remove_batch(data, "batch", missing_samples="drop", **options)
    expected = ms.remove_batch(data[:, sheet.index != "s02"], "batch", "cell", covariates="age")
    pd.testing.assert_frame_equal(dropped.to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to remove"),
        ({"batch": "genotype", "keep": "cell"}, "'genotype' and the effects to keep are confound"),
        ({"batch": ["batch", "plate"]}, "'plate' is not a column"),
        ({"covariates": "batch"}, "finite numbers"),
        ({"batch": "batch", "keep": "~ treatment + (1 | genotype)"}, "random term"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.remove_batch(data, **options)


def test_a_quantity_as_batch_and_unlogged_values_are_refused(data, rng):
    with pytest.raises(ms.ModstatError, match="covariates="):
        ms.remove_batch(data, rng.normal(size=data.shape[1]))
    with pytest.raises(ms.ModstatError, match="unlogged"):
        ms.remove_batch(rng.lognormal(6, 2, (500, 4)), [0, 0, 1, 1])


@pytest.fixture(scope="module")
def batches():
    values = reference.table("explore/batches")
    return ms.Dataset(values, reference.table("explore/batches_samples").set_axis(values.columns))


@pytest.mark.parametrize("store", [np.array, sparse.csr_array, dask.array.from_array])
def test_combat_equals_sva(batches, store):
    data = ms.Dataset(store(batches.values), batches.samples)
    corrected = ms.remove_batch(data, "batch", "~ group", method="combat")
    # sva stops iterating at a relative change of 1e-4.
    np.testing.assert_allclose(corrected.values, reference.table("explore/combat"), atol=2e-4)


def test_combat_with_gaps_and_constant_genes(batches, rng):
    values = np.where(rng.random(batches.shape) < 0.05, np.nan, batches.values)
    values[0], values[1], values[2, :4], values[3, :4] = np.nan, 0.1, np.nan, 5
    values[4] = np.repeat([1, 2, 3], [4, 6, 8])
    ours = ms.remove_batch(values, batches.samples["batch"].tolist(), method="combat")
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(values))
    np.testing.assert_allclose(ours[[1, 4]], [[0.1] * 18, [values[4].mean()] * 18])
    complete = ms.remove_batch(batches, "batch", method="combat").values
    assert np.nanmedian(np.abs(ours - complete)[5:]) < 0.1


def test_combat_refusals(batches):
    with pytest.raises(ms.ModstatError, match=r"'lone'.*linear"):
        ms.remove_batch(batches, ["lone", *batches.samples["batch"][1:]], method="combat")
    with pytest.raises(ms.ModstatError, match="one batch column"):
        ms.remove_batch(batches, ["batch", "group"], method="combat")
