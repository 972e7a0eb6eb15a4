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
RUN = "-m modstat run counts.csv --samples sheet.csv --formula ~group --compare group -o results"


def write_inputs(folder: Path) -> None:
    """Negative binomial counts, in which a twentieth of the genes differ from the first group."""
    rng, groups = np.random.default_rng(0), np.repeat(list(GROUPS), REPLICATES)
    means = rng.lognormal(5.5, 1.2, (GENES, 1)) * rng.uniform(0.7, 1.4, len(groups))
    means[: GENES // 20, REPLICATES:] *= rng.lognormal(0, 1, (GENES // 20, 1))
    genes, samples = [f"ENSG{i:011}" for i in range(GENES)], [f"s{i}" for i in range(len(groups))]
    counts = rng.poisson(rng.gamma(10, means / 10))
    pd.DataFrame(counts, genes, samples).to_csv(folder / "counts.csv")
    pd.DataFrame({"group": groups}, samples).to_csv(folder / "sheet.csv")


def seconds(arguments: list[str], folder: str) -> float:
    begun = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - begun


def main() -> None:
    commands = ["-c", "import modstat"], RUN.split()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        # The first round fills the kernel cache.
        _, *rounds = [[seconds(c, folder) for c in commands] for _ in range(1 + REPEATS)]
    bare, taken = map(statistics.median, zip(*rounds, strict=True))
    size = f"{GENES:,} × {len(GROUPS) * REPLICATES}, {len(GROUPS) - 1} comparisons"
    print("| Counts | `modstat run` | `import modstat` | Ratio |\n|---|---|---|---|")
    print(f"| {size} | {taken:.2f} s | {bare:.2f} s | {taken / bare:.1f}× |")


if __name__ == "__main__":
    main()
