"""Linear models. Peers get the design matrix ready made; modstat's time includes its formula."""

from functools import partial

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r


def _sheet(n_samples: int, n_groups: int, n_subjects: int = 1) -> pd.DataFrame:
    position = np.arange(n_samples)
    groups = [f"g{code}" for code in position % n_groups]
    return pd.DataFrame({"group": groups, "subject": position * n_subjects // n_samples})


def _matrix(sheet: pd.DataFrame, *factors: str) -> np.ndarray:
    coded = [pd.get_dummies(sheet[factor], drop_first=True) for factor in factors]
    return np.column_stack([np.ones(len(sheet)), *coded]).astype(float)


def _pylimma(values, design, weights=None, **prior):
    import pylimma

    fit = pylimma.e_bayes(pylimma.lm_fit(values, design, weights=weights), **prior)
    return pylimma.top_table(fit, coef=1, number=len(values), sort_by="none")


def moderated_t(n_genes, n_samples, n_groups=6, missing=0.0, weighted=False, paired=False, **prior):
    rng = np.random.default_rng(1)
    values = expression(n_genes, n_samples)
    if missing:
        values[rng.random(values.shape) < missing] = np.nan
    weights = rng.uniform(0.2, 2, values.shape) if weighted else None
    sheet = _sheet(n_samples, n_groups, n_samples // n_groups)
    factors = ["group", "subject"] if paired else ["group"]
    formula, design = "~ " + " + ".join(f"C({name})" for name in factors), _matrix(sheet, *factors)

    def ours():
        return ms.lm(values, formula, sheet, weights, **prior).compare("group", "g1", "g0").table

    options = "".join(f", {name}=TRUE" for name in prior)
    # Debian's limma has another prior for unequal df, so with gaps the effects are compared.
    column = "logFC" if missing else "adj.P.Val"
    code = f"""fit <- eBayes(lmFit(y, X{", weights=w" * weighted}){options})
               topTable(fit, 2, Inf, sort.by="none")${column}"""
    inputs = {"y": values, "X": design} | ({"w": weights} if weighted else {})
    return {
        "modstat": in_python(ours, lambda table: table["effect" if missing else "adj_p_value"]),
        "pylimma": in_python(
            partial(_pylimma, values, design, weights, **prior),
            lambda table: table["log_fc" if missing else "adj_p_value"],
        ),
        "limma": in_r("limma", code, **inputs),
    }


def from_a_matrix(n_genes, n_samples):
    """modstat too gets the design matrix ready made."""
    values, design = expression(n_genes, n_samples), _matrix(_sheet(n_samples, 2), "group")
    ours = in_python(
        lambda: ms.lm(values, design).contrast([0, 1]).table, lambda table: table["adj_p_value"]
    )
    return moderated_t(n_genes, n_samples, n_groups=2) | {"modstat": ours}


def _edgepython(name, *arguments, **options):
    import edgepython

    return getattr(edgepython, name)(*arguments, **options)


def block_correlation(n_genes, n_samples, n_subjects=10, weighted=False):
    """modstat goes on to the fit and its table, while the peer stops at the correlation."""
    rng = np.random.default_rng(1)
    sheet = _sheet(n_samples, 2, n_subjects)
    subjects = sheet["subject"].to_numpy()
    values = expression(n_genes, n_samples)
    values += 0.5 * rng.standard_normal((n_genes, n_subjects))[:, subjects]
    weights = rng.uniform(0.5, 2, values.shape) if weighted else None

    def ours():
        fit = ms.lm(values, "~ group + (1 | subject)", sheet, weights, correlation="consensus")
        return fit.correlation, fit.compare("group").table

    peer = partial(
        _edgepython, "duplicate_correlation", values, _matrix(sheet, "group"), subjects, weights
    )
    return {
        "modstat": in_python(ours, lambda both: both[0]),
        "edgepython": in_python(peer, lambda found: found["consensus_correlation"]),
    }


def sample_weights(n_genes, n_samples, weighted=False):
    rng = np.random.default_rng(1)
    values = expression(n_genes, n_samples)
    values += rng.uniform(0, 0.6, n_samples) * rng.standard_normal(values.shape)
    weights = rng.uniform(0.5, 2, values.shape) if weighted else None
    sheet = _sheet(n_samples, 4)
    design = _matrix(sheet, "group")

    def ours():
        fit = ms.lm(values, "~ group", sheet, weights, sample_weights=True)
        return fit.sample_weights, fit.compare("group", "g1", "g0").table

    def peer(estimate):
        quality = estimate(values, design, weights=weights)
        return quality, _pylimma(values, design, quality if weights is None else weights * quality)

    def pylimma_weights(*arguments, **options):
        import pylimma

        return pylimma.array_weights(*arguments, **options)

    edgepython_weights = partial(_edgepython, "array_weights")
    return {
        "modstat": in_python(ours, lambda both: both[0]),
        "pylimma": in_python(partial(peer, pylimma_weights), lambda both: both[0]),
        "edgepython": in_python(partial(peer, edgepython_weights), lambda both: both[0]),
    }


def usage(n_exons, n_samples):
    values, gene = expression(n_exons, n_samples), np.arange(n_exons) // 10
    sheet = _sheet(n_samples, 2)

    def ours():
        result = ms.lm(values, "~ group", sheet).compare("group")
        return ms.differential_usage(result, gene, method="limma").table["p_value"]

    code = "diffSplice(lmFit(y, X), gene, seq_along(gene), verbose=FALSE)$p.value[, 2]"
    return {
        "modstat": in_python(ours),
        "limma": in_r("limma", code, y=values, X=_matrix(sheet, "group"), gene=gene),
    }


JOBS = [
    Job("lm, 2 coefficients", (20_000, 12), partial(moderated_t, n_groups=2)),
    Job("lm, 6 coefficients", (54_675, 200), moderated_t),
    Job("lm, 6 coefficients, many genes", (485_000, 100), moderated_t),
    Job("lm, 20% missing", (8_000, 60), partial(moderated_t, missing=0.2)),
    Job("lm, trend", (20_000, 40), partial(moderated_t, trend=True)),
    Job("lm, robust", (20_000, 40), partial(moderated_t, robust=True)),
    Job("lm, cell weights", (20_000, 40), partial(moderated_t, weighted=True)),
    Job(
        "lm, 101 coefficients, paired, cell weights",
        (500, 200),
        partial(moderated_t, n_groups=2, weighted=True, paired=True),
    ),
    # The peers stop their iterations early, which is all that these tolerances allow for.
    Job("lm, block correlation, 10 blocks", (20_000, 40), block_correlation),
    Job(
        "lm, block correlation, cell weights",
        (20_000, 40),
        partial(block_correlation, weighted=True),
        1e-3,
    ),
    Job("lm, sample weights", (20_000, 40), sample_weights, 1e-3),
    Job("lm, 2 coefficients, design matrix", (20_000, 12), from_a_matrix),
    Job("Differential usage, 10 exons a gene", (200_000, 12), usage),
]
