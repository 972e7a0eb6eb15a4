"""`glm`: from a matrix and a design to a fitted generalised linear model."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from modstat.arrays import Floats
from modstat.data.dataset import Dataset
from modstat.data.labels import gene_numbers
from modstat.data.types import CellNumbers, Data, DesignLike, MissingSamples, Numbers, Sheet
from modstat.design.design import Design
from modstat.errors import ModstatError, check_choice, check_flags, listing
from modstat.generalised.estimation import estimate
from modstat.generalised.fit import GlmFit
from modstat.generalised.model import FAMILIES, Family, Model
from modstat.generalised.observations import as_cells
from modstat.generalised.proportions import check_proportions
from modstat.generalised.trend import trended_dispersions
from modstat.history import recorded
from modstat.models.coverage import Coverage
from modstat.models.intake import ModelInput, model_input
from modstat.models.moderated import Moderation
from modstat.models.observations import Observations
from modstat.models.offsets import is_estimated
from modstat.models.solver import Solver
from modstat.numerics.priors.fit import fit_prior
from modstat.results.comparison import LOG2_FOLD_CHANGE, LOG_ODDS_RATIO

FamilyName: TypeAlias = Literal[
    "nb", "poisson", "quasipoisson", "binomial", "quasibinomial", "gaussian", "zip", "zinb"
]
_UNITS = {"log": LOG2_FOLD_CHANGE, "logit": LOG_ODDS_RATIO}


@recorded("fit")
def glm(
    data: Data,
    design: DesignLike,
    family: FamilyName = "nb",
    offset: CellNumbers | None = "tmm",
    moderate: bool = True,
    *,
    dispersion: float | Numbers | None = None,
    weights: CellNumbers | None = None,
    trials: CellNumbers | None = None,
    robust: bool = False,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> GlmFit:
    """Fit a generalised linear model to each gene: link(μ) = Xβ + offset.

    The fit's `compare`, `interaction`, `test` and `contrast` take ``method=``. By default they
    use the quasi-likelihood test F = LR/(kσ²), which measures the likelihood ratio of k contrasts
    against the gene's residual scale σ², so that it holds on overdispersed data in every family.
    The textbook tests are ``"wald"``, ``"lrt"`` and ``"ql"``, the last being the default without
    its correction for unequal libraries or trials. Effects are log₂ fold changes for counts, and
    natural log odds ratios for proportions.

    Parameters
    ----------
    data
        Genes × samples, or one response as a vector, which gets no estimated offset and no
        moderation. NaN cells are left out.
    design
        A formula over the sample sheet, or a matrix of samples × coefficients.
    family
        ``"nb"`` (negative binomial, variance μ + φμ²), ``"poisson"``, ``"quasipoisson"``, and the
        zero-inflated ``"zip"`` and ``"zinb"`` have a log link. ``"binomial"`` and
        ``"quasibinomial"`` have a logit link, and ``"gaussian"`` the identity.
    offset
        For counts, how library sizes are estimated: a method of `norm_factors`, or ``"total"``.
        Other families estimate none. Or `None`, or values on the link's scale (natural logs):
        per sample, as a sheet column's name, or per cell. On sparse counts whose depth goes with
        the design, TMM is freed of its bias for shallow libraries.
    moderate
        Borrow across genes: σ² is shrunk by empirical Bayes, and the φ of ``"nb"`` follows a
        trend in the mean. If false, each gene stands alone, and its φ = 1/θ maximises its
        likelihood, as in R's ``glm.nb``. Zero-inflated and 0/1 models always stand alone.
    dispersion
        A known φ, for ``"nb"`` and ``"zinb"``: a number, or one per gene.
    weights
        Per sample or per cell. A weight of 2 counts as a repeated value in the likelihood.
    trials
        For the binomial families, per sample or per cell; `data` then counts the successes.
        Without it the data are 0/1, or for ``"quasibinomial"`` any proportions.
    robust
        Keep outlying genes from widening the prior on σ², and shrink them less.
    samples, layer, missing_samples
        The sample sheet; the AnnData layer; and ``"drop"`` to leave out samples that lack a
        value for the design.
    check_scale
        Whether a count family refuses values that look logged.

    References
    ----------
    McCullagh and Nelder (1989), Generalized Linear Models. Lund et al. (2012), Statistical
    Applications in Genetics and Molecular Biology 11(5). Chen et al. (2025), Nucleic Acids
    Research 53:gkaf018.

    Examples
    --------
    >>> fit = ms.glm(ms.datasets.geuvadis(), "~ sex")
    >>> fit.compare("sex", "Male", "Female").top(3)["effect"].round(1).tolist()
    [9.5, 9.3, 9.6]
    """
    check_choice("family", family, FAMILIES)
    check_flags(moderate=moderate, robust=robust)
    if robust and not moderate:
        raise ModstatError("robust shapes the prior, so it needs moderate=True.")
    kind = FAMILIES[family]
    _check_options(kind, offset, dispersion, trials)
    given = model_input(
        data,
        design,
        "counts" if kind.is_count else "proportions" if kind.is_proportion else "any",
        samples=samples,
        layer=layer,
        missing_samples=missing_samples,
        check_scale=check_scale,
        offset=offset,
        weights=weights,
        trials=trials,
    )
    _check_no_random_term(given.design)
    used = given.data
    is_binary, is_counted = False, kind.is_count
    if kind.is_proportion:
        is_binary, is_counted = check_proportions(used, given.trials, family)
    moderated = moderate and used.shape[0] > 1 and not (is_binary or kind.is_inflated)
    source = "given"
    if kind.has_dispersion and dispersion is None:
        source = "trend" if moderated else "own"
    solver, has_offset = Solver(given.design.basis.q), given.offsets is not None
    model = Model(kind, solver, source, moderated, has_offset, is_binary, is_counted)
    return _fitted(model, given, _given_dispersions(used, dispersion), robust)


def _check_no_random_term(design: Design) -> None:
    if design.blocks is not None:
        raise ModstatError(
            f"ms.glm has no random effects, as in (1 | {design.blocks.name}). Use ms.voom, or the "
            f"fixed term C({design.blocks.name})."
        )


def _check_options(family: Family, offset: Any, dispersion: Any, trials: Any) -> None:
    if is_estimated(offset) and offset != "tmm" and not family.is_count:
        raise ModstatError(
            f"offset={offset!r} estimates library sizes, which only count families have. Drop it; "
            "a binomial takes each sample's total as trials=."
        )
    if dispersion is not None and not family.has_dispersion:
        raise ModstatError('dispersion= belongs to family="nb" or "zinb". Drop it, or use those.')
    if trials is not None and not family.is_proportion:
        raise ModstatError('trials= needs family="binomial" or "quasibinomial".')


def _given_dispersions(data: Dataset, given: Any) -> Floats:
    if not isinstance(given, str) and np.ndim(given) == 0:
        given = np.full(data.shape[0], given or 0)
    dispersions = gene_numbers(data, given, "dispersion")
    if (wrong := ~((dispersions >= 0) & (dispersions < np.inf))).any():
        raise ModstatError(
            f"dispersion must be finite and 0 or more, but is not for the genes "
            f"{listing(data.genes.index[wrong])}. Give φ = 1/θ, which is 0 for Poisson counts."
        )
    return dispersions


def _fitted(model: Model, given: ModelInput, dispersions: Floats, robust: bool) -> GlmFit:
    design = given.design
    observations = Observations(given.data, as_cells, given.weights, given.offsets, given.trials)
    if model.dispersion == "trend":
        dispersions = trended_dispersions(model.solver, observations)
    genes, observations = estimate(model, replace(observations, parameters=dispersions))
    prior = None
    if model.moderated:
        covariate = None if model.family.is_gaussian else genes.abundance
        prior = fit_prior(genes.scale, genes.scale_df, covariate, robust)
    return GlmFit(
        title=f"{model.family.title} model",
        design=design,
        genes=observations.data.genes,
        coordinates=genes.coordinates,
        coverage=Coverage.of(design, genes.rank, genes.patterns),
        moderation=Moderation.of(genes.scale, genes.scale_df, prior),
        variances=genes.scale,
        residual_df=genes.scale_df,
        model=model,
        observations=observations,
        estimates=genes,
        notes=given.notes,
        unit=_UNITS.get(model.distribution.link),
    )
