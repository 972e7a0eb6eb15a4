import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import modstat as ms


@pytest.fixture
def data():
    frame = pd.DataFrame(np.arange(12.0).reshape(4, 3), ["a", "b", "b", "c"], ["x", "y", "z"])
    sheet = pd.DataFrame({"age": [3, 2, 1, 0]}, ["z", "y", "x", "extra"])
    return ms.Dataset(frame, sheet, pd.DataFrame({"length": [10, 20, 21, 30]}))


def test_tables_follow_the_matrix(data):
    assert data.samples["age"].to_dict() == {"x": 1, "y": 2, "z": 3}
    assert data.genes.index.tolist() == ["a", "b", "b", "c"]
    assert repr(data).startswith("Dataset: 4 genes × 3 samples")


@pytest.mark.parametrize(
    "genes",
    [
        *("b", {"b"}, [1, 2], slice(1, 3), [-3, -2]),
        *(np.array([False, True, True, False]), pd.Series([np.nan, True, True, False])),
    ],
)
def test_subsetting(data, genes):
    part = data[genes, (data.samples["age"] != 2)[::-1]]
    assert_array_equal(part.values, [[3, 5], [6, 8]])
    assert part.genes["length"].tolist() == [20, 21]
    assert part.samples["age"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("q", "'q' are not in the data"),
        (7, "none at 7"),
        (slice("a", "c"), "ids as a list"),
        ([True, False], "2 entries"),
        ((slice(None), ["x", "x"]), "more than once"),
    ],
)
def test_bad_subsets(data, key, message):
    with pytest.raises(ms.ModstatError, match=message):
        data[key]


def test_whole_number_ids_are_not_taken_for_positions():
    with pytest.raises(ms.ModstatError, match="ids or positions"):
        ms.Dataset(pd.DataFrame(np.eye(3), [2, 1, 7157]))[[1]]


def test_ids_match_as_numbers_or_text():
    frame = pd.DataFrame(np.eye(2), columns=["11", "12"])
    sheet = pd.DataFrame({"group": ["b", "a"]}, [12, 11])
    assert ms.Dataset(frame, sheet).samples["group"].tolist() == ["a", "b"]


def test_a_sorted_sheet_is_ambiguous_for_a_bare_array():
    sheet = pd.DataFrame({"group": list("baba")}).sort_values("group")
    with pytest.raises(ms.ModstatError, match="ambiguous"):
        ms.Dataset(np.eye(4), sheet)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.DataFrame({"symbol": ["TP53"], "s1": [1.0]}), "'symbol' do not hold numbers"),
        ("expr.csv", r"ms\.read"),
        ([[1, 2], [3]], "not a rectangular table"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (np.zeros((2, 2), complex), "not real numbers"),
        (np.zeros((0, 4)), "0 genes"),
    ],
)
def test_what_is_no_matrix(values, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.one_sample_t(values)


def test_anndata_is_samples_by_genes(golub):
    cells = anndata.AnnData(-golub.values.T, golub.samples, golub.genes)
    cells.layers["logged"] = golub.values.T
    expected = ms.welch_t(golub, "group").top()
    assert ms.welch_t(cells, "group", layer="logged").top().equals(expected)
    assert_allclose(ms.welch_t(cells, "group").top()["effect"], -expected["effect"], rtol=1e-12)
    with pytest.raises(ms.ModstatError, match=r"no layer 'raw'.*'logged'"):
        ms.welch_t(cells, "group", layer="raw")
    cells.raw = cells
    with pytest.raises(ms.ModstatError, match="to_adata"):
        ms.welch_t(cells.raw, golub.samples["group"])


ID_KINDS = {
    "text": pd.Index(["w", "x", "y", "z"]),
    "numbers": pd.Index([101, 102, 103, 104]),
    "dates": pd.date_range("2020", periods=4),
    "two levels": pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["arm", "replicate"]),
}


@pytest.mark.parametrize("ids", ID_KINDS.values(), ids=ID_KINDS)
def test_a_column_of_ids_overrules_position(ids):
    frame = pd.DataFrame(np.eye(4), columns=ids)
    sheet = pd.DataFrame({"age": [20, 30, 40, 50]}, ids)
    # An empty last row turns a column of whole numbers into floats.
    for given in (sheet[::-1].reset_index(), sheet[::-1].reset_index().reindex(range(5))):
        assert ms.Dataset(frame, given).samples["age"].tolist() == [20, 30, 40, 50]
    assert ms.Dataset(frame, sheet.reset_index(drop=True)).samples.equals(sheet)


def test_the_column_with_most_ids_names_the_samples():
    frame = pd.DataFrame(np.eye(4), columns=list("wxyz"))
    sheet = pd.DataFrame({"previous": ["", "z", "y", "x"], "id": list("zyxw"), "age": range(4)})
    assert ms.Dataset(frame, sheet).samples["age"].tolist() == [3, 2, 1, 0]
    sheet = sheet.assign(previous=list("wzyx"))
    assert ms.Dataset(frame, sheet).samples["age"].tolist() == [3, 2, 1, 0]
    with pytest.raises(ms.ModstatError, match=r"'previous', 'tube'.*set_index"):
        ms.Dataset(frame, sheet.rename(columns={"id": "tube"}))


def test_ids_that_count_the_samples_are_not_sought_in_a_covariate():
    frame = pd.DataFrame(np.eye(4), columns=list("1234"))
    sheet = pd.DataFrame({"dose": [3, 2, 1, 1]})
    assert ms.Dataset(frame, sheet).samples["dose"].tolist() == [3, 2, 1, 1]
    with pytest.raises(ms.ModstatError, match=r"not clear.*'run'"):
        ms.Dataset(frame, sheet.assign(run=[2, 4, 1, 3]))
    longer = pd.DataFrame({"id": [5, 4, 3, 2, 1]})
    assert ms.Dataset(frame, longer).samples["id"].tolist() == [1, 2, 3, 4]


def test_ids_of_another_depth_are_missing():
    frame = pd.DataFrame(np.eye(4), columns=ID_KINDS["text"])
    with pytest.raises(ms.ModstatError, match="'w', 'x', 'y', 'z' are missing"):
        ms.Dataset(frame, pd.DataFrame(index=ID_KINDS["two levels"]))


def test_a_mask_of_objects_is_a_mask():
    mask = pd.Series([True, False, True], dtype=object)
    assert ms.Dataset(np.eye(3))[mask].genes.index.tolist() == [0, 2]


def test_an_assigned_table_is_joined_by_id(data):
    data.samples = data.samples.sort_values("age", ascending=False).assign(dose=[30, 20, 10])
    assert data.samples["dose"].to_dict() == {"x": 10, "y": 20, "z": 30}
    data.samples.index = ["p", "q", "r"]
    data.samples = data.samples.merge(pd.DataFrame({"age": [3, 2, 1], "sex": list("fmm")}))
    assert data.samples["sex"].to_dict() == {"p": "m", "q": "m", "r": "f"}


@pytest.mark.parametrize("axis", ["genes", "samples"])
def test_a_table_sorted_in_place_is_refused(axis, golub):
    data = golub[:5]
    getattr(data, axis).sort_index(ascending=False, inplace=True)
    for use in (ms.one_sample_t, ms.Dataset.to_frame, lambda data: data[:2]):
        with pytest.raises(ms.ModstatError, match=rf"\.{axis} were dropped or reordered"):
            use(data)
    setattr(data, axis, getattr(data, axis))
    assert data.to_frame().equals(golub[:5].to_frame())


def test_an_edit_to_the_values_is_seen_or_refused(data):
    with pytest.raises(ms.ModstatError, match="with_values"):
        data.values = data.values + 1
    with pytest.raises(ValueError, match="read-only"):
        ms.Dataset(sparse.csr_array(np.eye(3))).values[0] = 5
    own = ms.Dataset(np.eye(3))
    own.values[0] = 5
    own.values -= 1
    assert own.to_frame().iloc[0].tolist() == [4, 4, 4]


def test_new_values_are_joined_by_id(data):
    assert_array_equal(data.with_values(data.to_frame().iloc[:, ::-1]).values, data.values)


def test_an_infinite_weight_is_not_blamed_on_the_data(golub):
    weights = np.ones(golub.shape)
    weights[0, 1] = np.inf
    with pytest.raises(ms.ModstatError, match=r"weight.*infinite in sample 'S02'"):
        ms.lm(golub, "~ group", weights=weights)
