"""Allowing for overdispersion that differs between a gene's cells.

Variation between samples adds to a Poisson's variance in proportion to the mean, and to a
binomial's in proportion to the trials. One scale σ² takes it to be the same in all cells, and
with unequal libraries that understates the variance of a contrast.
"""

import numpy as np

from modstat.arrays import Floats
from modstat.generalised.cells import Cells
from modstat.generalised.irls import leverages, linear_predictor
from modstat.generalised.likelihood import Estimate, count_part
from modstat.generalised.model import Model
from modstat.generalised.scale import vanished
from modstat.models.moderated import Moderation
from modstat.models.solver import Solver


def exposure(model: Model, reduced: Solver, null: Estimate, cells: Cells) -> Floats:
    """Three rows, of which two are 1 where all cells are alike under the null model.

    The first is the overdispersion that falls on the tested contrasts, relative to that on the
    residuals (Rao and Scott 1984, Annals of Statistics 12:46). The second is the share of the
    residual df that measures it, by Satterthwaite's rule. The third is the unscaled variance of a
    typical cell's fitted η.
    """
    eta = linear_predictor(reduced, null.coefficients, cells)
    family, cells = count_part(model.distribution, eta, null.applied_to(cells))
    information = family.information(eta, cells)
    hat = leverages(model.solver, information)
    varying = (cells.weights > 0) & ~vanished(information, cells)
    excess = information / cells.weights if model.family.is_count else cells.trials - 1

    def average(values: Floats, shares: Floats) -> Floats:
        shares = np.maximum(shares, 0)
        return (shares * values).sum(axis=0, where=varying) / shares.sum(axis=0, where=varying)

    on_tested, on_rest = (
        average(excess, hat - leverages(reduced, information)),
        average(excess, 1 - hat),
    )
    found = np.array([on_tested / on_rest, on_rest**2 / average(excess**2, 1 - hat)])
    blur = np.nan_to_num(average(hat, 1 - hat) / average(information, 1 - hat))
    return np.vstack([np.clip(np.nan_to_num(found, nan=1), 0, len(eta)), blur])


def even_exposure(n_genes: int) -> Floats:
    """The rows of `exposure` that call for no correction."""
    return np.outer([1, 1, 0], np.ones(n_genes))


def corrected(
    model: Model, scale: Moderation, exposure: Floats, evenness: Floats, blur: Floats
) -> Moderation:
    """The scale of one hypothesis. A gene's own φ is often too low, and then its df fall too."""
    excess = np.maximum(scale.variances - 1, 0)
    variances = scale.variances + excess * (exposure - 1)
    if model.moderated and model.family.is_count:
        # Pearson's σ² divides by fitted means, and falls short by this factor: by 1 + φ/n in
        # groups of n. Pooling over genes removes its noise, but not that bias.
        variances *= 1 + excess * blur
    if model.dispersion != "own":
        return Moderation(variances, scale.df, scale.prior)
    return Moderation(variances, np.maximum(scale.df * evenness, np.minimum(scale.df, 1)), None)
