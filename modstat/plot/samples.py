"""The samples: their values, and how alike they are."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.blocks import map_samples
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import sample_column, sample_numbers
from modstat.errors import ModstatError, listing
from modstat.explore.pca import PCA
from modstat.explore.pca import pca as fit_pca
from modstat.plot import style
from modstat.plot.callouts import call_out
from modstat.plot.choice import check_nameable
from modstat.plot.grouping import colour_legend, colours_of, grouping, is_quantity, key, name_ticks

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_LEVELS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
_MARKERS = "os^DvPX*<>"


def _quantiles(block: Floats) -> Floats:
    ascending = np.sort(block, axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(block), axis=1, keepdims=True) - 1, 0)
    positions = last * _LEVELS
    below, above = (
        np.take_along_axis(ascending, rounded(positions).astype(np.intp), axis=1)
        for rounded in (np.floor, np.ceil)
    )
    return below + positions % 1 * (above - below)


def distributions(
    data: Any,
    groups: Any = None,
    *,
    samples: pd.DataFrame | None = None,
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
    lowest, lower, median, upper, highest = map_samples(_quantiles, data).T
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


def _shades(ax: Axes, quantity: pd.Series) -> Floats:
    """A colour for each value, with a colour bar to read it by."""
    from matplotlib import cm, colormaps, colors

    shades = colormaps[style.SEQUENTIAL].with_extremes(bad=style.GREY)
    scale = cm.ScalarMappable(colors.Normalize(quantity.min(), quantity.max()), shades)
    ax.figure.colorbar(scale, ax=ax, label=style.literal(quantity.name), shrink=0.7)
    return scale.to_rgba(quantity.to_numpy())


def _heading(name: str) -> tuple[Artist, object]:
    return key("none"), name


def pca(
    data: Any,
    groups: Any = None,
    markers: Any = None,
    *,
    components: tuple[int, int] = (1, 2),
    labels: bool = False,
    samples: pd.DataFrame | None = None,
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
    fit = data
    if not isinstance(fit, PCA):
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
        fills: Any = _shades(ax, sample_numbers(sheet, groups, "groups"))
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
