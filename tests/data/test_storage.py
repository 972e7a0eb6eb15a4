"""Every method gives the in-memory answer on every kind of storage."""

import os
import pickle
import threading
import time

import anndata
import dask
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import modstat as ms
from modstat.data import runner, sparse_genes
from modstat.data.blocks import map_blocks, transform_blocks
from modstat.data.intake import as_dataset
from modstat.data.sources import dense, on_disk
from modstat.data.sources import sparse as sparse_source
from modstat.data.sparse_genes import sparse_sums

SHEET = pd.DataFrame(
    {"group": list("ab" * 6), "subject": list("ppqqrrssttuu")}, [f"s{j}" for j in range(12)]
)
_rng = np.random.default_rng(0)
COUNTS = _rng.negative_binomial(3, 3 / (3 + _rng.lognormal(2, 1.5, (330, 1))), (330, 12)).astype(
    "f4"
)
COUNTS[5] = 0


def logged(data):
    return ms.log2(data, pseudocount=1)


METHODS = {
    "welch_t": lambda data: ms.welch_t(data, "group", check_scale=False),
    "mann_whitney": lambda data: ms.mann_whitney(data, "group", check_scale=False),
    "markers": lambda data: ms.mann_whitney(data, "subject", None, "rest", check_scale=False)[1],
    "unbalanced": lambda data: ms.voom(data, np.c_[np.ones(12), np.arange(12) < 3]).contrast(
        [0, 1]
    ),
    "unequal": lambda data: ms.moderated_t(logged(data), "subject", "p", "rest", equal_var=False),
    "paired_t": lambda data: ms.paired_t(data, "group", pairs="subject", check_scale=False),
    "robust_t": lambda data: ms.robust_t(data, "group", check_scale=False),
    "moderated_t": lambda data: ms.moderated_t(ms.quantile_normalise(logged(data)), "group"),
    "sam": lambda data: ms.sam(logged(data), "group", permutations=40),
    "lm": lambda data: ms.lm(logged(data), "~ group + (1 | subject)").test("group"),
    "summarise": lambda data: ms.welch_t(
        ms.summarise(ms.ratio_normalise(ms.loess_normalise(logged(data))), np.arange(330) % 70),
        "group",
    ),
    "sum_replicates": lambda data: ms.one_sample_t(logged(ms.sum_replicates(data, "subject"))),
    "samseq": lambda data: ms.sam(data, "group", score="counts", permutations=40),
    "voom": lambda data: ms.voom(data, "~ group").test("group"),
    "vst": lambda data: ms.welch_t(ms.vst(data), "group"),
    "hidden": lambda data: ms.lm(logged(data), "~ group", hidden=1).test("group"),
    "combat": lambda data: ms.welch_t(
        ms.remove_batch(logged(data), "subject", method="combat"), "group", check_scale=False
    ),
    "glm": lambda data: ms.glm(data, "~ group").test("group"),
}


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    """Limits that make this small matrix take the paths of a large one."""
    monkeypatch.setattr(runner, "SLAB_BYTES", 3000)
    monkeypatch.setattr(runner, "LARGEST_SLAB_BYTES", 9000)
    monkeypatch.setattr(on_disk, "_PIECE_BYTES", 11_000)
    monkeypatch.setattr(dense, "_LARGE", 100)
    monkeypatch.setattr(sparse_source, "_WIDEST_TILE", 5)
    monkeypatch.setattr(sparse_genes, "_STRIPE_ENTRIES", 500)
    monkeypatch.setattr(sparse_genes, "_SEARCHED_SAMPLES", 5)


def cells(values):
    return anndata.AnnData(values, SHEET)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    np.save(folder / "counts.npy", COUNTS)

    def in_zarr(name, values, chunks):
        return zarr.create_array(folder / name, data=values, chunks=chunks)

    def backed(name, values):
        cells(values).write_h5ad(folder / name)
        return anndata.read_h5ad(folder / name, backed="r")

    with h5py.File(folder / "counts.h5", "w") as file:
        matrices = {
            "columns apart": pd.DataFrame(
                dict(zip(SHEET.index, COUNTS.T.copy(), strict=True)), copy=False
            ),
            "csr": sparse.csr_array(COUNTS),
            "csc": sparse.csc_matrix(COUNTS.astype(int)),
            "coo": sparse.coo_array(COUNTS),
            "memmap": np.load(folder / "counts.npy", mmap_mode="r"),
            "zarr": in_zarr("tiles", COUNTS, (50, 5)),
            "zarr by sample": in_zarr("samples", COUNTS.astype("u2"), (330, 4)),
            "hdf5": file.create_dataset("x", data=COUNTS, chunks=(70, 12), compression="gzip"),
            "dask": dask.array.from_array(COUNTS, chunks=(120, 5)),
            "dask sparse": dask.array.from_array(COUNTS, (200, 12)).map_blocks(sparse.csr_matrix),
        }
        yield {
            **{name: ms.Dataset(values, SHEET) for name, values in matrices.items()},
            "anndata": cells(COUNTS.T.copy()),
            "anndata csr": cells(sparse.csr_matrix(COUNTS.T)),
            "anndata view": cells(sparse.csr_matrix(np.vstack([COUNTS, COUNTS]).T))[:, 330:],
            "anndata dask": cells(dask.array.from_array(COUNTS.T, chunks=(5, 200))),
            "backed": backed("dense.h5ad", COUNTS.T.copy()),
            "backed csr": backed("csr.h5ad", sparse.csr_matrix(COUNTS.T)),
            "backed csc": backed("csc.h5ad", sparse.csc_matrix(COUNTS.T)),
        }


KINDS = [
    *("columns apart", "csr", "csc", "coo", "memmap", "zarr", "zarr by sample", "hdf5"),
    *("dask", "dask sparse", "anndata", "anndata csr", "anndata view", "anndata dask"),
    *("backed", "backed csr", "backed csc"),
]


def assert_in_memory_answer(method, data):
    expected = METHODS[method](ms.Dataset(COUNTS, SHEET)).table
    found = METHODS[method](data).table.reset_index(drop=True)
    assert_frame_equal(found, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_in_memory_answer(method, kind, stores):
    assert_in_memory_answer(method, stores[kind])


SETS = {f"set {k}": list(range(10 * k, 10 * k + 25)) for k in range(1, 6)}
LATER_STEPS = {
    "shrink": lambda result: result.shrink(),
    "gsea": lambda result: ms.gsea(result, SETS, rotations=100),
    "camera": lambda result: ms.camera(result, SETS),
    "fry": lambda result: ms.fry(result, SETS),
    "over_representation": lambda result: ms.over_representation(result, SETS),
    "usage": lambda result: ms.differential_usage(result, np.arange(330) % 70),
}


@pytest.mark.parametrize("kind", ["csr", "zarr", "dask"])
@pytest.mark.parametrize("step", LATER_STEPS)
def test_steps_after_a_fit(step, kind, stores):
    effects = np.where((np.arange(330) < 40)[:, None] & (SHEET["group"] == "b").to_numpy(), 4, 0)
    stored, plain = (
        LATER_STEPS[step](
            ms.lm(transform_blocks(np.add, logged(data), effects), "~ group").compare("group")
        )
        for data in (stores[kind], ms.Dataset(COUNTS, SHEET))
    )
    assert_frame_equal(stored.table, plain.table, rtol=1e-7)


@pytest.mark.parametrize("kind", ["csr", "zarr", "dask"])
def test_combat(kind, stores):
    stored, plain = (
        ms.remove_batch(logged(data), np.arange(12) // 4, keep="~ group", method="combat").values
        for data in (stores[kind], ms.Dataset(COUNTS, SHEET))
    )
    np.testing.assert_allclose(stored, plain, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", ["csr", "zarr", "dask"])
def test_hidden_factors(kind, stores):
    stored, plain = stores[kind], ms.Dataset(COUNTS, SHEET)
    fits = (ms.voom(data, "~ group", hidden=1) for data in (stored, plain))
    assert_frame_equal(*(fit.design.to_frame() for fit in fits), rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@given(
    genes=st.lists(st.integers(0, 329), min_size=1, max_size=40),
    samples=st.lists(st.integers(0, 11), min_size=1, unique=True),
)
def test_any_subset_reads_back(kind, stores, genes, samples):
    part = as_dataset(stores[kind]).view(np.array(genes), np.array(samples))
    assert_array_equal(map_blocks(np.copy, part), COUNTS[np.ix_(genes, samples)])
    assert_array_equal(part[::-1].values, COUNTS[np.ix_(genes[::-1], samples)])


@pytest.mark.parametrize("store", [sparse.csc_array, dask.array.from_array, zarr.array])
def test_infinity_is_named_through_slabs_and_transformations(store):
    values = COUNTS.copy()
    values[300, 7] = np.inf
    data = ms.Dataset(store(values), SHEET)
    for variant in (data, ms.asinh(data), ms.asinh(data)[200:]):
        with pytest.raises(ms.ModstatError, match="Gene 300 is infinite in sample 's7'"):
            ms.welch_t(variant, "group")


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
def test_an_edit_to_a_sparse_matrix_is_seen(store):
    values = store(COUNTS)
    data = ms.Dataset(values, SHEET)
    ms.robust_t(data, "group", check_scale=False)
    values.data = np.log1p(values.data)
    for variant in (data, pickle.loads(pickle.dumps(data))):
        assert_frame_equal(
            ms.welch_t(variant, "group").table, ms.welch_t(values.toarray(), SHEET["group"]).table
        )


def test_threads_share_one_reordered_copy(monkeypatch, set_threads):
    set_threads(4)
    copies, reorder = [], sparse_source._by_rows

    def slowly(*arguments):
        time.sleep(0.05)
        copies.append(reorder(*arguments))
        return copies[-1]

    monkeypatch.setattr(sparse_source, "_by_rows", slowly)
    ms.welch_t(ms.asinh(ms.Dataset(sparse.csc_array(COUNTS), SHEET)), "group")
    assert len(copies) == 1


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix])
def test_a_closed_file_is_named(store, tmp_path):
    cells(store(np.log1p(COUNTS.T))).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    fit, derived = ms.lm(backed, "~ group"), ms.asinh(backed)
    expected = fit.test("group").table
    backed.file.close()
    assert fit.test("group").table.equals(expected)
    for use in (fit.residuals, derived.to_frame, lambda: ms.one_sample_t(derived)):
        with pytest.raises(ms.ModstatError, match="has been closed"):
            use()


@pytest.mark.parametrize("store", [sparse.csc_array, dask.array.from_array, zarr.array])
def test_unlogged_values_are_noticed_past_the_first_genes(store, rng):
    values = 2 ** rng.normal(8, 2, (3000, 12))
    values[:1200] = 0
    with pytest.raises(ms.ModstatError, match="look unlogged"):
        ms.moderated_t(store(values), SHEET["group"])


def test_repeated_sparse_entries_add_up():
    repeated = sparse.csr_array(([1.0, 2.0, 5.0], [1, 1, 0], [0, 3]), shape=(1, 3))
    assert_array_equal(map_blocks(np.copy, ms.Dataset(repeated)), [[5, 3, 0]])
    assert_array_equal(map_blocks(np.copy, ms.Dataset(repeated.T)), [[5], [3], [0]])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current(), dask.config.set(scheduler="dask.distributed"):
        yield client


@pytest.mark.parametrize("method", METHODS)
def test_on_a_cluster(method, stores, on_cluster):
    assert_in_memory_answer(method, stores["dask"])


def test_workers_do_the_work_on_one_thread_each(stores, on_cluster):
    def where(block):
        from threadpoolctl import threadpool_info

        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        pools = sum(thread.name.startswith("modstat") for thread in threading.enumerate())
        return np.tile([os.getpid(), blas, pools], (len(block), 1))

    processes, blas, pools = map_blocks(where, stores["dask"], block_genes=10).T
    assert set(processes) <= set(on_cluster.run(os.getpid).values())
    assert (blas == 1).all()
    assert not pools.any()


def test_losing_a_worker_changes_nothing(on_cluster, tmp_path):
    marker = tmp_path / "died"

    def kill_the_worker_once(chunk, block_id):
        if block_id[0] == 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    array = dask.array.from_array(COUNTS, chunks=(60, 12))
    fragile = array.map_blocks(kill_the_worker_once, meta=COUNTS[:0])
    assert_in_memory_answer("welch_t", ms.Dataset(fragile, SHEET))
    assert marker.exists()
    # Closing a cluster while it restarts a worker can hang.
    on_cluster.wait_for_workers(2, timeout=120)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.lil_array])
def test_a_sparse_matrix_edited_in_place_gives_the_new_result(kind):
    matrix = kind(np.log1p(COUNTS[:20].astype(float)))
    data = ms.Dataset(matrix, SHEET)
    for _ in range(2):
        for test in (ms.welch_t, ms.robust_t):
            expected = test(matrix.toarray(), SHEET["group"]).table
            assert_frame_equal(test(data, "group").table, expected)
        assert_array_equal(data.values, matrix.toarray())
        matrix *= -1
        if kind is sparse.csc_array:
            matrix.indices[:] = 19 - matrix.indices


@given(st.integers(0, 99), st.sampled_from(["csr", "csc"]), st.booleans())
def test_sparse_sums_equal_dense_ones(seed, layout, by_cell):
    rng = np.random.default_rng(seed)
    stored = sparse.coo_array(COUNTS.T if by_cell else COUNTS).asformat(layout)
    genes, samples = rng.permutation(330)[:40], rng.permutation(12)[:9]
    data = as_dataset(cells(stored) if by_cell else stored).view(genes, samples)
    codes, values = rng.integers(-1, 3, 9), COUNTS[np.ix_(genes, samples)].astype(float)
    expected = [
        part @ (codes[:, None] == range(3)) for part in (values, values**2, np.sign(values))
    ]
    assert_array_equal(sparse_sums(data, codes, 3, squares=True), np.stack(expected, axis=2))
