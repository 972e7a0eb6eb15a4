"""Group tests beside SciPy, and the moderated t beside limma and its port."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse, stats

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r


def p_values(table):
    return table["adj_p_value"]


def adjusted(test):
    return stats.false_discovery_control(test.pvalue)


def beside_scipy(ours, theirs, n_groups, n_genes, n_samples):
    """SciPy gets each group as its own contiguous array, split off the clock."""
    values = expression(n_genes, n_samples)
    groups = np.arange(n_samples) * n_groups // n_samples
    parts = [np.ascontiguousarray(values[:, groups == group]) for group in range(n_groups)]
    return {
        "modstat": in_python(lambda: ours(values, groups).table, p_values),
        "SciPy": in_python(lambda: adjusted(theirs(*parts, axis=1))),
    }


def median_mad(n_genes, n_samples):
    """The peer computes the statistic alone: no library has its p-value."""
    values = expression(n_genes, n_samples)
    groups = np.arange(n_samples) >= n_samples // 2
    parts = [np.ascontiguousarray(values[:, groups == side]) for side in (False, True)]

    def statistic():
        first, second = (np.median(part, axis=1) for part in parts)
        mads = [1.4826 * stats.median_abs_deviation(part, axis=1) for part in parts]
        return (second - first) / np.sqrt((mads[0] ** 2 + mads[1] ** 2) / (n_samples // 2))

    return {
        "modstat": in_python(lambda: ms.robust_t(values, groups).table, lambda t: t["statistic"]),
        "NumPy and SciPy": in_python(statistic),
    }


def moderated(n_genes, n_samples):
    values = expression(n_genes, n_samples)
    groups = np.arange(n_samples) >= n_samples // 2
    design = np.column_stack([np.ones(n_samples), groups])

    def with_pylimma():
        import pylimma

        fit = pylimma.e_bayes(pylimma.lm_fit(values, design))
        return pylimma.top_table(fit, coef=1, number=n_genes, sort_by="none")

    code = 'topTable(eBayes(lmFit(y, X)), 2, Inf, sort.by = "none")$t'
    return {
        "modstat": in_python(
            lambda: ms.moderated_t(values, groups).table, lambda t: t["statistic"]
        ),
        "pylimma": in_python(with_pylimma, lambda table: table["t"]),
        "limma": in_r("limma", code, y=values, X=design),
    }


def sparse_cells(n_genes, n_cells, n_clusters):
    """Log-normalised counts, about 6% of them nonzero, stored by cell."""
    import anndata

    rng = np.random.default_rng(0)
    detected = np.minimum(rng.lognormal(-3.8, 1.4, n_genes), 0.9).astype("f4")
    slabs = (rng.random((1000, n_genes), "f4") < detected for _ in range(n_cells // 1000))
    matrix = sparse.vstack(list(map(sparse.csr_matrix, slabs)), "csr")
    depths = np.repeat(rng.uniform(0.5, 2, n_cells), np.diff(matrix.indptr))
    matrix.data = np.log1p(rng.geometric(0.6, matrix.nnz) * depths).astype("f4")
    labels = pd.Categorical(rng.integers(n_clusters, size=n_cells).astype(str))
    return anndata.AnnData(matrix, pd.DataFrame({"cluster": labels}).rename(index=str))


def sparse_welch(n_genes, n_cells):
    data = sparse_cells(n_genes, n_cells, 2)

    def with_scanpy():
        import scanpy

        scanpy.tl.rank_genes_groups(data, "cluster", groups=["1"], reference="0", method="t-test")
        return scanpy.get.rank_genes_groups_df(data, "1").set_index("names").loc[data.var_names]

    return {
        "modstat": in_python(lambda: ms.welch_t(data, "cluster").table, lambda t: t["p_value"]),
        "scanpy": in_python(with_scanpy, lambda table: table["pvals"]),
    }


def markers(n_genes, n_cells):
    data = sparse_cells(n_genes, n_cells, 20)

    def ours():
        return ms.mann_whitney(data, "cluster", reference="rest").table

    def with_illico():
        import illico

        return illico.asymptotic_wilcoxon(data, True, "cluster", None, n_threads=ms.get_threads())

    return {
        "modstat": in_python(ours, lambda table: table["p_value"]),
        "illico": in_python(with_illico, lambda table: table["p_value"]),
    }


def paired(test):
    def run(values, groups):
        return test(values, groups, pairs=np.arange(len(groups)) % (len(groups) // 2))

    return run


def variance_test(first, second, axis):
    ratio = second.var(axis, ddof=1) / first.var(axis, ddof=1)
    upper = stats.f.sf(ratio, second.shape[1] - 1, first.shape[1] - 1)
    return SimpleNamespace(pvalue=2 * np.minimum(upper, 1 - upper))


LARGE, SMALL, RANKED, CELLS = (54_675, 200), (20_000, 12), (61_000, 146), (20_000, 100_000)
HEADLINES = [
    ("Welch t", partial(beside_scipy, ms.welch_t, partial(stats.ttest_ind, equal_var=False), 2)),
    ("One-way F, 4 groups", partial(beside_scipy, ms.oneway_f, stats.f_oneway, 4)),
    ("Median/MAD t", median_mad),
    ("Mann–Whitney", partial(beside_scipy, ms.mann_whitney, stats.mannwhitneyu, 2)),
]
OTHERS = {
    "Student t": (ms.student_t, stats.ttest_ind, 2),
    "Paired t": (paired(ms.paired_t), stats.ttest_rel, 2),
    "Variance F": (ms.variance_f, variance_test, 2),
    "Signed rank": (paired(ms.signed_rank), partial(stats.wilcoxon, correction=True), 2),
}
RANK_TESTS = {
    "Mann–Whitney": (ms.mann_whitney, stats.mannwhitneyu, 2),
    "Kruskal–Wallis, 4 groups": (ms.kruskal, stats.kruskal, 4),
}
JOBS = [
    Job("moderated_t", SMALL, moderated),
    Job("moderated_t", LARGE, moderated),
    *(Job(name, LARGE, prepare, 1e-10) for name, prepare in HEADLINES),
    *(Job(name, SMALL, prepare, 1e-10) for name, prepare in HEADLINES),
    *(Job(name, LARGE, partial(beside_scipy, *job), 1e-10) for name, job in OTHERS.items()),
    *(Job(name, RANKED, partial(beside_scipy, *job), 1e-10) for name, job in RANK_TESTS.items()),
    Job("Welch t, sparse cells", CELLS, sparse_welch, 1e-3),
    Job("Markers of 20 clusters, sparse cells", CELLS, markers, 1e-3),
]
