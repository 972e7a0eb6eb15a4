"""Count and proportion models on overdispersed data, beside edgeR's quasi-likelihood test."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.calibration import Row

N_GENES, N_RUNS, CHANGED_SHARE = 5000, 8, 0.1
# The log-normal laws of the genes' mean counts: medians of about 90 and 4.
DEPTHS = {"typical counts": (4.5, 1.7), "low counts": (1.4, 1.0)}

Test = Callable[..., pd.DataFrame]


def design(size: int) -> np.ndarray:
    return np.column_stack([np.ones(2 * size), np.repeat([0, 1], size)])


def _changes(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    changed = rng.random(N_GENES) < CHANGED_SHARE
    log_fold = changed * rng.choice([-1, 1], N_GENES) * rng.uniform(0.5, 1.5, N_GENES)
    return log_fold[:, None] * (design(size)[:, 1] - 0.5), changed


def counts(rng: np.random.Generator, size: int, depth: str, inflation: float = 0.0) -> tuple:
    """Negative binomial, with dispersions scattered about a trend and libraries of unequal size."""
    level = rng.lognormal(*DEPTHS[depth], (N_GENES, 1))
    dispersion = (0.25 + 0.5 / np.sqrt(level)) ** 2 * 8 / rng.chisquare(10, level.shape)
    shifts, changed = _changes(rng, size)
    mean = level * np.exp(shifts) * rng.uniform(0.6, 1.6, 2 * size)
    values = rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, mean.shape))
    return values * (rng.random(mean.shape) >= inflation), {}, changed


def successes(rng: np.random.Generator, size: int, trials: tuple[int, int]) -> tuple:
    """Beta-binomial, with a number of trials for each cell."""
    shifts, changed = _changes(rng, size)
    mean = 1 / (1 + np.exp(rng.normal(0, 1.2, (N_GENES, 1)) - shifts))
    precision = 3 * rng.chisquare(10, (N_GENES, 1))
    tried = rng.integers(*trials, mean.shape, endpoint=True)
    values = rng.binomial(tried, rng.beta(mean * precision, (1 - mean) * precision))
    return values, {"trials": tried}, changed


def modelled(model: Callable, values: np.ndarray, **options: object) -> pd.DataFrame:
    return model(values, design(values.shape[1] // 2), **options).contrast([0, 1]).table


def edger(values: np.ndarray) -> pd.DataFrame:
    import edgepython as ep

    normalised = ep.calc_norm_factors(ep.make_dgelist(values))
    fit = ep.glm_ql_fit(normalised, design(values.shape[1] // 2))
    p_value = np.where(values.any(axis=1), ep.glm_ql_ftest(fit, coef=1)["table"]["PValue"], np.nan)
    return pd.DataFrame({"p_value": p_value, "adj_p_value": ms.adjust(p_value)})


def _glm(family: str, **options: object) -> Test:
    return partial(modelled, ms.glm, family=family, **options)


def _row(name: str, test: Test, setting: str, size: int, draw: Callable, runs: int = N_RUNS) -> Row:
    rng = np.random.default_rng(size)
    drawn = (draw(rng, size) for _ in range(runs))
    tables = ((test(values, **options), changed) for values, options, changed in drawn)
    return Row.of(name, f"{size}v{size}, {setting}", tables)


def _unbalanced(small: int, large: int) -> Iterator[Row]:
    """What the calibrated test's checks cost where the counts do not need them."""
    rng, kept = np.random.default_rng(small), slice(large + small)
    drawn = (counts(rng, large, "typical counts") for _ in range(N_RUNS))
    fits = [(ms.glm(values[:, kept], design(large)[kept]), changed) for values, _, changed in drawn]
    for name, method in (("glm", None), ("glm, ql", "ql")):
        tables = ((fit.contrast([0, 1], method=method).table, changed) for fit, changed in fits)
        yield Row.of(name, f"{small}v{large}, typical counts", tables)


def rows() -> Iterator[Row]:
    tests = {
        "glm": _glm("nb"),
        **({"edgeR QL (edgepython)": edger} if find_spec("edgepython") else {}),
        "voom": lambda values: modelled(ms.voom, values),
        "glm, nb, unmoderated": _glm("nb", moderate=False),
        "glm, poisson": _glm("poisson"),
        "glm, poisson, unmoderated": _glm("poisson", moderate=False),
    }
    for size in (3, 5, 10):
        for depth in DEPTHS:
            for name, test in tests.items():
                yield _row(name, test, depth, size, partial(counts, depth=depth))
        for setting, trials in (
            ("20–60 trials", (20, 60)),
            ("3–8 trials", (3, 8)),
            ("0/1", (1, 1)),
        ):
            draw = partial(successes, trials=trials)
            yield _row("glm, binomial", _glm("binomial"), setting, size, draw)
            yield _row(
                "glm, binomial, unmoderated", _glm("binomial", moderate=False), setting, size, draw
            )
        inflated = partial(counts, depth="typical counts", inflation=0.2)
        for family in ("zip", "zinb"):
            yield _row(f"glm, {family}", _glm(family), "20% added zeros", size, inflated, runs=2)
    yield from _unbalanced(5, 40)
    yield from _unbalanced(2, 10)
