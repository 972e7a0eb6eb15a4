"""Which samples a group test compares."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, paired_positions, sample_factor
from modstat.data.matrix import as_block
from modstat.data.runner import light_block_rows
from modstat.data.scale import check_testable
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.design.hypothesis import MAX_COMPARISONS
from modstat.errors import ModstatError, listing
from modstat.groups.summaries import (
    NO_VARIANCE,
    PROBLEMS,
    Layout,
    Moments,
    RankSums,
    nonzero_entries,
)
from modstat.numerics.rounding import RELATIVE_NOISE, is_rounding_noise
from modstat.results import display
from modstat.results.comparison import LOG2_FOLD_CHANGE, Comparison
from modstat.results.result import Result
from modstat.results.status import Status, absent_in, count_observed, name_absences

# As a reference, it stands for all other groups, unless one of them has this name.
REST = "rest"
# Arrays whose last axis is the genes.
Found = TypeVar("Found", bound=tuple[Any, ...])


def _with_moments(
    summarise: Callable[[Floats, Moments], Any], layout: Layout, block: Floats
) -> tuple[np.ndarray, ...]:
    moments = Moments.of(block, layout)
    return *summarise(block, moments), moments.total


def _on_block(
    test: Callable[..., Found], layout: Layout, ranked: bool, block: Floats, moments: Moments
) -> Found:
    if not ranked:
        return test(moments)
    return test(moments, RankSums.of(nonzero_entries(block, layout.codes), moments.counts))


def _parts(moments: Moments, ranks: RankSums | None = None) -> tuple[Floats, ...]:
    return *moments.parts(), *(ranks or ())


def _against_rest(factor: Factor, code: int) -> Factor:
    codes = np.where(factor.codes < 0, -1, factor.codes == code).astype(np.int8)
    return Factor(factor.name, (REST, factor.levels[code]), codes)


@dataclass(eq=False)
class Grouping:
    """The data and the groups of a test. Of two groups, the reference comes first."""

    data: Dataset
    factor: Factor
    # Whether each group is compared with all others together.
    each_against_rest: bool = False
    # Found by `map`.
    has_gaps: bool = False

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.factor.codes.astype(np.intp), len(self.factor.levels))

    @cached_property
    def compared(self) -> list[Factor]:
        """The groups of each comparison."""
        if not self.each_against_rest:
            return [self.factor]
        return [_against_rest(self.factor, code) for code in range(len(self.factor.levels))]

    def map(
        self, summarise: Callable[[Floats, Moments], tuple[Any, ...]], sorts: bool = False
    ) -> tuple[Any, ...]:
        """Join the summaries of each block and its moments. Their last axis is the genes."""
        block_genes = None if sorts else light_block_rows(self.data.shape[1])
        task = partial(_with_moments, summarise, self.layout)
        *summary, observed = map_blocks(task, self.data, block_genes=block_genes, gene_axis=-1)
        self.has_gaps = bool(observed.min() < self.layout.sizes.sum())
        return tuple(summary)

    def run(
        self, test: Callable[..., tuple[Any, ...]], ranked: bool = False
    ) -> list[tuple[Factor, tuple[Any, ...]]]:
        """Each comparison's groups and its `test(moments)`, or `test(moments, rank sums)`.

        The matrix is read once, however many comparisons there are.
        """
        with np.errstate(all="ignore"):
            if moments := Moments.of_sparse(self.data, self.layout):
                ranks = (
                    [RankSums.of_sparse(self.data, self.layout, moments.counts)] if ranked else []
                )
            elif not self.each_against_rest:
                task = partial(_on_block, test, self.layout, ranked)
                return [(self.factor, self.map(task, ranked))]
            else:
                parts = self.map(partial(_on_block, _parts, self.layout, ranked), ranked)
                moments = Moments.pooling(*parts[:4])
                ranks = [RankSums(*parts[4:])] if ranked else []
            if not self.each_against_rest:
                return [(self.factor, test(moments, *ranks))]
            found = map(test, moments.against_rest(), *(part.against_rest() for part in ranks))
            return list(zip(self.compared, found, strict=True))

    def status(self, problems: Ints, factor: Factor) -> Status:
        """From the codes of `Moments.problems`, for one of the `compared`."""
        states = Status.of_codes(problems, (*PROBLEMS, *map(absent_in, factor.levels)))
        return name_absences(states, self.data, factor)

    def require_samples(self, fewest: int, test: str, instead: str) -> None:
        """Among many groups, a small one gets a status and does not hold up the others."""
        sizes = zip(self.factor.levels, self.factor.sizes, strict=True)
        small = [level for level, size in sizes if size < fewest]
        if small and (not self.each_against_rest or len(small) == len(self.factor.levels)):
            raise ModstatError(
                f"{test} needs at least {fewest} samples in each group, and {self.factor.name!r} "
                f"has fewer in {listing(small)}. Use {instead}."
            )

    def require_replicates(self) -> None:
        if self.factor.sizes.max() < 2:
            raise ModstatError(
                f"Each group of {self.factor.name!r} has one sample, which leaves no residual "
                "degrees of freedom to estimate a variance. Add replicates, or merge groups."
            )

    def require_one_comparison(self, test: str) -> None:
        if self.each_against_rest:
            raise ModstatError(
                f"{test} compares one group with the rest at a time. Name it with level=, or use "
                "ms.mann_whitney or ms.welch_t, which compare them all in one pass."
            )

    def result(
        self,
        method: str,
        parts: Sequence[Comparison],
        alternative: str = "two-sided",
        **fields: Any,
    ) -> Result:
        sizes = self.factor.sizes_by_level
        if self.data.record.is_log2 and parts[0].effect is not None and len(sizes) > 1:
            parts = [replace(part, unit=LOG2_FOLD_CHANGE) for part in parts]
        if self.has_gaps:
            counted = zip(parts, count_observed(self.data, self.compared), strict=True)
            parts = [replace(part, observed=observed) for part, observed in counted]
        return Result(
            method=display.sided(method, alternative),
            parts=tuple(parts),
            genes=self.data.genes,
            data=self.data,
            groups=self.factor,
            n_samples=sum(sizes.values()),
            group_sizes=sizes if len(sizes) > 1 else None,
            **fields,
        )


def _labelled(
    data: Data,
    groups: Labels,
    samples: Sheet | None,
    layer: str | None,
    missing_samples: MissingSamples,
    check_scale: bool,
) -> tuple[Dataset, Factor]:
    dataset = as_dataset(data, samples, layer, missing_samples)
    check_testable(dataset, check_scale, allow_cells=True)
    return dataset, sample_factor(dataset, groups, "groups", missing_samples)


def two_groups(
    data: Data,
    groups: Labels,
    level: Hashable,
    reference: Hashable,
    samples: Sheet | None,
    layer: str | None,
    missing_samples: MissingSamples,
    check_scale: bool,
) -> Grouping:
    dataset, factor = _labelled(data, groups, samples, layer, missing_samples, check_scale)
    is_rest = isinstance(reference, str) and reference == REST and REST not in factor.levels
    if not is_rest or len(factor.levels) < 2:
        return Grouping(dataset, factor.two_levels(level, None if is_rest else reference))
    if level is None:
        if len(factor.levels) > MAX_COMPARISONS:
            raise ModstatError(
                f"{factor.name!r} has {len(factor.levels):,} groups, and at most "
                f"{MAX_COMPARISONS:,} can be compared with the rest. Name one with level=."
            )
        return Grouping(dataset, factor, each_against_rest=True)
    return Grouping(dataset, _against_rest(factor, factor.find(level)))


def all_groups(
    data: Data,
    groups: Labels,
    samples: Sheet | None,
    layer: str | None,
    missing_samples: MissingSamples,
    check_scale: bool,
) -> Grouping:
    dataset, factor = _labelled(data, groups, samples, layer, missing_samples, check_scale)
    if len(factor.levels) < 2:
        raise ModstatError(
            f"This test compares groups, but {factor.name!r} has only "
            f"{listing(factor.levels) or 'missing values'}. Check the labels."
        )
    return Grouping(dataset, factor)


# What one-sample and paired tests share: one vector of differences per gene.


class Differences(NamedTuple):
    """A block's differences with their moments, and each gene's mean value and problem code."""

    values: Floats
    moments: Moments
    mean: Floats
    problems: Ints

    def problems_for_t(self) -> Ints:
        """A t test also needs the differences to vary by more than the values' rounding."""
        flat = is_rounding_noise(self.moments.pooled_variance, self.mean)
        return np.where((self.problems == 0) & flat, NO_VARIANCE, self.problems)


@dataclass(frozen=True, eq=False)
class Differencing:
    """How a test gets its differences from a block, and what to call them."""

    grouping: Grouping
    name: str
    of: Callable[[Floats, Moments], Differences]
    # What their mean is tested against.
    value: float = 0.0


def _as_given(block: Floats, moments: Moments) -> Differences:
    return Differences(block, moments, moments.mean, moments.problems(moments.total == 1))


def _within_pairs(block: Floats, groups: Moments, first: Ints, second: Ints) -> Differences:
    reference = block.take(first, axis=1)
    values = block.take(second, axis=1) - reference
    # A pair that differs only by rounding has no sign.
    values[np.abs(values) <= RELATIVE_NOISE * np.abs(reference, out=reference)] = 0
    values = as_block(values)
    moments = Moments.of(values, Layout.single(len(first)))
    return Differences(values, moments, groups.mean, groups.problems(moments.total < 2))


def against_value(data: Data, value: float, layer: str | None, check_scale: bool) -> Differencing:
    data = as_dataset(data, layer=layer)
    check_testable(data, check_scale, allow_cells=True)
    if not isinstance(value, Real) or not np.isfinite(value):
        raise ModstatError("mu must be one finite number. To compare groups, use ms.welch_t.")
    if data.shape[1] < 2:
        raise ModstatError(
            "A one-sample test needs at least 2 samples, and the data has 1. "
            "The matrix must be genes × samples."
        )
    grouping = Grouping(data, Factor("all", ("all",), np.zeros(data.shape[1], dtype=np.intp)))
    return Differencing(grouping, f"values - {value:g}", _as_given, float(value))


def within_pairs(
    data: Data,
    groups: Labels,
    level: Hashable,
    reference: Hashable,
    pairs: Labels | None,
    samples: Sheet | None,
    layer: str | None,
    missing_samples: MissingSamples,
    check_scale: bool,
) -> Differencing:
    if pairs is None:
        raise ModstatError("Say which samples belong together with pairs=, such as patient ids.")
    grouping = two_groups(
        data, groups, level, reference, samples, layer, missing_samples, check_scale
    )
    grouping.require_one_comparison("A paired test")
    data, factor = grouping.data, grouping.factor
    first, second = paired_positions(data, factor, pairs, missing_samples)
    codes = np.full(len(factor.codes), -1)
    codes[first], codes[second] = 0, 1
    grouping = Grouping(data, Factor(factor.name, factor.levels, codes))
    differences = partial(_within_pairs, first=first, second=second)
    return Differencing(grouping, factor.direction(), differences)
