"""The command line."""

import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence

import modstat as ms
from modstat.cli import options
from modstat.cli.analysis import analyse
from modstat.cli.demo import run_demo
from modstat.cli.workflow import run


def _in_flags(message: object, command: str) -> str:
    """The library's remedies, as they are typed here."""
    is_run = command == "run"
    own = [*options.MODEL_OPTIONS, "names", "fdr"] if is_run else options.METHODS.get(command, {})
    names = "|".join([*options.READING, *options.LOGGING, *options.ASKING, *own])
    text = re.sub(r"(check_scale|moderate|equal_var)=False", r"--no-\1", str(message))
    text = re.sub(r"--no-\w+", lambda match: match[0].replace("_", "-"), text)
    text = re.sub(r"ms\.log2(\(data\))?", "--values intensities" if is_run else "--log2", text)
    text = re.sub(r"ms\.(lm|voom|glm)\b", r"--model \1" if is_run else r"modstat \1", text)
    text = text.replace("ms.sam", "modstat sam")
    text = re.sub(
        r"(annotation|long)=[\[(](.*?)[\])]",
        lambda match: f"--{match[1]} " + re.sub(r"(?<=['\"]), (?=['\"])", " ", match[2]),
        text,
    )
    return re.sub(
        rf"(?<![\w(])({names})=(?:(True)|(?=(['\"\w])?))",
        lambda match: options.flag(match[1]) + (" " if match[3] else ""),
        text,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    args = options.parser().parse_args(arguments)
    args.typed = shlex.join(["modstat", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A summary's s0² must not stop a run whose output is redirected in another encoding.
        sys.stdout.reconfigure(errors="replace")

    def report(kind: str, message: object) -> None:
        print(f"modstat: {kind}: {_in_flags(message, args.command)}", file=sys.stderr)

    try:
        with warnings.catch_warnings(action="always", category=ms.ModstatWarning):
            warnings.showwarning = lambda message, *_: report("warning", message)
            if "threads" in args:
                ms.set_threads(args.threads)
            if args.command == "demo":
                run_demo()
            else:
                (run if args.command == "run" else analyse)(args)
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
