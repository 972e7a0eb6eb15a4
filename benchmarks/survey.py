"""Time every method through every interface, on awkward shapes, at ten times the size, and on
one thread. These compare modstat with itself; `benchmarks.speed --shape` sets it against peers.

Usage: python -m benchmarks.survey SECTION [WORD ...]    only the methods with one of the words
Sections: interfaces, shapes, views, growth, threads, files
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import duration, expression, median_seconds


@dataclass(frozen=True)
class Study:
    n_genes: int
    n_samples: int
    n_groups: int = 2
    formula: str = "~ group"
    missing: float = 0.0
    is_tied: bool = False

    @cached_property
    def sheet(self):
        position = np.arange(self.n_samples)
        groups = [f"g{code:02}" for code in position % self.n_groups]
        pairs = [f"p{code}" for code in position // self.n_groups]
        batches = np.where(position < self.n_samples // 2, "early", "late")
        columns = {"group": groups, "pair": pairs, "batch": batches}
        return pd.DataFrame(columns, [f"s{number}" for number in position])

    def _with_gaps(self, values):
        if self.missing:
            values[np.random.default_rng(2).random(values.shape) < self.missing] = np.nan
        return values

    @cached_property
    def logged(self):
        values = expression(self.n_genes, self.n_samples)
        return self._with_gaps(values.round() if self.is_tied else values)

    @cached_property
    def counts(self):
        rng = np.random.default_rng(1)
        means = rng.lognormal(0 if self.is_tied else 4, 1.5, (self.n_genes, 1))
        shape = self.n_genes, self.n_samples
        return self._with_gaps(rng.negative_binomial(8, 8 / (8 + means), shape).astype(float))


def two_groups(test, **options):
    return lambda data, study, sheet: test(data, "group", "g01", "g00", samples=sheet, **options)


def all_groups(test):
    return lambda data, study, sheet: test(data, "group", samples=sheet)


def model(fit, **options):
    return lambda data, study, sheet: fit(data, study.formula, samples=sheet, **options).test(
        "group"
    )


def alone(function, **options):
    return lambda data, study, sheet: function(data, **options)


def repeated_measures(data, study, sheet):
    return ms.lm(data, "~ group + (1 | pair)", samples=sheet).test("group")


def gene_sets(test):
    def run(data, study, sheet):
        result = ms.lm(data, study.formula, samples=sheet).compare("group", "g01", "g00")
        ids = result.genes.index
        return test(result, {f"set{k}": ids[k :: len(ids) // 50].tolist() for k in range(50)})

    return run


ON_LOGGED = {
    **{test.__name__: two_groups(test) for test in (ms.welch_t, ms.student_t, ms.moderated_t)},
    **{test.__name__: two_groups(test) for test in (ms.robust_t, ms.mann_whitney, ms.variance_f)},
    **{test.__name__: two_groups(test, pairs="pair") for test in (ms.paired_t, ms.signed_rank)},
    **{test.__name__: all_groups(test) for test in (ms.oneway_f, ms.kruskal)},
    "one_sample_t": alone(ms.one_sample_t),
    "lm": model(ms.lm),
    "lm, trend and robust": model(ms.lm, trend=True, robust=True),
    "lm, sample weights": model(ms.lm, sample_weights=True),
    "lm, hidden factors": model(ms.lm, hidden=2),
    "lm, (1 \\| pair)": repeated_measures,
    "sam, 100 permutations": lambda data, _, sheet: ms.sam(
        data, "group", samples=sheet, permutations=100
    ),
    **{f"lm and {test.__name__}": gene_sets(test) for test in (ms.camera, ms.fry, ms.gsea)},
    **{
        step.__name__: alone(step)
        for step in (
            ms.asinh,
            ms.median_normalise,
            ms.quantile_normalise,
            ms.ratio_normalise,
            ms.loess_normalise,
        )
    },
    "remove_batch": lambda data, _, sheet: ms.remove_batch(data, "batch", "~ group", samples=sheet),
    "pca": alone(ms.pca, components=3),
}
ON_COUNTS = {
    "log2": alone(ms.log2, pseudocount=1),
    **{step.__name__: alone(step) for step in (ms.norm_factors, ms.log_cpm, ms.vst)},
    "filter_by_expr": lambda data, study, sheet: ms.filter_by_expr(
        data, study.formula, samples=sheet
    ),
    "voom": model(ms.voom),
    "glm": model(ms.glm),
}
USUAL = Study(20_000, 100)
SHAPES = {
    "200 × 6": Study(200, 6),
    "5,000 × 2,000": Study(5_000, 2_000),
    "900,000 × 16": Study(900_000, 16),
    "20,000 × 100": USUAL,
    "50 groups": replace(USUAL, n_samples=200, n_groups=50),
    "100 pairs": replace(USUAL, n_samples=200, formula="~ group + pair"),
    "Heavy ties": replace(USUAL, is_tied=True),
    "50% missing": replace(USUAL, missing=0.5),
}


def methods(words):
    for name, method in {**ON_LOGGED, **ON_COUNTS}.items():
        if not words or any(word in name for word in words):
            yield (
                name,
                method,
                lambda study, name=name: study.counts if name in ON_COUNTS else study.logged,
            )


def seconds(method, data, study, has_sheet=False):
    """To the complete table. NaN where the method refuses the input."""

    def call():
        return getattr(method(data, study, None if has_sheet else study.sheet), "table", None)

    try:
        call()
    except ms.ModstatError:
        return np.nan
    return median_seconds(call, budget=0.3)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


def labelled(values, study):
    genes = [f"gene{number}" for number in range(len(values))]
    return pd.DataFrame(np.asfortranarray(values), genes, study.sheet.index)


def interfaces(words):
    import anndata

    print_header("Method", "Array", "float32", "Fortran", "DataFrame", "Dataset", "AnnData")
    for name, method, values_of in methods(words):
        values = values_of(USUAL)
        frame = labelled(values, USUAL)
        cells = anndata.AnnData(np.ascontiguousarray(values.T), USUAL.sheet)
        bare = values.astype(np.float32), np.asfortranarray(values), frame
        base = seconds(method, values, USUAL)
        others = [seconds(method, data, USUAL) for data in bare]
        others += [
            seconds(method, data, USUAL, True) for data in (ms.Dataset(frame, USUAL.sheet), cells)
        ]
        print_row(name, duration(base), *(f"{other / base:.2f}×" for other in others))


def shapes(words):
    print_header("Method", *SHAPES)
    for name, method, values_of in methods(words):
        times = (seconds(method, values_of(study), study) for study in SHAPES.values())
        print_row(name, *("refused" if np.isnan(time) else duration(time) for time in times))


def growth(words):
    studies = USUAL, replace(USUAL, n_genes=200_000), replace(USUAL, n_samples=1_000)
    print_header("Method", "20,000 × 100", "Ten times the genes", "Ten times the samples")
    for name, method, values_of in methods(words):
        base, *others = (seconds(method, values_of(study), study) for study in studies)
        print_row(name, duration(base), *(f"{other / base:.1f}×" for other in others))


def threads(words):
    study, counts = Study(100_000, 200), sorted({1, 2, ms.get_threads()})
    print_header("Method, 100,000 × 200", "1 thread", *(f"{count} threads" for count in counts[1:]))
    for name, method, values_of in methods(words):
        times = []
        for count in counts:
            ms.set_threads(count)
            times.append(seconds(method, values_of(study), study))
        print_row(name, duration(times[0]), *(f"{times[0] / time:.2f}×" for time in times[1:]))


def views(_):
    """Each on a result that has built nothing yet."""
    study = SHAPES["900,000 × 16"]
    result = ms.moderated_t(labelled(study.logged, study), study.sheet["group"])
    print_header("View of 900,000 genes", "Time")
    with tempfile.TemporaryDirectory() as folder:
        calls = {
            "table": lambda fresh: fresh.table,
            "repr": repr,
            **{
                name: getattr(ms.Result, name)
                for name in ("top", "interval", "log_p_value", "to_limma")
            },
            **{
                f"write {ending}": lambda fresh, ending=ending: fresh.write(
                    Path(folder, f"t.{ending}")
                )
                for ending in ("csv", "csv.gz", "parquet")
            },
        }
        for name, call in calls.items():
            print_row(
                name, duration(median_seconds(lambda call=call: call(replace(result)), budget=1))
            )


def files(_):
    print_header("lm from a CSV file to a CSV file", "In Python", "Command line")
    for name in ("200 × 6", "20,000 × 100", "5,000 × 2,000", "900,000 × 16"):
        study = SHAPES[name]
        with tempfile.TemporaryDirectory() as folder:
            matrix, sheet, table = (str(Path(folder, f"{stem}.csv")) for stem in "abc")
            labelled(study.logged.round(4), study).to_csv(matrix)
            study.sheet.to_csv(sheet)
            command = [
                sys.executable,
                "-m",
                "modstat",
                "lm",
                matrix,
                "--samples",
                sheet,
                "-o",
                table,
            ]
            command += ["--formula", "~ group", "--compare", "group"]
            calls = (
                lambda a=matrix, b=sheet, c=table: (
                    ms.lm(ms.read(a, b), "~ group").compare("group").write(c)
                ),
                lambda command=command: subprocess.run(command, check=True, capture_output=True),
            )
            calls[0]()
            print_row(name, *(duration(median_seconds(call)) for call in calls))


if __name__ == "__main__":
    sections = {run.__name__: run for run in (interfaces, shapes, views, growth, threads, files)}
    sections[sys.argv[1]](sys.argv[2:])
