"""Timing modstat and its peers on the same input."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SECONDS_PER_CONTENDER = 1.5
MAX_REPEATS = 40


class PeerMissingError(Exception):
    """The peer is not installed."""


@dataclass(frozen=True)
class Timing:
    """The median seconds of a warm call, and the numbers to compare with the other side's."""

    seconds: float
    answer: np.ndarray


Contender = Callable[[], Timing]


def largest_relative_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Infinite if the two sides leave out different entries."""
    if (np.isnan(ours) != np.isnan(theirs)).any():
        return np.inf
    return float(np.nanmax(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1e-3)))


@dataclass(frozen=True)
class Job:
    """`prepare` makes the input, and returns the contenders by name, "modstat" among them."""

    name: str
    shape: tuple[int, int]
    prepare: Callable[[int, int], Mapping[str, Contender]]
    tolerance: float = 1e-6
    difference: Callable[[np.ndarray, np.ndarray], float] = largest_relative_difference


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def median_seconds(call: Callable[[], Any], budget: float = SECONDS_PER_CONTENDER) -> float:
    """Of as many calls as fit in `budget` seconds, and at least one."""
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < budget:
        begun = time.perf_counter()
        call()
        times.append(time.perf_counter() - begun)
    return float(np.median(times))


def in_python(call: Callable[[], Any], answer: Callable[[Any], Any] = np.asarray) -> Contender:
    """Time `call`. `answer` takes the numbers to compare out of its result, off the clock."""

    def contender() -> Timing:
        try:
            result = call()
        except ModuleNotFoundError as error:
            raise PeerMissingError(error.name) from error
        return Timing(median_seconds(call), np.asarray(answer(result), dtype=float).ravel())

    return contender


_R_SCRIPT = """
for (package in strsplit("{packages}", " ")[[1]])
  if (!suppressMessages(require(package, character.only = TRUE))) quit(status = 77)
{inputs}
run <- function() {{ {code} }}
times <- c()
while (length(times) < {repeats} && sum(times) < {seconds}) {{
  begun <- Sys.time()
  answer <- run()
  times <- c(times, as.numeric(Sys.time() - begun, units = "secs"))
}}
writeBin(c(median(times), as.numeric(answer)), "answer.bin")
"""


def in_r(packages: str, code: str, repeats: int = MAX_REPEATS, **inputs: np.ndarray) -> Contender:
    """Time R `code`, whose value is the answer, inside R. `inputs` become numeric variables."""

    def contender() -> Timing:
        if not shutil.which("Rscript"):
            raise PeerMissingError("R")
        with tempfile.TemporaryDirectory() as folder:
            lines = []
            for name, values in inputs.items():
                array = np.asarray(values, dtype=np.float64)
                array.ravel(order="F").tofile(Path(folder, name))
                lines.append(f'{name} <- readBin("{name}", "double", {array.size})')
                if array.ndim == 2:
                    lines.append(f"dim({name}) <- c{array.shape}")
            script = _R_SCRIPT.format(
                packages=packages,
                inputs="\n".join(lines),
                code=code,
                repeats=repeats,
                seconds=SECONDS_PER_CONTENDER,
            )
            Path(folder, "job.R").write_text(script)
            run = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True)
            if run.returncode == 77:
                raise PeerMissingError(packages)
            if run.returncode:
                raise RuntimeError(run.stderr)
            output = np.fromfile(Path(folder, "answer.bin"))
        return Timing(output[0], output[1:])

    return contender


def expression(n_genes: int, n_samples: int, seed: int = 0) -> np.ndarray:
    """Log-scale values with gene-wise means and inverse-χ² variances."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n_genes, n_samples))
    values *= np.sqrt(0.25 * 4 / rng.chisquare(4, (n_genes, 1)))
    values += rng.uniform(4, 12, (n_genes, 1))
    return values
