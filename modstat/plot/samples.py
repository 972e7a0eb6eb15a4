"""The samples: their values, and how alike they are."""

from __future__ import annotations

from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, map_samples, sum_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_column, sample_numbers
from modstat.data.types import Data, Labels, Sheet
from modstat.errors import ModstatError, listing
from modstat.explore.pca import PCA
from modstat.explore.pca import pca as fit_pca
from modstat.numerics.quantiles import row_quantiles
from modstat.plot import style
from modstat.plot.callouts import call_out
from modstat.plot.choice import check_nameable
from modstat.plot.grouping import (
    colour_legend,
    colours_of,
    grouping,
    is_quantity,
    key,
    name_ticks,
    shades_of,
)
from modstat.plot.values import totals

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
