"""One HTML file that shows an analysis, offline."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from modstat.cells.by_type import CellTypeResult
from modstat.errors import ModstatError, check_proportion, listing
from modstat.genesets.camera import camera
from modstat.genesets.members import GeneSets, as_mapping, naming_column
from modstat.genesets.result import SetResult
from modstat.models.fit import ModelResult
from modstat.plot import style
from modstat.plot.arguments import as_results
from modstat.plot.overlap import MAX_LISTS, Overlap, distinct_names
from modstat.reporting import comparisons, methods
from modstat.reporting.study import Study, quality, studies_of, texts
from modstat.results.result import Result
from modstat.results.write import check_writable, replacing

TITLE = "Differential expression"
MAX_COMPARISONS = 200
# For each comparison, the strongest.
MAX_SETS = 1_000
_INTERSECTIONS = 16
_SCRIPTS = ("widgets.js", "page.js")
_GZIP = 31
_ARRAYS = {"f": "Float", "i": "Int", "u": "Uint"}


def _packed(content: bytes) -> str:
    """Gzip in base64, which no text can break out of. Higher levels gain little for their time."""
    return base64.b64encode(zlib.compress(content, 1, _GZIP)).decode()


def _encoded(content: Mapping[str, Any]) -> dict[str, str]:
    """JSON, in which each array is a reference to its bytes in a second block."""
    numbers = bytearray()

    def refer(array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind in "iu" and array.itemsize == 8:
            array = array.astype(np.float64)
        numbers.extend(bytes(-len(numbers) % 8))
        kind, start = f"{_ARRAYS[array.dtype.kind]}{8 * array.itemsize}Array", len(numbers)
        numbers.extend(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"$array": kind, "start": start, "length": array.size}

    text = json.dumps(content, default=refer, allow_nan=False, separators=(",", ":"))
    return {"content": _packed(text.encode()), "numbers": _packed(bytes(numbers))}


def _by_cell_type(result: Result) -> list[Result]:
    """The cell types' own results, which hold their data, unless columns were added since."""
    if not isinstance(result, CellTypeResult) or result.added or not result.results:
        return [result]
    found = []
    for cell_type, own in result.results.items():
        changes: dict[str, Any] = {}
        if isinstance(own, ModelResult):
            changes["hypotheses"] = {f"{cell_type}: {k}": v for k, v in own.hypotheses.items()}
        parts = tuple(replace(part, name=f"{cell_type}: {part.name}") for part in own.parts)
        found.append(replace(own, parts=parts, **changes))
    return found


def _test_sets(
    results: Sequence[Result], sets: GeneSets, left_out: list[str]
) -> list[tuple[Result, Result]]:
    """By `camera`, of the results that it takes. Sets may list the genes' names or their ids."""
    pairs, reasons = list[tuple[Result, Result]](), {}
    for result in results:
        try:
            listed = as_mapping(sets, result.genes.index)
            pairs.append((camera(result, listed, by=naming_column(listed, result.genes)), result))
        except ModstatError as error:
            reasons[f"{listing(result.comparisons)} ({result.method})"] = error
    if not pairs:
        raise ModstatError(
            f"The report could not test the sets with camera. {next(iter(reasons.values()))} "
            "sets= also takes the result of any gene-set test."
        )
    left_out += [f"The gene sets could not be tested for {name}." for name in reasons]
    return pairs


def _about(tested: Result, name: str) -> list[str]:
    """The comparisons of a gene-set result that are about the genes' comparison `name`."""
    return [own for own in tested.comparisons if own in (name, f"{name}, up", f"{name}, down")]


def _set_results(
    sets: GeneSets | Result | Sequence[Result] | None,
    results: Sequence[Result],
    left_out: list[str],
) -> list[tuple[Result, Result]]:
    """Each gene-set result, with a result whose comparisons it is about."""
    if sets is None:
        return []
    if isinstance(sets, str) or not isinstance(sets, Result | Sequence):
        return _test_sets(results, sets, left_out)
    given = list(sets) if isinstance(sets, Sequence) else [sets]
    pairs: list[tuple[Result, Result]] = []
    for tested in given:
        if not isinstance(tested, SetResult):
            raise ModstatError(
                f"sets= takes gene sets, as ms.read_gmt gives them, or the result of a gene-set "
                f"test such as ms.camera, not a {type(tested).__name__}."
            )
        fitting = [r for r in results if any(_about(tested, name) for name in r.comparisons)]
        # A ranking or a list of genes has a name of its own.
        if not fitting and len(results) == len(results[0].parts) == len(tested.parts) == 1:
            fitting = [results[0]]
        if not fitting:
            raise ModstatError(
                f"The gene sets were tested for {listing(tested.comparisons)}, which is not a "
                "comparison of the report. Test them on the same result."
            )
        own = [r for r in fitting if r.history and r.history == tested.history[:-1]]
        pairs += [(tested, result) for result in own or fitting]
    return pairs


def _sets_content(tested: Result, name: str, study: Study) -> dict[str, Any]:
    """Of one comparison, which is about the genes' comparison `name`."""
    rows, side = tested.strongest(MAX_SETS), tested.comparisons[0].removeprefix(name)
    content = {
        "method": tested.method + (side if side in (", up", ", down") else ""),
        "tested": int(tested.parts[0].status.ok.sum()),
        "names": texts(tested.genes.index[rows]),
        "columns": list(comparisons.columns(tested, rows)),
    }
    members = getattr(tested, "members", None)
    if members is not None and members.shape[1] == len(study.genes):
        shown = members[rows][:, study.rows]
        content |= {
            "starts": shown.indptr.astype(np.int32),
            "genes": shown.indices.astype(np.int32),
        }
    return content


def _overlap(results: Sequence[Result], studies: Sequence[Study], fdr: float) -> Any:
    if not 1 < len(results) <= MAX_LISTS or len({r.row_name for r in results}) > 1:
        return None
    overlap = Overlap.of(results, fdr)
    patterns, sizes = overlap.largest(_INTERSECTIONS)
    return {
        "lists": overlap.members.sum(axis=0).tolist(),
        "patterns": patterns.tolist(),
        "sizes": sizes.tolist(),
        "count": len(overlap.largest(None)[1]),
        # A click can list the genes only if all comparisons have the same rows.
        "isLinked": len(studies) == 1,
    }


def _content(
    studies: Sequence[Study], sets: Sequence[tuple[Result, Result]], fdr: float
) -> dict[str, Any]:
    singles, entries, trends = [], [], []
    for place, study in enumerate(studies):
        for result in study.results:
            trends.append(comparisons.trend(result, study))
            for position, name in enumerate(result.comparisons):
                singles.append(result[position])
                entry = comparisons.entry(singles[-1], study, fdr)
                entry["sets"] = [
                    _sets_content(tested[own], name, study)
                    for tested, owner in sets
                    if owner is result
                    for own in _about(tested, name) or tested.comparisons * (len(result.parts) == 1)
                ]
                links = {"study": place, "trend": len(trends) - 1, "by": study.column_of(result)}
                entries.append(entry | links)
    for entry, label in zip(entries, distinct_names(singles), strict=True):
        entry["label"] = label
    return {
        "fdr": fdr,
        "colours": {"up": style.UP, "down": style.DOWN, "levels": style.PALETTE},
        "studies": [study.content() | {"quality": quality(study)} for study in studies],
        "comparisons": entries,
        "trends": trends,
        "overlap": _overlap(singles, studies, fdr),
    }


def _render(content: dict[str, Any], **fields: Any) -> str:
    import jinja2

    folder = resources.files(__package__)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    plotly = resources.files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        blocks={**_encoded(content), "plotly": _packed(plotly)},
        css=(folder / "page.css").read_text("utf-8"),
        script="".join((folder / name).read_text("utf-8") for name in _SCRIPTS),
        **content,
        **fields,
    )


def report(
    results: Result | Iterable[Result],
    path: str | PathLike[str],
    sets: GeneSets | Result | Sequence[Result] | None = None,
    *,
    names: str | None = None,
    fdr: float = 0.05,
    title: str = TITLE,
) -> None:
    """Write one HTML file that shows the results, and needs no network, server or Python.

    It has the counts of hits, checks of the samples, linked plots and a table for each
    comparison, their overlap, and the methods. It holds the values and the sample sheet, so share
    it as you would share those.

    Parameters
    ----------
    results
        The result of any test of genes, or several.
    path
        Ending in ``.html``. If writing fails, an earlier file stays as it was.
    sets
        Gene sets, to test with `camera`; or the result of a gene-set test, or several.
    names
        The annotation column to name genes by. By default it is one such as ``symbol``.
    fdr
        Genes with an adjusted p-value up to this are hits.
    title
        The page's heading.

    Examples
    --------
    >>> ms.report(ms.moderated_t(ms.datasets.golub(), "group"), "report.html")
    """
    write_report(results, path, sets, names=names, fdr=fdr, title=title)


def write_report(
    results: Result | Iterable[Result],
    path: str | PathLike[str],
    sets: GeneSets | Result | Sequence[Result] | None = None,
    *,
    names: str | None = None,
    fdr: float = 0.05,
    title: str = TITLE,
    steps: Sequence[str] = (),
    command: str | None = None,
) -> None:
    """`report`, with the command line's own sentences for the methods, and its `command`."""
    asked = as_results(results)
    given = [own for result in asked for own in _by_cell_type(result)]
    check_proportion("fdr", fdr)
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise ModstatError(f"A report is a web page, so end {target.name!r} in .html.")
    check_writable(target)
    if sets is None and 0 < sum(isinstance(r, SetResult) for r in given) < len(given):
        sets = [result for result in given if isinstance(result, SetResult)]
        given = [result for result in given if not isinstance(result, SetResult)]
    if (count := sum(len(result.parts) for result in given)) > MAX_COMPARISONS:
        raise ModstatError(
            f"A report holds up to {MAX_COMPARISONS} comparisons, and these are {count:,}. "
            "Pass some of them, as [result[name] for name in names]."
        )
    studies = studies_of(given, names)
    left_out = [text for study in studies for text in study.left_out()]
    tested = _set_results(sets, given, left_out)
    content = _content(studies, tested, fdr)
    left_out += [t for s in content["studies"] if s["quality"] for t in s["quality"]["leftOut"]]
    for result in asked:
        skipped = result.skipped.items() if isinstance(result, CellTypeResult) else ()
        left_out += [f"{cell_type} was not analysed. {reason}" for cell_type, reason in skipped]
    if count > MAX_LISTS:
        left_out.append(f"The overlap is drawn only for up to {MAX_LISTS} comparisons.")
    # Each result is followed by its gene sets, whose calls take it as `result`.
    everything = [r for own in given for r in [own, *(t for t, o in tested if o is own)]]
    page = _render(
        content,
        title=title,
        n_genes=max(len(result.genes) for result in given),
        n_samples=max(result.n_samples for result in given),
        row_name=given[0].row_name,
        left_out=list(dict.fromkeys(left_out)),
        paragraphs=methods.paragraphs(everything, steps, fdr),
        references=methods.references(everything),
        command=command or methods.script(everything),
        versions=methods.versions(),
    )
    with replacing(target) as file:
        file.write(page.encode("utf-8", "replace"))
