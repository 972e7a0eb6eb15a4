import errno
import io
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import modstat as ms
from modstat.data import threads
from modstat.data.blocks import sum_blocks
from modstat.data.threads import run_in_order
from modstat.jit import kernel

GROUPS = np.arange(60) % 2


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).normal(size=(20_000, 60))


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("test", [ms.welch_t, ms.moderated_t, ms.robust_t, ms.kruskal])
def test_same_bits_on_any_number_of_threads_and_in_any_layout(test, values, set_threads):
    set_threads(1)
    expected = test(values, GROUPS).table
    set_threads(5)
    assert test(values, GROUPS).table.equals(expected)
    assert test(np.asfortranarray(values), GROUPS).table.equals(expected)


def test_sums_are_added_in_order(values, set_threads):
    totals = []
    for count in (1, 7):
        set_threads(count)
        totals.append(sum_blocks(lambda block: block.T @ block, ms.Dataset(values), block_genes=99))
    assert np.array_equal(*totals)


@pytest.mark.parametrize("in_side_thread", [False, True])
def test_blas_is_held_to_one_thread_and_released(in_side_thread, set_threads):
    set_threads(3)
    seen, before = [], blas_threads()

    def run():
        run_in_order(lambda _: min(blas_threads()), range(6), lambda _, count: seen.append(count))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(run).result() if in_side_thread else run()
    assert seen == [1] * 6
    assert blas_threads() == before


def test_several_callers_at_once(values):
    expected, before = ms.welch_t(values, GROUPS).table, blas_threads()
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: ms.welch_t(values, GROUPS).table, range(12)))
    assert all(table.equals(expected) for table in tables)
    assert blas_threads() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(values):
    expected = ms.welch_t(values, GROUPS).table
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(ms.welch_t, (values, GROUPS)).get(60).table.equals(expected)


def test_an_interrupt_stops_every_thread(set_threads):
    set_threads(3)
    started = []

    def task(item):
        started.append(item)
        if item == 5:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.002)

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        run_in_order(task, range(5000), lambda *_: None)
    assert len(started) < 1000
    assert threading.active_count() <= before


def test_the_earliest_error_is_the_one_raised(set_threads):
    set_threads(4)

    def task(item):
        time.sleep(0.05 if item == 0 else 0)
        raise ValueError(item)

    with pytest.raises(ValueError, match=r"^0$"):
        run_in_order(task, range(8), lambda *_: None)


@pytest.mark.parametrize(("quiet_seconds", "is_shown"), [(0, True), (3600, False)])
def test_only_long_work_shows_a_bar(quiet_seconds, is_shown, monkeypatch, set_threads):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(threads, "QUIET_SECONDS", quiet_seconds)
    set_threads(1)
    run_in_order(lambda _: time.sleep(0.001), range(5), lambda *_: None, label="Counting")
    assert ("Counting" in terminal.getvalue()) == is_shown


def test_thread_settings(monkeypatch, set_threads):
    monkeypatch.setenv("MODSTAT_THREADS", "3")
    assert ms.get_threads() == 3
    set_threads(2)
    assert ms.get_threads() == 2
    with pytest.raises(ms.ModstatError, match="1 or more"):
        set_threads(0)


def test_the_matrix_is_never_copied_whole(rng, set_threads):
    set_threads(2)
    values = rng.standard_normal((25_000, 600), dtype=np.float32)
    groups = np.arange(600) % 2
    apart = pd.DataFrame(dict(enumerate(values.T)), copy=False)
    for data in (values, pd.DataFrame(values), apart):
        ms.moderated_t(data, groups)
        tracemalloc.start()
        ms.moderated_t(data, groups)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < values.nbytes / 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu.max": "max 100000", "job/cpu.max": "200000 100000", "job/step/cpu.max": "max 1"}, 2),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_the_cpu_quota_is_followed(files, cores, tmp_path, monkeypatch):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**named, "proc/self/cgroup": "0::/job/step"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(tmp_path) == cores
    monkeypatch.delenv("MODSTAT_THREADS", raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 0.5)
    assert ms.get_threads() == 1


def test_a_kernel_runs_when_its_cache_cannot_be_saved(monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full_disk)
    assert kernel(lambda x: x + 1)(1) == 2


def test_importing_changes_nothing_in_the_process():
    script = """
import csv, gc, os, signal, sys, threading, tracemalloc, warnings
import numba, numpy, pandas, scipy.special

def state():
    return (
        csv.field_size_limit(), dict(os.environ), threading.active_count(), numpy.geterr(),
        sys.getrecursionlimit(), gc.get_threshold(), signal.getsignal(signal.SIGINT),
    )

before = state()
tracemalloc.start()
import modstat
held, peak = tracemalloc.get_traced_memory()
assert state() == before
assert peak - held < 8 << 20, "a large array was freed, which retunes glibc's allocator"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
