"""The t test on medians and median absolute deviations."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Alternative, Floats
from modstat.data.matrix import as_block
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import check_choice
from modstat.groups.grouping import status_of, two_groups
from modstat.groups.summaries import NO_MAD, OK, Layout, Moments
from modstat.history import recorded
from modstat.kernels.groups import median_and_mad
from modstat.models.shape_tests import shape_t_comparison
from modstat.numerics import median_null, tails
from modstat.numerics.priors.ratio import GroupSquares
from modstat.numerics.rounding import is_rounding_noise
from modstat.results.result import Result


def _summarise(block: Floats, layout: Layout) -> tuple[Any, ...]:
    moments = Moments.of(block, layout)
    counts = moments.counts
    medians, mads = np.empty((2, 2, len(block)))
    for group, members in enumerate(layout.members):
        ordered = block.take(members, axis=1)
        ordered.sort(axis=1)
        median_and_mad(as_block(ordered), counts[group], medians[group], mads[group])
    mads *= median_null.MAD_TO_SD
    mads[is_rounding_noise(np.square(mads), medians)] = 0
    problems = moments.problems(counts.min(axis=0) < median_null.FEWEST_SAMPLES)
    problems[(problems == OK) & ~mads.any(axis=0)] = NO_MAD
    return medians[1] - medians[0], np.square(mads), counts, moments.mean, problems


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
    grouping.require_samples(median_null.FEWEST_SAMPLES, "The median/MAD test", "ms.moderated_t")
    effect, squared_mads, counts, mean, problems = grouping.map(
        partial(_summarise, layout=grouping.layout)
    )
    with np.errstate(all="ignore"):
        se = np.sqrt((squared_mads / counts).sum(axis=0))
        median_variances, df, scales = median_null.median_and_mad_laws(counts)
        squares = GroupSquares((scales * squared_mads).T, df.T)
        grid, profile = squares.profile()
        posterior = squares.ratio_prior(grid).posterior(profile)
        comparison = shape_t_comparison(
            grouping.factor.direction(),
            effect[:, None],
            median_variances.T @ np.array([np.exp(grid), np.ones_like(grid)]),
            posterior,
            mean=mean,
            status=status_of(problems, grouping.factor),
            alternative=alternative,
        )
        comparison = replace(comparison, effect=effect, se=se, statistic=effect / se)
    return grouping.result("Median/MAD t", [comparison], alternative)
