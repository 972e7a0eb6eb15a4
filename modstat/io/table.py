"""Cells under a header, whatever kind of file they came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Mask
from modstat.errors import ModstatError

BATCH_CELLS = 1 << 18


class Row(NamedTuple):
    """Cells without their outer spaces, and the line of the file on which they end."""

    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1]:
            extent -= 1
        return extent

    @property
    def filled(self) -> list[str]:
        return self.cells[: self.extent]


@dataclass(frozen=True)
class Table:
    """Columns of text as typed, or of numbers where the file itself has types."""

    source: str
    names: list[str]
    columns: Sequence[pa.ChunkedArray]
    # The line on which a row stands.
    line: Callable[[int], int]
    delimiter: str = ""
    has_types: bool = False

    @classmethod
    def of_rows(
        cls, source: str, names: list[str], rows: Iterable[Row], delimiter: str = ""
    ) -> "Table":
        width = len(names)
        lines: list[int] = []
        chunks = []
        checked = _rectangular(source, rows, width)
        while batch := list(islice(checked, max(1, BATCH_CELLS // width))):
            lines += [row.line for row in batch]
            chunks.append(pa.array([row.cells for row in batch], pa.list_(pa.string(), width)))
        cells = pa.chunked_array(chunks, pa.list_(pa.string(), width))
        columns = [pc.list_element(cells, column) for column in range(width)]
        return cls(source, names, columns, lines.__getitem__, delimiter)

    def __len__(self) -> int:
        return len(self.columns[0])

    def select(self, rows: Mask) -> "Table":
        kept = np.flatnonzero(rows)
        columns = [column.take(kept) for column in self.columns]
        return replace(self, columns=columns, line=lambda row: self.line(int(kept[row])))

    def transposed(self) -> "Table":
        """The first column becomes the header, and the header the first column."""
        rows = zip(*(self.text(column) for column in range(1, len(self.names))), strict=True)
        columns = [pa.chunked_array([cells], pa.string()) for cells in (self.names[1:], *rows)]
        return Table(self.source, ["", *self.text(0)], columns, lambda _: self.line(0))

    def is_blank(self, column: int) -> bool:
        return not self.names[column] and not any(self.text(column))

    def trimmed(self, column: int) -> pa.ChunkedArray:
        cells = self.columns[column].cast(pa.string())
        return pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells)

    def text(self, column: int) -> np.ndarray:
        return self.trimmed(column).to_numpy()

    def place(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names[column] else ""
        return f"{self.source}, line {self.line(row)}, column {column + 1}{name}"


def _is_comment(row: Row, width: int) -> bool:
    """An id may start with # too, as Excel's #N/A does, but then it has a whole row."""
    first = row.cells[0]
    return first.startswith("#") and (
        first.startswith("# ") or row.extent == 1 or not row.extent <= width <= len(row.cells)
    )


def _rectangular(source: str, rows: Iterable[Row], width: int) -> Iterator[Row]:
    for row in rows:
        if _is_comment(row, width):
            continue
        if len(row.cells) < width:
            raise ModstatError(
                f"{source}, line {row.line} ends at column {len(row.cells)}, but the header has "
                f"{width} columns. If the file is truncated, get it again; otherwise complete "
                f"or delete the line, which starts with {row.cells[0][:40]!r}."
            )
        if row.extent > width:
            raise ModstatError(
                f"{source}, line {row.line} runs to column {row.extent}, but the header has "
                f"{width} columns. Name every column, and put quotes around a cell that holds "
                "the separator."
            )
        yield Row(row.line, row.cells[:width])
