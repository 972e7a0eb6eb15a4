"""Heat maps: of chosen genes across the samples, and of the samples' correlations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_column, sample_numbers
from modstat.data.scale import check_logged
from modstat.data.types import Data, Labels, Sheet
from modstat.errors import ModstatError, check_count
from modstat.explore.quality import Likeness
from modstat.genesets.members import match
from modstat.numerics.rounding import is_rounding_noise
from modstat.plot import style
from modstat.plot.arguments import (
    colours_of,
    gene_names,
    grouping,
    is_quantity,
    key,
    name_ticks,
    named_rows,
    shades_of,
)
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Clustering takes memory in the square of this.
MAX_CLUSTERED = 5_000
# As shares of the map's size.
_BAR_HEIGHT, _TREE_SIZE, _SCALE_HEIGHT = 0.045, 0.14, 0.42
_SCALES = ("Greens", "Purples", "Oranges")

# One set of labels, a list of the sheet's columns, or a table of them.
Bars: TypeAlias = Labels | Sheet


def _listed_rows(data: Dataset, genes: Any, names: str | None) -> Ints:
    """By id or by name, as a gene set's members are found, and in the order of the list."""
    listed = list(genes) if pd.api.types.is_list_like(genes) else [genes]
    if not listed:
        return np.empty(0, np.int64)
    ids = data.genes.index
    known = ids if names is None else ids.astype(object).append(gene_names(data.genes, names))
    found = match({place: [gene] for place, gene in enumerate(listed)}, known, "names").members
    return pd.unique(found.matrix.sorted_indices().indices % len(ids))


def _rows(data: Dataset, genes: Any, top: int, names: str | None) -> Ints:
    if not isinstance(genes, Result):
        return _listed_rows(data, genes, names)
    check_count("top", top)
    # A gene may lead several comparisons.
    rows = pd.unique(genes.strongest(top * len(genes.comparisons)) % len(genes.genes))[:top]
    if genes.genes.index.equals(data.genes.index):
        return rows
    return named_rows(data.genes, genes.genes.index[rows])


def _centred(block: Floats, scale: bool) -> Floats:
    counts = np.count_nonzero(~np.isnan(block), axis=1, keepdims=True)
    means = np.nansum(block, axis=1, keepdims=True) / counts
    centred = block - means
    variances = np.nansum(np.square(centred), axis=1, keepdims=True) / np.maximum(counts - 1, 1)
    divisors = np.sqrt(variances) if scale else 1
    return centred / np.where(is_rounding_noise(variances, means), np.inf, divisors)


def _tree(values: Floats) -> Floats | None:
    """The average-linkage clustering of the rows."""
    from scipy.cluster import hierarchy

    return hierarchy.linkage(np.nan_to_num(values), "average") if len(values) > 1 else None


def _leaves(tree: Floats | None) -> Ints:
    from scipy.cluster import hierarchy

    return np.zeros(1, dtype=np.intp) if tree is None else hierarchy.leaves_list(tree)


def _draw_tree(ax: Axes, tree: Floats | None, start: float, *, on_top: bool) -> None:
    """Above the Axes or to their right, from `start` in Axes coordinates."""
    from matplotlib.collections import LineCollection

    if tree is None:
        return
    n_leaves = len(tree) + 1
    places, heights = np.zeros((2, 2 * n_leaves - 1))
    places[_leaves(tree)], heights[n_leaves:] = np.arange(n_leaves), tree[:, 2]
    children = tree[:, :2].astype(np.intp)
    for node, pair in enumerate(children, start=n_leaves):
        places[node] = places[pair].mean()
    left, right = children.T
    along = places[np.column_stack([left, left, right, right])]
    up = np.column_stack([heights[left], tree[:, 2], tree[:, 2], heights[right]])
    up = start + _TREE_SIZE * up / (up.max() or 1)
    lines = np.dstack([along, up] if on_top else [up, along])
    transform = ax.get_xaxis_transform() if on_top else ax.get_yaxis_transform()
    drawn = LineCollection(list(lines), colors=style.INK, linewidths=0.6, transform=transform)
    ax.add_collection(drawn, autolim=False).set_clip_on(False)
    # A layout leaves no room for a collection, but does for Axes.
    room = (0, start, 1, _TREE_SIZE) if on_top else (start, 0, _TREE_SIZE, 1)
    ax.inset_axes(room).set_axis_off()


def _annotations(data: Dataset, groups: Bars | None) -> list[Factor | pd.Series]:
    """Each bar's levels, or its numbers."""
    columns: list[Any] = [] if groups is None else [groups]
    if isinstance(groups, pd.DataFrame):
        columns = [cells for _, cells in groups.items()]
    elif isinstance(groups, list | tuple) and all(isinstance(name, str) for name in groups):
        # As many texts as samples are labels, unless each names a column.
        are_labels = len(groups) == data.shape[1] and not set(groups) <= set(data.samples.columns)
        columns = columns if are_labels else list(groups)
    return [
        sample_numbers(data, given, "groups")
        if is_quantity(sample_column(data, given, "groups"))
        else grouping(data, given, "groups")
        for given in columns
    ]


def _order_by(bars: Sequence[Factor | pd.Series], n_samples: int) -> Ints:
    keys = [bar.codes if isinstance(bar, Factor) else bar.to_numpy() for bar in bars]
    return np.lexsort([np.arange(n_samples), *keys[::-1]])


def _scale_axes(ax: Axes, left: float, place: int) -> Axes:
    """For the colour bars, which stand side by side, as far apart as their text needs."""
    from matplotlib.transforms import ScaledTranslation

    shift = ScaledTranslation(0.15 + 0.8 * place, 0, ax.figure.figure.dpi_scale_trans)
    return ax.inset_axes((left, 0, 0.03, _SCALE_HEIGHT), transform=ax.transAxes + shift)


def _draw_bars(ax: Axes, bars: Sequence[Factor | pd.Series], order: Ints, left: float) -> None:
    """Above the map, with their keys to the right of `left`."""
    from matplotlib.colors import to_rgba_array

    if not bars:
        return
    rows, entries, taken, n_scales = [], list[Any](), 0, 0
    for bar in bars:
        if isinstance(bar, Factor):
            colours, taken = colours_of(bar, taken), taken + len(bar.levels)
            rows.append(to_rgba_array(colours)[bar.codes])
            entries += [(key("none"), bar.name)] * (len(bars) > 1)
            entries += zip((key(colour, "s") for colour in colours), bar.levels, strict=True)
        else:
            shades, n_scales = _SCALES[n_scales % len(_SCALES)], n_scales + 1
            rows.append(shades_of(ax, bar, shades, cax=_scale_axes(ax, left, n_scales)))
    strip = ax.inset_axes((0, 1.01, 1, _BAR_HEIGHT * len(bars)))
    strip.imshow(np.array(rows)[:, order], aspect="auto", interpolation="nearest")
    strip.hlines(np.arange(1, len(bars)) - 0.5, *strip.get_xlim(), colors="white", linewidths=1)
    strip.set_yticks(range(len(bars)), [style.shortened(bar.name) for bar in bars], fontsize=8)
    strip.set_xticks([])
    strip.tick_params(length=0)
    strip.spines[:].set_visible(False)
    if entries:
        style.legend(ax, entries, bars[0].name if len(bars) == 1 else None, left)


def _draw_map(
    ax: Axes,
    values: Floats,
    rows: pd.Index,
    columns: pd.Index,
    left: float,
    label: str,
    **scale: Any,
) -> None:
    from matplotlib import colormaps

    shades = colormaps[scale.pop("colours")].with_extremes(bad=style.GREY)
    extend = scale.pop("extend", "neither")
    image = ax.imshow(values, shades, aspect="auto", interpolation="nearest", **scale)
    ax.figure.colorbar(image, cax=_scale_axes(ax, left, 0), label=label, extend=extend)
    name_ticks(ax.xaxis, columns, rotation=90)
    name_ticks(ax.yaxis, rows)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def heatmap(
    data: Data,
    genes: Result | Iterable[Hashable],
    groups: Bars | None = None,
    *,
    top: int = 30,
    names: str | None = None,
    scale: bool = True,
    dendrogram: bool = False,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a heat map of a test's top genes, or of the genes listed.

    Each gene is centred on its mean, and missing values are grey. A test's top genes are ordered
    by average-linkage clustering; listed genes keep their order. Genes chosen for differing
    between groups will seem to do so even in noise, so the picture is no further evidence.

    Parameters
    ----------
    data
        Logged values, genes × samples.
    genes
        A result, or gene ids, such as a gene set. Those that the data lacks are left out.
    groups
        What to order and mark the samples by: a sample-sheet column, a Series or a sequence; or,
        for a bar each, a list of columns or a DataFrame. Numbers with more than seven values get
        a colour scale.
    top
        How many of a result's genes to show.
    names
        The annotation column to name genes by, in place of the id.
    scale
        Divide each gene by its standard deviation.
    dendrogram
        Order both genes and samples by clustering, and draw the two trees.
    check_scale
        Refuse plainly unlogged values. Of raw counts, the picture would show the library sizes.

    Examples
    --------
    >>> data = ms.datasets.golub()
    >>> ax = ms.plot.heatmap(data, ms.welch_t(data, "group"), "group", top=20)
    >>> len(ax.get_yticklabels())
    20
    """
    data = as_dataset(data, samples, layer)
    if check_scale:
        check_logged(data)
    bars, rows = _annotations(data, groups), _rows(data, genes, top, names)
    if not 0 < len(rows) <= MAX_CLUSTERED:
        raise ModstatError(f"A heat map shows 1 to {MAX_CLUSTERED:,} genes, not {len(rows):,}.")
    if dendrogram and data.shape[1] > MAX_CLUSTERED:
        raise ModstatError(
            f"A dendrogram takes up to {MAX_CLUSTERED:,} samples, not {data.shape[1]:,}. Leave "
            "dendrogram= out."
        )
    shown = data.view(rows)
    values = map_blocks(partial(_centred, scale=scale), shown)
    is_clustered = dendrogram or isinstance(genes, Result)
    gene_tree = _tree(values) if is_clustered else None
    sample_tree = _tree(values.T) if dendrogram else None
    down = _leaves(gene_tree) if is_clustered else np.arange(len(rows))
    across = _leaves(sample_tree) if dendrogram else _order_by(bars, data.shape[1])
    # A few extreme cells would wash out the rest.
    sizes = np.abs(values[np.abs(values) > 0])
    limit = np.quantile(sizes, 0.99) if sizes.size else 1
    is_own_figure = ax is None
    ax = style.labelled_axes(ax, "Sample", "Gene", scale=1.25 if dendrogram or bars[1:] else 1)
    if is_own_figure:
        # Trees and bars grow with the map, after the layout has measured them.
        ax.figure.figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.15)
    left = 1 + _TREE_SIZE * dendrogram
    _draw_map(
        ax,
        values[np.ix_(down, across)],
        gene_names(shown.genes, names)[down],
        data.samples.index[across],
        left,
        "SDs from the mean" if scale else "Difference from the mean",
        colours=style.DIVERGING,
        extend="both",
        vmin=-limit,
        vmax=limit,
    )
    _draw_bars(ax, bars, across, left)
    if dendrogram:
        _draw_tree(ax, gene_tree, 1.005, on_top=False)
        _draw_tree(ax, sample_tree, 1.02 + _BAR_HEIGHT * len(bars), on_top=True)
    elif bars and isinstance(bars[0], Factor):
        for edge in np.cumsum(bars[0].sizes)[:-1]:
            ax.axvline(edge - 0.5, color="white", linewidth=1.5)
    return ax


def correlations(
    data: Data,
    groups: Bars | None = None,
    *,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw Pearson's correlation of each pair of samples, over the genes that both have.

    A dark cross is a sample unlike the others. The diagonal is grey, so that it does not take up
    the scale. The arguments are `heatmap`'s.

    Examples
    --------
    >>> ms.plot.correlations(ms.datasets.golub(), "group").images[0].get_array().shape
    (38, 38)
    """
    data = as_dataset(data, samples, layer)
    if check_scale:
        check_logged(data)
    bars = _annotations(data, groups)
    order = _order_by(bars, data.shape[1])
    values, ids = Likeness.of(data).correlation[np.ix_(order, order)], data.samples.index[order]
    np.fill_diagonal(values, np.nan)
    ax = style.labelled_axes(ax, "Sample", "Sample")
    _draw_map(ax, values, ids, ids, 1, "Correlation", colours=style.SEQUENTIAL)
    _draw_bars(ax, bars, order, 1)
    return ax
