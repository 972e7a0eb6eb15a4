"""Turning cells into numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Floats, Mask
from modstat.errors import ModstatError
from modstat.io.table import Table

EXCEL_ERRORS = ("#N/A", "#NUM!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NULL!")
MISSING_LABELS = ("", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", *EXCEL_ERRORS)
# Among labels these are words: a null genotype, or no treatment.
# Spectronaut writes "Filtered".
MISSING_NUMBERS = (*MISSING_LABELS, "null", "NULL", "Null", "None", "na", "NAN", "Filtered")

_NUMBER = r"^[+-]?(([0-9]+[{0}]?[0-9]*|[{0}][0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity))$"
_ANY_NUMBER = re.compile(_NUMBER.format(".,"))
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
# A whole number in thousands, such as 12 or 1,234.
_THOUSANDS = r"^-?([0-9]{{1,3}}|[1-9][0-9]{{0,2}}[{0}][0-9]{{3}})$"
_MARKS = {".": "point", ",": "comma"}
PROBED_ROWS, PROBED_COLUMNS = 50, 4
LONG_TABLE = 1_000


class NumericColumn(NamedTuple):
    """A column's values, NaN where missing or text, and which cells are text, if any are."""

    values: Floats
    text: Mask | None = None


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell))


def is_total(values: Floats, rows: Floats) -> bool:
    """Whether `values` are the sum of several `rows`, up to the rounding of what was saved."""
    slack = 1e-3 * np.abs(values).max(initial=0)
    return len(rows) > 1 and bool((np.abs(values - np.nansum(rows, axis=0)) < slack).all())


def _floats(cells: pa.ChunkedArray) -> Floats:
    return cells.cast(pa.float64(), safe=False).to_numpy()


def _present(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(cells, pa.array(MISSING_NUMBERS)), None, cells)


def _try_floats(cells: pa.ChunkedArray) -> Floats | None:
    try:
        # A cast that fails is slow, so a few cells of a long column go first.
        if len(cells) > LONG_TABLE:
            _floats(cells[:PROBED_ROWS])
        return _floats(cells)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _with_marks_swapped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decimal commas become points, and points become commas, which no number has."""
    text = cells.cast(pa.string()).combine_chunks()
    *layout, characters = text.buffers()
    swapped = pa.py_buffer(characters.to_pybytes().translate(_SWAP_MARKS))
    return pa.chunked_array(
        [pa.Array.from_buffers(text.type, len(text), [*layout, swapped], offset=text.offset)]
    )


def column_numbers(table: Table, column: int, decimal: str) -> NumericColumn:
    cells = table.columns[column]
    if pa.types.is_boolean(cells.type):  # Flags would pass for a sample of 0 and 1.
        cells = cells.cast(pa.string())
    if decimal == ",":
        cells = _with_marks_swapped(cells)
    if (values := _try_floats(cells)) is not None:
        return NumericColumn(values)
    cells = _present(cells)
    if (values := _try_floats(cells)) is not None:
        return NumericColumn(values)
    valid = pc.match_substring_regex(cells, _NUMBER.format("."))
    values = _floats(pc.if_else(valid, cells, None))
    text = ~valid.fill_null(True).to_numpy()
    return NumericColumn(values, text if text.any() else None)


def possible_thousands(
    table: Table, numbers: dict[int, NumericColumn], mark: str
) -> tuple[int, int] | None:
    """The row and column of a cell such as 1,234 that, beside 12, would pass for a decimal."""
    first: tuple[int, int] | None = None
    bare = False
    for column, (values, text) in numbers.items():
        if text is None and (fractional := values > np.floor(values)).any():
            for part in (table.columns[column][:PROBED_ROWS], table.columns[column]):
                cells = _present(part)
                fits = pc.match_substring_regex(cells, _THOUSANDS.format(mark))
                if pc.all(fits).as_py() is False:
                    return None
            first = first or (int(np.argmax(fractional)), column)
            bare = bare or not pc.all(pc.match_substring(cells, mark)).as_py()
    # Three decimals throughout are ordinary, if the mark is the usual one beside the separator.
    return first if bare or (mark == "," and table.delimiter != ";") else None


def _count_text(numbers: dict[int, NumericColumn]) -> int:
    return sum(int(text.sum()) for _, text in numbers.values() if text is not None)


def _likelier_first(table: Table, columns: Sequence[int]) -> tuple[str, str]:
    """Both marks. Only time depends on their order, unless as many cells have each."""
    if len(table) > LONG_TABLE:
        for column in columns[:: 1 + len(columns) // PROBED_COLUMNS]:
            cells = map(str, table.columns[column][:PROBED_ROWS].to_pylist())
            if any("," in cell and is_number(cell) for cell in cells):
                return ",", "."
    return ".", ","


def table_numbers(
    table: Table, columns: Sequence[int], decimal: str | None
) -> dict[int, NumericColumn]:
    """These columns as numbers, by the mark that more cells have. `decimal` settles a doubt."""

    def parsed(chosen: Sequence[int], mark: str) -> dict[int, NumericColumn]:
        return {column: column_numbers(table, column, mark) for column in chosen}

    mark, other = _likelier_first(table, columns)
    numbers = parsed(columns, mark)
    doubtful = [column for column in columns if numbers[column].text is not None]
    if _count_text(parsed(doubtful, other)) < _count_text(numbers):
        with_other = parsed(columns, other)
        if _count_text(with_other) < _count_text(numbers):
            mark, numbers = other, with_other
    # Where points group thousands, commas do not separate cells.
    may_group = mark == "," or decimal or table.delimiter in ("\t", ";")
    if mark != decimal and may_group and (cell := possible_thousands(table, numbers, mark)):
        raise ModstatError(
            f"{table.place(*cell)}: the {_MARKS[mark]} in {table.text(cell[1])[cell[0]]!r} may "
            f'mark decimals or thousands. For decimals pass decimal="{mark}"; otherwise save the '
            "file without thousands separators."
        )
    return numbers
