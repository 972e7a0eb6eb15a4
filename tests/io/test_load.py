"""Excel, Parquet and h5ad."""

import datetime
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import modstat as ms

ROWS = [["gene", "01005", 7], ["007", 0.1, "#N/A"], [7157, "2.5", 1e-20], ["NA", None, 3]]


def test_workbook_with_a_title_and_a_margin(saved):
    matrix = saved([[], [None, "Liver"], [], *([None, *row] for row in ROWS)], "matrix.xlsx")
    sheet = saved([["sample", "dose"], [7, 10], ["01005", 0]], "sheet.xlsx")
    data = ms.read(matrix, sheet)
    np.testing.assert_array_equal(data.values, [[0.1, np.nan], [2.5, 1e-20], [np.nan, 3]])
    assert data.genes.index.tolist() == ["007", "7157", "NA"]
    assert data.samples["dose"].to_dict() == {"01005": 0, "7": 10}


def test_date_cells(saved):
    day = datetime.datetime(2024, 3, 1)
    with pytest.warns(ms.ModstatWarning, match="'2024-03-01'"):
        assert ms.read(saved([*ROWS, [day, 1, 2]], "a.xlsx")).genes.index[-1] == "2024-03-01"
    with pytest.raises(ms.ModstatError, match=r"line 5, column 2.*'2024-03-01' is not a number"):
        ms.read(saved([*ROWS, ["g", day, 2]], "a.xlsx"))


def test_worksheets(saved):
    path = saved([["Notes"]], "matrix.xlsx")
    book = openpyxl.load_workbook(path)
    for name, length in (("raw", 4), ("filtered", 3)):
        sheet = book.create_sheet(name)
        for row in ROWS[:length]:
            sheet.append(row)
    book.save(path)
    with pytest.warns(ms.ModstatWarning, match="'raw' was read"):
        assert ms.read(path).shape == (3, 2)
    assert ms.read(path, worksheet="filtered").shape == (2, 2)
    with pytest.raises(ms.ModstatError, match="no worksheet 'x', only 'Sheet', 'raw'"):
        ms.read(path, worksheet="x")


@pytest.mark.parametrize("indexed", [True, False])
def test_parquet(tmp_path, saved, indexed):
    frame = pd.DataFrame(
        {
            "gene": ["NA", "007"],
            "a": np.float32([0.5, np.nan]),
            "coding": [True, False],
            "b": pd.array([None, 4], "Int64"),
            "kind": pd.Categorical(["x", None]),
        }
    )
    (frame.set_index("gene") if indexed else frame).to_parquet(tmp_path / "m.parquet")
    pd.DataFrame({"age": [3, 1]}, ["b", "a"]).to_parquet(tmp_path / "s.parquet")
    data = ms.read(tmp_path / "m.parquet", tmp_path / "s.parquet")
    np.testing.assert_array_equal(data.values, [[0.5, np.nan], [np.nan, 4]])
    assert data.genes.index.tolist() == ["NA", "007"]
    assert data.genes.columns.tolist() == ["coding", "kind"]
    assert data.samples["age"].tolist() == [1, 3]


def test_truncated_files(tmp_path, saved):
    pd.DataFrame({"a": [1.0]}).to_parquet(tmp_path / "m.parquet")
    for path in (tmp_path / "m.parquet", saved(ROWS, "m.xlsx")):
        with pytest.raises(ms.ModstatError, match="it again"):
            ms.read(saved(path.read_bytes()[:-30], path.name))


def test_h5ad(tmp_path, saved):
    anndata = pytest.importorskip("anndata")
    counts = np.arange(6.0).reshape(2, 3)
    obs = pd.DataFrame({"age": [1, 2]}, pd.Index(["a", "b"], dtype=object))
    var = pd.DataFrame(index=pd.Index(["g1", "g2", "g3"], dtype=object))
    path = tmp_path / "cells.h5ad"
    anndata.AnnData(counts + 1, obs, var, layers={"n": sparse.csr_matrix(counts)}).write_h5ad(path)
    assert ms.read(path).values.tolist() == (counts.T + 1).tolist()
    data = ms.read(path, saved("id,group\nb,y\na,x\n"), layer="n")
    assert not data.matrix.source.is_dense
    assert data.values.tolist() == counts.T.tolist()
    assert data.samples.to_dict("list") == {"age": [1, 2], "group": ["x", "y"]}
    with pytest.raises(ms.ModstatError, match="as AnnData"):
        ms.read(saved("gene,a\n", "text.h5ad"))


def test_h5ad_without_anndata(monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ms.ModstatError, match="pip install anndata"):
        ms.read("cells.h5ad")


def test_the_sample_sheet_is_found_among_the_worksheets(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["g1", "g2"]).to_excel(book, sheet_name="counts")
        pd.DataFrame({"group": ["y", "x"]}, ["b", "a"]).to_excel(book, sheet_name="design")
    assert ms.read(path, path, worksheet="counts").samples["group"].tolist() == ["x", "y"]


def test_numbers_in_the_format_of_dates(saved):
    days = [datetime.datetime(1906, 11, 4), datetime.datetime(1900, 3, 1)]
    with pytest.raises(ms.ModstatError, match="reset the cell's format") as error:
        ms.read(saved([["gene", "a", "b"], ["g1", days[0], 1], ["g2", days[1], 2]], "a.xlsx"))
    assert "annotation" not in str(error.value)


def test_a_stray_cell_far_out(saved):
    path = saved(ROWS, "matrix.xlsx")
    book = openpyxl.load_workbook(path)
    book.create_sheet("other")["A1"] = 1
    book["other"]["XFD1048576"] = "x"
    book.save(path)
    with pytest.raises(ms.ModstatError, match="reaches to XFD1048576"):
        ms.read(path)
    book["other"]["XFD1048576"] = None
    book["other"]["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert ms.read(path).shape == (3, 2)


def test_parquet_keeps_categories_and_a_named_range(tmp_path):
    ids = pd.RangeIndex(1, 4, name="sample")
    sheet = pd.DataFrame(
        {
            "group": pd.Categorical(["wt", "ko", "wt"], ["wt", "ko"]),
            "lot": pd.Categorical([7, 5, 7]),
            "cage": ["1", "2", "1"],
        },
        ids,
    )
    sheet.to_parquet(tmp_path / "s.parquet")
    matrix = pd.DataFrame({"3": [1, 2], "1": [3, 4], "2": [5, 6]}, pd.RangeIndex(2, name="probe"))
    matrix.assign(plate=pd.Categorical([1, 2])).to_parquet(tmp_path / "m.parquet")
    data = ms.read(tmp_path / "m.parquet", tmp_path / "s.parquet")
    pd.testing.assert_frame_equal(data.samples, sheet.loc[[3, 1, 2]].set_axis(["3", "1", "2"]))
    assert data.genes["plate"].to_dict() == {"0": 1, "1": 2}
