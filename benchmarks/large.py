"""Time and peak memory on data that does not fit the usual way. Each figure has its own process.

Usage: python -m benchmarks.large FOLDER [zarr] [cells]    FOLDER takes 5 GB of generated input
"""

import json
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.jobs.groups import sparse_cells

PROBES, ARRAYS, CHUNK_PROBES = 866_000, 1_000, 10_000
CELLS, GENES = 100_000, 20_000


def make_zarr(path):
    import zarr

    rng = np.random.default_rng(0)
    array = zarr.create_array(path, shape=(PROBES, ARRAYS), chunks=(CHUNK_PROBES, 250), dtype="f4")
    for start in range(0, PROBES, CHUNK_PROBES):
        height = min(CHUNK_PROBES, PROBES - start)
        spread = np.sqrt(1 / rng.chisquare(4, (height, 1))).astype("f4")
        array[start : start + height] = rng.standard_normal((height, ARRAYS), "f4") * spread


def make_cells(path):
    from scipy import sparse

    sparse.save_npz(path, sparse_cells(GENES, CELLS, 2).X, compressed=False)


def zarr_calls(path):
    import zarr

    array = zarr.open_array(path, mode="r")

    def read():
        for start in range(0, PROBES, CHUNK_PROBES):
            array[start : start + CHUNK_PROBES]

    def moderated_t(data=array):
        return ms.moderated_t(data, np.arange(ARRAYS) % 2).table["statistic"]

    moderated_t(array[:2000])
    return {"only reading": lambda: read, "moderated_t": lambda: moderated_t}


def cell_calls(path):
    import anndata
    from scipy import sparse

    rng = np.random.default_rng(1)
    obs = pd.DataFrame({"group": pd.Categorical(rng.choice(["a", "b"], CELLS))})
    cells = anndata.AnnData(sparse.load_npz(path), obs.rename(index=str))

    def with_modstat(test):
        return lambda data: test(data, "group").table["p_value"]

    def with_scanpy(method, **options):
        def run(data):
            import scanpy

            pick = {"groups": ["b"], "reference": "a", "method": method}
            scanpy.tl.rank_genes_groups(data, "group", **pick, **options)
            return scanpy.get.rank_genes_groups_df(data, "b").set_index("names")["pvals"]

        return run

    def with_illico(data):
        import illico

        found = illico.asymptotic_wilcoxon(data, True, "group", "a", n_threads=ms.get_threads())
        return found.loc["b", "p_value"]

    def warmed(call):
        def prepare():
            call(cells[:2000, :600].copy())
            return lambda: call(cells).reindex(cells.var_names)

        return prepare

    return {
        "welch_t": warmed(with_modstat(ms.welch_t)),
        "scanpy t-test": warmed(with_scanpy("t-test")),
        "mann_whitney": warmed(with_modstat(ms.mann_whitney)),
        "scanpy wilcoxon": warmed(with_scanpy("wilcoxon", tie_correct=True)),
        "illico": warmed(with_illico),
    }


# The input's name, how to make it, its calls, and which call each is set against.
SUITES = {
    "zarr": (
        "probes.zarr",
        make_zarr,
        zarr_calls,
        {"only reading": None, "moderated_t": "only reading"},
    ),
    "cells": (
        "cells.npz",
        make_cells,
        cell_calls,
        {
            "welch_t": None,
            "scanpy t-test": "welch_t",
            "mann_whitney": None,
            "scanpy wilcoxon": "mann_whitney",
            "illico": "mann_whitney",
        },
    ),
}


def resident_gigabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e9


def measure(suite, name, path):
    """Print the quickest of up to three runs, and the memory before and at the peak."""
    warnings.simplefilter("ignore")
    call = SUITES[suite][2](path)[name]()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of loading the input.
    before, times = resident_gigabytes("VmRSS"), []
    while len(times) < 3 and sum(times) < 10:
        begun = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - begun)
    answer = None if answer is None else answer.tolist()
    print(json.dumps([min(times), before, resident_gigabytes("VmHWM"), answer]))


def main(folder, suites):
    print("| Input | Call | Time | Time ratio | Memory before | Peak | Difference in p |")
    print("|---|---|---|---|---|---|---|")
    for suite in suites or SUITES:
        file, make, _, baselines = SUITES[suite]
        if not (path := Path(folder, file)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)
        found = {}
        for name, baseline in baselines.items():
            code = f"from benchmarks.large import measure; measure{suite, name, str(path)}"
            run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
            if run.returncode:
                print(f"{name} is left out: {run.stderr.splitlines()[-1]}", file=sys.stderr)
                continue
            seconds, before, peak, answer = found[name] = json.loads(run.stdout.splitlines()[-1])
            ratio = difference = ""
            if baseline in found:
                ratio = f"{seconds / found[baseline][0]:.2f}× {baseline}"
                if found[baseline][3]:
                    difference = f"{np.nanmax(np.abs(np.subtract(answer, found[baseline][3]))):.0e}"
            cells = suite, name, f"{seconds:.2f} s", ratio, f"{before:.2f} GB", f"{peak:.2f} GB"
            print("|", " | ".join([*cells, difference]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
