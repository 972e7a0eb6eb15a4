"""The public readers. What they need beyond pandas is imported on first use."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import pandas as pd

from modstat.data.dataset import Dataset
from modstat.data.types import MissingSamples, Sheet
from modstat.errors import ModstatError, check_choice
from modstat.history import recorded
from modstat.io.file import File, FilePath, as_path

Decimal: TypeAlias = Literal[".", ","]
LevelCase: TypeAlias = Literal["error", "merge", "keep"]


def _check_text_options(decimal: str | None, level_case: str) -> None:
    check_choice("level_case", level_case, ("error", "merge", "keep"))
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))


@recorded("data")
def read(
    path: FilePath | Iterable[FilePath],
    samples: FilePath | Sheet | None = None,
    *,
    tx2gene: FilePath | Sheet | None = None,
    measure: str | None = None,
    long: tuple[str, str, str] | None = None,
    annotation: str | Iterable[str] = (),
    contaminants: Literal["keep", "drop"] = "keep",
    missing_samples: MissingSamples = "error",
    worksheet: str | None = None,
    layer: str | None = None,
    decimal: Decimal | None = None,
    level_case: LevelCase = "error",
) -> Dataset:
    """Read a matrix of genes × samples, with its gene annotation and sample sheet.

    Ids are kept as typed. Columns of text, and well-known numeric annotation such as ``Length``
    or ``EntrezID``, go to ``.genes``. The Dataset's summary says what was read.

    Parameters
    ----------
    path
        One file: CSV or TSV, Excel, Parquet, h5ad, GCT, a GEO series matrix or DataSet, SAM's
        layout, or the output of featureCounts, MaxQuant, DIA-NN, FragPipe, Spectronaut or Proteome
        Discoverer. Or a list, pattern or folder of files, one per sample: Salmon, kallisto, RSEM,
        STAR, HTSeq, featureCounts, or ids and counts. All but h5ad may be gzipped.
    samples
        A DataFrame, or a file that `read_samples` reads. It is joined by id, using whichever of
        its columns holds the matrix's sample names.
    tx2gene
        A GTF, or a table of transcripts and their genes. Counts are summed by gene, and a gene's
        length in a sample is the mean of its transcripts', weighted by abundance, as in tximport
        (Soneson, Love and Robinson 2015).
    measure
        Which of a sample's several columns to read, such as ``"iBAQ"``, ``"TPM"``, or STAR's
        ``"reverse"``.
    long
        For a table with a row per gene and sample: its columns of genes, samples and values.
    annotation
        Further columns that are not samples.
    contaminants
        ``"drop"`` leaves out decoys, contaminants and MaxQuant's hits by site only.
    missing_samples
        ``"drop"`` leaves out the samples that the sheet lacks.
    worksheet
        The matrix's worksheet in a workbook, by default the first.
    layer
        The layer of an h5ad file, by default ``X``.
    decimal
        ``"."`` or ``","``, needed only where the numbers leave it open, as 1,234 does.
    level_case
        What to do with levels that differ only in case, such as ``Control`` and ``control``:
        ``"error"``, ``"merge"`` them into the more common spelling, or ``"keep"`` them apart.

    Examples
    --------
    >>> golub = ms.datasets.golub()
    >>> golub.to_frame().to_csv("expr.csv")
    >>> golub.samples.to_csv("pheno.csv")
    >>> data = ms.read("expr.csv", samples="pheno.csv")
    >>> data.shape, data.samples["group"].value_counts().to_dict()
    ((3051, 38), {'ALL': 27, 'AML': 11})
    """
    from modstat.io.per_sample import find_files
    from modstat.io.reader import Reader

    _check_text_options(decimal, level_case)
    check_choice("contaminants", contaminants, ("keep", "drop"))
    check_choice("missing_samples", missing_samples, ("error", "drop"))
    reader = Reader(
        samples=samples,
        annotation=[annotation] if isinstance(annotation, str) else list(annotation),
        measure=measure,
        long=[long] if isinstance(long, str) else long,
        tx2gene=tx2gene,
        contaminants=contaminants,
        missing_samples=missing_samples,
        worksheet=worksheet,
        decimal=decimal,
        level_case=level_case,
    )
    files = find_files(path, others=(samples, tx2gene))
    if files is None and as_path(path).suffix.lower() == ".h5ad":
        return reader.h5ad(as_path(path), layer)
    if layer is not None:
        raise ModstatError(f"layer={layer!r} needs an h5ad file, which {path} is not.")
    return reader.matrix(as_path(path)) if files is None else reader.sample_files(files)


def read_samples(
    path: FilePath,
    *,
    worksheet: str | None = None,
    decimal: Decimal | None = None,
    level_case: LevelCase = "error",
) -> pd.DataFrame:
    """Read a sample sheet, indexed by sample id.

    Columns of numbers become numeric, except codes with leading zeros. Empty cells and ``NA``
    are missing, while ``None`` and ``null`` are levels.

    Parameters
    ----------
    path
        A table with a row per sample, a CLS file, or a GEO series matrix or DataSet.
    worksheet, decimal, level_case
        As in `read`.

    Examples
    --------
    >>> ms.datasets.golub().samples.to_csv("pheno.csv")
    >>> ms.read_samples("pheno.csv").shape
    (38, 1)
    """
    from modstat.io.reader import Reader

    _check_text_options(decimal, level_case)
    reader = Reader(worksheet=worksheet, decimal=decimal, level_case=level_case)
    sheet = reader.sheet(File.load(path))
    return sheet if isinstance(sheet, pd.DataFrame) else sheet.indexed()


def read_gmt(path: FilePath) -> dict[str, list[str]]:
    r"""Read gene sets from a GMT file, as a dict of each set's name to its gene ids.

    Each line holds a name, a description and the genes, separated by tabs. A gene that a set
    repeats is kept once.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sets.gmt").write_text("REPAIR\tDNA repair\tBRCA1\tTP53\n")
    >>> ms.read_gmt("sets.gmt")
    {'REPAIR': ['BRCA1', 'TP53']}
    """
    from modstat.io.gsea_files import gene_sets

    return gene_sets(File.load(path))
