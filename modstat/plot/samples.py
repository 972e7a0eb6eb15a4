"""The samples: their values, and how alike they are."""

from __future__ import annotations

from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, map_samples, sum_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_column, sample_numbers
from modstat.data.types import Data, Labels, Sheet
from modstat.errors import ModstatError, listing
from modstat.explore.pca import PCA
from modstat.explore.pca import pca as fit_pca
from modstat.models.fit import Fit
from modstat.numerics.ranks import row_quantiles
from modstat.numerics.tails import f_p_value
from modstat.plot import style
from modstat.plot.arguments import (
    check_nameable,
    colour_legend,
    colours_of,
    grouping,
    is_quantity,
    key,
    name_ticks,
    shades_of,
    totals,
)
from modstat.plot.style import call_out

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_LEVELS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
_MEAN_BINS = 20
_MARKERS = "os^DvPX*<>"


def box_quantiles(block: Floats) -> Floats:
    """Of each row: 1%, the quartiles and 99%."""
    return row_quantiles(block, _LEVELS)


def distributions(
    data: Data,
    groups: Labels | None = None,
    *,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a box for each sample: its median and quartiles, with whiskers from 1% to 99%.

    Boxes at different heights call for normalising.

    Parameters
    ----------
    data
        Genes × samples.
    groups
        What to colour the boxes by: a sample-sheet column, a Series or a sequence.

    Examples
    --------
    >>> ms.plot.distributions(ms.datasets.golub(), "group").get_xlabel()
    'Sample'
    """
    from matplotlib.collections import PolyCollection

    data = as_dataset(data, samples, layer)
    factor = grouping(data, groups, "groups")
    lowest, lower, median, upper, highest = map_samples(box_quantiles, data).T
    x = np.arange(data.shape[1])
    colours = np.array(colours_of(factor))[factor.codes].tolist()
    ax = style.labelled_axes(ax, "Sample", "Value (1%, quartiles, 99%)")
    left, right = x - 0.4, x + 0.4
    corners = np.transpose([[left, right, right, left], [lower, lower, upper, upper]])
    ax.vlines(x, lowest, highest, colors=colours, linewidth=0.8)
    ax.add_collection(PolyCollection(list(corners), facecolors=colours, linewidths=0))
    ax.hlines(median, left, right, colors="white", linewidth=1.5)
    ax.set_xlim(-1, len(x))
    name_ticks(ax.xaxis, data.samples.index, rotation=90)
    colour_legend(ax, factor, marker="s")
    return ax


def _bars(ax: Axes | None, data: Dataset, groups: Factor, heights: Floats, label: str) -> Axes:
    """A bar for each sample, as one artist: a patch each would be slow for thousands."""
    from matplotlib.collections import PolyCollection

    ax = style.labelled_axes(ax, "Sample", label)
    x, floor = np.arange(len(heights)), np.zeros(len(heights))
    corners = np.transpose([[x - 0.4, x + 0.4, x + 0.4, x - 0.4], [floor, floor, heights, heights]])
    colours = np.array(colours_of(groups))[groups.codes].tolist()
    ax.add_collection(PolyCollection(list(corners), facecolors=colours, linewidths=0))
    ax.set(xlim=(-1, len(x)), ylim=(0, 1.05 * heights.max() or 1))
    name_ticks(ax.xaxis, data.samples.index, rotation=90)
    colour_legend(ax, groups, marker="s")
    return ax


def library_sizes(
    counts: Data,
    groups: Labels | None = None,
    *,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for the sum of each sample's counts. The arguments are `distributions`'.

    Examples
    --------
    >>> ms.plot.library_sizes(ms.datasets.geuvadis()).get_ylabel()
    'Library size (millions)'
    """
    data = as_dataset(counts, samples, layer)
    factor = grouping(data, groups, "groups")
    return _bars(ax, data, factor, totals(data) / 1e6, "Library size (millions)")


def missingness(
    data: Data,
    groups: Labels | None = None,
    *,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show the share of missing values in each sample, among genes of low to high mean.

    Each column is a sample, with its whole share along the top. Gaps that crowd at the bottom are
    values below the limit of detection, and not missing at random. Genes with no value at all are
    left out. The arguments are `distributions`'.

    Examples
    --------
    >>> values = ms.datasets.golub().to_frame()
    >>> ms.plot.missingness(values.mask(values < -1)).get_xlabel()
    'Sample'
    """
    data = as_dataset(data, samples, layer)
    factor = grouping(data, groups, "groups")
    means = map_blocks(_observed_means, data)
    if not (seen := ~np.isnan(means)).any():
        raise ModstatError("Every value is missing. Check how the data was read and logged.")
    n_bins = min(_MEAN_BINS, int(seen.sum()))
    bins = np.where(seen, np.argsort(np.argsort(means)) * n_bins // seen.sum(), -1)
    order, sizes = np.argsort(factor.codes, kind="stable"), np.bincount(bins[seen])
    gaps = sum_blocks(partial(_gaps_by_bin, n_bins), data, bins)[:, order]
    ax = style.labelled_axes(ax, "Sample", "Gene's mean", scale=1.15)
    shares = 100 * gaps / sizes[:, None]
    image = ax.imshow(shares, "Greys", aspect="auto", origin="lower", vmin=0, vmax=100)
    scale = ax.inset_axes((1.04, 0, 0.03, 0.4))
    ax.figure.colorbar(image, cax=scale, label="Missing (%)")
    ticks = np.unique(np.linspace(0, n_bins - 1, 5).round().astype(int))
    ax.set_yticks(ticks, [f"{np.median(means[bins == tick]):.3g}" for tick in ticks])
    name_ticks(ax.xaxis, data.samples.index[order], rotation=90)
    top = ax.inset_axes((0, 1.03, 1, 0.2), xlim=ax.get_xlim())
    overall = 100 * gaps.sum(axis=0) / sizes.sum()
    _bars(top, data, Factor("", factor.levels, factor.codes[order]), overall, "All, %")
    top.set(xlim=ax.get_xlim(), ylim=(0, 1.4 * overall.max() or 1), xticks=[], xlabel="")
    top.spines[["top", "right"]].set_visible(False)
    colour_legend(ax, factor, marker="s")
    return ax


def _observed_means(block: Floats) -> Floats:
    return np.nansum(block, axis=1) / np.count_nonzero(~np.isnan(block), axis=1)


def _gaps_by_bin(n_bins: int, block: Floats, bins: Ints) -> Floats:
    return (np.arange(n_bins)[:, None] == bins).astype(np.float64) @ np.isnan(block)


def _check_components(components: Any) -> None:
    if np.shape(components) != (2,) or np.asarray(components).dtype.kind not in "iu":
        raise ModstatError(f"components={components!r} must be two whole numbers, such as (1, 2).")


def _component_names(fit: PCA, components: tuple[int, int]) -> list[str]:
    names = [f"PC{number}" for number in components]
    if not set(names) <= set(fit.scores.columns):
        raise ModstatError(
            f"components={components!r} names one that is not there. "
            f"This PCA has {listing(fit.scores.columns, 10)}."
        )
    return names


def _heading(name: str) -> tuple[Artist, object]:
    return key("none"), name


def pca(
    data: Data | PCA,
    groups: Labels | None = None,
    markers: Labels | None = None,
    *,
    components: tuple[int, int] = (1, 2),
    labels: bool = False,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples on two principal components, both axes on one scale.

    Parameters
    ----------
    data
        What `ms.pca` returned, or logged values, genes × samples.
    groups, markers
        What to colour and to shape the points by: a sample-sheet column, a Series or a sequence.
        Numeric `groups` with more than seven values get a colour bar.
    components
        The two to show, counted from 1.
    labels
        Name each sample.

    Examples
    --------
    >>> ms.plot.pca(ms.datasets.golub(), "group").get_xlabel()
    'PC1 (16.5% of variance)'
    """
    _check_components(components)
    if isinstance(data, PCA):
        fit = data
    else:
        fit = fit_pca(data, max(components), samples=samples, layer=layer)
    names = _component_names(fit, components)
    sheet = as_dataset(Dataset(fit.scores.T, fit.samples), samples)
    graded = groups is not None and is_quantity(sample_column(sheet, groups, "groups"))
    colours = grouping(sheet, None if graded else groups, "groups")
    shapes = grouping(sheet, markers, "markers")
    if labels:
        check_nameable(len(fit.scores), "samples")
    x, y = fit.scores[names].to_numpy().T
    titles = (f"{name} ({fit.variance_explained[name]:.1%} of variance)" for name in names)
    ax = style.labelled_axes(ax, *titles)
    palette = colours_of(colours)
    if graded:
        fills: Any = shades_of(ax, sample_numbers(sheet, groups, "groups"), shrink=0.7)
    else:
        fills = np.array(palette)[colours.codes]
    symbols = list(zip(cycle(_MARKERS), shapes.levels, strict=False))
    for code, (symbol, _) in enumerate(symbols):
        shown = shapes.codes == code
        size, many = np.clip(500 / len(x) ** 0.5, 3, 50), len(x) > style.MAX_VECTOR_POINTS
        ax.scatter(x[shown], y[shown], size, fills[shown], marker=symbol, lw=0, rasterized=many)
    entries: list[tuple[Artist, object]] = []
    if colours.name:
        entries += [_heading(colours.name), *zip(map(key, palette), colours.levels, strict=True)]
    if shapes.name:
        entries += [_heading(shapes.name), *((key(style.INK, s), level) for s, level in symbols)]
    if entries:
        style.legend(ax, entries)
    ax.set_aspect("equal", adjustable="datalim")
    if labels:
        call_out(ax, x, y, fit.scores.index)
    return ax


# Which columns of the sample sheet go with each principal component or hidden factor.


_MOST_COLUMNS, _MOST_AXES = 30, 12
_LEVEL = 0.05
# Whole numbers that come this often on average may be codes, and labels catch a trend as well.
_REPEATS = 3


def _scores_and_sheet(source: object, samples: Sheet | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    sheet = None
    if isinstance(source, PCA):
        scores, sheet = source.scores, source.samples
    elif isinstance(source, Fit):
        scores, sheet = source.design.hidden_factors(), source.data.samples
    elif isinstance(source, pd.DataFrame):
        scores = source
    else:
        raise ModstatError("Pass what ms.pca or ms.hidden_factors returned, or a fit with hidden=.")
    if scores.empty:
        raise ModstatError("There is no hidden factor to show. Plot ms.pca(data) instead.")
    return scores, as_dataset(Dataset(scores.T, sheet), samples).samples


def _explained(column: pd.Series, scores: Floats) -> tuple[str, Floats, Floats] | None:
    """The row's label, and each score's adjusted R² and p; `None` for ids and constants."""
    known = column.notna().to_numpy()
    column, scores, label = column[known], scores[known], str(column.name)
    codes, levels = pd.factorize(column)
    is_slope = is_quantity(column) and ((column % 1).any() or len(column) < _REPEATS * len(levels))
    df = 1 if is_slope else len(levels) - 1
    if df < 1 or (residual_df := len(column) - 1 - df) < 2:
        return None
    scores = scores - scores.mean(axis=0)
    if is_slope:
        centred = column.to_numpy(np.float64) - column.mean()
        label, between = f"{label} (slope)", np.square(centred @ scores) / (centred @ centred)
    else:
        sums = pd.DataFrame(scores).groupby(codes).sum().to_numpy()
        between = (1 / np.bincount(codes)) @ np.square(sums)
    with np.errstate(all="ignore"):
        left = np.maximum(1 - between / np.square(scores).sum(axis=0), 0)
        p_values = f_p_value((1 - left) / df / (left / residual_df), df, residual_df)
    return label, np.maximum(1 - left * (len(column) - 1) / residual_df, 0), p_values


def associations(
    source: PCA | Fit | Sheet, *, samples: Sheet | None = None, ax: Axes | None = None
) -> Axes:
    """Show how much of each component or hidden factor each column of the sheet explains.

    A cell is the adjusted R² of that column alone. It carries its number where the F test passes
    Bonferroni's correction over the whole plot. The first 12 components are shown, and the 30
    columns that explain most. Ids and constant columns are left out.

    Parameters
    ----------
    source
        What `ms.pca` or `ms.hidden_factors` returned, or a fit with ``hidden=``.
    samples
        The sample sheet, if `source` has none, or further columns for it.

    Examples
    --------
    >>> ms.plot.associations(ms.pca(ms.datasets.golub())).get_xlabel()
    'Principal component (share of variance)'
    """
    scores, sheet = _scores_and_sheet(source, samples)
    n_axes, scores = scores.shape[1], scores.iloc[:, :_MOST_AXES]
    values = scores.to_numpy(np.float64)
    rows = [row for _, column in sheet.items() if (row := _explained(column, values))]
    if not rows:
        raise ModstatError("No column of the sample sheet groups the samples. Pass samples=sheet.")
    level = _LEVEL / len(rows) / values.shape[1]
    rows.sort(key=lambda row: -np.nansum(row[1]))
    labels, shares, p_values = zip(*rows[:_MOST_COLUMNS], strict=True)
    names, title = list(scores.columns), "Hidden factor"
    if isinstance(source, PCA):
        names = [f"{name}\n{source.variance_explained[name]:.0%}" for name in names]
        title = "Principal component (share of variance)"
    title += f": the first {len(names)} of {n_axes}" if n_axes > len(names) else ""
    ax = style.labelled_axes(ax, title, "")
    image = ax.imshow(np.array(shares), "Blues", aspect="auto", vmin=0, vmax=1)
    ax.set_box_aspect(min(len(labels) / len(names), 1))
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label="Adjusted R²")
    for y, x in np.argwhere(np.array(p_values) < level):
        ink = "white" if (share := shares[y][x]) > 0.55 else style.INK
        ax.text(x, y, f"{share:.2f}", color=ink, ha="center", va="center", fontsize="small")
    name_ticks(ax.xaxis, names)
    name_ticks(ax.yaxis, labels)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax
