"""Count preparation, voom and per-gene GLMs, on data shaped like a paired factorial experiment."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special, stats

import modstat as ms
from benchmarks.harness import Contender, Job, Timing, in_python, in_r

SHAPE = (16_564, 23)
# R's loops are timed on this many genes, and scaled to all.
LOOP_GENES = 150


def experiment(n_genes: int, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts, and the nine columns of three treatments × two times + four patients.

    Fewer than 20 samples are two groups.
    """
    cells = np.array(list(product(range(4), range(3), range(2))))
    patient, treatment, late = np.resize(cells, (n_samples, 3)).T
    treated = [treatment == 1, treatment == 2]
    columns = [*treated, late, *(patient == k for k in (1, 2, 3)), *(t * late for t in treated)]
    design = np.column_stack([np.ones(n_samples), *columns])
    if n_samples < 20:
        design = np.column_stack([np.ones(n_samples), np.arange(n_samples) % 2])
    rng = np.random.default_rng(0)
    level = 5 + rng.lognormal(5, 1.8, (n_genes, 1))
    effects = rng.normal(0, 0.3, size := (n_genes, design.shape[1])) * (rng.random(size) < 0.3)
    mean = level * np.exp(effects @ design.T) * rng.uniform(0.5, 2, n_samples)
    dispersion = (0.1 + 0.5 / np.sqrt(level)) ** 2 * 8 / rng.chisquare(10, level.shape)
    return rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, mean.shape)) * 1.0, design


def _edgepython():
    import edgepython

    return edgepython


def _normalised(counts: np.ndarray):
    return _edgepython().calc_norm_factors(_edgepython().make_dgelist(counts))


def _second(design: np.ndarray) -> np.ndarray:
    return np.eye(design.shape[1])[1]


def _factors(method: str, theirs: str) -> Callable[[int, int], Mapping[str, Contender]]:
    def prepare(*shape: int) -> Mapping[str, Contender]:
        counts, _ = experiment(*shape)
        return {
            "modstat": in_python(lambda: ms.norm_factors(counts, method), lambda t: t["factor"]),
            "edgepython": in_python(lambda: _edgepython().calc_norm_factors(counts, method=theirs)),
            "edgeR": in_r("edgeR", f'calcNormFactors(y, method = "{theirs}")', y=counts),
        }

    return prepare


def _filter(*shape: int) -> Mapping[str, Contender]:
    counts, design = experiment(*shape)
    return {
        "modstat": in_python(lambda: ms.filter_by_expr(counts, design)),
        "edgepython": in_python(lambda: _edgepython().filter_by_expr(counts, design)),
    }


def _log_cpm(*shape: int) -> Mapping[str, Contender]:
    counts, _ = experiment(*shape)
    return {
        "modstat": in_python(lambda: ms.log_cpm(counts, None)),
        "edgepython": in_python(lambda: _edgepython().cpm(counts, log=True)),
        "edgeR": in_r("edgeR", "t(cpm(y, log = TRUE))", y=counts),
    }


def _voom(*shape: int) -> Mapping[str, Contender]:
    counts, design = experiment(*shape)

    def peer() -> np.ndarray:
        ep = _edgepython()
        fit = ep.voom_lmfit(_normalised(counts), design)
        prior = ep.squeeze_var(fit["sigma"] ** 2, df := len(design) - design.shape[1])
        t = fit["coefficients"][:, 1] / fit["stdev_unscaled"][:, 1] / np.sqrt(prior["var_post"])
        p_value = 2 * special.stdtr(df + prior["df_prior"], -np.abs(t))
        return stats.false_discovery_control(p_value)

    code = """
        v <- voom(calcNormFactors(DGEList(y)), X, span = 0.3 + 0.7 * (50 / nrow(y))^(1 / 3))
        topTable(eBayes(lmFit(v, X)), 2, Inf, sort.by = "none")$adj.P.Val"""
    return {
        "modstat": in_python(
            lambda: ms.voom(counts, design).contrast(_second(design)).table,
            lambda table: table["adj_p_value"],
        ),
        "edgepython": in_python(peer),
        "limma": in_r("edgeR", code, y=counts, X=design),
    }


def _vst(*shape: int) -> Mapping[str, Contender]:
    counts, _ = experiment(*shape)
    return {
        "modstat": in_python(lambda: ms.vst(counts), lambda values: values[:, 0]),
        "DESeq2": in_r("DESeq2", 'vst(`storage.mode<-`(y, "integer"))[, 1]', y=counts),
    }


def _negative_binomial(*shape: int) -> Mapping[str, Contender]:
    """The peer's quasi-likelihood fit finds its own dispersion, so needs no `estimate_disp`."""
    counts, design = experiment(*shape)

    def peer() -> np.ndarray:
        ep = _edgepython()
        test = ep.glm_ql_ftest(ep.glm_ql_fit(_normalised(counts), design), coef=1)
        return ep.top_tags(test, n=len(counts), sort_by="none")["table"]["PValue"]

    return {
        "modstat": in_python(
            lambda: ms.glm(counts, design).contrast(_second(design)).table,
            lambda table: table["p_value"],
        ),
        "edgepython": in_python(peer),
    }


def rank_distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """1 − Spearman's correlation, for tests that are alike and not the same."""
    return 1 - np.corrcoef(ours.argsort().argsort(), theirs.argsort().argsort())[0, 1]


def shortfall(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How far our log-likelihoods fall below theirs, whose search may stop short."""
    return float(np.max(theirs - ours[: len(theirs)], initial=0))


def _r_loop(family: str, packages: str, call: str) -> Callable[[int, int], Mapping[str, Contender]]:
    def prepare(*shape: int) -> Mapping[str, Contender]:
        counts, design = experiment(*shape)
        if family.startswith("zi"):
            counts[np.random.default_rng(1).random(shape) < 0.1] = 0
            np.put_along_axis(counts, np.arange(shape[0])[:, None] % shape[1], 0, axis=1)
            design = design[:, :3]
        offset = np.log(counts.sum(axis=0))
        code = (
            f"suppressWarnings(apply(y, 1, function(k) {{ f <- {call}; summary(f); logLik(f) }}))"
        )
        loop = in_r(packages, code, y=counts[:LOOP_GENES], X=design, o=offset)

        def ours() -> np.ndarray:
            fit = ms.glm(counts, design, family, offset, moderate=False)
            fit.contrast(_second(design), method="wald").table  # noqa: B018
            return fit.diagnostics["log_likelihood"]

        def scaled() -> Timing:
            timing = loop()
            return replace(timing, seconds=timing.seconds * shape[0] / LOOP_GENES)

        return {"modstat": in_python(ours), f"{call.partition('(')[0]} loop": scaled}

    return prepare


JOBS = [
    Job("TMM", SHAPE, _factors("tmm", "TMM")),
    Job("Upper-quartile factors", SHAPE, _factors("upper_quartile", "upperquartile")),
    Job("Median-ratio factors", SHAPE, _factors("median_ratio", "RLE")),
    Job("Expression filter", SHAPE, _filter),
    Job("log-CPM", SHAPE, _log_cpm),
    *(Job("TMM, voom and moderated t", (16_000, n), _voom) for n in (6, 24, 400)),
    *(
        Job(
            "TMM and the default negative binomial test",
            (16_000, n_samples),
            _negative_binomial,
            0.02,
            rank_distance,
        )
        for n_samples in (6, 24, 400)
    ),
    Job("Variance stabilisation", (16_000, 24), _vst, 0.02, rank_distance),
    Job(
        "Negative binomial, ML θ per gene",
        SHAPE,
        _r_loop("nb", "MASS", "glm.nb(k ~ 0 + X + offset(o))"),
        difference=shortfall,
    ),
    Job(
        "Zero-inflated negative binomial",
        SHAPE,
        _r_loop("zinb", "pscl", 'zeroinfl(k ~ 0 + X + offset(o) | 1, dist = "negbin")'),
        1e-4,
        shortfall,
    ),
]
