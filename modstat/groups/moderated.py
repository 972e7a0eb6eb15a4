"""The empirical-Bayes t test of two groups, and its shrinking of variances on its own."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from modstat.arrays import Alternative, Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import gene_numbers
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Data, Labels, MissingSamples, Numbers, Sheet
from modstat.errors import ModstatError, check_choice, check_flags, listing
from modstat.groups.grouping import two_groups
from modstat.groups.summaries import NO_VARIANCE, OK, TOO_FEW, Layout, Moments
from modstat.history import recorded
from modstat.linear.directions import plain_directions
from modstat.models.checked import LinearMethod, PooledTest, checked_comparison
from modstat.models.fit import Options
from modstat.models.influence import Influence
from modstat.models.moderated import Moderation, shared_df
from modstat.numerics.priors.estimators import ESTIMATORS, fit_prior
from modstat.numerics.priors.variance import Prior
from modstat.results.result import Result


def _summarise(moments: Moments) -> tuple[Any, ...]:
    unscaled = (1 / moments.counts).sum(axis=0)
    fitted = moments.difference, unscaled, moments.pooled_variance, moments.residual_df
    return *fitted, moments.mean, moments.problems()


def _residuals(layout: Layout, block: Floats) -> Floats:
    moments = Moments.of(block, layout)
    residuals = block - moments.origin[:, None]
    residuals -= moments.offsets.T.take(layout.codes, axis=1)
    return residuals[:, layout.codes >= 0]


def _of_residuals(summarise: Callable[..., Any], layout: Layout, block: Floats, df: Floats) -> Any:
    return summarise(_residuals(layout, block), None, df)


def _read(
    data: Dataset, layout: Layout, summarise: Callable[..., Any], genes: Ints | None, df: Floats
) -> Any:
    return map_blocks(partial(_of_residuals, summarise, layout), data.view(genes), df)


def _directions(
    data: Dataset, layout: Layout, design: tuple[Floats, Floats], _: str, genes: Ints
) -> Floats:
    residuals = map_blocks(partial(_residuals, layout), data.view(genes))
    return plain_directions(*design, residuals)


@recorded("result")
def moderated_t(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: Alternative = "two-sided",
    trend: bool = False,
    robust: bool = False,
    threshold: float = 0.0,
    method: LinearMethod = "calibrated",
    equal_var: bool | None = None,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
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
        ``"limma"`` always gives limma's test. With groups of unequal size, the default first
        checks that it holds. If the smaller group is noisier, or outliers weigh too much, it gives
        a test that allows for that, and the summary says so.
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
    grouping.require_one_comparison("moderated_t")
    ((factor, (effect, unscaled, variances, df, mean, problems)),) = grouping.run(_summarise)
    prior = fit_prior(variances, df, mean if trend else None, robust)
    moderation = Moderation.of(variances, shared_df(df), prior)
    # Without a prior to lean on, a gene needs a variance of its own.
    if (bare := (problems == OK) & ~(moderation.variances > 0)).any():
        problems[bare] = np.where(df[bare] > 0, NO_VARIANCE, TOO_FEW)
    test = PooledTest(
        name=factor.direction(),
        mean=mean,
        status=grouping.status(problems, factor),
        effects=effect[:, None],
        unscaled_variances=unscaled,
        variances=variances,
        residual_df=df,
        moderation=moderation,
        read=partial(_read, grouping.data, grouping.layout),
    )
    used = factor.take(np.flatnonzero(factor.codes >= 0))
    roots = np.sqrt(used.sizes)
    design = np.diag(1 / roots)[used.codes], np.array([[-1], [1]]) / roots[:, None]
    influence = Influence.of(*design)
    with np.errstate(all="ignore"), single_threaded_blas:
        comparison = checked_comparison(test, influence, options, used)
    title = comparison.test or test.title(options)
    return grouping.result(
        title,
        [comparison],
        prior=prior,
        variances=variances,
        residual_df=df,
        directions=partial(_directions, grouping.data, grouping.layout, design),
    )


class Squeezed(NamedTuple):
    """The posterior variances (a Series if given one), and the prior that they rest on."""

    posterior: "Floats | pd.Series"
    prior: Prior


def squeeze_var(
    s2: Numbers,
    df: Numbers | float,
    *,
    covariate: Numbers | None = None,
    robust: bool = False,
    estimator: Literal["auto", "moments", "likelihood"] = "auto",
) -> Squeezed:
    """Shrink each gene's variance towards a prior fitted to all of them.

    True variances are taken to follow a scaled inverse χ² law with d₀ degrees of freedom and
    scale s₀², so the posterior variance is (d₀s₀² + d s²)/(d₀ + d). Variances that are 0 or
    missing, or have no degrees of freedom, stay out of the fit.

    Parameters
    ----------
    s2, df
        Each gene's sample variance, and its degrees of freedom (one number, or one per gene).
    covariate
        One number per gene, such as mean expression, along which s₀² may follow a trend.
    robust
        Keep outlying variances from lowering d₀, and shrink those genes less.
    estimator
        ``"moments"`` or ``"likelihood"``. ``"auto"`` takes the likelihood if `df` varies.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3. Phipson et al.
    (2016), Annals of Applied Statistics 10:946.

    Examples
    --------
    >>> posterior, prior = ms.squeeze_var([0.02, 0.3, 0.5, 1.1, 6.0], df=4)
    >>> prior
    Prior(df=1.188, variance=0.2109)
    """
    check_choice("estimator", estimator, ESTIMATORS)
    check_flags(robust=robust)
    if np.asarray(s2).ndim != 1:
        raise ModstatError("s2 must be a vector with one variance per gene.")
    genes = Dataset(pd.DataFrame(index=pd.Series(s2).index))
    variances = gene_numbers(genes, s2, "s2")
    df = gene_numbers(genes, np.full(len(variances), df) if np.isscalar(df) else df, "df")
    for name, values in (("s2", variances), ("df", df)):
        if (values < 0).any():
            raise ModstatError(
                f"{name} is negative for the genes {listing(genes.genes.index[values < 0])}. "
                "Pass variances, not their logarithms, and NaN where one is unknown."
            )
    along = None if covariate is None else gene_numbers(genes, covariate, "covariate")
    prior = fit_prior(variances, df, along, robust, estimator)
    posterior = np.where(np.isnan(df), np.nan, prior.posterior(variances, df))
    if isinstance(s2, pd.Series):
        return Squeezed(pd.Series(posterior, s2.index, name=s2.name), prior)
    return Squeezed(posterior, prior)
