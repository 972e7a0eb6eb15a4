"""Marginal means, and the differences or slopes that a question takes between them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.design.basis import RANK_TOLERANCE, unit_columns
from modstat.design.formula import Formula
from modstat.design.parsing import Term, term_name, variables_of
from modstat.design.variables import Points
from modstat.errors import ModstatError

_MAX_CELLS = 200_000_000


def _length(points: Points) -> int:
    return len(next(iter(points.values())))


def _term_variables(formula: Formula) -> list[set[str]]:
    return [{name for part in term for name in part.variables} for term in formula.terms]


def interacting(formula: Formula, names: set[str]) -> set[str]:
    """These variables, and all that share a term with one of them."""
    return names.union(*(term for term in _term_variables(formula) if term & names))


def _averaged(formula: Formula, names: list[str]) -> Iterator[Points]:
    """Levels count equally. Covariates take their values in the samples, together."""
    covariates = {}
    for name in names:
        if (variable := formula.variables[name]).distinct:
            yield {name: np.unique(variable.values)}
        else:
            covariates[name] = variable.values
    if covariates:
        yield covariates


def _exists(formula: Formula, grid: Points, averaged: list[str]) -> Mask:
    """False where a nested factor, as in `group / cage`, is paired with another's parent."""
    exists = np.ones(_length(grid), dtype=bool)
    terms, own = _term_variables(formula), formula.points
    for child in filter(formula.factors.__contains__, averaged):
        parents = set.intersection(*(term for term in terms if child in term)) - {child}
        for parent in filter(formula.factors.__contains__, parents):
            parent_of = np.empty(len(formula.factors[child].levels), dtype=np.intp)
            parent_of[own[child]] = own[parent]
            if (parent_of[own[child]] == own[parent]).all():
                exists &= parent_of[grid[child]] == grid[parent]
    return exists


def marginal_rows(formula: Formula, axes: Sequence[Points], moving: set[str]) -> Floats:
    """The mean design row at each combination of points: an array axis for each, then columns.

    Only differences along the variables in `moving` are wanted. Terms without them cancel, so
    variables found only there stay at the first sample's value, which keeps the grid small.
    """
    fixed = {name for points in axes for name in points}
    relevant = interacting(formula, moving) - fixed
    averaged = [name for name in formula.variables if name in relevant]
    every = [*axes, *_averaged(formula, averaged)]
    shape = [_length(points) for points in every]
    if (size := math.prod(shape)) * len(formula.columns) > _MAX_CELLS:
        raise ModstatError(
            f"This question averages over {size:,} combinations of levels, past the limit of "
            f"{_MAX_CELLS // len(formula.columns):,}. Fix some variables with at=."
        )
    grid = {name: np.full(size, values[0]) for name, values in formula.points.items()}
    for points, position in zip(every, np.indices(shape).reshape(len(shape), -1), strict=True):
        grid.update({name: values[position] for name, values in points.items()})
    rows = formula.rows(grid, size).reshape(*shape[: len(axes)], -1, len(formula.columns))
    if not np.isfinite(rows).all():
        raise ModstatError("The formula is not finite at the values asked for. Choose others.")
    weights = _exists(formula, grid, averaged).reshape(*rows.shape[:-1], 1)
    rows *= weights
    return rows.sum(axis=-2) / np.maximum(weights.sum(axis=-2), 1)


@dataclass(frozen=True, eq=False)
class Margin:
    """Named combinations (the rows of `weights`) of some points."""

    points: Points
    weights: Floats
    labels: Sequence[str]


def product_label(labels: Sequence[str]) -> str:
    if len(labels) == 1:
        return labels[0]
    return " × ".join(f"({label})" if " - " in label else label for label in labels)


def differences(formula: Formula, name: str, pairs: Sequence[tuple[Any, Any]]) -> Margin:
    """Each (level, reference) pair's difference."""
    values = list(dict.fromkeys(value for pair in pairs for value in pair))
    places = {value: place for place, value in enumerate(values)}
    weights = np.zeros((len(pairs), len(values)))
    for row, (level, reference) in zip(weights, pairs, strict=True):
        row[places[level]], row[places[reference]] = 1, -1
    labels = [f"{level} - {reference}" for level, reference in pairs]
    return Margin({name: formula.variables[name].coded(values)}, weights, labels)


def strata(formula: Formula, name: str, values: Sequence[Any]) -> Margin:
    """Each value by itself."""
    labels = [f"{name} = {value}" for value in values]
    return Margin({name: formula.variables[name].coded(values)}, np.eye(len(values)), labels)


def slopes(formula: Formula, ingredients: Term) -> Margin:
    """The change per unit of each column that these numeric ingredients make."""
    from scipy.linalg import qr

    values = formula.values(ingredients)
    centred, lengths = unit_columns(values - values.mean(axis=0))
    # The most distinct samples: one more than there are columns fixes every slope.
    order = qr(np.vstack([np.ones(len(values)), centred.T]), mode="r", pivoting=True)[1]
    chosen = order[: values.shape[1] + 1]
    inverse = np.linalg.pinv(centred[chosen] - centred[chosen].mean(axis=0), RANK_TOLERANCE)
    points = {name: formula.points[name][chosen] for name in variables_of([ingredients])}
    return Margin(points, inverse / lengths[:, None], [term_name(ingredients)] * len(inverse))


def without_rounding(sums: Floats, sizes: Floats) -> Floats:
    """Zero for sums whose terms, of these sizes, should cancel: what is left could mislead."""
    return np.where(np.abs(sums) <= 1e-13 * sizes, 0.0, sums)


def crossed_contrasts(
    formula: Formula, moving: Sequence[Margin], held: Iterable[Margin] = (), only: Term = ()
) -> Floats:
    """Coefficients × every combination of the axes' rows, the last axis running fastest.

    Terms that lack one of the ingredients in `only` are left out, so that a slope in `t` is
    not mixed with one in `I(t**2)`.
    """
    axes = [*moving, *held]
    names = {name for axis in moving for name in axis.points}
    rows = marginal_rows(formula, [axis.points for axis in axes], names)
    sizes, done = np.abs(rows), 1
    for axis in axes:
        shape = (done, axis.weights.shape[1], -1)
        rows, sizes = axis.weights @ rows.reshape(shape), abs(axis.weights) @ sizes.reshape(shape)
        done *= len(axis.weights)
    rows = without_rounding(rows, sizes).reshape(done, -1)
    for term, columns in formula.terms.items():
        if not set(only) <= set(term):
            rows[:, columns] = 0
    return rows.T
