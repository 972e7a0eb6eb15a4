"""A new process that runs `moderated_t` on golub, against one that only imports the dependencies.

Usage: python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

BASELINE = "import numpy, pandas, scipy.special, numba"
ANALYSIS = "import modstat as ms; ms.moderated_t(ms.datasets.golub(), 'group').table"
REPEATS = 5


def seconds(code: str, cache: str) -> float:
    begun = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - begun


def main() -> None:
    rounds = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([seconds(code, cache) for code in (BASELINE, ANALYSIS, ANALYSIS)])
    baseline, empty, warm = map(statistics.median, zip(*rounds, strict=True))
    print("| Kernel cache | Time | Imports alone | Ratio |\n|---|---|---|---|")
    for cache, taken in (("Warm", warm), ("Empty", empty)):
        print(f"| {cache} | {taken:.2f} s | {baseline:.2f} s | {taken / baseline:.1f}× |")


if __name__ == "__main__":
    main()
