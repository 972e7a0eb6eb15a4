"""One pass of a function over the rows of a matrix, in memory or on disk."""

import math
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from modstat.data.matrix import Matrix, as_block
from modstat.data.sources.base import StoredSource
from modstat.data.sources.copying import any_reaches
from modstat.data.threads import run_in_order

# A matrix is read in blocks, an array is sliced along its first axis, and None stays None.
Part: TypeAlias = Matrix | np.ndarray | None

# Two megabytes: a block and its copies stay in cache, and outlast the hand-overs between threads.
BLOCK_CELLS = 1 << 18
# Few enough that a small matrix still spreads over the threads.
BLOCK_ROWS = 6_000
# Rows of a very wide matrix go several to a block, or the calls would cost more than the work.
WIDE_BLOCK_ROWS = 8
WIDE_BLOCK_CELLS = 1 << 21
# What all threads together may hold of a matrix on disk, the most for one, and the usual for one.
LOADED_BYTES = 1 << 29
LARGEST_SLAB_BYTES = 1 << 28
SLAB_BYTES = 1 << 25
# No measurement is this large, and the squares of larger values overflow in a fit.
LARGEST = 1e100


@cache
def _free_a_large_array() -> None:
    """Until it has seen one freed, glibc hands each block's memory back to the system.

    The page faults to get it again would cost several times the work on the block.
    """
    np.empty(30 << 20, dtype=np.uint8)


class LargeValueError(Exception):
    """Ends a pass that has met its `limit`."""


class InfiniteCellError(Exception):
    """Carries the row, the column and whether the matrix is the data. Blocks have no labels."""


def spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, max(length, 1), step)]


def even_spans(length: int, most: int) -> list[slice]:
    """As few spans as `spans` gives, but of one size, so that threads finish together."""
    return spans(length, math.ceil(length / math.ceil(length / most)) if length else most)


def default_block_rows(n_columns: int) -> int:
    n_columns = max(n_columns, 1)
    least = min(WIDE_BLOCK_ROWS, WIDE_BLOCK_CELLS // n_columns)
    return max(1, least, min(BLOCK_ROWS, BLOCK_CELLS // n_columns))


def light_block_rows(n_columns: int) -> int:
    """For work so slight per value that a small matrix is done before a second thread starts."""
    twice = 2 * BLOCK_CELLS // max(n_columns, 1)
    return max(default_block_rows(n_columns), min(4 * BLOCK_ROWS, twice))


def slab_of(part: Part, span: slice) -> Part:
    """The rows of one slab, in memory."""
    if isinstance(part, Matrix):
        return part.load(span)
    return None if part is None else part[span]


def _slabs(stored: Sequence[Matrix]) -> tuple[list[slice], int]:
    """Stretches of rows that hold whole chunks where memory allows, and how many may be loaded."""
    row_bytes, chunk_rows = 0.0, 1
    for matrix in stored:
        assert isinstance(matrix.source, StoredSource)
        row_bytes += matrix.source.bytes_per_cell() * max(matrix.shape[1], 1)
        chunk_rows = max(chunk_rows, matrix.source.chunk_length(int(matrix.flipped)))
    chunks = max(1, int(SLAB_BYTES / (chunk_rows * row_bytes)))
    n_rows = max(1, min(chunks * chunk_rows, int(LARGEST_SLAB_BYTES / row_bytes)))
    return spans(stored[0].shape[0], n_rows), max(1, int(LOADED_BYTES / (n_rows * row_bytes)))


def _arrays(summary: Any) -> Sequence[np.ndarray]:
    return summary if isinstance(summary, tuple) else (summary,)


def _like(summary: Any, arrays: Sequence[np.ndarray]) -> Any:
    if not isinstance(summary, tuple):
        return arrays[0]
    return getattr(summary, "_make", tuple)(arrays)


class Summed:
    """Adds up summaries of the same shape."""

    def __init__(self, length: int) -> None:
        self.result: Any = None

    def __call__(self, span: slice, summary: Any) -> None:
        if self.result is not None:
            pairs = zip(_arrays(self.result), _arrays(summary), strict=True)
            summary = _like(summary, [total + part for total, part in pairs])
        self.result = summary

    def gather(self, task: Callable[[slice], Any], parts: Sequence[slice], **options: Any) -> Any:
        """In order, so that the sums round alike on any number of threads."""
        run_in_order(task, parts, self, **options)
        return self.result


class Joined:
    """Collects per-row summaries, along `axis` 0 or -1, into arrays that cover every row."""

    def __init__(self, length: int, axis: int = 0) -> None:
        self.length, self.axis = length, axis
        self.result: Any = None
        self._allocating = threading.Lock()

    def gather(self, task: Callable[[slice], Any], parts: Sequence[slice], **options: Any) -> Any:
        """Each thread stores its own summaries, while they are in its cache."""
        run_in_order(lambda span: self(span, task(span)), parts, lambda *_: None, **options)
        return self.result

    def __call__(self, span: slice, summary: Any) -> None:
        with self._allocating:
            if self.result is None:
                self.result = _like(summary, [self._allocate(part) for part in _arrays(summary)])
        where = span if self.axis == 0 else (..., span)
        for whole, part in zip(_arrays(self.result), _arrays(summary), strict=True):
            whole[where] = part

    def _allocate(self, part: np.ndarray) -> np.ndarray:
        shape = list(part.shape)
        shape[self.axis] = self.length
        return self._empty(tuple(shape), part.dtype)

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)


class JoinedOnDisk(Joined):
    """Collects into a nameless temporary file, which goes when its array does."""

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with tempfile.TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # A full disk is then an error, not a crash.
                os.posix_fallocate(file.fileno(), 0, math.prod(shape) * dtype.itemsize)
            return np.memmap(file, dtype, "w+", shape=shape)


@dataclass(frozen=True)
class Pass:
    """A function of blocks, and how its summaries are put together."""

    summarise: Callable[..., Any]
    collector: Callable[[int], Joined | Summed]
    block_rows: int | None = None
    label: str = "Genes"
    infinity_error: Callable[[int, int, bool], Exception] = InfiniteCellError
    # Of the data's values. It rides on the search for infinities, which every pass makes.
    limit: float = np.inf

    def _block(self, part: Part, span: slice, first_row: int, is_data: bool) -> np.ndarray | None:
        if not isinstance(part, Matrix):
            return None if part is None else part[span]
        block = as_block(part.take(span))
        limit = min(self.limit, LARGEST) if is_data else LARGEST
        if part.source.bound >= limit and any_reaches(block.ravel(), limit):
            if not (too_large := np.abs(block) >= LARGEST).any():
                raise LargeValueError
            row, column = np.argwhere(too_large)[0]
            raise self.infinity_error(first_row + span.start + row, column, is_data)
        return block

    def over(self, parts: Sequence[Part], first_row: int = 0, into: Joined | None = None) -> Any:
        """The combined summary, collected by `into` if given. The first part is a matrix."""
        matrices = [part for part in parts if isinstance(part, Matrix)]
        n_rows, n_columns = matrices[0].shape
        _free_a_large_array()
        collect = into or self.collector(n_rows)
        if stored := [m for m in matrices if isinstance(m.source, StoredSource)]:
            slabs, most_loaded = _slabs(stored)

            def summarise_slab(span: slice) -> Any:
                return self.over([slab_of(part, span) for part in parts], first_row + span.start)

            return collect.gather(summarise_slab, slabs, label=self.label, max_threads=most_loaded)
        parts = [part.for_blocks() if isinstance(part, Matrix) else part for part in parts]

        def summarise_block(span: slice) -> Any:
            blocks = [self._block(part, span, first_row, part is parts[0]) for part in parts]
            # Genes without a test divide by zero as a matter of course; their status says so.
            with np.errstate(all="ignore"):
                return self.summarise(*blocks)

        blocks = even_spans(n_rows, self.block_rows or default_block_rows(n_columns))
        return collect.gather(summarise_block, blocks, label=self.label)
