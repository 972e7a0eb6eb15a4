"""Saving a table, so that its text stays text and a failure leaves the earlier file intact."""

import gzip
import os
import pickle
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from modstat.errors import ModstatError, listing, warn
from modstat.results import worksheets
from modstat.results.worksheets import Cell, Worksheet

Writer = Callable[[pd.DataFrame, IO[bytes]], None]

# A spreadsheet calculates text that starts with one of these signs. A number is left alone, and
# so are signs without a name or a call, such as a strand (+) or a genotype (-/-).
_FORMULA = r"(?s)^\s*([=@].|[+-].*[\pL\pN(])"
_NUMBER = r"^\s*[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


def _with_named_ids(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.nlevels > 1:
        return table
    name = "gene" if table.index.name is None else str(table.index.name)
    while name in table.columns:
        name += "_id"
    return table.rename_axis(name)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return _with_named_ids(table).reset_index(allow_duplicates=True)


def _as_arrow(cells: pd.Series, formulas: list[str]) -> Any:
    """Floats as they are, which Arrow prints far faster than pandas, and the rest as text.

    Delimited text has no types, so only an apostrophe keeps a formula from running. Those that
    get one are added to `formulas`.
    """
    import pyarrow as pa
    from pyarrow import compute

    if cells.dtype == np.float64:
        return pa.array(cells, from_pandas=True)
    text = pa.array(cells.astype(str).mask(cells.isna()), pa.string(), from_pandas=True)
    if cells.dtype.kind != "O":
        return text
    matches = partial(compute.match_substring_regex, text)
    is_formula = compute.and_not(matches(_FORMULA), matches(_NUMBER))
    if not compute.any(is_formula).as_py():
        return text
    formulas += text.filter(is_formula).unique().to_pylist()
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", text, ""), text)


def write_delimited(table: pd.DataFrame, target: IO[bytes], separator: str) -> None:
    import pyarrow as pa
    from pyarrow import compute, csv

    table, formulas = _flat(table), list[str]()
    names = _as_arrow(pd.Series(list(table.columns), dtype=object), formulas).to_pylist()
    columns = [_as_arrow(cells, formulas) for _, cells in table.items()]
    if formulas:
        warn(
            f"A spreadsheet would take {listing(formulas)} for formulas, so they are written with "
            "an apostrophe in front. Write .xlsx or .parquet to keep them exactly."
        )
    header = pd.DataFrame(columns=names).to_csv(sep=separator, index=False, lineterminator="\n")
    target.write(header.encode())
    needs_quotes = any(
        compute.any(compute.match_substring_regex(column, f'["\r\n{separator}]')).as_py()
        for column in columns
        if column.type == pa.string()
    )
    style = "needed" if needs_quotes else "none"
    options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), target, options)


def _write_packed(table: pd.DataFrame, target: IO[bytes], separator: str) -> None:
    # Higher levels take several times as long, and gain little on digits.
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=target) as file:
        write_delimited(table, cast(IO[bytes], file), separator)


def _write_workbook(table: pd.DataFrame, target: IO[bytes]) -> None:
    write_sheets([("Sheet1", _flat(table))], target)


def _write_parquet(table: pd.DataFrame, target: IO[bytes]) -> None:
    try:
        _with_named_ids(table).rename(columns=str).to_parquet(target, index=True)
    except (TypeError, ValueError) as error:
        raise ModstatError(
            f"Parquet needs distinct column names and one type in each column ({error}). "
            "Correct the gene annotation, or write .csv."
        ) from error


_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_WRITERS: dict[str, Writer] = {
    **{end: partial(write_delimited, separator=sign) for end, sign in _SEPARATORS.items()},
    **{f"{end}.gz": partial(_write_packed, separator=sign) for end, sign in _SEPARATORS.items()},
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}


def check_writable(path: Path) -> None:
    """Refuse a missing folder, and a protected file, which a move would replace regardless."""
    if not path.parent.is_dir():
        raise ModstatError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    if path.is_dir():
        raise ModstatError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise ModstatError(
            f"Cannot write {path}: the file is write-protected. Choose another name, or make it "
            "writable."
        )


def writer_for(path: Path) -> Writer:
    """The writer that the name asks for, if the file can be written."""
    check_writable(path)
    for ending, writer in _WRITERS.items():
        if path.name.lower().endswith(ending):
            return writer
    raise ModstatError(f"The format of {path.name!r} is not known. End it in {listing(_WRITERS)}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file beside `path`, which takes its place once it is complete."""
    given = Path(path).expanduser()
    check_writable(given)
    target = given.resolve()
    # Not tempfile's, whose files and folders only their owner may read.
    draft = target.with_name(f".modstat-{secrets.token_hex(8)}")
    try:
        try:
            with draft.open("xb") as file:
                if target.is_file():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ModstatError(
            f"Cannot write {given}: {error.strerror or error}. Any earlier file is intact. Close "
            "it in other programs, or choose another place."
        ) from error


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Save `table`, with its index, in the format that the name asks for."""
    writer = writer_for(Path(path).expanduser())
    with replacing(path) as file:
        writer(table, file)


def write_workbook(
    sheets: Iterable[tuple[str, pd.DataFrame]], path: str | os.PathLike[str]
) -> None:
    """Save each (name, table) as a sheet, with its index."""
    with replacing(path) as file:
        write_sheets([(name, _flat(table)) for name, table in sheets], file)


# Tables as the sheets of an Excel workbook.


ROWS, COLUMNS, CHARACTERS, NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
# A spreadsheet's numbers are doubles, which would round a larger whole number.
_EXACT = 2**53


class TooLargeForExcel(ModstatError):
    """A table or a cell exceeds what the format holds."""


def _cell(value: Any) -> Cell:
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


def _worksheets(sheets: Sequence[tuple[str, pd.DataFrame]]) -> Iterator[Worksheet]:
    """Each table, without its index, under a name near the one given."""
    for _, table in sheets:
        if len(table) >= ROWS or table.shape[1] > COLUMNS:
            raise TooLargeForExcel(
                f"The table has {len(table):,} rows and {table.shape[1]:,} columns, but a "
                f"worksheet holds {ROWS - 1:,} and {COLUMNS:,}. Write .csv or .parquet."
            )
    names = sheet_names(name for name, _ in sheets)
    return (
        (name, [*map(_cell, table.columns)], [_cells(cells).tolist() for _, cells in table.items()])
        for name, (_, table) in zip(names, sheets, strict=True)
    )


def write_sheets(sheets: Sequence[tuple[str, pd.DataFrame]], target: IO[bytes]) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        worksheets.fill_workbook(_worksheets(sheets), target, scratch)


@contextmanager
def writing_workbook(sheets: Iterable[tuple[str, pd.DataFrame]], path: Path) -> Iterator[None]:
    """`write_workbook` to a new file, by another process while the caller does other work."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, TemporaryFile() as cells:
        for sheet in _worksheets([(name, _flat(table)) for name, table in sheets]):
            pickle.dump(sheet, cells)
        cells.seek(0)
        # -P keeps the modules beside the script from hiding others.
        command = [sys.executable, "-P", worksheets.__file__, str(path), scratch]
        paths = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with subprocess.Popen(command, stdin=cells, stderr=subprocess.PIPE, env=paths) as process:
            try:
                yield
                _, complaint = process.communicate()
            finally:
                process.kill()
    if process.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2] or "it was stopped"
        raise ModstatError(
            f"Cannot write {path.name}: {cause}. It needs room there and in {gettempdir()}."
        )
