import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import modstat as ms
from modstat.data.intake import as_dataset


@pytest.fixture
def cells(rng):
    donors = rng.integers(0, 8, 900)
    types = rng.choice(["T", "B"], 900).astype(object)
    types[np.flatnonzero(donors == 0)[:20]] = "NK"
    types[np.flatnonzero(donors == 1)[:3]] = "NK"
    types[np.flatnonzero(donors == 2)[:2]] = "rare"
    obs = pd.DataFrame(
        {"donor": [f"d{d}" for d in donors], "type": types, "treated": donors % 2},
        [f"cell{i}" for i in range(900)],
    ).assign(depth=rng.random(900), age=np.where(donors == 3, np.nan, 30 + donors))
    counts = rng.poisson(rng.gamma(0.5, 1, 120), (900, 120))
    var = pd.DataFrame({"symbol": [f"G{i}" for i in range(120)]}, [f"g{i}" for i in range(120)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs, var)


def analyse(data):
    kept = data[data.values.sum(axis=1) > 150]
    return ms.moderated_t(ms.log2(kept, pseudocount=1), "treated")


def test_sums_equal_pandas(cells):
    bulk = ms.pseudobulk(cells, "donor", "type")
    expected = cells.to_df().groupby([cells.obs["type"], cells.obs["donor"]]).sum()
    for cell_type in ("T", "B"):
        assert_array_equal(bulk[cell_type].values, expected.loc[cell_type].T)
        assert bulk[cell_type].samples.index.tolist() == expected.loc[cell_type].index.tolist()
    assert_array_equal(ms.pseudobulk(cells, "donor").data.values, expected.groupby("donor").sum().T)


def test_sheet_keeps_what_is_constant_within_a_sample(cells):
    cells.obs["clonotypes"] = [[number] for number in range(900)]
    sheet = ms.pseudobulk(cells, "donor", "type")["T"].samples
    assert sheet.columns.tolist() == ["donor", "type", "n_cells", "treated", "age"]
    assert_array_equal(sheet["age"], [30, 31, 32, np.nan, 34, 35, 36, 37])
    assert sheet["n_cells"].sum() == (cells.obs["type"] == "T").sum()


def test_small_groups_are_reported(cells):
    bulk = ms.pseudobulk(cells, "donor", "type")
    assert bulk.dropped.to_numpy().tolist() == [["d1", "NK", 3], ["d2", "rare", 2]]
    assert "2 profiles" in repr(bulk)


def test_every_cell_type_in_one_table(cells):
    bulk = ms.pseudobulk(cells, "donor", "type")
    result = pickle.loads(pickle.dumps(bulk.test_each(analyse)))
    table, alone = result.table, analyse(bulk["T"])
    assert list(result.skipped) == ["NK", "rare"]
    assert "rare: skipped: no gene tested" in repr(result)
    for key in (table["p_value"] < 0.05, "p_value"):
        with pytest.raises(ms.ModstatError, match=r"use \.table"):
            result[key]
    assert table["cell_type"].unique().tolist() == ["B", "T", "NK", "rare"]
    assert table["status"].iloc[-1] == "skipped: No sample has enough cells of 'rare'"
    assert table[table["cell_type"] == "NK"]["p_value"].isna().all()
    rows = ((table["cell_type"] == "T") & (table["status"] != "filtered out")).to_numpy()
    assert 0 < rows.sum() < 120
    columns = ["effect", "p_value", "adj_p_value"]
    assert table[rows][columns].equals(alone.table[columns])
    assert_allclose(result.interval()[rows][["low", "high"]], alone.interval())
    assert_allclose(result.log_odds()[rows], alone.log_odds())
    assert result.top(1).columns[:3].tolist() == ["symbol", "cell_type", "comparison"]


def test_a_mistake_in_the_analysis_is_raised(cells):
    with pytest.raises(ms.ModstatError, match=r"No cell type.*'typo' is not a column"):
        ms.pseudobulk(cells, "donor", "type").test_each(lambda data: ms.welch_t(data, "typo"))
    with pytest.raises(TypeError, match="Merge or rename genes before"):
        ms.pseudobulk(cells, "donor", "type").test_each(
            lambda data: ms.welch_t(ms.average_duplicates(data, np.arange(120) // 2), "treated")
        )


def test_bad_input(cells):
    with pytest.raises(ms.ModstatError, match="names samples and not cells"):
        ms.pseudobulk(cells, cells.obs_names)
    with pytest.raises(ms.ModstatError, match="a column of their own"):
        ms.pseudobulk(cells, "donor", cells.obs["type"].rename("donor"))
    unlabelled = cells.obs["type"].mask(cells.obs["type"] == "NK")
    with pytest.raises(ms.ModstatError, match="missing_samples"):
        ms.pseudobulk(cells, "donor", unlabelled)
    bulk = ms.pseudobulk(cells, "donor", unlabelled, missing_samples="drop")
    assert bulk.cell_types == ("B", "rare", "T")
    cells.layers["logged"] = cells.X.log1p()
    with pytest.raises(ms.ModstatError, match="look logged"):
        ms.pseudobulk(cells, "donor", layer="logged")


def test_a_sample_from_several_columns(cells):
    cells.obs["day"] = np.arange(900) % 2
    data = ms.pseudobulk(cells, ["donor", "day"], "type")["T"]
    own = cells[cells.obs["type"] == "T"]
    expected = own.to_df().groupby([own.obs["donor"], own.obs["day"]]).sum()
    assert_array_equal(data.values, expected.T)
    assert data.samples.index[:3].tolist() == ["d0_0", "d0_1", "d1_0"]
    assert data.samples["day"].tolist() == [0, 1] * 8


def test_a_cell_type_gives_its_own_result_with_its_fit(cells):
    def model(data):
        return ms.voom(data[data.values.sum(axis=1) > 50], "~ treated").test("treated")

    bulk = ms.pseudobulk(cells, "donor", "type")
    result, alone = bulk.test_each(model), model(bulk["B"])
    pd.testing.assert_frame_equal(result["B"].top(), alone.top())
    sets = {"first": alone.genes.index[:10]}
    pd.testing.assert_frame_equal(ms.fry(result["B"], sets).table, ms.fry(alone, sets).table)
    assert list(result[1].results) == ["T"]
    calls = result.decide(level=0.9).iloc[:, 0]
    assert calls.dropna().equals(alone.decide(level=0.9).iloc[:, 0].dropna())
    assert calls.count() == len(alone.genes) < len(calls)
    with pytest.raises(ms.ModstatError, match="'rare' was skipped"):
        result["rare"]


def test_datasets_and_results_become_anndata(cells, tmp_path):
    again = as_dataset(cells)[:50].to_anndata()
    assert sparse.issparse(again.X)
    pd.testing.assert_frame_equal(again.to_df(), cells[:, :50].to_df())
    data = ms.pseudobulk(cells, "donor", "type")["T"]
    data.samples["arm"] = ["a", "b/c", "d", "d"] * 2
    fit = ms.voom(data, "~ arm")
    for result in (fit.compare("arm", "d", "a"), fit.compare("arm", ["b/c", "d"], "a")):
        result.to_anndata().write_h5ad(tmp_path / "result.h5ad")
        stored = anndata.read_h5ad(tmp_path / "result.h5ad")
        assert_array_equal(stored.X, data.values.T)
        table = stored.varm["d - a"] if stored.varm else stored.var
        assert_allclose(table["p_value"], result["d - a"].table["p_value"])


def test_shrinking_reaches_each_cell_types_own_result(rng):
    sheet = pd.DataFrame({"donor": np.repeat(list("uvwxyz"), 20), "type": ["B", "T"] * 60})
    sheet["treated"] = np.where(sheet["donor"] < "x", "no", "yes")
    sheet.loc[0, "type"] = "rare"
    counts = rng.poisson(rng.uniform(2, 9, (200, 1)), (200, 120))
    counts[:30, 60:] *= 2
    summed = ms.pseudobulk(ms.Dataset(counts, sheet), "donor", "type")
    result = summed.test_each(lambda data: ms.voom(data[20:], "~ treated").compare("treated"))
    shrunken, expected = result.shrink(), result["T"].shrink().table["effect"]
    assert shrunken.comparisons == result.comparisons
    assert shrunken["T"].table["effect"].equals(expected)
    for stack in (shrunken["T: yes - no"], result["T: yes - no"].shrink()):
        assert stack.table["effect"].dropna().tolist() == expected.tolist()


def test_columns_that_the_analysis_assigns_are_stacked(cells):
    def with_size(data):
        result = analyse(data)
        return result.assign(size=result.table["effect"].abs())

    result = ms.pseudobulk(cells, "donor", "type").test_each(with_size)
    assert result.skipped
    assert result.table["size"].equals(result.table["effect"].abs())
    with pytest.raises(ms.ModstatError, match=r"In 'B': .* needs 100 .* test_each"):
        result.shrink()
