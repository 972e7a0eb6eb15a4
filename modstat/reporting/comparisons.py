"""Each comparison's words, table and plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Ints
from modstat.data.blocks import map_blocks
from modstat.errors import ModstatError, listing
from modstat.genesets.result import SetComparison
from modstat.models.fit import ModelResult
from modstat.permutation.result import SamResult
from modstat.plot.p_values import EVIDENCE, evidence, inflation
from modstat.plot.variances import ROOT_SD, VarianceTrend, variance_trend
from modstat.reporting.study import MAX_VALUES, Study, evenly, texts
from modstat.results.comparison import Comparison
from modstat.results.result import Result

_BINS = 20
_TREND_POINTS, _CURVE_POINTS = 6_000, 80
# These keep all their digits, so that the page draws the line between hits where the result does.
_EXACT = ("p_value", "adj_p_value")
_TITLES = {"se": "SE", "p_value": "p-value", "adj_p_value": "Adjusted p", "n_genes": "Genes"}
_TITLES |= {name: name.capitalize() for name in ("mean", "statistic", "status", "direction")}
_TITLES |= {"n_hits": "Hits in the set", "expected": "Expected", "hits": "Hits"}


def _samples(count: int) -> str:
    return f"{count:,} sample{'s' * (count != 1)}"


def _in_words(result: Result) -> str:
    """What was compared, and what the sign means."""
    (part,), groups = result.parts, result.groups_of(0)
    written = result.hypotheses[part.name].written if isinstance(result, ModelResult) else None
    if isinstance(part, SetComparison):
        return f"The gene sets of {part.name}."
    if groups is not None and len(groups.levels) == 2:
        (reference, level), sizes = groups.levels, groups.sizes.tolist()
        stratum = part.name.partition(" | ")[2]
        text = f"{level} ({_samples(sizes[1])}) against {reference} ({_samples(sizes[0])})"
        text += f", at {stratum}." if stratum else "."
        return text if part.effect is None else f"{text} Up means higher in {level}."
    if part.effect is not None:
        return f"The estimate of {written or part.name}. Up means that it is positive."
    if groups is not None:
        return f"Any difference among {listing(groups.levels)}. The test has no direction."
    return f"Any effect of {written or part.name}. The test has no direction."


def _conditions(result: Result) -> Iterator[str]:
    """What a hit must do beyond differing."""
    if not isinstance(result, ModelResult):
        return
    if threshold := result.options.threshold:
        unit = result.parts[0].unit or "effect"
        yield f"A hit’s {unit} is shown to exceed {threshold:g} in size."
    if side := {"greater": "rises", "less": "falls"}.get(result.options.alternative):
        yield f"Only {side} were tested for."


def hit_counts(part: Comparison, fdr: float) -> dict[str, int | None]:
    is_hit = part.adjusted <= fdr
    up = None if part.effect is None else int(np.count_nonzero(part.effect[is_hit] > 0))
    return {
        "tested": int(part.status.ok.sum()),
        "hits": int(is_hit.sum()),
        "up": up,
        "down": None if up is None else int(is_hit.sum()) - up,
        "onOff": int(np.count_nonzero(part.observed.on_off())) if part.observed else 0,
    }


def columns(result: Result, rows: Ints) -> Iterator[dict[str, Any]]:
    """The table of one comparison."""
    part = result.parts[0]
    titles = _TITLES | {"effect": part.effect_label}
    if part.observed and len(part.observed.groups) == 2:
        seen = (f"Seen in {group}" for group in part.observed.groups)
        titles.update(zip(("n_reference", "n_level"), seen, strict=True))
    for name, cells in result.table.take(rows).items():
        column: dict[str, Any] = {"name": name, "title": titles.get(name, name)}
        if cells.dtype.kind in "fiu":
            is_rounded = cells.dtype.kind == "f" and name not in (*_EXACT, *result.added)
            numbers = cells.to_numpy(np.float64, na_value=np.nan)
            with np.errstate(over="ignore", under="ignore"):
                yield column | {"cells": numbers.astype(np.float32) if is_rounded else numbers}
        else:
            codes, levels = pd.factorize(cells, use_na_sentinel=False)
            yield column | {"levels": texts(levels), "codes": codes.astype(np.int32)}


def _views(result: Result) -> list[dict[str, Any]]:
    """The scatter plots. An axis is the name of a column, or "evidence"."""
    part, is_sam = result.parts[0], isinstance(result, SamResult)
    has_curve = isinstance(result, SamResult) and result.has_significance_curve
    mean, effect = ("mean", "Mean expression"), ("effect", part.effect_label)
    p = "evidence", f"{EVIDENCE} of the ordinary t" if has_curve else EVIDENCE
    plots = {"Volcano": (effect, p), "Mean–difference": (mean, effect)}
    if isinstance(part, SetComparison):
        plots = {"Evidence by size": (("n_genes", "Genes in the set"), p)}
    elif part.effect is None:
        plots = {"Evidence by mean": (mean, p)}
    if is_sam:
        plots["SAM"] = ("expected", "Expected score"), ("statistic", "Observed score")
    return [{"title": title, "x": x, "y": y} for title, (x, y) in plots.items()]


def _slider(result: SamResult, rows: Ints, fdr: float) -> dict[str, Any]:
    """The lists of SAM are nested, so a gene is in those of the first `reach` deltas."""
    table, start = result.delta_table(), result.threshold(fdr=fdr)["delta"]
    if result.estimator != "samr" and np.isfinite(start):
        table = result.delta_table(np.unique([*table["delta"], start]).tolist())
    deltas, falls = table["delta"].to_numpy(), result.parts[0].statistic < 0
    reach, down = np.zeros(len(result.genes), dtype=np.uint8), []
    for delta in deltas:
        reach += (called := result.is_called(delta).to_numpy())
        down.append(int(np.count_nonzero(called & falls)))
    return {
        "deltas": deltas,
        "fdr": table["fdr"].to_numpy(np.float64),
        "called": [int(np.count_nonzero(reach > step)) for step in range(len(deltas))],
        "down": down,
        "reach": reach[rows],
        "start": min(int(np.searchsorted(deltas, start)), len(deltas) - 1),
    }


def _trend_of_values(study: Study) -> VarianceTrend | None:
    """For a test without a model of the variances: their spread within the groups."""
    if study.values is None:
        return None
    data, samples = study.values.data, study.samples
    genes = evenly(data.shape[0], min(_TREND_POINTS, MAX_VALUES // len(samples)))
    values = pd.DataFrame(map_blocks(np.array, data.view(genes, samples)).T)
    grouped = values.groupby(study.groups.codes[samples] if study.groups else [0] * len(samples))
    df = (grouped.count() - 1).clip(lower=0).sum()
    variances = np.square(values - grouped.transform("mean")).sum() / df.where(df > 0)
    x, y = values.mean().to_numpy(), variances.to_numpy() ** 0.25
    return VarianceTrend(x, y, y, "Mean expression", ROOT_SD, "running median")


def trend(result: Result, study: Study) -> dict[str, Any] | None:
    """The mean–variance plot of a result, thinned."""
    try:
        found: VarianceTrend | None = variance_trend(result)
    except ModstatError:
        found = _trend_of_values(study)
    if found is None or not (shown := np.isfinite(found.x) & np.isfinite(found.y)).any():
        return None
    order = np.flatnonzero(shown)[np.argsort(found.x[shown])]
    some = order[evenly(len(order), _TREND_POINTS)]
    content = {
        "x": found.x[some].astype(np.float32),
        "y": found.y[some].astype(np.float32),
        "titles": [found.x_label, found.y_label, found.curve_label],
    }
    if found.curve is None:
        return content
    curve = pd.DataFrame({"x": found.x, "y": found.curve}).take(order)
    n_bins = np.clip(len(order) // 100, 2, _CURVE_POINTS)
    medians = curve.groupby(np.arange(len(order)) * n_bins // len(order)).median()
    return content | {"curve": list(medians.to_numpy().T)}


def entry(result: Result, study: Study, fdr: float) -> dict[str, Any]:
    """What the page holds of a result of one comparison."""
    (part,), rows = result.parts, study.rows
    p_values = part.p_value[part.status.ok]
    has_curve = isinstance(result, SamResult) and result.has_significance_curve
    drawn = result.t_test() if isinstance(result, SamResult) and has_curve else result
    return {
        "name": part.name,
        "method": result.method,
        "words": " ".join([_in_words(result), *_conditions(result)]),
        "counts": hit_counts(part, fdr),
        "columns": list(columns(result, rows)),
        "evidence": evidence(drawn)[rows].astype(np.float32),
        "onOff": part.observed.on_off()[rows] if part.observed else None,
        "views": _views(result),
        "histogram": np.histogram(p_values, _BINS, range=(0, 1))[0].tolist(),
        "inflation": f"{inflation(p_values):.2f}" if len(p_values) else None,
        "slider": _slider(result, rows, fdr) if isinstance(result, SamResult) else None,
    }
