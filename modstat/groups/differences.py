"""What one-sample and paired tests share: one vector of differences per gene."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, paired_positions
from modstat.data.matrix import as_block
from modstat.data.scale import check_testable
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import ModstatError
from modstat.groups.grouping import Grouping, two_groups
from modstat.groups.summaries import NO_VARIANCE, Layout, Moments
from modstat.numerics.rounding import RELATIVE_NOISE, is_rounding_noise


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
    of: Callable[[Floats], Differences]


def _from_value(block: Floats, layout: Layout, value: float) -> Differences:
    values = as_block(block - value) if value else block
    moments = Moments.of(values, layout)
    return Differences(values, moments, moments.mean + value, moments.problems(moments.total == 1))


def _within_pairs(block: Floats, layout: Layout, first: Ints, second: Ints) -> Differences:
    reference = block.take(first, axis=1)
    values = block.take(second, axis=1) - reference
    # A pair that differs only by rounding has no sign.
    values[np.abs(values) <= RELATIVE_NOISE * np.abs(reference, out=reference)] = 0
    values = as_block(values)
    moments, groups = Moments.of(values, Layout.single(len(first))), Moments.of(block, layout)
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
    differences = partial(_from_value, layout=grouping.layout, value=float(value))
    return Differencing(grouping, f"values - {value:g}", differences)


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
    differences = partial(_within_pairs, layout=grouping.layout, first=first, second=second)
    return Differencing(grouping, factor.direction(), differences)
