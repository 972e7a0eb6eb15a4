"""``modstat run`` from files to a folder, against a process that only imports modstat.

Usage: python -m benchmarks.command
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

GENES, GROUPS, REPLICATES, REPEATS = 20_000, "ABCD", 6, 5
RUN = "-m modstat run {0}/y.csv --samples {0}/sheet.csv --formula ~group --compare group -o {0}/out"


def write_inputs(folder: Path) -> None:
    """Negative binomial counts, in which a twentieth of the genes differ from the first group."""
    rng, groups = np.random.default_rng(0), np.repeat(list(GROUPS), REPLICATES)
    means = rng.lognormal(5.5, 1.2, (GENES, 1)) * rng.uniform(0.7, 1.4, len(groups))
    means[: GENES // 20, REPLICATES:] *= rng.lognormal(0, 1, (GENES // 20, 1))
    genes, samples = [f"ENSG{i:011}" for i in range(GENES)], [f"s{i}" for i in range(len(groups))]
    counts = rng.poisson(rng.gamma(10, means / 10))
    pd.DataFrame(counts, genes, samples).to_csv(folder / "y.csv")
    pd.DataFrame({"group": groups}, samples).to_csv(folder / "sheet.csv")


def seconds(arguments: list[str]) -> float:
    begun = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - begun


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        commands = ["-c", "import modstat"], [word.format(folder) for word in RUN.split()]
        # The first round fills the kernel cache.
        _, *rounds = [list(map(seconds, commands)) for _ in range(1 + REPEATS)]
    bare, taken = map(statistics.median, zip(*rounds, strict=True))
    size = f"{GENES:,} × {len(GROUPS) * REPLICATES}, {len(GROUPS) - 1} comparisons"
    print("| Counts | `modstat run` | `import modstat` | Ratio |\n|---|---|---|---|")
    print(f"| {size} | {taken:.2f} s | {bare:.2f} s | {taken / bare:.1f}× |")


if __name__ == "__main__":
    main()
