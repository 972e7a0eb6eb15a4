"""Adaptive shrinkage, beside ashr with its mixture of normals."""

from dataclasses import replace

import numpy as np

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r

_ASH = 'fit <- ash(effect, se, mixcompdist = "normal")'


def _result(n_genes, n_samples):
    """ashr's normal mixture takes no df, so both sides get the estimates with infinite ones."""
    rng, groups = np.random.default_rng(1), np.arange(n_samples) % 2
    truth = rng.standard_t(4, n_genes) * (rng.random(n_genes) < 0.3)
    result = ms.moderated_t(expression(n_genes, n_samples) + np.outer(truth, groups), groups)
    part = replace(result.parts[0], df=np.inf, is_against_zero=False)
    return replace(result, parts=(part,)), {"effect": part.effect, "se": part.se}


def effects(n_genes, n_samples):
    result, estimates = _result(n_genes, n_samples)
    return {
        "modstat": in_python(lambda: result.shrink().table, lambda table: table["effect"]),
        "ashr": in_r("ashr", f"{_ASH}; get_pm(fit)", **estimates),
    }


def intervals(n_genes, n_samples):
    """ashr gives the shortest interval and modstat equal tails, so the answers are the means."""
    result, estimates = _result(n_genes, n_samples)

    def ours():
        shrunk = result.shrink()
        shrunk.interval()
        return shrunk

    return {
        "modstat": in_python(ours, lambda shrunk: shrunk.table["effect"]),
        "ashr": in_r("ashr", f"{_ASH}; ashci(fit, trace = FALSE); get_pm(fit)", **estimates),
    }


def _largest_difference(ours, theirs):
    return float(np.abs(ours - theirs).max())


JOBS = [
    Job("Shrinking effects", (16_000, 6), effects, 1e-3, _largest_difference),
    Job("Shrunken intervals", (16_000, 6), intervals, 1e-3, _largest_difference),
]
