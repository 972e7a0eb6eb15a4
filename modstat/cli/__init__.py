"""The command line."""

import gc
import io
import os
import shlex
import sys
import warnings
from collections.abc import Sequence

import modstat as ms
from modstat.cli import options
from modstat.cli.commands import analyse
from modstat.cli.demo import run_demo
from modstat.cli.messages import in_flags
from modstat.cli.workflow import run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. The collector would search all that was imported, again and again.
        gc.freeze()
    args = options.parser().parse_args(arguments)
    args.typed = shlex.join(["modstat", *arguments])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A summary's s0² must not stop a run whose output is redirected in another encoding.
        sys.stdout.reconfigure(errors="replace")

    def report(kind: str, message: object) -> None:
        print(f"modstat: {kind}: {in_flags(message, args.command)}", file=sys.stderr)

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
