"""From a plot's arguments to the comparison, genes, groups and values that it shows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import sum_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor, sample_column
from modstat.data.scale import LOG_CEILING, preview
from modstat.errors import ModstatError, listing
from modstat.generalised.fit import GlmFit
from modstat.linear.voom import VoomFit
from modstat.models.arguments import SampleOrCell, split
from modstat.models.fit import ModelResult
from modstat.plot import style
from modstat.prepare.cpm import log_cpm
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Picking the comparison and the genes that a plot shows.


# More names than this cannot be read on one plot.
MAX_NAMES = 200


def one_comparison(result: Any) -> Result:
    """`result`, if it is the result of exactly one comparison."""
    if not isinstance(result, Result):
        raise ModstatError(
            f"This plot takes a test's result, not a {type(result).__name__}. Pass what a test "
            "such as ms.moderated_t or fit.compare returns."
        )
    if len(result.comparisons) > 1:
        raise ModstatError(
            f"The result has the comparisons {listing(result.comparisons)}. "
            f"Plot one at a time, as result[{result.comparisons[0]!r}] or result[0]."
        )
    return result


def as_results(given: Result | Iterable[Result]) -> list[Result]:
    """One result or several, as a list."""
    is_one = isinstance(given, Result | str | pd.DataFrame) or not isinstance(given, Iterable)
    results: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
    wrong = [f"a {type(result).__name__}" for result in results if not isinstance(result, Result)]
    if wrong or not results:
        raise ModstatError(
            f"This takes a test's result, or a list of them, not {[*wrong, 'an empty list'][0]}. "
            "Pass what a test such as ms.moderated_t or fit.compare returns."
        )
    return results


def fit_behind(given: Any) -> Any:
    """The fit of a model's comparison; anything else as it is."""
    return given.fit if isinstance(given, ModelResult) else given


def gene_names(genes: pd.DataFrame, names: str | None) -> pd.Index:
    """The annotation column `names`, with the id wherever that is empty."""
    if names is None:
        return genes.index
    if names not in genes.columns:
        raise ModstatError(
            f"names={names!r} is not a column of the gene annotation, which has: "
            f"{listing(genes.columns, 20) or 'none'}."
        )
    column = genes[names].to_numpy(dtype=object, na_value="")
    return pd.Index(np.where(column == "", genes.index.to_numpy(dtype=object), column))


def named_rows(genes: pd.DataFrame, wanted: Any, names: str | None = None) -> Ints:
    """The positions of the genes with these ids, or else with these entries in `names`."""
    wanted = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]).unique()
    ids, known = genes.index, gene_names(genes, names)
    is_id = wanted.isin(ids)
    if (unknown := ~is_id & ~wanted.isin(known)).any():
        raise ModstatError(
            f"The genes {listing(wanted[unknown])} are not among {listing(known, 4)}. "
            "Give gene ids, or say with names= which annotation column to look in."
        )
    # Each gene's place in the list, by its id or else by its name.
    places = wanted.get_indexer(ids)
    if not is_id.all():
        places = np.where(places >= 0, places, wanted.get_indexer(known))
    rows = np.flatnonzero(places >= 0)
    return rows[np.argsort(places[rows], kind="stable")]


def check_nameable(count: int, what: str) -> None:
    if count > MAX_NAMES:
        raise ModstatError(f"{count:,} {what} are too many to name. The limit is {MAX_NAMES}.")


def chosen_rows(result: Result, genes: Any, names: str | None) -> Ints:
    """The positions of a number of top genes, or of those listed."""
    if genes is None or isinstance(genes, Integral):
        rows = result.strongest(int(genes or 0))
    else:
        rows = named_rows(result.genes, genes, names)
    check_nameable(len(rows), "genes")
    return rows


# Telling samples apart in a plot, by a column of the sample sheet.


# More tick labels than this would overlap.
_MAX_TICK_LABELS = 60


def grouping(data: Dataset, given: Any, argument: str) -> Factor:
    """The samples' levels. Samples without one are a last level; `None` is one unnamed level."""
    if given is None:
        return Factor("", ("",), np.zeros(data.shape[1], dtype=np.intp))
    factor = Factor.of(sample_column(data, given, argument))
    if (factor.codes >= 0).all():
        return factor
    codes = np.where(factor.codes < 0, len(factor.levels), factor.codes)
    return replace(factor, levels=(*factor.levels, "(missing)"), codes=codes)


def is_quantity(column: pd.Series) -> bool:
    """Whether a column is better shown on a scale than as levels."""
    return column.dtype.kind in "fiu" and column.nunique() > len(style.PALETTE)


def colours_of(factor: Factor, taken: int = 0) -> list[str]:
    """`taken` colours of the palette already stand for something else."""
    if len(factor.levels) <= len(style.PALETTE):
        colours = islice(cycle(style.PALETTE + style.MORE_COLOURS), taken, None)
        return list(islice(colours, len(factor.levels)))
    from matplotlib import colormaps, colors

    shades = colormaps[style.SEQUENTIAL](np.linspace(0, 1, len(factor.levels)))
    return [colors.to_hex(shade) for shade in shades]


def shades_of(
    ax: Axes, quantity: pd.Series, colours: str = style.SEQUENTIAL, **place: Any
) -> Floats:
    """A colour for each value, with a colour bar to read it by."""
    from matplotlib import cm, colormaps, colors

    shades = colormaps[colours].with_extremes(bad=style.GREY)
    scale = cm.ScalarMappable(colors.Normalize(quantity.min(), quantity.max()), shades)
    ax.figure.colorbar(scale, ax=ax, label=style.shortened(quantity.name), **place)
    return scale.to_rgba(quantity.to_numpy())


def key(colour: str, marker: str = "o") -> Line2D:
    """A symbol for a legend."""
    from matplotlib.lines import Line2D

    return Line2D([], [], color=colour, marker=marker, linestyle="none")


def colour_legend(ax: Axes, factor: Factor, marker: str = "o") -> None:
    if factor.name:
        keys = [key(colour, marker) for colour in colours_of(factor)]
        style.legend(ax, list(zip(keys, factor.levels, strict=True)), factor.name)


def name_ticks(axis: Any, names: Sequence[object] | pd.Index, **text: Any) -> None:
    """Label the positions 0, 1, 2 and so on; of very many, every few."""
    step = 1 + (len(names) - 1) // _MAX_TICK_LABELS
    shown = [style.shortened(name) for name in names[::step]]
    size = float(np.clip(260 / len(shown), 4, 10 if max(map(len, shown)) < 16 else 8))
    axis.set_ticks(range(0, len(names), step), shown, fontsize=size, **text)


# The values behind a result, on a scale on which samples can be compared.


LOG_CPM = "log₂ counts per million"
# As in `log_cpm`.
_PRIOR_COUNT = 2


@dataclass(frozen=True, eq=False)
class Values:
    data: Dataset
    unit: str
    # What they were made from, if that was counts.
    counts: Dataset | None = None

    def library_sizes(self) -> Floats | None:
        return None if self.counts is None else totals(self.counts)


def totals(data: Dataset) -> Floats:
    """The sum of each sample's values."""
    return sum_blocks(partial(np.nansum, axis=0), data)


def _log_cpm(millions: float, row: Floats | None, counts: Floats, cells: Floats | None) -> Floats:
    offsets = row if cells is None else cells
    if offsets is not None:
        known = np.ma.masked_invalid(offsets)
        counts = counts * np.exp(known.mean(axis=-1, keepdims=True) - known).filled(np.nan)
    return np.log2((counts + _PRIOR_COUNT) / millions)


def _normalised(counts: Dataset, offsets: SampleOrCell | None) -> Values:
    """Each count as in a library of typical size, by the fit's own offsets."""
    sizes, (row, cells) = totals(counts), split(offsets)
    millions = np.exp(np.log(sizes[sizes > 0]).mean()) / 1e6
    return Values(
        transform_blocks(partial(_log_cpm, millions, row), counts, cells), LOG_CPM, counts
    )


def _proportions(row: Floats | None, successes: Floats, cells: Floats | None) -> Floats:
    trials = row if cells is None else cells
    return successes if trials is None else successes / np.where(trials > 0, trials, np.nan)


def _of_unknown_scale(data: Dataset) -> Values:
    """Rank tests and SAMseq take values that were never logged, and so are large and skewed."""
    values = preview(data)
    values = values[np.isfinite(values)]
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99]) if values.size else (0, 0, 0)
    if high <= LOG_CEILING or high - middle <= 3 * (middle - low):
        return Values(data, "Expression")
    if values.min() >= 0 and not (values % 1).any():
        with suppress(ModstatError):
            return Values(log_cpm(data), LOG_CPM, data)
    return Values(transform_blocks(_signed_log, data), "log₂(value + 1)")


def _signed_log(block: Floats) -> Floats:
    return np.sign(block) * np.log2(np.abs(block) + 1)


def values_behind(result: Result) -> Values | None:
    """None if the result does not hold its data."""
    if (data := result.data) is None or len(data.genes) != len(result.genes):
        return None
    fit = result.source if isinstance(result, ModelResult) else None
    if isinstance(fit, VoomFit) or (isinstance(fit, GlmFit) and fit.model.family.is_count):
        return _normalised(data, fit.observations.offsets)
    if isinstance(fit, GlmFit) and fit.model.family.is_proportion:
        row, cells = split(fit.observations.trials)
        return Values(transform_blocks(partial(_proportions, row), data, cells), "Proportion")
    return Values(data, "log₂ expression") if data.record.is_log2 else _of_unknown_scale(data)
