"""Telling a matrix's samples from the gene ids and annotation beside them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from modstat.arrays import Floats, Mask
from modstat.errors import ModstatError, listing
from modstat.io.names import (
    annotation_names,
    annotation_words,
    may_name_total,
    name_stem,
    names_ids,
)
from modstat.io.numbers import NumericColumn, column_numbers, is_number, is_total, table_numbers
from modstat.io.table import Table

# Such as 1,234.5, (0.5), <5, −2e−3, 7* or 12%.
_MISWRITTEN_NUMBER = re.compile(r"[-−–(<>~]? ?\d[\d\s.,'．]*([eE][-−+]\d+)?([-)%]|\*+)?")
# A workbook's cell in the format of a date or time. Numbers up to 25,000 fall before 1970.
_DATE_CELL = re.compile(r"(\d{4})-\d\d-\d\d( [\d:.]+)?|\d\d:\d\d:[\d.]+")
# What pandas, readr and R call row names that they wrote without a name and read back.
_REREAD_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.\d+|X(\.\d+)?")
# Row numbers stay below this, and the Entrez ids of a whole genome do not.
MOST_ROW_NUMBER = 1_000_000


@dataclass(frozen=True)
class Roles:
    """The positions of a table's columns, by what they hold."""

    ids: int | None
    annotation: list[int]
    samples: dict[int, Floats]


def sample_values(table: Table, column: int, numbers: NumericColumn) -> Floats:
    """A sample's values, which may be missing but not text."""
    if numbers.text is not None:
        row = int(np.argmax(numbers.text))
        cell = table.text(column)[row]
        remedy = (
            "In Excel, reset the cell's format to General, and check the number that it shows."
            if _DATE_CELL.fullmatch(cell)
            else "Write plain numbers, with one kind of decimal mark and no thousands separators, "
            "and NA or nothing for a missing value."
        )
        if numbers.text.mean() > 0.5 and not _is_miswritten(cell):
            remedy += f" If it describes the genes, pass annotation=[{table.names[column]!r}]."
        raise ModstatError(f"{table.place(row, column)}: {cell!r} is not a number. {remedy}")
    return numbers.values


def _is_miswritten(text: str) -> bool:
    date = _DATE_CELL.fullmatch(text)
    return bool(_MISWRITTEN_NUMBER.fullmatch(text) or (date and int(date[1] or 0) < 1970))


def _is_prose(table: Table, column: int, numbers: NumericColumn) -> bool:
    """Symbols may have a few numbers among them; a sample has one marker, such as "n.d."."""
    if numbers.text is None:
        return False
    texts = table.trimmed(column).filter(numbers.text).unique().to_numpy(zero_copy_only=False)
    if 2 * sum(map(_is_miswritten, texts)) > len(texts):
        return False
    return len(texts) > int(np.isfinite(numbers.values).sum())


def _is_empty_note(table: Table, column: int, numbers: NumericColumn) -> bool:
    """An empty column is a sample that failed only if others are named like it."""
    if not np.isnan(numbers.values).all() or numbers.text is not None:
        return False
    return list(map(name_stem, table.names)).count(name_stem(table.names[column])) == 1


def _check_has_header(table: Table, listed: Collection[str]) -> None:
    corner, *rest = table.names
    if corner and not names_ids(corner) and not any(name in listed for name in rest):
        texts = [name for name in rest if not is_number(name) and name not in ("", "NA")]
        if len(texts) < len(rest) / 2:
            raise ModstatError(
                f"{table.source} seems to have no header: its table starts with "
                f"{listing(table.names, 4)}. Add a row of sample names, or if these are the "
                "names, write 'gene' in the first cell."
            )


def _holds_ids(table: Table, numbers: NumericColumn) -> bool:
    """Whether a first column with an unknown name holds ids, which may be whole numbers."""
    values = numbers.values
    if numbers.text is not None or not len(values):
        return True
    stem, *others = (name.rstrip("0123456789") for name in table.names)
    could_be_ids = stem not in others and (values == np.round(values)).all()
    distinct = len(np.unique(values)) / len(values)
    if could_be_ids and distinct == 1:
        return True
    if any(map(names_ids, table.names[1:])) and not (could_be_ids and distinct > 0.5):
        return False
    raise ModstatError(
        f"The first column of {table.source}, {table.names[0]!r}, holds numbers that do not look "
        f"like gene ids. If they are, pass annotation=[{table.names[0]!r}]; otherwise add a "
        "column of ids, or pass a sample sheet that lists this sample."
    )


def _row_names(table: Table, used: list[int], listed: Collection[str]) -> list[int]:
    """The first columns, as long as they have no name of their own."""
    unnamed: list[int] = []
    for column in used[:-1]:
        name = table.names[column]
        is_first = column == used[0]
        if name in listed or not (_REREAD_INDEX.fullmatch(name) or (is_first and not name)):
            break
        # A sample may be called X too, but it would follow the ids.
        if name.startswith("X") and not all(_row_numbers(table, i) is not None for i in unnamed):
            break
        unnamed.append(column)
    return unnamed


def _row_numbers(table: Table, column: int) -> Floats | None:
    """The column's values, if they could be the row numbers of this table or a longer one."""
    if not len(table) or not table.trimmed(column)[0].as_py().isdecimal():
        return None
    values = column_numbers(table, column, ".").values
    is_whole = (values == np.round(values)) & (values < MOST_ROW_NUMBER)
    return values if is_whole.all() and len(np.unique(values)) == len(values) else None


def _beside_row_numbers(table: Table, unnamed: list[int], others: list[int]) -> list[int] | None:
    """The `others` with the ids first, if some are only the row numbers of R or pandas."""
    numbered = {i: rows for i in unnamed if (rows := _row_numbers(table, i)) is not None}
    rest = [column for column in others if column not in numbered]
    if not numbered or not rest:
        return None
    gapped = [i for i, rows in numbered.items() if rows[0] > 1 or (np.diff(rows) != 1).any()]
    if gapped and not (names_ids(table.names[rest[0]]) and all(table.text(rest[0]))):
        return None
    # Those of a subset could be ids of another kind, so they are kept as annotation.
    return rest + gapped


def _id_column(table: Table, others: list[int]) -> int | None:
    if others and others[0] == 0:
        return 0
    named = [column for column in others if table.names[column].casefold() in ("gene", "id")]
    named += [column for column in others if names_ids(table.names[column])]
    return next(iter(named + others), None)


def _check_annotation(table: Table, annotation: Collection[str]) -> None:
    if unknown := [name for name in annotation if name not in table.names]:
        raise ModstatError(
            f"annotation= names {listing(unknown)}, but the columns of {table.source} are "
            f"{listing(table.names, 20)}."
        )


def _check_samples(table: Table, samples: Collection[int]) -> None:
    if unnamed := [column + 1 for column in samples if not table.names[column]]:
        raise ModstatError(
            f"The columns {listing(unnamed)} of {table.source} hold numbers but have no name. "
            "Give each sample a name, in a single header row."
        )
    if not samples:
        raise ModstatError(
            f"{table.source} has no column of numbers beside the gene ids; its columns are "
            f"{listing(table.names)}. Give a row per gene and a column per sample, separated by "
            "commas, tabs or semicolons."
        )


def _without_totals(
    table: Table, samples: dict[int, Floats], listed: Collection[str]
) -> dict[int, Floats]:
    for column, values in samples.items():
        if table.names[column] not in listed and may_name_total(table.names[column]):
            rest = {other: cells for other, cells in samples.items() if other != column}
            if is_total(values, np.array(list(rest.values()))):
                return rest
    return samples


def declared_roles(
    table: Table,
    ids: int | None,
    columns: Collection[int],
    annotation: Collection[str],
    decimal: str | None,
) -> Roles:
    """For a format that says which columns are samples."""
    _check_annotation(table, annotation)
    kept = [column for column in columns if table.names[column] not in annotation]
    numbers = table_numbers(table, kept, decimal)
    samples = {column: sample_values(table, column, numbers[column]) for column in kept}
    others = [i for i in range(len(table.names)) if i != ids and i not in samples]
    return Roles(ids, [i for i in others if not table.is_blank(i)], samples)


def column_roles(
    table: Table, listed: Collection[str], annotation: Collection[str], decimal: str | None
) -> Roles:
    """Columns `listed` in the sample sheet are samples. Others go by their name and content."""
    _check_has_header(table, listed)
    _check_annotation(table, annotation)
    used = [column for column in range(len(table.names)) if not table.is_blank(column)]
    known = annotation_names(table.names)
    unnamed = _row_names(table, used, listed)
    candidates = [
        column
        for column in used
        if table.names[column] not in annotation
        and column not in unnamed
        and not pa.types.is_dictionary(table.columns[column].type)
        and (table.names[column] in listed or not known[column])
    ]
    samples = {}
    for column, numbers in table_numbers(table, candidates, decimal).items():
        if table.names[column] not in listed and (
            _holds_ids(table, numbers)
            if column == used[0]
            else _is_prose(table, column, numbers) or _is_empty_note(table, column, numbers)
        ):
            continue
        samples[column] = sample_values(table, column, numbers)
    samples = _without_totals(table, samples, listed)
    _check_samples(table, samples)
    others = [column for column in used if column not in samples]
    if named := _beside_row_numbers(table, unnamed, others):
        return Roles(named[0], named[1:], samples)
    ids = _id_column(table, others)
    return Roles(ids, [column for column in others if column != ids], samples)


# Refusing a plain table in which the columns of numbers may not all be samples.


FEWEST_ROWS, COMPARED_ROWS = 20, 400
# Samples share their genes' levels: most rank the genes alike, and on a like scale.
RELATED, UNRELATED = 0.7, 0.3
MOST_SCALE_RATIO = 50
MOST_LONG_MEASURES = 3


def _unlike_the_rest(values: Floats) -> Mask:
    """Which columns differ from most in kind, in scale, or in how they rank the genes."""
    frame = pd.DataFrame(values[:: 1 + len(values) // COMPARED_ROWS]).replace([-np.inf], np.nan)
    is_whole = (frame.round().eq(frame) | frame.isna()).all()
    size = frame.abs().mean()
    ranks = frame.rank(pct=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        agreement = ranks.corrwith(ranks.median(axis=1))
    return (
        (is_whole & (is_whole.mean() <= 0.5))
        | (is_whole & (frame.diff()[1:] > 0).all())
        | ~size.between(size.median() / MOST_SCALE_RATIO, size.median() * MOST_SCALE_RATIO)
        | ((agreement < UNRELATED) & (agreement.median() > RELATED))
    ).to_numpy()


def doubtful_columns(names: list[str], values: Floats) -> list[str]:
    """Those named like annotation, and those that are like no other in name or in values."""
    hints = [annotation_words(name) for name in names]
    uses = Counter(word for found in hints for word in found)
    doubtful = np.array([any(uses[word] < len(names) for word in found) for found in hints])
    stems = pd.Index(list(map(name_stem, names)))
    is_alone = ~stems.duplicated(keep=False)
    if is_alone.any() and len(values) >= FEWEST_ROWS and len(names) > 2:
        doubtful |= is_alone & _unlike_the_rest(values)
    return [name for name, doubt in zip(names, doubtful, strict=True) if doubt]


def refuse_columns(source: str, doubtful: list[str], has_sheet: bool) -> None:
    if doubtful:
        raise ModstatError(
            f"The columns {listing(doubtful, 30)} of {source} "
            + ("are missing from the sample sheet, and " if has_sheet else "hold numbers, but ")
            + "do not look like samples. If they describe the genes, name them in annotation=; "
            "if they are samples, list them in the sheet given as samples=."
        )


def check_not_long(table: Table, roles: Roles) -> None:
    """In a long table, two columns of labels cross: each pair of gene and sample has one row."""
    if roles.ids is None or len(roles.samples) > MOST_LONG_MEASURES or not roles.annotation:
        return
    first, first_labels = pd.factorize(table.text(roles.ids))
    if not 1 < len(first_labels) < len(table):
        return
    for column in roles.annotation:
        second, labels = pd.factorize(table.text(column))
        cells = len(np.unique(first * len(labels) + second))
        if len(labels) < cells == len(table) > len(first_labels) * len(labels) / 2:
            pair = [table.names[roles.ids], table.names[column]]
            if len(first_labels) < len(labels):
                pair.reverse()
            guess = (*pair, table.names[max(roles.samples)])
            raise ModstatError(
                f"{table.source} seems to be a long table, with a row per gene and sample. Name "
                f"its columns of genes, samples and values, such as long={guess!r}. If it is a "
                "matrix, pass a sheet that lists its samples."
            )
