"""Text whose cells are separated by tabs, semicolons, commas or spaces."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from modstat.errors import ModstatError
from modstat.io.names import names_ids
from modstat.io.numbers import is_number
from modstat.io.table import Row, Table

_QUOTED = re.compile(r'"[^"]*"')
_SPACED_DECIMAL = re.compile(r" [-+]?\d+,\d+(?=[eE\s]|$)")
_UNQUOTED_LINE = re.compile(rb'([^"\r\n]*+)(?:\r\n?|\n|\Z)')
# What is in quotes, what follows up to the separator, and the separator or the line's end.
_CELL = rb' *+(?:"((?:[^"]++|"")*+)"?)?([^%b\r\n]*+)(?:(%b)|\r\n?|\n|\Z)'
# R's write.table escapes a quote with a backslash. A cell that ends in one is no such case.
_ESCAPED_QUOTE = re.compile(rb'\\"(?:"(?:[\t,; \r\n]|\Z)|[^"\t,;\r\n])')
# Arrow's cost per column is paid once a block, so wide tables need long blocks.
BLOCK_BYTES_PER_COLUMN = 1 << 14
BLOCK_BYTES = (1 << 20, 1 << 28)


def _evenness(separators: Iterable[int]) -> int:
    """The most lines that have one number of separators, with R's header, which is one short."""
    lines = Counter(count for count in separators if count)
    return max((n + (count - 1 in lines) for count, n in lines.items()), default=0)


@dataclass(frozen=True)
class Delimited:
    """UTF-8 text, and how to split it."""

    source: str
    utf8: bytes
    delimiter: str = "\t"

    def in_own_dialect(self) -> "Delimited":
        """Split by whichever separator gives the most rows of one width, with quotes doubled."""
        text = io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline="")
        lines = (line for line in text if line.strip() and not line.startswith("#"))
        opening = [_QUOTED.sub("x", line) for line in islice(lines, HEAD_ROWS)]
        scores = {mark: _evenness(line.count(mark) for line in opening) for mark in "\t;,"}
        if not any("," in _SPACED_DECIMAL.sub("", line) for line in opening):
            scores[","] = 0
        if max(scores.values()) < 2:
            scores[" "] = _evenness(len(line.split()) - 1 for line in opening)
        utf8 = self.utf8
        if b"\\" in utf8 and _ESCAPED_QUOTE.search(utf8):
            utf8 = utf8.replace(b'\\"', b'""')
        return replace(self, utf8=utf8, delimiter=max(scores, key=scores.__getitem__))

    def rows(self) -> Iterator[Row]:
        """The rows that are not empty.

        Not by the csv module: featureCounts' cells pass its limit, which is the whole process's.
        """
        position = line = 0
        while position < len(self.utf8):
            line += 1
            if plain := _UNQUOTED_LINE.match(self.utf8, position):
                position, cells = plain.end(), plain[1].decode().split(self.delimiter)
                if self.delimiter == " ":
                    cells = list(filter(None, cells))
            else:
                start, (position, cells) = position, self._quoted_cells(position)
                if breaks := len(self.utf8[start:position].splitlines()) - 1:
                    self._check_quotes(line, cells)
                    line += breaks
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)

    def _quoted_cells(self, position: int) -> tuple[int, list[str]]:
        """Where the row that starts at `position` ends, and its cells."""
        cells, mark = [], self.delimiter.encode()
        for cell in re.compile(_CELL % (mark, mark)).finditer(self.utf8, position):
            cells.append(((cell[1] or b"").replace(b'""', b'"') + cell[2]).decode())
            if not cell[3]:
                break
        return cell.end(), cells

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        """A stray quote would swallow the following genes into one cell."""
        for column, cell in enumerate(cells, start=1):
            if len(cell.splitlines()) > 1 and cell.count(self.delimiter) >= max(len(cells) - 1, 1):
                raise ModstatError(
                    f"{self.source}, line {line}, column {column} has a quote that is not closed, "
                    "so the cell runs on into the next rows. Close or remove it."
                )

    def table(self, header: Row, trimmed: bool = False) -> Table:
        """The rows below `header`. If `trimmed`, a whole line may lack its empty last cells."""

        def body() -> Iterator[Row]:
            return dropwhile(lambda row: row.line <= header.line, self.rows())

        def line(row: int) -> int:
            return next(islice(body(), row, None)).line

        if columns := self._plain_columns(header):
            return Table(self.source, header.cells, columns, line, self.delimiter)
        rows = self._padded(body(), len(header.cells)) if trimmed else body()
        return Table.of_rows(self.source, header.cells, rows, self.delimiter)

    def _padded(self, rows: Iterable[Row], width: int) -> Iterator[Row]:
        cut = 0 if self.utf8.endswith((b"\n", b"\r")) else len(self.utf8.splitlines())
        for line, cells in rows:
            is_whole = line != cut and len(cells) > 1
            yield Row(line, cells + [""] * (width - len(cells)) * is_whole)

    def _plain_columns(self, header: Row) -> list[pa.ChunkedArray] | None:
        """Arrow splits many times faster, if every line is a whole row that is to be kept."""
        names = [str(column) for column in range(len(header.cells))]
        least, most = BLOCK_BYTES
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(self.utf8),
                arrow_csv.ReadOptions(
                    skip_rows=header.line,
                    column_names=names,
                    use_threads=False,
                    block_size=min(max(least, BLOCK_BYTES_PER_COLUMN * len(names)), most),
                ),
                arrow_csv.ParseOptions(delimiter=self.delimiter),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if pc.any(pc.match_substring_regex(table[0], r"^\s*(#|$)")).as_py():
            return None
        if b'"' in self.utf8 and (
            f'{self.delimiter} "'.encode() in self.utf8
            or self.utf8.rstrip().count(b"\n") + 1 != header.line + table.num_rows
        ):
            return None
        return table.columns


# Finding the header among the first rows, below any titles and comments.


# Enough rows to get past the titles. A few suffice once they are wider than any title.
HEAD_ROWS = 100
WIDE_ROWS = 8
TITLE_CELLS = 10


def _head(rows: Iterable[Row]) -> list[Row]:
    taken = []
    count = wide = 0
    for row in rows:
        taken.append(row)
        if not row.cells[0].startswith("#"):
            count, wide = count + 1, wide + (row.extent > TITLE_CELLS)
        if count == HEAD_ROWS or wide == WIDE_ROWS:
            break
    return taken


def _opens_header(row: Row) -> bool:
    return not row.cells[0] or names_ids(row.cells[0])


def _is_data(row: Row, below: list[Row]) -> bool:
    """Names are words, and do not come again further down their column."""
    if _opens_header(row):
        return False
    return any(
        is_number(cell) or any(other.cells[column : column + 1] == [cell] for other in below)
        for column, cell in enumerate(row.cells)
        if column and cell
    )


def _spans_names(row: Row, below: Row) -> bool:
    """Whether a row holds headings, with gaps, over a row that names every column."""
    are_names = names_ids(below.cells[0]) and not any(map(is_number, below.cells))
    return are_names and "" in row.filled[1:] and all(below.filled)


def _position(rows: list[Row]) -> int:
    """The first row as wide as the data, or one above it if that is data already."""
    extents = {i: row.extent for i, row in enumerate(rows) if not row.cells[0].startswith("#")}
    width = median_high(list(extents.values())[len(extents) // 2 :][-WIDE_ROWS:])
    position = next(i for i, extent in extents.items() if extent >= width)
    if position + 1 < len(rows) and _spans_names(rows[position], rows[position + 1]):
        return position + 1
    length = len(rows[position].cells)
    while (
        position
        # R leaves out the first name, and other tools put a # before it.
        and rows[position - 1].extent >= width - (position - 1 in extents)
        and len(rows[position].cells) == length
        and _is_data(rows[position], rows[position + 1 :])
    ):
        position -= 1
    return position


def _lacks_first_name(header: Row, below: list[Row]) -> bool:
    if not any(row.extent > header.extent for row in below):
        return False
    if any(len(row.cells) <= header.extent for row in below):
        return False
    # A header that does name the ids lacks its last name instead.
    is_padded = len(header.cells) > header.extent
    return not (_opens_header(header) and (is_padded or is_number(below[0].cells[1])))


def _check_alignment(source: str, header: Row, below: list[Row]) -> None:
    """R's short header over an empty last sample looks like a separator after each row."""
    width = len(header.cells)
    if below and not _opens_header(header) and all(len(row.cells) == width + 1 for row in below):
        raise ModstatError(
            f"{source}, line {header.line} has one cell fewer than the rows below, which end in "
            f"an empty one, so it is unclear whether {header.cells[0]!r} names the ids. If so, "
            "rename it 'id'; if not, put a cell 'id' before it (in R, col.names=NA)."
        )


def find_header(source: str, rows: Iterable[Row]) -> Row:
    """A name for every column."""
    first_rows = _head(rows)
    if all(row.cells[0].startswith("#") for row in first_rows):
        raise ModstatError(f"{source} is empty, or holds only comments. Export it again.")
    position = _position(first_rows)
    header = first_rows[position]
    below = [row for row in first_rows[position + 1 :] if not row.cells[0].startswith("#")]
    if _lacks_first_name(header, below):
        return Row(header.line, ["", *header.filled])
    header = Row(header.line, [header.cells[0].lstrip("# "), *header.cells[1:]])
    _check_alignment(source, header, below)
    return Row(header.line, header.filled)
