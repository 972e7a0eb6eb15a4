"""Telling samples apart in a plot, by a column of the sample sheet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor, sample_column
from modstat.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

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
