"""The public function: check the request, score the genes, permute, and estimate the FDR."""

import math
from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Ints
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.scale import check_logged
from modstat.errors import ModstatError, check_choice
from modstat.numerics.relabel import Relabellings
from modstat.permutation.engine import Engine, is_large
from modstat.permutation.estimators import mean_estimate, unchanged_share
from modstat.permutation.fudge import FudgeRule
from modstat.permutation.null import permutation_null
from modstat.permutation.observed import Observed, observe, reasons
from modstat.permutation.permutations import read_permutations, resolution
from modstat.permutation.response import Request, Response, read_response
from modstat.permutation.result import Evidence, SamResult
from modstat.permutation.samr import samr_estimate, samr_unchanged_share
from modstat.permutation.scores import RankSum
from modstat.permutation.thresholds import Thresholds
from modstat.results.comparison import Comparison
from modstat.results.status import NO_VARIANCE, Status

ESTIMATORS = ("calibrated", "tusher", "samr")


def sam(
    data: Any,
    groups: Any = None,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    pairs: Any = None,
    event: Any = None,
    blocks: Any = None,
    kind: str | None = None,
    score: str = "standard",
    permutations: Any = 1000,
    seed: int | None = 0,
    s0: float | str = "auto",
    estimator: str = "calibrated",
    min_fold_change: float | None = None,
    check_scale: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
) -> SamResult:
    """Significance Analysis of Microarrays, for any kind of response.

    Each gene scores d = r/(s + s₀), where r is its effect and s the standard error. The ordered
    scores are set against their means over relabellings of the samples. Genes are called from the
    first one that departs by delta outwards, and the relabellings estimate how many such calls are
    false. Each gene uses its observed cells; nothing is imputed.

    Parameters
    ----------
    data
        Genes × samples, on a log scale.
    groups
        The response: class labels, measurements, or survival times. Without it, each gene's mean
        is tested against zero.
    level, reference
        The two groups to compare, as level minus reference.
    pairs
        The pair that each sample belongs to.
    event
        For survival times, 1 for an event and 0 for a censored time. A positive d means that
        higher expression goes with a higher hazard.
    blocks
        Labels within which the samples are permuted.
    kind
        ``"quantitative"`` for a measurement. The others follow from the arguments:
        ``"one-class"``, ``"two-class"``, ``"paired"``, ``"multiclass"`` and ``"survival"``.
    score
        ``"wilcoxon"`` scores two classes by their rank sum.
    permutations
        The number of relabellings; if no more are distinct, each of those is used once. Or an
        array with one per row: for each compared sample the position, from 0, of the one whose
        response it takes, or else a sign for each sample of one class or each pair, in the order
        of the pairs' labels.
    seed
        Fixes the random relabellings. `None` draws fresh ones.
    s0
        A value, a percentile of s such as ``"90%"``, or ``"auto"`` for the percentile that makes
        the spread of d depend least on s (the 5th for ranks, or fewer than 500 genes).
    estimator
        ``"calibrated"`` holds the stated FDR. ``"tusher"`` is the plain mean of false calls, and
        ``"samr"`` reproduces R's samr; both understate the FDR when few genes are changed.
    min_fold_change
        Call only genes that change by this factor, such as 2, in log₂ data with two classes,
        pairs or one class. The false calls are counted under the same rule.
    check_scale
        With `min_fold_change`, refuse values that are plainly unlogged.
    samples, layer, missing_samples
        A sample sheet, an AnnData's layer, and ``"drop"`` to leave out unlabelled samples.

    References
    ----------
    Tusher, Tibshirani and Chu (2001), PNAS 98:5116.

    Examples
    --------
    >>> result = ms.sam(ms.datasets.golub(), "group", "AML", "ALL")
    >>> len(result.call(fdr=0.01)), len(result.call(delta=2))
    (436, 132)
    """
    check_choice("estimator", estimator, ESTIMATORS)
    data = as_dataset(data, samples, layer)
    request = Request(groups, level, reference, pairs, event, blocks)
    response = read_response(data, request, kind, score, missing_samples)
    relabellings = read_permutations(permutations, seed, response.scheme, estimator)
    fudge = FudgeRule.read(s0, may_tune=score == "standard")
    min_effect = _min_effect(min_fold_change, response)
    if not np.array_equal(response.samples, np.arange(data.shape[1])):
        data = data.view(samples=response.samples)
    if min_effect is not None and check_scale:
        check_logged(data)
    return _analyse(data, response, relabellings, fudge, estimator, min_effect)


def _min_effect(fold: object, response: Response) -> float | None:
    if fold is None:
        return None
    if not isinstance(fold, Real) or not 1 <= float(fold) < math.inf:
        raise ModstatError(
            f"min_fold_change={fold!r} must be a factor of at least 1, not its logarithm: 2 keeps "
            "the genes that double or halve."
        )
    if response.kind not in ("two-class", "paired", "one-class"):
        raise ModstatError(
            f"A {response.kind} response has no fold change. Leave min_fold_change= out."
        )
    return math.log2(fold)


def _testable(observed: Observed, response: Response, fudge: FudgeRule) -> tuple[Status, float]:
    """Each gene's status, and s₀ from the genes that can be scored."""
    why_not = reasons(observed, response)
    ok = Status.first_of(len(observed.r), why_not).ok
    s0 = fudge.choose(observed.r[ok], observed.s[ok])
    why_not[NO_VARIANCE] = why_not[NO_VARIANCE] | (observed.s + s0 == 0)
    status = Status.first_of(len(ok), why_not)
    if not status.ok.any():
        counts = status.categorical().value_counts()
        found = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        raise ModstatError(f"SAM can score no gene ({found}). Check the values and the labels.")
    return status, s0


def _weigh(
    data: Dataset,
    response: Response,
    relabellings: Relabellings,
    observed: Observed,
    tested: Ints,
    s0: float,
    estimator: str,
    min_effect: float | None,
) -> Evidence:
    """Permute the `tested` genes, and estimate the FDR."""
    scores, is_signed = observed.r[tested] / (observed.s[tested] + s0), response.score.is_signed
    scored = data if len(tested) == data.shape[0] else data.view(genes=tested)
    is_calibrated = estimator == "calibrated"
    engine = filtered = Engine(scored, response.score, relabellings, s0, scores, is_calibrated)
    large = np.full(len(scores), True)
    if min_effect is not None:
        large = is_large(scores, observed.effect[tested], min_effect)
        filtered = replace(engine, observed=scores * large, min_effect=min_effect)
    null = permutation_null(engine, scores)
    # Rounding must decide neither the order of equal scores nor the side of a zero.
    order = np.argsort(null.pool.cell(scores), kind="stable")
    ranked = np.where(np.abs(scores) <= null.levels.highs[0], 0, scores)[order]
    thresholds = Thresholds.of(
        ranked, null.expected, large[order], null.levels, is_signed, estimator
    )
    if estimator == "samr":
        pi0 = samr_unchanged_share(thresholds.scores, null, engine)
        estimate = samr_estimate(thresholds, null, filtered, pi0)
    else:
        pi0 = unchanged_share(thresholds.scores, null, is_signed)
        counted = null if min_effect is None else permutation_null(filtered, scores)
        estimate = mean_estimate(thresholds, counted, filtered, pi0, is_calibrated)
    return Evidence(
        n_genes=data.shape[0],
        rows=tested[order],
        thresholds=thresholds,
        pi0=float(pi0),
        estimate=estimate,
        pool=null.pool,
        permuted=null.kept,
        df=observed.df if response.score.is_t else None,
        min_effect=min_effect,
        is_exhaustive=relabellings.is_exhaustive,
        resolution=resolution(relabellings, response),
        # Rank sums repeat by chance, which is no limit of the design.
        share_repeated=0 if isinstance(response.score, RankSum) else null.share_repeated,
    )


def _comparison(
    response: Response, observed: Observed, status: Status, evidence: Evidence
) -> Comparison:
    placed = evidence.in_table_order
    extra = {"expected": placed(evidence.thresholds.expected)}
    if response.groups and response.kind == "multiclass":
        names = (f"contrast_{level}" for level in response.groups.levels)
        extra |= dict(zip(names, observed.contrasts.T, strict=True))
    has_effect = response.score.is_signed
    return Comparison(
        name=response.name,
        status=status,
        effect=observed.effect if has_effect else None,
        se=observed.s if has_effect and not isinstance(response.score, RankSum) else None,
        mean=observed.mean,
        kind="d",
        statistic=placed(evidence.thresholds.scores),
        extra=extra,
        p_value=placed(evidence.pool.p_values(evidence.thresholds.scores)),
        adj_p_value=placed(evidence.estimate.q_values),
    )


def _analyse(
    data: Dataset,
    response: Response,
    relabellings: Relabellings,
    fudge: FudgeRule,
    estimator: str,
    min_effect: float | None,
) -> SamResult:
    observed = observe(data, response)
    status, s0 = _testable(observed, response, fudge)
    tested = np.flatnonzero(status.ok)
    evidence = _weigh(data, response, relabellings, observed, tested, s0, estimator, min_effect)
    part = _comparison(response, observed, status, evidence)
    title = "Wilcoxon" if isinstance(response.score, RankSum) else response.kind
    return SamResult(
        method=f"SAM ({title})",
        parts=(part,),
        genes=data.genes,
        data=data,
        groups=response.groups,
        n_samples=data.shape[1],
        group_sizes=response.group_sizes,
        kind=response.kind,
        estimator=estimator,
        s0=s0,
        s0_percentile=float(100 * np.mean(observed.s[tested] < s0)),
        n_permutations=len(relabellings),
        numerator=part.tested(observed.r),
        sd=part.tested(observed.s),
        _evidence=evidence,
    )
