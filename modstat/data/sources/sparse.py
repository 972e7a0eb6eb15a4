"""SciPy's sparse matrices, made dense one block at a time."""

import threading
from typing import Any

import numpy as np

from modstat.arrays import Ints
from modstat.data.sources.base import Selection, Source, positions
from modstat.data.sources.copying import regroup_tile, scatter_rows
from modstat.data.threads import run_in_order

# Regrouping this many entries stays in cache; whole-matrix conversion does not.
_TILE_ENTRIES = 1 << 19
_CHECKED_ENTRIES = 1 << 21
_WIDEST_TILE = np.iinfo(np.uint16).max


class SparseRows(Source):
    """Compressed rows, for each tile of `tile_width` columns."""

    def __init__(
        self,
        shape: tuple[int, ...],
        values: np.ndarray,
        columns: Ints,
        row_starts: Ints,
        tile_width: int,
        bound: float,
    ) -> None:
        self.shape = shape
        self.layout = values, columns, row_starts, tile_width
        self.bound = bound

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        chosen = positions(rows, self.shape[0])
        out = np.zeros((len(chosen), self.shape[1]))
        scatter_rows(*self.layout, chosen, out)
        return out[:, columns] if isinstance(columns, slice) else out.take(columns, axis=1)


def _largest(values: np.ndarray) -> float:
    """The largest size of an entry, which spares checking every dense block."""
    found = [0.0]

    def largest(start: int) -> float:
        part = values[start : start + _CHECKED_ENTRIES]
        return max(float(np.fmax.reduce(part)), -float(np.fmin.reduce(part)))

    run_in_order(largest, range(0, len(values), _CHECKED_ENTRIES), lambda _, of: found.append(of))
    return float(np.nanmax(found))


def _by_rows(matrix: Any, bound: float) -> SparseRows:
    if matrix.format == "csr":
        starts = matrix.indptr[None]
        return SparseRows(matrix.shape, matrix.data, matrix.indices, starts, 0, bound)
    n_rows, n_columns = matrix.shape
    # A tile's table of row starts must stay small beside its entries.
    entries = max(_TILE_ENTRIES, 16 * n_rows)
    width = int(np.clip(entries * n_columns // max(matrix.nnz, 1), 1, _WIDEST_TILE))
    firsts = range(0, n_columns, width)
    row_starts = np.zeros((len(firsts), n_rows + 2), dtype=np.int64)
    values, columns = np.empty(matrix.nnz, matrix.dtype), np.empty(matrix.nnz, np.uint16)

    def regroup(first: int) -> None:
        starts = matrix.indptr[first : first + width + 1]
        regroup_tile(
            matrix.data, matrix.indices, starts, row_starts[first // width], values, columns
        )

    run_in_order(regroup, firsts, lambda *_: None, label="Reordering")
    return SparseRows(matrix.shape, values, columns, row_starts, width, bound)


class SparseSource(Source):
    """Reading across the compressed axis makes one reordered copy, kept until the next call."""

    def __init__(self, matrix: Any) -> None:
        self._given, self.shape = matrix, matrix.shape
        # Or each thread that reads a slab would make a copy of its own.
        self._lock = threading.RLock()
        self.notice_edits()

    def notice_edits(self) -> None:
        with self._lock:
            self._layouts: dict[bool, Source] = {}
            self._compressed = self._given if self._given.format in ("csr", "csc") else None
            self._largest: float | None = None

    @property
    def matrix(self) -> Any:
        """As CSR or CSC."""
        with self._lock:
            if self._compressed is None:
                self._compressed = self._given.tocsr()
            return self._compressed

    def largest(self) -> float:
        with self._lock:
            if self._largest is None:
                self._largest = _largest(self.matrix.data)
            return self._largest

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseSource, (self.matrix,)

    def subset(self, rows: Selection, columns: Selection) -> Any:
        steps = [(rows, slice(None)), (slice(None), columns)]
        matrix = self.matrix
        # The compressed axis first, which is the cheap one to cut.
        for step in steps if matrix.format == "csr" else reversed(steps):
            if not all(isinstance(part, slice) and part == slice(None) for part in step):
                matrix = matrix[step]
        return matrix

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        return self.subset(rows, columns).toarray()

    def by_rows(self, flipped: bool) -> Source:
        with self._lock:
            if flipped not in self._layouts:
                matrix = self.matrix.T if flipped else self.matrix
                self._layouts[flipped] = _by_rows(matrix, self.largest())
            return self._layouts[flipped]
