"""One gene, sample by sample."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_column, sample_numbers
from modstat.data.types import Data, Labels, Sheet
from modstat.errors import ModstatError, listing
from modstat.generalised.fit import GlmFit
from modstat.linear.fit import LinearFit
from modstat.linear.voom import VoomFit
from modstat.plot import style
from modstat.plot.arguments import (
    colour_legend,
    colours_of,
    fit_behind,
    gene_names,
    grouping,
    is_quantity,
    name_ticks,
    named_rows,
)
from modstat.plot.style import call_out
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 80
# The share of the space between two ticks that a level's samples take.
_LEVEL_WIDTH = 0.7
_NAMED_RESIDUALS = 3
_MAX_LEVEL_TEXT = 50


@dataclass(frozen=True, eq=False)
class _ShownGene:
    """Counts are put on a library of typical size, so that samples can be compared."""

    fit: LinearFit | GlmFit
    position: int

    @property
    def _is_count(self) -> bool:
        return isinstance(self.fit, GlmFit) and self.fit.model.family.is_count

    @property
    def unit(self) -> str:
        if isinstance(self.fit, VoomFit):
            return "log₂ counts per million"
        if self._is_count:
            return "Count in a library of typical size"
        is_proportion = isinstance(self.fit, GlmFit) and self.fit.model.family.is_proportion
        return "Proportion" if is_proportion else "Expression"

    @cached_property
    def _alone(self) -> LinearFit | GlmFit:
        return self.fit.take(np.array([self.position]))

    def observed_and_fitted(self) -> tuple[Floats, Floats]:
        gene, design = self._alone.gene(), self.fit.design
        observed, fitted = gene.observed.to_numpy(), gene.fitted.to_numpy()
        if not self._is_count:
            return observed, fitted
        sheet = design.formula.frame if design.formula else design.to_frame()
        typical = self._alone.predict(sheet).to_numpy()[0]
        return observed * np.divide(
            typical, fitted, np.ones_like(fitted), where=fitted > 0
        ), typical

    def is_covariate(self, name: object) -> bool:
        formula = self.fit.design.formula
        return formula is not None and name in formula.frame and name not in formula.factors

    def curve(self, name: str, grid: Floats, samples: Mask) -> Floats:
        """The mean prediction for these samples, were their covariate `name` at each value."""
        assert self.fit.design.formula is not None
        sheet = self.fit.design.formula.frame[samples]
        copies = sheet.take(np.tile(np.arange(len(sheet)), len(grid))).reset_index(drop=True)
        copies[name] = np.repeat(grid, len(sheet))
        predicted = self._alone.predict(copies).to_numpy().reshape(len(grid), -1)
        return pd.DataFrame(predicted).mean(axis=1).to_numpy()


def _one_gene(genes: pd.DataFrame, gene: Hashable, names: str | None) -> tuple[int, str]:
    """The gene's position and its title. Data of a single response needs no id."""
    if gene is None and len(genes) > 1:
        raise ModstatError(f"Name the gene to plot, one of {listing(genes.index, 4)}.")
    rows = np.array([0]) if gene is None else named_rows(genes, gene, names)
    if len(rows) != 1:
        raise ModstatError(
            f"{gene!r} stands for the genes {listing(genes.index[rows])}. Give one by its id, "
            "or join them with ms.average_duplicates."
        )
    name = gene_names(genes.take(rows), names)[0]
    return int(rows[0]), name if isinstance(name, str) else f"Gene {name}" * (len(genes) > 1)


def _draw_samples(ax: Axes, x: Floats, y: Floats, groups: Factor) -> None:
    for code, colour in enumerate(colours_of(groups)):
        members = groups.codes == code
        style.points(ax, x[members], y[members], colour, among=len(x), zorder=3)
    colour_legend(ax, groups)


def _side_by_side(ax: Axes, levels: Factor, groups: Factor, fitted: Floats) -> Floats:
    """Each sample's x, with a bar at the mean of `fitted` for each group at each level."""
    x, colours = np.empty(len(fitted)), colours_of(groups)
    for level in range(len(levels.levels)):
        present = np.unique(groups.codes[levels.codes == level])
        width = _LEVEL_WIDTH / len(present)
        for place, group in enumerate(present):
            members = np.flatnonzero((levels.codes == level) & (groups.codes == group))
            centre = level + width * (place + 0.5) - _LEVEL_WIDTH / 2
            x[members] = centre + width / 2 * ((np.arange(len(members)) + 0.5) / len(members) - 0.5)
            height = pd.Series(fitted[members]).mean()
            ax.hlines(height, centre - 0.4 * width, centre + 0.4 * width, colors=colours[group])
    is_crowded = sum(len(str(level)) for level in levels.levels) > _MAX_LEVEL_TEXT
    name_ticks(ax.xaxis, levels.levels, rotation=90 * is_crowded)
    ax.set_xlim(-0.6, len(levels.levels) - 0.4)
    return x


def _draw_curves(ax: Axes, model: _ShownGene, name: str, x: Floats, groups: Factor) -> None:
    for code, colour in enumerate(colours_of(groups)):
        members = groups.codes == code
        grid = np.linspace(x[members].min(), x[members].max(), _CURVE_POINTS)
        ax.plot(grid, model.curve(name, grid, members), color=colour)


def _join_pairs(ax: Axes, points: pd.DataFrame, pairs: Ints) -> None:
    """A subject that is measured in several groups at one place gets a line in each."""
    from matplotlib.collections import LineCollection

    points = points.assign(pair=pairs)[pairs >= 0].dropna().sort_values("x")
    keys = ["pair", "group"] if points.duplicated(["pair", "place"]).any() else "pair"
    lines = [line[["x", "y"]].to_numpy() for _, line in points.groupby(keys)]
    ax.add_collection(LineCollection(lines, colors=style.GREY, linewidths=0.7))


def _sheet_of(fit: LinearFit | GlmFit, samples: Sheet | None = None) -> Dataset:
    return as_dataset(fit.observations.data, samples)


def gene(
    data: Data | LinearFit | GlmFit | Result,
    gene: Hashable,
    by: Labels,
    groups: Labels | None = None,
    *,
    pairs: Labels | None = None,
    names: str | None = None,
    samples: Sheet | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one gene in every sample, by a factor or along a covariate.

    Bars mark the mean of each level. Given a fit, they mark the mean fitted value, and a
    covariate of the formula gets the fitted curve, averaged over the samples' other variables.

    Parameters
    ----------
    data
        Genes × samples, a result, or a fit by `ms.lm`, `ms.voom` or `ms.glm`.
    gene
        Its id, or its entry in the annotation column `names`.
    by, groups, pairs
        What to put on the x axis, to colour by, and to join samples by. Each is a sample-sheet
        column, a Series or a sequence.

    Examples
    --------
    >>> ms.plot.gene(ms.datasets.golub(), "M27891_at", "group").get_title()
    'M27891_at'
    """
    fit = fit_behind(data)
    if isinstance(fit, Result):
        if fit.data is None:
            raise ModstatError("This result does not hold the gene's values. Pass the data.")
        fit = fit.data
    is_fit = isinstance(fit, LinearFit | GlmFit)
    data = _sheet_of(fit, samples) if is_fit else as_dataset(fit, samples, layer)
    position, title = _one_gene(data.genes, gene, names)
    model = _ShownGene(fit, position) if is_fit else None
    if model:
        y, fitted = model.observed_and_fitted()
    else:
        y = fitted = map_blocks(np.array, data.view(np.array([position])))[0]
    column, colours = sample_column(data, by, "by"), grouping(data, groups, "groups")
    subjects = None if pairs is None else Factor.of(sample_column(data, pairs, "pairs"))
    has_curve = model is not None and isinstance(by, str) and model.is_covariate(by)
    ax = style.labelled_axes(ax, column.name, model.unit if model else "Expression", title)
    if has_curve or is_quantity(column):
        x = places = sample_numbers(data, by, "by").to_numpy()
    else:
        levels = grouping(data, by, "by")
        x, places = _side_by_side(ax, levels, colours, fitted), levels.codes
    if model and has_curve:
        _draw_curves(ax, model, str(by), x, colours)
    if subjects:
        points = pd.DataFrame({"x": x, "y": y, "place": places, "group": colours.codes})
        _join_pairs(ax, points, subjects.codes)
    _draw_samples(ax, x, y, colours)
    return ax


def residuals(
    fit: LinearFit | GlmFit | Result,
    gene: Hashable = None,
    groups: Labels | None = None,
    *,
    names: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one gene's residuals against its fitted values, naming the three largest.

    A GLM's are deviance residuals, which should be level and mostly within ±2. A wider spread
    means more dispersion than the family allows.

    Parameters
    ----------
    fit
        What `ms.glm`, `ms.lm` or `ms.voom` returned.
    gene, groups, names
        As for `gene`. A fit of a single response needs no id.

    Examples
    --------
    >>> fit = ms.glm([2, 3, 6, 7, 8, 9, 10, 12, 15], np.c_[np.ones(9), np.arange(9)], "poisson")
    >>> ms.plot.residuals(fit).get_ylabel()
    'Deviance residual'
    """
    fit = fit_behind(fit)
    if not isinstance(fit, LinearFit | GlmFit):
        raise ModstatError("This plot takes the fit that ms.glm, ms.lm or ms.voom returns.")
    position, title = _one_gene(fit.genes, gene, names)
    model, colours = fit.gene(fit.genes.index[position]), grouping(_sheet_of(fit), groups, "groups")
    x, y = model.fitted.to_numpy(), model.residuals.to_numpy()
    kind = "Deviance residual" if isinstance(fit, GlmFit) else "Residual"
    ax = style.labelled_axes(ax, "Fitted value", kind, title)
    _draw_samples(ax, x, y, colours)
    style.level(ax, 0)
    largest = np.argsort(-np.abs(y))[: min(_NAMED_RESIDUALS, np.isfinite(y).sum())]
    call_out(ax, x[largest], y[largest], model.residuals.index[largest])
    return ax
