"""The formats of GSEA and GenePattern: GCT matrices, CLS classes and GMT gene sets."""

import re
from dataclasses import replace
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.errors import ModstatError, listing, warn
from modstat.io.delimited import Delimited
from modstat.io.file import File
from modstat.io.numbers import is_number
from modstat.io.sheet import sheet_table
from modstat.io.table import Row, Table

_GCT = re.compile(rb'\s*"?#1\.[23]"?[\s,;]*[\r\n]')
_CLS = re.compile(rb"\s*(#[ \t]*numeric\s+#|\d+[ \t]+\d+[ \t]+1\s+#)", re.IGNORECASE)
# In version 1.3, this marks missing annotation.
_GCT_MISSING = ("-666", "-666.0")


def is_gct(file: File) -> bool:
    return bool(_GCT.match(file.utf8))


def is_cls(file: File) -> bool:
    return bool(_CLS.match(file.utf8))


def _gct_sizes(source: str, rows: list[Row]) -> list[int]:
    """The numbers of genes, samples, annotation columns and rows that describe the samples."""
    sizes = " ".join(rows[1].cells).split() if len(rows) > 2 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise ModstatError(
            f"{source}, line 2 must give the numbers of genes and samples, and line 3 the "
            "column names. Add them, or remove the first line to read it as a plain table."
        )
    return [*map(int, sizes), 1, 0][:4]


def _without_missing_marks(table: Table, annotation: range) -> Table:
    columns = list(table.columns)
    for column in annotation:
        cells = table.trimmed(column)
        columns[column] = pc.if_else(pc.is_in(cells, pa.array(_GCT_MISSING)), "", cells)
    return replace(table, columns=columns)


def read_gct(file: File) -> tuple[Table, int, Table | None]:
    """The table, the position of its first sample, and the sheet that version 1.3 may hold."""
    text = Delimited(file.name, file.utf8).in_own_dialect()
    opening = list(islice(text.rows(), 3))
    n_genes, n_samples, n_annotation, n_described = _gct_sizes(file.name, opening)
    names, first = opening[2].filled, n_annotation + 1
    if len(names) - first != n_samples:
        raise ModstatError(
            f"{file.name}, line {opening[1].line}, column 2 declares {n_samples:,} samples, but "
            f"line {opening[2].line} names {len(names) - first:,}. Correct whichever is wrong."
        )
    described = list(islice(text.rows(), 3, 3 + n_described))
    table = text.table(Row((opening + described)[-1].line, names))
    if len(table) != n_genes:
        raise ModstatError(
            f"{file.name}, line {opening[1].line}, column 1 declares {n_genes:,} genes, but "
            f"{len(table):,} follow. If the file is truncated, get it again; otherwise correct "
            "the number."
        )
    if "1.3" in opening[0].cells[0]:
        table = _without_missing_marks(table, range(1, first))
    if not described:
        return table, first, None
    facts = _without_missing_marks(Table.of_rows(file.name, names, described), range(1, len(names)))
    cells = zip(*(facts.text(column) for column in range(first, len(names))), strict=True)
    columns = {"": names[first:], **dict(zip(facts.text(0), cells, strict=True))}
    return table, first, sheet_table(file.name, columns, described[0].line)


def _numeric_cls(source: str, lines: list[str]) -> pd.DataFrame:
    profiles: dict[str, list[float]] = {}
    for line in lines:
        if line.startswith("#"):
            values = profiles.setdefault(line[1:].strip(), [])
        elif profiles and all(is_number(cell) and "," not in cell for cell in line.split()):
            values += map(float, line.split())
        else:
            raise ModstatError(f"{source}: {line[:40]!r} must be a #name, or numbers below one.")
    if len({len(values) for values in profiles.values()}) != 1:
        raise ModstatError(f"Each profile in {source} must have one number per sample.")
    return pd.DataFrame(profiles)


def _class_names(source: str, names: list[str], labels: list[str]) -> dict[str, str]:
    """GSEA gives the names to labels in order of appearance; GenePattern counts from 0."""
    found = list(dict.fromkeys(labels))
    if set(found) <= set(names):
        return {name: name for name in names}
    by_name = {name.casefold(): name for name in names}
    if all(label.casefold() in by_name for label in found):
        return {label: by_name[label.casefold()] for label in found}
    if len(found) != len(names) or set(found) & set(names):
        raise ModstatError(
            f"In {source}, it is not clear which of the labels {listing(found)} on line 3 stands "
            f"for which of the classes {listing(names)} on line 2. Write the class names "
            "themselves as the labels."
        )
    if all(map(str.isdecimal, found)) and found != sorted(found, key=int):
        warn(
            f"In {source}, the labels {listing(found)} are read as {listing(names)}, by their "
            "order of appearance, as GSEA does. GenePattern would count the classes from 0: if "
            "that is meant, write the class names themselves as the labels."
        )
    return dict(zip(found, names, strict=True))


def read_cls(file: File) -> pd.DataFrame:
    """A sheet without ids, to be matched by position."""
    first, *rest = [line.strip() for line in file.utf8.decode().splitlines() if line.strip()]
    if first.startswith("#"):
        return _numeric_cls(file.name, rest)
    n_samples, n_classes = map(int, first.split()[:2])
    names, labels = "".join(rest[:1]).lstrip("#").split(), " ".join(rest[1:]).split()
    if (len(labels), len(names)) != (n_samples, n_classes):
        raise ModstatError(
            f"{file.name}, line 1 declares {n_samples} samples in {n_classes} classes, but "
            f"{len(labels)} labels and {len(names)} class names follow. Correct whichever is "
            "wrong; names may not hold spaces."
        )
    classes = _class_names(file.name, names, labels)
    return pd.DataFrame({"group": [classes[label] for label in labels]})


def gene_sets(file: File) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(file.utf8.splitlines(), start=1):
        # Line by line, so that a stray quote in a description stays on its line.
        row = next(Delimited(file.name, line).rows(), None)
        if row is None or (row.extent == 1 and row.cells[0].startswith("#")):
            continue
        name, genes = row.cells[0], [gene for gene in row.cells[2:] if gene]
        if len(row.cells) < 2 or not name or "\t" in row.cells[1]:
            raise ModstatError(
                f"{file.name}, line {number} is not a gene set. Give its name, a description "
                "and its genes, separated by tabs, and close any quotes."
            )
        if name in sets:
            raise ModstatError(f"{file.name}, line {number} repeats the set {name!r}. Rename it.")
        sets[name] = list(dict.fromkeys(genes))
    if not sets:
        raise ModstatError(f"{file.name} holds no gene sets. Download or save it again.")
    return sets
