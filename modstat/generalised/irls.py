"""Iteratively reweighted least squares for a block of genes, with step halving.

Coefficients are p × genes, in an orthonormal basis of the design. A gene leaves the iteration as
soon as it has converged, so no gene changes another's answer.
"""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.generalised.families import TOLERANCE, Cells, Distribution, Gaussian
from modstat.models.solver import Cholesky, Solver

MAX_STEPS = 200
# A rise in deviance below this share of the counts is rounding.
_ROUNDING = 1e-13
_FLOOR = 1e-11
# Of a step's root mean square change in η.
_FAR = 5


class Parameters(NamedTuple):
    """Some genes' fits, with the genes along the last axis."""

    coefficients: Floats
    deviance: Floats
    converged: Mask
    dispersion: Floats
    inflation: Floats

    def applied_to(self, cells: Cells) -> Cells:
        return cells._replace(dispersion=self.dispersion, inflation=self.inflation)

    def take(self, genes: Ints) -> "Parameters":
        return Parameters._make(part.take(genes, axis=-1) for part in self)

    def put(self, genes: Ints, other: "Parameters") -> None:
        for whole, part in zip(self, other, strict=True):
            whole[..., genes] = part

    def log_likelihood(self, family: Distribution, cells: Cells) -> Floats:
        return family.log_likelihood(self.deviance, self.applied_to(cells))


def linear_predictor(solver: Solver, coefficients: Floats, cells: Cells) -> Floats:
    eta = solver.q @ coefficients
    eta += cells.offset
    return eta


def factorise(solver: Solver, weights: Floats) -> Cholesky:
    """Factorise QᵀWQ with a floor on the weights, which keeps it regular.

    Weights vanish where cells are missing or a group is all zero. The floor leaves the maximum
    where it is, and gives whatever those cells alone determine a huge variance.
    """
    if not weights.min(initial=np.inf) > _FLOOR * weights.max(initial=0) + 1e-300:
        weights = np.maximum(weights, _FLOOR * weights.max(axis=0) + 1e-300)
    return solver.factorise(weights.T)


def leverages(solver: Solver, weights: Floats) -> Floats:
    if not solver.rank:
        return np.zeros_like(weights)
    return solver.leverages(factorise(solver, weights), weights.T).T


def starting_values(family: Distribution, solver: Solver, cells: Cells, eta: Floats) -> Floats:
    """The coefficients that come nearest to `eta`, where it is best known."""
    weights = family.information(eta, cells)
    return solver.coordinates(factorise(solver, weights), (weights * (eta - cells.offset)).T).T


def irls(
    family: Distribution,
    solver: Solver,
    cells: Cells,
    start: Floats | None = None,
    tolerance: Floats | float = TOLERANCE,
) -> Parameters:
    """Newton steps at the φ and π of `cells`, halving any step that raises the deviance."""
    if start is None:
        start = starting_values(family, solver, cells, family.guess(cells))
    active = np.arange(start.shape[1])
    best, lowest, step = start, np.full(len(active), np.inf), np.zeros_like(start)
    total = np.abs(np.einsum("ig,ig->g", cells.weights, cells.y))
    # The deviance of one count.
    unit = cells.weights.max(axis=0) / cells.trials.max(axis=0) * cells.one_count
    slack, enough = _ROUNDING * total, _ROUNDING * total + tolerance * unit
    fit = Parameters(
        np.array(start, order="C"),
        lowest.copy(),
        np.zeros(len(active), dtype=bool),
        cells.dispersion.copy(),
        cells.inflation.copy(),
    )
    for _ in range(MAX_STEPS):
        trial = best + step
        deviance, newton, promised = _newton_step(family, solver, cells, trial)
        # A Gaussian's first step is exact, whatever the data's scale.
        done = (promised <= enough) | isinstance(family, Gaussian)
        if (accepted := deviance <= lowest * (1 + _ROUNDING) + slack).all():
            best, lowest, step = trial, deviance, newton
        else:
            best, lowest = np.where(accepted, trial, best), np.where(accepted, deviance, lowest)
            step = np.where(accepted, newton, _shortened(step, len(solver.q)))
            # A start that has no deviance, as for a gene with no fit, leads nowhere.
            done = np.where(accepted, done, np.isinf(lowest))
        if done.any():
            # The genes that go on are written again when they leave.
            genes = active if len(active) < len(fit.deviance) else slice(None)
            fit.coefficients[:, genes], fit.converged[genes] = best + step, done & accepted
            fit.deviance[genes] = np.maximum(deviance - promised, 0)
            going = np.flatnonzero(~done)
            state: tuple[np.ndarray, ...] = (active, lowest, enough, slack, best, step)
            active, lowest, enough, slack, best, step = (p.take(going, axis=-1) for p in state)
            cells = cells.take(going)
        if not len(active):
            break
    fit.coefficients[:, active], fit.deviance[active] = best, lowest
    return fit


def _newton_step(
    family: Distribution, solver: Solver, cells: Cells, coefficients: Floats
) -> tuple[Floats, Floats, Floats]:
    """The deviance here, the step, and the fall in deviance that the step promises."""
    terms = family.terms(linear_predictor(solver, coefficients, cells), cells)
    score = solver.q.T @ terms.score
    step = factorise(solver, terms.curvature).solve(score.T).T
    return terms.deviance.sum(axis=0), step, np.einsum("jg,jg->g", score, step)


def _shortened(step: Floats, n_samples: int) -> Floats:
    """Half the step, or less where a flat likelihood sent it far away."""
    return step * np.minimum(0.5, _FAR * np.sqrt(n_samples / np.square(step).sum(axis=0)))
