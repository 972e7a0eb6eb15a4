"""What quantifiers and search engines write: a description of each format, for the one reader."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from modstat.errors import ModstatError, listing
from modstat.io.file import File
from modstat.io.names import name_key, names_ids
from modstat.io.numbers import is_number
from modstat.io.table import Row


@dataclass(frozen=True)
class Format:
    """A program's table. Column names are compared without their case and punctuation."""

    name: str
    # The columns that it is known by.
    signature: tuple[str, ...]
    # The first of these that the table has holds the ids.
    ids: tuple[str, ...] = ()
    # For each measure, best first, a pattern for its columns, in which a space stands for any
    # punctuation. Its group is the run's name; without one, the file or the row names the run.
    # Without measures, every column of numbers that is not `annotation` is a sample.
    measures: Mapping[str, str] = field(default_factory=dict)
    annotation: tuple[str, ...] = ()
    # In a long table: the column that names the runs, and the largest q-values of a row kept.
    runs: str | None = None
    q_values: Mapping[str, float] = field(default_factory=dict)
    # For transcripts: the columns of effective lengths and of abundances.
    lengths: str | None = None
    abundance: str | None = None
    # Whether the first three measures are the unstranded, forward and reverse counts.
    stranded: bool = False
    # Whether rows may lack their empty last cells.
    trimmed: bool = False
    # Whether a file holds one sample, and whether runs are named by their files' paths.
    per_sample: bool = False
    paths: bool = False
    # Whether it may have decoys and contaminants.
    proteins: bool = False

    def columns(self, names: Sequence[str], measure: str) -> dict[int, str]:
        """The positions of a measure's columns, with the name of each one's run, if it has one."""
        pattern = re.compile(self.measures[measure].replace(" ", r"[\W_]+"), re.IGNORECASE)
        matches = enumerate(map(pattern.fullmatch, names))
        return {i: "".join(match.groups("")) for i, match in matches if match}

    def offered(self, names: Sequence[str]) -> list[str]:
        return [measure for measure in self.measures if self.columns(names, measure)]


def _named(*columns: str) -> dict[str, str]:
    """Measures that are one column each."""
    return {name: r"[\W_]*".join(name_key(name)) for name in columns}


def _affixed(*measures: str) -> dict[str, str]:
    """Measures whose name stands before or after that of the run."""
    return {name: rf"(?:{name})s? (.+)|(.+?) (?:(?:raw|read) )?(?:{name})s?" for name in measures}


_LFQ = {"LFQ intensity": "LFQ intensity (.+)"}
_MAXQUANT = {
    **_LFQ,
    # With experiments, a channel without one is the total. Then "Intensity" is a whole mixture's.
    "Reporter intensity corrected": r"Reporter intensity corrected (\d+ .+)",
    "Reporter intensity corrected total": r"Reporter intensity corrected (\d+)",
    "Reporter intensity": r"Reporter intensity (\d+ .+)",
    "Reporter intensity total": r"Reporter intensity (\d+)",
    "Intensity": "Intensity (.+)",
    "iBAQ": "iBAQ (?!peptides$)(.+)",
}
_SILAC = {
    **_LFQ,
    "Intensity": "Intensity ([LMH] .+)",
    "Intensity total": "Intensity ([LMH])",
    "iBAQ": "iBAQ ([LMH] .+)",
    **{
        f"Ratio {top}/{bottom}{kind}": rf"Ratio {top} {bottom}{kind} {run}"
        for top, bottom in ("HL", "ML", "HM")
        for kind, run in (
            (" normalized", "(.+)"),
            ("", "(?!normalized|variability|count|iso count|type|shift|significance)(.+)"),
        )
    },
}
_FRAGPIPE_RUN = r"(?!(?:.* )?(?:Unique|Total|Razor|MaxLFQ|Combined) {0}$)(.+) {0}"
_FRAGPIPE = {
    "MaxLFQ Intensity": "(.+) MaxLFQ Intensity",
    "Intensity": _FRAGPIPE_RUN.format("Intensity"),
    "Spectral Count": _FRAGPIPE_RUN.format("Spectral Count"),
}
_FILE_AND_CHANNEL = r"(F\d+)(?:( )(\d{3}(?:[NC]D?)?|Light|Medium|Heavy))?(?: .*)?"
_DISCOVERER = {
    "Abundances Normalized": f"Abundances Normalized {_FILE_AND_CHANNEL}",
    "Abundance": f"Abundance {_FILE_AND_CHANNEL}",
}
_PIVOTED = r"X?\W\d+\W (.+?)(?: htrms)? {}\W?"
_BARE = "unnamed count"
_STRANDS = ("unstranded", "forward", "reverse")

_DIANN = Format(
    "DIA-NN",
    (),
    ids=("Precursor.Id", "Protein.Group", "Genes"),
    annotation=(
        *("Protein.Group", "Protein.Ids", "Protein.Names", "Genes", "First.Protein.Description"),
        *("N.Sequences", "N.Proteotypic.Sequences", "Proteotypic", "Precursor.Charge"),
    ),
    trimmed=True,
    paths=True,
    proteins=True,
)


_proteins = partial(Format, proteins=True)
_sample = partial(Format, per_sample=True)


def _spectronaut(ids: str, measure: str) -> list[Format]:
    """The long and the pivoted report of one level."""
    column = re.sub(r"[\W_]+", " ", measure).strip()
    long = _proteins("Spectronaut", (ids, "R.FileName"), (ids,), {measure: rf"{column}\W?"})
    pivoted = replace(
        long, signature=(ids,), measures={measure: _PIVOTED.format(column)}, paths=True
    )
    return [replace(long, runs="R.FileName"), pivoted]


_GROUPS, _PEPTIDES = ("Majority protein IDs",), ("Sequence", "Proteins", "Unique (Groups)")

# The first that fits is taken.
FORMATS = (
    _sample(
        "Salmon",
        ("Name", "EffectiveLength", "TPM", "NumReads"),
        ("Name",),
        _named("NumReads", "TPM"),
        lengths="EffectiveLength",
        abundance="TPM",
    ),
    _sample(
        "kallisto",
        ("target_id", "eff_length", "tpm", "est_counts"),
        ("target_id",),
        _named("est_counts", "tpm"),
        lengths="eff_length",
        abundance="tpm",
    ),
    _sample(
        "RSEM",
        ("gene_id", "effective_length", "TPM", "expected_count"),
        ("transcript_id", "gene_id"),
        _named("expected_count", "TPM", "FPKM"),
        lengths="effective_length",
        abundance="TPM",
    ),
    _sample("STAR", ("gene", *_STRANDS), ("gene",), _named(*_STRANDS), stranded=True),
    _sample(
        "STAR",  # As the Genomic Data Commons gives it.
        ("gene_id", "unstranded", "stranded_first", "stranded_second"),
        ("gene_id",),
        dict(zip(_STRANDS, ("unstranded", "stranded first", "stranded second"), strict=True))
        | _named("tpm_unstranded", "fpkm_unstranded"),
        stranded=True,
    ),
    # Ids and counts without a header, as HTSeq writes them.
    _sample("", (_BARE,), ("gene",), {"count": _BARE}),
    Format("featureCounts", ("Chr", "Start", "End", "Strand", "Length"), ("Geneid",), paths=True),
    _proteins("MaxQuant", (*_GROUPS, "Ratio H/L"), ("Protein IDs", *_GROUPS), _SILAC),
    _proteins("MaxQuant", _GROUPS, ("Protein IDs", *_GROUPS), _MAXQUANT),
    _proteins("MaxQuant", (*_PEPTIDES, "Ratio H/L"), ("Sequence",), _SILAC),
    _proteins("MaxQuant", _PEPTIDES, ("Sequence",), _MAXQUANT),
    _proteins(
        "FragPipe",
        ("Protein", "Protein ID"),
        ("Modified Sequence", "Peptide Sequence", "Sequence", "Protein"),
        _FRAGPIPE,
    ),
    _proteins(
        "Proteome Discoverer", (), ("Annotated Sequence", "Sequence", "Accession"), _DISCOVERER
    ),
    _proteins(
        "DIA-NN",
        ("Run",),
        ("Protein.Group",),
        _named("PG.MaxLFQ"),
        runs="Run",
        # As for its own matrices. After match-between-runs, the Lib columns are the global ones.
        q_values={"Q.Value": 0.01, "PG.Q.Value": 0.05}
        | {f"{scope}.{level}Q.Value": 0.01 for scope in ("Global", "Lib") for level in ("", "PG.")},
    ),
    replace(_DIANN, signature=("Protein.Group", "Protein.Names", "Genes")),
    replace(_DIANN, signature=("Genes", "N.Proteotypic.Sequences")),
    # Before version 2, a matrix of genes has nothing else beside its runs' paths.
    replace(
        _DIANN, signature=("Genes",), measures={"MaxLFQ": r"(.*[/\\].+\.(?:raw|d|mzML|wiff|dia))"}
    ),
    *_spectronaut("PG.ProteinGroups", "PG.Quantity"),
    *_spectronaut("PG.ProteinAccessions", "PG.Quantity"),
    *_spectronaut("PEP.StrippedSequence", "PEP.Quantity"),
    *_spectronaut("EG.PrecursorId", "EG.TotalQuantity (Settings)"),
)
# Any other table with several measures of each sample, such as a_count and a_TPM.
MEASURED = Format("", (), measures=_affixed("count", "TPM", "FPKM", "RPKM", "CPM", "Intensity"))

# Rows that are no finding: the columns that flag them, and what their protein's id starts with.
MARKS = {
    "decoy": (("Reverse", "Decoy", "EG.IsDecoy"), "REV__|rev_|DECOY_"),
    "contaminant": (("Potential contaminant", "Contaminant"), "CON__|contam_|Cont_|cRAP"),
    "site_only": (("Only identified by site",), None),
}
PROTEIN_COLUMNS = ("Protein.Group", "PG.ProteinGroups", "Protein")


def position_of(names: Sequence[str], *wanted: str) -> int | None:
    """Where the first of the `wanted` columns that a table has stands."""
    keys = [name_key(name) for name in names]
    return next((keys.index(key) for key in map(name_key, wanted) if key in keys), None)


def format_of(names: Sequence[str]) -> Format | None:
    keys = set(map(name_key, names))
    for known in FORMATS:
        if (
            keys.issuperset(map(name_key, known.signature))
            and not keys.isdisjoint(map(name_key, known.ids))
            and (not known.measures or known.offered(names))
        ):
            return known
    return None


def chosen_measure(source: str, offered: list[str], measure: str) -> str:
    for name in offered:
        if name_key(name).removesuffix("s") == name_key(measure).removesuffix("s"):
            return name
    raise ModstatError(
        f"{source} has no measure {measure!r}. "
        + (f"Use one of {listing(offered, 20)}." if offered else "Leave measure= out.")
    )


_HTSEQ_END = re.compile(rb'[\r\n]"?(__)?alignment_not_unique\b')


def implied_header(file: File, first: Row, bare: bool) -> Row | None:
    """The names for a file that starts with data, as those of STAR and HTSeq do."""
    ids, *cells = first.filled
    if not (cells and ids and (is_number(cells[-1]) or cells[-1].isdigit())) or names_ids(ids):
        return None
    if ids == "N_unmapped" and len(cells) == len(_STRANDS):
        return Row(first.line - 1, ["gene", *_STRANDS])
    if not (bare or _HTSEQ_END.search(file.utf8[-1000:])):
        return None
    if sum(map(is_number, cells)) > 1:
        raise ModstatError(
            f"{file.name} has several columns of numbers, but no header. Add a row of names, "
            "which starts with 'gene'."
        )
    described = ["name", *(f"attribute {i}" for i in range(2, len(cells)))][: len(cells) - 1]
    return Row(first.line - 1, ["gene", *described, _BARE])
