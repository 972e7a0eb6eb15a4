"""Tables as the sheets of an Excel workbook."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Real
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import pandas as pd

from modstat.errors import ModstatError

ROWS, COLUMNS, CHARACTERS, NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
# A spreadsheet's numbers are doubles, which would round a larger whole number.
_EXACT = 2**53
_WIDTH = 15


class TooLargeForExcel(ModstatError):
    """A table or a cell exceeds what the format holds."""


def _cell(value: Any) -> str | float | bool | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if pd.isna(value) is True:
        return None
    limit = _EXACT if isinstance(value, int | np.integer) else np.inf
    if isinstance(value, Real) and abs(float(value)) < limit:
        return float(value)
    if _length(text := str(value)) > CHARACTERS:
        raise TooLargeForExcel(
            f"The text {text[:20]!r}… has {_length(text):,} characters, but an Excel cell holds "
            f"{CHARACTERS:,}. Write .csv or .parquet."
        )
    return text


def _cells(column: pd.Series) -> Any:
    """`_cell` of every value, without a call for each plain number."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.append(_cells(column.cat.categories.to_series()), [None])[column.cat.codes]
    cells = column.to_numpy(object, copy=True)
    odd = ~np.isfinite(column.to_numpy()) if column.dtype == np.float64 else slice(None)
    cells[odd] = list(map(_cell, cells[odd]))
    return cells


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    sheet.freeze_panes(1, 1)
    sheet.set_column(0, table.shape[1] - 1, _WIDTH)
    # Not `sheet.write`, which takes some text for formulas and links.
    writers = {str: sheet.write_string, float: sheet.write_number, bool: sheet.write_boolean}
    rows = zip(*(_cells(column) for _, column in table.items()), strict=True)
    for row, cells in enumerate(chain([map(_cell, table.columns)], rows)):
        for column, cell in enumerate(cells):
            if cell is not None:
                writers[type(cell)](row, column, cell)


def sheet_names(wanted: Iterable[str]) -> list[str]:
    """Names that Excel accepts: short, distinct in any case, and without its reserved signs."""
    names: dict[str, str] = {"history": ""}
    for position, text in enumerate(wanted, start=1):
        name = " ".join(re.sub(r"[\\/?*\[\]:'\x00-\x1f]", " ", text).split())
        while not name or _length(name) > NAME_LENGTH or name.lower() in names:
            # A shortened name leads with its number, since its start may be another's too.
            name = f"{position} {name}".strip()
            while _length(name) > NAME_LENGTH:
                name = name[:-2] + "…"
        names[name.lower()] = name
    return list(names.values())[1:]


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def write_sheets(sheets: Sequence[tuple[str, pd.DataFrame]], target: IO[bytes]) -> None:
    """Write each table, without its index, under a name near the one given. Text stays text."""
    import xlsxwriter

    for _, table in sheets:
        if len(table) >= ROWS or table.shape[1] > COLUMNS:
            raise TooLargeForExcel(
                f"The table has {len(table):,} rows and {table.shape[1]:,} columns, but a "
                f"worksheet holds {ROWS - 1:,} and {COLUMNS:,}. Write .csv or .parquet."
            )
    names = sheet_names(name for name, _ in sheets)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # ZIP64 is only allowed by this, for a sheet of several gigabytes.
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(target, options) as book:
                for name, (_, table) in zip(names, sheets, strict=True):
                    _fill(book.add_worksheet(name), table)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
