"""The negative binomial's dispersion φ: each gene's own, or a trend in the mean count.

A gene's own φ, and its zero probability π, take turns with the coefficients to maximise the
likelihood. Either may belong at 0, so the fit without it is always made as well, and the more
likely of the two is kept.

For the trend, genes of like abundance are put in bins. Each bin's φ maximises its genes' summed
Cox–Reid adjusted likelihood (McCarthy, Chen and Smyth 2012, Nucleic Acids Research 40:4288), and a
lowess curve runs through the roots of these.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.runner import light_block_rows
from modstat.data.threads import single_threaded_blas
from modstat.generalised.families import (
    COUNT,
    MOST_CELLS,
    TOLERANCE,
    Cells,
    Distribution,
    ZeroInflated,
)
from modstat.generalised.irls import Parameters, irls, leverages, linear_predictor, starting_values
from modstat.kernels.negative_binomial import size_derivatives
from modstat.models.observations import Observations
from modstat.models.solver import Solver
from modstat.numerics.lowess import adaptive_span, lowess
from modstat.numerics.priors.shape import evenly_ranked

_MAX_ROUNDS = 2000
_LARGEST_STEP = 1.5
# Of a step in log φ or in π.
_TOLERANCE = 1e-7
# For the coefficients between turns, where one Newton step is enough.
_ROUGH = 1e-2
# With φμ below this in every cell, a dispersion that is still falling is bound for 0.
_NEGLIGIBLE = 1e-3
_INFLATION_STEPS = 6

# The trend's sample of genes. The more samples each has, the fewer are needed.
_MOST_GENES, _ENOUGH_GENES, _FEWEST_GENES, _ENOUGH_CELLS = 2000, 500, 10, 100_000
_MOST_BINS, _GENES_PER_BIN = 40, 25
_START, _LOWEST, _HIGHEST = 0.1, 1e-6, 50.0
_TREND_ROUNDS = 12
# Fewer counts than this say nothing about a dispersion.
_LEAST_TOTAL = 5
# The quasi-likelihood scale absorbs what is left, so the trend need not be exact.
_TREND_TOLERANCE = 0.03


def size_score(eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Each gene's score and observed information for θ = 1/φ."""
    mean, size = np.exp(eta), 1 / cells.dispersion
    score, information = np.empty((2, len(size)))
    log_ratio = np.log1p((cells.y - mean) / (size + mean))
    size_derivatives(cells.y, mean, cells.weights, size, log_ratio, score, information)
    return score, information


def _dispersion_step(eta: Floats, cells: Cells) -> Floats:
    """Newton's step in log φ, or an infinite one uphill where the likelihood is convex."""
    score, information = size_score(eta, cells)
    bend = information / cells.dispersion - score
    return np.where(bend > 0, -score / bend, np.copysign(np.inf, -score))


def _best_inflation(family: ZeroInflated, eta: Floats, cells: Cells) -> Floats:
    """Solve Σ w/(π + (1 − π)f₀) over the zeros = Σ w, whose other root is π = 1."""
    chance, total = family.zero_chance(eta, cells), cells.weights.sum(axis=0)
    zeros = cells.weights * (cells.y == 0)
    inflation = cells.inflation
    for _ in range(_INFLATION_STEPS):
        ratio = 1 / (chance + inflation * (1 - chance))
        level = (zeros * ratio).sum(axis=0)
        slope = (zeros * (1 - chance) * ratio * ratio).sum(axis=0)
        # Newton's method on the reciprocal, which is concave and nearly straight.
        inflation = inflation + level * (level / total - 1) / slope
        inflation = np.minimum(np.fmax(inflation, 0), zeros.sum(axis=0) / total)
    return inflation


class _Search(NamedTuple):
    """Each gene's search in log φ: its last Newton step, the step it took, and its largest."""

    newton: Floats
    taken: Floats
    limit: Floats

    def advance(self, newton: Floats) -> "_Search":
        # The coefficients follow φ and lengthen the way, by a factor that the last step shows.
        factor = np.clip(self.taken / (self.newton - newton), 0.5, 4)
        is_near = (np.abs(self.newton) < 0.3) & np.isfinite(factor)
        step = np.where(is_near, newton * factor, newton)
        # Overshooting in both directions would otherwise never end.
        overshot = (step * self.taken < 0) & (np.abs(step) > self.limit)
        limit = np.where(overshot, self.limit / 2, self.limit)
        return _Search(newton, np.clip(step, -limit, limit), limit)


def _alternate(
    family: Distribution, solver: Solver, cells: Cells, start: Floats, free_dispersion: bool
) -> Parameters:
    """Climb from the φ and π of `cells`. A gene bound for φ = 0 is left with infinite deviance."""
    active = np.arange(start.shape[1])
    result = irls(family, solver, cells, start, _ROUGH)
    coefficients, vanishing = result.coefficients.copy(), np.zeros(len(active), dtype=bool)
    search = _Search(*np.outer([np.inf, 0, _LARGEST_STEP], np.ones(len(active))))
    part = cells
    for _ in range(_MAX_ROUNDS):
        eta, before = linear_predictor(solver, coefficients, part), part.inflation
        if isinstance(family, ZeroInflated):
            part = part._replace(inflation=_best_inflation(family, eta, part))
        if free_dispersion:
            search = search.advance(_dispersion_step(eta, family.without_inflation(eta, part)[1]))
            part = part._replace(dispersion=part.dispersion * np.exp(search.taken))
            largest = (part.y.max(axis=0) + 1) * part.dispersion
            vanishing[active] = (search.taken < -0.9) & (largest < _NEGLIGIBLE)
        current = irls(family, solver, part, coefficients, _ROUGH)
        result.put(active, current)
        moved = np.maximum(np.abs(part.inflation - before), np.abs(search.taken))
        going = np.flatnonzero((moved > _TOLERANCE) & ~vanishing[active] & current.converged)
        active, search = active[going], _Search._make(values[going] for values in search)
        coefficients, part = current.coefficients.take(going, axis=1), part.take(going)
        if not len(active):
            break
    result = irls(family, solver, result.applied_to(cells), result.coefficients)
    result.deviance[vanishing], result.converged[active] = np.inf, False
    return result


def _keep_likelier(family: Distribution, cells: Cells, kept: Parameters, rival: Parameters) -> None:
    gain = rival.log_likelihood(family, cells) - kept.log_likelihood(family, cells)
    better = np.flatnonzero(gain > 0)
    kept.put(better, rival.take(better))


def _moment_dispersion(eta: Floats, cells: Cells) -> Floats:
    """Pearson's excess over Poisson, or a start from which an inner maximum would be found."""
    mean = np.exp(eta)
    excess = (cells.weights * np.square(cells.y - mean) / np.fmax(mean, 1e-8)).sum(axis=0)
    total = cells.weights.sum(axis=0)
    return np.clip(np.fmax(excess - total, total / 2) / (cells.weights * mean).sum(axis=0), 0, 5)


def maximum_likelihood(
    family: Distribution,
    solver: Solver,
    cells: Cells,
    free_dispersion: bool = False,
    start: Floats | None = None,
    tolerance: Floats | float = TOLERANCE,
) -> Parameters:
    """Fit the coefficients, π if the family has one, and φ if it is free."""
    zero = np.zeros(cells.y.shape[1])
    cells = cells._replace(inflation=zero, dispersion=zero if free_dispersion else cells.dispersion)
    best = irls(family, solver, cells, start, tolerance)
    if free_dispersion:
        eta = linear_predictor(solver, best.coefficients, cells)
        spread = cells._replace(dispersion=_moment_dispersion(eta, cells))
        _keep_likelier(
            family, cells, best, _alternate(COUNT, solver, spread, best.coefficients, True)
        )
    if isinstance(family, ZeroInflated):
        _add_inflation(family, solver, cells, best, free_dispersion)
    return best


def _add_inflation(
    family: ZeroInflated, solver: Solver, cells: Cells, best: Parameters, free_dispersion: bool
) -> None:
    """Zeros may come from π or from φ, so the search starts where π explains most of them."""
    zeros = (cells.weights * (cells.y == 0)).sum(axis=0) / cells.weights.sum(axis=0)
    if not (genes := np.flatnonzero(zeros)).size:
        return
    cells, kept = cells.take(genes)._replace(inflation=0.9 * zeros[genes]), best.take(genes)
    positive = cells._replace(weights=cells.weights * np.where(cells.y > 0, 1, 0.01))
    start = starting_values(COUNT, solver, positive, family.guess(cells))
    inflated = _alternate(family, solver, cells, start, False)
    _keep_likelier(family, cells, kept, inflated)
    if free_dispersion:
        cells = inflated.applied_to(cells)
        eta = linear_predictor(solver, inflated.coefficients, cells)
        spread = cells._replace(
            dispersion=_moment_dispersion(eta, family.without_inflation(eta, cells)[1])
        )
        _keep_likelier(
            family, cells, kept, _alternate(family, solver, spread, inflated.coefficients, True)
        )
    best.put(genes, kept)


def _representatives(abundance: Floats, eligible: Ints, solver: Solver) -> Ints:
    """Enough genes to fix the trend, evenly spread over the ranks of abundance."""
    room = MOST_CELLS // max(len(solver.q), solver.rank**2 // 20)
    wanted = np.clip(_ENOUGH_CELLS // len(solver.q), _ENOUGH_GENES, _MOST_GENES)
    count = min(wanted, max(_FEWEST_GENES, room))
    return np.sort(eligible[evenly_ranked(abundance[eligible], count)])


def _adjusted_score(solver: Solver, eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Each gene's score for φ, and roughly its expected information."""
    unit = 1 / (np.exp(-eta) + cells.dispersion)
    hat = leverages(solver, cells.weights * unit)
    score = (hat * unit).sum(axis=0) / 2 - size_score(eta, cells)[0] / cells.dispersion**2
    information = (cells.weights * (1 - hat) * unit * unit).sum(axis=0) / 2
    return score, information * (1 + 2 * cells.dispersion) / (1 + cells.dispersion)


def _binned_dispersions(solver: Solver, cells: Cells, bins: Ints) -> Floats:
    dispersions, coefficients = np.full(bins.max() + 1, _START), None
    for _ in range(_TREND_ROUNDS):
        cells = cells._replace(dispersion=dispersions[bins])
        coefficients = irls(COUNT, solver, cells, coefficients, _ROUGH).coefficients
        parts = _adjusted_score(solver, linear_predictor(solver, coefficients, cells), cells)
        score, information = (np.bincount(bins, np.nan_to_num(part)) for part in parts)
        earlier = dispersions
        step = np.nan_to_num(score / information)
        dispersions = np.clip(earlier + step, _LOWEST, _HIGHEST)
        moved = np.abs(dispersions - earlier)
        if ((moved <= _TREND_TOLERANCE * earlier) | (moved * np.sqrt(information) <= 0.3)).all():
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


def abundance_of(mean_count: Floats) -> Floats:
    """What dispersions and scales follow."""
    return np.log2(mean_count + 0.5)


def _outline(cells: Cells) -> tuple[Floats, Floats, Floats]:
    observed = cells.weights > 0
    varies = ((cells.y < cells.y.max(axis=0)) & observed).any(axis=0)
    return abundance_of(cells.mean_count()[0]), varies * cells.y.sum(axis=0), observed.sum(axis=0)


def _whole_cells(cells: Cells) -> Cells:
    offset, trials = (np.broadcast_to(part, cells.y.shape) for part in (cells.offset, cells.trials))
    return cells._replace(offset=offset, trials=trials)


def dispersion_trend(
    solver: Solver, observations: Observations[Cells]
) -> tuple[Floats, tuple[Floats, Floats]]:
    """Every gene's abundance, and the points (abundance, φ) of the trend, to interpolate."""
    unlogged = replace(observations, prepare=partial(Cells.of, logs=False))
    abundance, totals, n_observed = unlogged.map(
        _outline, block_genes=light_block_rows(len(solver.q))
    )
    abundance = np.nan_to_num(abundance)
    eligible = np.flatnonzero((totals >= _LEAST_TOTAL) & (n_observed > solver.rank))
    if not eligible.size:
        return abundance, (np.zeros(1), np.zeros(1))
    chosen = _representatives(abundance, eligible, solver)
    cells = observations.take(chosen).map(_whole_cells, gene_axis=-1)
    with single_threaded_blas:
        return abundance, _trend_points(solver, cells, abundance[chosen])
