"""Maximum likelihood for each gene's own dispersion φ and zero probability π.

They take turns with the coefficients. Either may belong at 0, so the fit without it is always
made as well, and the more likely of the two is kept.
"""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.generalised.cells import Cells
from modstat.generalised.families import COUNT, Distribution, ZeroInflated
from modstat.generalised.irls import TOLERANCE, irls, linear_predictor, starting_values
from modstat.kernels.negative_binomial import size_derivatives
from modstat.models.solver import Solver

_MAX_ROUNDS = 2000
_LARGEST_STEP = 1.5
# Of a step in log φ or in π.
_TOLERANCE = 1e-7
# For the coefficients between turns, where one Newton step is enough.
_ROUGH = 1e-2
# With φμ below this in every cell, a dispersion that is still falling is bound for 0.
_NEGLIGIBLE = 1e-3
_INFLATION_STEPS = 6


class Estimate(NamedTuple):
    coefficients: Floats
    deviance: Floats
    converged: Mask
    dispersion: Floats
    inflation: Floats

    def applied_to(self, cells: Cells) -> Cells:
        return cells._replace(dispersion=self.dispersion, inflation=self.inflation)

    def take(self, genes: Ints) -> "Estimate":
        return Estimate._make(part.take(genes, axis=-1) for part in self)

    def put(self, genes: Ints, other: "Estimate") -> None:
        for whole, part in zip(self, other, strict=True):
            whole[..., genes] = part

    def log_likelihood(self, family: Distribution, cells: Cells) -> Floats:
        return family.log_likelihood(self.deviance, self.applied_to(cells))


def size_score(eta: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Each gene's score and observed information for θ = 1/φ."""
    mean, size = np.exp(eta), 1 / cells.dispersion
    score, information = np.empty((2, len(size)))
    log_ratio = np.log1p((cells.y - mean) / (size + mean))
    size_derivatives(cells.y, mean, cells.weights, size, log_ratio, score, information)
    return score, information


def count_part(family: Distribution, eta: Floats, cells: Cells) -> tuple[Distribution, Cells]:
    """The model without zero inflation: each cell is weighted by its chance of belonging to it."""
    if isinstance(family, ZeroInflated):
        return COUNT, cells._replace(weights=cells.weights * family.count_share(eta, cells))
    return family, cells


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
) -> Estimate:
    """Climb from the φ and π of `cells`. A gene bound for φ = 0 is left with infinite deviance."""
    active = np.arange(start.shape[1])
    result = _with_fixed_parameters(family, solver, cells, start, _ROUGH)
    coefficients, vanishing = result.coefficients.copy(), np.zeros(len(active), dtype=bool)
    search = _Search(*np.outer([np.inf, 0, _LARGEST_STEP], np.ones(len(active))))
    part = cells
    for _ in range(_MAX_ROUNDS):
        eta, before = linear_predictor(solver, coefficients, part), part.inflation
        if isinstance(family, ZeroInflated):
            part = part._replace(inflation=_best_inflation(family, eta, part))
        if free_dispersion:
            search = search.advance(_dispersion_step(eta, count_part(family, eta, part)[1]))
            part = part._replace(dispersion=part.dispersion * np.exp(search.taken))
            largest = (part.y.max(axis=0) + 1) * part.dispersion
            vanishing[active] = (search.taken < -0.9) & (largest < _NEGLIGIBLE)
        current = _with_fixed_parameters(family, solver, part, coefficients, _ROUGH)
        result.put(active, current)
        moved = np.maximum(np.abs(part.inflation - before), np.abs(search.taken))
        going = np.flatnonzero((moved > _TOLERANCE) & ~vanishing[active] & current.converged)
        active, search = active[going], _Search._make(values[going] for values in search)
        coefficients, part = current.coefficients.take(going, axis=1), part.take(going)
        if not len(active):
            break
    result = _with_fixed_parameters(family, solver, result.applied_to(cells), result.coefficients)
    result.deviance[vanishing], result.converged[active] = np.inf, False
    return result


def _with_fixed_parameters(
    family: Distribution,
    solver: Solver,
    cells: Cells,
    start: Floats | None,
    tolerance: float = TOLERANCE,
) -> Estimate:
    solution = irls(family, solver, cells, start, tolerance)
    return Estimate(*solution, cells.dispersion.copy(), cells.inflation.copy())


def _keep_likelier(family: Distribution, cells: Cells, kept: Estimate, rival: Estimate) -> None:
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
) -> Estimate:
    """Fit the coefficients, π if the family has one, and φ if it is free."""
    zero = np.zeros(cells.y.shape[1])
    cells = cells._replace(inflation=zero, dispersion=zero if free_dispersion else cells.dispersion)
    best = _with_fixed_parameters(family, solver, cells, start)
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
    family: ZeroInflated, solver: Solver, cells: Cells, best: Estimate, free_dispersion: bool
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
            dispersion=_moment_dispersion(eta, count_part(family, eta, cells)[1])
        )
        _keep_likelier(
            family, cells, kept, _alternate(family, solver, spread, inflated.coefficients, True)
        )
    best.put(genes, kept)
