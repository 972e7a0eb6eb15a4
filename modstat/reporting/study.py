"""The results that share a matrix, and as much of that matrix as a page can hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, sum_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor
from modstat.errors import ModstatError, listing
from modstat.explore.pca import pca
from modstat.explore.quality import Likeness, outliers, strays
from modstat.models.fit import ModelResult
from modstat.numerics.rounding import is_rounding_noise
from modstat.plot.arguments import Values, gene_names, is_quantity, values_behind
from modstat.plot.samples import box_quantiles
from modstat.results.result import Result

# What a page holds, in all, and still opens in seconds.
MAX_GENES = 70_000
MAX_ROWS = 300_000
MAX_VALUES = 2_500_000
MAX_SAMPLES = 2_000
MAX_ANNOTATION_CHARACTERS = 4_000_000
MAX_COLUMNS = 40
# Of the genes that a page holds, where it cannot hold all. The rest give the plots their shape.
_STRONGEST_SHARE = 0.7
_NAME_COLUMNS = ("symbol", "genesymbol", "genename", "genenames", "genes", "externalgenename")
# A value is one of these many steps between its gene's extremes; the last marks a gap.
_STEPS = 2**16 - 1


def texts(cells: pd.Series | pd.Index) -> list[str]:
    """Each cell as text, and an empty one for a missing cell."""
    cells = pd.Series(cells.to_flat_index() if isinstance(cells, pd.Index) else cells)
    text = cells.astype(object).astype(str)
    if cells.dtype.kind == "f":  # Whole numbers with gaps, such as Entrez ids.
        text = text.str.removesuffix(".0")
    return text.mask(cells.isna(), "").tolist()


def symbol_column(genes: pd.DataFrame) -> str | None:
    """The column of the annotation that is plainly the genes' symbols."""
    plain = genes.columns.astype(str).str.lower().str.replace(r"\W|_", "", regex=True)
    found = (genes.columns[plain == name] for name in _NAME_COLUMNS)
    return next((columns[0] for columns in found if len(columns) == 1), None)


def evenly(count: int, most: int) -> Ints:
    """At most `most` evenly spaced positions among `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _quantised(block: Floats) -> tuple[np.ndarray, ...]:
    low = np.fmin.reduce(block, axis=1, keepdims=True)
    step = (np.fmax.reduce(block, axis=1, keepdims=True) - low) / (_STEPS - 1)
    steps = np.where(np.isnan(block), _STEPS, np.nan_to_num((block - low) / step).round())
    return low[:, 0], step[:, 0].astype(np.float32), steps.astype(np.uint16)


@dataclass(frozen=True, eq=False)
class Study:
    """`share` is the part of the page's room that it gets."""

    results: Sequence[Result]
    share: float
    names: str | None

    @property
    def genes(self) -> pd.DataFrame:
        return self.results[0].genes

    @cached_property
    def values(self) -> Values | None:
        return values_behind(self.results[0])

    @cached_property
    def name_column(self) -> str | None:
        """The one asked for, or else one that is plainly the genes' symbols."""
        return self.names if self.names in self.genes.columns else symbol_column(self.genes)

    @cached_property
    def groups(self) -> Factor | None:
        """Those by which the samples are checked."""
        return next(filter(None, map(_factor_of, self.results)), None)

    @cached_property
    def samples(self) -> Ints:
        """The positions of those shown: of too many, evenly spaced ones of each group."""
        assert self.values is not None
        count = self.values.data.shape[1]
        order = np.argsort(self.groups.codes, kind="stable") if self.groups else np.arange(count)
        return np.sort(order[evenly(count, MAX_SAMPLES)])

    @cached_property
    def _by_strength(self) -> Ints:
        """The genes, by their best rank in any comparison. On/off genes lead."""
        best = np.full(len(self.genes), len(self.genes))
        for result in self.results:
            for position, part in enumerate(result.parts):
                rows = result[position].strongest(MAX_GENES)
                best[rows] = np.minimum(best[rows], np.arange(len(rows)))
                if part.observed:
                    best[part.observed.on_off() != 0] = -1
        return np.argsort(best, kind="stable")

    @cached_property
    def rows(self) -> Ints:
        """The positions of the genes in the page."""
        n_comparisons = sum(len(result.parts) for result in self.results)
        room = min(MAX_GENES, int(self.share * MAX_ROWS / n_comparisons))
        if len(self.genes) <= room:
            return np.arange(len(self.genes))
        strongest, rest = np.split(self._by_strength, [int(_STRONGEST_SHARE * room)])
        others = np.sort(rest)[evenly(len(rest), room - len(strongest))]
        return np.sort(np.concatenate([strongest, others]))

    @cached_property
    def _rows_with_values(self) -> Ints:
        room = int(self.share * MAX_VALUES / len(self.samples))
        if len(self.rows) <= room:
            return self.rows
        return np.sort(self._by_strength[np.isin(self._by_strength, self.rows)][:room])

    @cached_property
    def _annotation(self) -> dict[int, list[str]]:
        """By the column's position: the columns that there is room for."""
        columns, room = {}, self.share * MAX_ANNOTATION_CHARACTERS
        is_later = self.genes.columns != self.name_column
        for position in np.argsort(is_later, kind="stable")[:MAX_COLUMNS].tolist():
            cells = texts(self.genes.iloc[self.rows, position])
            if (size := sum(map(len, cells))) <= room:
                columns[position], room = cells, room - size
        return columns

    def left_out(self) -> Iterator[str]:
        """What the page lacks, in sentences."""
        n_genes, n_rows = len(self.genes), len(self.rows)
        if n_rows < n_genes:
            strongest = int(_STRONGEST_SHARE * n_rows)
            yield (
                f"Plots, tables and downloads hold {n_rows:,} of the {n_genes:,} rows: the "
                f"{strongest:,} strongest, and an even sample of the rest. The counts of hits, "
                "the overlap and the p-value histograms are of all rows."
            )
        if lost := [name for i, name in enumerate(self.genes) if i not in self._annotation]:
            yield f"There was no room for the annotation {listing(lost, 2)}."
        if self.values is None:
            method, rows = self.results[0].method, f"{self.results[0].row_name}s"
            yield (
                f"The result ({method}) does not hold the values of its {rows}, so it has no plots "
                "of samples." + " No pickled result holds them." * (rows == "genes")
            )
            return
        if len(self._rows_with_values) < n_rows:
            yield f"Only the {len(self._rows_with_values):,} strongest rows have values by sample."
        sheet = self.values.data.samples
        if len(self.samples) < len(sheet):
            yield f"The plots of samples show {len(self.samples):,} of the {len(sheet):,}."
        if sheet.shape[1] > MAX_COLUMNS:
            yield f"There was no room for the sheet's {listing(sheet.columns[MAX_COLUMNS:])}."

    @cached_property
    def _sheet(self) -> tuple[list[dict[str, Any]], list[int]]:
        """The compared groups and then the sheet's columns, and each result's place among them."""
        if self.values is None:
            return [], [0] * len(self.results)
        sheet = self.values.data.samples.iloc[self.samples, :MAX_COLUMNS]
        columns, places, used = list[dict[str, Any]](), [], set()
        for groups in map(_factor_of, self.results):
            if groups is None:
                places.append(0)
                continue
            name = groups.name
            # Samples outside the comparison keep their label, if the sheet has it.
            if name in sheet and _agree(sheet[name], groups, self.samples):
                column = _column(name, sheet[name], groups.levels)
                used.add(name)
            else:
                cells = pd.Categorical.from_codes(groups.codes[self.samples], groups.levels)
                column = _column(f"{name} (compared)" if name in sheet else name, pd.Series(cells))
            columns += [column] * (column not in columns)
            places.append(columns.index(column))
        rest = [_column(name, cells) for name, cells in sheet.items() if name not in used]
        return columns + rest, places

    def column_of(self, result: Result) -> int:
        """The position in the page's sheet of what `result` compares."""
        return self._sheet[1][self.results.index(result)]

    def content(self) -> dict[str, Any]:
        """What the page's script reads."""
        genes, annotation = self.genes, self._annotation
        content: dict[str, Any] = {
            "idName": str(genes.index.name or self.results[0].row_name),
            "ids": texts(genes.index[self.rows]),
            "annotation": [
                {"name": str(genes.columns[position]), "cells": cells}
                for position, cells in annotation.items()
            ],
        }
        if self.name_column is not None:
            content["nameColumn"] = str(self.name_column)
            content["names"] = texts(gene_names(genes.take(self.rows), self.name_column))
        if self.values is None:
            return content
        shown = self.values.data.view(self._rows_with_values, self.samples)
        low, step, steps = map_blocks(_quantised, shown)
        places = pd.Index(self._rows_with_values).get_indexer(self.rows).astype(np.int32)
        return content | {
            "samples": texts(shown.samples.index),
            "sheet": self._sheet[0],
            "unit": self.values.unit,
            "values": {"row": places, "low": low, "step": step, "steps": steps, "gap": _STEPS},
        }


def _factor_of(result: Result) -> Factor | None:
    """What the test compares, or else the first factor of its formula."""
    factors = [result.groups, result.groups_of(0)]
    if isinstance(result, ModelResult) and result.source and result.fit.design.formula:
        factors += result.fit.design.formula.factors.values()
    return next((factor for factor in factors if factor and len(factor.levels) > 1), None)


def _agree(cells: pd.Series, groups: Factor, samples: Ints) -> bool:
    codes = groups.codes[samples]
    labels = np.array([*map(str, groups.levels)], dtype=object)[codes]
    return cells.ndim == 1 and bool((cells.astype(str).to_numpy() == labels)[codes >= 0].all())


def _column(name: object, cells: pd.Series, first: Sequence[object] = ()) -> dict[str, Any]:
    """As numbers on a scale, or as levels, which start with `first`."""
    if not first and cells.dtype.kind in "fiu" and is_quantity(cells):
        return {"name": str(name), "numbers": cells.to_numpy(np.float64, na_value=np.nan)}
    labels = pd.Series(texts(cells)).replace("", "(missing)")
    is_sortable = cells.dtype.kind in "fiu" or isinstance(cells.dtype, pd.CategoricalDtype)
    order = texts(cells.dropna().sort_values()) if is_sortable else sorted(labels, key=str.lower)
    levels = pd.Index([*texts(pd.Index(list(first))), *order, *labels]).unique()
    levels = levels[levels.isin(labels)]
    return {"name": str(name), "levels": list(levels), "codes": levels.get_indexer(labels).tolist()}


def _differ(first: Floats, second: Floats) -> Floats:
    return np.array([not np.array_equal(first, second, equal_nan=True)], dtype=np.float64)


def _share_data(first: Result, second: Result) -> bool:
    if not first.genes.index.equals(second.genes.index):
        return False
    if first.data is None or second.data is None or first.data.shape != second.data.shape:
        return first.data is second.data
    if not first.data.samples.index.equals(second.data.samples.index):
        return False
    # Two calls on one DataFrame wrap it twice, so only the values can tell.
    is_same = first.data.matrix is second.data.matrix
    return is_same or not sum_blocks(_differ, first.data, second.data).any()


def studies_of(results: Sequence[Result], names: str | None) -> list[Study]:
    if names is not None and not any(names in result.genes for result in results):
        raise ModstatError(
            f"names={names!r} is not a column of the gene annotation, which has: "
            f"{listing(results[0].genes.columns, 20) or 'none'}."
        )
    together: list[list[Result]] = []
    for result in results:
        if (own := next((g for g in together if _share_data(g[0], result)), None)) is None:
            together.append(own := [])
        own.append(result)
    return [Study(own, 1 / len(together), names) for own in together]


# The report's view of the samples.


# The checks use evenly spaced genes where the matrix is larger than this.
MAX_CELLS = 3_000_000
MAX_CORRELATED = 200
_COMPONENTS = 4
_FEWEST_SAMPLES = 3


def _components(values: Floats) -> dict[str, Any] | None:
    """Gaps get their gene's mean only where leaving those genes out would lose most."""
    frame = pd.DataFrame(values)
    varies = ~is_rounding_noise(frame.var(axis=1).to_numpy(), frame.mean(axis=1).to_numpy())
    values = values[varies & (frame.count(axis=1).to_numpy() > 1)]
    gaps = np.isnan(values)
    complete = ~gaps.any(axis=1)
    if len(values) < 2 or values.shape[1] < _FEWEST_SAMPLES:
        return None
    if complete.sum() >= max(len(values) / 2, 2):
        values, note = values[complete], "" if complete.all() else " with no missing value"
    else:
        values = np.where(gaps, np.nanmean(values, axis=1, keepdims=True), values)
        note = ", with each gap set to its gene's mean"
    fit = pca(values, _COMPONENTS, check_scale=False)
    return {
        "scores": fit.scores.to_numpy().T.tolist(),
        "shares": fit.variance_explained.tolist(),
        "note": f"From {len(values):,} genes{note}.",
    }


def _findings(study: Study, likeness: Likeness, ids: list[str]) -> Iterator[tuple[int, str]]:
    """Each sample that stands out, and how."""
    groups = study.groups
    codes = groups.codes[study.samples] if groups else np.zeros(len(ids), dtype=np.intp)
    for sample, ratio in outliers(likeness, codes):
        yield (
            sample,
            f"{ids[sample]} is an outlier: it is {ratio:.1f} times as far from its nearest sample "
            "as is usual here. Check its quality.",
        )
    for sample, other in strays(likeness, codes) if groups else ():
        assert groups is not None
        yield (
            sample,
            f"{ids[sample]} is labelled {groups.levels[codes[sample]]}, but sits with the "
            f"{groups.levels[other]} samples. Check its label, and whether a batch explains it.",
        )


def quality(study: Study) -> dict[str, Any] | None:
    """The numbers behind the plots of samples, and what stands out in them, in words."""
    if study.values is None:
        return None
    data, samples = study.values.data, study.samples
    genes = evenly(data.shape[0], MAX_CELLS // len(samples))
    values, ids = (
        map_blocks(np.array, data.view(genes, samples)),
        texts(data.samples.index[samples]),
    )
    likeness = Likeness.of(Dataset(values))
    findings = list(_findings(study, likeness, ids))
    odd = sorted({sample for sample, _ in findings})
    order = np.argsort(study.groups.codes[samples], kind="stable") if study.groups else None
    order = np.arange(len(samples)) if order is None else order
    correlated = order[np.isin(order, [*order[evenly(len(order), MAX_CORRELATED)], *odd])]
    sizes, missing = study.values.library_sizes(), np.isnan(values).mean(axis=0)
    left_out = []
    if len(genes) < data.shape[0]:
        left_out.append(f"The checks of samples use {len(genes):,} evenly spaced rows.")
    if len(correlated) < len(samples):
        left_out.append(f"The map of correlations shows {len(correlated):,} samples.")
    return {
        "findings": [text for _, text in findings],
        "odd": odd,
        "leftOut": left_out,
        "librarySizes": None if sizes is None else sizes[samples],
        "missing": missing if missing.any() else None,
        "boxes": list(box_quantiles(np.ascontiguousarray(values.T)).T),
        "components": _components(values),
        "correlated": correlated.tolist(),
        "correlations": list(likeness.correlation[np.ix_(correlated, correlated)]),
    }
