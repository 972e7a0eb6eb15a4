"""A new process that runs one analysis, against one that only imports the dependencies.

Usage: python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

BASELINE = "import numpy, pandas, scipy.special, numba"
ANALYSES = {
    "moderated_t on golub": "ms.moderated_t(ms.datasets.golub(), 'group').table",
    "glm on GEUVADIS": "ms.glm(ms.datasets.geuvadis(), '~ sex').compare('sex').table",
}
REPEATS = 5


def seconds(code: str, cache: str) -> float:
    begun = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - begun


def main() -> None:
    print("| Analysis | Kernel cache | Time | Imports alone | Ratio |\n|---|---|---|---|---|")
    for name, call in ANALYSES.items():
        rounds, analysis = [], f"import modstat as ms; {call}"
        for _ in range(REPEATS):
            with tempfile.TemporaryDirectory() as cache:
                rounds.append([seconds(code, cache) for code in (BASELINE, analysis, analysis)])
        bare, empty, warm = map(statistics.median, zip(*rounds, strict=True))
        for cache, taken in (("Warm", warm), ("Empty", empty)):
            print(f"| {name} | {cache} | {taken:.2f} s | {bare:.2f} s | {taken / bare:.1f}× |")


if __name__ == "__main__":
    main()
