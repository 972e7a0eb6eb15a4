"""`glm`, from start to end: offsets, dispersions, each gene's fit and scale, and the prior."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import gene_numbers
from modstat.data.threads import single_threaded_blas
from modstat.data.types import (
    CellNumbers,
    Data,
    DesignLike,
    MissingSamples,
    Numbers,
    Selector,
    Sheet,
)
from modstat.errors import ModstatError, check_choice, check_flags, listing
from modstat.generalised.dispersion import abundance_of, dispersion_trend, maximum_likelihood
from modstat.generalised.families import FAMILIES, Cells, Family, FamilyName, Model
from modstat.generalised.fit import GeneSummaries, GlmFit
from modstat.generalised.inference import among_all
from modstat.generalised.residuals import Residuals
from modstat.history import recorded
from modstat.models.arguments import SampleOrCell
from modstat.models.coverage import Coverage
from modstat.models.hidden import HiddenCount
from modstat.models.intake import ModelInput, model_input
from modstat.models.moderated import Moderation
from modstat.models.observations import Observations
from modstat.models.offsets import is_estimated
from modstat.models.solver import Solver
from modstat.numerics.lowess import interpolate
from modstat.numerics.priors.estimators import fit_prior
from modstat.numerics.rounding import is_rounding_noise
from modstat.results.comparison import LOG2_FOLD_CHANGE, LOG_ODDS_RATIO

_UNITS = {"log": LOG2_FOLD_CHANGE, "logit": LOG_ODDS_RATIO}
# A count's scale below this is what the solver's tolerance leaves of an exact fit.
_EXACT_FIT = 1e-8


@recorded("fit")
@single_threaded_blas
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
    hidden: HiddenCount = None,
    controls: Selector | None = None,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> GlmFit:
    """Fit a generalised linear model to each gene: link(μ) = Xβ + offset.

    The fit's `compare`, `interaction`, `test` and `contrast` take ``method=``. The
    quasi-likelihood test ``"ql"`` is F = LR/(kσ²): it measures the likelihood ratio of k contrasts
    against the gene's residual scale σ². The default, ``"calibrated"``, is that test with σ²
    raised where the gene's own residuals show that a few samples could have made the effect. The
    others are ``"wald"`` and ``"lrt"``. Effects are log₂ fold changes for counts, and natural log
    odds ratios for proportions.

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
        per sample, as a sheet column's name, or per cell. On sparse counts of very unequal
        depth, TMM is freed of its bias for shallow libraries.
    moderate
        Borrow across genes: σ² is shrunk by empirical Bayes, and the φ of ``"nb"`` follows a
        trend in the mean. If false, each gene stands alone, and its φ = 1/θ maximises its
        likelihood, as in R's ``glm.nb``. Zero-inflated and 0/1 models always stand alone.
    dispersion
        A known φ, for ``"nb"`` and ``"zinb"``: a number, or one per gene. With it a design may
        have no replicates, and its test is then ``"lrt"``.
    weights
        Per sample or per cell. A weight of 2 counts as a repeated value in the likelihood.
    trials
        For the binomial families, per sample or per cell; `data` then counts the successes.
        Without it the data are 0/1, or for ``"quasibinomial"`` any proportions.
    robust
        Keep outlying genes from widening the prior on σ², and shrink them less.
    hidden, controls
        As in `lm`.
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
    >>> fit.compare("sex", "Male", "Female").table.loc["ENSG00000129824", "effect"].round(1).item()
    9.6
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
        hidden=hidden,
        controls=controls,
        needs_residuals=dispersion is None,
    )
    model = _model(kind, given, moderate, dispersion is not None)
    observations = Observations(given.data, Cells.of, given.weights, given.offsets, given.trials)

    if model.dispersion == "trend":
        abundance, trend = dispersion_trend(model.solver, observations)
        observations = replace(observations, parameters=interpolate(abundance, *trend))
    elif dispersion is not None:
        observations = replace(observations, parameters=_given_dispersions(given.data, dispersion))

    parts, observations = observations.map_and_seal(
        partial(_fit_block, model), block_genes=model.block_genes
    )
    genes = GeneSummaries._make(parts)

    prior = ql_prior = None
    if model.moderated:
        covariate = None if kind.is_gaussian else genes.abundance
        # The prior's cost follows the number of distinct df.
        df, estimator = genes.ql_df.round(3), "likelihood" if model.scale_by_deviance else "auto"
        prior = ql_prior = fit_prior(genes.ql_scale, df, covariate, robust, estimator)
        if kind.is_count and not model.scale_by_deviance:  # The two tests' scales differ in kind.
            prior = fit_prior(genes.scale, genes.scale_df.round(3), covariate, robust)
    return GlmFit(
        title=f"{kind.title} model",
        design=given.design,
        genes=given.data.genes,
        coordinates=genes.coordinates,
        coverage=Coverage.of(given.design, genes.rank, genes.patterns),
        moderation=Moderation.of(genes.scale, genes.scale_df, prior),
        ql_moderation=Moderation.of(genes.ql_scale, genes.ql_df, ql_prior),
        variances=genes.scale,
        residual_df=genes.scale_df,
        model=model,
        observations=observations,
        summaries=genes,
        notes=given.notes,
        unit=_UNITS.get(model.distribution.link),
    )


def _fit_block(model: Model, cells: Cells) -> GeneSummaries:
    observed = cells.weights > 0
    complete = observed.all()
    values = cells.y if complete else np.where(observed, cells.y, np.nan)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size = np.maximum(-low, high)
    # Without a single count, a mean has no log.
    fittable = size >= 0 if model.family.is_gaussian else size > 0

    some, is_own = cells.take(fittable), model.dispersion == "own"
    best = maximum_likelihood(
        model.distribution, model.solver, some, is_own, None, model.tolerance(some)
    )
    fit = Residuals.at(model.distribution, model.solver, best, some)
    if model.dispersion == "trend":  # Its looser tolerance leaves the deviance an extrapolation.
        best = best._replace(deviance=fit.unit_deviances.sum(axis=0))
    found = (
        best.coefficients.T,
        *best[1:],
        np.asarray(fit.at_edge.any(axis=0)),
        *fit.scales(model),
    )

    rank = np.full(len(size), model.solver.rank)
    if complete:
        patterns = np.tile(np.packbits(observed[:, 0]), (len(size), 1))
    else:
        rank -= model.solver.lost_directions(observed.T).sum(axis=1)
        patterns = np.packbits(observed.T, axis=1)
    genes = GeneSummaries._make(
        (
            *(among_all(fittable, part) for part in found),
            *_levels(model, cells, observed),
            # Without replicates, equal counts in unequal libraries are all there is to test.
            is_rounding_noise(np.square(high - low), size) if model.has_replicates else size == 0,
            observed.sum(axis=0),
            rank,
            patterns,
        )
    )
    mean_weight = np.einsum("ig,ig->g", cells.weights, 1 / cells.trials) / genes.n_observed
    relative = genes.ql_scale / mean_weight
    exact = (
        is_rounding_noise(relative, size)
        if model.family.is_gaussian
        else relative < _EXACT_FIT * cells.one_count
    )
    for scale in (genes.scale, genes.ql_scale):
        scale[exact] = 0
        scale[genes.constant | ~genes.converged] = np.nan
    return genes


def _levels(model: Model, cells: Cells, observed: Mask) -> tuple[Floats, Floats, Floats]:
    """A gene's mean as results show it, its abundance, and its typical offset."""
    if model.family.is_count:
        mean, offset = cells.mean_count()
        per_million = (np.log(1e6) - offset) / np.log(2) if model.has_offset else 0
        return abundance_of(mean) + per_million, abundance_of(mean), offset
    mean, trials, offset = (
        (part * observed).sum(axis=0) / observed.sum(axis=0)
        for part in (cells.y, cells.trials, cells.offset)
    )
    return mean, abundance_of(trials * mean * (1 - mean)), offset


def _model(family: Family, given: ModelInput, moderate: bool, knows_dispersion: bool) -> Model:
    if given.design.random:
        raise ModstatError(
            "ms.glm has no random effects, as in (1 | subject). Use ms.voom, or a fixed term, as "
            "in C(subject)."
        )
    is_binary, is_counted = False, family.is_count
    if family.is_proportion:
        is_binary, is_counted = _check_proportions(given.data, given.trials, family)
    moderated = moderate and given.data.shape[0] > 1 and given.design.residual_df > 0
    moderated = moderated and not (is_binary or family.is_inflated)
    source: Literal["trend", "own", "given"] = "given"
    if family.has_dispersion and not knows_dispersion:
        source = "trend" if moderated else "own"
    solver, has_offset = Solver(given.design.basis.q), given.offsets is not None
    return Model(family, solver, source, moderated, has_offset, is_binary, is_counted)


def _check_options(family: Family, offset: object, dispersion: object, trials: object) -> None:
    if is_estimated(offset) and offset != "tmm" and not family.is_count:
        raise ModstatError(
            f"offset={offset!r} estimates library sizes, which only count families have. Drop it; "
            "a binomial takes each sample's total as trials=."
        )
    if dispersion is not None and not family.has_dispersion:
        raise ModstatError('dispersion= belongs to family="nb" or "zinb". Drop it, or use those.')
    if trials is not None and not family.is_proportion:
        raise ModstatError('trials= needs family="binomial" or "quasibinomial".')


def _given_dispersions(data: Dataset, given: float | Numbers) -> Floats:
    if isinstance(given, int | float | np.number):
        given = np.full(data.shape[0], given)
    dispersions = gene_numbers(data, given, "dispersion")
    if (wrong := ~((dispersions >= 0) & (dispersions < np.inf))).any():
        raise ModstatError(
            f"dispersion must be finite and 0 or more, but is not for the genes "
            f"{listing(data.genes.index[wrong])}. Give φ = 1/θ, which is 0 for Poisson counts."
        )
    return dispersions


def _inspect(block: Floats, cell_trials: Floats | None, trials: Floats) -> tuple[Any, ...]:
    trials = trials if cell_trials is None else cell_trials
    between = (block > 0) & (block < 1)
    return (
        ((block < 0) | (block > trials)).any(axis=1),
        between.any(axis=1),
        (block > 1).any(axis=1),
        np.broadcast_to(trials > 1, block.shape).any(axis=1),
    )


def _check_proportions(
    data: Dataset, trials: SampleOrCell | None, family: Family
) -> tuple[bool, bool]:
    """Refuse what cannot be successes. Say whether the response is 0/1, and whether counted."""
    per_cell = trials if isinstance(trials, Dataset) else None
    per_sample = trials if isinstance(trials, np.ndarray) else np.ones(data.shape[1])
    found = map_blocks(partial(_inspect, trials=per_sample), data, per_cell)
    outside, fractional, several, repeated = found
    if outside.any():
        limit, remedy = ("1", "For counts of successes, pass trials=.")
        if trials is not None:
            limit, remedy = ("their trials", "trials= counts successes and failures together.")
        raise ModstatError(
            f"The genes {listing(data.genes.index[outside])} have values that are not between 0 "
            f"and {limit}. {remedy}"
        )
    is_share = bool(fractional.any() and not several.any())
    if is_share and (not family.has_scale or repeated.any()):
        raise ModstatError(
            f"The genes {listing(data.genes.index[fractional])} hold proportions. Pass the counts "
            'of successes with trials=, or else use family="quasibinomial" without trials.'
        )
    return not (is_share or repeated.any()), not is_share
