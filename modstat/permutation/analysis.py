"""The public function: check the request, score the genes, relabel, and estimate the FDR."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Literal, NamedTuple, get_args

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.scale import check_testable
from modstat.data.types import Data, Labels, MissingSamples, Shaped, Sheet
from modstat.errors import ModstatError, check_choice
from modstat.history import recorded
from modstat.numerics.relabel import Rotations
from modstat.numerics.rounding import is_rounding_noise
from modstat.permutation import samseq
from modstat.permutation.engine import Engine, Scorer, is_large
from modstat.permutation.fdr import Thresholds, mean_fdr, unchanged_share
from modstat.permutation.null import permutation_null
from modstat.permutation.plan import FudgeRule, Null, Plan, ScoreName, make_plan
from modstat.permutation.response import Request, Response, read_response
from modstat.permutation.result import Ranking, SamResult
from modstat.permutation.samr import samr_fdr, samr_unchanged_share
from modstat.permutation.scores import Centred, Ranks, Score
from modstat.results import status
from modstat.results.comparison import LOG2_FOLD_CHANGE, Comparison
from modstat.results.status import Status, count_observed, name_absences

Kind = Literal["one-class", "two-class", "paired", "multiclass", "quantitative", "survival"]
Estimator = Literal["calibrated", "tusher", "samr"]

_LOG_REMEDY = 'Take ms.log2(data) for intensities, and for raw counts pass score="counts".'


@recorded("result")
def sam(
    data: Data,
    groups: Labels | None = None,
    level: Hashable = None,
    reference: Hashable = None,
    *,
    pairs: Labels | None = None,
    event: Labels | None = None,
    blocks: Labels | None = None,
    adjust_for: str | None = None,
    kind: Kind | None = None,
    score: ScoreName = "standard",
    null: Null = "auto",
    permutations: int | Shaped | Sequence[Sequence[int]] = 1000,
    seed: int | None = 0,
    s0: float | str = "auto",
    estimator: Estimator = "calibrated",
    min_fold_change: float | None = None,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> SamResult:
    """Significance Analysis of Microarrays, for any kind of response.

    Each gene scores d = r/(s + s₀), where r is its effect and s the standard error. The ordered
    scores are set against their means over relabellings of the samples. Genes are called from the
    first one that departs by delta outwards, and the relabellings estimate how many such calls are
    false. Each gene uses its observed cells; nothing is imputed.

    Parameters
    ----------
    data
        Genes × samples, on a log scale, or raw counts for ``score="counts"``.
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
    adjust_for
        A formula of covariates, such as ``"~ age + C(batch)"``. r and s then come from the model
        that holds them, and the residuals of the covariates are permuted.
    kind
        ``"quantitative"`` for a measurement. The others follow from the arguments:
        ``"one-class"``, ``"two-class"``, ``"paired"``, ``"multiclass"`` and ``"survival"``.
    score
        ``"wilcoxon"`` scores two classes by their rank sum. ``"counts"`` is SAMseq, which ranks
        counts after resampling them to one depth.
    null
        ``"rotations"`` replace the labels by normal deviates, and assume roughly normal values.
        ``"auto"`` takes them where ``"permutations"`` are too few to show an FDR of 5%, as for
        three against three, but only for the default estimator and score.
    permutations
        The number of relabellings; if no more are distinct, each of those is used once. Or an
        array with one per row: for each compared sample the position, from 0, of the one whose
        response it takes, or else a sign for each sample of one class or each pair, in the order
        of the pairs' labels.
    seed
        Fixes the random relabellings. `None` draws fresh ones.
    s0
        A value, a percentile of s such as ``"90%"``, or ``"auto"`` for the percentile that makes
        the spread of d depend least on s (the 5th for ranks, or fewer than 500 genes, and the
        50th where a small design is rotated).
    estimator
        ``"calibrated"`` holds the stated FDR. ``"tusher"`` is the plain mean of false calls, and
        ``"samr"`` reproduces R's samr; both understate the FDR when few genes are changed.
    min_fold_change
        Call only genes that change by this factor, such as 2, in log₂ data with two classes,
        pairs or one class. The false calls are counted under the same rule.
    check_scale
        Refuse values that are plainly unlogged, or for ``score="counts"`` plainly not counts.
    samples, layer, missing_samples
        A sample sheet, an AnnData's layer, and ``"drop"`` to leave out unlabelled samples.

    References
    ----------
    Tusher, Tibshirani and Chu (2001), PNAS 98:5116. Freedman and Lane (1983), Journal of Business
    and Economic Statistics 1:292. Langsrud (2005), Statistics and Computing 15:53. Li and
    Tibshirani (2013), Statistical Methods in Medical Research 22:519.

    Examples
    --------
    >>> result = ms.sam(ms.datasets.golub(), "group", "AML", "ALL")
    >>> len(result.call(fdr=0.01)), len(result.call(delta=2))
    (436, 132)
    """
    check_choice("estimator", estimator, get_args(Estimator))
    data = whole = as_dataset(data, samples, layer, missing_samples)
    request = Request(groups, level, reference, pairs, event, blocks)
    response = read_response(data, request, kind, adjust_for, missing_samples)
    min_effect = _min_effect(min_fold_change, response)
    if not np.array_equal(response.samples, np.arange(data.shape[1])):
        data = data.view(samples=response.samples)
    check_testable(data, check_scale, logged=score != "counts", remedy=_LOG_REMEDY)
    plan = make_plan(data, response, score, null, permutations, seed, estimator)
    rule = FudgeRule.read(s0, plan.s0_quantile)
    scored = data
    if score == "counts":
        if s0 != "auto":
            raise ModstatError('score="counts" divides by no standard error. Leave s0= out.')
        rule, sizes = FudgeRule(0.0), samseq.library_sizes(data, check_scale)
        scored = samseq.mean_ranks(data, sizes, seed, as_samr=estimator == "samr")
        data = samseq.logged(data, sizes)

    observed = measured = _observe(scored, response, plan.score)
    if plan.measure is not plan.score:
        measured = _observe(data, response, plan.measure)
    states, chosen_s0 = _testable(observed, response, rule)
    if response.groups:
        codes = np.full(whole.shape[1], -1)
        codes[response.samples] = response.groups.codes
        states = name_absences(states, whole, replace(response.groups, codes=codes))
    tested = np.flatnonzero(states.ok)
    scores = observed.r[tested] / (observed.s[tested] + chosen_s0)
    scorer = Scorer(scored, plan.score, observed.terms).take(tested)
    engine = filtered = Engine(scorer, plan.relabellings, chosen_s0, scores)
    large = np.full(len(tested), True)
    if min_effect is not None:
        large = is_large(scores, measured.effects[tested, 0], min_effect)
        measurer = Scorer(data, plan.measure, measured.terms).take(tested)
        filtered = replace(
            engine, observed=scores * large, measurer=measurer, min_effect=min_effect
        )
    ranking = _rank(engine, filtered, large, estimator, plan, response, states)
    part = _comparison(response, plan, observed, measured, states, ranking)
    if (score == "counts" or data.record.is_log2) and response.kind in ("two-class", "paired"):
        part = replace(part, unit=LOG2_FOLD_CHANGE)
    part = replace(part, observed=count_observed(data, [response.groups])[0])
    titles = {"standard": f"SAM ({response.kind})", "wilcoxon": "SAM (Wilcoxon)"}
    adjusted = () if adjust_for is None else (f"Adjusted for {adjust_for.strip(' ~')}.",)
    return SamResult(
        method=titles.get(score, f"SAMseq ({response.kind})"),
        parts=(part,),
        genes=data.genes,
        data=data,
        groups=response.groups,
        n_samples=data.shape[1],
        group_sizes=response.groups.sizes_by_level if response.groups else None,
        residual_df=observed.df if plan.score.is_t else None,
        notes=adjusted + plan.notes,
        kind=response.kind,
        estimator=estimator,
        null="rotations" if isinstance(plan.relabellings.scheme, Rotations) else "permutations",
        s0=chosen_s0,
        s0_percentile=float(100 * np.mean(observed.s[tested] < chosen_s0)),
        n_permutations=len(plan.relabellings),
        numerator=part.tested(observed.r),
        sd=part.tested(observed.s),
        ranking=ranking,
    )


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


class _Scored(NamedTuple):
    """`scores.Parts`, and what says whether a gene can be tested."""

    r: Floats
    s: Floats
    df: Floats
    effects: Floats
    terms: Floats
    mean: Floats
    is_constant: Mask
    # Genes × groups: the observed samples.
    sizes: Floats


def _observe_block(score: Score, members: Floats, block: Floats) -> _Scored:
    x = Centred.of(block)
    is_constant = is_rounding_noise(x.squares / x.n, x.size)
    return _Scored(*score.observe(block, x), x.mean, is_constant, (block == block) @ members)


def _observe(data: Dataset, response: Response, score: Score) -> _Scored:
    members = np.empty((data.shape[1], 0))
    if response.groups:
        members = np.eye(len(response.groups.levels))[response.groups.codes]
    return map_blocks(partial(_observe_block, score, members), data)


def _testable(genes: _Scored, response: Response, rule: FudgeRule) -> tuple[Status, float]:
    """Each gene's status, and s₀ from the genes that can be scored."""
    levels = response.groups.levels if response.groups else ()
    is_undefined = ~np.isfinite(genes.r + genes.s) & ~genes.is_constant
    reasons = {
        status.ALL_MISSING: np.isnan(genes.mean),
        **dict(zip(map(status.absent_in, levels), genes.sizes.T == 0, strict=True)),
        status.TOO_FEW: (genes.df < 1) | is_undefined,
        status.CONSTANT: genes.is_constant,
        # Pairs may differ by nothing, and covariates explain all.
        status.NO_VARIANCE: (genes.r == 0) & (genes.s == 0),
    }
    states = Status.first_of(len(genes.r), reasons)
    s0 = rule.choose(genes.r[states.ok], genes.s[states.ok])
    states = states.also(status.NO_VARIANCE, genes.s + s0 == 0)
    if not states.ok.any():
        tallies = states.categorical().value_counts()
        found = ", ".join(f"{count:,} {label}" for label, count in tallies.items() if count)
        raise ModstatError(f"SAM can score no gene ({found}). Check the values and the labels.")
    return states, s0


def _rank(
    engine: Engine,
    filtered: Engine,
    large: Mask,
    estimator: str,
    plan: Plan,
    response: Response,
    states: Status,
) -> Ranking:
    """Relabel the tested genes, and estimate the FDR. `filtered` applies the fold change."""
    scores, is_signed = engine.observed, engine.is_signed
    null = permutation_null(engine, scores, plan.other_labellings)
    # Rounding must decide neither the order of equal scores nor the side of a zero.
    order = np.argsort(scores)
    order = np.sort(null.pool.cell(scores[order]) * len(order) + order) % len(order)
    ranked = np.where(np.abs(scores) <= null.levels.highs[0], 0, scores)[order]
    thresholds = Thresholds.of(
        ranked, null.expected, large[order], null.levels, is_signed, estimator
    )
    if estimator == "samr":
        pi0 = samr_unchanged_share(thresholds.scores, null, engine)
        fdr = samr_fdr(thresholds, null, filtered, pi0)
    else:
        pi0 = unchanged_share(thresholds.scores, null, is_signed)
        counted = (
            null
            if filtered is engine
            else permutation_null(filtered, scores, plan.other_labellings)
        )
        fdr = mean_fdr(thresholds, counted, pi0, estimator == "calibrated")
    return Ranking(
        n_genes=len(states.codes),
        rows=np.flatnonzero(states.ok)[order],
        thresholds=thresholds,
        pi0=float(pi0),
        fdr=fdr,
        pool=null.pool,
        permuted=null.kept,
        family_wise=null.family_wise[order],
        min_effect=filtered.min_effect,
        is_exhaustive=engine.relabellings.is_exhaustive,
        resolution=plan.resolution(response),
        # Rank sums repeat by chance, which is no limit of the design.
        share_repeated=0 if isinstance(engine.scorer.score, Ranks) else null.share_repeated,
    )


def _comparison(
    response: Response,
    plan: Plan,
    observed: _Scored,
    measured: _Scored,
    states: Status,
    ranking: Ranking,
) -> Comparison:
    placed, has_effect = ranking.in_table_order, plan.score.is_signed
    extra = {"expected": placed(ranking.thresholds.expected)}
    if response.groups and not has_effect:
        means = np.pad(measured.effects, [(0, 0), (1, 0)]).T
        means -= (means * measured.sizes.T).sum(axis=0) / np.maximum(measured.sizes.sum(axis=1), 1)
        extra |= {f"contrast_{level}": means[k] for k, level in enumerate(response.groups.levels)}
    return Comparison(
        name=response.name,
        status=states,
        effect=measured.effects[:, 0] if has_effect else None,
        se=observed.s if has_effect and measured is observed else None,
        mean=measured.mean,
        kind="d",
        statistic=placed(ranking.thresholds.scores),
        extra=extra,
        p_value=placed(ranking.pool.p_values(ranking.thresholds.scores)),
        adj_p_value=placed(ranking.fdr.q_values),
    )
