"""F tests of several means, and of two variances."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Alternative, Floats, Ints
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import check_choice, check_flags
from modstat.groups.grouping import all_groups, two_groups
from modstat.groups.summaries import Moments
from modstat.history import recorded
from modstat.numerics.tails import (
    ALTERNATIVES,
    f_log_p_value,
    f_p_value,
    f_upper_quantile,
    sides,
)
from modstat.results.comparison import Comparison
from modstat.results.result import Result


def _separate_variance_problems(moments: Moments) -> Ints:
    return moments.problems(moments.counts.min(axis=0) < 2, moments.squares.min(axis=0) == 0)


def _pooled_f(moments: Moments) -> tuple[Floats, Floats, Ints]:
    f = moments.between_squares / (len(moments.counts) - 1) / moments.pooled_variance
    return f, moments.residual_df, moments.pooled_problems()


def _welch_f(moments: Moments) -> tuple[Floats, Floats, Ints]:
    k = len(moments.counts)
    weights = moments.counts / moments.variances
    shares = weights / weights.sum(axis=0)
    centre = (shares * moments.offsets).sum(axis=0)
    between = (weights * np.square(moments.offsets - centre)).sum(axis=0) / (k - 1)
    spread = (np.square(1 - shares) / (moments.counts - 1)).sum(axis=0) / (k * k - 1)
    f = between / (1 + 2 * (k - 2) * spread)
    return f, 1 / (3 * spread), _separate_variance_problems(moments)


@recorded("result")
def oneway_f(
    data: Data,
    groups: Labels,
    *,
    equal_var: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """One-way analysis of variance: do any of k groups differ in their means?

    F = [Σ nᵢ(x̄ᵢ − x̄)²/(k − 1)]/s², with s² pooled on n − k degrees of freedom.

    Parameters
    ----------
    equal_var
        `False` gives Welch's version, which weights each group by nᵢ/sᵢ². Other arguments are as
        for `welch_t`.

    References
    ----------
    Welch (1951), Biometrika 38:330.

    Examples
    --------
    >>> result = ms.oneway_f([[1.0, 2.0, 4.0, 5.0, 7.0, 8.0]], list("aabbcc"))
    >>> result.table[["statistic", "df_numerator", "df"]].to_numpy()
    array([[36.,  2.,  3.]])
    """
    check_flags(equal_var=equal_var)
    grouping = all_groups(data, groups, samples, layer, missing_samples, check_scale)
    if equal_var:
        grouping.require_replicates()
    else:
        grouping.require_samples(2, "Welch's test", "equal_var=True, or ms.lm")
    df_numerator = grouping.layout.n_groups - 1.0

    def test(moments: Moments) -> tuple[Any, ...]:
        f, df, problems = (_pooled_f if equal_var else _welch_f)(moments)
        return f, df, problems, moments.mean, f_p_value(f, df_numerator, df)

    ((factor, (f, df, problems, mean, p_value)),) = grouping.run(test)
    comparison = Comparison.of_f(
        name=factor.name,
        status=grouping.status(problems, factor),
        mean=mean,
        statistic=f,
        df=df,
        df_numerator=df_numerator,
        p_value=p_value,
    )
    return grouping.result("One-way F" if equal_var else "Welch's one-way F", [comparison])


def _ratio_log_p(ratio: Floats, df: Floats, reference_df: Floats, alternative: str) -> Floats:
    if alternative == "two-sided":
        # Only the smaller tail is needed, and the approximate median all but settles which.
        above = ratio > ((1 - 2 / (9 * df)) / (1 - 2 / (9 * reference_df))) ** 3
    else:
        above = np.full(len(ratio), alternative == "greater")
    log_p = f_log_p_value(
        np.where(above, ratio, 1 / ratio),
        np.where(above, df, reference_df),
        np.where(above, reference_df, df),
    )
    if alternative == "two-sided":
        return np.log(2) + np.minimum(log_p, np.log(-np.expm1(log_p)))
    return log_p


def _ratio_interval(
    ratio: Floats, df: Floats, reference_df: Floats, alternative: str, level: float
) -> tuple[Floats, Floats]:
    tail = (1 - level) / sides(alternative)
    distinct, position = np.unique(df + 1j * reference_df, return_inverse=True)
    low = ratio / f_upper_quantile(tail, distinct.real, distinct.imag)[position]
    high = ratio * f_upper_quantile(tail, distinct.imag, distinct.real)[position]
    return (
        np.zeros_like(low) if alternative == "less" else low,
        np.full_like(high, np.inf) if alternative == "greater" else high,
    )


@recorded("result")
def variance_f(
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
    """The F test of two variances, for normal data. Arguments are as for `welch_t`.

    The statistic is s₁²/s₀², level over reference, on n₁ − 1 and n₀ − 1 degrees of freedom.
    ``.interval()`` bounds that ratio. Heavy tails make this test reject too often.

    References
    ----------
    Snedecor and Cochran (1989), Statistical Methods, 8th edition.

    Examples
    --------
    >>> result = ms.variance_f([[1.0, 2.0, 3.0, 2.0, 4.0, 6.0]], list("aaabbb"))
    >>> result.table["statistic"].tolist(), result.interval().round(2).to_numpy().tolist()
    ([4.0], [[0.1, 156.0]])
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_samples(2, "A test of variances", "more replicates")

    def test(moments: Moments) -> tuple[Any, ...]:
        variances, (reference_df, df) = moments.variances, moments.counts - 1
        ratio = variances[1] / variances[0]
        p_value = np.exp(_ratio_log_p(ratio, df, reference_df, alternative))
        return ratio, df, reference_df, p_value, moments.mean, _separate_variance_problems(moments)

    parts = [
        Comparison(
            name=factor.direction("/"),
            status=grouping.status(problems, factor),
            mean=mean,
            kind="F",
            statistic=ratio,
            df=reference_df,
            extra={"df_numerator": df},
            p_value=p_value,
            log_p_value=partial(_ratio_log_p, ratio, df, reference_df, alternative),
            interval=partial(_ratio_interval, ratio, df, reference_df, alternative),
        )
        for factor, (ratio, df, reference_df, p_value, mean, problems) in grouping.run(test)
    ]
    return grouping.result("Variance F", parts, alternative)
