"""The command line. Each option is the library's argument of that name, with its default."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import modstat as ms
from modstat.demo import demo
from modstat.errors import listing
from modstat.results.write import write_delimited, writer_for

Options = dict[str, dict[str, Any]]
FLAG = {"action": "store_true"}
NAMES = {"nargs": "+", "metavar": "NAME"}

READING: Options = {
    "samples": {"metavar": "SHEET", "help": "the sample sheet, unless the matrix's file has one"},
    "annotation": {**NAMES, "help": "further columns that are not samples"},
    "worksheet": {"help": "the matrix's worksheet in a workbook"},
    "layer": {"help": "the layer of an h5ad file"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark, where the numbers leave it open"},
    "level_case": {"metavar": "merge|keep", "help": "for levels that differ only in case"},
}
LOGGING: Options = {
    "pseudocount": {"type": float, "help": "for --log2: add this first"},
    "floor": {"type": float, "help": "for --log2: raise smaller values to this"},
    "nonpositive": {"metavar": "missing", "help": "for --log2: zeros and negatives are missing"},
}
QUESTIONS: Options = {
    "compare": {**NAMES, "help": "a factor or covariate, then optionally a level and a reference"},
    "interaction": {**NAMES, "help": "two or more interacting variables"},
    "test": {**NAMES, "help": "whole terms, tested together"},
    "contrast": {"nargs": "+", "metavar": "TEXT", "help": 'contrasts such as "(B + C)/2 - A"'},
}
_ROBUST: Options = {"robust": {**FLAG, "help": "keep outlying genes out of the prior"}}
_DROP: Options = {"missing_samples": {"metavar": "drop", "help": "leave out unlabelled samples"}}
_SCALE: Options = {
    "check_scale": {"action": argparse.BooleanOptionalAction, "help": "check logged or raw"}
}


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


METHODS: dict[str, Options] = {
    "lm": {
        "trend": {**FLAG, "help": "let the prior follow the mean"},
        **_ROBUST,
        **_SCALE,
        **_DROP,
    },
    "voom": {**_ROBUST, **_SCALE, **_DROP},
    "glm": {
        "family": {"help": "nb (the default) or poisson"},
        "offset": {"help": "the normalisation, by default tmm"},
        **_SCALE,
        **_DROP,
    },
    "sam": {
        "groups": {"metavar": "COLUMN", "help": "the response; without it, one class"},
        "level": {"help": "the group to compare"},
        "reference": {"help": "the group to compare it with"},
        "pairs": {"metavar": "COLUMN", "help": "each sample's pair"},
        "blocks": {"metavar": "COLUMN", "help": "permute within these"},
        "event": {"metavar": "COLUMN", "help": "for survival times: 1 event, 0 censored"},
        "kind": {"metavar": "quantitative", "help": "for a response that is a measurement"},
        "adjust_for": {"metavar": "FORMULA", "help": 'covariates, such as "~ age + C(batch)"'},
        "score": {"help": "wilcoxon for ranks, or counts for raw counts (SAMseq)"},
        "null": {"help": "permutations or rotations; by default, rotations for small designs"},
        "s0": {"type": _number_or_text, "help": "a value, or a percentile such as 50%%"},
        "permutations": {"type": int, "help": "how many relabellings"},
        "seed": {"type": int, "help": "fixes the relabellings"},
        **_SCALE,
        **_DROP,
    },
}
SUMMARIES = {
    "lm": "linear models with moderated variances, for logged values",
    "voom": "linear models with precision weights, for counts",
    "glm": "negative binomial and other generalised linear models, for counts",
    "sam": "Significance Analysis of Microarrays, by permutation",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add(group: Any, options: Options) -> None:
    for name, settings in options.items():
        group.add_argument(_flag(name), **settings)


def _add_method(command: argparse.ArgumentParser, name: str) -> None:
    command.add_argument("matrix", metavar="MATRIX", type=Path, help="genes in rows, in any format")
    command.add_argument("-o", "--output", type=Path, help="the table's file; by default, print it")
    command.add_argument("--threads", type=int, help="by default, every core")
    reading, model = (command.add_argument_group(title) for title in ("input", "analysis"))
    _add(reading, READING)
    if name in ("voom", "glm"):
        reading.add_argument("--filter", action="store_true", help="drop genes with few counts")
    else:
        reading.add_argument("--log2", action="store_true", help="take logs first")
        _add(reading, LOGGING)
    if name != "sam":
        model.add_argument("--formula", required=True, help='such as "~ group + age"')
        _add(model.add_mutually_exclusive_group(required=True), QUESTIONS)
        _add(model, {"within": {**NAMES, "help": "ask at each level of these factors"}})
    else:
        model.add_argument("--family-wise", action="store_true", help="add maxT p-values")
    _add(model, METHODS[name])
    model.add_argument("--shrink", action="store_true", help="shrink the effects towards zero")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print("modstat", version("modstat"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="modstat", description="Moderated statistics on expression matrices.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="analyse the golub data, saving into ./modstat-demo")
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        _add_method(command, name)
    return parser


def _given(args: argparse.Namespace, names: Any) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if name in args}


def _data(args: argparse.Namespace) -> ms.Dataset:
    data = ms.read(args.matrix, **_given(args, READING))
    logging = _given(args, LOGGING)
    if "log2" in args:
        return ms.log2(data, **logging)
    if logging:
        raise ms.ModstatError(f"{_flag(next(iter(logging)))} needs --log2. Add it.")
    if "filter" in args:
        return data[ms.filter_by_expr(data, args.formula, **_given(args, _SCALE | _DROP))]
    return data


def _ask(fit: Any, args: argparse.Namespace) -> ms.Result:
    within = _given(args, ["within"])
    if "compare" in args:
        if len(args.compare) > 3:
            raise ms.ModstatError("--compare takes a factor, a level and a reference, at most.")
        return fit.compare(*args.compare, **within)
    if "interaction" in args:
        if len(args.interaction) < 2:
            raise ms.ModstatError("--interaction needs at least two variables.")
        return fit.interaction(*args.interaction, **within)
    if within:
        raise ms.ModstatError("--within goes with --compare or --interaction only.")
    return fit.test(args.test) if "test" in args else fit.contrast(args.contrast)


def _check_one_class(data: ms.Dataset, args: argparse.Namespace) -> None:
    """A forgotten --groups would test each gene against zero, and call them all."""
    codes = data.samples.filter(["response", "group", "time"])
    if "samples" in args or (codes.nunique() > 1).any():
        raise ms.ModstatError(
            f"Name the response with --groups, one of {listing(data.samples.columns)}. For a "
            "one-class test of log ratios, give a matrix without a sample sheet or class codes."
        )


def _check_output(args: argparse.Namespace) -> None:
    """Before the work, which may be long."""
    writer_for(args.output.expanduser())
    for source in _given(args, ["matrix", "samples"]).values():
        if Path(source).expanduser().resolve() == args.output.expanduser().resolve():
            raise ms.ModstatError(
                f"--output would overwrite the input {source}. Name another file."
            )


def _analyse(args: argparse.Namespace) -> None:
    if "output" in args:
        _check_output(args)
    if "threads" in args:
        ms.set_threads(args.threads)
    method, options = getattr(ms, args.command), _given(args, METHODS[args.command])
    data = _data(args)
    if args.command == "sam":
        if "groups" not in args:
            _check_one_class(data, args)
        result = method(data, **options)
        if "family_wise" in args:
            result = result.assign(family_wise=result.family_wise())
    else:
        result = _ask(method(data, args.formula, **options), args)
    if "shrink" in args:
        result = result.shrink()
    if "output" in args:
        result.write(args.output)
    else:
        write_delimited(result.annotated(), sys.stdout.buffer, "\t")
        sys.stdout.flush()
    print(result, file=sys.stderr)


def _in_flags(message: object, command: str) -> str:
    """The library's remedies, as they are typed here."""
    names = "|".join([*READING, *LOGGING, *METHODS.get(command, {})])
    text = str(message).replace("check_scale=False", "--no-check-scale")
    text = re.sub(r"ms\.log2(\(data\))?", "--log2", text)
    text = re.sub(r"ms\.(lm|voom|glm|sam)\b", r"modstat \1", text)
    text = re.sub(r"annotation=\[(.*?)\]", r"--annotation \1", text)
    return re.sub(
        rf"(?<![\w(])({names})=(?=(['\"\w])?)",
        lambda match: _flag(match[1]) + (" " if match[2] else ""),
        text,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    args = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A summary's s0² must not stop a run whose output is redirected in another encoding.
        sys.stdout.reconfigure(errors="replace")

    def report(kind: str, message: object) -> None:
        print(f"modstat: {kind}: {_in_flags(message, args.command)}", file=sys.stderr)

    try:
        with warnings.catch_warnings(action="always", category=ms.ModstatWarning):
            warnings.showwarning = lambda message, *_: report("warning", message)
            if args.command == "demo":
                demo()
            else:
                _analyse(args)
    except BrokenPipeError:
        # The reader, such as head, has all it wants. This keeps the last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ms.ModstatError, OSError) as error:
        report("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
