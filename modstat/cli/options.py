"""The commands and their options. Each is the library's argument of that name, with its default."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import modstat as ms

Flags = dict[str, dict[str, Any]]
FLAG = {"action": "store_true"}
SWITCH = {"action": argparse.BooleanOptionalAction}
NAMES = {"nargs": "+", "metavar": "NAME"}


def _or_word(number: Callable[[str], float]) -> Callable[[str], float | str]:
    def parse(text: str) -> float | str:
        try:
            return number(text)
        except ValueError:
            return text

    return parse


def _or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


class _Question(argparse.Action):
    """Keeps every question, in the order typed."""

    def __call__(self, _: Any, args: argparse.Namespace, values: Any, *__: Any) -> None:
        args.questions = [*getattr(args, "questions", []), (self.dest, values)]


class _Once(argparse.Action):
    """argparse would keep only the last of a repeated option."""

    def __call__(self, parser: Any, args: argparse.Namespace, values: Any, *_: Any) -> None:
        if self.option_strings and getattr(args, self.dest, values) != values:
            parser.error(f"{self.option_strings[-1]} is given twice")
        setattr(args, self.dest, values)


_DROP: Flags = {"missing_samples": {"metavar": "drop", "help": "leave out unlabelled samples"}}
READING: Flags = {
    "samples": {"metavar": "SHEET", "help": "the sample sheet, unless the matrix's file has one"},
    "tx2gene": {"metavar": "FILE", "help": "a GTF or table that sums transcripts into genes"},
    "measure": {"help": "which of a sample's several columns to read, such as iBAQ"},
    "long": {"nargs": 3, "metavar": ("GENE", "SAMPLE", "VALUE"), "help": "a long table's columns"},
    "annotation": {**NAMES, "help": "further columns that are not samples"},
    "contaminants": {"metavar": "keep|drop", "help": "for decoys and contaminants"},
    "worksheet": {"help": "the matrix's worksheet in a workbook"},
    "layer": {"help": "the layer of an h5ad file"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark, where the numbers leave it open"},
    "level_case": {"metavar": "merge|keep", "help": "for levels that differ only in case"},
    **_DROP,
}
LOGGING: Flags = {
    "pseudocount": {"type": float, "help": "before taking logs, add this"},
    "floor": {"type": float, "help": "before taking logs, raise smaller values to this"},
    "nonpositive": {
        "metavar": "missing",
        "help": "in taking logs, zeros and negatives are missing",
    },
}
NORMALISERS = ("ratio", "median", "quantile", "loess", "none")
_FOR_LOGS: Flags = {
    **LOGGING,
    "normalise": {"choices": NORMALISERS, "help": "how to make logged samples comparable"},
}
FOR_COUNTS: Flags = {
    "filter": {**SWITCH, "help": "drop genes with few counts"},
    "filter_by": {"metavar": "FORMULA", "help": "filter for this design, and not the model's"},
}
_ASKED = {**NAMES, "action": _Question}
QUESTIONS: Flags = {
    "compare": {**_ASKED, "help": "a factor or covariate, then optionally a level and a reference"},
    "interaction": {**_ASKED, "help": "two or more interacting variables"},
    "test": {**_ASKED, "help": "whole terms, tested together"},
    "contrast": {**_ASKED, "metavar": "TEXT", "help": 'contrasts such as "(B + C)/2 - A"'},
    "contrasts": {"action": _Question, "metavar": "FILE", "help": "lines of: name = contrast"},
}
_EVERY = tuple(QUESTIONS)
# Each option of a question, with the questions that take it.
ASKING: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "within": ({**NAMES, "help": "ask at each level of these factors"}, _EVERY[:3]),
    "at": ({**NAMES, "metavar": "NAME=VALUE", "help": "hold variables at these"}, _EVERY[:3]),
    "all_pairs": ({**FLAG, "help": "compare every pair of levels"}, ("compare",)),
    "equal_var": ({**SWITCH, "help": "whether the levels share one variance"}, ("compare",)),
    "reference": ({**NAMES, "metavar": "NAME=LEVEL", "help": "compare with"}, ("interaction",)),
    "joint": ({**FLAG, "help": "test the contrasts at once, by F"}, _EVERY[3:]),
    "threshold": ({"type": float, "help": "test that the effect exceeds this size"}, _EVERY),
    "alternative": ({"metavar": "greater|less", "help": "test one side"}, _EVERY),
    "method": ({"help": "a test other than the model's default, such as limma or ql"}, _EVERY),
}
_CHECKS: Flags = {"check_scale": {**SWITCH, "help": "check logged or raw"}, **_DROP}
_EVERY_MODEL: Flags = {
    "weights": {"metavar": "COLUMN", "help": "each sample's weight"},
    "robust": {**FLAG, "help": "keep outlying genes out of the prior"},
    "moderate": {**SWITCH, "help": "borrow information across genes"},
    "hidden": {"type": _or_word(int), "metavar": "auto|K", "help": "adjust for hidden factors"},
    "controls": {"metavar": "COLUMN", "help": "for --hidden: marks genes known not to change"},
    **_CHECKS,
}
_LINEAR: Flags = {
    "sample_weights": {**FLAG, "help": "estimate each sample's quality"},
    "correlation": {"type": _or_word(float), "metavar": "consensus|RHO", "help": "as in limma"},
    **_EVERY_MODEL,
}
_OFFSET: Flags = {
    "offset": {"type": _or_none, "help": "tmm (the default), another method, none, or a column"}
}
METHODS: dict[str, Flags] = {
    "lm": {
        "trend": {**SWITCH, "help": "let the prior follow the mean"},
        "trend_by": {"metavar": "COLUMN", "help": "let it follow this annotation column"},
        "estimator": {"metavar": "moments|likelihood", "help": "of the prior"},
        **_LINEAR,
    },
    "voom": {**_OFFSET, "span": {"type": float, "help": "of voom's trend"}, **_LINEAR},
    "glm": {
        "family": {"help": "nb (the default), poisson, and others"},
        **_OFFSET,
        "dispersion": {"type": _or_word(float), "help": "a known dispersion"},
        "trials": {"type": _or_word(float), "metavar": "N|COLUMN", "help": "for proportions"},
        **_EVERY_MODEL,
    },
    "sam": {
        "groups": {"metavar": "COLUMN", "help": "the response; without it, one class"},
        "level": {"help": "the group to compare"},
        "reference": {"help": "the group to compare it with"},
        "pairs": {"metavar": "COLUMN", "help": "each sample's pair"},
        "blocks": {"metavar": "COLUMN", "help": "permute within these"},
        "event": {"metavar": "COLUMN", "help": "for survival times: 1 event, 0 censored"},
        "adjust_for": {"metavar": "FORMULA", "help": 'covariates, such as "~ age + C(batch)"'},
        "kind": {"metavar": "quantitative", "help": "for a response that is a measurement"},
        "score": {"help": "wilcoxon for ranks, or counts for raw counts (SAMseq)"},
        "null": {"metavar": "permutations|rotations", "help": "by default, by the design's size"},
        "permutations": {"type": int, "help": "how many relabellings"},
        "seed": {"type": int, "help": "fixes the relabellings"},
        "s0": {"type": _or_word(float), "help": "a value, or a percentile such as 50%%"},
        "estimator": {"help": "of the FDR; samr gives R's"},
        "min_fold_change": {"type": float, "help": "call only genes that change this much"},
        **_CHECKS,
    },
}
MODELS = ("lm", "voom", "glm")
MODEL_OPTIONS: Flags = {name: how for model in MODELS for name, how in METHODS[model].items()}
SET_TESTS = ("camera", "gsea", "fry", "over_representation")
_RUN: Flags = {
    "values": {"choices": ("counts", "intensities", "logged"), "help": "what the matrix holds"},
    "model": {"choices": MODELS, "help": "by default glm for counts, and else lm"},
}
_SHOWING: Flags = {
    "sets": {"metavar": "GMT", "help": "gene sets to test"},
    "set_test": {"choices": SET_TESTS, "help": "by default camera"},
    "names": {"metavar": "COLUMN", "help": "the annotation column to name genes by"},
    "fdr": {"type": float, "help": "of a hit; by default 0.05"},
    "title": {"help": "the report's heading"},
}
SUMMARIES = {
    "run": "from the files to a folder with a report, choosing the preparation and the model",
    "lm": "linear models with moderated variances, for logged values",
    "voom": "linear models with precision weights, for counts",
    "glm": "negative binomial and other generalised linear models, for counts",
    "sam": "Significance Analysis of Microarrays, by permutation",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, others = super().parse_known_args(args, namespace)
        if "formula" in parsed and "questions" not in parsed and not others:
            self.error(f"ask a question, with one of {' '.join(map(flag, QUESTIONS))}")
        return parsed, others


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(args: argparse.Namespace, names: Any) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if name in args}


def _add(command: argparse.ArgumentParser, title: str, options: Flags) -> None:
    group = command.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(flag(name), **{"action": _Once, **settings})


def _add_options(command: argparse.ArgumentParser, name: str) -> None:
    is_run = name == "run"
    command.add_argument(
        "matrix", metavar="MATRIX", nargs="+", help="genes in rows, or a file per sample"
    )
    command.add_argument(
        "-o",
        "--output",
        action=_Once,
        type=Path,
        required=is_run,
        help="the folder" if is_run else "a table, or an .html report; by default, print the table",
    )
    command.add_argument("--threads", type=int, help="by default, every core")
    annotate = {"annotate": {"metavar": "FILE", "help": "a table, GTF or GEO platform to join"}}
    _add(command, "input", READING | annotate)
    if is_run:
        preparation = _RUN | FOR_COUNTS | _FOR_LOGS
    elif name in ("voom", "glm"):
        preparation = FOR_COUNTS
    else:
        preparation = {"log2": {**FLAG, "help": "take logs first"}, **_FOR_LOGS}
    _add(command, "preparation", preparation)
    own = {k: v for k, v in (MODEL_OPTIONS if is_run else METHODS[name]).items() if k not in _DROP}
    shrink = {"shrink": {**FLAG, "help": "shrink the effects towards zero"}}
    if name == "sam":
        family_wise = {"family_wise": {**FLAG, "help": "add a column of step-down maxT p-values"}}
        _add(command, "analysis", own | family_wise | shrink)
        return
    _add(command, "model", {"formula": {"required": True, "help": 'such as "~ group + age"'}} | own)
    asking = {option: settings for option, (settings, _) in ASKING.items()}
    _add(command, "questions, each as often as needed", QUESTIONS)
    _add(command, "how to ask", asking | shrink)
    if is_run:
        _add(command, "report", _SHOWING)


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="modstat", description="Moderated statistics on expression matrices.")
    main.add_argument("--version", action="version", version=f"modstat {ms.__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        _add_options(command, name)
    commands.add_parser("demo", help="analyse the golub data, saving into ./modstat-demo")
    return main
