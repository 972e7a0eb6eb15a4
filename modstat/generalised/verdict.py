"""From a χ² and the scale that it is measured against, to a comparison with p-values."""

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.blocks import map_genes
from modstat.design.hypothesis import Hypothesis
from modstat.generalised.estimation import Estimates
from modstat.generalised.evidence import Evidence
from modstat.generalised.exposure import corrected
from modstat.generalised.model import Model
from modstat.models.moderated import Moderation, f_comparison
from modstat.numerics import tails
from modstat.results.comparison import Comparison
from modstat.results.status import NO_VARIANCE, TOO_FEW, Status

METHODS = {"ql": "quasi-likelihood", "wald": "Wald", "lrt": "likelihood-ratio"}
# The default is "ql", corrected for the exposure of its contrasts.
_QUASI = (None, "ql")


def takes_prior(model: Model, method: str | None) -> bool:
    """A trend is no gene's own dispersion, so then every test needs the moderated scale."""
    return model.moderated and (method in _QUASI or model.dispersion == "trend")


def name_of_test(model: Model, method: str | None) -> str:
    moderated = "moderated " if takes_prior(model, method) else ""
    return f"{model.family.title}, {moderated}{METHODS[method or 'ql']} test"


def scale_for(
    model: Model, genes: Estimates, moderation: Moderation, method: str | None
) -> Moderation:
    """The σ² that the test divides by, and the df that it gives σ²."""
    ones, df = np.ones(len(genes.scale)), genes.residual_df
    if method in _QUASI and model.is_binary:
        return Moderation(ones, df, None)
    if method in _QUASI or takes_prior(model, method):
        scale = moderation
    elif model.family.has_scale:
        with np.errstate(all="ignore"):
            scale = Moderation(np.where(genes.scale == 0, 0, genes.pearson / df), df, None)
    else:
        return Moderation(ones, np.inf, None)
    return (
        Moderation(scale.variances, np.where(scale.df > 0, np.inf, 0), None)
        if method == "lrt"
        else scale
    )


def _least_scale(model: Model, genes: Estimates) -> Floats:
    """The σ² of sampling noise alone. A trend's φ may be too high for a gene, and its own not."""
    if model.moderated and model.family.has_dispersion:
        return 1 / (1 + genes.dispersion * np.exp2(genes.abundance))
    return np.ones(len(genes.scale))


def _raised_to_bound(scale: Moderation, least: Floats, chi_square: Floats, k: int) -> Moderation:
    """Counts that agree by chance must not look more certain than sampling noise allows."""
    low = np.flatnonzero(scale.variances < least)
    df, chi_square = np.broadcast_to(scale.df, len(least))[low], chi_square[low]
    bound = map_genes(tails.f_upper_quantile, tails.chi2_p_value(chi_square / least[low], k), k, df)
    variances = scale.variances.copy()
    variances[low] = np.fmax(variances[low], np.clip(chi_square / k / bound, 1e-8, least[low]))
    return Moderation(variances, scale.df, scale.prior)


def comparison(
    model: Model,
    hypothesis: Hypothesis,
    evidence: Evidence,
    scale: Moderation,
    method: str | None,
    genes: Estimates,
    reasons: dict[str, Mask],
) -> Comparison:
    """F = χ²/(kσ²) for a joint hypothesis, and its signed root t for a single effect."""
    k, mean = hypothesis.vectors.shape[1], genes.mean
    if method is None:
        scale = corrected(model, scale, evidence.exposure, evidence.evenness, evidence.blur)
    if method in _QUASI and model.is_counted:
        scale = _raised_to_bound(scale, _least_scale(model, genes), evidence.chi_square, k)
    no_df = np.broadcast_to(~np.greater(scale.df, 0), len(mean))
    reasons = {**reasons, TOO_FEW: no_df, NO_VARIANCE: ~(scale.variances > 0)}
    status = Status.first_of(len(mean), reasons)
    if hypothesis.joint:
        return f_comparison(
            hypothesis.name, evidence.chi_square, k, scale, mean=mean, status=status
        )
    t = np.copysign(np.sqrt(evidence.chi_square / scale.variances), evidence.effect)
    unit = np.log(2) if model.family.is_count else 1
    return Comparison.of_t(
        name=hypothesis.name,
        status=status,
        mean=mean,
        effect=evidence.effect / unit,
        se=np.sqrt(evidence.variance * scale.variances) / unit,
        statistic=t,
        df=scale.df,
        p_value=map_genes(tails.t_p_value, t, scale.df),
    )
