"""The tests of a GLM: effects, Wald or likelihood-ratio χ², and the scale σ² that divides it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_genes
from modstat.design.hypothesis import Hypothesis
from modstat.generalised.calibration import ModeratedScale, NullFit, calibrated_scale, residual_size
from modstat.generalised.dispersion import maximum_likelihood
from modstat.generalised.families import COUNT, Cells, Model, ZeroInflated
from modstat.generalised.irls import Parameters, irls, linear_predictor, starting_values
from modstat.generalised.residuals import Residuals
from modstat.models.fit import Options
from modstat.models.moderated import Moderation, f_comparison, t_p_values, threshold_p_value
from modstat.models.solver import Cholesky, Solver
from modstat.numerics import tails
from modstat.results.comparison import Comparison
from modstat.results.status import Status

GlmMethod: TypeAlias = Literal["calibrated", "ql", "wald", "lrt"]
METHODS = {
    "calibrated": "calibrated",
    "ql": "quasi-likelihood",
    "wald": "Wald",
    "lrt": "likelihood-ratio",
}
# An estimate is infinite if half a count would divide its variance by this much.
_DIVERGED = 300
_ROUNDING = 1e-11


def among_all(chosen: Mask, part: np.ndarray) -> np.ndarray:
    """Rows for the `chosen` genes, put among rows of NaN or False for the others."""
    if chosen.all():
        return part
    whole = np.full((len(chosen), *part.shape[1:]), part.dtype != bool and np.nan, part.dtype)
    whole[chosen] = part
    return whole


def _covariance(fit: Residuals, vectors: Floats) -> Floats:
    """Genes × columns × columns, unscaled, with what estimating π adds."""
    covariance = fit.factor.covariance(vectors)
    if isinstance(fit.full_family, ZeroInflated):
        shared = fit.full_family.shared_information(fit.eta, fit.full_cells).T @ fit.solver.q
        solved = fit.factor.solve(shared)
        left = np.maximum(1 - (shared * solved).sum(axis=1, keepdims=True), 1e-12)
        along = solved / np.sqrt(left) @ vectors
        covariance += along[:, :, None] * along[:, None, :]
    return covariance


@dataclass(frozen=True, eq=False)
class FittedBlock:
    """Some genes at their estimates, ready for questions."""

    model: Model
    best: Parameters
    cells: Cells

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.at(self.model.distribution, self.model.solver, self.best, self.cells)

    @cached_property
    def _with_half_counts(self) -> tuple[Ints, Floats, Residuals]:
        """The genes at an edge, refitted with half a count per coefficient, shared by leverage."""
        model, genes = self.model, np.flatnonzero(self.residuals.at_edge.any(axis=0))
        family = COUNT if model.family.is_count else model.distribution
        cells = self.cells.take(genes)
        added = np.square(model.solver.q).sum(axis=1, keepdims=True) / 2
        if not model.is_counted:  # The smallest proportion stands for one count.
            added = added * cells.y.min(axis=0, where=cells.y > 0, initial=1)
        if model.family.is_proportion:
            cells = cells.with_y((cells.trials * cells.y + added) / (cells.trials + 2 * added))
        else:
            cells = cells.with_y(cells.y + added)
        fit = irls(family, model.solver, cells, None, model.tolerance(cells))
        return genes, fit.coefficients.T, Residuals.at(family, model.solver, fit, cells)

    def effects(self, vectors: Floats) -> tuple[Floats, Floats, Mask]:
        """Contrasts, their covariance, and which have no finite maximum-likelihood estimate."""
        effects = self.best.coefficients.T @ vectors
        covariance, infinite = _covariance(self.residuals, vectors), np.zeros(effects.shape, bool)
        if self.residuals.at_edge.any():
            genes, coefficients, refit = self._with_half_counts
            finite = _covariance(refit, vectors)
            infinite[genes] = gone = (
                np.einsum("gii->gi", covariance[genes] - _DIVERGED * finite) > 0
            )
            effects[genes] = np.where(gone, coefficients @ vectors, effects[genes])
            covariance[genes] = np.where(
                gone[:, None] | gone[:, :, None], finite, covariance[genes]
            )
        return effects, covariance, infinite

    def concerning(self, vectors: Floats) -> tuple["FittedBlock", Floats]:
        """The part of the design that a question involves, such as two of many separate groups."""
        model, q = self.model, self.model.solver.q
        # A gene's own φ and π tie all its samples together.
        is_tied = model.dispersion == "own" or model.family.is_inflated
        if is_tied or not (model.solver.n_separate and model.is_counted):
            return self, vectors
        filled, size = np.abs(q) > _ROUNDING, np.abs(vectors)
        samples = filled[:, (size > _ROUNDING * size.max(axis=0)).any(axis=1)].any(axis=1)
        columns = filled[samples].any(axis=0)
        if samples.all() or filled[np.ix_(~samples, columns)].any():
            return self, vectors
        part, cells = replace(model, solver=Solver(q[np.ix_(samples, columns)])), self.cells
        cells, coefficients = (
            cells.of_samples(np.flatnonzero(samples)),
            self.best.coefficients[columns],
        )
        eta = linear_predictor(part.solver, coefficients, cells)
        deviance = model.distribution.terms(eta, cells).deviance.sum(axis=0)
        best = self.best._replace(coefficients=coefficients, deviance=deviance)
        return FittedBlock(part, best, cells), vectors[columns]

    def _nearest(self, reduced: Solver, vectors: Floats, value: float) -> Floats:
        """The null model's coefficients, were the log-likelihood quadratic."""
        factor, q, estimate = self.residuals.factor, self.model.solver.q, self.best.coefficients
        if vectors.shape[1] > 1:
            return starting_values(self.model.distribution, reduced, self.cells, self.residuals.eta)
        along, vector = factor.solve(vectors[:, 0]).T, vectors[:, 0]
        return (reduced.q.T @ q) @ (
            estimate - along * (vector @ estimate - value) / (vector @ along)
        )

    def likelihood_ratio(
        self, vectors: Floats, value: float, refit: bool
    ) -> tuple[Floats, Mask, NullFit]:
        """Against the model in which the contrasts have this `value`; with `refit`, its own φ."""
        model, family, cells, fit = self.model, self.model.distribution, self.cells, self.residuals
        reduced, start = model.solver.without(vectors), None
        if value:
            shift = model.solver.q @ vectors * (value / np.square(vectors).sum())
            cells = cells._replace(offset=cells.offset + shift)
        if not model.family.is_inflated:
            start = self._nearest(reduced, vectors, value)
            # An η on its way to infinity is no place to start.
            if (genes := np.flatnonzero(fit.at_edge.any(axis=0))).size:
                some = cells.take(genes)
                eta = np.where(fit.at_edge[:, genes], family.guess(some), fit.eta[:, genes])
                start[:, genes] = starting_values(family, reduced, some, eta)
        null = maximum_likelihood(family, reduced, cells, refit, start, model.tolerance(cells))
        ratio = null.deviance - self.best.deviance
        if refit:
            ratio = 2 * (
                self.best.log_likelihood(family, cells) - null.log_likelihood(family, cells)
            )
        eta = linear_predictor(reduced, null.coefficients, cells)
        return np.maximum(ratio, 0), null.converged, NullFit(vectors, reduced, eta)


class Statistics(NamedTuple):
    """Genes × hypotheses × null values. A joint hypothesis shows its first contrast."""

    effect: Floats
    variance: Floats
    infinite: Mask
    chi_square: Floats
    scale: Floats
    converged: Mask


def null_values(options: Options, unit: float) -> list[float]:
    """The ends of the null interval that can be crossed, on the link's scale."""
    if not (size := options.threshold * unit):
        return [0.0]
    return {"two-sided": [size, -size], "greater": [size], "less": [-size]}[options.alternative]


def _statistics(
    block: FittedBlock, vectors: Floats, value: float, method: str, scale: ModeratedScale
) -> tuple[Any, ...]:
    # For a Gaussian, the likelihood ratio is Wald's statistic.
    model, is_wald = block.model, method == "wald" or block.model.family.is_gaussian
    effects, covariance, infinite = block.effects(vectors if is_wald else vectors[:, :1])
    variances, converged = scale.variances, block.best.converged
    if is_wald:
        factor = Cholesky.of(covariance[:, *np.tril_indices(effects.shape[1])].T)
        chi_square = np.square(factor.whiten(effects - value)).sum(axis=1)
    else:
        refit = method == "lrt" and model.dispersion == "own"
        chi_square, converged, null = block.likelihood_ratio(vectors, value, refit)
        if method == "calibrated":
            sign = np.copysign(1, effects[:, 0] - value)
            variances = calibrated_scale(block.residuals, null, chi_square, sign, scale)
    return (
        effects[:, 0],
        covariance[:, 0, 0],
        infinite.any(axis=1),
        chi_square,
        variances,
        converged,
    )


def block_statistics(
    questions: Sequence[Floats],
    values: Sequence[float],
    method: str,
    block: FittedBlock,
    *scale: Floats,
) -> Statistics:
    """Each question is a matrix of contrasts of the coordinates."""
    fitted, found = block.best.converged, []
    if not fitted.all():
        best, cells = block.best.take(np.flatnonzero(fitted)), block.cells.take(fitted)
        block, scale = FittedBlock(block.model, best, cells), tuple(part[fitted] for part in scale)
    size = residual_size(block.model, block.residuals) if method == "calibrated" else None
    given = ModeratedScale._make([*scale, size])
    for vectors in questions:
        part, vectors = block.concerning(vectors)
        found += [_statistics(part, vectors, value, method, given) for value in values]
    shape = len(fitted), len(questions), len(values)
    return Statistics._make(
        among_all(fitted, np.column_stack(parts)).reshape(shape)
        for parts in zip(*found, strict=True)
    )


def at_least_sampling_noise(
    variances: Floats, df: Floats, least: Floats, chi_square: Floats, k: int
) -> Floats:
    """Raise σ², so that counts that agree by chance are no more certain than under `least`."""
    low = np.flatnonzero(variances < least)
    bound = tails.chi2_p_value(chi_square[low] / least[low], k)
    slack = bound <= tails.f_p_value(chi_square[low] / k / variances[low], k, df[low])
    binds = ~slack | (variances[low] == 0)
    low, bound, variances = low[binds], bound[binds], variances.copy()
    f = tails.f_upper_quantile(bound, k, df[low])
    variances[low] = np.fmax(variances[low], np.clip(chi_square[low] / k / f, 1e-8, least[low]))
    return variances


def comparison(
    hypothesis: Hypothesis,
    found: Statistics,
    df: Floats | float,
    options: Options,
    *,
    unit: float,
    mean: Floats,
    status: Status,
) -> Comparison:
    """F = χ²/(kσ²) for a joint hypothesis, and its signed root t for a single effect.

    With a threshold, the roots at the ends of the null interval take the place of TREAT's t.
    """
    name, side = hypothesis.name, options.alternative
    if hypothesis.joint:
        k, scale = hypothesis.vectors.shape[1], Moderation(found.scale[:, 0], df, None)
        return f_comparison(name, found.chi_square[:, 0], k, scale, mean=mean, status=status)
    effect = found.effect[:, 0]
    t = np.copysign(
        np.sqrt(found.chi_square / found.scale), found.effect - null_values(options, unit)
    )
    is_up = effect >= 0 if side == "two-sided" else side == "greater"
    plain = Comparison.of_t(
        name=name,
        status=status,
        mean=mean,
        effect=effect / unit,
        se=np.sqrt(found.variance[:, 0] * np.where(is_up, *found.scale.T[[0, -1]])) / unit,
        statistic=t[:, 0],
        df=df,
        alternative=side,
        p_value=t_p_values(t[:, 0], df, side),
    )
    if not options.threshold:
        return plain
    near, far = np.where(is_up, t[:, 0], -t[:, -1]), np.abs(t).max(axis=1)
    near = np.copysign(np.abs(t).min(axis=1), near)
    p_value = partial(threshold_p_value, alternative=side)
    return replace(
        plain,
        is_against_zero=False,
        statistic=np.sign(effect) * np.maximum(near, 0),
        p_value=map_genes(p_value, near, far, df),
        log_p_value=partial(p_value, near, far, df, log=True),
    )
