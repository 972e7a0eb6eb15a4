"""The rank test of several groups."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.errors import check_flags
from modstat.groups.grouping import OK, Layout, all_groups
from modstat.groups.moments import Moments
from modstat.groups.rank_sums import rank_sums
from modstat.history import recorded
from modstat.numerics.patterns import patterns
from modstat.numerics.rank_nulls import KRUSKAL_MAX_SAMPLES, is_kruskal_small, kruskal_null
from modstat.numerics.tails import chi2_log_p_value, chi2_p_value
from modstat.results.comparison import Comparison
from modstat.results.result import Result


def _test(block: Floats, layout: Layout, exact: bool) -> tuple[Any, ...]:
    moments = Moments.of(block, layout)
    counts, total, problems = moments.counts, moments.total, moments.problems()
    sums, ties = rank_sums(block, layout.codes, counts)
    between = (np.square(sums - counts * (total + 1) / 2) / counts).sum(axis=0)
    h = 12 * between / (total * (total + 1) - ties / (total - 1))
    p_value = np.full(len(h), np.nan)
    may_be_exact = (ties == 0) & (total <= KRUSKAL_MAX_SAMPLES) & (problems == OK) & bool(exact)
    for sizes, genes in patterns(counts, may_be_exact):
        if is_kruskal_small(sizes):
            values, at_least = kruskal_null(tuple(sorted(sizes)))
            p_value[genes] = at_least[np.searchsorted(values, h[genes] - 1e-8)]
    rest = np.isnan(p_value)
    p_value[rest] = chi2_p_value(h[rest], layout.n_groups - 1.0)
    return h, p_value, moments.mean, problems


def _log_p_value(p_value: Floats, h: Floats, df: float) -> Floats:
    # No exact p-value is this small.
    return np.where(p_value < 1e-100, chi2_log_p_value(h, df), np.log(p_value))


@recorded("result")
def kruskal(
    data: Any,
    groups: Any,
    *,
    exact: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
    check_scale: bool = True,
) -> Result:
    """The Kruskal–Wallis test: do any of k groups tend to have larger values?

    H = 12 Σ nᵢ(R̄ᵢ − R̄)²/(n(n + 1)) on the mean ranks R̄, over the correction for ties
    1 − Σ(t³ − t)/(n³ − n).

    Parameters
    ----------
    exact
        A gene without ties gets an exact p-value if it has at most 30 values and a million ways
        to label them, as in three groups of 5. Others, and all genes if `False`, are referred to
        χ² on k − 1 degrees of freedom. Other arguments are as for `welch_t`.

    References
    ----------
    Kruskal and Wallis (1952), JASA 47:583.

    Examples
    --------
    >>> result = ms.kruskal([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]], list("aabbcc"))
    >>> result.table[["statistic", "p_value"]].round(3).to_numpy()
    array([[4.571, 0.067]])
    """
    check_flags(exact=exact)
    grouping = all_groups(data, groups, samples, layer, missing_samples, check_scale)
    grouping.require_replicates()
    test = partial(_test, layout=grouping.layout, exact=exact)
    h, p_value, mean, problems = grouping.map(test)
    df = grouping.layout.n_groups - 1.0
    comparison = Comparison(
        name=grouping.factor.name,
        status=grouping.status(problems),
        mean=mean,
        kind="chi-square",
        statistic=h,
        df=df,
        p_value=p_value,
        log_p_value=partial(_log_p_value, p_value, h, df),
    )
    return grouping.result("Kruskal–Wallis", comparison)
