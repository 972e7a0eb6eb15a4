"""The one reader: from a file, or a file per sample, to a Dataset joined to its sheet."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.align import as_pandas
from modstat.data.dataset import Dataset
from modstat.data.ids import file_stem
from modstat.data.intake import as_dataset
from modstat.data.threads import run_in_order
from modstat.errors import ModstatError, listing
from modstat.io import geo, per_sample
from modstat.io.annotation import load_annotation
from modstat.io.columns import (
    Roles,
    check_not_long,
    column_roles,
    declared_roles,
    doubtful_columns,
    refuse_columns,
)
from modstat.io.file import File
from modstat.io.formats import MEASURED, Format, chosen_measure, format_of, position_of
from modstat.io.genes import as_matrix, with_marks
from modstat.io.gsea_files import is_cls, is_gct, read_cls, read_gct
from modstat.io.load import load_table
from modstat.io.long import pivot
from modstat.io.names import name_key
from modstat.io.numbers import table_numbers
from modstat.io.per_sample import to_genes
from modstat.io.sheet import SheetFile, best_naming, listed_in, response_sheet, sam_table
from modstat.io.table import Table

GivenSheet: TypeAlias = SheetFile | pd.DataFrame | None


def _run_names(names: list[str]) -> list[str]:
    """Without their folders and endings, unless only those tell them apart."""
    stems = list(map(file_stem, names))
    return stems if all(stems) and len(set(stems)) == len(set(names)) else names


def _renamed(data: Dataset, ids: list[str]) -> Dataset:
    samples = data.samples.set_axis(pd.Index(ids, name=data.samples.index.name))
    return Dataset.assemble(data.matrix, data.genes, samples, data.record)


@dataclass(frozen=True)
class Reader:
    """The options of one call of `read` or `read_samples`."""

    samples: object = None
    annotation: Collection[str] = ()
    measure: str | None = None
    long: Sequence[str] | None = None
    tx2gene: object = None
    contaminants: str = "keep"
    missing_samples: str = "error"
    worksheet: str | None = None
    decimal: str | None = None
    level_case: str = "error"

    # The sample sheet

    def sheet(self, file: File, wanted: Collection[str] = ()) -> SheetFile | pd.DataFrame:
        if file.is_text and is_cls(file):
            return read_cls(file)
        if file.is_text and geo.is_geo(file):
            return SheetFile(geo.geo_sheet(file), self.level_case, ".", ids=0)
        return SheetFile(load_table(file, self.worksheet, wanted), self.level_case, self.decimal)

    def _given_sheet(self, names: Collection[str]) -> GivenSheet:
        given = as_pandas(self.samples)
        if given is None or isinstance(given, pd.DataFrame):
            return given
        wanted = {*names, *map(file_stem, names)} - {""}
        return replace(self, worksheet=None).sheet(File.load(given), wanted)

    def _joined(self, data: Dataset, sheet: GivenSheet) -> Dataset:
        ids = data.samples.index
        frame = sheet.for_samples(ids) if isinstance(sheet, SheetFile) else sheet
        return as_dataset(data, frame, missing_samples=self.missing_samples)

    # One file for all samples

    def matrix(self, path: Path) -> Dataset:
        file = File.load(path)
        if file.is_text and geo.is_geo(file):
            table, own = (
                geo.geo_table(file),
                SheetFile(geo.geo_sheet(file), self.level_case, ".", 0),
            )
            described = own.indexed()
            columns = [i for i, name in enumerate(table.names) if name in described.index]
            return self._described(table, columns, described)
        if file.is_text and file.utf8.startswith((b"^Annotation", b"^PLATFORM")):
            raise ModstatError(
                f"{file.name} describes a platform's probes, and has no values. Read the series "
                "or DataSet, and pass this file to data.annotate."
            )
        if file.is_text and is_gct(file):
            table, first, facts = read_gct(file)
            described = facts and SheetFile(facts, self.level_case, ids=0).indexed()
            return self._described(table, list(range(first, len(table.names))), described)
        table = load_table(file, self.worksheet)
        if (coded := sam_table(table)) is not None:
            responses = response_sheet(coded)
            return self._described(coded, list(range(2, len(coded.names))), responses, True)
        known = format_of(table.names)
        if known and known.per_sample and not self.long:
            return self.sample_files([path], table)
        if self.long or (known and known.runs):
            data = self._pivoted(table, known)
            sheet = self._given_sheet(list(data.samples.index))
        else:
            sheet = self._given_sheet(table.names)
            data = self._wide(table, known, sheet)
        return self._finished(with_marks(data) if known and known.proteins else data, sheet)

    def h5ad(self, path: Path, layer: str | None) -> Dataset:
        try:
            import anndata
        except ImportError as error:
            raise ModstatError(
                f"Reading {path.name} needs the anndata package: pip install anndata."
            ) from error
        try:
            stored = anndata.read_h5ad(path)
        except (OSError, KeyError, TypeError) as error:
            raise ModstatError(f"Cannot read {path} as AnnData: {error}. Check it.") from error
        self._check_one_measure(path.name)
        data = as_dataset(stored, layer=layer)
        return self._finished(data, self._given_sheet(list(map(str, data.samples.index))))

    def _check_one_measure(self, source: str) -> None:
        if self.measure or self.long:
            raise ModstatError(f"{source} holds one matrix. Leave measure= and long= out.")

    def _described(
        self, table: Table, columns: list[int], own: pd.DataFrame | None, unnamed: bool = False
    ) -> Dataset:
        """A matrix whose file says which columns are samples, and may describe them."""
        self._check_one_measure(table.source)
        ids = pd.RangeIndex(len(columns)) if unnamed else None
        data = as_dataset(
            as_matrix(table, declared_roles(table, 0, columns, self.annotation, self.decimal), ids),
            own,
        )
        return self._finished(data, self._given_sheet(table.names))

    def _wide(self, table: Table, known: Format | None, sheet: GivenSheet) -> Dataset:
        """A column per sample, or several, of which one measure is taken."""
        listed = listed_in(sheet, table.names)
        described = known if known and known.measures else MEASURED
        measure = self._measure(table, described, listed, sheet)
        if measure is None:
            return self._plain(table, known, listed, sheet)
        runs = described.columns(table.names, measure)
        if known:
            roles = declared_roles(
                table, position_of(table.names, *known.ids), runs, self.annotation, self.decimal
            )
        else:
            others = [name for i, name in enumerate(table.names) if name and i not in runs]
            chosen = {table.names[i] for i in runs}
            roles = column_roles(table, chosen, [*others, *self.annotation], self.decimal)
        names = [" ".join(runs[i].replace(":", " ").split()) for i in roles.samples]
        full = [table.names[i] for i in roles.samples]
        names = _run_names(names) if described.paths else names
        data = as_matrix(table, roles, pd.Index(best_naming(sheet, [names, full])))
        data.note(f"Read the {measure} columns of {described.name or table.source}")
        return data

    def _measure(
        self, table: Table, known: Format, listed: dict[str, str], sheet: GivenSheet
    ) -> str | None:
        """The one asked for, or named by the sheet, or else the format's best."""
        offered = known.offered(table.names)
        if self.measure:
            return chosen_measure(table.source, offered, self.measure)
        if known is not MEASURED:
            spelt = {name for name, text in listed.items() if name_key(name) == name_key(text)}
            runs = {m: known.columns(table.names, m) for m in offered}
            named = [m for m in offered if any(table.names[i] in spelt for i in runs[m])]
            return named[0] if named else None if spelt else offered[0]
        if listed or not offered:
            return None
        runs = {m: known.columns(table.names, m) for m in offered}
        if len(offered) == 1:
            return offered[0] if listed_in(sheet, runs[offered[0]].values()) else None
        if set.intersection(*(set(names.values()) for names in runs.values())):
            raise ModstatError(
                f"{table.source} has several measures of each sample: {listing(offered)}. Choose "
                f"one, as in measure={offered[0]!r}."
            )
        return None

    def _plain(
        self, table: Table, known: Format | None, listed: dict[str, str], sheet: GivenSheet
    ) -> Dataset:
        """Every column of numbers is a sample, unless there is reason to doubt it."""
        usual = set(map(name_key, known.annotation)) if known else set()
        annotation = [*self.annotation, *(name for name in table.names if name_key(name) in usual)]
        roles = column_roles(table, listed, annotation, self.decimal)
        if known and (ids := position_of(table.names, *known.ids)) != roles.ids:
            others = [i for i in (roles.ids, *roles.annotation) if i is not None and i != ids]
            roles = Roles(ids, others, roles.samples)
        if not listed:
            check_not_long(table, roles)
        data = as_matrix(table, roles)
        names = list(data.samples.index)
        listed = listed or listed_in(sheet, names)
        if sheet is not None and not listed and len(listed_in(sheet, data.genes.index[:5000])) > 1:
            raise ModstatError(
                f"{table.source} seems the wrong way round, with a row per sample. Transpose it: "
                "ms.Dataset(ms.read(matrix).to_frame().T, samples=ms.read_samples(sheet))."
            )
        unlisted = set(names).difference(listed)
        if unlisted and not (listed and self.missing_samples == "drop"):
            doubtful = [name for name in doubtful_columns(names, data.values) if name in unlisted]
            refuse_columns(table.source, doubtful, has_sheet=bool(listed))
        if known and known.paths:
            return _renamed(data, best_naming(sheet, [_run_names(names), names]))
        return data

    def _pivoted(self, table: Table, known: Format | None) -> Dataset:
        known = known if known and known.runs else None
        wanted: Sequence[str | None] | None = self.long
        if known and not wanted:
            ids = position_of(table.names, *known.ids) or 0
            wanted = (table.names[ids], known.runs, self.measure or known.offered(table.names)[0])
        names = [str(name) for name in wanted or ()]
        columns = [position_of(table.names, name) for name in names]
        found = [column for column in columns if column is not None]
        if len(set(found)) != 3 or len(names) != 3:
            raise ModstatError(
                f"A long table needs its three columns of genes, samples and values, not "
                f"{listing(names)}. Those of {table.source} are {listing(table.names, 30)}."
            )
        fails = np.zeros(len(table), dtype=bool)
        for name, most in known.q_values.items() if known else ():
            if (column := position_of(table.names, name)) is not None:
                fails |= table_numbers(table, [column], self.decimal)[column].values > most
        gene, sample, value = found
        data = pivot(
            table.select(~fails) if fails.any() else table, gene, sample, value, self.decimal
        )
        data.note(f"Read {names[2]} by {names[0]} and {names[1]}")
        if fails.any():
            data.note(f"Left out {fails.sum():,} rows with a q-value that is too high")
        return _renamed(data, _run_names(list(data.samples.index))) if known else data

    def _finished(
        self, data: Dataset, sheet: GivenSheet, matrices: dict[str, Floats] | None = None
    ) -> Dataset:
        if self.tx2gene is not None:
            data = self._by_gene(data, matrices or {"values": data.values})
        if self.contaminants == "drop":
            data = with_marks(data, drop=True)
        return self._joined(data, sheet)

    # A file per sample

    def sample_files(self, paths: list[Path], loaded: Table | None = None) -> Dataset:
        if self.long:
            raise ModstatError("long= needs one table of all samples. Pass that file alone.")
        namings = per_sample.namings(paths)
        sheet = self._given_sheet([name for names in namings for name in names])
        names = best_naming(sheet, namings)

        def read_file(path: Path) -> per_sample.SampleFile:
            table = loaded or load_table(File.load(path, str(path)), self.worksheet, bare=True)
            return per_sample.sample_file(table, self.measure, self.annotation, self.decimal)

        files = per_sample.SideBySide(read_file(paths[0]))
        if len(paths) > 1:
            run_in_order(read_file, paths[1:], lambda _, file: files.add(file), label="Reading")
        genes, matrices = files.finish()
        note = f"Read {files.first.kind} from {len(paths):,} file{'s' * (len(paths) > 1)}"
        if "forward" in matrices:
            forward, reverse = (matrices[strand].sum(axis=0) for strand in ("forward", "reverse"))
            strand = per_sample.strand_of(forward, reverse, names)
            share = forward.sum() / (forward.sum() + reverse.sum())
            note += f": the {strand} column, as {share:.0%} of the reads are on the forward strand"
            matrices = {"values": matrices[strand]}
        data = Dataset(
            pd.DataFrame(matrices["values"], genes.index, names, copy=False), genes=genes
        )
        data.note(note)
        if "lengths" in matrices:
            data.length_matrix = Dataset(matrices["lengths"]).matrix
        return self._finished(data, sheet, matrices)

    def _by_gene(self, data: Dataset, matrices: dict[str, Floats]) -> Dataset:
        table, source = load_annotation(self.tx2gene, data.genes.index)
        if (summed := to_genes(data.genes.index, matrices, table, source)) is None:
            data.note(f"Nothing was summed: by {source}, the rows are genes already")
            return data
        genes, counts, lengths, note = summed
        result = Dataset.assemble(
            Dataset(counts).matrix,
            genes,
            data.samples,
            data.record,
            None if lengths is None else Dataset(lengths).matrix,
        )
        result.note(note)
        return result
