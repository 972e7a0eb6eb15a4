"""``modstat run``: choose the preparation and the model, and fill a folder."""

import re
import secrets
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

import modstat as ms
from modstat.arrays import Floats, Ints
from modstat.cli.commands import answers, check_spares_inputs, prepared, read_data
from modstat.cli.options import FOR_COUNTS, LOGGING, METHODS, MODEL_OPTIONS, flag, given
from modstat.data.blocks import sum_blocks
from modstat.data.scale import LOG_CEILING
from modstat.design.design import build_design
from modstat.errors import check_proportion, warn
from modstat.genesets.members import as_mapping, naming_column
from modstat.plot.arguments import values_behind
from modstat.reporting.page import write_report
from modstat.reporting.study import symbol_column
from modstat.results.write import TooLargeForExcel, check_writable, write_table, writing_workbook

_LONGEST_NAME = 80
_DOTS_PER_INCH = 130


def _tally(block: Floats) -> Ints:
    positive = block > 0
    kinds = (
        np.isnan(block),
        block < 0,
        block == 0,
        positive & (block < 1),
        block > 1,
        positive & (block <= LOG_CEILING),
        block > LOG_CEILING,
        np.abs(block - np.floor(block)) > 0,
    )
    return np.array(list(map(np.count_nonzero, kinds)))


def _kind_of_values(data: ms.Dataset, tally: Ints) -> tuple[str, str]:
    """What the matrix holds, and why it is taken for that."""
    missing, negative, zero, below_one, above_one, small, large, fractions = tally
    if data.length_matrix is not None:
        return "counts", "they come from a quantifier"
    if {"decoy", "contaminant"} <= set(data.genes.columns) and not negative:
        if large > small:
            return "intensities", "they are large, and come from a proteomics search"
        if fractions:
            raise _ask("are small, as logs are, but also unlogged ratios", "intensities", "logged")
    if not large and not fractions:
        raise _ask("are small whole numbers, as low counts or rounded logs are", "counts", "logged")
    if not negative and not above_one:
        raise _ask("lie between 0 and 1, as proportions do, which ms.logit is for", "logged")
    if not large:
        return "logged", f"none exceeds {LOG_CEILING}"
    if negative:
        if 2 * large > small + negative:
            return "intensities", "they are large, and some are negative"
        raise _ask("are mostly small, but some are large", "logged", "intensities")
    if not fractions and not missing:
        if small:
            return "counts", "they are whole numbers, and some are small"
        raise _ask("are whole numbers, but none is small", "counts", "intensities")
    if fractions and not missing and (below_one or (zero and small)):
        raise _ask(
            "have fractions and come near zero, as estimated counts do, but also array "
            "intensities, TPM and FPKM (for those, give intensities with --pseudocount 1)",
            "counts",
            "intensities",
        )
    if small > large or (small and not fractions):
        raise _ask("are partly small and partly large", "counts", "intensities", "logged")
    return "intensities", "they are large, and " + ("have gaps" if missing else "are not counts")


def _ask(doubt: str, *kinds: str) -> ms.ModstatError:
    flags = " or ".join(f"--values {kind}" for kind in kinds)
    return ms.ModstatError(f"The values {doubt}. Say what they are, with {flags}.")


def _refuse(args: Namespace, names: Iterable[str], why: str) -> None:
    if unusable := given(args, names):
        raise ms.ModstatError(
            f"{flag(next(iter(unusable)))} does not apply to {why}. Leave it out, or choose "
            "otherwise with --values or --model."
        )


def _choose_model(data: ms.Dataset, args: Namespace) -> str:
    if args.values != "counts":
        return "lm"
    if given(args, ["equal_var", *METHODS["voom"].keys() - METHODS["glm"].keys()]):
        return "voom"
    if "method" in args and args.method not in ms.GlmFit.methods:
        return "voom"
    design = build_design(data, args.formula, getattr(args, "missing_samples", "error"))
    return "voom" if design.random else "glm"


def _choose(data: ms.Dataset, args: Namespace) -> str:
    """Fill in the options that were left open, and say what the values are taken for."""
    choices, reason = vars(args), "as the command says"
    if "values" not in args and choices.get("model") in ("voom", "glm"):
        args.values = "counts"
    tally = cache(partial(sum_blocks, _tally, data))
    if "values" not in args:
        args.values, reason = _kind_of_values(data, tally())
        reason = f"since {reason}"
    if "model" not in args:
        args.model = _choose_model(data, args)
    if (args.values == "counts") == (args.model == "lm"):
        raise ms.ModstatError(
            f"--model {args.model} does not take {args.values.replace('logged', 'logarithms')}. "
            "Use glm or voom for counts and lm for the others, or correct --values."
        )
    _refuse(args, MODEL_OPTIONS.keys() - METHODS[args.model].keys(), f"the model {args.model}")
    if args.values == "counts":
        _refuse(args, [*LOGGING, "normalise"], "counts, which --offset normalises")
        choices.setdefault("filter", True)
    else:
        _refuse(
            args, [*FOR_COUNTS, *LOGGING] if args.values == "logged" else FOR_COUNTS, args.values
        )
    if args.values == "intensities":
        # Software writes 0 for what it did not detect.
        _, negative, zero, *_ = tally()
        if zero and not negative and not given(args, LOGGING):
            args.nonpositive = "missing"
        args.log2 = True
        choices.setdefault("normalise", "ratio")
        choices.setdefault("trend", True)
    return f"The values were taken for {args.values.replace('logged', 'logarithms')}, {reason}."


def _steps(before: ms.Dataset, after: ms.Dataset, args: Namespace) -> Iterator[str]:
    if "log2" in args:
        options = ", ".join(f"{name} {value}" for name, value in given(args, LOGGING).items())
        options = options.replace("nonpositive missing", "zeros and below as missing")
        yield "They were logged to base 2" + (f", with {options}." if options else ".")
    if args.values == "counts":
        if args.filter:
            yield f"{after.shape[0]:,} of {before.shape[0]:,} genes had enough counts to be tested."
        yield f"Library sizes: {getattr(args, 'offset', 'tmm') or 'not used'}."
    else:
        method = getattr(args, "normalise", "none")
        yield f"Normalisation: {method.replace('ratio', 'the median of ratios')}."
    trend = ", with a prior that follows the mean" * bool(getattr(args, "trend", False))
    yield f"Model: {args.model}{trend * ('trend_by' not in args)}."


def _test_sets(results: Sequence[ms.Result], args: Namespace) -> list[ms.Result]:
    if "sets" not in args:
        if "set_test" in args:
            raise ms.ModstatError("--set-test needs --sets. Add it.")
        return []
    genes, name = results[0].genes, getattr(args, "set_test", "camera")
    sets = as_mapping(args.sets, genes.index)
    test = partial(getattr(ms, name), sets=sets, by=naming_column(sets, genes))
    if name == "over_representation":
        return [test(result, **given(args, ["fdr"])) for result in results]
    directed = [result for result in results if result.parts[0].effect is not None]
    return [test(result) for result in directed or results]


def _file_names(results: Iterable[ms.Result]) -> Iterator[tuple[str, ms.Result]]:
    """Each comparison, under a name that is safe and distinct on any file system."""
    taken = set[str]()
    for result in results:
        for position, comparison in enumerate(result.comparisons):
            words = re.sub(r"[^\w+-]+", "_", comparison.replace(" - ", " vs ")).strip("_-")
            name = stem = words.encode()[:_LONGEST_NAME].decode(errors="ignore") or "comparison"
            while name.casefold() in taken:
                name = f"{stem}_{len(taken) + len(name) - len(stem)}"
            taken.add(name.casefold())
            yield name, result[position]


def _figures(
    results: Sequence[ms.Result], sets: Sequence[ms.Result], values: ms.Dataset, args: Namespace
) -> Iterator[tuple[str, Callable[..., object]]]:
    """The figures for a paper. The report has the checks."""
    groups = next((result.groups.name for result in results if result.groups), None)
    if min(values.shape) > 2:
        by = groups if groups in values.samples else None
        try:
            pca = ms.pca(values, 2, check_scale=False)
        except ms.ModstatError:
            pca = None
        if pca is None or pca.scores.shape[1] < 2:
            warn("This run drew no PCA: too few genes vary and have a value in every sample.")
        else:
            yield "pca", partial(ms.plot.pca, pca, by)
    for name, result in _file_names(results):
        if result.parts[0].effect is None:
            yield f"p_values_{name}", partial(ms.plot.p_histogram, result)
            continue
        shown = {"names": symbol_column(result.genes), **given(args, ["names", "fdr"])}
        yield f"volcano_{name}", partial(ms.plot.volcano, result, **shown)
        yield (
            f"mean_difference_{name}",
            partial(ms.plot.mean_difference, result, **given(args, ["fdr"])),
        )
    for name, result in _file_names(sets):
        yield f"sets_{name}", partial(ms.plot.top_sets, result, **given(args, ["fdr"]))


def save_figure(draw: Callable[..., object], path: Path) -> None:
    # A figure made without pyplot needs no display.
    from matplotlib.figure import Figure

    figure = Figure((9 if path.name.startswith("sets") else 6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(ax=axes)
    figure.savefig(path, dpi=_DOTS_PER_INCH, pil_kwargs={"compress_level": 1})


@contextmanager
def _drafting(folder: Path, args: Namespace) -> Iterator[Path]:
    """A hidden folder whose files move into `folder` once all are written."""
    is_new = not folder.exists()
    # Not tempfile's, whose files only their owner may read.
    draft = folder / f".modstat-{secrets.token_hex(8)}"
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise ms.ModstatError(
            f"Cannot write into {folder}: {error.strerror}. Name a folder that you may write to."
        ) from error
    try:
        yield draft
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        targets = [folder / path.relative_to(draft) for path in files]
        check_spares_inputs(args, targets)
        for target in targets:
            target.parent.mkdir(exist_ok=True)
            check_writable(target)
        for path, target in zip(files, targets, strict=True):
            path.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _write_files(
    folder: Path,
    results: Sequence[ms.Result],
    sets: Sequence[ms.Result],
    steps: Sequence[str],
    args: Namespace,
) -> None:
    tables = [(name, result.to_frame()) for name, result in _file_names(results)]
    tables += [(f"sets_{name}", result.to_frame()) for name, result in _file_names(sets)]
    with ExitStack() as meanwhile:
        try:
            meanwhile.enter_context(writing_workbook(tables, folder / "results.xlsx"))
        except TooLargeForExcel as error:
            cause = str(error).partition(" Write .csv")[0]
            warn(f"This run wrote no results.xlsx, but tables/ has everything. {cause}")
        page, shown = folder / "report.html", given(args, ["names", "fdr", "title"])
        write_report(results, page, sets or None, steps=steps, command=args.typed, **shown)
        for name in ("tables", "figures"):
            (folder / name).mkdir()
        for name, table in tables:
            write_table(table, folder / "tables" / f"{name}.tsv")
        values = values_behind(results[0])
        assert values is not None
        write_table(values.data.to_frame(), folder / "normalised.tsv")
        for name, draw in _figures(results, sets, values.data, args):
            save_figure(draw, folder / "figures" / f"{name}.png")


def run(args: Namespace) -> None:
    say = partial(print, file=sys.stderr, flush=True)
    check_proportion("fdr", getattr(args, "fdr", 0.05))
    vars(args).setdefault("contaminants", "drop")
    folder = args.output.expanduser()
    with _drafting(folder, args) as draft:
        whole = read_data(args)
        say(taken_for := _choose(whole, args))
        data = prepared(whole, args)
        say(*(steps := list(_steps(whole, data, args))))
        results = answers(data, args.model, args)
        sets = _test_sets(results, args)
        _write_files(draft, results, sets, [taken_for, *steps], args)
    say("", *results, *sets, f"Open {folder / 'report.html'}", sep="\n\n")
