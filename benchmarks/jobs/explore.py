"""Principal components, hidden factors and ComBat."""

from importlib import import_module

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r


def pca(n_genes, n_samples):
    y = expression(n_genes, n_samples)
    # Ten directions that stand out, so that a randomised solver can find them.
    for component in range(10):
        y[component::10, component::10] += 3 + component / 2

    def scikit_learn():
        return import_module("sklearn.decomposition").PCA(10, random_state=0).fit(y.T)

    return {
        "modstat": in_python(lambda: ms.pca(y, 10), lambda fit: fit.variance[:9]),
        "scikit-learn": in_python(scikit_learn, lambda fit: fit.explained_variance_[:9]),
        "prcomp": in_r("stats", "prcomp(t(y), rank. = 10)$sdev[1:9]^2", y=y),
    }


def _with_batches(n_genes, n_samples):
    """Three batches of equal size, across two groups."""
    y, group = expression(n_genes, n_samples), np.arange(n_samples) % 2
    batch = np.arange(n_samples) * 3 // n_samples
    y += np.random.default_rng(1).normal(0, 0.4, (n_genes, 3))[:, batch]
    return y, batch, np.c_[np.ones(n_samples), group]


def hidden_factors(n_genes, n_samples):
    """The methods differ, so the answer is how much of the batches the factors explain."""
    y, batch, design = _with_batches(n_genes, n_samples)
    members = np.eye(3)[batch]
    sheet = pd.DataFrame({"group": pd.Categorical(design[:, 1])})

    def explained(factors):
        return np.square(np.linalg.qr(np.c_[design, factors])[0].T @ members).sum(axis=0)

    code = """factors <- sva(y, X, X[, 1], n.sv = num.sv(y, X))$sv
              colSums(crossprod(qr.Q(qr(cbind(X, factors))), members)^2)"""
    return {
        "modstat": in_python(lambda: ms.hidden_factors(y, "~ group", samples=sheet), explained),
        "sva": in_r("sva", code, y=y, X=design, members=members),
    }


def combat(n_genes, n_samples):
    y, batch, design = _with_batches(n_genes, n_samples)
    return {
        "modstat": in_python(lambda: ms.remove_batch(y, batch, design, method="combat")),
        "sva": in_r("sva", "t(ComBat(y, batch, X))", y=y, batch=batch, X=design),
    }


JOBS = [
    Job("PCA, 10 components", (20_000, 12), pca),
    Job("PCA, 10 components", (54_675, 200), pca),
    Job("Hidden factors, k estimated", (16_000, 24), hidden_factors, tolerance=0.01),
    Job("ComBat", (20_000, 60), combat, tolerance=1e-3),
]
