"""Measure the type I error, realised FDR and power of every default test.

Usage: python -m benchmarks.calibration [real] [FAMILY ...] [--cohorts FOLDER] [--methods ...]

"real" is random splits of real cohorts, and a family is a module of benchmarks/simulations.
"""

import argparse
import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import cohorts, simulations


@dataclass(frozen=True)
class Row:
    """Error rates are over unchanged genes; FDR and power are at an adjusted p-value of 0.05."""

    test: str
    setting: str
    error_at_5_percent: float
    error_at_1_per_mille: float
    fdr: float
    power: float

    @classmethod
    def of(cls, test: str, setting: str, runs: Iterable[tuple[pd.DataFrame, np.ndarray]]) -> "Row":
        """Average over runs, each a result's table and the mask of truly changed genes."""
        rates = []
        for table, changed in runs:
            null_p = table["p_value"].to_numpy()[~changed]
            null_p = null_p[~np.isnan(null_p)]
            called = table["adj_p_value"].to_numpy() <= 0.05
            false_share = (called & ~changed).sum() / max(called.sum(), 1)
            power = called[changed].mean() if changed.any() else np.nan
            rates.append([np.mean(null_p <= 0.05), np.mean(null_p <= 0.001), false_share, power])
        return cls(test, setting, *np.mean(rates, axis=0))

    def __str__(self) -> str:
        test, setting, *rates = astuple(self)
        cells = [
            "" if np.isnan(rate) else f"{rate:.{digits}f}"
            for rate, digits in zip(rates, (3, 4, 3, 2), strict=True)
        ]
        return f"| {' | '.join([test, setting, *cells])} |"


def simulated(families: list[str]) -> None:
    print("| Test | Setting | Error at 0.05 | Error at 0.001 | Realised FDR | Power |")
    print("|---|---|---|---|---|---|")
    for name in families:
        for row in importlib.import_module(f"{simulations.__name__}.{name}").rows():
            print(row, flush=True)


def real(given: argparse.Namespace) -> None:
    print("| Cohort | Method | Design | Any | FDR | Power | Calls |")
    print("|---|---|---|---|---|---|---|")
    for cohort in cohorts.cohorts(given.cohorts):
        if given.only and cohort.name not in given.only:
            continue
        known = cohorts.ON_COUNTS if cohort.is_counts else cohorts.ON_LOGS
        for name in filter(known.__contains__, given.methods):
            for design in given.designs:
                found = cohorts.rates(known[name], cohort, design, given.splits, given.filtered)
                if found:
                    print(f"| {cohort.name} | {name} | {design} | {found} |", flush=True)


def chart() -> None:
    """Draw the first table of docs/calibration.md."""
    from matplotlib.figure import Figure

    from modstat.plot.style import DASHED, PALETTE

    docs = Path(__file__).parent.parent / "docs"
    text = (docs / "calibration.md").read_text("utf-8")
    header, _, *lines = text[text.index("\n| ") :].strip().split("\n\n")[0].splitlines()
    designs = [cell.strip() for cell in header.split("|")[2:-2]]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots(1, 2)
    for place, line in enumerate(lines):
        name, *cells = (cell.strip(" `").replace("`", "") for cell in line.split("|")[1:-2])
        rates = pd.DataFrame([cell.split(" / ") for cell in cells])
        x = np.arange(len(designs)) + 0.13 * (place - (len(lines) - 1) / 2)
        for column, ax in enumerate(axes):
            heights = pd.to_numeric(rates[column], errors="coerce")
            ax.bar(x, heights, 0.12, color=PALETTE[(0, 5, 2, 4, 1, 3)[place]], label=name)
    labels = "Splits with a false call, no gene changed (%)", "FDR, a tenth changed (%)"
    for ax, label in zip(axes, labels, strict=True):
        ax.axhline(5, **DASHED)
        ax.set_xticks(range(len(designs)), designs)
        ax.set_xlim(-0.5, len(designs) - 0.5)
        ax.set_title(label, fontsize=10)
        ax.spines[["top", "right"]].set_visible(False)
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(docs / "images/calibration.png", dpi=100)


def main() -> None:
    families = [module.name for module in pkgutil.iter_modules(simulations.__path__)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", help=f"of real, {', '.join(families)}; by default all. Or chart")
    add("--cohorts", type=Path, help="a folder of count tables, besides the bundled cohorts")
    add("--only", nargs="+", help="the names of the cohorts to use")
    add("--methods", nargs="+", choices=cohorts.ON_COUNTS, default=cohorts.DEFAULT_METHODS)
    add("--designs", nargs="+", default=cohorts.DESIGNS, help="such as 4v12, 6v6+z or leverage")
    add("--splits", type=int, default=200, help="null splits; half as many get signal")
    add("--unfiltered", dest="filtered", action="store_false", help="keep genes with low counts")
    given = parser.parse_args()
    if given.parts == ["chart"]:
        chart()
        return
    parts = given.parts or ["real", *families]
    if "real" in parts:
        real(given)
    if asked := [part for part in parts if part != "real"]:
        simulated(asked)


if __name__ == "__main__":
    main()
