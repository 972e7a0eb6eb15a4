"""Relabellings of samples, produced a batch at a time: shuffles, sign flips and rotations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask

_CHUNK_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class Shuffles:
    """Rearrangements within `blocks`. A row holds the position whose code each sample takes."""

    codes: Ints
    blocks: Ints

    @property
    def identity(self) -> Ints:
        return np.arange(len(self.codes))

    @cached_property
    def places(self) -> Ints:
        """The positions, by block and then by code."""
        return np.lexsort((self.codes, self.blocks))

    @cached_property
    def cell_starts(self) -> Ints:
        """Where in `places` each run of one block and code starts."""
        cells = (self.blocks * (self.codes.max() + 1) + self.codes)[self.places]
        return np.flatnonzero(np.diff(cells, prepend=-1))

    def is_true(self, rows: Ints) -> Mask:
        return (self.codes[rows] == self.codes).all(axis=1)

    def counts(self, seen: Mask) -> Floats:
        """How many are distinct among each row's `seen` samples; exact up to about 1e12."""
        block_starts = np.flatnonzero(np.diff(self.blocks[self.places], prepend=-1))
        log_factorials = special.gammaln(np.arange(len(self.codes) + 1) + 1)
        above, below = (
            log_factorials[np.add.reduceat(seen[:, self.places], starts, axis=1, dtype=np.intp)]
            for starts in (block_starts, self.cell_starts)
        )
        return np.round(np.exp(np.minimum(above.sum(axis=1) - below.sum(axis=1), 700)))

    def draw(self, uniform: Floats) -> Ints:
        keys = uniform + 2 * self.blocks
        rows = np.empty(keys.shape, np.intp)
        rows[:, np.argsort(self.blocks, kind="stable")] = np.argsort(keys, axis=1)
        return rows

    def distinct(self) -> Ints:
        """One for each arrangement of the codes.

        Equal codes fall in a fixed random order, so that the rows are fair for genes with gaps too.
        """
        labellings, rng = self._labellings(), np.random.default_rng(0)
        rows = np.empty(labellings.shape, np.min_scalar_type(len(self.codes)))
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = labellings[start : start + _CHUNK_ROWS]
            keys = self.blocks * (self.codes.max() + 1) + chunk + rng.random(chunk.shape) / 2
            np.put_along_axis(rows[start : start + _CHUNK_ROWS], np.argsort(keys), self.places, 1)
        return rows

    def _labellings(self) -> Ints:
        """Rows of codes, grown a sample at a time from those that each row has left."""
        steps, n_rows = [], 1
        for block in np.unique(self.blocks):
            members = np.flatnonzero(self.blocks == block)
            codes, stock = np.unique(self.codes[members], return_counts=True)
            left = np.tile(stock, (n_rows, 1))
            for sample in members:
                parent, choice = np.nonzero(left)
                left, n_rows = left[parent], len(parent)
                left[np.arange(n_rows), choice] -= 1
                steps.append((sample, parent, codes[choice]))
        rows = np.empty((n_rows, len(self.codes)), np.min_scalar_type(self.codes.max()))
        ancestor = np.arange(n_rows)
        for sample, parent, code in reversed(steps):
            rows[:, sample], ancestor = code[ancestor], parent[ancestor]
        return rows

    def orders(self, rows: Ints) -> Ints:
        """For each of `places`, the sample that takes its code."""
        return np.ascontiguousarray(np.argsort(rows, axis=1)[:, self.places])


@dataclass(frozen=True, eq=False)
class Flips:
    """Independent signs, 1 or −1, for `size` values."""

    size: int

    @property
    def identity(self) -> Ints:
        return np.ones(self.size, np.intp)

    def is_true(self, rows: Ints) -> Mask:
        return (rows == 1).all(axis=1)

    def counts(self, seen: Mask) -> Floats:
        return np.exp2(np.minimum(seen.sum(axis=1), 1000))

    def draw(self, uniform: Floats) -> Ints:
        return np.where(uniform < 0.5, 1, -1)

    def distinct(self) -> Ints:
        return 2 * np.indices((2,) * self.size, np.int8).reshape(self.size, -1).T - 1


@dataclass(frozen=True, eq=False)
class Rotations:
    """Standard normal values in place of the response, which is `identity` (columns × samples).

    They point in a uniform direction within any subspace, so one draw serves every pattern of
    gaps. See Langsrud (2005), Statistics and Computing 15:53.
    """

    identity: Floats

    def is_true(self, rows: Floats) -> Mask:
        return (rows == self.identity).all(axis=(1, 2))

    def draw(self, uniform: Floats) -> Floats:
        return special.ndtri(np.maximum(uniform, 1e-300))


Scheme: TypeAlias = Shuffles | Flips | Rotations


def count_distinct(scheme: Scheme) -> float:
    if isinstance(scheme, Rotations):
        return math.inf
    return float(scheme.counts(np.full((1, len(scheme.identity)), True))[0])


@dataclass(frozen=True, eq=False)
class Relabellings:
    """The rows `listed`, then `n_drawn` random ones. Every reading gives the same rows."""

    scheme: Scheme
    listed: np.ndarray
    n_drawn: int = 0
    seed: np.random.SeedSequence | None = None
    is_exhaustive: bool = False

    @classmethod
    def at_most(
        cls, count: int, scheme: Scheme, seed: int | None, with_observed: bool
    ) -> "Relabellings":
        """All the distinct ones if there are no more than `count`, and else random draws."""
        if not isinstance(scheme, Rotations) and count_distinct(scheme) <= count:
            # In a fixed random order, so that any run of them is a fair sample.
            rows = np.random.default_rng(0).permutation(scheme.distinct())
            return cls(scheme, rows, is_exhaustive=True)
        listed = scheme.identity[None][: int(with_observed)]
        return cls(scheme, listed, count - len(listed), np.random.SeedSequence(seed))

    def __len__(self) -> int:
        return len(self.listed) + self.n_drawn

    def rows(self, span: slice) -> np.ndarray:
        """Each drawn row takes one uniform number per entry, so any stretch can be read alone."""
        listed, stream = self.listed[span], np.random.PCG64(self.seed)
        stream.advance(max(span.start - len(self.listed), 0) * self.scheme.identity.size)
        shape = span.stop - span.start - len(listed), *self.scheme.identity.shape
        return np.concatenate([listed, self.scheme.draw(np.random.Generator(stream).random(shape))])
