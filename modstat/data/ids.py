"""What ids look like, and the ways in which programs respell them."""

import re
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from typing import Literal, TypeAlias

import pandas as pd

from modstat.errors import ModstatError, listing

Axis: TypeAlias = Literal["sample", "gene"]
Spelling: TypeAlias = Callable[[str], str]

_ENDINGS = re.compile(
    r"([._]?(aligned|readspergene)\..*|[._](sorted|dedup|markdup|counts?)|\.(bam|sam|cram|fastq|fq"
    r"|raw|d|wiff|mzml|dia|cel|idat|gpr|txt|tsv|csv|tab|sf|h5|genes|isoforms|results|gz))+$",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"^(LFQ.intensity|Reporter.intensity.corrected|Intensity|iBAQ)[ .]")
_ID_NAME = re.compile(r"(sample|array|library)?(id|name|identifier|accession)s?|samples?")
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|number)|barcode|accession)\.?$|[a-z](ID|Id)$")
_TEXTS = ("string", "bytes", "mixed", "mixed-integer")


def _r_name(text: str) -> str:
    return re.sub(r"[^\w.]", ".", text).removeprefix("X")


def file_stem(text: str) -> str:
    return _ENDINGS.sub("", re.split(r"[/\\]", text)[-1])


def _folder(text: str) -> str:
    return re.split(r"[/\\]", text)[-2:][0]


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", ".", text.strip().casefold())


# Each makes two spellings of one id alike, and completes "matched by id, allowing for …".
SPELLINGS: dict[Axis, dict[str, Spelling]] = {
    "sample": {
        "outer spaces": str.strip,
        "case": lambda text: text.strip().casefold(),
        "leading zeros": lambda text: text.lstrip("0") if text.isdecimal() else text,
        "R's make.names": _r_name,
        "folders and file endings": file_stem,
        "a folder per sample": _folder,
        "MaxQuant's measure": lambda text: _MEASURE.sub("", text),
        "case and punctuation": _words,
        "folders, file endings, case and punctuation": lambda text: _words(
            _r_name(file_stem(_MEASURE.sub("", text.strip())))
        ),
    },
    "gene": {"version suffixes": lambda text: re.sub(r"^(ENS\w+|[NX][MRP]_\d+)\.\d+", r"\1", text)},
}


def is_positional(index: pd.Index) -> bool:
    """Whether an index is pandas' default, which carries no ids."""
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1


def as_text(ids: pd.Index | pd.Series) -> list[str]:
    """The same id is often a number in one file and text in another, or a float beside a gap."""
    if isinstance(ids, pd.MultiIndex):
        levels = (as_text(ids.get_level_values(level)) for level in range(ids.nlevels))
        return list(map(", ".join, zip(*levels, strict=True)))
    if ids.dtype.kind == "f":
        return [str(number).removesuffix(".0") for number in ids.tolist()]
    if ids.dtype.kind == "M":
        return [str(time).removesuffix(" 00:00:00") for time in ids.tolist()]
    # HDF5 gives its text as bytes.
    return [i.decode(errors="replace") if type(i) is bytes else str(i) for i in ids.tolist()]


def spellings(axis: Axis) -> Iterator[tuple[str | None, Spelling]]:
    """The ids as they are, and then each respelling, from the slightest."""
    yield None, str
    yield from SPELLINGS[axis].items()


def _letters(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def says_ids(name: Hashable) -> bool:
    """Whether a column is called "sample", "SampleID", "id" or the like."""
    return bool(_ID_NAME.fullmatch(_letters(name)))


def says_gene_ids(name: Hashable) -> bool:
    """Whether a column is called "gene", "EntrezID" or the like: such ids may be numbers."""
    return bool(re.fullmatch(r"(gene|entrez|probe|feature|id)+", _letters(name)))


def is_distinct_text(column: pd.Series) -> bool:
    """Whether nearly every row has a text of its own. Two rows may as well be two groups."""
    return (
        column.dtype.kind in "OU"
        and pd.api.types.infer_dtype(column.astype(object)) in _TEXTS
        and column.astype(str)[column.notna().to_numpy()].nunique()
        >= max(3, 0.9 * column.count(), 0.5 * len(column))
    )


def could_be_ids(column: pd.Series) -> bool:
    """Whether a column is named as ids, has distinct texts, or distinct codes such as mouse_id."""
    is_code = bool(_CODE_NAME.search(str(column.name))) and len(column) > 2 and column.is_unique
    return says_ids(column.name) or is_code or is_distinct_text(column)


def numbers_them_otherwise(column: pd.Series, ids: pd.Index) -> bool:
    """Whether a column has the numbers in the ids, as 102 is in M102, but in another order."""
    if column.dtype.kind not in "iuf" or len(column) != len(ids) or not column.is_unique:
        return False
    values = column.tolist()
    for digits in zip(*(re.findall(r"\d{1,18}", text) for text in as_text(ids)), strict=False):
        if (numbers := list(map(int, digits))) != values and set(numbers) == set(values):
            return True
    return False


def likeness(first: list[str], second: list[str]) -> float:
    """From 0 to 1, for choosing which column a message should quote."""
    one, other = (" ".join(sorted(ids)[:8]).casefold()[:400] for ids in (first, second))
    return SequenceMatcher(None, one, other, autojunk=False).ratio()


def check_unique_samples(ids: pd.Index, where: str) -> None:
    if not ids.is_unique:
        raise ModstatError(
            f"The sample ids {listing(ids[ids.duplicated()].unique())} stand more than once in "
            f"{where}. Give each sample its own id, or drop the repeats."
        )
