"""The empirical-Bayes t test of two groups."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.errors import check_flags
from modstat.groups.grouping import NO_VARIANCE, OK, TOO_FEW, Layout, two_groups
from modstat.groups.moments import Moments
from modstat.models.moderated import Moderation, check_test_options, t_comparison, t_name
from modstat.numerics.priors.fit import fit_prior
from modstat.results.result import Result


def _summarise(block: Floats, layout: Layout) -> tuple[Any, ...]:
    moments = Moments.of(block, layout)
    unscaled_se = np.sqrt((1 / moments.counts).sum(axis=0))
    fitted = moments.difference, unscaled_se, moments.pooled_variance, moments.residual_df
    return *fitted, moments.mean, moments.problems()


def moderated_t(
    data: Any,
    groups: Any,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: str = "two-sided",
    trend: bool = False,
    robust: bool = False,
    threshold: float = 0.0,
    check_scale: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
) -> Result:
    """limma's moderated t test of two groups, which borrows variance information across genes.

    Each gene's pooled variance s² on d degrees of freedom becomes s̃² = (d₀s₀² + d s²)/(d₀ + d),
    with d₀ and s₀² fitted to all genes (``result.prior``). Then t = (x̄₁ − x̄₀)/(s̃ √(1/n₁ + 1/n₀))
    on d₀ + d degrees of freedom. Only the two groups' samples are used; `lm` pools over more.

    Parameters
    ----------
    trend
        Let s₀² depend on mean expression.
    robust
        Keep outlying variances from lowering d₀, and shrink those genes less.
    threshold
        Test whether the effect exceeds this size, not 0 (TREAT).
    check_scale
        Refuse values that are plainly unlogged. Other arguments are as for `welch_t`.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3.

    Examples
    --------
    >>> ms.moderated_t(ms.datasets.golub(), "group").prior
    Prior(df=5.802, variance=0.2017)
    """
    check_test_options(alternative, threshold)
    check_flags(trend=trend, robust=robust)
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_replicates()
    effect, unscaled_se, variances, df, mean, problems = grouping.map(
        partial(_summarise, layout=grouping.layout)
    )
    prior = fit_prior(variances, df, mean if trend else None, robust)
    moderation = Moderation.of(variances, df, prior)
    # Without a prior to lean on, a gene needs a variance of its own.
    if (bare := (problems == OK) & ~(moderation.variances > 0)).any():
        problems[bare] = np.where(df[bare] > 0, NO_VARIANCE, TOO_FEW)
    comparison = t_comparison(
        grouping.direction(),
        effect,
        unscaled_se,
        moderation,
        mean=mean,
        status=grouping.status(problems),
        alternative=alternative,
        threshold=threshold,
    )
    method = t_name("Moderated", threshold)
    return grouping.result(
        method, comparison, alternative, prior=prior, variances=variances, residual_df=df
    )
