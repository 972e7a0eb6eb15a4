"""One block's moments by group, and what they say about each gene."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.groups.grouping import ABSENT, ALL_MISSING, CONSTANT, NO_VARIANCE, TOO_FEW, Layout
from modstat.kernels.moments import group_moments
from modstat.numerics.rounding import is_rounding_noise


def _sum_present(values: Floats, counts: Floats) -> Floats:
    """Over the groups that a gene has. NumPy's own ``where=`` is several times slower."""
    return (values if counts.min() else np.where(counts > 0, values, 0)).sum(axis=0)


@dataclass(frozen=True)
class Moments:
    """`counts`, `offsets` and `squares` are groups × genes; the rest is per gene.

    A group's mean is origin + offset, so that differences of large means keep their digits.
    """

    counts: Floats
    origin: Floats
    offsets: Floats
    squares: Floats
    total: Floats
    mean_offset: Floats

    @classmethod
    def of(cls, block: Floats, layout: Layout) -> "Moments":
        out = np.empty((4, layout.n_groups, len(block)))
        group_moments(block, layout.codes, *layout.columns_and_bounds, out)
        counts, origins, offsets, squares = out
        origin = np.fmax.reduce(origins)
        squares[is_rounding_noise(squares / counts, origins)] = 0
        offsets += origins - origin
        total = counts.sum(axis=0)
        weighted = _sum_present(counts * offsets, counts)
        return cls(counts, origin, offsets, squares, total, weighted / total)

    @property
    def mean(self) -> Floats:
        return self.origin + self.mean_offset

    @property
    def difference(self) -> Floats:
        """The second group's mean minus the first's."""
        return self.offsets[1] - self.offsets[0]

    @property
    def variances(self) -> Floats:
        return self.squares / (self.counts - 1)

    @cached_property
    def residual_df(self) -> Floats:
        return np.maximum(self.counts - 1, 0).sum(axis=0)

    @cached_property
    def within_squares(self) -> Floats:
        return _sum_present(self.squares, self.counts)

    @property
    def pooled_variance(self) -> Floats:
        return self.within_squares / self.residual_df

    @property
    def between_squares(self) -> Floats:
        return (self.counts * np.square(self.offsets - self.mean_offset)).sum(axis=0)

    def problems(self, too_few: Mask | None = None, no_variance: Mask | None = None) -> Ints:
        """Each gene's problem code: those of any test take precedence over the test's own."""
        codes = np.zeros(len(self.total), dtype=np.int32)
        if no_variance is not None:
            codes[no_variance] = NO_VARIANCE
        if (flat := self.within_squares == 0).any():
            codes[flat & is_rounding_noise(self.between_squares / self.total, self.origin)] = (
                CONSTANT
            )
        if too_few is not None:
            codes[too_few] = TOO_FEW
        if not self.counts.all():
            absent = self.counts == 0
            codes = np.where(absent.any(axis=0), ABSENT + absent.argmax(axis=0), codes)
            codes[self.total == 0] = ALL_MISSING
        return codes.astype(np.int32, copy=False)

    def pooled_problems(self) -> Ints:
        """For a test on the pooled variance."""
        return self.problems(self.residual_df == 0, self.within_squares == 0)
