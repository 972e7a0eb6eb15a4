"""Arrays that are read only when a block is asked for."""

from typing import Any

import numpy as np

from modstat.arrays import Ints
from modstat.data.sources.base import EVERYTHING, Selection, Source, StoredSource, positions
from modstat.data.sources.dense import ArraySource
from modstat.data.sources.sparse import SparseSource
from modstat.errors import ModstatError

# Arrays on disk: Zarr, HDF5, and the sparse matrices of a backed AnnData.


# The most that is read at once, beyond what is wanted, to pick scattered rows or columns.
_PIECE_BYTES = 1 << 25


def _pieces(wanted: Ints, step: int) -> list[tuple[slice, Ints, Ints]]:
    """Split positions by stretches of `step`: each stretch, its positions, and their places."""
    order = np.argsort(wanted, kind="stable")
    pieces: list[tuple[slice, Ints, Ints]] = []
    for places in np.split(order, np.flatnonzero(np.diff(wanted[order] // step)) + 1):
        if len(places):
            first, last = int(wanted[places[0]]), int(wanted[places[-1]])
            pieces.append((slice(first, last + 1), wanted[places] - first, places))
    return pieces


def _opened(store: Any) -> Any:
    """h5py's own errors do not say that the file is closed."""
    if not getattr(getattr(store, "id", None), "valid", True):
        raise ModstatError(
            "The HDF5 file that holds the data has been closed. Keep it open while you use the "
            "data or a fit to it, or load the data into memory first."
        )
    return store


class ChunkedSource(StoredSource):
    """Anything with a shape, a dtype and slicing. Only plain slices are quick in every library."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape = tuple(array.shape)

    @property
    def array(self) -> Any:
        return _opened(self._array)

    def chunk_length(self, axis: int) -> int:
        chunks = getattr(self.array, "chunks", None)
        return chunks[axis] if chunks else 1

    def bytes_per_cell(self) -> float:
        return self.array.dtype.itemsize

    def load(self, rows: Selection, columns: Selection) -> Source:
        if all(isinstance(part, slice) and part.step in (None, 1) for part in (rows, columns)):
            return ArraySource(np.asarray(self.array[rows, columns]))
        rows, columns = positions(rows, self.shape[0]), positions(columns, self.shape[1])
        out = np.empty((len(rows), len(columns)), self.array.dtype)
        height, width = self.chunk_length(0), self.chunk_length(1)
        cells = _PIECE_BYTES // self.array.dtype.itemsize
        width *= max(1, min(cells // (height * width), -(-self.shape[1] // width)))
        height *= max(1, cells // (height * width))
        column_pieces = _pieces(columns, width)
        for row_span, inner_rows, row_places in _pieces(rows, height):
            for column_span, inner_columns, column_places in column_pieces:
                piece = np.asarray(self.array[row_span, column_span])
                out[np.ix_(row_places, column_places)] = piece[np.ix_(inner_rows, inner_columns)]
        return ArraySource(out)


class BackedSparseSource(StoredSource):
    """anndata's CSRDataset or CSCDataset. A slab across the compressed axis reads the whole."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape = tuple(dataset.shape)
        self.major = 0 if dataset.format == "csr" else 1
        self.n_entries = dataset.group["data"].shape[0]

    @property
    def dataset(self) -> Any:
        _opened(self._dataset.group)
        return self._dataset

    def chunk_length(self, axis: int) -> int:
        return 1 if axis == self.major else self.shape[axis]

    def bytes_per_cell(self) -> float:
        # Values and indices, as read and as reordered.
        entry_bytes = 2 * (self.dataset.dtype.itemsize + 4)
        return entry_bytes * max(self.n_entries, 1) / (self.shape[0] * self.shape[1])

    def load(self, rows: Selection, columns: Selection) -> Source:
        from scipy import sparse

        major, minor = (columns, rows) if self.major else (rows, columns)
        line_bytes = self.bytes_per_cell() * self.shape[1 - self.major]
        step = max(1, int(_PIECE_BYTES / line_bytes))
        parts, places = [], []
        for span, inner, place in _pieces(positions(major, self.shape[self.major]), step):
            piece = self.dataset[:, span].T if self.major else self.dataset[span]
            is_whole = np.array_equal(inner, np.arange(piece.shape[0]))
            parts.append(SparseSource(piece).subset(EVERYTHING if is_whole else inner, minor))
            places.append(place)
        joined, order = sparse.vstack(parts, format="csr"), np.concatenate(places)
        if (np.diff(order) < 0).any():
            joined = joined[np.argsort(order)]
        return SparseSource(joined.T if self.major else joined)


# Dask arrays, whose chunks are only ever computed by the user's scheduler.


def dense(chunk: Any) -> np.ndarray:
    if isinstance(chunk, np.ma.MaskedArray):
        return np.ma.filled(chunk.astype(np.float64), np.nan)
    return chunk.toarray() if hasattr(chunk, "toarray") else np.asarray(chunk)


class DaskSource(Source):
    def __init__(self, array: Any) -> None:
        self.array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
        self.shape = self.array.shape

    def subset(self, rows: Selection, columns: Selection) -> Any:
        return self.array[rows][:, columns]

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        return dense(self.subset(rows, columns).compute())
