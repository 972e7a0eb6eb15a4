"""The share of each gene's variance that each term explains."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from modstat.errors import ModstatError
from modstat.linear.fit import LinearFit
from modstat.plot import style
from modstat.plot.choice import fit_behind
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 100
_HALF_WIDTH = 0.42


def variance_partition(fit: LinearFit | Result, *, ax: Axes | None = None) -> Axes:
    """Draw a violin for each term: the genes' shares of variance, with quartiles and median.

    Terms are in order of their medians, and the residual comes last.

    Parameters
    ----------
    fit
        What `ms.lm` or `ms.voom` returned, or a comparison of such a fit.

    Examples
    --------
    >>> ax = ms.plot.variance_partition(ms.lm(ms.datasets.golub(), "~ group"))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['group', 'residual']
    """
    from scipy.ndimage import gaussian_filter1d

    if not isinstance(model := fit_behind(fit), LinearFit):
        raise ModstatError("This plot takes what ms.lm or ms.voom returns.")
    if (shares := 100 * model.variance_partition().dropna()).empty:
        raise ModstatError("No gene varies and has samples for every term. Check the filter.")
    names = [*shares.iloc[:, :-1].median().sort_values(ascending=False).index, "residual"]
    ax = style.labelled_axes(ax, "", "Variance explained (%)")
    edges = np.linspace(0, 100, _BINS + 1)
    for place, (name, colour) in enumerate(zip(names, cycle(style.PALETTE[:-1]), strict=False)):
        own = shares[name].to_numpy().clip(0, 100)
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75])
        # Silverman's bandwidth. Reflection at 0 and 100 keeps a pile at either end in place.
        width = max(0.9 * own.std() * len(own) ** -0.2, 0.5)
        density = gaussian_filter1d(np.histogram(own, edges)[0].astype(float), width)
        heights = np.linspace(own.min(), own.max(), 2 * _BINS)
        half = np.interp(heights, (edges[1:] + edges[:-1]) / 2, density / density.max())
        half = np.maximum(half * _HALF_WIDTH, 0.002)
        colour = style.GREY if name == "residual" else colour
        ax.fill_betweenx(
            heights, place - half, place + half, color=colour, alpha=0.7, linewidth=0.5
        )
        ax.vlines(place, low, high, color=style.INK, linewidth=4)
        ax.plot(place, middle, "o", color="white", markeredgecolor=style.INK, markersize=5)
    slant: dict[str, Any] = (
        {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len(names) > 4 else {}
    )
    ax.set_xticks(range(len(names)), [style.shortened(name) for name in names], **slant)
    ax.set_ylim(-2, 102)
    return ax
