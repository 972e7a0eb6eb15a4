"""Combining the probes or peptides of one gene, and the runs of one sample."""

from functools import partial
from itertools import pairwise
from typing import Any, overload

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, map_samples
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.labels import Factor, gene_column, sample_factor
from modstat.data.matrix import Matrix
from modstat.data.runner import BLOCK_CELLS, default_block_rows
from modstat.data.scale import check_logged, looks_logged
from modstat.data.sources import as_source
from modstat.data.sparse_genes import sparse_sums
from modstat.data.threads import run_in_order
from modstat.data.types import Data, Labels, MissingSamples, Pandas, Sheet, Unlabelled
from modstat.errors import listing
from modstat.history import recorded
from modstat.kernels.prepare import group_means, median_polish, sum_columns
from modstat.prepare.counts import refuse_logged

# How annotation files say that a probe has no gene. Affymetrix writes ---.
_NO_NAME = ("", "-", "---", "#N/A")
# R's missing annotation. As an id, it is a gene.
_NO_ANNOTATION = (*_NO_NAME, "NA", "N/A", "<NA>")


def _one_gene(name: Any) -> Any:
    """GEO and Affymetrix list a probe's genes as A /// B. It measures none of them alone."""
    if not isinstance(name, str) or "///" not in name:
        return name
    genes = {gene.strip() for gene in name.split("///")} - set(_NO_NAME)
    return genes.pop() if len(genes) == 1 else None


def _groups(names: pd.Series, no_name: tuple[str, ...]) -> tuple[Ints, Ints, pd.Index]:
    """Each row's group, in order of appearance, and each group's first row and id."""
    # A gap turns a column of Entrez ids into floats.
    names = names.convert_dtypes() if names.dtype.kind == "f" else names
    codes, found = pd.factorize(names)
    if found.dtype.kind == "O" and "///" in "".join(map(str, found)):
        names = pd.Series(
            np.array([*map(_one_gene, found), None], dtype=object)[codes], names.index
        )
        codes, found = pd.factorize(names)
    unnamed = np.append(found.isin(no_name), True)[codes]
    if unnamed.any():
        codes = pd.factorize(np.where(unnamed, -1 - np.arange(len(codes)), codes))[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    if unnamed.any():
        found = pd.Index(
            np.where(unnamed, names.index.astype(object), names.astype(object))[firsts]
        )
    return codes, firsts, found


def _shared_annotation(genes: pd.DataFrame, groups: Ints, firsts: Ints) -> pd.DataFrame:
    """Each group's entries, missing where its rows disagree."""
    agreed = np.ones((len(firsts), genes.shape[1]), dtype=bool)
    for position, (_, column) in enumerate(genes.items()):
        codes = pd.factorize(column)[0]
        agreed[groups[codes != codes[firsts][groups]], position] = False
    return genes.take(firsts).where(agreed)


def _means(block: Floats, groups: Ints, sizes: Floats) -> Floats:
    out = np.zeros((len(block), len(sizes)))
    group_means(block, groups, sizes, out)
    return out


def _gene_groups(data: Dataset, by: Labels | None) -> tuple[Ints, pd.DataFrame]:
    """Each row's group, and the groups' annotation."""
    names = data.genes.index.to_series() if by is None else gene_column(data, by, "by")
    groups, firsts, ids = _groups(names, _NO_NAME if by is None else _NO_ANNOTATION)
    ids = ids.rename(by if isinstance(by, str) else getattr(by, "name", data.genes.index.name))
    annotation = data.genes.drop(columns=[by]) if isinstance(by, str) else data.genes
    return groups, _shared_annotation(annotation, groups, firsts).set_axis(ids)


def _combined(given: Data, data: Dataset, values: Floats, genes: pd.DataFrame) -> Prepared:
    combined = Dataset.assemble(Matrix(as_source(values)), genes, data.samples, data.record)
    return in_kind(given, combined) if data.matrix.source.is_dense else combined


@overload
def average_duplicates(
    data: Unlabelled, by: Labels | None = None, *, layer: str | None = None
) -> Floats: ...
@overload
def average_duplicates(
    data: Pandas, by: Labels | None = None, *, layer: str | None = None
) -> Pandas: ...
@overload
def average_duplicates(
    data: Data, by: Labels | None = None, *, layer: str | None = None
) -> Dataset: ...
@recorded("data")
def average_duplicates(
    data: Data, by: Labels | None = None, *, layer: str | None = None
) -> Prepared:
    """Replace the rows that share a name, such as the probes of one gene, by their mean.

    The mean is over the observed values, so take logs first. Names keep the order in which they
    first appear. A row without a name (missing, empty, ``---`` or in `by` the text ``NA``) stays,
    under its own id. So does a probe of several genes, ``A///B``.

    Parameters
    ----------
    data
        Probes × samples. The result is of the same kind; an AnnData gives a Dataset. A Dataset
        keeps the annotation that a name's rows agree on, and gains the column ``n_averaged``.
    by
        The names: a column of the gene annotation, a Series indexed by gene id, or a sequence.
        By default, the gene ids themselves.

    Examples
    --------
    >>> probes = pd.DataFrame({"s1": [1.0, 5.0, 3.0], "s2": [2.0, 6.0, None]})
    >>> ms.average_duplicates(probes, by=["TP53", "MYC", "TP53"])
           s1   s2
    TP53  2.0  2.0
    MYC   5.0  6.0
    """
    dataset = as_dataset(data, layer=layer)
    groups, genes = _gene_groups(dataset, by)
    sizes = np.bincount(groups)
    means = map_samples(partial(_means, groups=groups, sizes=sizes.astype(np.float64)), dataset)
    return _combined(data, dataset, means.T, genes.assign(n_averaged=sizes))


def _polished(data: Dataset, order: Ints, bounds: Ints) -> tuple[Floats, Ints]:
    """The summaries of the groups between `bounds`, and their numbers of observed rows."""
    cells = map_blocks(np.asarray, data.view(order[bounds[0] : bounds[-1]]))
    bounds, out = bounds - bounds[0], np.empty((len(bounds) - 1, data.shape[1]))
    observed = np.add.reduceat(~np.isnan(cells).all(axis=1), bounds[:-1], dtype=np.int64)
    median_polish(cells.ravel(), bounds, out)
    return out, observed


@overload
def summarise(
    data: Unlabelled,
    by: Labels,
    *,
    check_scale: bool = True,
    layer: str | None = None,
) -> Floats: ...
@overload
def summarise(
    data: Pandas, by: Labels, *, check_scale: bool = True, layer: str | None = None
) -> Pandas: ...
@overload
def summarise(
    data: Data, by: Labels, *, check_scale: bool = True, layer: str | None = None
) -> Dataset: ...
@recorded("data")
def summarise(
    data: Data, by: Labels, *, check_scale: bool = True, layer: str | None = None
) -> Prepared:
    """Summarise peptides to proteins, or probes to genes, by Tukey's median polish.

    A protein's logged values are fitted as overall + peptide + sample, by sweeping out the medians
    of rows and columns in turn. The summary is overall + sample, as from R's ``medpolish``. Unlike
    a mean, it does not rise where a weak peptide is missing. A sample with no peptide is missing.

    Parameters
    ----------
    data
        Logged values, peptides × samples. The result is of the same kind; an AnnData gives a
        Dataset. A Dataset gains the column ``n_peptides``, whose log suits ``trend=`` in `lm`.
    by
        Each row's protein: a column of the gene annotation, a Series by id, or a sequence.
    check_scale
        Refuse values that are plainly unlogged.

    References
    ----------
    Tukey (1977), Exploratory Data Analysis, chapter 11. Irizarry et al. (2003), Biostatistics
    4:249.

    Examples
    --------
    >>> ms.summarise([[20, 21, 22], [22, 23, 24], [18, np.nan, 20]], by=["P1"] * 3)
    array([[20., 21., 22.]])
    """
    dataset = as_dataset(data, layer=layer)
    if check_scale:
        check_logged(dataset)
    groups, genes = _gene_groups(dataset, by)
    order, bounds = np.argsort(groups, kind="stable"), np.append(0, np.cumsum(np.bincount(groups)))
    rows = default_block_rows(dataset.shape[1])
    if not dataset.matrix.source.is_dense:
        # A task's rows may lie anywhere in a stored matrix, so it takes many.
        rows = max(rows, 16 * BLOCK_CELLS // dataset.shape[1])
    cuts = np.unique(np.append(np.searchsorted(bounds, range(0, len(order), rows)), len(genes)))
    tasks = [bounds[first : stop + 1] for first, stop in pairwise(cuts)]
    parts: list[tuple[Floats, Ints]] = []
    run_in_order(partial(_polished, dataset, order), tasks, lambda _, part: parts.append(part))
    values, observed = map(np.concatenate, zip(*parts, strict=True))
    return _combined(data, dataset, values, genes.assign(n_peptides=observed))


def _sums(block: Floats, columns: Ints, bounds: Ints) -> Floats:
    out = np.empty((len(block), len(bounds) - 1))
    sum_columns(block, columns, bounds, out)
    return out


def sum_by_group(data: Dataset, codes: Ints, n_groups: int) -> Floats:
    """Genes × groups: the sums of the samples with each code. -1 leaves a sample out."""
    if (sums := sparse_sums(data, codes, n_groups)) is not None:
        return sums[..., 0]
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(n_groups + 1)).astype(np.uint64)
    return map_blocks(partial(_sums, columns=order.astype(np.uint64), bounds=bounds), data)


def constant_within(sheet: pd.DataFrame, samples: Factor) -> pd.DataFrame:
    """A row per sample, of the columns in which all its runs or cells agree."""
    labelled = np.flatnonzero(samples.codes >= 0)
    codes = samples.codes[labelled]
    example = np.empty(len(samples.levels), dtype=np.intp)
    example[codes] = labelled
    is_constant = []
    for _, column in sheet.items():
        try:
            values = pd.factorize(column)[0]
        except TypeError:  # Cells that hold lists, which no model could use.
            values = np.arange(len(column))
        is_constant.append(np.array_equal(values[labelled], values[example][codes]))
    return sheet.iloc[example, np.flatnonzero(is_constant)]


def _summed_lengths(data: Dataset, samples: Factor, sums: Floats) -> Matrix | None:
    """The length at which the summed count gives the runs' summed abundance, count/length."""
    if data.length_matrix is None:
        return None
    total = partial(sum_by_group, codes=samples.codes, n_groups=len(samples.levels))
    lengths = np.maximum(data.length_matrix.take(), 1)
    abundance = total(Dataset(data.values / lengths))
    means = total(Dataset(lengths)) / samples.sizes
    return Matrix(as_source(np.divide(sums, abundance, out=means, where=abundance > 0)))


@overload
def sum_replicates(
    data: Unlabelled,
    by: Labels,
    *,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Floats: ...
@overload
def sum_replicates(
    data: Pandas,
    by: Labels,
    *,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Pandas: ...
@overload
def sum_replicates(
    data: Data,
    by: Labels,
    *,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Dataset: ...
@recorded("data")
def sum_replicates(
    data: Data,
    by: Labels,
    *,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Prepared:
    """Add up the counts of each sample's lanes or technical replicates.

    They differ only by counting noise, so a test must not take them for replicates. The sheet
    keeps the columns in which the runs of every sample agree, and gains ``n_runs``.

    Parameters
    ----------
    data
        Counts, genes × runs. The result is of the same kind; an AnnData gives a Dataset.
    by
        Each run's sample: a sheet column, a Series indexed by run id, or a sequence. Samples keep
        the order in which they first appear.
    check_scale
        Refuse values that are plainly logged.

    References
    ----------
    Marioni et al. (2008), Genome Research 18:1509.

    Examples
    --------
    >>> lanes = pd.DataFrame({"a_L1": [1, 5], "a_L2": [2, 6], "b_L1": [4, 9]})
    >>> ms.sum_replicates(lanes, by=["a", "a", "b"])
          a    b
    0   3.0  4.0
    1  11.0  9.0
    """
    runs = as_dataset(data, samples, layer, missing_samples)
    owners = sample_factor(runs, by, "by", missing_samples)
    owners = owners.keep(owners.levels[code] for code in pd.unique(owners.codes) if code >= 0)
    if check_scale and looks_logged(runs):
        refuse_logged(runs)
    sums = sum_by_group(runs, owners.codes, len(owners.levels))
    sheet = constant_within(runs.samples, owners).set_axis(pd.Index(map(str, owners.levels)))
    lengths = _summed_lengths(runs, owners, sums)
    summed = Dataset.assemble(
        Matrix(as_source(sums)), runs.genes, sheet.assign(n_runs=owners.sizes), runs.record, lengths
    )
    varying = runs.samples.columns.difference(sheet.columns, sort=False)
    without = f", without the columns {listing(varying)}, which vary" if len(varying) else ""
    summed.note(f"Summed {owners.sizes.sum():,} runs into {len(sheet):,} samples{without}")
    return in_kind(data, summed) if runs.matrix.source.is_dense else summed
