"""GEO's series matrix and DataSet (GDS) files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from modstat.errors import ModstatError
from modstat.io.delimited import Delimited
from modstat.io.file import File
from modstat.io.sheet import sheet_table
from modstat.io.table import Row, Table

_OPENING = re.compile(rb'\s*"?(!Series_|!Sample_|!series_matrix_|\^(DATABASE|DATASET|SERIES) =)')
_BEGIN = re.compile(rb"!(series_matrix|dataset)_table_begin")
_END = re.compile(rb"!(series_matrix|dataset)_table_end")
_GDS_TITLE = re.compile(r"#(GSM\d+)\s=\sValue\sfor\sGSM\d+:\s(.*?)(;\ssrc:.*)?$")
# A field runs to the next one, since its cells may hold line breaks.
_RECORD = re.compile(rb'(?:\A|(?<=[\r\n]))("?!Sample_(?:[^\r\n]++|[\r\n](?!"?!|"?\Z))*+)')
_PLATFORM = re.compile(rb"!platform_table_begin[^\r\n]*")


class Fact(NamedTuple):
    key: str
    sample: str
    value: str
    is_characteristic: bool = False


def is_geo(file: File) -> bool:
    return bool(_OPENING.match(file.utf8))


def _split(file: File) -> tuple[bytes, Delimited, Row]:
    """The description, the table with all that precedes it, and the table's header."""
    if not (begin := _BEGIN.search(file.utf8)):
        raise ModstatError(
            f"{file.name} has no series matrix or DataSet table: it is truncated, or another kind "
            "of SOFT file. Download the GSE…_series_matrix.txt.gz or GDS….soft.gz from GEO."
        )
    if not (end := _END.search(file.utf8, begin.end())):
        raise ModstatError(
            f"{file.name} is truncated: it stops at line {len(file.utf8.splitlines())}, before "
            "the end of its table. Download it again."
        )
    description = file.utf8[: begin.start()]
    # Free text may have stray quotes, so only its lines are kept, for their count.
    skipped = b"\n" * len(file.utf8[: begin.end()].splitlines()[1:])
    text = Delimited(file.name, skipped + file.utf8[begin.end() : end.start()].rstrip(b'"'))
    header = next((row for row in text.rows() if row.extent > 1), None)
    if header is None:
        raise ModstatError(f"The table of {file.name} names no samples. Download it again.")
    return description, text, Row(header.line, header.filled)


def geo_table(file: File) -> Table:
    _, text, header = _split(file)
    table = text.table(header)
    if not len(table):
        raise ModstatError(
            f"The table of {file.name} is empty, as in most RNA-seq series: the values are in the "
            "series' supplementary files. Read one of those with samples= set to this file, or "
            "take the sample sheet alone with ms.read_samples."
        )
    return table


def _series_facts(source: str, description: bytes, ids: list[str]) -> Iterator[Fact]:
    """Characteristics go by their key, since a row may hold another one for each sample."""
    for record in _RECORD.finditer(description):
        name, *cells = next(Delimited(source, re.sub(rb"[\r\n]+", b" ", record[1])).rows()).cells
        if len(cells) < len(ids) or any(cells[len(ids) :]):
            number = len(description[: record.start(1) + 1].splitlines())
            raise ModstatError(
                f"{source}, line {number} describes {len(cells)} samples, but the table has "
                f"{len(ids)}. Download the file again."
            )
        field = name.removeprefix("!Sample_").removesuffix("_ch1")
        for sample, cell in zip(ids, cells, strict=False):
            key, colon, value = cell.partition(":")
            if field.startswith("characteristics") and colon:
                channel = field.removeprefix("characteristics")
                yield Fact(key.strip() + channel, sample, value.strip(), is_characteristic=True)
            elif field != "geo_accession":
                yield Fact(field, sample, cell)


def _dataset_facts(description: bytes) -> Iterator[Fact]:
    text = description.decode()
    for line in text.splitlines():
        if title := _GDS_TITLE.match(line.strip()):
            yield Fact("title", title[1], title[2])
    for subset in text.split("^SUBSET")[1:]:
        fields = dict(re.findall(r"!subset_(\w+) = ([^\r\n]*)", subset))
        for sample in re.findall(r"GSM\d+", fields.get("sample_id", "")):
            yield Fact(fields.get("type", "subset").strip(), sample, fields.get("description", ""))


def geo_sheet(file: File) -> Table:
    """A row per sample, and a column for each field, characteristic or type of subset."""
    description, _, header = _split(file)
    ids = [name for name in header.cells if re.fullmatch(r"GSM\d+", name)] or header.cells[1:]
    spelling: dict[str, str] = {}
    facts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    found = [*_series_facts(file.name, description, ids), *_dataset_facts(description)]
    # The submitter's "status" or "type" keeps its name, and GEO's own field gives way.
    taken = {fact.key.casefold() for fact in found if fact.is_characteristic}
    for key, sample, value, is_characteristic in found:
        if not is_characteristic and key.casefold() in taken:
            key = f"geo_{key}"
        elif key == "geo_accession":
            key = "cited_geo_accession"
        if value and key:
            facts[spelling.setdefault(key.casefold(), key)][sample].append(value)
    columns = {key: ["; ".join(values[sample]) for sample in ids] for key, values in facts.items()}
    return sheet_table(file.name, {"geo_accession": ids, **columns}, line=1)


def platform_table(file: File) -> Table | None:
    """The probes' annotation, if this is a platform's annot or SOFT file."""
    if not (begin := _PLATFORM.search(file.utf8)):
        return None
    if (end := file.utf8.find(b"!platform_table_end", begin.end())) < 0:
        raise ModstatError(f"{file.name} stops before the end of its table. Download it again.")
    skipped = b"\n" * len(file.utf8[: begin.end()].splitlines()[1:])
    # SOFT has no quoting: a quote is part of the text.
    text = Delimited(file.name, skipped + file.utf8[begin.end() : end].replace(b'"', b"'"))
    if (header := next(text.rows(), None)) is None:
        raise ModstatError(
            f"The table of {file.name} is empty. Download the platform's full table."
        )
    return text.table(header, trimmed=True)
