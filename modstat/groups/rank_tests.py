"""Rank tests: Mann–Whitney, signed ranks and Kruskal–Wallis."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from modstat.arrays import Alternative, Floats, Mask
from modstat.data.sparse_genes import Entries
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import ModstatError, check_choice, check_flags
from modstat.groups.grouping import against_value, all_groups, two_groups, within_pairs
from modstat.groups.summaries import NO_VARIANCE, OK, Moments, RankSums, nonzero_entries
from modstat.history import recorded
from modstat.numerics.rank_nulls import (
    EXACT_BELOW,
    KRUSKAL_MAX_SAMPLES,
    is_kruskal_small,
    kruskal_null,
    mann_whitney_null,
    patterns,
    signed_rank_null,
)
from modstat.numerics.tails import ALTERNATIVES, chi2_log_p_value, chi2_p_value, oriented, sides
from modstat.results.comparison import Comparison
from modstat.results.result import Result


def _p_values(
    centred: Floats,
    variance: Floats,
    counts: Floats,
    may_be_exact: Mask,
    null: Callable[..., Floats],
    alternative: str,
) -> dict[str, Any]:
    """The p-value fields of a statistic that lies `centred` from the middle of a symmetric null."""
    excess = oriented(centred, alternative)
    with np.errstate(all="ignore"):
        z = (0.5 - excess) / np.sqrt(variance)
    is_exact = may_be_exact & (counts.max(axis=0) < EXACT_BELOW)
    tail = np.empty(len(z))
    tail[~is_exact] = special.ndtr(z[~is_exact])
    for sizes, genes in patterns(counts, is_exact):
        at_most = np.cumsum(null(*sizes))
        tail[genes] = at_most[((len(at_most) - 1) / 2 - excess[genes]).astype(np.intp)]
    p_value = np.minimum(sides(alternative) * tail, 1)
    return {"p_value": p_value, "log_p_value": partial(_log_p_value, p_value, z, alternative)}


def _log_p_value(p_value: Floats, z: Floats, alternative: str) -> Floats:
    # No exact p-value is this small.
    far = p_value < 1e-100
    return np.where(far, special.log_ndtr(z) + np.log(sides(alternative)), np.log(p_value))


@recorded("result")
def mann_whitney(
    data: Data,
    groups: Labels,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    alternative: Alternative = "two-sided",
    exact: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """The Mann–Whitney (Wilcoxon rank-sum) test of two groups.

    The statistic U counts the pairs in which `level` is above `reference`, a tie as a half.
    ``auc`` is U/(n₁n₀), and ``effect`` the difference of means, which the test does not use.

    Parameters
    ----------
    exact
        A gene without ties and with under 50 values in each group gets an exact p-value. Others,
        and all genes if `False`, get the normal approximation, corrected for ties and
        continuity. Other arguments are as for `welch_t`.

    References
    ----------
    Mann and Whitney (1947), Annals of Mathematical Statistics 18:50.

    Examples
    --------
    >>> result = ms.mann_whitney([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]], list("aaabbb"))
    >>> result.table[["statistic", "auc", "p_value"]].to_numpy()
    array([[9. , 1. , 0.1]])
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_flags(exact=exact)
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_replicates()

    def summarise(moments: Moments, ranks: RankSums) -> tuple[Any, ...]:
        counts, total, (sums, ties) = moments.counts, moments.total, ranks
        u = sums[1] - counts[1] * (counts[1] + 1) / 2
        n_pairs = counts[0] * counts[1]
        variance = n_pairs / 12 * (total + 1 - ties / (total * (total - 1)))
        described = moments.difference, moments.mean, moments.problems()
        return u, u / n_pairs, u - n_pairs / 2, variance, counts, ties == 0, *described

    parts = [
        Comparison(
            name=factor.direction(),
            status=grouping.status(problems, factor),
            mean=mean,
            effect=effect,
            kind="rank",
            statistic=u,
            extra={"auc": auc},
            **_p_values(
                centred, variance, counts, untied & bool(exact), mann_whitney_null, alternative
            ),
        )
        for factor, (
            u,
            auc,
            centred,
            variance,
            counts,
            untied,
            effect,
            mean,
            problems,
        ) in grouping.run(summarise, ranked=True)
    ]
    return grouping.result("Mann–Whitney", parts, alternative)


def _signed_rank_sums(differences: Floats) -> tuple[Floats, Floats, Floats]:
    """The positive differences' rank sum, the number of nonzero ones, and their Σ(t³ − t)."""
    values, _, widths = nonzero_entries(differences, np.zeros(differences.shape[1], dtype=np.intp))
    # Counting only the nonzero differences leaves no zeros to rank.
    negatives = np.count_nonzero(values < 0, axis=1)
    counts = np.array([negatives, widths - negatives], dtype=np.float64)
    sums, ties = RankSums.of(Entries(np.abs(values), (values > 0).astype(np.int32), widths), counts)
    return sums[1], widths.astype(np.float64), ties


@recorded("result")
def signed_rank(
    data: Data,
    groups: Labels | None = None,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    pairs: Labels | None = None,
    alternative: Alternative = "two-sided",
    exact: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> Result:
    """Wilcoxon's signed-rank test of paired differences or, without `groups`, of log ratios.

    Zero differences are dropped, and the rest ranked by size. The statistic V is the rank sum
    of the positive ones. ``effect`` is the mean difference, which the test does not use.

    Parameters
    ----------
    exact
        A gene with under 50 differences, none zero or tied, gets an exact p-value. Others, and
        all genes if `False`, get the normal approximation, corrected for ties and continuity.
        Other arguments are as for `paired_t`.

    References
    ----------
    Wilcoxon (1945), Biometrics Bulletin 1:80.

    Examples
    --------
    >>> ms.signed_rank([[0.5, 1.2, -0.1, 0.8, 2.0]]).table[["statistic", "p_value"]].to_numpy()
    array([[14.   ,  0.125]])
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_flags(exact=exact)
    if groups is not None:
        source = within_pairs(
            data, groups, level, reference, pairs, samples, layer, missing_samples, check_scale
        )
    elif any(given is not None for given in (level, reference, pairs)):
        raise ModstatError("A paired test needs groups, to tell the two samples of a pair apart.")
    else:
        source = against_value(data, 0.0, layer, check_scale)
    differences_of = source.of

    def summarise(block: Floats, of_block: Moments) -> tuple[Any, ...]:
        values, moments, mean, problems = differences_of(block, of_block)
        v, n, ties = _signed_rank_sums(values)
        variance = n * (n + 1) * (2 * n + 1) / 24 - ties / 48
        problems[(problems == OK) & (n == 0)] = NO_VARIANCE
        untied = (ties == 0) & (n == moments.total)
        return v, n, variance, untied, moments.mean, mean, problems

    v, n, variance, untied, effect, mean, problems = source.grouping.map(summarise, sorts=True)
    centred, may_be_exact = v - n * (n + 1) / 4, untied & bool(exact)
    comparison = Comparison(
        name=source.name,
        status=source.grouping.status(problems, source.grouping.factor),
        mean=mean,
        effect=effect,
        kind="rank",
        statistic=v,
        **_p_values(centred, variance, n[None], may_be_exact, signed_rank_null, alternative),
    )
    return source.grouping.result("Signed rank", [comparison], alternative)


def _kruskal(exact: bool, moments: Moments, ranks: RankSums) -> tuple[Any, ...]:
    counts, total, problems = moments.counts, moments.total, moments.problems()
    sums, ties = ranks
    between = (np.square(sums - counts * (total + 1) / 2) / counts).sum(axis=0)
    h = 12 * between / (total * (total + 1) - ties / (total - 1))
    p_value = np.full(len(h), np.nan)
    may_be_exact = (ties == 0) & (total <= KRUSKAL_MAX_SAMPLES) & (problems == OK) & bool(exact)
    for sizes, genes in patterns(counts, may_be_exact):
        if is_kruskal_small(sizes):
            values, at_least = kruskal_null(tuple(sorted(sizes)))
            p_value[genes] = at_least[np.searchsorted(values, h[genes] - 1e-8)]
    rest = np.isnan(p_value)
    p_value[rest] = chi2_p_value(h[rest], len(counts) - 1.0)
    return h, p_value, moments.mean, problems


def _kruskal_log_p_value(p_value: Floats, h: Floats, df: float) -> Floats:
    # No exact p-value is this small.
    return np.where(p_value < 1e-100, chi2_log_p_value(h, df), np.log(p_value))


@recorded("result")
def kruskal(
    data: Data,
    groups: Labels,
    *,
    exact: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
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
    ((factor, (h, p_value, mean, problems)),) = grouping.run(partial(_kruskal, exact), ranked=True)
    df = grouping.layout.n_groups - 1.0
    comparison = Comparison(
        name=factor.name,
        status=grouping.status(problems, factor),
        mean=mean,
        kind="chi-square",
        statistic=h,
        df=df,
        p_value=p_value,
        log_p_value=partial(_kruskal_log_p_value, p_value, h, df),
    )
    return grouping.result("Kruskal–Wallis", [comparison])
