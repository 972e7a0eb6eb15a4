"""The calibrated test: the quasi-likelihood test, with σ² raised by three checks on the residuals.

A GLM's estimate is linear in the counts, Σ aᵢeᵢ, so one large count moves it fully, while the
deviance that gives σ² hardly notices. Real genes have such counts. Each check asks what they could
do to this estimate, and changes nothing where the residuals look as the family says.

1. Spread. σ² is at least the sandwich estimate Σ aᵢ²eᵢ² (MacKinnon and White 1985, Journal of
   Econometrics 29:305), shrunk by the prior on its own df.
2. Leverage. A sample that weighs much more than the others is the gene's most extreme one time in
   n. So p is at least 1/n of the p-value without it.
3. Skew. The tail is at least that of Σ aᵢeᵢ with the eᵢ drawn from the residuals, by the
   saddlepoint. It is heavy where a small group is compared with a large one.
"""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.generalised.families import Model
from modstat.generalised.irls import factorise, leverages
from modstat.generalised.residuals import EXACTLY_FITTED, Residuals, pearson_residuals
from modstat.models.solver import Solver
from modstat.numerics.saddlepoint import resampled_z

# Checks 2 and 3 concern the tail, and are made beyond this t.
_TAIL = 2.0
# Times the mean: the usual mark of high leverage (Hoaglin and Welsch 1978).
_HIGH_LEVERAGE = 2.0
# With less, a sample cannot draw the fit to itself, so check 1 sees it.
_LEAST_LEVERAGE = 0.05
# A sample with less leverage than this, as in a third group, has no bearing on the question.
_NO_BEARING = 1e-10
# Only keeps the design effect finite, where σ² was measured on cells of one trial.
_MOST_EFFECT = 1000.0


class ModeratedScale(NamedTuple):
    """Each gene's moderated σ² with its df, its own σ², the prior's df, and `residual_size`."""

    variances: Floats
    df: Floats
    own: Floats
    prior_df: Floats
    size: Floats | None


class NullFit(NamedTuple):
    """The fit in which the contrasts `vectors` are held fixed."""

    vectors: Floats
    solver: Solver
    eta: Floats


def _average(values: Floats, shares: Floats) -> Floats:
    return np.einsum("ig,ig->g", shares, values) / shares.sum(axis=0)


def _sizes(fit: Residuals, weights: Floats) -> Floats:
    """Overdispersion that a family lacks grows with a cell's mean, or with its trials."""
    cells = fit.cells
    return np.nan_to_num(weights / cells.weights) if fit.family.link == "log" else cells.trials - 1


def residual_size(model: Model, fit: Residuals) -> Floats | None:
    """The size of the cells that σ² was measured on. `None` where a moderated φ allows for size."""
    if model.family.has_dispersion and model.moderated:
        return None
    return _average(_sizes(fit, fit.family.information(fit.eta, fit.cells)), fit.freedom)


def _errors(fit: Residuals, null: NullFit, shares: Floats, weights: Floats) -> Floats:
    """The residuals, freed of each sample's pull on the effect and on the gene's level.

    Its pull on a block of its own, such as its pair, stays: that damps the estimate as well.
    """
    if null.solver.rank < 2:
        return fit.studentised(fit.leverages)
    on_level = weights / weights.sum(axis=0, where=shares > _NO_BEARING)
    on_blocks = np.fmax(leverages(null.solver, weights) - on_level, 0)
    return fit.studentised(np.maximum(fit.leverages - on_blocks, 0))


def _spread(
    fit: Residuals, errors: Floats, shares: Floats, weights: Floats, scale: ModeratedScale
) -> Floats:
    """Check 1. `shares` are the samples' leverages on the question."""
    shares = shares * (fit.lends_df & (shares > _NO_BEARING))
    total = shares.sum(axis=0)
    sandwich = np.einsum("ig,ig,ig->g", shares, errors, errors) / total
    df = np.square(total) / np.einsum("ig,ig->g", shares, shares / fit.unfitted)
    added = np.fmax((sandwich - scale.own) * df / (df + scale.prior_df), 0)
    if scale.size is not None:
        # Rao and Scott's design effect (1984, Annals of Statistics 12:46) needs no shrinking.
        effect = np.minimum(_average(_sizes(fit, weights), shares) / scale.size, _MOST_EFFECT)
        added = np.fmax(added, np.maximum(scale.variances - 1, 0) * (effect - 1))
    return scale.variances + added


def _deletion(fit: Residuals, eta: Floats, leverage: Floats, genes: Ints) -> Floats:
    """The fall in deviance if each cell is deleted (Williams 1987, Applied Statistics 36:181)."""
    cells, eta = fit.cells.take(genes), eta[:, genes].copy()
    moved = np.square(pearson_residuals(fit.family, eta, cells)) * leverage
    return fit.family.terms(eta, cells).deviance + moved / np.maximum(1 - leverage, EXACTLY_FITTED)


def _without_one(
    fit: Residuals, null: NullFit, shares: Floats, weights: Floats, ratio: Floats, genes: Ints
) -> Floats:
    """Check 2: these genes' likelihood ratios without their most helpful high-leverage sample."""
    shares, lowest = shares.take(genes, axis=1), ratio[genes]
    high = shares * (shares > _NO_BEARING).sum(axis=0) > _HIGH_LEVERAGE * null.vectors.shape[1]
    high &= shares > _LEAST_LEVERAGE
    if (some := np.flatnonzero(high.any(axis=0))).size:
        genes = genes[some]
        others = leverages(null.solver, weights[:, genes])
        falls = _deletion(fit, null.eta, others, genes)
        falls -= _deletion(fit, fit.eta, fit.leverages[:, genes], genes)
        # A sample without which there is no question, as the only one of its group, is trusted.
        spare = high[:, some] & (others + shares[:, some] < 1 - EXACTLY_FITTED)
        lowest[some] -= falls.max(axis=0, where=spare, initial=0)
    return np.maximum(lowest, 0)


def calibrated_scale(
    fit: Residuals, null: NullFit, ratio: Floats, sign: Floats, scale: ModeratedScale
) -> Floats:
    """The σ² to divide each likelihood `ratio` by. `sign` is that of a single effect."""
    solver, cells, k = fit.solver, fit.cells, null.vectors.shape[1]
    weights = fit.family.information(null.eta, cells)
    factor = factorise(solver, weights)
    if k == 1:
        direction = factor.solve(null.vectors[:, 0])
        direction *= (sign / np.sqrt(direction @ null.vectors[:, 0]))[:, None]
        shares = weights * np.square(solver.q @ direction.T)
    else:  # The contrast in which the effect is largest stands for all.
        direction = factor.solve(fit.family.terms(null.eta, cells).score.T @ solver.q)
        shares = solver.leverages(factor, weights.T).T - leverages(null.solver, weights)
        shares = np.maximum(shares, 0)
    errors = _errors(fit, null, shares, weights)
    variances = _spread(fit, errors, shares, weights, scale)

    # Of a joint test's χ², k − 1 is noise in the other contrasts.
    genes = np.flatnonzero((ratio > variances * (_TAIL**2 + k - 1)) & (variances > 0))
    if not genes.size:
        return variances
    chi_square, df = ratio[genes] / variances[genes], np.minimum(scale.df[genes], 1e6)
    rest = _without_one(fit, null, shares, weights, ratio, genes) / variances[genes]
    bearing = shares.take(genes, axis=1) > _NO_BEARING
    # The tail of F falls as (df + χ²)^(−df/2).
    chi_square = np.fmin(chi_square, (df + rest) * bearing.sum(axis=0) ** (2 / df) - df)

    t = np.sqrt(np.maximum(chi_square - (k - 1), 0))
    errors = np.where(bearing & fit.lends_df.take(genes, 1), errors.take(genes, 1), np.nan)
    influence = np.sqrt(weights.take(genes, 1)) * (solver.q @ direction[genes].T)
    chi_square -= np.square(t) - np.square(resampled_z(t, influence, errors))
    variances[genes] = ratio[genes] / chi_square
    return variances
