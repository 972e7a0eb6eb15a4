"""Differential usage on random splits of real data, where every call is false.

    python -m benchmarks.usage PEPTIDES.csv SALMON_FOLDER TX2GENE.csv

The peptides are msqrob2's E. coli spike-in, logged, in 5 conditions of 4 runs, with a column
`Proteins`. The Salmon files and tx2gene are tximportData's six GEUVADIS runs.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd

import modstat as ms

CONDITIONS = np.repeat(list("abcde"), 4)


def compared(model, data, formula="~ g", **columns):
    return model(data, formula, samples=pd.DataFrame(columns, data.samples.index)).compare("g")


def within_conditions(peptides, rng):
    for _ in range(100):
        labels = np.concatenate([rng.permutation(list("aabb")) for _ in range(5)])
        yield compared(ms.lm, peptides, "~ c + g", g=labels, c=CONDITIONS)


def across_conditions(peptides, rng):
    for _ in range(100):
        yield compared(ms.lm, peptides[:, rng.permutation(20)[:6]], g=list("aaabbb"))


def two_against_two(peptides):
    for condition in "abcde":
        for labels in ("aabb", "abab", "abba"):
            yield compared(ms.lm, peptides[:, condition == CONDITIONS], g=list(labels))


def three_against_three(transcripts):
    for chosen in combinations(range(1, 6), 3):
        labels = np.where(np.isin(range(6), chosen), "b", "a")
        data = transcripts.with_sheet(pd.DataFrame({"g": labels}, transcripts.samples.index))
        yield compared(ms.voom, data[ms.filter_by_expr(data, "~ g")], g=labels)


def main(peptide_file, salmon, tx2gene):
    peptides, rng = ms.read(peptide_file), np.random.default_rng(0)
    transcripts = ms.read(salmon).annotate(tx2gene)
    for name, by, splits in (
        ("Transcripts, 3 v 3", "gene", three_against_three(transcripts)),
        ("Peptides, 10 v 10 within conditions", "Proteins", within_conditions(peptides, rng)),
        ("Peptides, 3 v 3 across conditions", "Proteins", across_conditions(peptides, rng)),
        ("Peptides, 2 v 2", "Proteins", two_against_two(peptides)),
    ):
        results = list(splits)
        for method in ("ratios", "limma"):
            tables = [ms.differential_usage(r, by, method=method).by_gene.table for r in results]
            below = np.mean([(table["p_value"].dropna() < 0.05).mean() for table in tables])
            called = sum((table["adj_p_value"] < 0.05).any() for table in tables)
            print(f"{name}, {method}: p < 0.05 in {below:.1%}; a call in {called} of {len(tables)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
