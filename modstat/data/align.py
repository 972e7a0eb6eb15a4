"""The one join of a table to the matrix's samples or genes.

Sheets, Series, designs, weights and masks all come through `join`. The ids are sought in the
index, in every column and in the header. A respelling is taken only where it is one to one, and
position only where nothing could be an id.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modstat.arrays import Ints
from modstat.data.ids import (
    Axis,
    as_text,
    could_be_ids,
    is_distinct_text,
    is_positional,
    likeness,
    numbers_them_otherwise,
    says_ids,
    spellings,
)
from modstat.errors import ModstatError, listing

_PER_RUN = re.compile(r"lane|fastq|file|flowcell|(?<![a-z])(run|fq|r[12])(?![a-z])", re.IGNORECASE)
_TRANSPOSE = "The matrix seems the wrong way round: it must be genes × samples, so pass data.T."


def as_pandas(given: Any) -> Any:
    """A Polars, Arrow or xarray object as pandas has it, with its names. Others pass."""
    return given.to_pandas() if hasattr(type(given), "to_pandas") else given


@dataclass(frozen=True)
class Match:
    """Where a table holds the matrix's ids."""

    # For each of the table's ids, its position in the matrix, or -1.
    owners: Ints
    texts: list[str]
    # The position of the column that holds them; None for the index or the header.
    column: int | None = None
    in_header: bool = False
    spelling: str | None = None

    @property
    def count(self) -> int:
        """How many of the matrix's ids were found."""
        return len(np.unique(self.owners[self.owners >= 0]))


class JoinedRows(NamedTuple):
    """A row for each id that was found, in the matrix's order, and what a summary should say."""

    table: pd.DataFrame
    # The positions in the matrix of the ids that were found; None if all were.
    kept: Ints | None = None
    notes: tuple[str, ...] = ()


class _Ids:
    """The matrix's ids, respelt on demand."""

    def __init__(self, ids: pd.Index, axis: Axis) -> None:
        self.texts, self.axis = as_text(ids), axis
        self._places: dict[str | None, dict[str, int]] = {}

    def match(self, texts: list[str]) -> Match:
        """By the spelling that finds the most ids, and makes no two of either side alike."""
        best = Match(np.full(len(texts), -1), texts)
        distinct, most = list(dict.fromkeys(texts)), 0
        for name, respell in spellings(self.axis):
            if name not in self._places:
                keys = list(map(respell, self.texts))
                places = dict(zip(keys, range(len(keys)), strict=True))
                self._places[name] = places if len(places) == len(set(self.texts)) else {}
            places = self._places[name]
            owner = {text: places[key] for text in distinct if (key := respell(text)) in places}
            if most < len(owner) == len(set(owner.values())):
                owners = np.array([owner.get(text, -1) for text in texts])
                best, most = Match(owners, texts, spelling=name), len(owner)
            if most in (len(distinct), len(self.texts)):
                break
        return best


def _is_count(text: str, n_ids: int) -> bool:
    return text.isdecimal() and int(text) <= 2 * n_ids


def _column_matches(table: pd.DataFrame, ids: _Ids) -> Iterator[Match]:
    n_ids = len(ids.texts)
    has_decimals = ids.axis == "sample" and any(re.search(r"\d\.\d", text) for text in ids.texts)
    for position, (name, column) in enumerate(table.items()):
        if column.dtype.kind == "f" and not has_decimals and (column % 1 > 0).any():
            continue
        match = replace(ids.match(as_text(column)), column=position)
        found = [text for text, owner in zip(match.texts, match.owners, strict=True) if owner >= 0]
        if not says_ids(name) and all(_is_count(text, n_ids) for text in found):
            # Ids such as 1, 2, 3 also turn up in a column of doses or days.
            is_credible = match.count == len(found) == min(n_ids, len(table))
        else:
            is_credible = 2 * match.count > n_ids or (
                ids.axis == "sample" and (match.count == len(table) or could_be_ids(column))
            )
        if found and is_credible:
            yield match


def find_ids(table: pd.DataFrame, ids: pd.Index, name: str, axis: Axis = "sample") -> Match | None:
    """The index, column or header of `table` that holds the most of `ids`, if any holds some."""
    wanted = _Ids(ids, axis)
    matches = []
    if ids.nlevels > 1 and all(level in table.columns for level in ids.names):
        matches.append(wanted.match(as_text(pd.MultiIndex.from_frame(table[list(ids.names)]))))
    elif not is_positional(table.index):
        matches.append(wanted.match(as_text(table.index)))
    if not (matches and matches[0].count == len(ids) and not matches[0].spelling):
        matches += _column_matches(table, wanted)
        if axis == "sample" and not is_positional(table.columns):
            header = replace(wanted.match(as_text(table.columns)), in_header=True)
            matches += [header] if 2 * header.count > max(2, table.shape[1] - 1) else []

    def is_named(match: Match) -> bool:
        return match.column is None or says_ids(table.columns[match.column])

    def rank(match: Match) -> tuple[int, bool, bool, bool]:
        return match.count, not match.in_header, is_named(match), not match.spelling

    best = max(matches, key=rank, default=None)
    if best is None or not best.count:
        return None
    rivals = [match for match in matches if rank(match) == rank(best)]
    is_a_covariate = (
        not is_named(best)
        and len(table) == len(ids)
        and all(_is_count(text, len(ids)) for text in best.texts)
        and (best.owners != np.arange(len(ids))).any()
    )
    if is_a_covariate or any((match.owners != best.owners).any() for match in rivals):
        places = ("its index" if m.column is None else table.columns[m.column] for m in rivals)
        raise ModstatError(
            f"It is not clear which {axis} each row of {name} belongs to: the ids could be in "
            f"{listing(places)}. Call their column 'id' and no other, or say which with set_index."
        )
    return best


def _typed(column: pd.Series) -> pd.Series:
    """Numbers come as text from a transposed sheet, where each column mixes kinds."""
    numbers = pd.to_numeric(column, errors="coerce")
    is_same = numbers.count() == column.count() and numbers.nunique() == column.nunique()
    return numbers if is_same else column


def _transposed(table: pd.DataFrame, match: Match, typed: bool) -> pd.DataFrame:
    """A sheet with a column per sample. Its variables are named in the index or first column."""
    has_names = is_positional(table.index) and match.owners[0] < 0
    names = pd.Index(table.iloc[:, 0] if has_names else table.index).rename(None)
    rows = table.iloc[:, match.owners >= 0].T.set_axis(names, axis=1)
    return rows.infer_objects().apply(_typed) if typed else rows


def _one_row_each(
    rows: pd.DataFrame, owners: Ints, ids: pd.Index, name: str, axis: Axis
) -> tuple[pd.DataFrame, list[Hashable]]:
    """Merge the rows of a sheet by lane, without the columns that describe a lane."""
    groups = rows.reset_index(drop=True).groupby(owners, sort=True)
    varies = groups.nunique() > 1
    differing = [label for label in rows.columns if varies[label].any(axis=None)]
    per_run = [
        label
        for label in differing
        if axis == "sample"
        and rows.shape[1] > 1
        and (_PER_RUN.search(str(label)) or is_distinct_text(rows[label]))
    ]
    for label in differing:
        # Beside a run's name, a number that every row has its own of is that run's size.
        if label not in per_run and not (per_run and rows[label].is_unique):
            raise ModstatError(
                f"The {axis} ids {listing(ids[varies.index[varies[label]]])} stand more than once "
                f"in {name}, with different values of {label!r}. Keep one row for each, or make "
                "the rows agree."
            )
    return groups.first().drop(columns=differing), differing


def _check_position(table: pd.DataFrame, ids: pd.Index, name: str) -> None:
    index = table.index
    if index.dtype.kind in "iu" and not index.equals(ids) and index.sort_values().equals(ids):
        raise ModstatError(
            f"The index of {name} holds row numbers in another order, and the data has no "
            "ids, so the match is ambiguous. Use sort_index() to match by those "
            "numbers, or reset_index(drop=True) to match by position."
        )


def _check_numbering(table: pd.DataFrame, ids: pd.Index, name: str) -> None:
    """A matrix whose samples are called 0, 1, 2 cannot be told from one without ids."""
    for position, label in enumerate(table.columns):
        if not says_ids(label):
            continue
        column = table.iloc[:, position]
        numbers = pd.Index(column) if column.dtype.kind in "iu" else ids
        if not numbers.equals(ids) and numbers.sort_values().equals(ids):
            raise ModstatError(
                f"The column {label!r} of {name} numbers the samples in another order than its "
                f"rows, so the match is ambiguous. Use sort_values({label!r}, ignore_index=True) "
                "to match by those numbers, or drop the column to match by position."
            )


def _id_places(table: pd.DataFrame, ids: pd.Index, axis: Axis) -> list[tuple[str, list[str]]]:
    """Whatever could be ids, as words for a message and as text."""
    columns = [
        column
        for _, column in table.items()
        if axis == "sample" and (could_be_ids(column) or numbers_them_otherwise(column, ids))
    ]
    places = [(f"column {column.name!r} has", as_text(column)) for column in columns]
    return places if is_positional(table.index) else [("ids are", as_text(table.index)), *places]


def _unmatched(
    places: list[tuple[str, list[str]]], ids: pd.Index, other_ids: pd.Index, name: str, axis: Axis
) -> ModstatError:
    wanted, others = as_text(ids), set(as_text(other_ids))
    where, texts = max(places, key=lambda place: likeness(place[1], wanted))
    is_transposed = not is_positional(other_ids) and any(others <= set(p[1]) for p in places)
    remedy = (
        f"Spell the ids alike. If its rows are in the matrix's order, give it the {axis} ids as "
        "its index, with set_axis."
    )
    return ModstatError(
        f"The {axis}s {listing(ids)} are missing from {name}, whose {where} {listing(texts, 4)}. "
        + (_TRANSPOSE if is_transposed else remedy)
    )


def join(
    table: Any,
    ids: pd.Index,
    other_ids: pd.Index,
    name: str,
    axis: Axis = "sample",
    *,
    absent: str = "",
    drop: bool = False,
    typed: bool = True,
    in_columns: bool = True,
) -> JoinedRows:
    """The table's rows in the matrix's order, under the ids of whichever has some.

    `other_ids` are those of the matrix's other axis, to recognise a transposed matrix. Messages
    call the table `name`. Ids that it lacks are an error whose remedy is `absent`, unless `drop`.
    A table that is not `typed` holds a file's text, which stays text. Without `in_columns`, only
    the index is searched, as that of a Series.
    """
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise ModstatError(f"Pass {name} as a DataFrame with a row per {axis}.")
    if is_positional(ids) and axis == "sample" and in_columns:
        _check_numbering(table, ids, name)
    if table.index.equals(ids):
        return JoinedRows(table.set_axis(table.index if is_positional(ids) else ids))
    searched = table if in_columns else table.iloc[:, :0]
    match = None if is_positional(ids) else find_ids(searched, ids, name, axis)
    if match is None:
        if not is_positional(ids) and (places := _id_places(searched, ids, axis)):
            raise _unmatched(places, ids, other_ids, name, axis)
        if len(table) != len(ids):
            raise ModstatError(
                f"The data has {len(ids):,} {axis}s, but {name} has {len(table):,} entries. "
                + (_TRANSPOSE if len(table) == len(other_ids) else f"Give one per {axis}.")
            )
        _check_position(table, ids, name)
        return JoinedRows(table.set_axis(table.index if is_positional(ids) else ids))
    return _joined(table, match, ids, name, axis, absent, drop, typed)


def _joined(
    table: pd.DataFrame,
    match: Match,
    ids: pd.Index,
    name: str,
    axis: Axis,
    absent: str,
    drop: bool,
    typed: bool,
) -> JoinedRows:
    found = np.flatnonzero(match.owners >= 0)
    owners, notes = match.owners[found], []
    # Gene ids may repeat in the matrix: each takes the row of the last, which stands for them.
    codes = pd.factorize(np.array(as_text(ids), dtype=object))[0]
    last = np.zeros(codes.max() + 1, dtype=np.intp)
    np.maximum.at(last, codes, np.arange(len(ids)))
    has_row = np.isin(last[codes], owners)
    if not has_row.all() and not drop:
        spare = [text for text, owner in zip(match.texts, match.owners, strict=True) if owner < 0]
        raise ModstatError(
            f"The {axis}s {listing(ids[~has_row])} are missing from {name}"
            + (f", whose other ids are {listing(spare, 4)}. " if spare else ". ")
            + (absent or "Add them, or drop them from the data.")
        )
    if match.spelling:
        theirs, ours = next(
            (text, own)
            for text, own in zip(np.take(match.texts, found), as_text(ids[owners]), strict=True)
            if text != own
        )
        notes.append(
            f"Matched {name} by id, allowing for {match.spelling}: {str(theirs)!r} is {ours!r}"
        )
    rows = _transposed(table, match, typed) if match.in_header else table.iloc[found]
    if len(owners) > match.count:
        rows, left_out = _one_row_each(rows, owners, ids, name, axis)
        owners = np.unique(owners)
        without = f", without {listing(left_out)}" if left_out else ""
        notes.append(f"Merged the repeated rows of {name}{without}")
    if not has_row.all():
        notes.append(f"Left out {listing(ids[~has_row])}, missing from {name}")
    rows = rows.iloc[pd.Index(owners).get_indexer(last[codes][has_row])].set_axis(ids[has_row])
    return JoinedRows(rows, None if has_row.all() else np.flatnonzero(has_row), tuple(notes))


def join_positions(
    index: pd.Index, ids: pd.Index, other_ids: pd.Index, name: str, axis: Axis = "sample"
) -> tuple[Ints | None, tuple[str, ...]]:
    """Where each of `ids` stands in `index` (`None` if in step), and `join`'s notes."""
    if index.equals(ids) or (is_positional(index) and len(index) == len(ids)):
        return None, ()
    places = pd.DataFrame({"row": np.arange(len(index))}, index)
    table, _, notes = join(places, ids, other_ids, name, axis, in_columns=False)
    order = table["row"].to_numpy()
    return None if np.array_equal(order, np.arange(len(index))) else order, notes
