"""The library's messages, with their remedies as they are typed on the command line."""

import ast
import re

from modstat.cli import options

# Each phrase, what `run` says for it, and what the other commands say if that differs.
_PHRASES = (
    (
        r"ms\.lm on ms\.log2\(data, pseudocount=1\) with trend=True",
        "--values intensities --pseudocount 1",
        "modstat lm --log2 --pseudocount 1 --trend",
    ),
    (r"Take ms\.log2\(data\)", "Pass --values intensities", "Pass --log2"),
    (r"ms\.log2(\(data\))?", "--values intensities", "--log2"),
    (r"ms\.voom or ms\.log_cpm", "--values counts", "modstat voom"),
    (r"ms\.lm(?= for log)", "--values logged", "modstat lm"),
    (r"Use them as they are", "Pass --values logged", "Leave --log2 out"),
    (r"with a t test, ms\.lm, ms\.voom or ms\.glm", "with --compare"),
    (r"ms\.(lm|voom|glm)\b", r"--model \1", r"modstat \1"),
    (r"ms\.sam\b", "modstat sam"),
    (r"ms\.(over_representation|gsea|camera|fry)\b(?!\()", r"--set-test \1"),
    (r"ms\.filter_by_expr", "--filter"),
    (r"ms\.(\w+)_normalise", r"--normalise \1"),
    (r"data\.annotate", "--annotate"),
    (r"\b(compare|contrast)\(\)", r"--\1"),
    (r"\btest\(('.*?')\)", r"--test \1"),
    (r"np\.log2\(1\.5\)", "0.585"),
    (r"offset=np\.log\(sizes\) with (.*?) \(see .*?\)", r"--offset COLUMN with natural logs of \1"),
    (r"Transpose it: .*", "Transpose it, so that each row is a gene."),
    (r"say with by= which annotation column holds such names", "add such names with --annotate"),
    (r"\b(check_scale|moderate|equal_var)=False", r"--no-\1"),
)


def _as_pairs(found: re.Match[str]) -> str:
    """``at={'age': [1, 2]}`` as ``--at age=1 age=2``."""
    try:
        held = ast.literal_eval(found[2]).items()
    except (ValueError, SyntaxError, AttributeError):
        return found[0]
    pairs = (f"{k}={v}" for k, vs in held for v in (vs if isinstance(vs, list) else [vs]))
    return " ".join([f"--{found[1]}", *pairs])


def in_flags(message: object, command: str) -> str:
    is_run, text = command == "run", str(message)
    for phrase, *flags in _PHRASES:
        text = re.sub(phrase, flags[0 if is_run else -1], text)
    text = re.sub(r"--no-\w+", lambda found: found[0].replace("_", "-"), text)
    text = re.sub(r"\b(at|reference)=(\{.*?\})", _as_pairs, text)
    text = re.sub(
        r"(annotation|long)=[\[(](.*?)[\])]",
        lambda found: f"--{found[1]} " + re.sub(r"(?<=['\"]), (?=['\"])", " ", found[2]),
        text,
    )
    own = [*options.MODEL_OPTIONS, "names", "fdr"] if is_run else options.METHODS.get(command, {})
    names = "|".join([*options.READING, *options.LOGGING, *options.ASKING, *own])
    return re.sub(
        rf"(?<![\w(])({names})=(?:(True)|(?=(['\"\w-])?))",
        lambda found: options.flag(found[1]) + (" " if found[3] else ""),
        text,
    )
