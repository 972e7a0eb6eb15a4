"""The empirical-Bayes t test of two groups."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.threads import single_threaded_blas
from modstat.errors import check_flags
from modstat.groups.grouping import NO_VARIANCE, OK, TOO_FEW, Layout, two_groups
from modstat.groups.moments import Moments
from modstat.models.checked import LinearMethod, PooledTest, checked_comparison
from modstat.models.fit import Options
from modstat.models.influence import Influence
from modstat.models.moderated import Moderation
from modstat.numerics.priors.fit import fit_prior
from modstat.results.result import Result


def _summarise(block: Floats, layout: Layout) -> tuple[Any, ...]:
    moments = Moments.of(block, layout)
    unscaled = (1 / moments.counts).sum(axis=0)
    fitted = moments.difference, unscaled, moments.pooled_variance, moments.residual_df
    return *fitted, moments.mean, moments.problems()


def _of_residuals(summarise: Callable[..., Any], layout: Layout, block: Floats, df: Floats) -> Any:
    moments = Moments.of(block, layout)
    residuals = block - moments.origin[:, None]
    residuals -= moments.offsets.T.take(layout.codes, axis=1)
    return summarise(residuals[:, layout.codes >= 0], None, df)


def _read(
    data: Dataset, layout: Layout, summarise: Callable[..., Any], genes: Ints | None, df: Floats
) -> Any:
    return map_blocks(partial(_of_residuals, summarise, layout), data.view(genes), df)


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
    method: LinearMethod = "auto",
    equal_var: bool | None = None,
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
    method
        ``"limma"`` always gives limma's test. With groups of unequal size, ``"auto"`` first checks
        that it holds. If the smaller group is noisier, or outliers weigh too much, it gives a test
        that allows for that, and the summary says so.
    equal_var
        `False` gives each group its own variance, with a prior on their ratio. `True` always pools.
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
    options = Options(threshold, alternative, method, equal_var).checked(get_args(LinearMethod))
    check_flags(trend=trend, robust=robust)
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_replicates()
    effect, unscaled, variances, df, mean, problems = grouping.map(
        partial(_summarise, layout=grouping.layout)
    )
    prior = fit_prior(variances, df, mean if trend else None, robust)
    moderation = Moderation.of(variances, df, prior)
    # Without a prior to lean on, a gene needs a variance of its own.
    if (bare := (problems == OK) & ~(moderation.variances > 0)).any():
        problems[bare] = np.where(df[bare] > 0, NO_VARIANCE, TOO_FEW)
    test = PooledTest(
        name=grouping.direction(),
        mean=mean,
        status=grouping.status(problems),
        effects=effect[:, None],
        unscaled_variances=unscaled,
        variances=variances,
        residual_df=df,
        moderation=moderation,
        read=partial(_read, grouping.data, grouping.layout),
    )
    used = grouping.factor.take(np.flatnonzero(grouping.factor.codes >= 0))
    roots = np.sqrt(used.sizes)
    influence = Influence.of(np.diag(1 / roots)[used.codes], np.array([[-1], [1]]) / roots[:, None])
    with np.errstate(all="ignore"), single_threaded_blas:
        comparison = checked_comparison(test, influence, options, used)
    title = comparison.test or test.title(options)
    return grouping.result(title, comparison, prior=prior, variances=variances, residual_df=df)
