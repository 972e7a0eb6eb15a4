"""Gene-set tests.

modstat's time includes the fit and finding the genes by id; limma and pylimma get row numbers.
camera is timed as limma's test, whose answers can be compared; the default costs the same.
"""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r

N_SETS = 5_000


def contenders(name, correlation, n_genes, n_samples):
    rng = np.random.default_rng(0)
    y = expression(n_genes, n_samples)
    design = np.c_[np.ones(n_samples), np.arange(n_samples) % 2]
    sizes = np.exp(rng.uniform(np.log(10), np.log(300), N_SETS)).astype(int)
    rows = {f"set{i}": rng.choice(n_genes, size, replace=False) for i, size in enumerate(sizes)}
    frame = pd.DataFrame(y, [f"gene{i}" for i in range(n_genes)], copy=False)
    sets = {set_name: frame.index[chosen].tolist() for set_name, chosen in rows.items()}
    if name == "camera":
        ours = {"correlation": correlation, "method": "limma"}
        theirs = {"inter_gene_cor": correlation, "sort": False}
        in_limma = f"inter.gene.cor = {correlation or 'NA'}, sort = FALSE"
    else:
        ours, theirs = {}, {"sort": "none"}
        in_limma = 'sort = "none"'
    code = f"""
        if (!exists("index")) index <<- split(rows + 1, rep(seq_along(sizes), sizes))
        {name}(y, index, design, 2, {in_limma})$PValue
    """
    return {
        "modstat": in_python(
            lambda: getattr(ms, name)(ms.lm(frame, design).contrast([0, 1]), sets, **ours).table,
            lambda table: table["p_value"],
        ),
        "pylimma": in_python(
            lambda: getattr(import_module("pylimma"), name)(y, rows, design, 1, **theirs),
            lambda table: table.filter(regex="(?i)^p_?value$"),
        ),
        "limma": in_r(
            "limma", code, y=y, design=design, sizes=sizes, rows=np.concatenate([*rows.values()])
        ),
    }


def enrichment(of_fit, n_genes, n_samples):
    """The peer always gets the t statistics. A tenth of the 600 sets are shifted."""
    rng = np.random.default_rng(0)
    y, groups = expression(n_genes, n_samples), np.arange(n_samples) % 2
    sizes = np.exp(rng.uniform(np.log(15), np.log(500), 600)).astype(int)
    rows = [rng.choice(n_genes, size, replace=False) for size in sizes]
    for chosen in rows[:60]:
        y[chosen] += rng.normal(0, 0.15) * groups
    frame = pd.DataFrame(y, [f"GENE{i}" for i in range(n_genes)], copy=False)
    sets = {f"set{i}": frame.index[chosen].tolist() for i, chosen in enumerate(rows)}
    scores = ms.moderated_t(frame, groups).table["statistic"]
    return {
        "modstat": in_python(
            lambda: ms.gsea(ms.moderated_t(frame, groups) if of_fit else scores, sets).table,
            lambda table: table["enrichment_score"],
        ),
        "gseapy": in_python(
            lambda: import_module("gseapy").prerank(
                scores, sets, method="multilevel", threads=ms.get_threads()
            ),
            lambda found: found.res2d.set_index("Term").loc[list(sets), "ES"],
        ),
    }


JOBS = [
    Job("GSEA of scores, 600 sets", (12_000, 24), partial(enrichment, False)),
    Job("GSEA of a fit, 600 sets", (12_000, 24), partial(enrichment, True)),
    Job("camera, 5,000 sets", (20_000, 40), partial(contenders, "camera", None)),
    Job("camera, fixed correlation", (20_000, 40), partial(contenders, "camera", 0.01)),
    Job("fry, 5,000 sets", (20_000, 40), partial(contenders, "fry", None)),
]
