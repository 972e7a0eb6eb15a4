"""The tables of search engines: one measure of each run is the matrix."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms

PROTEIN_GROUPS = pd.DataFrame(
    {
        "Protein IDs": ["P1;P2", "CON__P3"],
        "Majority protein IDs": ["P1", "CON__P3"],
        "Peptide counts (all)": ["3;2", "5"],
        "Peptides a": [3, 5],
        "Mol. weight [kDa]": [43.653, 9.1],
        "Intensity": [40, 60],
        "Intensity a": [10, 20],
        "Intensity b": [30, 40],
        "iBAQ peptides": [10, 10],
        "iBAQ a": [1, 2],
        "iBAQ b": [3, 4],
        "LFQ intensity a": [100, 0],
        "LFQ intensity b": [300, 400],
        "Potential contaminant": ["", "+"],
        "id": [0, 1],
    }
)


@pytest.fixture
def path(saved):
    return saved(PROTEIN_GROUPS.to_csv(sep="\t", index=False), "proteinGroups.txt")


def test_label_free_intensities_are_the_default(path):
    data = ms.read(path)
    assert data.values.tolist() == [[100, 300], [0, 400]]
    assert data.genes.index.tolist() == ["P1;P2", "CON__P3"]
    assert data[data.genes["Potential contaminant"] != "+"].shape == (1, 2)


@pytest.mark.parametrize(("prefix", "first"), [("", 100), ("Intensity ", 10), ("iBAQ ", 1)])
def test_the_sheet_chooses_the_measure(path, saved, prefix, first):
    data = ms.read(path, saved(f"sample,group\n{prefix}b,y\n{prefix}a,x\n", "sheet.csv"))
    assert (data.values[0, 0], data.samples["group"].tolist()) == (first, ["x", "y"])


def test_a_sample_that_the_sheet_lacks(path, saved):
    with pytest.raises(ms.ModstatError, match=r"'b' are missing from the sample"):
        ms.read(path, saved("sample,group\na,x\nc,y\n", "sheet.csv"))


def one_row(saved, text_columns, number_columns, dotted=False):
    """A table whose numbers count its numeric columns from 1, to see which were taken."""
    names = [*text_columns.split("|"), *number_columns.split("|")]
    cells = [f"P{i}" for i in range(text_columns.count("|") + 1)]
    cells += range(1, number_columns.count("|") + 2)
    frame = pd.DataFrame([cells], columns=names)
    if dotted:
        frame.columns = frame.columns.str.replace(r"\W", ".", regex=True)
    return saved(frame.to_csv(sep="\t", index=False))


GROUPS = "Protein IDs|Majority protein IDs"
TABLES = {
    "TMT": (
        GROUPS,
        "Reporter intensity corrected 1|Reporter intensity corrected 1 m|Reporter intensity 1 m|"
        "Reporter intensity count 1 m|Reporter intensity corrected 2 m|Intensity|Intensity m",
        {"1 m": 2, "2 m": 5},
    ),
    "TMT, one mixture": (
        GROUPS,
        "Reporter intensity corrected 1|Reporter intensity corrected 2|Intensity",
        {"1": 1, "2": 2},
    ),
    "SILAC": (
        GROUPS,
        "Ratio H/L|Ratio H/L a|Intensity|Intensity L|Intensity H|Intensity a|Intensity L a|"
        "Intensity H a",
        {"L a": 7, "H a": 8},
    ),
    "runs named like SILAC's channels": (
        GROUPS,
        "Intensity|Intensity L 1|Intensity C 1",
        {"L 1": 2, "C 1": 3},
    ),
    "peptides": (
        "Sequence|Proteins|Unique (Groups)",
        "Mass|Experiment a|Intensity|Intensity a|Intensity b",
        {"a": 4, "b": 5},
    ),
    "FragPipe": (
        "Protein|Protein ID",
        "Combined Spectral Count|a Spectral Count|a Intensity|a Unique Intensity|"
        "a Total Intensity|b Intensity",
        {"a": 3, "b": 6},
    ),
    "FragPipe with MaxLFQ": (
        "Protein|Protein ID",
        "a Intensity|a MaxLFQ Intensity|a MaxLFQ Unique Intensity",
        {"a": 2},
    ),
    "Proteome Discoverer": (
        "Accession|Description",
        "# Peptides|Abundances (Grouped): wt|Abundance: F1: Sample, wt|Abundance: F12: Sample, 100|"
        "Abundances Count: F1: Sample, wt",
        {"F1": 3, "F12": 4},
    ),
    "Proteome Discoverer with TMT": (
        "Accession|Description",
        "Abundance: F1: 126, Sample|Abundances (Normalized): F1: 126, Sample|"
        "Abundances (Normalized): F1: 127N, Sample",
        {"F1 126": 2, "F1 127N": 3},
    ),
    "Spectronaut": (
        "PG.ProteinGroups|PG.Genes",
        "[1] a.raw.PG.Qvalue|[1] a.raw.PG.Quantity|[2] b.raw.PG.Quantity",
        {"a": 2, "b": 3},
    ),
    "DIA-NN": (
        "Protein.Group|Protein.Names|Genes",
        "N.Sequences|N.Proteotypic.Sequences|D:\\raw\\a.raw|/data/b.d",
        {"a": 3, "b": 4},
    ),
}


@pytest.mark.parametrize("program", TABLES)
def test_the_runs_of_each_program(saved, program):
    text, numbers, runs = TABLES[program]
    assert ms.read(one_row(saved, text, numbers)).to_frame().loc["P0"].to_dict() == runs
    if program != "DIA-NN":
        dotted = ms.read(one_row(saved, text, numbers, dotted=True))
        assert dotted.values.tolist() == [list(runs.values())]


def test_another_measure(path, saved):
    data = ms.read(path, measure="ibaq")
    assert data.to_frame().to_dict("list") == {"a": [1, 2], "b": [3, 4]}
    assert "iBAQ columns of MaxQuant" in repr(data)
    with pytest.raises(ms.ModstatError, match="Use one of 'LFQ intensity', 'Intensity', 'iBAQ'"):
        ms.read(path, measure="Top3")
    ratios = one_row(
        saved, GROUPS, "Ratio H/L|Ratio H/L normalized|Ratio H/L a|Ratio H/L count a|Intensity L a"
    )
    assert ms.read(ratios, measure="Ratio H/L").to_frame().to_dict("list") == {"a": [3]}


def test_decoys_and_contaminants(saved):
    table = pd.concat([PROTEIN_GROUPS] * 2).assign(Reverse=["", "", "+", ""])
    table["Protein IDs"] = ["P1", "P2", "P3", "CON__P4"]
    table["Potential contaminant"] = ["", "+", "", ""]
    path = saved(table.to_csv(sep="\t", index=False))
    genes = ms.read(path).genes
    assert genes["decoy"].tolist() == [False, False, True, False]
    assert genes["contaminant"].tolist() == [False, True, False, True]
    assert ms.read(path, contaminants="drop").genes.index.tolist() == ["P1"]


DIANN = "Protein.Group\tProtein.Names\tGenes\ta\tb\nP1\tA\t\t1\t2\nP2\tB\t\t3\nCont_P3\tC\n"


def test_dia_nn_without_its_trailing_tabs(saved):
    data = ms.read(saved(DIANN))
    np.testing.assert_array_equal(data.values, [[1, 2], [3, np.nan], [np.nan, np.nan]])
    assert data.genes["contaminant"].tolist() == [False, False, True]
    with pytest.raises(ms.ModstatError, match=r"line 4 ends at column 2.*truncated"):
        ms.read(saved(DIANN[:-1]))


def test_dia_nn_precursors(saved):
    columns = "Protein.Group|Protein.Names|Genes|Precursor.Id", "Proteotypic|Precursor.Charge|a"
    assert ms.read(one_row(saved, *columns)).to_frame().to_dict() == {"a": {"P3": 3}}


def test_dia_nn_genes(saved):
    data = ms.read(saved("Genes\tD:\\raw\\a.raw\t/raw/b.d\nA\t100.5\t3\nB\t7\n"))
    assert data.samples.index.tolist() == ["a", "b"]
    np.testing.assert_array_equal(data.values, [[100.5, 3], [7, np.nan]])


def test_dia_nn_report(tmp_path):
    report = pd.DataFrame(
        {
            "Run": ["a", "a", "b", "b"],
            "Protein.Group": ["P1", "P1", "P1", "P2"],
            "Genes": ["A", "A", "A", "B"],
            "Precursor.Id": ["AK2", "CK2", "AK2", "DK2"],
            "PG.Q.Value": [0.001, 0.001, 0.03, 0.2],
            "PG.MaxLFQ": [5.0, 5.0, 7.0, 9.0],
            "Precursor.Normalised": [1.0, 2.0, 3.0, 4.0],
        }
    )
    report.to_parquet(path := tmp_path / "report.parquet")
    data = ms.read(path)
    assert data.to_frame().to_dict() == {"a": {"P1": 5}, "b": {"P1": 7}}
    assert "Left out 1 rows with a q-value" in repr(data)
    precursors = ms.read(path, long=("Precursor.Id", "Run", "Precursor.Normalised"))
    np.testing.assert_array_equal(precursors.values, [[1, 3], [2, np.nan]])
    report.assign(**{"PG.Q.Value": 0.0, "Lib.PG.Q.Value": [0, 0, 0, 0.02]}).to_parquet(path)
    assert ms.read(path).genes.index.tolist() == ["P1"]


def test_spectronaut_long(saved):
    text = (
        "R.Condition,R.FileName,PG.ProteinGroups,PG.Genes,PG.Cscore,PG.Quantity\n"
        "wt,a,P1,A,30,100.5\nko,b,P1,A,31,120.5\nwt,a,P2,B,20,10.5\nko,b,P2,B,21,Filtered\n"
    )
    data = ms.read(saved(text))
    np.testing.assert_array_equal(data.values, [[100.5, 120.5], [10.5, np.nan]])
    assert data.samples.to_dict("list") == {"R.Condition": ["wt", "ko"]}
    assert data.genes["PG.Genes"].tolist() == ["A", "B"]


def test_any_long_table(saved):
    path = saved("mouse,lipid,area\nm1,x,1\nm1,y,2\nm1,z,3\nm2,x,4\nm2,z,6\n")
    with pytest.raises(ms.ModstatError, match=r"long=\('lipid', 'mouse', 'area'\)"):
        ms.read(path)
    data = ms.read(path, saved("id,g\nm2,b\nm1,a\n", "s.csv"), long=("lipid", "mouse", "area"))
    np.testing.assert_array_equal(data.values, [[1, 4], [2, np.nan], [3, 6]])
    assert data.samples["g"].tolist() == ["a", "b"]
    with pytest.raises(ms.ModstatError, match="three columns"):
        ms.read(path, long=("lipid", "rat", "area"))
    with pytest.raises(ms.ModstatError, match="'x' has several different values in 'm1'"):
        ms.read(saved(path.read_text() + "m1,x,9\n"), long=("lipid", "mouse", "area"))
