"""What `result.shrink()` does to the error, the intervals and the signs, where the truth is known.

Usage: python -m benchmarks.shrinkage [FOLDER]    a folder of count tables, besides the bundled one

Three genes in ten change, by log₂ fold changes from t on 4 df. In real counts they are made by
thinning the reads of one group, after labelling the samples at random. Each study is shrunk with
the empirical null, and as "plain" without.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.cohorts import cohorts
from benchmarks.harness import expression

N_GENES, RUNS = 4000, 100
# The empirical null's limit of 99% was chosen among 95%, 99% and 99.9% on seeds below this.
FIRST_SEED = 5000
Study = tuple[ms.Result, np.ndarray]


def _effects(rng: np.random.Generator) -> np.ndarray:
    return rng.standard_t(4, N_GENES) * (rng.random(N_GENES) < 0.3)


def simulated(test: Callable, size: int, rng: np.random.Generator) -> Study:
    groups, truth = np.repeat([0, 1], size), _effects(rng)
    values = expression(N_GENES, 2 * size, int(rng.integers(2**32))) + np.outer(truth, groups)
    return test(values, groups), truth


def thinned(fit: Callable, counts: np.ndarray, size: int, rng: np.random.Generator) -> Study:
    groups, truth = np.repeat([0, 1], size), _effects(rng)
    drawn = rng.choice(rng.choice(counts, N_GENES, replace=False), 2 * size, replace=False, axis=1)
    halvings = np.maximum(np.outer(truth, 1 - 2 * groups), 0)
    values = rng.binomial(np.rint(drawn).astype(np.int64), 0.5**halvings)
    sheet = pd.DataFrame({"group": pd.Categorical(groups)})
    kept = np.asarray(ms.filter_by_expr(values, "~ group", samples=sheet))
    return fit(values[kept], "~ group", samples=sheet).compare("group"), truth[kept]


def _measures(result: ms.Result, truth: np.ndarray, empirical_null: bool) -> list[float]:
    shrink = partial(result.shrink, empirical_null=empirical_null)
    shrunk, tested = shrink(), (result.table["status"] == "ok").to_numpy()
    table, bounds, truth = shrunk.table[tested], shrunk.interval()[tested], truth[tested]
    errors = [np.square(own["effect"] - truth).mean() for own in (table, result.table[tested])]
    found = [errors[0] / errors[1], np.mean((bounds["low"] <= truth) & (truth <= bounds["high"]))]
    for threshold in (0, 1):
        called = (shrink(threshold) if threshold else shrunk).table["s_value"][tested] <= 0.05
        is_wrong = np.sign(table["effect"]) * truth <= threshold
        found += [(called & is_wrong).sum() / max(called.sum(), 1), called.sum()]
    return found


def _studies(folder: Path | None) -> Iterator[tuple[str, Callable[[np.random.Generator], Study]]]:
    for test in (ms.moderated_t, ms.student_t):
        yield f"Simulated | {test.__name__} | 3v3", partial(simulated, test, 3)
    for cohort in filter(lambda cohort: cohort.is_counts, cohorts(folder)):
        for fit in (ms.glm, ms.voom):
            for size in (3, 5, 10):
                name = f"{cohort.name} | {fit.__name__} | {size}v{size}"
                yield name, partial(thinned, fit, cohort.values, size)


def main(folder: Path | None) -> None:
    print("| Data | Test | Design | Error | Coverage | False signs | Calls | Beyond 1 | Calls |")
    print("|---" * 9 + "|")
    for name, study in _studies(folder):
        studies = (study(np.random.default_rng(FIRST_SEED + run)) for run in range(RUNS))
        runs = [[_measures(*own, flag) for flag in (True, False)] for own in studies]
        for label, means in zip(("", ", plain"), np.mean(runs, axis=0), strict=True):
            cells = "{:.2f} | {:.1%} | {:.1%} | {:.0f} | {:.1%} | {:.0f}".format(*means)
            print(f"| {name}{label} | {cells} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
