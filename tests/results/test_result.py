import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modstat as ms


@pytest.fixture
def result(golub):
    return ms.moderated_t(golub, "group")


def test_table(result, golub):
    expected = ["effect", "se", "mean", "statistic", "df", "p_value", "adj_p_value", "status"]
    assert result.table.columns.tolist() == expected
    assert result.table.index.equals(golub.genes.index)
    assert result.table["status"].dtype == "category"
    assert_allclose(result.table["adj_p_value"], ms.adjust(result.table["p_value"]))


def test_top_is_sorted_and_annotated(result):
    assert result.top(20).index.equals(result.table["p_value"].sort_values().index[:20])
    assert result.top(1)["description"].item().startswith("CST3")
    assert len(result.top(None)) == len(result.top(10**6)) == 3051
    assert result.top(0).empty


@pytest.mark.parametrize("test", [ms.welch_t, ms.oneway_f, ms.mann_whitney, ms.kruskal])
def test_top_orders_underflowed_p_values(test, rng):
    groups = np.arange(8000) % 2
    result = test(rng.normal(size=(3, 8000)) + np.outer([2, -4, 3], groups), groups)
    assert (result.table["p_value"] == 0).all()
    assert result.top().index.tolist() == [1, 2, 0]
    assert np.isfinite(result.log_p_value()).all()


def test_a_result_is_frozen(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.prior = None
    before = result.top()
    table = result.table
    table.loc[:, "p_value"] = 1.0
    del table["mean"]
    assert result.top().equals(before)


def test_later_edits_to_the_input_do_not_reach_a_result(golub):
    data = golub[:50]
    result = ms.welch_t(data, "group")
    before = result.top().copy()
    data.genes.loc[:, "description"] = "edited"
    assert result.top().equals(before)


def test_summary(result):
    hits = (result.table["adj_p_value"] <= 0.05).sum()
    for shown in (repr(result), result._repr_html_()):
        for fact in ("AML - ALL", "ALL: 27", "d0 = 5.802", f"{hits} at FDR 5%", "3,051 ok"):
            assert fact in shown


def test_users_text_stays_text_in_html(rng):
    frame = pd.DataFrame(rng.normal(size=(2, 6)), ["<b>", "$x$"])
    html = ms.welch_t(frame, ["<i>", "<script>"] * 3)._repr_html_()
    assert not any(tag in html for tag in ("<b>", "<i>", "<script>"))
    assert "&lt;b&gt;" in html


def test_what_a_test_lacks_is_an_error(golub):
    result = ms.oneway_f(golub, "group")
    assert "effect" not in result.table
    for request in (result.interval, result.log_odds, lambda: result["p_value"]):
        with pytest.raises(ms.ModstatError):
            request()


def test_a_long_annotation_is_cut_in_the_summary(golub):
    data = golub[:20]
    data.genes = data.genes.assign(**{f"note{number}": 1 for number in range(50)})
    result = ms.welch_t(data, "group")
    assert "note0" in repr(result)
    assert "note1" not in repr(result)
    assert "note49" in result.top()


def test_limma_names_only_t_and_f(golub):
    tests = ms.welch_t, ms.oneway_f, ms.mann_whitney, ms.kruskal, ms.sam
    tables = [test(golub[:200], "group").to_limma() for test in tests]
    assert [table.columns[-3] for table in tables] == ["t", "F"] + ["statistic"] * 3
    assert tables[0]["description"].equals(golub[:200].genes["description"])


def test_top_at_an_fdr(result):
    table = result.table
    hits = table[table["adj_p_value"] <= 0.01].sort_values("p_value").index
    assert result.top(fdr=0.01).index.equals(hits)
    assert result.top(3, fdr=0.01).index.equals(hits[:3])
    assert result.top(fdr=1e-300).empty


def test_the_table_and_the_file_agree_after_an_edit(result, tmp_path):
    result.table["delta"] = 1.0
    result.table.sort_values("p_value", inplace=True)
    result.write(tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", index_col=0)
    assert found.index.tolist() == result.table.index.tolist()
    assert ("delta" in found) == ("delta" in result.table)


def test_assign_joins_by_id_and_reaches_every_view(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(4, 9)), list("wxyz"))
    sheet = pd.DataFrame({"g": list("abc") * 3})
    result = ms.lm(frame, "~ g", samples=sheet).compare("g")
    more = result.assign(by_id=pd.Series({"z": 1.0, "w": 2.0}), row=np.arange(8), note="n")
    assert_allclose(more.table["by_id"], [2, np.nan, np.nan, 1] * 2)
    assert more[1].table["row"].tolist() == [4, 5, 6, 7]
    assert more[1].top(None).loc["z", ["by_id", "row", "note"]].tolist() == [1, 7, "n"]
    more.write(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["row"].tolist() == list(range(8))
    assert "row" not in result.table
    for bad in ({"p_value": 0}, {"x": [1, 2, 3]}, {"x": pd.Series([1, 2, 3, 4])}):
        with pytest.raises(ms.ModstatError):
            result.assign(**bad)


def test_a_pickle_leaves_the_data_out(rng):
    values = rng.normal(size=(50, 4000))
    result = ms.welch_t(values, np.arange(4000) % 2)
    assert result.data.shape == values.shape
    assert len(stored := pickle.dumps(result)) < 20_000
    assert pickle.loads(stored).table.equals(result.table)
