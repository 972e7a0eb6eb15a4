"""From observations to a linear fit: the steps that `lm` and `voom` share."""

from numbers import Real
from typing import Any

import numpy as np

from modstat.arrays import Floats
from modstat.data.threads import single_threaded_blas
from modstat.design.design import Design
from modstat.errors import ModstatError, check_choice, check_flags
from modstat.linear.correlation import consensus_correlation
from modstat.linear.least_squares import least_squares
from modstat.linear.linear_fit import LinearFit
from modstat.linear.noise import Noise, Subjects
from modstat.linear.sample_weights import estimate_sample_weights
from modstat.models.moderated import Moderation
from modstat.models.observations import Observations
from modstat.numerics.priors.fit import ESTIMATORS, fit_prior


def _checked_correlation(correlation: Any, subjects: Subjects | None) -> float:
    if subjects is None:
        raise ModstatError(
            "correlation= is that within subjects. Add (1 | subject) to the formula."
        )
    lowest = -1 / max(subjects.largest - 1, 1)
    if not isinstance(correlation, Real) or not lowest < float(correlation) < 1:
        raise ModstatError(
            f"correlation={correlation!r} must lie between {lowest:.3g} and 1, for subjects of "
            f"{subjects.largest} samples. Leave it out to have it estimated."
        )
    return float(correlation)


def estimate_noise(
    observations: Observations,
    design: Design,
    given_weights: Floats | None = None,
    sample_weights: bool = False,
    correlation: float | None = None,
) -> Noise:
    """Estimate sample weights if asked, then the correlation of `(1 | subject)` unless given."""
    if not isinstance(sample_weights, bool | np.bool_):
        raise ModstatError(
            "sample_weights is True, to estimate them, or False. Pass known weights as weights=."
        )
    weights = np.ones(len(design.samples)) if given_weights is None else given_weights
    subjects = Subjects.of(design.blocks) if design.blocks else None
    if correlation is not None:
        correlation = _checked_correlation(correlation, subjects)
    with single_threaded_blas:
        if sample_weights:
            weights = weights * estimate_sample_weights(observations, design, weights)
        if subjects and correlation is None:
            correlation = consensus_correlation(observations, design, weights, subjects)
    return Noise(weights, subjects, correlation or 0.0)


def _notes(design: Design, noise: Noise) -> tuple[str, ...]:
    notes = []
    if design.blocks:
        notes.append(f"Correlation within {design.blocks.name}: {noise.correlation:.3f}")
    if np.ptp(weights := noise.sample_weights):
        notes.append(f"Sample weights from {weights.min():.3g} to {weights.max():.3g}")
    return tuple(notes)


def fit_linear(
    observations: Observations,
    design: Design,
    noise: Noise,
    *,
    trend: bool | Floats = False,
    robust: bool = False,
    moderate: bool = True,
    estimator: str = "auto",
    title: str = "Linear model",
    kind: type[LinearFit] = LinearFit,
    **fields: Any,
) -> LinearFit:
    """Fit every gene, then the prior. `fields` are those that a subclass `kind` adds."""
    check_choice("estimator", estimator, ESTIMATORS)
    check_flags(robust=robust, moderate=moderate)
    if not moderate and (robust or trend is not False):
        raise ModstatError("trend and robust shape the prior, so they need moderate=True.")
    with single_threaded_blas, np.errstate(all="ignore"):
        estimates, covariances, coverage = least_squares(observations, design, noise)
        variances = estimates.rss / estimates.df
        df = estimates.df if np.ptp(estimates.df) else float(estimates.df[0])
        prior = None
        if moderate:
            along = trend if isinstance(trend, np.ndarray) else estimates.mean if trend else None
            prior = fit_prior(variances, df, along, robust, estimator)
        moderation = Moderation.of(variances, df, prior)
    return kind(
        title=title,
        design=design,
        genes=observations.data.genes,
        coordinates=estimates.coordinates,
        coverage=coverage,
        prior=prior,
        variances=variances,
        residual_df=df,
        estimates=estimates,
        covariances=covariances,
        moderation=moderation,
        noise=noise,
        notes=_notes(design, noise),
        **fields,
    )
