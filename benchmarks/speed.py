"""Time modstat beside every installed peer, check that the answers agree, and print the ratios."""

import argparse
import importlib
import pkgutil
import sys
from dataclasses import replace

from benchmarks import jobs
from benchmarks.harness import Job, PeerMissingError, duration


def run(job: Job) -> bool:
    """Print the job's row. False if a peer's answer differs."""
    contenders = dict(job.prepare(*job.shape))
    ours = contenders.pop("modstat")()
    peers = {}
    for name, contender in contenders.items():
        try:
            peers[name] = contender()
        except PeerMissingError as missing:
            print(f"{job.name}: {name} is left out, as {missing} is missing", file=sys.stderr)
    cells = [job.name, "{:,} × {:,}".format(*job.shape), duration(ours.seconds)]
    difference = 0.0
    if peers:
        ranked = sorted(peers.items(), key=lambda peer: peer[1].seconds)
        ratio = ranked[0][1].seconds / ours.seconds
        difference = max(job.difference(ours.answer, peer.answer) for peer in peers.values())
        cells += [
            ", ".join(f"{name} {duration(peer.seconds)}" for name, peer in ranked),
            f"{ratio:.1f}×" if ratio < 100 else f"{ratio:,.0f}×",
            f"{difference:.0e}" + ("" if difference <= job.tolerance else " DISAGREE"),
        ]
    print("|", " | ".join(cells), "|", flush=True)
    return difference <= job.tolerance


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the jobs whose name has one of these")
    parser.add_argument("--shape", nargs=2, type=int, metavar=("GENES", "SAMPLES"))
    options = parser.parse_args()
    chosen = [
        job
        for module in pkgutil.iter_modules(jobs.__path__)
        for job in importlib.import_module(f"{jobs.__name__}.{module.name}").JOBS
        if any(
            word.lower() in f"{module.name} {job.name}".lower() for word in options.words or [""]
        )
    ]
    if options.shape:
        reshaped = {job.name: replace(job, shape=tuple(options.shape)) for job in chosen}
        chosen = list(reshaped.values())
    print("| Job | Genes × samples | modstat | Peers | Ratio | Difference |")
    print("|---|---|---|---|---|---|")
    return [run(job) for job in chosen].count(False)


if __name__ == "__main__":
    sys.exit(main())
