"""What the group tests know of each gene: its moments and rank sums, by group.

They come from a dense block or from a sparse matrix's entries, and a test cannot tell which.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.matrix import as_block
from modstat.data.sparse_genes import Entries, has_plain_entries, read_entries, sparse_sums
from modstat.kernels.groups import group_moments, pack_nonzero, pool_groups, sum_ranks
from modstat.numerics.ranks import LAST, sorted_with_order
from modstat.numerics.rounding import RELATIVE_NOISE, is_rounding_noise
from modstat.results import status

# A sum of squares found by subtraction, as a share of what it was taken from: below the first it
# is rounding, and below the second it has lost too many digits.
_CANCELLED, _IMPRECISE = 1e-13, 1e-5

# A gene's problem, as a code. Those from ABSENT on name the group that it is absent in.
OK, ALL_MISSING, CONSTANT, TOO_FEW, NO_VARIANCE, NO_MAD, ABSENT = np.arange(7, dtype=np.int32)
PROBLEMS = (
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
    def sizes(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=self.n_groups + 1)[1:]

    @cached_property
    def columns_and_bounds(self) -> tuple[Ints, Ints]:
        """Unsigned, which spares numba a test for negative indices in the inner loop."""
        bounds = np.cumsum([0, *map(len, self.members)], dtype=np.uint64)
        return np.concatenate(self.members).astype(np.uint64), bounds


def _merged(one: Floats, other: Floats) -> Floats:
    """Two sets' rows of counts, means and squares, with no subtraction that would lose digits.

    Chan, Golub and LeVeque (1983), The American Statistician 37:242.
    """
    counts, gap = one[0] + other[0], other[1] - one[1]
    share = other[0] / np.maximum(counts, 1)
    return np.array([counts, one[1] + gap * share, one[2] + other[2] + gap * gap * share * one[0]])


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
    residual_df: Floats
    within_squares: Floats

    @classmethod
    def pooling(cls, counts: Floats, origin: Floats, offsets: Floats, squares: Floats) -> "Moments":
        pool_groups(counts, offsets, squares, pooled := np.zeros((4, len(origin))))
        return cls(counts, origin, offsets, squares, *pooled)

    @classmethod
    def of(cls, block: Floats, layout: Layout) -> "Moments":
        counts, offsets, squares = np.empty((3, layout.n_groups, len(block)))
        parts = counts, np.empty(len(block)), offsets, squares
        group_moments(block, layout.codes, *layout.columns_and_bounds, RELATIVE_NOISE, *parts)
        return cls.pooling(*parts)

    @classmethod
    def of_sparse(cls, data: Dataset, layout: Layout) -> "Moments | None":
        """`None` unless the entries of a sparse matrix give them, without gaps and precisely."""
        if not has_plain_entries(data):
            return None
        powers = sparse_sums(data, layout.codes, layout.n_groups, squares=True)
        if powers is None or np.isnan(powers).any():
            return None
        sums, raw_squares, _ = np.ascontiguousarray(powers.T)
        counts = np.repeat(layout.sizes[:, None].astype(np.float64), data.shape[0], axis=1)
        means = sums / counts
        squares = raw_squares - sums * means
        # In a handful of samples equal values are common, and a small spread does no harm.
        is_sizeable = layout.sizes >= min(10, max(layout.sizes.max(), 2))
        if (squares < _IMPRECISE * raw_squares)[is_sizeable].any():
            return None
        squares[squares < _CANCELLED * raw_squares] = 0
        origin = means.max(axis=0)
        return cls.pooling(counts, origin, means - origin, squares)

    def parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.counts, self.origin, self.offsets, self.squares

    def against_rest(self) -> Iterator["Moments"]:
        """For each group, the moments of two: all others together, and the group."""
        groups = np.stack([self.counts, self.offsets, self.squares], axis=1)
        filled, before = np.nan_to_num(groups), np.zeros(groups.shape[1:])
        after = list(accumulate(filled[:0:-1], _merged, initial=before))
        for own, added in zip(groups, filled, strict=True):
            counts, offsets, squares = rest = _merged(before, after.pop())
            squares[is_rounding_noise(squares / counts, self.origin + offsets)] = 0
            offsets[counts == 0] = np.nan
            counts, offsets, squares = np.stack([rest, own], axis=1)
            yield Moments.pooling(counts, self.origin, offsets, squares)
            before = _merged(before, added)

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


def nonzero_entries(block: Floats, codes: Ints) -> Entries:
    """The observed nonzero values of the samples that have a group."""
    values, labels = np.empty(block.shape), np.empty(block.shape, dtype=np.int32)
    widths = np.empty(len(block), dtype=np.intp)
    pack_nonzero(block, codes, LAST, values, labels, widths)
    return Entries(values[:, : widths.max()], labels, widths)


class RankSums(NamedTuple):
    """Sums of midranks, groups × genes, and each gene's Σ(t³ − t) over its sets of t ties."""

    sums: Floats
    ties: Floats

    @classmethod
    def of(cls, entries: Entries, counts: Floats) -> "RankSums":
        """`counts` are the groups' observed values, zeros too."""
        found = cls(np.empty(counts.shape), np.empty(counts.shape[1]))
        ascending, order = sorted_with_order(as_block(entries.values))
        counts = np.ascontiguousarray(counts)
        sum_ranks(ascending, order, entries.labels, entries.widths, counts, *found)
        return found

    @classmethod
    def of_sparse(cls, data: Dataset, layout: Layout, counts: Floats) -> "RankSums":
        """Of a matrix that `Moments.of_sparse` could read."""
        found = cls(np.empty(counts.shape), np.empty(counts.shape[1]))

        def rank(entries: Entries, genes: Ints) -> RankSums:
            return cls.of(entries, counts[:, genes])

        def collect(genes: Ints, part: RankSums) -> None:
            found.sums[:, genes], found.ties[genes] = part

        read_entries(rank, collect, data, layout.codes, LAST)
        return found

    def against_rest(self) -> Iterator["RankSums"]:
        """As in `Moments`: one ranking of all samples serves every group."""
        total = self.sums.sum(axis=0)
        return (RankSums(np.array([total - own, own]), self.ties) for own in self.sums)
