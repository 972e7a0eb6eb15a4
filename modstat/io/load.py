"""Loading the table in an Excel workbook, a Parquet file or delimited text."""

import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from modstat.errors import ModstatError, listing, warn
from modstat.io.delimited import Delimited, find_header
from modstat.io.file import File, check_unpacked_size
from modstat.io.formats import format_of, implied_header
from modstat.io.table import Row, Table

SEARCHED_ROWS = 1_000
# The library that reads workbooks allocates every cell up to the last row and column in use.
MOST_WORKSHEET_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^>/]*>""")


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    return str(value).removesuffix(".0")


def _check_workbook_size(file: File) -> None:
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        parts = archive.infolist()
        check_unpacked_size(file.name, sum(part.file_size for part in parts), len(file.content))
        for part in parts:
            if "worksheets/" not in part.filename:
                continue
            columns, height = {b"A"}, 0
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                columns.add(cell[1])
                height = max(height, int(cell[2]))
            last = max(columns, key=lambda letters: (len(letters), letters))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            if width * height > MOST_WORKSHEET_CELLS:
                raise ModstatError(
                    f"A worksheet of {file.name} reaches to {last.decode()}{height}, past the "
                    f"limit of {MOST_WORKSHEET_CELLS:,} cells. Delete the stray cells, which "
                    "Ctrl+End finds, or save the table as CSV."
                )


def _worksheets(file: File, worksheet: str | None) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if file.content.startswith(b"PK"):
            _check_workbook_size(file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.content))
        if worksheet not in (None, *book.sheet_names):
            raise ModstatError(
                f"{file.name} has no worksheet {worksheet!r}, only {listing(book.sheet_names)}."
            )
        hidden_last = sorted(
            book.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible
        )
        return {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in hidden_last
            if worksheet in (None, sheet.name)
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise ModstatError(
            f"{file.name} cannot be opened as a workbook ({error}). Unpack it if it is a zip "
            "archive; otherwise save it again, without a password."
        ) from error


def _lists_samples(rows: list[list[Any]], wanted: Collection[str]) -> bool:
    """Whether several rows name a `wanted` sample. In a matrix, only the header does."""
    return sum(any(cell in wanted for cell in row) for row in rows[:SEARCHED_ROWS]) > 1


def _worksheet_rows(file: File, worksheet: str | None, wanted: Collection[str]) -> list[Row]:
    sheets = _worksheets(file, worksheet)
    tables = [name for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1]
    tables = [name for name in tables if _lists_samples(sheets[name], wanted)] or tables
    worksheet = (tables or list(sheets))[0]
    if len(tables) > 1:
        warn(
            f"{file.name} has the worksheets {listing(tables)}, of which {worksheet!r} was "
            "read. Choose one with worksheet=."
        )
    return [
        Row(line, cells)
        for line, values in enumerate(sheets[worksheet], start=1)
        if values.count("") < len(values) and any(cells := list(map(_cell_text, values)))
    ]


def _as_in_pandas(column: pa.ChunkedArray, is_categorical: bool) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        return pa.chunked_array([list(map(str, column.to_pylist()))], pa.string())
    if is_categorical and not pa.types.is_dictionary(column.type):
        # Parquet keeps categories of text, but stores those of numbers as plain numbers.
        return pa.chunked_array([pa.array(pd.Categorical(column.to_pandas()))])
    return column


def _parquet_table(file: File) -> Table:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(file.content)).read()
    except (pa.ArrowException, OSError) as error:
        raise ModstatError(
            f"{file.name} is truncated or damaged ({error}). Save it again."
        ) from error
    described = table.schema.pandas_metadata or {}
    index = described.get("index_columns", [])
    categorical = {
        column["field_name"]
        for column in described.get("columns", [])
        if column["pandas_type"] == "categorical"
    }
    # pandas stores its index last, and a RangeIndex only as a description.
    fields = table.column_names
    order = sorted(range(len(fields)), key=lambda column: fields[column] not in index)
    names = ["" if fields[i].startswith("__index_level_") else fields[i].strip() for i in order]
    columns = [_as_in_pandas(table.column(i), fields[i] in categorical) for i in order]
    for span in index:
        if isinstance(span, dict) and (span["name"] or span["start"]):
            names.insert(0, str(span["name"] or ""))
            ids = span["start"] + span["step"] * np.arange(table.num_rows)
            columns.insert(0, pa.chunked_array([ids]))
    return Table(file.name, names, columns, lambda row: row + 1, has_types=True)


def load_table(
    file: File, worksheet: str | None = None, wanted: Collection[str] = (), bare: bool = False
) -> Table:
    """Of a workbook, the worksheet named, or else the first that lists the `wanted` samples.

    A `bare` table, one sample's ids and counts, may come without a header.
    """
    if file.is_workbook:
        rows = _worksheet_rows(file, worksheet, wanted)
        header = find_header(file.name, rows)
        body = dropwhile(lambda row: row.line <= header.line, rows)
        return Table.of_rows(file.name, header.cells, body)
    if worksheet is not None:
        raise ModstatError(f"worksheet={worksheet!r} needs a workbook, which {file.name} is not.")
    if file.is_parquet:
        return _parquet_table(file)
    text = Delimited(file.name, file.utf8).in_own_dialect()
    first = next((row for row in text.rows() if not row.cells[0].startswith("#")), None)
    implied = first and implied_header(file, first, bare)
    header = implied or find_header(file.name, text.rows())
    known = format_of(header.cells)
    return text.table(header, trimmed=bool(known and known.trimmed))
