"""The plan of an analysis: its score, and the relabellings that make its null."""

import math
import re
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.matrix import as_block
from modstat.data.runner import default_block_rows, spans
from modstat.data.threads import single_threaded_blas
from modstat.errors import ModstatError, check_choice
from modstat.kernels.groups import median_and_mad
from modstat.numerics.ranks import ascending_order, average_ranks, quantiles
from modstat.numerics.relabel import (
    Flips,
    Relabellings,
    Rotations,
    Scheme,
    Shuffles,
    count_distinct,
)
from modstat.permutation.response import Response
from modstat.permutation.samseq import MeanKruskalWallis, MeanRanks
from modstat.permutation.scores import Classes, Cox, Linear, RankSum, Score, pair_differences
from modstat.results.display import HIT_LEVEL

ScoreName = Literal["standard", "wilcoxon", "counts"]
Null = Literal["auto", "permutations", "rotations"]

MAX_PERMUTATIONS = 1_000_000
_MOST_OTHERS = 256
# Of columns of length 1, a direction this short is rounding.
_DEPENDENT = 1e-7


class Plan(NamedTuple):
    score: Score
    # What gives the effects: the score itself, unless that is of ranks.
    measure: Score
    relabellings: Relabellings
    # For s0="auto"; None tunes it.
    s0_quantile: float | None = None
    notes: tuple[str, ...] = ()
    # Beside rotations: all labellings but the true one and its mirror images.
    other_labellings: Relabellings | None = None

    def resolution(self, response: Response) -> float:
        """However strong a gene is, it counts as a false call in this share of relabellings."""
        if self.relabellings.is_exhaustive and response.covariates is None:
            return float(_is_mirror(response, self.relabellings.listed).mean())
        return 1 / len(self.relabellings)


def make_plan(
    data: Dataset,
    response: Response,
    score: ScoreName,
    null: Null,
    permutations: Any,
    seed: int | None,
    estimator: str,
) -> Plan:
    """Check the arguments of `sam` that have these names."""
    check_choice("null", null, get_args(Null))
    _check_score(score, response)
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise ModstatError(f"seed={seed!r} must be a whole number from 0, or None for a fresh one.")
    drawn = partial(_relabellings, permutations, seed, estimator)
    can_rotate = score == "standard" and response.kind != "survival"
    if null == "rotations" and not can_rotate:
        raise ModstatError("Ranks, counts and survival times cannot be rotated. Leave null= out.")
    may_choose = null == "auto" and estimator == "calibrated" and not np.iterable(permutations)
    if null == "rotations" or (may_choose and can_rotate and _is_small(data, response)):
        try:
            plan = _rotation_plan(data, response, drawn)
        except ModstatError:
            # The blocks may leave nothing to rotate, and permutations ask less.
            if null == "rotations":
                raise
        else:
            others = None if null == "rotations" else _other_labellings(response, drawn)
            return plan._replace(other_labellings=others)
    scheme = _scheme(response)
    if response.kind == "survival" and score == "standard" and response.covariates is None:
        assert isinstance(scheme, Shuffles)
        return Plan(cox := Cox(scheme.codes), cox, drawn(scheme))
    measure = _regression(response)
    if score == "standard":
        return Plan(measure, measure, drawn(scheme))
    return Plan(_rank_score(score, response), measure, drawn(scheme), UNTUNED_QUANTILE)


def _check_score(score: ScoreName, response: Response) -> None:
    check_choice("score", score, get_args(ScoreName))
    if score == "wilcoxon" and response.kind != "two-class":
        raise ModstatError(
            f'score="wilcoxon" compares two unpaired groups, but the response is {response.kind}. '
            "Leave score= out."
        )
    if score == "counts" and response.kind == "one-class":
        raise ModstatError('score="counts" compares samples with each other. Give groups=.')
    if score != "standard" and response.covariates is not None:
        raise ModstatError(
            f'score="{score}" rests on ranks, which no covariate can be taken off. Pass a batch '
            "as blocks=, or use adjust_for= with the standard score, for counts on ms.log_cpm."
        )


def _rotation_plan(data: Dataset, response: Response, drawn: partial[Relabellings]) -> Plan:
    blocks = response.labellings.blocks if isinstance(response.labellings, Shuffles) else [0]
    members = np.equal.outer(blocks, np.unique(blocks)) if np.ptp(blocks) else None
    score, is_small = _regression(response, members), _is_small(data, response)
    note = (
        "The design has too few labellings for an FDR of 5%, so the" if is_small else "The"
    ) + " null comes from rotations, which assume roughly normal values."
    note += "" if members is None else " The blocks' means are taken off the score."
    relabellings = drawn(Rotations(score.q[:, -score.n_tested :].T))
    return Plan(score, score, relabellings, SMALL_DESIGN_QUANTILE if is_small else None, (note,))


def _is_mirror(response: Response, rows: Ints) -> Mask:
    """Whether each relabelling asks the true question again, up to its sign or order of classes."""
    if isinstance(response.labellings, Flips):
        return np.abs(rows.sum(axis=1)) == rows.shape[1]
    q = np.linalg.qr(response.columns - response.columns.mean(axis=0))[0]
    chunks = (rows[span] for span in spans(len(rows), default_block_rows(q.size)))
    shared = np.concatenate([np.square(q.T @ q[chunk]).sum(axis=(1, 2)) for chunk in chunks])
    return shared > q.shape[1] - _DEPENDENT


def _other_labellings(response: Response, drawn: partial[Relabellings]) -> Relabellings | None:
    """A check on the rotations' normal tails.

    Genes that are either on or off part the samples by chance far more often than normal ones.
    They do so under the other labellings as often as under the true one, and changed genes do not.
    """
    labellings = drawn(response.labellings)
    rows = labellings.rows(slice(0, min(len(labellings), _MOST_OTHERS)))
    rows = rows[~_is_mirror(response, rows)]
    return Relabellings(response.labellings, rows) if len(rows) else None


def _scheme(response: Response) -> Shuffles | Flips:
    """Residuals move between samples that differ in the response or in a covariate."""
    labellings = response.labellings
    if response.covariates is None or isinstance(labellings, Flips):
        return labellings
    rows = np.column_stack([labellings.codes, np.round(response.covariates, 10) + 0.0])
    return Shuffles(np.unique(rows, axis=0, return_inverse=True)[1].ravel(), labellings.blocks)


def _beyond(q: Floats, columns: Floats) -> Floats:
    """Orthonormal columns for what `columns` add to those of `q`."""
    left, singular, _ = np.linalg.svd(columns - q @ (q.T @ columns), full_matrices=False)
    return left[:, singular > _DEPENDENT]


def _design(response: Response, tested: Floats, blocks: Floats | None = None) -> tuple[Any, ...]:
    """The fields of a `Linear` score."""
    n, is_paired = len(tested), response.kind == "paired"
    has_constant = isinstance(response.labellings, Shuffles)
    q = constant = np.full((n, 0 if is_paired else 1), n**-0.5)
    with single_threaded_blas:
        for columns in (response.covariates, blocks):
            if columns is not None:
                q = np.hstack(
                    [q, _beyond(q, pair_differences(columns.T).T if is_paired else columns)]
                )
        # One class is tested at the covariates' means.
        q = q if has_constant else q[:, constant.shape[1] :]
        apart = tested - q @ (q.T @ tested)
        is_distinct = _beyond(q, tested / np.linalg.norm(tested, axis=0)).shape == tested.shape
        if q.shape[1] + tested.shape[1] >= n:
            raise ModstatError(
                f"A {response.kind} SAM of {response.name!r} needs more than {n} "
                f"{'pairs' if is_paired else 'samples'}, which leave no residual degrees of "
                "freedom. Add replicates"
                + ("." if response.covariates is None else ", or drop a covariate.")
            )
        if not is_distinct:
            raise ModstatError(
                f"{response.name!r} is confounded with adjust_for= or blocks=, so no effect is "
                "left to test. Take the response, and whatever follows it exactly, out of them."
            )
        to_effects = np.linalg.inv(np.linalg.cholesky(apart.T @ apart)).T
        return np.hstack([q, apart @ to_effects]), has_constant, to_effects, is_paired


def _regression(response: Response, blocks: Floats | None = None) -> Linear:
    fields = _design(response, response.columns, blocks)
    if response.kind != "multiclass":
        return Linear(*fields)
    members = np.column_stack([1 - response.columns.sum(axis=1), response.columns])
    return Classes(*fields, members=members)  # type: ignore[misc]


def _rank_score(score: ScoreName, response: Response) -> Score:
    tested = response.columns
    if response.kind == "quantitative":
        tested = average_ranks(tested[:, 0])[:, None]
    fields = _design(response, tested)
    if score == "wilcoxon":
        return RankSum(*fields)
    if response.kind == "multiclass":
        return MeanKruskalWallis(*fields)
    return MeanRanks(*fields, kind=response.kind)  # type: ignore[misc]


def _counts(response: Response, block: Floats) -> Floats:
    units = pair_differences(block) if response.kind == "paired" else block
    seen, counts = units == units, np.full(len(block), count_distinct(response.labellings))
    if not seen.all():
        counts = response.labellings.counts(seen)
    return counts


def _is_small(data: Dataset, response: Response) -> bool:
    """Whether the typical gene's observed cells have too few labellings for an FDR of 5%.

    However strong a gene is, its true labelling counts as a false call, and so do that
    labelling's mirror images: the other tail, or the other orders of the classes.
    """
    n_classes = response.columns.shape[1] + 1
    # Counts stop at 1e304, so this must stop short of that.
    fewest = math.factorial(min(n_classes, 150)) / HIT_LEVEL
    if count_distinct(response.labellings) < fewest:
        return True
    counts = map_blocks(partial(_counts, response), data)
    return bool((counts > 1).any() and np.median(counts[counts > 1]) < fewest)


def _relabellings(given: Any, seed: int | None, estimator: str, scheme: Scheme) -> Relabellings:
    if not np.iterable(given) or isinstance(given, str):
        if not isinstance(given, Integral) or not 2 <= int(given) <= MAX_PERMUTATIONS:
            raise ModstatError(
                f"permutations={given!r} must be a whole number from 2 to {MAX_PERMUTATIONS:,}, "
                "or an array with one relabelling per row. 1,000 is usually ample."
            )
        return Relabellings.at_most(int(given), scheme, seed, with_observed=estimator != "samr")
    if isinstance(scheme, Rotations):
        raise ModstatError('null="rotations" takes a number of permutations=, not an array.')
    rows = _explicit(given, scheme)
    if estimator == "calibrated" and not scheme.is_true(rows).any():
        rows = np.concatenate([scheme.identity[None], rows])
    return Relabellings(scheme, rows)


def _explicit(given: Any, scheme: Shuffles | Flips) -> Ints:
    n = len(scheme.identity)
    try:
        rows = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.ndim != 2 or rows.shape[1] != n or not 0 < len(rows) <= MAX_PERMUTATIONS:
        raise ModstatError(
            f"An array of permutations must be numbers, in 1 to {MAX_PERMUTATIONS:,} rows of {n}: "
            "one for each compared sample, or for each pair."
        )
    if isinstance(scheme, Flips):
        _check_rows(np.abs(rows) == 1, "hold the signs 1 and -1 only")
        return rows.astype(np.intp)
    _check_rows(np.sort(rows) == np.arange(n), f"hold each position from 0 to {n - 1} once")
    positions = rows.astype(np.intp)
    _check_rows(scheme.blocks[positions] == scheme.blocks, "keep each sample within its block")
    return positions


def _check_rows(is_right: np.ndarray, rule: str) -> None:
    if not is_right.all():
        row = np.argmin(is_right.all(axis=1))
        raise ModstatError(f"Each row of permutations must {rule}, but row {row} does not.")


# The constant s₀ that keeps genes with a tiny standard error from the top of the list.


MIN_GENES_TO_TUNE = 500
UNTUNED_QUANTILE = 0.05
# With a few samples s is mostly chance, and tuning picks too small an s₀ to tame it.
SMALL_DESIGN_QUANTILE = 0.5
_CANDIDATES = np.arange(21) / 20


@dataclass(frozen=True)
class FudgeRule:
    """A value, a quantile of the standard errors, or neither, to tune it."""

    value: float | None = None
    quantile: float | None = None

    @classmethod
    def read(cls, given: Any, automatic: float | None) -> "FudgeRule":
        if isinstance(given, str):
            if given == "auto":
                return cls(quantile=automatic)
            if (found := re.fullmatch(r"(\d+\.?\d*) ?%", given)) and float(found[1]) <= 100:
                return cls(quantile=float(found[1]) / 100)
        elif (
            isinstance(given, Real) and not isinstance(given, bool) and 0 <= float(given) < math.inf
        ):
            return cls(value=float(given))
        raise ModstatError(
            f's0={given!r} must be "auto", a number from 0, or a percentile of the standard '
            'errors such as "90%".'
        )

    def choose(self, r: Floats, s: Floats) -> float:
        if self.value is not None:
            return self.value
        if not (varies := s > 0).any():
            return 0.0
        quantile = self.quantile
        if quantile is None:
            quantile = _steadiest(r, s) if len(s) >= MIN_GENES_TO_TUNE else UNTUNED_QUANTILE
        return float(quantiles(s[varies], quantile))


def _steadiest(r: Floats, s: Floats) -> float:
    """The quantile of s that makes the spread of the scores depend least on s."""
    s, order = ascending_order(s)
    r, edges = r[order], np.quantile(s, np.arange(101) / 100)
    candidates = np.append(0, edges[5::5])[:, None]
    # The first bin holds the minimum too, and so reaches the next distinct edge.
    ends = np.searchsorted(s, np.unique(edges)[1:], side="right")
    bounds = np.unique(np.append(np.searchsorted(s, 0, side="right"), ends))
    medians, spreads = np.empty(len(candidates)), np.empty((len(bounds) - 1, len(candidates)))
    for (start, end), mads in zip(pairwise(bounds), spreads, strict=True):
        scores = np.sort(r[start:end] / (s[start:end] + candidates))
        median_and_mad(as_block(scores), np.full(len(scores), float(end - start)), medians, mads)
    if len(spreads) < 2 or not np.any(spreads):
        return UNTUNED_QUANTILE
    with np.errstate(invalid="ignore"):
        return float(_CANDIDATES[np.nanargmin(np.std(spreads, axis=0) / np.mean(spreads, axis=0))])
