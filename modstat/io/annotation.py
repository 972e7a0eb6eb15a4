"""Gene annotation from a table, a GEO platform file or a GTF, and its join by gene id."""

import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.data.align import as_pandas
from modstat.data.dataset import Dataset
from modstat.data.ids import as_text, is_positional
from modstat.errors import ModstatError, listing, warn
from modstat.io import geo
from modstat.io.delimited import Delimited
from modstat.io.file import File, as_path, chunks
from modstat.io.genes import annotation_column
from modstat.io.load import load_table
from modstat.io.table import Row, Table

# Only these have versions: WormBase's F52C9.8 is another gene than F52C9.1. GENCODE's FASTA
# headers go on after a bar.
_VERSIONED = r"^(ENS[A-Z]*\d+|[NX][MRP]_\d+)(?:\.\d+)?(_PAR_Y)?(?:\|.*)?$"
# GEO's way to write several values in a cell.
SEVERAL = "///"
_GTF_ATTRIBUTE = re.compile(r'(gene_(?:id|name|biotype|type)|gene|transcript_id) +"?([^";]*)')
_GTF_NAMES = {"gene": "gene_name", "gene_biotype": "gene_type"}
LONGEST_GTF_LINE = 1_000_000


def _text(ids: pd.Index) -> pd.Index:
    return ids if ids.inferred_type == "string" else pd.Index(as_text(ids), dtype=object)


def without_version(ids: pd.Index) -> pd.Index:
    cells = pc.replace_substring_regex(pa.array(as_text(ids), pa.string()), _VERSIONED, r"\1\2")
    return pd.Index(cells.to_numpy(zero_copy_only=False))


def _without_any_version(ids: pd.Index) -> pd.Index:
    """Without a last .1 or the like, unless that tells two ids apart, as it does in WormBase."""
    bare = ids.str.replace(r"^(.*[A-Za-z].*)\.\d+$", r"\1", regex=True)
    return bare if bare.nunique() == ids.nunique() else ids


def _lines(path: Path) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks(path):
        *whole, rest = (rest + chunk).splitlines(keepends=True)
        if len(rest) > LONGEST_GTF_LINE:
            raise ModstatError(f"{path.name} has no line ends. Download the GTF again.")
        yield from whole
    yield rest


def _gtf_transcripts(path: Path) -> pd.DataFrame:
    """A row per transcript, and per gene without one. GTFs are long, so this streams."""
    rows, seen = [], set()
    for number, line in enumerate(_lines(path), start=1):
        start = line.find(b'transcript_id "')
        transcript = line[start : line.find(b'"', start + 15)] if start >= 0 else b""
        if transcript in seen or not line.strip() or line.lstrip(b"\xef\xbb\xbf")[:1] == b"#":
            continue
        fields = line.decode(errors="replace").rstrip().split("\t")
        found = _GTF_ATTRIBUTE.findall(fields[8]) if len(fields) > 8 else []
        row = {_GTF_NAMES.get(key, key): value for key, value in found[::-1] if value}
        if not found:
            raise ModstatError(
                f"{path.name}, line {number} is not GTF, which has nine columns, the last with "
                'gene_id "…". Download it again, or convert GFF3 with gffread -T.'
            )
        if "transcript_id" in row:
            seen.add(transcript or None)
        rows.append({**row, "chromosome": fields[0], "strand": fields[6]})
    columns = ["transcript_id", "gene_id", "gene_name", "gene_type", "chromosome", "strand"]
    return pd.DataFrame(rows, columns=columns).dropna(axis=1, how="all")


def _as_frame(table: Table) -> pd.DataFrame:
    seen: Counter[str] = Counter()
    columns = {}
    for i, name in enumerate(table.names):
        if not table.is_blank(i):
            seen[name] += 1
            label = f"{name} {seen[name]}" if seen[name] > 1 else name or f"column_{i + 1}"
            columns[label] = annotation_column(table, i)
    frame = pd.DataFrame(columns)
    return frame.mask(frame.isin(["", "NA", "---"]))


def _table_of(file: File, ids: pd.Index) -> Table:
    if file.is_text and (platform := geo.platform_table(file)):
        return platform
    table = load_table(file)
    names = pd.Index(table.names)
    # A table of transcripts and genes often has no header.
    if file.is_text and (names.str.match(_VERSIONED).any() or ids.isin(names[:2]).any()):
        text = Delimited(file.name, file.utf8).in_own_dialect()
        return text.table(Row(0, [f"column_{i + 1}" for i in range(len(names))]))
    return table


def load_annotation(given: object, ids: pd.Index) -> tuple[pd.DataFrame, str]:
    """A table that may hold `ids` in any of its columns, and its name for messages."""
    if isinstance(given, str | PathLike):
        path = as_path(given)
        if {".gtf", ".gff", ".gff3"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
            return _gtf_transcripts(path), path.name
        return _as_frame(_table_of(File.load(path), ids)), path.name
    table = as_pandas(given)
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        raise ModstatError(f"Expected a file or a DataFrame, not a {type(given).__name__}.")
    if not table.columns.is_unique:
        raise ModstatError("The table has several columns of one name. Rename them.")
    has_index = not is_positional(table.index) and table.index.name not in table.columns
    return table.reset_index() if has_index else table, "the table"


def id_column(table: pd.DataFrame, ids: pd.Index, source: str) -> tuple[int, pd.Index, pd.Index]:
    """The column that holds the most of `ids`, then these and its own, spelt alike."""
    if table.empty:
        raise ModstatError(f"There are no rows in {source}. Export it again.")
    ours = _text(ids)
    best = (0, 0, ours, ours)
    for respell in (_text, without_version, _without_any_version):
        if respell is _without_any_version and 2 * best[0] >= len(ids):
            break
        wanted = respell(ours)
        sought = pa.array(wanted.to_numpy(), pa.string())
        for position, (_, column) in enumerate(table.items()):
            theirs = respell(_text(pd.Index(column)))
            filled = pa.array(theirs.to_numpy(), pa.string(), mask=column.isna().to_numpy())
            count = pc.sum(pc.is_in(sought, filled)).as_py()
            if count > best[0]:
                best = (count, position, wanted, theirs)
            if count == len(ids):
                return best[1:]
    if not best[0]:
        raise ModstatError(
            f"None of the ids, such as {listing(ids[:3])}, is in {source}, whose first row is "
            f"{listing(table.iloc[:1].to_numpy().ravel(), 4)}. Use annotation with this kind of id."
        )
    return best[1:]


def _one_row_each(rows: pd.DataFrame) -> pd.DataFrame:
    """Where an id's rows differ, its cell lists their values."""
    merged = rows.groupby(level=0, sort=False).first()
    for name, column in rows.items():
        pairs = pd.DataFrame({"id": rows.index, "value": column.to_numpy()}).dropna()
        pairs = pairs.drop_duplicates()
        if (several := pairs["id"].duplicated(keep=False)).any():
            texts = pd.Series(as_text(pairs["value"]), pairs["id"].to_numpy())
            listed = texts[several.to_numpy()].groupby(level=0).agg(SEVERAL.join)
            merged[name] = listed.combine_first(texts[~several.to_numpy()])
    return merged


def annotated(data: Dataset, given: object) -> Dataset:
    """`data` with the table's columns beside its genes."""
    data.check_in_step()
    ids = data.genes.index
    if is_positional(ids):
        raise ModstatError("The data has no gene ids. Make it from a DataFrame indexed by them.")
    table, source = load_annotation(given, ids)
    column, ours, theirs = id_column(table, ids, source)
    rows = table.drop(columns=table.columns[column]).set_axis(theirs)[theirs.isin(ours)]
    if not rows.index.is_unique:
        rows = _one_row_each(rows.drop(columns="transcript_id", errors="ignore"))
    found = ours.isin(rows.index)
    note = f"Annotated {found.sum():,} of {len(ids):,} genes from {source}"
    if np.mean(found) < 0.5:
        warn(f"{note}. Those that it lacks include {listing(ids[~found], 4)}.")
    added = rows.reindex(ours).set_axis(ids)
    result = data.derive(data.matrix)
    kept = data.genes.drop(columns=added.columns, errors="ignore")
    result.genes = pd.concat([kept, added], axis=1)
    result.note(note)
    return result
