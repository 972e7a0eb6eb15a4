"""Sample sheets: which column holds the ids, and which hold numbers, flags or labels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Floats
from modstat.data.align import find_ids
from modstat.data.ids import is_positional
from modstat.errors import ModstatError, listing, warn
from modstat.io.names import TOTALS, names_ids
from modstat.io.numbers import MISSING_LABELS, NumericColumn, table_numbers
from modstat.io.table import Table

# Beyond this a float no longer holds every whole number.
LARGEST_WHOLE = 2**53


def sheet_table(source: str, columns: Mapping[str, Sequence[str]], line: int) -> Table:
    """A sheet gathered from the lines of a file that start at `line`."""
    cells = [pa.chunked_array([column], pa.string()) for column in columns.values()]
    return Table(source, list(columns), cells, lambda _: line)


def plain_numbers(cells: pa.ChunkedArray, numbers: NumericColumn) -> np.ndarray | None:
    """The numbers, as integers if they are, unless the cells are text or codes such as 007."""
    values = numbers.values
    if numbers.text is not None or np.isnan(values).all():
        return None
    if pc.any(pc.match_substring_regex(cells, r"^(0[0-9]|[0-9]{16,}$)")).as_py():
        return None
    is_whole = (values == np.round(values)) & (np.abs(values) < LARGEST_WHOLE)
    return values.astype(np.int64) if is_whole.all() else values


def _one_spelling(table: Table, column: int, labels: list[str], level_case: str) -> dict[str, str]:
    """For each label, the most common of those that differ only in case or a full stop."""
    alike = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        alike[unicodedata.normalize("NFKC", label).casefold().removesuffix(".")].append(label)
    for spellings in alike.values():
        if len(spellings) > 1 and level_case == "error":
            row = list(table.text(column)).index(spellings[1])
            raise ModstatError(
                f"{table.place(row, column)}: the levels {listing(spellings)} seem to be "
                'one. Spell them alike, or pass level_case="merge" to make them one level, or '
                'level_case="keep" if they do differ.'
            )
    return {
        label: label if level_case == "keep" else spellings[0]
        for spellings in alike.values()
        for label in spellings
    }


def _warn_of_stray_text(table: Table, column: int, numbers: NumericColumn) -> None:
    if numbers.text is not None and np.isfinite(numbers.values).sum() > 2 * numbers.text.sum():
        row = int(np.argmax(numbers.text))
        warn(
            f"{table.place(row, column)}: {table.text(column)[row]!r} is not a number, so the "
            "whole column is read as labels. If it is a measurement, correct the cell or empty it."
        )


def _are_codes(cells: np.ndarray, values: Floats) -> bool:
    """Whether labels that differ would become one number, as animals 1.1 and 1.10 would.

    A whole number with empty decimals, 5.0 beside 5, is only a measurement typed in two ways.
    """
    seen = ~np.isnan(values)
    spellings = {re.sub(r"^\+|[.,]0*$", "", cell) for cell in cells[seen]}
    return len(spellings) > len(set(values[seen]))


def _typed(table: Table, column: int, numbers: NumericColumn, level_case: str) -> np.ndarray | list:
    cells = table.text(column)
    values = plain_numbers(table.trimmed(column), numbers)
    if values is not None and not _are_codes(cells, numbers.values):
        return values
    _warn_of_stray_text(table, column, numbers)
    labels = [cell for cell in cells if cell not in MISSING_LABELS]
    levels: Mapping[str, object]
    if {label.casefold() for label in labels} <= {"true", "false"}:
        levels = {label: label.casefold() == "true" for label in labels}
    else:
        levels = _one_spelling(table, column, labels, level_case)
    return [levels.get(cell, np.nan) for cell in cells]


def _likeliest_ids(table: Table, columns: list[int]) -> int:
    """With no matrix to go by: a column named like "sample" or "id", or else the first."""

    def preference(column: int) -> tuple[bool, bool]:
        name = table.names[column]
        holds_ids = names_ids(name) and len(set(table.text(column))) == len(table)
        return holds_ids and "sample" in name.lower(), holds_ids

    return max(columns, key=preference)


def _sample_rows(table: Table, ids: int) -> Table:
    """A row of units or totals would turn the numbers into labels, or pass for a sample."""
    is_sample = np.array([cell.casefold() not in ("", *TOTALS) for cell in table.text(ids)])
    if not is_sample.all():
        lines = [table.line(int(row)) for row in np.flatnonzero(~is_sample)[:8]]
        warn(f"{table.source}, line {listing(lines)}: left out, as no sample is named there.")
    return table.select(is_sample)


def _named_columns(table: Table) -> dict[int, str]:
    if not len(table):
        raise ModstatError(f"{table.source} has a header but no samples. Give a row per sample.")
    used = [i for i in range(len(table.names)) if not table.is_blank(i)]
    names = {i: table.names[i] or f"column_{i + 1}" for i in used}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ModstatError(f"{table.source} has several columns {listing(repeated)}. Rename them.")
    return names


@dataclass(frozen=True)
class SheetFile:
    """A sample sheet as its file has it. The ids are found before the rest is typed."""

    table: Table
    level_case: str = "error"
    decimal: str | None = None
    # The column of ids, if the format has one.
    ids: int | None = None

    @cached_property
    def text(self) -> pd.DataFrame:
        names = _named_columns(self.table)
        return pd.DataFrame({name: self.table.text(i) for i, name in names.items()})

    def indexed(self) -> pd.DataFrame:
        """The sheet, indexed by the column that is most like ids."""
        columns = list(_named_columns(self.table))
        return self._frame(_likeliest_ids(self.table, columns) if self.ids is None else self.ids)

    def for_samples(self, ids: pd.Index) -> pd.DataFrame:
        """The sheet with a row per sample, indexed by the column that holds `ids`, if one does."""
        match = None if is_positional(ids) else find_ids(self.text, ids, self.table.source)
        if match is None:
            return self.indexed() if is_positional(ids) else self._frame(None)
        if match.column is None:
            return replace(self, table=self.table.transposed())._frame(0)
        return self._frame(list(_named_columns(self.table))[match.column])

    def _frame(self, ids: int | None) -> pd.DataFrame:
        names = {i: name for i, name in _named_columns(self.table).items() if i != ids}
        table, index = self.table, pd.RangeIndex(len(self.table))
        if ids is not None:
            table = _sample_rows(table, ids)
            index = pd.Index(table.text(ids), name=table.names[ids] or None)
        if table.has_types:
            typed = {name: table.columns[i].to_pandas().array for i, name in names.items()}
        else:
            typed = {
                names[column]: _typed(table, column, numbers, self.level_case)
                for column, numbers in table_numbers(table, list(names), self.decimal).items()
            }
        return pd.DataFrame(typed, index)


def listed_in(sheet: SheetFile | pd.DataFrame | None, names: Iterable[str]) -> dict[str, str]:
    """Those of `names` that the sheet has as sample ids, with the sheet's spelling of each."""
    ids = pd.Index(list(dict.fromkeys(filter(None, names))), dtype=object)
    if sheet is None or not len(ids):
        return {}
    frame = sheet.text if isinstance(sheet, SheetFile) else sheet
    try:
        match = find_ids(frame, ids, "the sample sheet")
    except ModstatError:  # If the doubt holds for the true samples, their join reports it.
        return {}
    pairs = zip(match.owners, match.texts, strict=True) if match else ()
    return {ids[owner]: text for owner, text in pairs if owner >= 0}


def best_naming(sheet: SheetFile | pd.DataFrame | None, namings: list[list[str]]) -> list[str]:
    """Of several ways to name the samples, the one that the sheet uses, or else the first."""

    def preference(names: list[str]) -> tuple[bool, int, int]:
        listed = listed_in(sheet, names)
        is_usable = all(names) and len(set(names)) == len(names)
        return is_usable, len(listed), sum(name == text for name, text in listed.items())

    return max(namings, key=preference)


# The response codes that SAM's own layout has in place of sample names.


_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_CODES = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"(?P<response>{_NUMBER})",
        r"(?P<group>\d+) *Block *(?P<block>\d+)",
        rf"\( *(?P<time>{_NUMBER}) *[,;] *(?P<event>[01]) *\)",
        rf"(?P<group>-?\d+)Time(?P<time>{_NUMBER})(?:Start|End)?",
    )
]


def _kind(code: str) -> re.Pattern[str] | None:
    return next((pattern for pattern in _CODES if pattern.fullmatch(code)), None)


def sam_table(table: Table) -> Table | None:
    """The table without its margin, if it has two unnamed columns of gene names, then codes."""
    start = next(column for column in range(len(table.names)) if not table.is_blank(column))
    codes = table.names[start + 2 :]
    if any(table.names[start : start + 2]) or 2 * sum(map(bool, map(_kind, codes))) <= len(codes):
        return None
    return replace(table, names=["", "name", *codes], columns=table.columns[start:])


def _classes_or_pairs(response: pd.Series) -> dict[str, pd.Series]:
    """Pairs are −k with k. Classes count from 1. Any other numbers are a quantity."""
    codes = np.sort(response.to_numpy())
    if codes.dtype.kind != "i":
        return {}
    if codes.all() and response.is_unique and (codes == -codes[::-1]).all():
        return {"group": 1 + (response > 0), "pair": response.abs()}
    if not response.is_unique and set(codes) == set(range(1, response.nunique() + 1)):
        return {"group": response}
    return {}


def response_sheet(table: Table) -> pd.DataFrame:
    """A row per sample, by position."""
    codes = table.names[2:]
    kind = next(filter(None, map(_kind, codes)))
    fields = []
    for column, code in enumerate(codes, start=3):
        if not (match := kind.fullmatch(code)):
            raise ModstatError(
                f"{table.source}, column {column}: the response {code!r} is not written like the "
                "others. Use one of SAM's codes throughout: 1, -1, 1Block2, (50,1) or 1Time2."
            )
        fields.append(match.groupdict())
    sheet = pd.DataFrame(fields).apply(pd.to_numeric)
    if "response" in sheet:
        return sheet.assign(**_classes_or_pairs(sheet["response"]))
    if "time" in sheet and "group" in sheet:
        sheet["subject"] = np.cumsum([code.casefold().endswith("start") for code in codes])
    return sheet
