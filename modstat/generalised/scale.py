"""Each gene's quasi-likelihood scale σ²: how much more it varies than its family says."""

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.generalised.cells import Cells
from modstat.generalised.families import COUNT, Distribution
from modstat.generalised.irls import leverages
from modstat.generalised.likelihood import count_part
from modstat.generalised.model import Model
from modstat.kernels.negative_binomial import adjusted_deviance
from modstat.numerics.deviance_moments import LOG_MEANS, deviance_law, dispersion_rows

# A fitted variance below this is on its way to 0, as in a group that is all zero.
_VANISHED = 1e-4


def pearson_residuals(family: Distribution, eta: Floats, cells: Cells) -> Floats:
    residuals = cells.y - family.mean(eta, cells.inflation)
    return residuals * np.sqrt(cells.weights / np.maximum(family.variance(eta, cells), 1e-300))


def pearson_total(family: Distribution, eta: Floats, cells: Cells) -> Floats:
    return np.square(pearson_residuals(family, eta, cells)).sum(axis=0, where=cells.weights > 0)


def vanished(information: Floats, cells: Cells) -> Mask:
    """The observed cells that are fitted at the very edge of their range."""
    return information * cells.trials < _VANISHED * cells.grain * cells.weights


def _from_deviance(model: Model, eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Each unit deviance is scaled to a χ², and counts for the df that its mean supports."""
    information = COUNT.information(eta, cells)
    # Cells on their way to 0 lend no df, and their tiny weights would cost the leverages digits.
    if (tiny := vanished(information, cells)).any():
        information = np.where(tiny, _VANISHED * cells.grain * cells.weights, information)
    freedom = (cells.weights > 0) - leverages(model.solver, information)
    columns = (eta - LOG_MEANS[0]) / (LOG_MEANS[1] - LOG_MEANS[0])
    total, df = np.zeros((2, eta.shape[1]))
    deviances = COUNT.terms(eta, cells).deviance
    rows = dispersion_rows(cells.dispersion)
    adjusted_deviance(deviance_law(), rows, columns, deviances, freedom, total, df)
    return total, df


def _from_pearson(model: Model, eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Cells fitted exactly at an edge, and inflated zeros, lend no df."""
    family, counted = count_part(model.distribution, eta, cells)
    information = family.information(eta, counted)
    shares = np.where(cells.weights > 0, counted.weights / cells.weights, 0)
    freedom = shares - leverages(model.solver, information)
    df = freedom.sum(axis=0, where=~vanished(information, counted))
    whole = np.round(df)
    return pearson_total(family, eta, counted), np.where(np.abs(df - whole) < 1e-3, whole, df)


def residual_scale(model: Model, eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """σ² and its degrees of freedom."""
    by_deviance = model.family.has_dispersion and not model.family.is_inflated
    total, df = (_from_deviance if by_deviance else _from_pearson)(model, eta, cells)
    df = np.where(df > 1e-2, df, 0)
    return np.where(df > 0, np.maximum(total, 0) / df, np.nan), df
