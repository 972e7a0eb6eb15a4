"""Which columns of the sample sheet go with each principal component or hidden factor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.types import Sheet
from modstat.errors import ModstatError
from modstat.explore.pca import PCA
from modstat.models.fit import Fit
from modstat.numerics.tails import f_p_value
from modstat.plot import style
from modstat.plot.grouping import is_quantity, name_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    scores = scores.iloc[:, :_MOST_AXES]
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
    source: PCA | Fit[Any] | Sheet, *, samples: Sheet | None = None, ax: Axes | None = None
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
