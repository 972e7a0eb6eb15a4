"""With samr's relabellings, estimator="samr" gives samr's numbers."""

import numpy as np
import pytest

import modstat as ms
from tests import reference

CASES = {
    "two_class": {"groups": "group"},
    "two_class_wilcoxon": {"groups": "group", "score": "wilcoxon"},
    "two_class_blocks": {"groups": "group", "blocks": "block"},
    "one_class": {},
    "paired": {"groups": "group", "pairs": "pair"},
    "multiclass": {"groups": "group"},
    "quantitative": {"groups": "y", "kind": "quantitative"},
    "survival": {"groups": "time", "event": "event"},
}
COLUMNS = {
    "delta": "delta",
    "called": "called",
    "falsely_called": "false_median",
    "falsely_called_q90": "false_q90",
    "fdr": "fdr_median",
    "fdr_q90": "fdr_q90",
    "cut_low": "cut_low",
    "cut_up": "cut_up",
}


def run(case, **options):
    return ms.sam(
        reference.table(f"sam/{case}/expression"),
        samples=reference.table(f"sam/{case}/samples"),
        permutations=reference.table(f"sam/{case}/permutations", index_col=None),
        estimator="samr",
        **CASES[case],
        **options,
    )


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


def assert_same_table(result, name):
    theirs = reference.table(name, index_col=None)[list(COLUMNS.values())]
    assert_close(result.delta_table()[list(COLUMNS)].clip(-1e10, 1e10)[:-1], theirs[:-1])


def is_midway(scores, table):
    cuts = np.unique(table[["cut_low", "cut_up"]])
    middles = (cuts[1:] + cuts[:-1]) / 2
    return (np.abs(scores[:, None] - middles) < 1e-10).any(axis=1)


@pytest.mark.parametrize("case", CASES)
def test_reproduces_samr(case):
    result, genes = run(case), reference.table(f"sam/{case}/genes")
    scalars = reference.scalars(f"sam/{case}")
    assert_close([result.s0, result.pi0], [scalars["s0"], scalars["pi0"]])
    assert_close(result.table["statistic"], genes["d"])
    assert_close(result.numerator, genes["numerator"])
    assert_close(result.sd, genes["sd"])
    assert_close(result.table["expected"], genes["expected"])
    assert_same_table(result, f"sam/{case}/delta_table")
    if "fold_change" in genes:
        assert_close(2 ** result.table["effect"], genes["fold_change"])
    skipped = is_midway(genes["d"].to_numpy(), result.delta_table())
    if case == "two_class_wilcoxon":
        assert skipped.sum() <= 83
    else:
        assert not skipped.any()
        assert_close(result.s0_percentile, scalars["s0_percentile"])
    assert_close(result.table["adj_p_value"][~skipped], genes["q_value"][~skipped])


@pytest.mark.parametrize("case", ["two_class", "paired"])
def test_reproduces_minimum_fold_change(case):
    assert_same_table(run(case, min_fold_change=2), f"sam/{case}/delta_table_fold")
