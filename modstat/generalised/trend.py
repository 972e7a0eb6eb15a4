"""The trend of the negative binomial dispersion in the mean count.

Genes of like abundance are put in bins. Each bin's dispersion maximises its genes' summed
Cox–Reid adjusted likelihood (McCarthy, Chen and Smyth 2012, Nucleic Acids Research 40:4288), and a
lowess curve runs through the roots of these.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.threads import single_threaded_blas
from modstat.generalised.cells import Cells
from modstat.generalised.estimation import count_abundance
from modstat.generalised.families import COUNT
from modstat.generalised.irls import irls, leverages, linear_predictor
from modstat.generalised.likelihood import size_score
from modstat.generalised.model import MOST_CELLS
from modstat.models.observations import Observations
from modstat.models.solver import Solver
from modstat.numerics.lowess import adaptive_span, lowess

_MOST_GENES, _FEWEST_GENES = 2000, 10
_MOST_BINS, _GENES_PER_BIN = 40, 25
_START, _LOWEST, _HIGHEST = 0.1, 1e-6, 50.0
_MAX_ROUNDS = 12
# Fewer counts than this say nothing about a dispersion.
_LEAST_TOTAL = 5
# The quasi-likelihood scale absorbs what is left, so the trend need not be exact.
_TOLERANCE = 0.03


def _representatives(abundance: Floats, eligible: Ints, solver: Solver) -> Ints:
    """Enough genes to fix the trend, evenly spread over the ranks of abundance."""
    ranked = eligible[np.argsort(abundance[eligible])]
    room = MOST_CELLS // max(len(solver.q), solver.rank**2 // 20)
    count = min(len(ranked), _MOST_GENES, max(_FEWEST_GENES, room))
    return np.sort(ranked[((np.arange(count) + 0.5) * len(ranked) / count).astype(int)])


def _adjusted_score(solver: Solver, eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Each gene's score for φ, and roughly its expected information."""
    unit = 1 / (np.exp(-eta) + cells.dispersion)
    hat = leverages(solver, cells.weights * unit)
    score = (hat * unit).sum(axis=0) / 2 - size_score(eta, cells)[0] / cells.dispersion**2
    information = (cells.weights * (1 - hat) * unit * unit).sum(axis=0) / 2
    return score, information * (1 + 2 * cells.dispersion) / (1 + cells.dispersion)


def _binned_dispersions(solver: Solver, cells: Cells, bins: Ints) -> Floats:
    dispersions, coefficients = np.full(bins.max() + 1, _START), None
    for _ in range(_MAX_ROUNDS):
        cells = cells._replace(dispersion=dispersions[bins])
        coefficients = irls(COUNT, solver, cells, coefficients, tolerance=1e-2).coefficients
        parts = _adjusted_score(solver, linear_predictor(solver, coefficients, cells), cells)
        score, information = (np.bincount(bins, np.nan_to_num(part)) for part in parts)
        earlier = dispersions
        step = np.nan_to_num(score / information)
        dispersions = np.clip(earlier + step, _LOWEST, _HIGHEST)
        moved = np.abs(dispersions - earlier)
        if ((moved <= _TOLERANCE * earlier) | (moved * np.sqrt(information) <= 0.3)).all():
            break
    return dispersions


def _trend_points(solver: Solver, cells: Cells, abundance: Floats) -> tuple[Floats, Floats]:
    """Points (abundance, φ) of the trend through these genes."""
    n_genes = len(abundance)
    bins = (
        np.argsort(np.argsort(abundance))
        * np.clip(n_genes // _GENES_PER_BIN, 1, _MOST_BINS)
        // n_genes
    )
    centres = np.bincount(bins, abundance) / np.bincount(bins)
    with np.errstate(all="ignore"):
        roots = np.sqrt(_binned_dispersions(solver, cells, bins))
    if len(roots) > 5 and np.ptp(centres):
        smooth = lowess(centres, roots, adaptive_span(n_genes, 10), robustness_passes=0)
        roots = np.clip(smooth, roots.min(), roots.max())
    return centres, np.square(roots)


def _outline(cells: Cells) -> tuple[Floats, Floats, Floats]:
    highest = cells.y.max(axis=0)
    varies = ((cells.y < highest) & (cells.weights > 0)).any(axis=0)
    return count_abundance(cells)[0], varies * cells.y.sum(axis=0), (cells.weights > 0).sum(axis=0)


def _whole_cells(cells: Cells) -> Cells:
    offset, trials = (np.broadcast_to(part, cells.y.shape) for part in (cells.offset, cells.trials))
    return cells._replace(offset=offset, trials=trials)


def trended_dispersions(solver: Solver, observations: Observations[Cells]) -> Floats:
    """Each gene's φ, read off the trend through a sample of the genes."""
    abundance, totals, n_observed = observations.map(_outline)
    eligible = np.flatnonzero((totals >= _LEAST_TOTAL) & (n_observed > solver.rank))
    if not eligible.size:
        return np.zeros(len(totals))
    chosen = _representatives(abundance, eligible, solver)
    cells = observations.take(chosen).map(_whole_cells, gene_axis=-1)
    with single_threaded_blas:
        points = _trend_points(solver, cells, abundance[chosen])
    return np.interp(np.nan_to_num(abundance), *points)
