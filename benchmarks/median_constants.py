"""Fit the small-sample terms of `modstat.numerics.rank_nulls` to simulated normal samples.

Usage: python -m benchmarks.median_constants
"""

import numpy as np
from scipy import optimize, special

from modstat.numerics.rank_nulls import MAD_EFFICIENCY, MAD_TO_SD

SIZES, DRAWS = np.r_[3:17, 20, 21, 30, 31], 400_000


def shortfalls(n: int, rng: np.random.Generator) -> list[float]:
    """What the three formulas have to add to their large-sample limits."""
    samples = rng.standard_normal((DRAWS, n))
    medians = np.median(samples, axis=1)
    logs = 2 * np.log(MAD_TO_SD * np.median(np.abs(samples - medians[:, None]), axis=1))
    df = optimize.brentq(lambda df: special.zeta(2, df / 2) - logs.var(), 0.1, n)
    # It is a small MAD that rejects, and in small samples that goes with an off-centre median.
    variance = medians[logs < np.median(logs)].var()
    return [np.pi / 2 / variance - n, df - MAD_EFFICIENCY * n, n * logs.mean()]


def main() -> None:
    rng = np.random.default_rng(0)
    found = np.array([shortfalls(n, rng) for n in SIZES])
    for name, values in zip(("_MEDIAN", "_MAD_DF", "_MAD_BIAS"), found.T, strict=True):
        # The simulation's error grows with n, in all three.
        terms = [
            np.polyfit(1 / SIZES[part], values[part], 1, w=1 / SIZES[part])[::-1]
            for part in (SIZES % 2 == 0, SIZES % 2 == 1)
        ]
        print(f"{name} = {np.round(terms, 2).tolist()}")


if __name__ == "__main__":
    main()
