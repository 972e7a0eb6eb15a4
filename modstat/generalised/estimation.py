"""The pass that fits every gene, and what it keeps of each."""

from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.generalised.cells import Cells, among_all
from modstat.generalised.irls import linear_predictor
from modstat.generalised.likelihood import maximum_likelihood
from modstat.generalised.model import Model
from modstat.generalised.scale import pearson_total, residual_scale
from modstat.models.observations import Observations
from modstat.numerics.rounding import is_rounding_noise

# A count's scale below this is what the solver's tolerance leaves of an exact fit.
_EXACT_FIT = 1e-8


class Estimates(NamedTuple):
    """What a fit keeps of each gene, genes first. It begins with the fields of `Estimate`."""

    coordinates: Floats
    deviance: Floats
    converged: Mask
    dispersion: Floats
    inflation: Floats
    pearson: Floats
    scale: Floats
    scale_df: Floats
    # The `mean` column of a result.
    mean: Floats
    # What the variance may follow: log₂ of the mean count, or of the binomial's variance.
    abundance: Floats
    typical_offset: Floats
    constant: Mask
    n_observed: Ints
    rank: Ints
    patterns: np.ndarray

    @property
    def fitted(self) -> Mask:
        return ~np.isnan(self.coordinates[:, 0])

    @property
    def residual_df(self) -> Floats:
        return np.subtract(self.n_observed, self.rank, dtype=np.float64)

    def take(self, genes: Ints) -> "Estimates":
        return Estimates._make(part[genes] for part in self)


def count_abundance(cells: Cells) -> tuple[Floats, Floats]:
    """log₂ of the mean count in a library of the gene's typical size, and that size's log."""
    observed = cells.weights > 0
    n = observed.sum(axis=0)
    offset = (cells.offset * observed).sum(axis=0) / n
    scaled = (cells.y * np.exp(-cells.offset)).sum(axis=0) * np.exp(offset)
    return np.log2(scaled / n + 0.5), offset


def _levels(model: Model, cells: Cells, observed: Mask) -> tuple[Floats, Floats, Floats]:
    if model.family.is_count:
        abundance, offset = count_abundance(cells)
        per_million = (np.log(1e6) - offset) / np.log(2) if model.has_offset else 0
        return abundance + per_million, abundance, offset
    mean, trials, offset = (
        (part * observed).sum(axis=0) / observed.sum(axis=0)
        for part in (cells.y, cells.trials, cells.offset)
    )
    return mean, np.log2(trials * mean * (1 - mean) + 0.5), offset


def _fit(model: Model, cells: Cells) -> tuple[np.ndarray, ...]:
    best = maximum_likelihood(model.distribution, model.solver, cells, model.dispersion == "own")
    cells = best.applied_to(cells)
    eta = linear_predictor(model.solver, best.coefficients, cells)
    pearson = pearson_total(model.distribution, eta, cells)
    return best.coefficients.T, *best[1:], pearson, *residual_scale(model, eta, cells)


def _estimate(model: Model, cells: Cells) -> Estimates:
    observed = cells.weights > 0
    complete = observed.all()
    values = cells.y if complete else np.where(observed, cells.y, np.nan)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size = np.maximum(-low, high)
    # Without a single count, a mean has no log.
    fittable = size >= 0 if model.family.is_gaussian else size > 0
    found = _fit(model, cells.take(fittable))
    rank = np.full(len(size), model.solver.rank)
    if not complete:
        rank -= model.solver.lost_directions(observed.T).sum(axis=1)
    genes = Estimates._make(
        (
            *(among_all(fittable, part) for part in found),
            *_levels(model, cells, observed),
            is_rounding_noise(np.square(high - low), size),
            observed.sum(axis=0),
            rank,
            np.packbits(observed.T, axis=1),
        )
    )
    relative = genes.scale * genes.n_observed / (cells.weights / cells.trials).sum(axis=0)
    exact = (
        is_rounding_noise(relative, size)
        if model.family.is_gaussian
        else relative < _EXACT_FIT * cells.grain
    )
    genes.scale[exact] = 0
    genes.scale[genes.constant | ~genes.converged] = np.nan
    return genes


def estimate(
    model: Model, observations: Observations[Cells]
) -> tuple[Estimates, Observations[Cells]]:
    """Fit every gene, and seal the observations against later changes."""
    task, block_genes = partial(_estimate, model), model.block_genes
    parts, sealed = observations.map_and_seal(task, block_genes=block_genes)
    return Estimates._make(parts), sealed
