"""SAM with 1,000 permutations and its delta table, beside samr."""

from functools import partial

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r

SHAPE = (20_000, 40)


def responses(n):
    """For each response: our arguments, and samr's y and options."""
    rng = np.random.default_rng(1)
    halves, pairs, classes = np.arange(n) % 2, np.arange(n) // 2, np.arange(n) % 4
    ages, months = rng.normal(50, 10, n), np.ceil(rng.exponential(24, n))
    return {
        "two-class": ({"groups": halves}, halves + 1, '"Two class unpaired"'),
        "Wilcoxon": (
            {"groups": halves, "score": "wilcoxon"},
            halves + 1,
            '"Two class unpaired", testStatistic = "wilcoxon"',
        ),
        "paired": (
            {"groups": halves, "pairs": pairs},
            (pairs + 1) * (2 * halves - 1),
            '"Two class paired"',
        ),
        "one-class": ({}, np.ones(n), '"One class"'),
        "multiclass": ({"groups": classes}, classes + 1, '"Multiclass"'),
        "quantitative": ({"groups": ages, "kind": "quantitative"}, ages, '"Quantitative"'),
        "survival": ({"groups": months, "event": rng.random(n) < 0.7}, months, '"Survival"'),
    }


def analyse(values, arguments, permutations=1000):
    result = ms.sam(values, **arguments, permutations=permutations)
    result.delta_table()
    return result.table


def changed_values(name, n_genes, n_samples):
    """A tenth of the genes follow the response."""
    values, y = expression(n_genes, n_samples), responses(n_samples)[name][1]
    if name == "one-class":
        values -= values.mean(axis=1, keepdims=True) * 0.99
    values[::10] += 0.4 * (y - y.mean()) / (y.std() or 1)
    return values


def beside_samr(name, n_genes, n_samples):
    """The two sides draw their own relabellings, so the observed scores are compared."""
    arguments, y, options = responses(n_samples)[name]
    values = changed_values(name, n_genes, n_samples)
    code = f"""
        data <- list(x = x, y = y, logged2 = TRUE)
        if (any(event > 0)) data$censoring.status <- event
        fit <- samr(data, resp.type = {options}, nperms = 1000, random.seed = 1)
        samr.compute.delta.table(fit)
        fit$tt
    """
    return {
        "modstat": in_python(lambda: analyse(values, arguments), lambda table: table["statistic"]),
        "samr": in_r("samr", code, x=values, y=y, event=arguments.get("event", np.zeros(1))),
    }


def beside_complete(name, n_genes, n_samples):
    """The peer is modstat on complete data. Genes without a gap must keep their scores."""
    arguments = responses(n_samples)[name][0] | {"s0": 0.1}
    complete = changed_values(name, n_genes, n_samples)
    gapped = np.where(np.random.default_rng(2).random(complete.shape) < 0.2, np.nan, complete)
    gapped[::100] = complete[::100]

    def contender(values):
        return in_python(
            lambda: analyse(values, arguments), lambda table: table["statistic"][::100]
        )

    return {"modstat": contender(gapped), "complete data": contender(complete)}


def with_covariates(n_genes, n_samples):
    """With s₀ = 0 the score is nilearn's t. Both sides also give family-wise p-values."""
    values, rng = changed_values("two-class", n_genes, n_samples), np.random.default_rng(2)
    sheet = pd.DataFrame(rng.standard_normal((n_samples, 2)), columns=["age", "weight"])
    groups = np.arange(n_samples) % 2

    def ours():
        result = ms.sam(values, groups, adjust_for="~ age + weight", samples=sheet, s0=0)
        result.family_wise()
        return result.table["statistic"]

    def theirs():
        from nilearn.mass_univariate import permuted_ols

        arrays = groups[:, None] * 1.0, values.T, sheet.to_numpy()
        return permuted_ols(*arrays, n_perm=1000, n_jobs=ms.get_threads(), output_type="dict")["t"]

    return {"modstat": in_python(ours), "nilearn": in_python(theirs)}


def samseq(n_genes, n_samples):
    """samr stops before its delta table, which for counts takes many minutes."""
    rng, groups = np.random.default_rng(0), np.arange(n_samples) % 2
    means = np.outer(np.exp(rng.uniform(1, 8, n_genes)), rng.uniform(0.6, 1.5, n_samples))
    means[::10] *= 1 + groups
    counts = rng.negative_binomial(8, 8 / (8 + means))
    arguments = {"groups": groups, "score": "counts"}
    code = """
        samr(list(x = x, y = y), "Two class unpaired", assay.type = "seq", nperms = 100)$tt
    """
    return {
        "modstat": in_python(lambda: analyse(counts, arguments, 100), lambda t: t["statistic"]),
        "samr": in_r("samr", code, x=counts, y=groups + 1),
    }


def _unexplained(ours, theirs):
    """Each side resamples for itself, so the scores agree only up to that noise."""
    return float(np.var(ours - theirs) / np.var(theirs))


def imputation(n_genes, n_samples):
    """maxp makes impute.knn search all genes, as modstat does, and not only a cluster."""
    values = expression(n_genes, n_samples)
    values[np.random.default_rng(1).random(values.shape) < 0.05] = np.nan
    return {
        "modstat": in_python(lambda: ms.impute_knn(values), np.transpose),
        "impute": in_r("impute", "impute.knn(x, maxp = nrow(x))$data", x=values),
    }


JOBS = [Job(f"SAM {name}", SHAPE, partial(beside_samr, name)) for name in responses(2)] + [
    Job(f"SAM with 20% missing, {name}", SHAPE, partial(beside_complete, name))
    for name in responses(2)
]
JOBS += [
    Job("SAM two-class, a smaller study", (11_000, 26), partial(beside_samr, "two-class")),
    Job("SAM with covariates and maxT", (16_000, 24), with_covariates),
    Job("SAMseq", (16_000, 24), samseq, 0.02, _unexplained),
    Job("Nearest-neighbour imputation", (8_000, 60), imputation),
]
