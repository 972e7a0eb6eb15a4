"""A file for each sample: finding the files, naming their samples, and making one matrix."""

import glob
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Floats, Ints
from modstat.data.ids import as_text
from modstat.errors import ModstatError, listing, warn
from modstat.io.annotation import id_column, without_version
from modstat.io.columns import Roles, column_roles, declared_roles
from modstat.io.file import FilePath, as_path
from modstat.io.formats import chosen_measure, format_of, position_of
from modstat.io.genes import gene_table
from modstat.io.names import name_key
from modstat.io.table import Table

# The names that quantifiers give their files. RSEM writes two, of which the genes are the usual.
_KNOWN_FILES = ("quant.sf", "abundance.tsv", "ReadsPerGene.out.tab", ".genes.results")
_ISOFORMS = ".isoforms.results"
_TABLES = (".txt", ".tsv", ".csv", ".tab", ".counts", ".count", ".out", ".cnt", "")
_ENDINGS = re.compile(
    r"((^|[._-])(quant|abundance|genes|isoforms|results|counts?|htseq|featurecounts?|salmon"
    r"|kallisto|rsem|star)|_?ReadsPerGene|\.(gz|sf|txt|tsv|csv|tab|out|cnt|xlsx?|parquet))+$",
    re.IGNORECASE,
)
_GEO_PREFIX = re.compile(r"(GSM\d+)[._-](.+)")
# The share of reads on the genes' own strand. Libraries between these bands are in doubt.
STRAND_SHARES = {"unstranded": (0.4, 0.6), "forward": (0.8, 1.0), "reverse": (0.0, 0.2)}


def _unpacked_name(path: Path) -> str:
    return path.name.removesuffix(".gz")


def _in_folder(folder: Path, others: Collection[Path]) -> list[Path]:
    files = [
        Path(name)
        for depth in ("*", "*/*", "*/*/*")
        for name in glob.glob(f"{glob.escape(str(folder))}/{depth}")  # noqa: PTH207 No hidden files
        if Path(name).is_file() and Path(name).resolve() not in others
    ]
    for endings in (_KNOWN_FILES, _ISOFORMS):
        if known := [path for path in files if _unpacked_name(path).endswith(endings)]:
            return known
    kinds = {path: Path(_unpacked_name(path)).suffix.lower() for path in files}
    kinds = {path: kind for path, kind in kinds.items() if kind in _TABLES}
    if not kinds:
        return []
    usual = Counter(kinds.values()).most_common(1)[0][0]
    if left_out := [path.name for path, kind in kinds.items() if kind != usual]:
        warn(
            f"In {folder}, the {usual} files are read as samples, and not {listing(left_out)}. "
            "To choose otherwise, pass a pattern or a list."
        )
    return [path for path, kind in kinds.items() if kind == usual]


def find_files(given: FilePath | Iterable[FilePath], others: Iterable[object]) -> list[Path] | None:
    """The files in a list, pattern or folder, but for the `others`; `None` for a single file."""
    skipped = {as_path(path).resolve() for path in others if isinstance(path, str | Path)}
    if (
        isinstance(given, Iterable)
        and not isinstance(given, str)
        and getattr(given, "ndim", 1) == 1
    ):
        entries = list(map(as_path, given))
    elif (path := as_path(given)).is_dir():
        entries = [path]
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        entries = [match for match in matches if match.resolve() not in skipped]
    else:
        return None
    found = [
        file
        for entry in entries
        for file in (sorted(_in_folder(entry, skipped)) if entry.is_dir() else [entry])
    ]
    if not found:
        raise ModstatError(
            f"There are no sample files in {given}. Check the path, or give a pattern such as "
            "'counts/*.txt'."
        )
    return found


def namings(paths: Sequence[Path]) -> list[list[str]]:
    """Ways to name each file's sample, the usual first. A sheet may choose another."""
    # From the file upwards: quant.sf is named by its folder, and so is a/star/counts.txt.
    levels = list(zip(*(path.absolute().parts[::-1] for path in paths), strict=False))
    stems = [[_ENDINGS.sub("", part) for part in level] for level in levels]
    found = [names for names in stems if all(names) and len(set(names)) == len(paths)]
    differing = [level for level in levels[::-1] if len(set(level)) > 1] or levels[:1]
    found.append(["/".join(parts) for parts in zip(*differing, strict=True)])
    if len(set(found[0])) < len(paths):
        raise ModstatError(
            f"The files {listing(map(str, paths))} do not each name a sample of their own. "
            "Give each file once, with its sample's name in its own or its folder's."
        )
    if all(geo := [_GEO_PREFIX.fullmatch(name) for name in found[0]]):
        found += [[match[part] for match in geo if match] for part in (2, 1)]
    found += [[path.name for path in paths], [path.parent.name for path in paths]]
    return [names for names in found if len(set(names)) == len(paths)]


def strand_of(forward: Floats, reverse: Floats, names: Sequence[str]) -> str:
    """The kind of library that STAR's totals for the two strands show, in every sample."""
    shares = forward / np.maximum(forward + reverse, 1)
    for strand, (low, high) in STRAND_SHARES.items():
        if ((low <= shares) & (shares <= high)).all():
            return strand
    extremes = sorted({int(shares.argmin()), int(shares.argmax())})
    raise ModstatError(
        "It is not clear which of STAR's columns to read: the forward strand has "
        + " and ".join(f"{shares[i]:.0%} of the reads of {names[i]}" for i in extremes)
        + '. Pass measure="unstranded", "forward" or "reverse", as the library kit says.'
    )


class SampleFile(NamedTuple):
    """One sample's table, and the columns of numbers that are needed, by what they hold."""

    kind: str
    table: Table
    roles: Roles
    columns: dict[str, Floats]

    @property
    def ids(self) -> pa.ChunkedArray:
        return self.table.trimmed(self.roles.ids or 0)


def sample_file(
    table: Table, measure: str | None, annotation: Collection[str], decimal: str | None
) -> SampleFile:
    """One sample, with its lengths and abundances, or the counts of all three strands."""
    known = format_of(table.names)
    if known and known.per_sample:
        offered = known.offered(table.names)
        chosen = chosen_measure(table.source, offered, measure or offered[0])
        measures = {"values": chosen}
        if known.stranded and not measure:
            chosen, measures = "counts", {strand: strand for strand in offered[:3]}
        columns = {role: min(known.columns(table.names, m)) for role, m in measures.items()}
        if known.lengths and known.abundance and chosen == offered[0]:
            columns["lengths"] = position_of(table.names, known.lengths) or 0
            columns["abundance"] = position_of(table.names, known.abundance) or 0
        roles = declared_roles(
            table, position_of(table.names, *known.ids), columns.values(), annotation, decimal
        )
        unused = {i for m in offered for i in known.columns(table.names, m)}
        roles = replace(roles, annotation=[i for i in roles.annotation if i not in unused])
        kind = f"{known.name}'s {chosen}" if known.name else "counts"
    else:
        roles, kind = _one_column(table, measure, annotation, decimal), measure or "counts"
        columns = {"values": min(roles.samples)}
    if not len(table):
        raise ModstatError(f"{table.source} has a header but no genes. Export it again.")
    return SampleFile(kind, table, roles, {role: roles.samples[i] for role, i in columns.items()})


def _one_column(
    table: Table, measure: str | None, annotation: Collection[str], decimal: str | None
) -> Roles:
    """A plain table of ids and counts, perhaps with annotation."""
    if measure:
        chosen = chosen_measure(table.source, table.names[1:], measure)
        return declared_roles(table, 0, [table.names.index(chosen)], annotation, decimal)
    roles = column_roles(table, (), annotation, decimal)
    if len(roles.samples) > 1:
        raise ModstatError(
            f"{table.source} has several columns of numbers, "
            f"{listing(table.names[i] for i in roles.samples)}, where one sample is expected. "
            "Name the one to read in measure=, or read a whole matrix by it"
        )
    return roles


def _in_order_of(first: SampleFile, file: SampleFile) -> SampleFile:
    if file.kind != first.kind:
        raise ModstatError(
            f"The files are of several kinds: {first.table.source} has {first.kind}, and "
            f"{file.table.source} has {file.kind}. Read one kind at a time."
        )
    if file.ids.equals(first.ids):
        return file
    ids, wanted = (pd.Index(each.ids.to_numpy()) for each in (file, first))
    differing = ids.symmetric_difference(wanted)
    if len(differing) or not (ids.is_unique and wanted.is_unique):
        raise ModstatError(
            f"{first.table.source} has {len(wanted):,} genes and {file.table.source} has "
            f"{len(ids):,}; they disagree on {listing(differing, 4) or 'the repeated ids'}. If a "
            "file is truncated, get it again; otherwise quantify all against one annotation."
        )
    rows = ids.get_indexer(wanted)
    table = replace(file.table, columns=[cells.take(rows) for cells in file.table.columns])
    return file._replace(table=table, columns={k: v[rows] for k, v in file.columns.items()})


class SideBySide:
    """Gathers the samples' numbers as their files are read. Only the first one's text is kept."""

    def __init__(self, first: SampleFile) -> None:
        self.first, self._agreed = first, first.roles.annotation
        self._columns = {role: [values] for role, values in first.columns.items()}

    def add(self, file: SampleFile) -> None:
        file, table = _in_order_of(self.first, file), self.first.table
        theirs = dict(zip(file.table.names, file.table.columns, strict=True))
        self._agreed = [
            i
            for i in self._agreed
            if table.names[i] in theirs and theirs[table.names[i]].equals(table.columns[i])
        ]
        for role, values in file.columns.items():
            self._columns[role].append(values)

    def finish(self) -> tuple[pd.DataFrame, dict[str, Floats]]:
        """The annotation on which the files agree, and a matrix for each role."""
        matrices = {role: np.column_stack(columns) for role, columns in self._columns.items()}
        roles = replace(self.first.roles, annotation=self._agreed)
        genes, is_gene = gene_table(self.first.table, roles, next(iter(matrices.values())))
        if is_gene.all():
            return genes, matrices
        return genes[is_gene], {role: matrix[is_gene] for role, matrix in matrices.items()}


# From transcripts to genes, as tximport does it (Soneson, Love and Robinson 2015).


# With fewer in the table, it belongs to another annotation than the one that was quantified.
LEAST_MATCHED = 0.5


class GeneLevel(NamedTuple):
    genes: pd.DataFrame
    counts: Floats
    lengths: Floats | None
    note: str


def _gene_column(table: pd.DataFrame, transcripts: int, source: str) -> int:
    """The column called like "gene id", or else the first beside the transcripts."""
    others = [i for i in range(table.shape[1]) if i != transcripts]
    if not others:
        raise ModstatError(f"{source} needs two columns, of transcripts and of their genes.")
    keys = {i: name_key(str(table.columns[i])) for i in others}
    named = [i for i in others if "gene" in keys[i] and "id" in keys[i]]
    named += [i for i in others if "gene" in keys[i]]
    return (named + others)[0]


def _genes_of(ids: pd.Index, table: pd.DataFrame, source: str) -> tuple[Ints, pd.DataFrame] | None:
    """Each transcript's position among the genes, or -1, and the genes in order of their ids."""
    column, ours, theirs = id_column(table, ids, source)
    if re.fullmatch("(ensembl)?gene(id)?", name_key(str(table.columns[column]))):
        return None
    gene = table.columns[_gene_column(table, column, source)]
    rows = table.drop(columns=table.columns[column]).set_axis(theirs)
    rows = rows[rows[gene].notna() & (rows[gene] != "")]
    owners = pd.Series(as_text(rows[gene]), rows.index, dtype=object)
    if not owners.index.is_unique:
        owners = owners[owners.index.isin(ours)]
        owners = owners[~pd.MultiIndex.from_arrays([owners.index, owners]).duplicated()]
        if len(shared := owners.index[owners.index.duplicated()].unique()):
            raise ModstatError(
                f"In {source}, the transcripts {listing(shared)} belong to several genes. Keep "
                "one row for each."
            )
    found = pa.array(owners.reindex(ours).to_numpy(), pa.string(), from_pandas=True)
    gene_ids = found.drop_null().unique().sort()
    codes = pc.index_in(found, gene_ids).fill_null(-1).to_numpy()
    genes = pd.DataFrame(
        index=pd.Index(gene_ids.to_pylist(), name=gene if isinstance(gene, str) else None)
    )
    if rows.shape[1] > 1:
        described = rows.drop(columns=gene).groupby(np.array(as_text(rows[gene])))
        genes = genes.join(described.first().loc[:, described.nunique().max() <= 1])
    return codes, genes


def _filled_lengths(lengths: Floats, otherwise: Floats) -> Floats:
    """Where a gene is not expressed, the geometric mean of its other lengths."""
    known = lengths > 0
    n_known = known.sum(axis=1)
    typical = np.exp(np.log(np.where(known, lengths, 1)).sum(axis=1) / np.maximum(n_known, 1))
    return np.where(known, lengths, np.where(n_known, typical, otherwise)[:, None])


def to_genes(
    ids: pd.Index, matrices: dict[str, Floats], table: pd.DataFrame, source: str
) -> GeneLevel | None:
    """Counts add up. A gene's length is its transcripts' mean, weighted by their abundance.

    `None` if the ids are genes already, as in RSEM's gene files.
    """
    if (owners := _genes_of(ids, table, source)) is None:
        return None
    codes, genes = owners
    found = codes >= 0
    note = f"Summed {found.sum():,} of {len(ids):,} transcripts into {len(genes):,} genes"
    if not found.all():
        counts = matrices["values"]
        problem = (
            f"{(~found).sum():,} of {len(ids):,} transcripts, with "
            f"{np.nansum(counts[~found]) / max(np.nansum(counts), 1):.1%} of the counts, have no "
            f"gene in {source}: {listing(without_version(ids[~found]), 4)}."
        )
        if found.mean() < LEAST_MATCHED:
            raise ModstatError(f"{problem} Use the annotation from which the index was built.")
        warn(f"{problem} They are left out.")
    order = np.flatnonzero(found)[np.argsort(codes[found], kind="stable")]
    starts = np.searchsorted(codes[order], np.arange(len(genes)))

    def by_gene(values: Floats) -> Floats:
        return np.add.reduceat(values[order], starts)

    if "lengths" not in matrices:
        return GeneLevel(genes, by_gene(matrices["values"]), None, note)
    lengths, abundance = matrices["lengths"], matrices["abundance"]
    totals = by_gene(abundance)
    weighted = by_gene(abundance * lengths) / np.where(totals > 0, totals, 1)
    plain = by_gene(lengths.mean(axis=1)) / by_gene(np.ones(len(ids)))
    filled = _filled_lengths(weighted, plain)
    return GeneLevel(genes, by_gene(matrices["values"]), filled, note)
