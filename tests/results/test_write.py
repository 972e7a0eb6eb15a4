import os
import stat

import numpy as np
import openpyxl
import pandas as pd
import pytest

import modstat as ms
from modstat.results import write

READERS = {
    "out.csv": pd.read_csv,
    "OUT.CSV.GZ": pd.read_csv,
    "out.tsv": pd.read_table,
    "out.txt.gz": pd.read_table,
    "out.xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "out.parquet": lambda path: pd.read_parquet(path).reset_index(),
}
HOSTILE = ["=1+1", "{=1+1}", "@SUM(A1)", "-2+3", "<b>", "$x$", "http://x", "007", "-/-", "+"]


def result_for(ids):
    values = np.random.default_rng(0).normal(size=(len(ids), 6))
    values[-1] = np.nan
    genes = pd.DataFrame({"note": "α, β"}, ids)
    return ms.welch_t(ms.Dataset(values, genes=genes), list("aaabbb"))


@pytest.mark.parametrize("name", READERS)
def test_round_trip(tmp_path, name):
    result = result_for(["TP53", "Café", "TP53", "gone"])
    result.write(tmp_path / name)
    found = READERS[name](tmp_path / name)
    assert found.columns.tolist() == ["gene", "note", *result.table.columns, "comparison"]
    assert set(found["comparison"]) == {"b - a"}
    assert found["gene"].tolist() == result.table.index.tolist()
    assert found["status"].tolist() == result.table["status"].tolist()
    assert set(found["note"]) == {"α, β"}
    np.testing.assert_allclose(found["p_value"], result.table["p_value"], rtol=1e-14)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_ids_stay_text_in_a_workbook(tmp_path):
    result_for(HOSTILE).write(tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(i, "s", None) for i in HOSTILE]


def test_formulas_are_disarmed_in_delimited_text(tmp_path):
    with pytest.warns(ms.ModstatWarning, match="'=1.1', '@SUM.A1.', '-2.3' for formulas"):
        result_for(HOSTILE).write(tmp_path / "out.csv")
    ids = pd.read_csv(tmp_path / "out.csv")["gene"].tolist()
    assert ids == ["'=1+1", "{=1+1}", "'@SUM(A1)", "'-2+3", *HOSTILE[4:]]


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(_, target, options):
        target.write(b"a,0.")
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("earlier")
    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    with pytest.raises(ms.ModstatError, match="No space left"):
        result_for(["a", "b"]).write(path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_what_a_worksheet_cannot_hold(tmp_path, monkeypatch):
    path = tmp_path / "out.xlsx"
    with pytest.raises(ms.ModstatError, match="32,767"):
        result_for(["a" * 40_000, "b"]).write(path)
    monkeypatch.setattr(write, "EXCEL_ROWS", 2)
    with pytest.raises(ms.ModstatError, match="2 rows"):
        result_for(["a", "b"]).write(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_overwriting_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    result_for(["a", "b"]).write(link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert len(pd.read_csv(target)) == 2


@pytest.mark.parametrize(("name", "message"), [("a.xls", "'.xlsx'"), ("no/a.csv", "no folder")])
def test_bad_paths(tmp_path, name, message):
    with pytest.raises(ms.ModstatError, match=message):
        result_for(["a", "b"]).write(tmp_path / name)
