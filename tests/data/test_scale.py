"""Values that are not what a method takes them for."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import modstat as ms

SHEET = pd.DataFrame(
    {"group": list("ab" * 6), "pair": list("ppqqrrssttuu"), "lot": list("xxy" * 4)}
)
GROUP_TESTS = [
    *(ms.welch_t, ms.student_t, ms.moderated_t, ms.robust_t),
    *(ms.mann_whitney, ms.kruskal, ms.oneway_f, ms.variance_f),
]
TESTS = {
    **{test.__name__: lambda data, test=test: test(data, "group") for test in GROUP_TESTS},
    "paired_t": lambda data: ms.paired_t(data, "group", pairs="pair"),
    "signed_rank": ms.signed_rank,
    "one_sample_t": ms.one_sample_t,
    "lm": lambda data: ms.lm(data, "~ group"),
}
LOGGED = {
    **TESTS,
    "pca": ms.pca,
    "median_normalise": ms.median_normalise,
    "remove_batch": lambda data: ms.remove_batch(data, "lot"),
}


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 2, (3000, 1)) * rng.uniform(5, 10, 12)
    return ms.Dataset(rng.negative_binomial(20, 20 / (20 + means)), SHEET)


@pytest.mark.parametrize("method", LOGGED)
def test_counts_are_refused(method, counts):
    with pytest.raises(ms.ModstatError, match=r"look unlogged.*check_scale=False"):
        LOGGED[method](counts)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, dask.array.from_array])
@pytest.mark.parametrize("large", [slice(5, None, 100), slice(-3, None)])
def test_a_few_large_genes_are_found_in_any_row(store, large, rng):
    means = np.full((10_000, 1), 3.0)
    means[large] = 1e5
    with pytest.raises(ms.ModstatError, match="look unlogged"):
        ms.lm(store(rng.poisson(means, (10_000, 12))), "~ group", SHEET)


def test_logged_values_are_read_once(rng):
    reads = []

    def counted(chunk):
        reads.append(len(chunk))
        return chunk

    values = rng.normal(8, 2, (400, 1200))
    stored = dask.array.from_array(values, (100, -1)).map_blocks(counted, meta=values[:0])
    ms.welch_t(stored, np.arange(1200) % 2)
    assert sum(reads) == 400


def test_large_values_that_are_not_unlogged_pass(rng):
    noise = rng.normal(size=(500, 12))
    some_offset = noise + 1e9 * (np.arange(500) < 50)[:, None]
    for values in (noise + 1e9, noise * 1e6, some_offset, np.exp(noise[0] + 9)):
        assert (ms.welch_t(values, SHEET["group"]).table["status"] == "ok").all()


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_markers_are_ranked_on_the_raw_counts_of_cells(store, rng):
    umis = rng.poisson(0.1, (200, 300))
    umis[:10, :20] = rng.poisson(3000, (10, 20))
    assert ms.mann_whitney(store(umis), np.arange(300) < 20).top(1).index[0] < 10


def test_logs_are_not_logged_again(counts, rng):
    logged = ms.log2(counts, pseudocount=1)
    for values in (logged, logged[:5], logged.to_frame()):
        with pytest.raises(ms.ModstatError, match="logged already"):
            ms.log2(values, pseudocount=1)
    twice = ms.log2(logged, pseudocount=1, check_scale=False)
    np.testing.assert_allclose(twice.values, np.log2(logged.values + 1))
    ratios, hidden = rng.lognormal(0, 0.5, (500, 6)), rng.uniform(2, 9, (5000, 6))
    hidden[1234] = 3000
    for values in (ratios, hidden, rng.poisson(5, (500, 6)) + 1):
        np.testing.assert_allclose(ms.log2(values), np.log2(values))


@pytest.mark.parametrize("model", [ms.glm, ms.voom])
def test_cpm_and_tpm_are_not_counts(model, counts, rng):
    rates = counts.values / rng.uniform(500, 5000, (3000, 1))
    tpm = np.round(1e6 * rates / rates.sum(axis=0), 2)
    cpm = ms.cpm(counts.values)
    for values in (tpm, cpm, tpm[tpm.min(axis=1) > 1], cpm[:1500], ms.cpm(counts)[:30]):
        with pytest.raises(ms.ModstatError, match="CPM or TPM"):
            model(values, "~ group", samples=SHEET)
    estimated = counts.values * rng.uniform(0.9, 1, counts.shape)
    assert len(model(estimated[:300], "~ group", samples=SHEET).genes) == 300


@pytest.mark.parametrize("method", TESTS)
def test_values_without_their_batches_are_not_tested(method, rng):
    data = ms.Dataset(rng.normal(size=(50, 12)), SHEET)
    corrected = ms.remove_batch(data, "lot", keep="~ group")
    frame = ms.remove_batch(data.to_frame(), "lot", keep="~ group", samples=SHEET)
    for given in (ms.median_normalise(corrected[:40]), ms.Dataset(frame, SHEET)):
        with pytest.raises(ms.ModstatError, match=r'"~ group \+ C\(lot\)"'):
            TESTS[method](given)


@pytest.mark.parametrize("method", ["welch_t", "lm"])
def test_a_sample_that_stands_twice(method, rng):
    values = rng.normal(size=(5000, 12))
    values[::7, 2] = np.nan
    values[:, 9] = values[:, 2]
    with pytest.raises(ms.ModstatError, match="samples 2 and 9 are identical"):
        TESTS[method](ms.Dataset(values, SHEET))
    values[1:40, 9] += 1
    TESTS[method](ms.Dataset(values, SHEET))


@pytest.mark.parametrize("method", [*TESTS, "sam"])
@pytest.mark.parametrize("estimated", [False, True])
def test_shallow_counts_of_unequal_depth_are_refused(method, estimated, rng):
    test = TESTS.get(method, lambda data: ms.sam(data, "group"))
    shallow = rng.poisson(rng.uniform(1, 60, (300, 1)) * np.tile([1, 2], 6))
    with pytest.raises(ms.ModstatError, match=r"look unlogged.*higher in the samples 1, 3"):
        test(ms.Dataset(shallow * (0.97 if estimated else 1), SHEET))


def test_whole_numbers_that_follow_no_depth_pass(rng):
    changed = rng.poisson(np.where((np.arange(300) < 60)[:, None], np.tile([5, 15], 6), 5))
    for values in (rng.integers(0, 3, (300, 12)), changed):
        assert len(ms.mann_whitney(values, SHEET["group"]).table) == 300
    umis = rng.poisson(rng.lognormal(0, 0.5, 200), (300, 200))
    assert len(ms.mann_whitney(umis, np.arange(200) % 2).table) == 300


@pytest.mark.parametrize("decimals", [1, 2, 12])
def test_tpm_is_refused_after_a_filter_that_takes_much_of_it(decimals, rng):
    deep = rng.poisson(rng.lognormal(6, 2, (3000, 1)) * rng.gamma(40, 1 / 4, (3000, 12)))
    rates = deep / rng.uniform(500, 5000, (3000, 1))
    tpm = np.round(1e6 * rates / rates.sum(axis=0), decimals)
    tpm = tpm[np.argsort(tpm.sum(axis=1))]
    for values in (tpm[1500:-10], tpm[:2000:4]):
        with pytest.raises(ms.ModstatError, match="CPM or TPM"):
            ms.voom(values, "~ group", samples=SHEET)


def test_estimated_counts_with_the_totals_of_filtered_tpm_pass(rng):
    whole = rng.poisson(350, (2000, 12))
    shared = rng.random(whole.shape) * (rng.random(whole.shape) < 0.97)
    assert len(ms.voom(np.round(whole + shared, 3), "~ group", samples=SHEET).genes) == 2000


def test_an_anndata_remembers_that_its_batches_were_removed(rng):
    corrected = ms.remove_batch(ms.Dataset(rng.normal(size=(50, 12)), SHEET), "lot")
    with pytest.raises(ms.ModstatError, match="remove_batch"):
        ms.welch_t(corrected.to_anndata(), "group")
