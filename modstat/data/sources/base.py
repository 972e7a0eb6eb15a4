"""What every kind of storage offers."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from modstat.arrays import Ints
from modstat.errors import ModstatError

Selection: TypeAlias = slice | Ints
EVERYTHING = slice(None)


class Source(ABC):
    """A two-dimensional store of numbers."""

    shape: tuple[int, ...]
    # Dense and in memory, so that a copy of the same size is acceptable.
    is_dense = False
    # No value is larger than this in size, as far as is known without reading them.
    bound: float = np.inf

    @abstractmethod
    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        """Those rows and columns, in any numeric dtype and layout, NaN where missing."""

    def by_rows(self, flipped: bool) -> "Source | None":
        """A form that gives rows (of the transpose, if `flipped`) quickly, if this does not."""
        return None

    def notice_edits(self) -> None:  # noqa: B027
        """Let go of any copy that the user's edits have since made stale."""


class StoredSource(Source):
    """A store that is too large or too slow to read by blocks, and is loaded in slabs."""

    @abstractmethod
    def load(self, rows: Selection, columns: Selection) -> Source:
        """Bring those rows and columns into memory."""

    @abstractmethod
    def chunk_length(self, axis: int) -> int:
        """How many rows (axis 0) or columns (1) must be read to get any one of them."""

    @abstractmethod
    def bytes_per_cell(self) -> float:
        """The memory that a loaded slab takes."""

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        return self.load(rows, columns).take(EVERYTHING, EVERYTHING)


def positions(selection: Selection, length: int) -> Ints:
    return np.arange(*selection.indices(length)) if isinstance(selection, slice) else selection


def check_numeric_matrix(values: Any) -> None:
    if values.dtype.kind not in "fiub":
        raise ModstatError(
            f"The data holds {values.dtype} values, not real numbers. Pass an array, DataFrame, "
            "Dataset or AnnData; load a file with ms.read."
        )
    if len(values.shape) != 2:
        raise ModstatError(f"The data has {len(values.shape)} dimensions. Pass genes × samples.")
