"""t tests of means."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from modstat.arrays import Alternative, Floats, Ints
from modstat.data.blocks import map_genes
from modstat.data.labels import Factor
from modstat.data.matrix import as_block
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import check_choice
from modstat.groups.grouping import (
    Differences,
    Differencing,
    Grouping,
    against_value,
    two_groups,
    within_pairs,
)
from modstat.groups.summaries import NO_MAD, OK, Layout, Moments
from modstat.history import recorded
from modstat.kernels.groups import median_and_mad
from modstat.models.shape_tests import shape_t_comparison
from modstat.numerics import tails
from modstat.numerics.priors.shape import GroupSquares, ShapePosterior, ShapePrior
from modstat.numerics.rank_nulls import FEWEST_SAMPLES, MAD_TO_SD, median_and_mad_laws
from modstat.numerics.rounding import is_rounding_noise
from modstat.numerics.tails import ALTERNATIVES, satterthwaite_df, t_p_value
from modstat.results.comparison import Comparison
from modstat.results.result import Result


class _MeanAndError(NamedTuple):
    effect: Floats
    se: Floats
    df: Floats
    mean: Floats
    problems: Ints


def _welch(moments: Moments) -> _MeanAndError:
    errors = moments.variances / moments.counts
    df = satterthwaite_df(errors, moments.counts - 1)
    problems = moments.problems(moments.counts.min(axis=0) < 2, moments.within_squares == 0)
    return _MeanAndError(
        moments.difference, np.sqrt(errors.sum(axis=0)), df, moments.mean, problems
    )


def _pooled(moments: Moments) -> _MeanAndError:
    se = np.sqrt(moments.pooled_variance * (1 / moments.counts).sum(axis=0))
    problems = moments.pooled_problems()
    return _MeanAndError(moments.difference, se, moments.residual_df, moments.mean, problems)


def _mean_difference(
    differences_of: Callable[[Floats, Moments], Differences],
    value: float,
    block: Floats,
    moments: Moments,
) -> _MeanAndError:
    differences = differences_of(block, moments)
    moments = differences.moments
    se = np.sqrt(moments.pooled_variance / moments.total)
    problems = differences.problems_for_t()
    # In this order, a large mean near the value keeps its digits.
    effect = (moments.origin - value) + moments.mean_offset
    return _MeanAndError(effect, se, moments.residual_df, differences.mean, problems)


def _tested(
    estimate: Callable[..., _MeanAndError], alternative: str, *given: Any
) -> tuple[Any, ...]:
    found = estimate(*given)
    t = found.effect / found.se
    return *found, t, t_p_value(t, found.df, alternative)


def _comparison(
    name: str, grouping: Grouping, groups: Factor, found: tuple[Any, ...], alternative: str
) -> Comparison:
    effect, se, df, mean, problems, t, p_value = found
    return Comparison.of_t(
        name=name,
        status=grouping.status(problems, groups),
        mean=mean,
        effect=effect,
        se=se,
        statistic=t,
        df=df,
        p_value=p_value,
        alternative=alternative,
    )


def _two_group_test(
    method: str, grouping: Grouping, estimate: Callable[[Moments], _MeanAndError], alternative: str
) -> Result:
    check_choice("alternative", alternative, ALTERNATIVES)
    parts = [
        _comparison(groups.direction(), grouping, groups, found, alternative)
        for groups, found in grouping.run(partial(_tested, estimate, alternative))
    ]
    return grouping.result(method, parts, alternative)


def _difference_test(method: str, differencing: Differencing, alternative: str) -> Result:
    check_choice("alternative", alternative, ALTERNATIVES)
    grouping = differencing.grouping
    estimate = partial(_mean_difference, differencing.of, differencing.value)
    found = grouping.map(partial(_tested, estimate, alternative))
    part = _comparison(differencing.name, grouping, grouping.factor, found, alternative)
    return grouping.result(method, [part], alternative)


@recorded("result")
def welch_t(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: Alternative = "two-sided",
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """Welch's t test of two groups, which need not have equal variances.

    t = (x̄₁ − x̄₀)/√(v₁ + v₀) with v = s²/n, on (v₁ + v₀)²/Σ v²/(n − 1) degrees of freedom. Each
    gene uses its observed samples. With under about 10 samples in a group its smallest p-values
    are unreliable: use `moderated_t`, which also allows for unequal variances.

    Parameters
    ----------
    data
        An array or DataFrame (genes × samples), a `Dataset` or an AnnData.
    groups
        Each sample's group: a sequence, a Series indexed by sample id, or the name of a
        sample-sheet column.
    level, reference
        The effect is `level` minus `reference`. With two groups the reference defaults to the
        first category, or else to the first label sorted without regard to case.
        ``reference="rest"`` is all other samples; without `level`, each group in turn is compared
        with the rest.
    alternative
        ``"two-sided"``; ``"greater"`` or ``"less"`` asks whether `level` lies above or below.
    samples
        A sample sheet, for data that has none.
    layer
        The layer of an AnnData to use in place of ``X``.
    missing_samples
        ``"drop"`` leaves out samples without a label, which are otherwise an error.
    check_scale
        Refuse values that are plainly not logged, such as raw counts.

    References
    ----------
    Welch (1947), Biometrika 34:28.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group", "AML", "ALL")
    >>> result.table.loc["X95735_at", ["effect", "statistic", "df"]].astype(float).round(2).tolist()
    [1.88, 10.58, 33.93]
    """
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_samples(2, "Welch's test", "ms.moderated_t or ms.student_t")
    return _two_group_test("Welch t", grouping, _welch, alternative)


@recorded("result")
def student_t(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: Alternative = "two-sided",
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """Student's t test of two groups with a common variance. Arguments are as for `welch_t`.

    t = (x̄₁ − x̄₀)/(s √(1/n₁ + 1/n₀)), with s² pooled on n₁ + n₀ − 2 degrees of freedom.

    References
    ----------
    Student (1908), Biometrika 6:1.

    Examples
    --------
    >>> ms.student_t(ms.datasets.golub(), "group").top(1)["statistic"].round(2).to_dict()
    {'M27891_at': 10.26}
    """
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_replicates()
    return _two_group_test("Student t", grouping, _pooled, alternative)


@recorded("result")
def paired_t(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    pairs: Labels | None = None,
    alternative: Alternative = "two-sided",
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """The paired t test: `one_sample_t` of each pair's level minus its reference.

    Parameters
    ----------
    pairs
        Each sample's pair, given like `groups`; the samples may come in any order. Each gene
        uses the pairs in which it has both values. A pair that lacks a sample is an error,
        unless ``missing_samples="drop"``. Other arguments are as for `welch_t`.

    References
    ----------
    Student (1908), Biometrika 6:1.

    Examples
    --------
    >>> values = [[5.0, 6.0, 7.0, 9.0, 3.0, 6.0]]
    >>> result = ms.paired_t(values, ["pre", "post"] * 3, "post", pairs=[1, 1, 2, 2, 3, 3])
    >>> result.table[["effect", "df"]].to_numpy()
    array([[2., 2.]])
    """
    paired = within_pairs(
        data, groups, level, reference, pairs, samples, layer, missing_samples, check_scale
    )
    return _difference_test("Paired t", paired, alternative)


@recorded("result")
def one_sample_t(
    data: Data,
    mu: float = 0.0,
    *,
    alternative: Alternative = "two-sided",
    layer: str | None = None,
    check_scale: bool = True,
) -> Result:
    """Test whether each gene's mean is `mu`, as for log ratios.

    t = (x̄ − μ)/(s/√n), on n − 1 degrees of freedom. Other arguments are as for `welch_t`.

    References
    ----------
    Student (1908), Biometrika 6:1.

    Examples
    --------
    >>> ms.one_sample_t([[1.0, 2.0, 3.0]]).table["p_value"].round(4).tolist()
    [0.0742]
    """
    return _difference_test(
        "One-sample t", against_value(data, mu, layer, check_scale), alternative
    )


# The t test on medians and median absolute deviations.


def _summarise(block: Floats, moments: Moments, layout: Layout) -> tuple[Any, ...]:
    counts = moments.counts
    medians, mads = np.empty((2, 2, len(block)))
    for group, members in enumerate(layout.members):
        ordered = block.take(members, axis=1)
        ordered.sort(axis=1)
        median_and_mad(as_block(ordered), counts[group], medians[group], mads[group])
    mads *= MAD_TO_SD
    mads[is_rounding_noise(np.square(mads), medians)] = 0
    problems = moments.problems(counts.min(axis=0) < FEWEST_SAMPLES)
    problems[(problems == OK) & ~mads.any(axis=0)] = NO_MAD
    return medians[1] - medians[0], np.square(mads), counts, moments.mean, problems


def _posterior(prior: ShapePrior, squares: Floats, df: Floats) -> ShapePosterior:
    return prior.posterior(GroupSquares(squares, df).profile(prior.grid))


@recorded("result")
def robust_t(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: Alternative = "two-sided",
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """Welch's test with medians for means and MADs for standard deviations, to resist outliers.

    The statistic is (m₁ − m₀)/√(MAD₁²/n₁ + MAD₀²/n₀), with each MAD scaled by 1.4826. It does
    not follow Student's t. The p-value and interval come from the laws of the median and the MAD
    of normal data, with a prior on the ratio of the groups' variances that is fitted to all genes.
    ``df`` is what the two MADs are worth. Groups need 3 samples each.
    Arguments are as for `welch_t`.

    References
    ----------
    Rousseeuw and Croux (1993), JASA 88:1273, for the efficiency of the MAD.

    Examples
    --------
    >>> values = [[5.0, 5.2, 4.9, 5.1, 12.0, 7.0, 7.2, 6.9, 7.1, 6.8]]
    >>> groups = list("aaaaabbbbb")
    >>> [test(values, groups).table["p_value"].item() < 0.01 for test in (ms.welch_t, ms.robust_t)]
    [False, True]
    """
    check_choice("alternative", alternative, tails.ALTERNATIVES)
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_one_comparison("robust_t")
    grouping.require_samples(FEWEST_SAMPLES, "The median/MAD test", "ms.moderated_t")
    effect, squared_mads, counts, mean, problems = grouping.map(
        partial(_summarise, layout=grouping.layout), sorts=True
    )
    with np.errstate(all="ignore"), single_threaded_blas:
        se = np.sqrt((squared_mads / counts).sum(axis=0))
        median_variances, df, scales = median_and_mad_laws(counts)
        squares = GroupSquares((scales * squared_mads).T, df.T)
        prior = squares.ratio_prior()
        grid, posterior = prior.grid, map_genes(partial(_posterior, prior), squares.squares, df.T)
        comparison = shape_t_comparison(
            grouping.factor.direction(),
            effect[:, None],
            median_variances.T @ np.array([np.exp(grid), np.ones_like(grid)]),
            posterior,
            mean=mean,
            status=grouping.status(problems, grouping.factor),
            alternative=alternative,
        )
        comparison = replace(comparison, effect=effect, se=se, statistic=effect / se)
    return grouping.result("Median/MAD t", [comparison], alternative)
