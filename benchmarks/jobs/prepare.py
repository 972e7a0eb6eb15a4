"""Transformations, normalisation, batch removal, averaging and q-values."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from scipy import special

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r


def by_column(values):
    return np.asarray(values).ravel(order="F")


def pylimma():
    return import_module("pylimma")


def log2(n_genes, n_samples):
    x = np.exp2(expression(n_genes, n_samples))
    return {
        "modstat": in_python(lambda: ms.log2(x, pseudocount=1), by_column),
        "NumPy": in_python(lambda: np.log2(x + 1), by_column),
        "R": in_r("base", "log2(x + 1)", x=x),
    }


def asinh(n_genes, n_samples):
    x = np.exp2(expression(n_genes, n_samples))
    return {
        "modstat": in_python(lambda: ms.asinh(x, 5), by_column),
        "NumPy": in_python(lambda: np.arcsinh(x / 5), by_column),
        "R": in_r("base", "asinh(x / 5)", x=x),
    }


def logit(n_genes, n_samples):
    p = np.random.default_rng(0).uniform(size=(n_genes, n_samples))
    return {
        "modstat": in_python(lambda: ms.logit(p), by_column),
        "SciPy": in_python(lambda: special.logit(p), by_column),
        "R": in_r("stats", "qlogis(p)", p=p),
    }


def medians(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    x = np.exp2(y)
    # limma's scales unlogged values, which is the same thing.
    return {
        "modstat": in_python(lambda: ms.median_normalise(y), lambda z: by_column(np.exp2(z))),
        "pylimma": in_python(lambda: pylimma().normalize_median_values(x), by_column),
        "limma": in_r("limma", "normalizeMedianValues(x)", x=x),
    }


def quantiles(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    threads = ms.get_threads()
    return {
        "modstat": in_python(lambda: ms.quantile_normalise(y), by_column),
        "qnorm": in_python(
            lambda: import_module("qnorm").quantile_normalize(y, ncpus=threads), by_column
        ),
        "pylimma": in_python(lambda: pylimma().normalize_quantiles(y), by_column),
        "limma": in_r("limma", "normalizeQuantiles(y)", y=y),
    }


def ratios(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    in_r_code = "{m <- apply(y - rowMeans(y), 2, median); sweep(y, 2, m - mean(m))}"

    def in_numpy():
        levels = np.median(y - y.mean(axis=1, keepdims=True), axis=0)
        return y - (levels - levels.mean())

    return {
        "modstat": in_python(lambda: ms.ratio_normalise(y), by_column),
        "NumPy": in_python(in_numpy, by_column),
        "R": in_r("stats", in_r_code, y=y),
    }


def loess(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    return {
        "modstat": in_python(lambda: ms.loess_normalise(y), by_column),
        "limma": in_r("limma", 'normalizeCyclicLoess(y, method = "fast", span = 0.7)', y=y),
    }


def polish(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    protein = np.sort(np.random.default_rng(0).integers(n_genes // 8, size=n_genes))
    in_r_code = """t(sapply(split(seq_len(nrow(y)), protein), function(rows) {
        fit <- suppressWarnings(medpolish(y[rows, , drop = FALSE], trace.iter = FALSE))
        fit$overall + fit$col}))"""
    return {
        "modstat": in_python(lambda: ms.summarise(y, protein), by_column),
        "R": in_r("stats", in_r_code, y=y, protein=protein),
    }


def log_cpm(n_genes, n_samples):
    counts = np.random.default_rng(0).poisson(np.exp2(expression(n_genes, n_samples))).astype(float)
    in_edger = "cpm(calcNormFactors(DGEList(counts)), log = TRUE)"
    return {
        "modstat": in_python(lambda: ms.log_cpm(counts), by_column),
        "edgeR": in_r("edgeR", in_edger, counts=counts),
    }


def batches(n_genes, n_samples, missing=0.0):
    y = expression(n_genes, n_samples)
    y[np.random.default_rng(0).uniform(size=y.shape) < missing] = np.nan
    batch = np.arange(n_samples) * 4 // n_samples
    design = np.eye(2)[np.arange(n_samples) % 2]
    in_limma = "removeBatchEffect(y, batch, design = design)"
    return {
        "modstat": in_python(lambda: ms.remove_batch(y, batch, design), by_column),
        "pylimma": in_python(
            lambda: pylimma().remove_batch_effect(y, batch, design=design), by_column
        ),
        "limma": in_r("limma", in_limma, y=y, batch=batch, design=design),
    }


def duplicates(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    gene = np.random.default_rng(0).integers(n_genes * 2 // 5, size=n_genes)
    frame = pd.DataFrame(y, copy=False)
    return {
        "modstat": in_python(lambda: ms.average_duplicates(y, gene), by_column),
        "pandas": in_python(lambda: frame.groupby(gene, sort=False).mean(), by_column),
        "limma": in_r("limma", "avereps(y, gene)", y=y, gene=gene),
    }


def q_values(n_genes, _):
    p = np.random.default_rng(0).uniform(size=n_genes)
    p[::5] **= 10
    return {
        "modstat": in_python(lambda: ms.adjust(p, "storey")),
        "qvalue": in_r("qvalue", "qvalue(p, lfdr.out = FALSE)$qvalues", p=p),
    }


JOBS = [
    Job("log2 with a pseudocount", (54_675, 200), log2),
    Job("asinh", (54_675, 200), asinh),
    Job("logit", (54_675, 200), logit),
    Job("Median normalisation", (54_675, 200), medians),
    Job("Quantile normalisation", (54_675, 200), quantiles),
    Job("Median of ratios", (10_000, 200), ratios),
    Job("Cyclic loess", (20_000, 24), loess),
    Job("Median polish", (40_000, 24), polish),
    Job("TMM and log CPM", (20_000, 200), log_cpm),
    Job("Batch removal", (54_675, 200), batches),
    Job("Batch removal, 20% missing", (8_000, 60), partial(batches, missing=0.2)),
    Job("Averaging duplicate probes", (54_675, 200), duplicates),
    # R's smoothing spline stops its search near 3 degrees of freedom, not at them.
    Job("Storey's q-values", (485_000, 1), q_values, tolerance=1e-4),
]
