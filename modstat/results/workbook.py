"""Tables as the sheets of an Excel workbook (Office Open XML, ECMA-376).

Arrow joins whole columns of cells at once. The libraries that write cell by cell take several
times as long as all the rest of an analysis.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from numbers import Real
from typing import IO, Any

import numpy as np
import pandas as pd

from modstat.errors import ModstatError

ROWS, COLUMNS, CHARACTERS, NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
_CELLS_AT_ONCE = 1 << 18
# A spreadsheet's numbers are doubles, which would round a larger whole number.
_EXACT = 2**53

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# What XML cannot hold is written _xHHHH_, and so is the underscore of text that looks like that.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_NEEDS_CARE = r"[&<>\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|_x"
_TEXT = ' t="inlineStr"><is><t xml:space="preserve">', "</t></is></c>"
_NUMBER = "><v>", "</v></c>"


def _escaped(text: str) -> str:
    return escape(_UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text), quote=False)


def _cell(value: Any) -> str | None:
    """What follows the cell's address, or None for an empty cell."""
    if isinstance(value, bool | np.bool_):
        return f' t="b"><v>{int(value)}</v></c>'
    if pd.isna(value) is True:
        return None
    limit = _EXACT if isinstance(value, int | np.integer) else np.inf
    if isinstance(value, Real) and abs(float(value)) < limit:
        return str(value).join(_NUMBER)
    if len(text := str(value)) > CHARACTERS:
        raise ModstatError(
            f"The text {text[:20]!r}… has {len(text):,} characters, but an Excel cell holds "
            f"{CHARACTERS:,}. Write .csv or .parquet."
        )
    return _escaped(text).join(_TEXT)


def _cells(column: pd.Series) -> Any:
    """`_cell` of every value. Arrow does the plain ones, and Python the few that need care."""
    import pyarrow as pa
    from pyarrow import compute

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return _cells(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if column.dtype.kind in "fiu":
        plain, (start, end) = pa.array(column, from_pandas=True), _NUMBER
        odd = np.abs(column.to_numpy(np.float64, na_value=0)) >= _EXACT
    elif pd.api.types.infer_dtype(column) == "string":
        plain, (start, end) = pa.array(column.to_numpy(object, na_value=None), pa.string()), _TEXT
        is_long = compute.greater(compute.binary_length(plain), CHARACTERS)
        odd = compute.or_(compute.match_substring_regex(plain, _NEEDS_CARE), is_long)
        odd = odd.fill_null(False).to_numpy(zero_copy_only=False)
    else:
        return pa.array(map(_cell, column), pa.string())
    cells = compute.binary_join_element_wise(start, plain.cast(pa.string()), end, "")
    if not odd.any():
        return cells
    return compute.replace_with_mask(cells, odd, pa.array(map(_cell, column[odd]), pa.string()))


def _letters(position: int) -> str:
    return (_letters(position // 26 - 1) if position >= 26 else "") + chr(65 + position % 26)


def _rows(table: pd.DataFrame, first: int) -> Any:
    """The XML of the table's rows, numbered from `first`."""
    import pyarrow as pa
    from pyarrow import compute

    join = compute.binary_join_element_wise
    numbers = pa.array(np.arange(first, first + len(table))).cast(pa.string())
    cells = [
        join(f'<c r="{_letters(position)}', numbers, '"', _cells(column), "")
        for position, (_, column) in enumerate(table.items())
    ]
    rows = join('<row r="', numbers, '">', *cells, "</row>", "", null_handling="skip")
    return compute.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()


def _sheet(table: pd.DataFrame) -> Iterator[Any]:
    """With the header and the ids frozen."""
    n_rows, n_columns = table.shape
    yield (
        f'{_XML}<worksheet {_MAIN}><dimension ref="A1:{_letters(n_columns - 1)}{n_rows + 1}"/>'
        '<sheetViews><sheetView workbookViewId="0"><pane xSplit="1" ySplit="1" topLeftCell="B2" '
        'activePane="bottomRight" state="frozen"/></sheetView></sheetViews>'
        f'<cols><col min="1" max="{n_columns}" width="15" customWidth="1"/></cols><sheetData>'
    ).encode()
    yield _rows(pd.DataFrame([list(table.columns)], dtype=object), 1)
    step = max(1, _CELLS_AT_ONCE // n_columns)
    for start in range(0, n_rows, step):
        yield _rows(table.iloc[start : start + step], start + 2)
    yield b"</sheetData></worksheet>"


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


def _length(name: str) -> int:
    return len(name.encode("utf-16-le")) // 2


def _relationships(targets: Iterable[tuple[str, str]]) -> str:
    items = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, start=1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{items}</Relationships>'


def _package(names: Sequence[str], paths: Sequence[str]) -> dict[str, str]:
    """The files that say what the workbook holds."""
    kinds = {"workbook.xml": "sheet.main", "styles.xml": "styles"}
    types = "".join(
        f'<Override PartName="/xl/{path}" '
        f'ContentType="{_TYPE}officedocument.spreadsheetml.{kind}+xml"/>'
        for path, kind in (kinds | dict.fromkeys(paths, "worksheet")).items()
    )
    sheets = "".join(
        f'<sheet name="{_escaped(name).replace(chr(34), "&quot;")}" sheetId="{i}" r:id="rId{i}"/>'
        for i, name in enumerate(names, start=1)
    )
    style = '<xf numFmtId="0" fontId="0" fillId="0" borderId="0"'
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{types}</Types>',
        "_rels/.rels": _relationships([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relationships(
            [*(("worksheet", path) for path in paths), ("styles", "styles.xml")]
        ),
        "xl/styles.xml": f'<styleSheet {_MAIN}><fonts count="1"><font><sz val="11"/>'
        '<name val="Calibri"/></font></fonts><fills count="2"><fill>'
        '<patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
        '</fills><borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border>'
        f'</borders><cellStyleXfs count="1">{style}/></cellStyleXfs>'
        f'<cellXfs count="1">{style} xfId="0"/></cellXfs><cellStyles count="1">'
        '<cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
    }


def write_sheets(sheets: Sequence[tuple[str, pd.DataFrame]], target: IO[bytes]) -> None:
    """Write each table, without its index, under a name near the one given. Text stays text."""
    for _, table in sheets:
        if len(table) >= ROWS or table.shape[1] > COLUMNS:
            raise ModstatError(
                f"The table has {len(table):,} rows and {table.shape[1]:,} columns, but a "
                f"worksheet holds {ROWS - 1:,} and {COLUMNS:,}. Write .csv or .parquet."
            )
    paths = [f"worksheets/sheet{number + 1}.xml" for number in range(len(sheets))]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for path, text in _package(sheet_names(name for name, _ in sheets), paths).items():
            book.writestr(path, _XML + text)
        for path, (_, table) in zip(paths, sheets, strict=True):
            # Only a sheet near 2 GB gets ZIP64, which some readers refuse.
            with book.open(f"xl/{path}", "w", force_zip64=table.size > 15_000_000) as file:
                file.writelines(_sheet(table))
