"""Which samples a group test compares."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_factor
from modstat.data.runner import default_block_rows
from modstat.data.scale import check_testable
from modstat.errors import ModstatError, listing
from modstat.results import display, status
from modstat.results.comparison import LOG2_FOLD_CHANGE, Comparison
from modstat.results.observed import count_observed
from modstat.results.result import Result
from modstat.results.status import Status

# A gene's problem, as a code. Those from ABSENT on name the group that it is absent in.
OK, ALL_MISSING, CONSTANT, TOO_FEW, NO_VARIANCE, NO_MAD, ABSENT = np.arange(7, dtype=np.int32)
_PROBLEMS = (
    status.OK,
    status.ALL_MISSING,
    status.CONSTANT,
    status.TOO_FEW,
    status.NO_VARIANCE,
    "MAD of zero",
)


@dataclass(frozen=True, eq=False)
class Layout:
    """Each sample's group, -1 for none, in the forms that kernels take."""

    codes: Ints
    n_groups: int

    @classmethod
    def single(cls, n_samples: int) -> "Layout":
        return cls(np.zeros(n_samples, dtype=np.intp), 1)

    @cached_property
    def members(self) -> list[Ints]:
        return [np.flatnonzero(self.codes == code) for code in range(self.n_groups)]

    @cached_property
    def columns_and_bounds(self) -> tuple[Ints, Ints]:
        """Unsigned, which spares numba a test for negative indices in the inner loop."""
        bounds = np.cumsum([0, *map(len, self.members)], dtype=np.uint64)
        return np.concatenate(self.members).astype(np.uint64), bounds


def _noting_gaps(summarise: Callable[[Floats], Any], block: Floats) -> tuple[np.ndarray, ...]:
    """The largest value is NaN if any is, and costs least to find."""
    return *summarise(block), np.full(len(block), np.isnan(block.max()))


@dataclass(eq=False)
class Grouping:
    """The data and the groups of a test. Of two groups, the reference comes first."""

    data: Dataset
    factor: Factor
    # Found by `map`.
    has_gaps: bool = False

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.factor.codes.astype(np.intp), len(self.factor.levels))

    def map(self, summarise: Callable[[Floats], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Join each block's summaries, whose last axis is the genes."""
        # These tests do so little per value that threads would queue for Python on usual blocks.
        block_genes = default_block_rows(self.data.shape[1], scale=2)
        task = partial(_noting_gaps, summarise)
        *summary, gaps = map_blocks(task, self.data, block_genes=block_genes, gene_axis=-1)
        self.has_gaps = bool(gaps.any())
        return tuple(summary)

    def direction(self, operator: str = "-") -> str:
        return self.factor.direction(operator)

    def status(self, problems: Ints) -> Status:
        return Status.of_codes(problems, (*_PROBLEMS, *map(status.absent_in, self.factor.levels)))

    def require_samples(self, fewest: int, test: str, instead: str) -> None:
        sizes = zip(self.factor.levels, self.factor.sizes, strict=True)
        if small := [level for level, size in sizes if size < fewest]:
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

    def result(
        self, method: str, comparison: Comparison, alternative: str = "two-sided", **fields: Any
    ) -> Result:
        sizes = self.factor.sizes_by_level
        if self.data.record.is_log2 and comparison.effect is not None and len(sizes) > 1:
            comparison = replace(comparison, unit=LOG2_FOLD_CHANGE)
        if self.has_gaps:
            comparison = replace(comparison, observed=count_observed(self.data, [self.factor])[0])
        return Result(
            method=display.sided(method, alternative),
            parts=(comparison,),
            genes=self.data.genes,
            data=self.data,
            groups=self.factor,
            n_samples=sum(sizes.values()),
            group_sizes=sizes if len(sizes) > 1 else None,
            **fields,
        )


def two_groups(
    data: Any,
    groups: Any,
    level: Hashable,
    reference: Hashable,
    samples: pd.DataFrame | None,
    layer: str | None,
    missing_samples: str,
    check_scale: bool,
) -> Grouping:
    data = as_dataset(data, samples, layer, missing_samples)
    check_testable(data, check_scale, allow_cells=True)
    factor = sample_factor(data, groups, "groups", missing_samples)
    return Grouping(data, factor.two_levels(level, reference))


def all_groups(
    data: Any,
    groups: Any,
    samples: pd.DataFrame | None,
    layer: str | None,
    missing_samples: str,
    check_scale: bool,
) -> Grouping:
    data = as_dataset(data, samples, layer, missing_samples)
    check_testable(data, check_scale, allow_cells=True)
    factor = sample_factor(data, groups, "groups", missing_samples)
    if len(factor.levels) < 2:
        raise ModstatError(
            f"This test compares groups, but {factor.name!r} has only "
            f"{listing(factor.levels) or 'missing values'}. Check the labels."
        )
    return Grouping(data, factor)
