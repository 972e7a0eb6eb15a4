"""The steps that all commands share, and the commands that run one method."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

import modstat as ms
from modstat.cli.options import ASKING, LOGGING, METHODS, READING, flag, given
from modstat.errors import listing
from modstat.io.file import File
from modstat.reporting.page import write_report
from modstat.results.write import (
    check_writable,
    write_delimited,
    write_table,
    write_workbook,
    writer_for,
)

_INPUTS = ("samples", "tx2gene", "annotate", "sets")
_NAMED_CONTRAST = re.compile(r'("[^"]*"|[^=,;\t]*)\s*[=,;\t]\s*(.*?)[\s,;]*')


def check_spares_inputs(args: Namespace, outputs: Iterable[Path]) -> None:
    files = [values for kind, values in getattr(args, "questions", ()) if kind == "contrasts"]
    sources = [*args.matrix, *given(args, _INPUTS).values(), *files]
    inputs = {Path(source).expanduser().resolve(): source for source in sources}
    for output in outputs:
        if source := inputs.get(output.expanduser().resolve()):
            raise ms.ModstatError(f"--output would overwrite the input {source}. Name another.")


def read_data(args: Namespace) -> ms.Dataset:
    paths = args.matrix[0] if len(args.matrix) == 1 else args.matrix
    data = ms.read(paths, **given(args, READING))
    return data.annotate(args.annotate) if "annotate" in args else data


def prepared(data: ms.Dataset, args: Namespace) -> ms.Dataset:
    logging, checks = given(args, LOGGING), given(args, ["check_scale"])
    if "log2" in args:
        data = ms.log2(data, **logging, **checks)
    elif logging:
        raise ms.ModstatError(f"{flag(next(iter(logging)))} needs --log2. Add it.")
    if (method := getattr(args, "normalise", "none")) != "none":
        normalise = getattr(ms, f"{method}_normalise")
        data = normalise(data) if method == "quantile" else normalise(data, **checks)
    if getattr(args, "filter", "filter_by" in args):
        design = getattr(args, "filter_by", args.formula)
        data = data[ms.filter_by_expr(data, design, **checks, **given(args, ["missing_samples"]))]
    return data


def _named_contrasts(path: str) -> dict[str, str]:
    """Lines of ``name = contrast``, or the two columns of a table."""
    file = File.load(path)
    if not file.is_text:
        raise ms.ModstatError(f"{file.name} is not text. Save the contrasts as CSV.")
    contrasts: dict[str, str] = {}
    for number, line in enumerate(file.utf8.decode().splitlines(), start=1):
        if not line.strip(" \t,;") or line.lstrip(' \t"').startswith("#"):
            continue
        found = _NAMED_CONTRAST.fullmatch(line.strip())
        name, text = (cell.strip(' "') for cell in found.groups()) if found else ("", "")
        if not (name and text) or name in contrasts:
            raise ms.ModstatError(
                f"Line {number} of {file.name}, {line!r}, must be a new name and a contrast, as: "
                "late = (B + C)/2 - A"
            )
        if contrasts or text.lower() not in ("contrast", "expression", "formula"):
            contrasts[name] = text
    return contrasts


def _pairs(option: str, texts: Sequence[str]) -> dict[str, Any]:
    held: dict[str, list[str]] = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not sign:
            raise ms.ModstatError(f"{flag(option)} takes NAME=VALUE, as time=24h, not {text!r}.")
        held.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in held.items()}


def _ask(fit: ms.Fit, kind: str, values: Any, args: Namespace) -> ms.Result:
    options = given(args, [name for name, (_, kinds) in ASKING.items() if kind in kinds])
    options |= {
        name: _pairs(name, options[name]) for name in ("at", "reference") if name in options
    }
    if kind == "compare":
        if len(values) > 3:
            raise ms.ModstatError("--compare takes a factor, a level and a reference, at most.")
        return fit.compare(*values, **options)
    if kind == "interaction":
        if len(values) < 2:
            raise ms.ModstatError("--interaction needs at least two variables.")
        return fit.interaction(*values, **options)
    if kind == "test":
        return fit.test(values, **options)
    return fit.contrast(_named_contrasts(values) if kind == "contrasts" else values, **options)


def answers(data: ms.Dataset, model: str, args: Namespace) -> list[ms.Result]:
    """Fit the model, and ask it every question."""
    asked = {kind for kind, _ in args.questions}
    for name, (_, kinds) in ASKING.items():
        if name in args and not asked.intersection(kinds):
            raise ms.ModstatError(f"{flag(name)} goes with {' or '.join(map(flag, kinds))} only.")
    options = given(args, METHODS[model])
    if "trend_by" in options:
        options["trend"] = options.pop("trend_by")
    fit = getattr(ms, model)(data, args.formula, **options)
    results = [_ask(fit, kind, values, args) for kind, values in args.questions]
    if "shrink" not in args:
        return results
    # Joint tests have no effect. If all are joint, shrink() says so.
    single = [result for result in results if result.parts[0].effect is not None] or results
    threshold = given(args, ["threshold"])
    return [result.shrink(**threshold) if result in single else result for result in results]


def _sam(data: ms.Dataset, args: Namespace) -> ms.Result:
    codes = data.samples.filter(["response", "group", "time"])
    # A forgotten --groups would test each gene against zero, and call them all.
    if "groups" not in args and ("samples" in args or (codes.nunique() > 1).any()):
        raise ms.ModstatError(
            f"Name the response with --groups, one of {listing(data.samples.columns)}. For a "
            "one-class test of log ratios, give a matrix without a sample sheet or class codes."
        )
    result = ms.sam(data, **given(args, METHODS["sam"]))
    if "family_wise" in args:
        result = result.assign(family_wise=result.family_wise())
    return result.shrink() if "shrink" in args else result


def _stacked(results: Sequence[ms.Result]) -> pd.DataFrame:
    frames = [result.to_frame() for result in results]
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def analyse(args: Namespace) -> None:
    """``modstat lm``, ``voom``, ``glm`` and ``sam``."""
    output = args.output.expanduser() if "output" in args else None
    ending = output.suffix.lower() if output else None
    if output:
        # Before the work, which may be long.
        check_writable(output) if ending == ".html" else writer_for(output)
        check_spares_inputs(args, [output])
    data = prepared(read_data(args), args)
    results = [_sam(data, args)] if args.command == "sam" else answers(data, args.command, args)
    if output is None:
        write_delimited(_stacked(results), sys.stdout.buffer, "\t")
        sys.stdout.flush()
    elif ending == ".html":
        write_report(results, output, command=args.typed)
    elif ending == ".xlsx":
        write_workbook(chain.from_iterable(result.sheets() for result in results), output)
    else:
        write_table(_stacked(results), output)
    print(*results, sep="\n\n", file=sys.stderr)
