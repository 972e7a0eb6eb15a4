import os
import stat

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms
from modstat.results import write
from modstat.results.write import write_table

READERS = {
    "out.csv": pd.read_csv,
    "OUT.CSV.GZ": pd.read_csv,
    "out.tsv": pd.read_table,
    "out.txt.gz": pd.read_table,
    "out.xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "out.parquet": lambda path: pd.read_parquet(path).reset_index(),
}
HOSTILE = ["=1+1", "{=1+1}", "@SUM(A1)", "-2+3", "<b>", "$x$", "http://x", "007", "-/-", "+"]
HOSTILE += ["<r><t>x</t></r>"]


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
    monkeypatch.setattr(write, "ROWS", 2)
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


@pytest.mark.parametrize("text", ["+A1", "-A1+B1", "-cmd|x!A0", "\t=1", "+1+1", '-"a"&B2'])
def test_signed_formulas_are_disarmed(tmp_path, text):
    table = pd.DataFrame({text: [text, "-1.5e-3", "---", "+;+;-", None]})
    with pytest.warns(ms.ModstatWarning, match="formulas"):
        write_table(table, tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert found[f"'{text}"].tolist() == [f"'{text}", "-1.5e-3", "---", "+;+;-", ""]


def test_a_protected_file_is_refused(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    path.chmod(0o444)
    with pytest.raises(ms.ModstatError, match="write-protected"):
        result_for(["a", "b"]).write(path)
    assert path.read_text() == "earlier"


def test_cells_keep_their_type_in_a_workbook(tmp_path):
    columns = {
        "nullable": pd.array([7, None, 2**60], dtype="Int64"),
        "float": [1e-300, np.inf, 1e300],
        "single": np.float32([0.5, np.nan, 2]),
        "flag": pd.array([True, None, False], dtype="boolean"),
        "mixed": [1, "a & b", None],
        "category": pd.Categorical([3, None, 4]),
        "arrow": pd.array(["x", None, "<y>"], dtype="string[pyarrow]"),
        "empty": pd.Categorical([None] * 3),
    }
    write_table(pd.DataFrame(columns), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.values) == [
        ("gene", *columns),
        (0, 7, 1e-300, 0.5, True, 1, 3, "x", None),
        (1, None, "inf", None, None, "a & b", None, None, None),
        (2, str(2**60), 1e300, 2, False, None, 4, "<y>", None),
    ]
    assert sheet.freeze_panes == "B2"


@given(st.lists(st.text(min_size=1) | st.just("_x0041_ \r\n"), min_size=1, max_size=5))
def test_any_text_survives_a_workbook(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("text") / "out.xlsx"
    write_table(pd.DataFrame({"text": texts}), path)
    rows = pd.read_excel(path, engine="calamine", dtype=str, keep_default_na=False)
    assert rows["text"].tolist() == texts


def test_a_workbook_has_a_sheet_for_each_comparison(tmp_path, rng):
    levels = [
        "A",
        "B/C",
        "a very long name of a treatment, 1",
        "a very long name of a treatment, 2",
    ]
    sheet = pd.DataFrame({"g": pd.Categorical(levels * 3, levels)})
    result = ms.lm(rng.normal(size=(10, 12)), "~ g", samples=sheet).compare("g")
    result.write(tmp_path / "out.xlsx")
    book = pd.read_excel(tmp_path / "out.xlsx", None, engine="openpyxl")
    assert [name[:7] for name in book] == ["B C - A", "2 a ver", "3 a ver"]
    for name, table in zip(result.comparisons, book.values(), strict=True):
        assert set(table["comparison"]) == {name}
        # XlsxWriter keeps 16 digits, and Excel 15.
        np.testing.assert_allclose(table["effect"], result[name].table["effect"], rtol=1e-15)


@given(st.lists(st.text() | st.sampled_from(["History", "a", "A", "2 a", "😀" * 20]), max_size=8))
def test_sheet_names_are_valid(wanted):
    names = write.sheet_names(wanted)
    assert len({name.lower() for name in names} - {"history", ""}) == len(wanted)
    assert all(len(name.encode("utf-16-le")) <= 62 for name in names)
    assert not set("".join(names)) & set("[]:*?/\\")
