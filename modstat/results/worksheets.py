"""Putting plain cells into a workbook.

XlsxWriter holds the GIL for seconds, so this file also runs as a process of its own. It imports
nothing of modstat's, and so starts at once.
"""

import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, TypeAlias

Cell: TypeAlias = str | float | bool | None
# A sheet's name, its header and its columns.
Worksheet: TypeAlias = tuple[str, Sequence[Cell], Sequence[Sequence[Cell]]]

_WIDTH = 15


def fill_workbook(sheets: Iterable[Worksheet], target: IO[bytes] | str, scratch: str) -> None:
    import xlsxwriter

    # ZIP64 is only allowed by this, for a sheet of several gigabytes.
    options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(target, options) as book:
            for name, header, columns in sheets:
                sheet = book.add_worksheet(name)
                sheet.freeze_panes(1, 1)
                sheet.set_column(0, len(header) - 1, _WIDTH)
                # Not `sheet.write`, which takes some text for formulas and links.
                writers = {
                    str: sheet.write_string,
                    float: sheet.write_number,
                    bool: sheet.write_boolean,
                }
                for row, cells in enumerate(chain([header], zip(*columns, strict=True))):
                    for column, cell in enumerate(cells):
                        if cell is not None:
                            writers[type(cell)](row, column, cell)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _unpickled(file: IO[bytes]) -> Iterator[Worksheet]:
    with suppress(EOFError):
        while True:
            yield pickle.load(file)


if __name__ == "__main__":
    fill_workbook(_unpickled(sys.stdin.buffer), *sys.argv[1:])
