import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms
from tests import reference


@pytest.fixture
def probes():
    ids = [f"p{i}" for i in range(7)]
    genes = pd.DataFrame(
        {
            "symbol": ["TP53", None, "nan", "TP53", "---", "", None],
            "chromosome": ["17", "1", "2", "17", "3", "4", "5"],
            "start": [10, 20, 30, 40, 50, 60, 70],
        },
        ids,
    )
    return ms.Dataset(pd.DataFrame(np.arange(14.0).reshape(7, 2), ids), genes=genes)


@given(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=30), st.integers(0, 99))
def test_equals_a_groupby(names, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(len(names), 3)), names)
    frame = frame.mask(rng.uniform(size=frame.shape) < 0.3)
    expected = frame.groupby(level=0, sort=False).mean()
    pd.testing.assert_frame_equal(ms.average_duplicates(frame), expected)


def test_probes_without_a_name_stay_apart(probes):
    averaged = ms.average_duplicates(probes, "symbol")
    assert averaged.genes.index.tolist() == ["TP53", "p1", "nan", "p4", "p5", "p6"]
    assert averaged.values[:, 0].tolist() == [3, 2, 4, 8, 10, 12]


def test_annotation_is_kept_where_probes_agree(probes):
    genes = ms.average_duplicates(probes, "symbol").genes
    assert genes.loc["TP53", "chromosome"] == "17"
    assert pd.isna(genes.loc["TP53", "start"])
    assert genes.loc["nan", "start"] == 30
    assert genes["n_averaged"].tolist() == [2, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("dtype", ["object", "category", "string"])
def test_names_are_joined_by_id(probes, dtype):
    shuffled = probes.genes["symbol"].astype(dtype).iloc[::-1]
    expected = ms.average_duplicates(probes, "symbol").to_frame()
    pd.testing.assert_frame_equal(ms.average_duplicates(probes, shuffled).to_frame(), expected)


def test_numeric_names_with_gaps_stay_whole(probes):
    entrez = [7157, None, 4609, 7157, None, None, None]
    assert str(ms.average_duplicates(probes, entrez).genes.index[0]) == "7157"


def test_unknown_names_are_refused(probes):
    with pytest.raises(ms.ModstatError, match="'symbol', 'chromosome'"):
        ms.average_duplicates(probes, "Symbol")
    with pytest.raises(ms.ModstatError, match="7 genes"):
        ms.average_duplicates(probes, ["a", "b", "c"])


def test_probes_that_a_file_marks_as_unannotated_are_not_one_gene(tmp_path):
    symbols = ["NA", "NA", "#N/A", "#N/A", "-", "-", "MYC", "MYC"]
    rows = "".join(f"p{i},{symbol},{i}\n" for i, symbol in enumerate(symbols))
    (tmp_path / "probes.csv").write_text("probe,symbol,a\n" + rows)
    genes = ms.average_duplicates(ms.read(tmp_path / "probes.csv"), "symbol")
    assert genes.to_frame()["a"].to_dict() == {f"p{i}": i for i in range(6)} | {"MYC": 6.5}
    assert len(ms.average_duplicates(pd.DataFrame({"a": [1, 3]}, ["NA", "NA"]))) == 1


def test_a_probe_of_several_genes_makes_no_gene():
    probes = pd.DataFrame({"s": [1.0, 2, 3, 5, 9]}, list("pqrst"))
    genes = ms.average_duplicates(probes, by=["A///B", "A /// B", "A", "A /// A", None])
    assert genes["s"].to_dict() == {"p": 1, "q": 2, "A": 4, "t": 9}


def test_median_polish_equals_r():
    table = reference.table("prepare/peptides")
    data = ms.Dataset(table.drop(columns="protein"), genes=table[["protein"]])
    proteins, expected = ms.summarise(data, by="protein"), reference.table("prepare/polished")
    assert expected.isna().any(axis=None)
    np.testing.assert_allclose(proteins.to_frame().loc[expected.index], expected, rtol=1e-12)
    observed = table[data.to_frame().notna().any(axis=1)]["protein"].value_counts()
    assert proteins.genes["n_peptides"].to_dict() == observed.to_dict()


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 9))
def test_median_polish_recovers_an_additive_table_with_ties(seed, n_peptides, n_samples):
    rng = np.random.default_rng(seed)
    peptides, samples = rng.integers(15, 19, (n_peptides, 1)), rng.integers(0, 4, n_samples)
    summary = ms.summarise(peptides + samples, by=["P"] * n_peptides)
    np.testing.assert_allclose(summary, [np.median(peptides) + samples])


def test_lanes_are_summed_by_a_sheet_column(rng):
    sheet = pd.DataFrame({"mouse": list("babac"), "group": list("yxyxx"), "lane": [1, 1, 2, 2, 1]})
    counts, lengths = rng.poisson(30, (40, 5)), rng.uniform(500, 900, (40, 5))
    summed = ms.sum_replicates(ms.Dataset(counts, sheet, lengths=lengths), "mouse")

    def total(values):
        return pd.DataFrame(values.T).groupby(sheet["mouse"], sort=False).sum().T

    np.testing.assert_array_equal(summed.values, total(counts))
    np.testing.assert_allclose(summed.values / summed.lengths, total(counts / lengths))
    assert summed.samples["group"].to_dict() == {"b": "y", "a": "x", "c": "x"}
    assert summed.samples["n_runs"].tolist() == [2, 2, 1]
    assert "without the columns 'lane'" in repr(summed)
    with pytest.raises(ms.ModstatError, match="look logged"):
        ms.sum_replicates(np.log2(counts), sheet["mouse"])
