import numpy as np
import pandas as pd
import pytest

import modstat as ms

NAMES = ["A", "B///C", "D; E", "A", "F /// A", *(f"G{i}" for i in range(195))]
SETS = {"one": ["A", "G1"], "two": ["C", "B", "E", "G2"]}


@pytest.fixture(scope="module")
def result():
    y = np.random.default_rng(0).normal(size=(200, 8))
    y[3] += 5
    return ms.moderated_t(pd.DataFrame(y, NAMES), list("aaaabbbb"))


def sizes(result, sets, test=ms.camera):
    return test(result, sets).table["n_genes"].tolist()


def test_a_row_of_several_names_matches_each_and_counts_once(result):
    assert sizes(result, SETS) == [4, 3]
    assert sizes(result, {"as typed": ["B///C"], "in the set": ["G1;G2", "G3"]}) == [1, 3]


def test_the_probe_of_highest_mean_stands_for_a_gene(result):
    assert sizes(result, SETS, ms.gsea) == [2, 3]
    alone = ms.gsea(result, {"a": ["A"]}).table
    assert alone["mean"].item() == result.table["mean"].iloc[3]


def test_a_file_and_long_tables_are_the_mapping(result, tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_text("".join("\t".join([name, "", *ids]) + "\n" for name, ids in SETS.items()))
    pairs = pd.DataFrame([(name, id_) for name, ids in SETS.items() for id_ in ids])
    names, ids = pairs[0], pairs[1]
    decoupler = pd.DataFrame({"target": ids, "source": names, "weight": 1.0})
    msigdbr = pd.DataFrame({"entrez_gene": range(6), "gene_symbol": ids, "gs_name": names})
    expected = ms.camera(result, SETS).table
    for sets in (path, str(path), pairs, decoupler, decoupler[["target", "source"]], msigdbr):
        pd.testing.assert_frame_equal(ms.camera(result, sets).table, expected)
    with pytest.raises(ms.ModstatError, match="negative weights"):
        ms.camera(result, decoupler.assign(weight=[1, -1] * 3))


def test_ids_of_another_species_are_refused_with_both_kinds(result):
    mouse = {"a": [f"g{i}" for i in range(100)] + ["A"]}
    with pytest.raises(ms.ModstatError, match=r"Only 1 .* list 'g0'.* has 'A'"):
        ms.camera(result, mouse)


def test_a_small_panel_takes_a_large_collection():
    scores = pd.Series(np.arange(20.0), [f"G{i}" for i in range(20)])
    sets = {"large": [f"G{i}" for i in range(15, 5_000)]}
    assert sizes(scores, sets, ms.gsea) == [5]
