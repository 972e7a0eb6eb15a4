"""The pass that weighs hypotheses: effects, their variances, and Wald or likelihood-ratio χ²."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.generalised.cells import Cells, among_all
from modstat.generalised.exposure import even_exposure, exposure
from modstat.generalised.families import COUNT, Distribution, ZeroInflated
from modstat.generalised.irls import factorise, irls, linear_predictor, starting_values
from modstat.generalised.likelihood import Estimate, maximum_likelihood
from modstat.generalised.model import Model
from modstat.generalised.scale import vanished
from modstat.models.solver import Cholesky, Solver

# An estimate is infinite if half a count would divide its variance by this much.
_DIVERGED = 300


class Precision(NamedTuple):
    """The information about each gene's coordinates, less what estimating π takes from it."""

    factor: Cholesky
    # Genes × rank: the covariance is the factor's inverse plus this vector's outer square.
    extra: Floats | None

    @classmethod
    def at(cls, family: Distribution, solver: Solver, eta: Floats, cells: Cells) -> "Precision":
        factor = factorise(solver, family.information(eta, cells))
        if not isinstance(family, ZeroInflated):
            return cls(factor, None)
        shared = family.shared_information(eta, cells).T @ solver.q
        solved = factor.solve(shared)
        left = np.maximum(1 - (shared * solved).sum(axis=1, keepdims=True), 1e-12)
        return cls(factor, solved / np.sqrt(left))

    def covariance(self, vectors: Floats) -> Floats:
        """Genes × columns × columns, unscaled."""
        covariance = self.factor.covariance(vectors)
        if self.extra is not None:
            along = self.extra @ vectors
            covariance += along[:, :, None] * along[:, None, :]
        return covariance


class Evidence(NamedTuple):
    """Genes × hypotheses. A joint hypothesis has the effect and variance of its first contrast."""

    effect: Floats
    variance: Floats
    chi_square: Floats
    converged: Mask
    # See `exposure.exposure`.
    exposure: Floats
    evenness: Floats
    blur: Floats


def _softened_fit(model: Model, cells: Cells) -> tuple[Floats, Precision]:
    """A fit with finite estimates: half a count is added per coefficient, shared by leverage."""
    family = COUNT if model.family.is_count else model.distribution
    added = np.square(model.solver.q).sum(axis=1, keepdims=True) / 2
    if not model.is_counted:  # The smallest proportion stands for one count.
        added = added * cells.y.min(axis=0, where=cells.y > 0, initial=1)
    if model.family.is_proportion:
        cells = cells.with_y((cells.trials * cells.y + added) / (cells.trials + 2 * added))
    else:
        cells = cells.with_y(cells.y + added)
    coefficients = irls(family, model.solver, cells).coefficients
    eta = linear_predictor(model.solver, coefficients, cells)
    return coefficients.T, Precision.at(family, model.solver, eta, cells)


def _finite_estimates(
    model: Model,
    questions: Sequence[Floats],
    coordinates: Floats,
    eta: Floats,
    at_edge: Mask,
    cells: Cells,
) -> list[tuple[Floats, Floats]]:
    """Each question's effects and their covariance: by maximum likelihood where that is finite."""
    precision = Precision.at(model.distribution, model.solver, eta, cells)
    answers = [(coordinates @ vectors, precision.covariance(vectors)) for vectors in questions]
    if (genes := np.flatnonzero(at_edge.any(axis=0))).size:
        softened, precision = _softened_fit(model, cells.take(genes))
        for vectors, (effects, covariance) in zip(questions, answers, strict=True):
            finite = precision.covariance(vectors)
            diverged = np.einsum("gii->g", covariance[genes] - _DIVERGED * finite) > 0
            effects[genes[diverged]] = softened[diverged] @ vectors
            covariance[genes[diverged]] = finite[diverged]
    return answers


def _wald(effects: Floats, covariance: Floats) -> Floats:
    rows, columns = np.tril_indices(effects.shape[1])
    return np.square(Cholesky.of(covariance[:, rows, columns].T).whiten(effects)).sum(axis=1)


def _likelihood_ratio(
    model: Model, vectors: Floats, method: str | None, full: Estimate, eta: Floats, cells: Cells
) -> tuple[np.ndarray, ...]:
    """Against the model in which these contrasts are 0. Only "lrt" estimates φ anew for it."""
    family, refit = model.distribution, method == "lrt" and model.dispersion == "own"
    reduced = model.solver.without(vectors)
    start = None if model.family.is_inflated else starting_values(family, reduced, cells, eta)
    null = maximum_likelihood(family, reduced, cells, refit, start)
    if refit:
        ratio = 2 * (full.log_likelihood(family, cells) - null.log_likelihood(family, cells))
    else:
        ratio = null.deviance - full.deviance
    shares = even_exposure(len(ratio))
    if method is None and not (model.family.has_dispersion and model.moderated):
        shares = exposure(model, reduced, null, cells)
    return np.maximum(ratio, 0), null.converged, *shares


def weigh(
    model: Model, questions: Sequence[Floats], method: str | None, full: Estimate, cells: Cells
) -> Evidence:
    """The evidence on each question, a matrix of contrasts of the coordinates."""
    fitted = full.converged
    full, cells = full.take(np.flatnonzero(fitted)), cells.take(fitted)
    eta = linear_predictor(model.solver, full.coefficients, cells)
    columns = []
    at_edge = vanished(model.distribution.information(eta, cells), cells)
    estimates = _finite_estimates(model, questions, full.coefficients.T, eta, at_edge, cells)
    if at_edge.any():  # An η on its way to infinity is no place for a null fit to start.
        eta = np.where(at_edge, model.distribution.guess(cells), eta)
    for vectors, (effects, covariance) in zip(questions, estimates, strict=True):
        # For a Gaussian the two are the same.
        if method == "wald" or model.family.is_gaussian:
            tested = _wald(effects, covariance), full.converged, *even_exposure(len(effects))
        else:
            tested = _likelihood_ratio(model, vectors, method, full, eta, cells)
        columns.append((effects[:, 0], covariance[:, 0, 0], *tested))
    return Evidence._make(
        among_all(fitted, np.column_stack(parts)) for parts in zip(*columns, strict=True)
    )
