"""The linear model of every gene."""

from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from modstat.arrays import Floats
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
from modstat.design.design import Design
from modstat.errors import ModstatError, check_choice, check_flags
from modstat.history import recorded
from modstat.linear.correlation import consensus_correlation
from modstat.linear.fit import LinearFit
from modstat.linear.least_squares import least_squares
from modstat.linear.mixed import fit_mixed
from modstat.linear.noise import Noise, Subjects
from modstat.linear.projection import ResponseBlock
from modstat.linear.sample_weights import estimate_sample_weights
from modstat.models.arguments import split
from modstat.models.hidden import HiddenCount
from modstat.models.intake import model_input
from modstat.models.moderated import Moderation, shared_df
from modstat.models.observations import Block, Observations
from modstat.numerics.priors.estimators import ESTIMATORS, fit_prior
from modstat.results.comparison import LOG2_FOLD_CHANGE

Correlation: TypeAlias = float | Literal["consensus"] | None
SampleWeights: TypeAlias = bool | Literal["limma"]


@recorded("fit")
def lm(
    data: Data,
    design: DesignLike,
    samples: Sheet | None = None,
    weights: CellNumbers | None = None,
    trend: bool | Numbers | None = False,
    robust: bool = False,
    moderate: bool = True,
    *,
    sample_weights: SampleWeights = False,
    correlation: Correlation = None,
    estimator: Literal["auto", "moments", "likelihood"] = "auto",
    check_scale: bool = True,
    hidden: HiddenCount = None,
    controls: Selector | None = None,
    missing_samples: MissingSamples = "error",
    layer: str | None = None,
) -> LinearFit:
    """Fit a linear model to each gene, and moderate the variances across genes.

    Each gene's y = Xβ + ε is fitted on the samples it was observed in. A contrast c is tested by
    t = cᵀβ/(s̃ √(cᵀ(XᵀWX)⁻¹c)) on d + d₀ degrees of freedom, where s̃² = (d₀s₀² + d s²)/(d₀ + d)
    and the prior (d₀, s₀²) is estimated from all genes.

    That is limma's test. Where a question rests on few samples, the default (``"calibrated"``)
    first checks that it holds, and if not allows for unequal variances or heavy tails, as the
    summary then says. Every question takes ``method="limma"``, which skips the check.

    Random terms, such as ``(1 | subject)``, make it a mixed model: each gene has its own variance
    for each term, under a prior from all genes, and the tests allow for its uncertainty.

    Parameters
    ----------
    data
        Log-scale values, genes × samples, or a single response vector. It is not copied.
    design
        A formula over the sample sheet, such as ``"~ treatment * time + (1 | patient)"``, or a
        matrix of samples × coefficients. Formulas run as Python, so use only your own.
    samples
        The sample sheet, if `data` has none, or further columns for it.
    weights
        Inverse variances, up to a factor: one per sample, or a genes × samples matrix.
    trend
        Let s₀² follow each gene's mean (`True`), or one number per gene, such as the log of its
        peptide count (a sequence, a Series, or the name of an annotation column).
    robust
        Keep genes with outlying variances from distorting the prior, and shrink them less.
    moderate
        `False` gives ordinary least squares or, with random terms, each gene's REML fit and
        Satterthwaite's df, as lmerTest does.
    sample_weights
        Estimate a quality weight for each sample from all genes, on top of any `weights`. Where
        genes move together, the weights are drawn towards 1; ``"limma"`` never does that.
    correlation
        limma's model for ``(1 | subject)``, in which all genes share one correlation within
        subjects: a number, or ``"consensus"`` for the trimmed mean of the genes' estimates.
    estimator
        Of the prior: ``"moments"``, ``"likelihood"``, or ``"auto"``, which takes the likelihood
        if the genes' df differ. A mixed model has its own.
    check_scale
        Refuse values that are plainly not logged.
    missing_samples
        ``"drop"`` leaves out samples that lack a value for the design.
    layer
        The layer of an AnnData.
    hidden, controls
        ``"auto"``, or a count, adds hidden factors to the design, and the tests allow for their
        being estimated. `controls` are genes known not to change: see `hidden_factors`.

    Returns
    -------
    LinearFit
        Ask it with `compare`, `interaction`, `test` or `contrast`.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3. Smyth, Michaud
    and Scott (2005), Bioinformatics 21:2067. Ritchie et al. (2006), BMC Bioinformatics 7:261.
    McCarthy and Smyth (2009), Bioinformatics 25:765. Kuznetsova, Brockhoff and Christensen
    (2017), Journal of Statistical Software 82:13.

    Examples
    --------
    >>> fit = ms.lm(ms.datasets.golub(), "~ group")
    >>> result = fit.compare("group", "AML", "ALL")
    >>> result.top(1)[["effect", "statistic"]].round(2).to_dict("index")
    {'M27891_at': {'effect': 2.89, 'statistic': 10.77}}
    """
    given = model_input(
        data,
        design,
        "logged",
        samples=samples,
        layer=layer,
        missing_samples=missing_samples,
        check_scale=check_scale,
        hidden=hidden,
        controls=controls,
        weights=weights,
    )
    per_sample, per_cell = split(given.weights)
    observations = Observations(given.data, _response, per_cell, weighted=per_cell is not None)
    is_switch = trend is None or isinstance(trend, bool | np.bool_)
    return fit_linear(
        observations,
        given.design,
        estimate_noise(observations, given.design, per_sample, sample_weights, correlation),
        trend=bool(trend) if is_switch else gene_numbers(given.data, trend, "trend"),
        robust=robust,
        moderate=moderate,
        estimator=estimator,
        notes=given.notes,
    )


def _response(block: Block) -> ResponseBlock:
    return ResponseBlock(block.values, block.weights)


def _subjects(design: Design) -> Subjects:
    if len(design.random) != 1 or not design.random[0].is_intercept:
        raise ModstatError(
            "correlation= is the one that all genes share within subjects, so it needs "
            "(1 | subject) as the only random term. Write that, or leave correlation= out."
        )
    return Subjects.of(design.random[0].groups)


def _checked_correlation(correlation: object, subjects: Subjects) -> float:
    lowest = -1 / max(subjects.largest - 1, 1)
    if not isinstance(correlation, Real) or not lowest < float(correlation) < 1:
        raise ModstatError(
            f"correlation={correlation!r} must lie between {lowest:.3g} and 1, for subjects of "
            f"{subjects.largest} samples. Leave it out, or pass 'consensus' to estimate it."
        )
    return float(correlation)


def estimate_noise(
    observations: Observations[ResponseBlock],
    design: Design,
    given_weights: Floats | None = None,
    sample_weights: SampleWeights = False,
    correlation: Correlation = None,
) -> Noise:
    """Estimate sample weights if asked, then the consensus correlation if asked."""
    is_limma = isinstance(sample_weights, str) and sample_weights == "limma"
    if not (is_limma or isinstance(sample_weights, bool | np.bool_)):
        raise ModstatError(
            "sample_weights is True or 'limma', to estimate them, or False. Pass known weights as "
            "weights=."
        )
    weights = np.ones(len(design.samples)) if given_weights is None else given_weights
    subjects = None if correlation is None else _subjects(design)
    is_consensus = isinstance(correlation, str) and correlation == "consensus"
    shared = _checked_correlation(correlation, subjects) if subjects and not is_consensus else 0.0
    with single_threaded_blas:
        if sample_weights:
            weights = weights * estimate_sample_weights(observations, design, weights, not is_limma)
        if subjects and is_consensus:
            shared = consensus_correlation(observations, design, weights, subjects)
    return Noise(weights, subjects, shared)


def _notes(design: Design, noise: Noise) -> tuple[str, ...]:
    notes = []
    if noise.subjects:
        notes.append(f"Correlation within {design.random[0].name}: {noise.correlation:.3f}")
    if np.ptp(weights := noise.sample_weights):
        notes.append(f"Sample weights from {weights.min():.3g} to {weights.max():.3g}")
    return tuple(notes)


def fit_linear(
    observations: Observations[ResponseBlock],
    design: Design,
    noise: Noise,
    *,
    trend: bool | Floats = False,
    robust: bool = False,
    moderate: bool = True,
    estimator: str = "auto",
    notes: tuple[str, ...] = (),
) -> LinearFit:
    """Fit every gene, then the prior. Random terms that `noise` leaves out make a mixed model."""
    check_choice("estimator", estimator, ESTIMATORS)
    check_flags(robust=robust, moderate=moderate)
    if not moderate and (robust or trend is not False):
        raise ModstatError("trend and robust shape the prior, so they need moderate=True.")
    is_mixed = bool(design.random) and noise.subjects is None
    with single_threaded_blas, np.errstate(all="ignore"):
        estimates, covariances, coverage = least_squares(observations, design, noise)
        variances = estimates.rss / estimates.df
        df = shared_df(estimates.df)
        along = trend if isinstance(trend, np.ndarray) else estimates.mean if trend else None
        prior = None
        if moderate and not is_mixed:
            prior = fit_prior(variances, df, along, robust, estimator)
        moderation = Moderation.of(variances, df, prior)
    fit = LinearFit(
        title="Linear model",
        design=design,
        genes=observations.data.genes,
        coordinates=estimates.coordinates,
        coverage=coverage,
        variances=variances,
        residual_df=df,
        estimates=estimates,
        covariances=covariances,
        moderation=moderation,
        noise=noise,
        notes=notes + _notes(design, noise),
        unit=LOG2_FOLD_CHANGE if observations.data.record.is_log2 else None,
    )
    return fit_mixed(fit, along, robust, moderate) if is_mixed else fit
