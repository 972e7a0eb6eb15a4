"""What a column's name says about its content."""

import re
from collections.abc import Sequence

TOTALS = ("total", "totals", "grand total", "sum")

_WORD = re.compile(r"[A-Z]?[a-z]+|IDs|[A-Z]+(?![a-z])|\d+")
_ID_WORD = r"(ids?|names?|symbols?|identifier|accession)"
_ID = re.compile(
    r"(gene|probe|probeset|feature|transcript|protein|entrez|entrezgene|ensembl|ensemblgene"
    rf"|sample|row)s?{_ID_WORD}?|taxid|idref|index|mz"
)
_ANNOTATION = re.compile(
    r"(gene|transcript|tx|exon|exonic|cds|feature|protein|sequence|eff|effective)?"
    r"(length|width)(bp|kb)?|.*entrez.*|.*gccontent|(percent|pct)gc|gc(percent|pct)"
    r"|(gene)?(description|biotype|type)|strand|basemean|aveexpr|logfc|log2fc|log2foldchange"
    r"|lfcse|logcpm|pvalue|pval|padj|adjpval|qvalue|fdr|foldchange"
    r"|(row)?(mean|average|avg|median)|sd|stdev|stddev"
)
# Words that suggest annotation, though a sample's name may hold them too.
_ANNOTATION_WORDS = re.compile(
    r"genes?|ids?|ncbi|hgnc|mgi|omim|uniprot|refseq|tax(on|onomy)?|index|rank|number|num|exons?"
    r"|peptides?|psms?|sequences|proteins|spectra|score|probability|coverage|mass|mw|kda|charge"
    r"|retention|length|gc|fc|fold|pval(ue)?|padj|fdr|variance|pep"
)
_CHROMOSOME = re.compile(r"(gene)?(chr|chrom|chromosome|seqnames?|contig)(name)?")
_POSITION = re.compile(r"(gene|tx|chrom)?(start|end|stop)(position|pos|bp)?|pos|position|mapinfo")
# Names that samples have too, such as "start" or "B", count only beside a companion.
_COMPANIONS = {
    _CHROMOSOME: _POSITION,
    re.compile("lfcse"): re.compile("stat"),
    re.compile("aveexpr"): re.compile("t|b"),
    re.compile("logcpm"): re.compile("f|lr"),
}


def words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def name_key(name: str) -> str:
    """The same for "Protein IDs" and for R's "Protein.IDs"."""
    return re.sub(r"[\W_]", "", name).casefold()


def name_stem(name: str) -> str:
    """The same for "ctrl_1" and "ctrl_2", and for "wt A" and "wt B"."""
    return re.sub(r"\d+|[\W_][A-Za-z]$", "", name)


def names_ids(name: str) -> bool:
    """Whether a name is like "gene" or "Array ID", and unlike "gene1" or "treated_sample"."""
    last_word = "".join(words(name)[-1:])
    return bool(_ID.fullmatch(name_key(name)) or re.fullmatch(_ID_WORD, last_word))


def annotation_words(name: str) -> set[str]:
    """Those of a name's words that suggest annotation. A numbered name is a sample's."""
    found = {*words(name), *words(name.lower())}
    return set() if name[-1:].isdigit() else set(filter(_ANNOTATION_WORDS.fullmatch, found))


def may_name_total(name: str) -> bool:
    """Only the numbers can tell: total RNA is a sample, and total cholesterol a row."""
    return not name or bool({"total", "totals", "sum"} & set(_WORD.findall(name.lower())))


def annotation_names(names: Sequence[str]) -> list[bool]:
    """Which names belong to well-known gene annotation, which may be numeric."""
    keys = [name_key(name) for name in names]
    patterns = [_ANNOTATION, _CHROMOSOME]
    patterns += [own for other, own in _COMPANIONS.items() if any(map(other.fullmatch, keys))]
    return [
        not key[-1:].isdigit()
        and (names_ids(name) or any(pattern.fullmatch(key) for pattern in patterns))
        for name, key in zip(names, keys, strict=True)
    ]
