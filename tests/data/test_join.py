"""Which sample is which."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import modstat as ms

IDS = ["S0", "S1", "S2", "S3", "S4", "S5"]
GROUPS = list("aaabbb")
VALUES = np.random.default_rng(1).normal(8, 0.3, (30, 6)) + 4 * (np.array(GROUPS) == "b")
FRAME = pd.DataFrame(VALUES, [f"g{i}" for i in range(30)], IDS)
SHEET = pd.DataFrame({"sample": IDS, "group": GROUPS})[::-1].reset_index(drop=True)
EFFECTS = VALUES[:, 3:].mean(axis=1) - VALUES[:, :3].mean(axis=1)
RESPELT = [
    *("{}.bam", "X{}", "{} ", r"D:\raw\{}.raw", "LFQ intensity {}"),
    *("bam/{}_Aligned.sortedByCoord.out.bam", "{}.sorted.bam", "out/{}.counts.txt.gz"),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(RESPELT), st.booleans(), st.permutations(range(6)), st.booleans())
def test_a_respelt_sheet_in_any_order_gives_the_same_groups(pattern, lower, order, indexed):
    frame = FRAME.rename(columns=lambda name: pattern.format(name.lower() if lower else name))
    sheet = SHEET.iloc[list(order)].reset_index(drop=True)
    data = ms.Dataset(frame, sheet.set_index("sample") if indexed else sheet)
    assert data.samples["group"].tolist() == GROUPS
    assert data.samples.index.equals(frame.columns)
    assert "allowing for" in repr(data)


def test_a_respelling_reaches_the_summary():
    frame = FRAME.set_axis([f"ctl.{i}" for i in range(6)], axis=1)
    sheet = SHEET.assign(sample=SHEET["sample"].str.replace("S", "ctl-"))
    labels = sheet.set_index("sample")["group"]
    for result in (
        ms.welch_t(frame, "group", samples=sheet),
        ms.welch_t(frame, labels),
        ms.moderated_t(ms.Dataset(frame, sheet)[:30], "group"),
        ms.lm(frame, "~ group", sheet).compare("group"),
    ):
        assert_allclose(result.table["effect"], EFFECTS)
        assert "R's make.names: 'ctl-5' is 'ctl.5'" in repr(result)


def test_a_respelling_reaches_the_methods_built_on_a_result():
    data = ms.Dataset(FRAME.rename(columns=str.lower), SHEET)
    fit = ms.lm(data, "~ group")
    sets = ms.camera(fit.compare("group"), {"first": FRAME.index[:10]})
    for made in (fit, sets, ms.pca(data), ms.sam(data, "group", permutations=20)):
        assert repr(made).count("allowing for case") == 1


def test_leading_zeros_that_pandas_dropped():
    frame = pd.DataFrame(np.eye(3), columns=["01005", "01010", "03002"])
    sheet = pd.DataFrame({"cod": [3002, 1005, 1010], "age": [3, 1, 2]})
    assert ms.Dataset(frame, sheet).samples["age"].tolist() == [1, 2, 3]


def test_a_respelling_that_merges_two_ids_is_not_taken():
    frame = pd.DataFrame(np.eye(3), columns=["CD4.", "CD4..1", "CD8."])
    with pytest.raises(ms.ModstatError, match="missing from the sample sheet"):
        ms.Dataset(frame, pd.DataFrame({"cells": ["CD4+", "CD4-", "CD8+"]}))


@pytest.mark.parametrize("column", ["mouse", "SampleID"])
def test_what_looks_like_ids_is_never_matched_by_position(column):
    frame = pd.DataFrame(np.eye(4), columns=list("1234"))
    sheet = pd.DataFrame({"day": [0, 1, 0, 1], column: [f"Sample{i}" for i in "1234"]})
    with pytest.raises(ms.ModstatError, match=rf"column '{column}' has 'Sample1'.*set_axis"):
        ms.Dataset(frame, sheet)
    assert ms.Dataset(frame, sheet.set_axis(frame.columns)).samples["day"].tolist() == [0, 1, 0, 1]


def test_the_numbers_in_the_ids_are_not_contradicted_by_position():
    frame = pd.DataFrame(np.eye(3), columns=["M101", "M102", "M107"])
    assert ms.Dataset(frame, pd.DataFrame({"mouse": [101, 102, 107]})).shape == (3, 3)
    with pytest.raises(ms.ModstatError, match="column 'mouse' has '107'"):
        ms.Dataset(frame, pd.DataFrame({"mouse": [107, 101, 102]}))


TABLE = FRAME.rename_axis("gene").reset_index()


@pytest.mark.parametrize(
    "matrix",
    [
        pl.from_pandas(TABLE),
        pa.Table.from_pandas(TABLE),
        pa.Table.from_pandas(FRAME),
        xr.DataArray(FRAME),
    ],
    ids=["polars", "arrow", "arrow with an index", "xarray"],
)
def test_other_libraries_keep_their_names(matrix):
    labels = xr.DataArray(SHEET.set_index("sample")["group"])
    for result in (
        ms.welch_t(matrix, "group", samples=SHEET.set_index("sample")),
        ms.welch_t(matrix, "group", samples=pl.from_pandas(SHEET)),
        ms.welch_t(matrix, labels),
    ):
        assert_allclose(result.table["effect"], EFFECTS)
        assert result.table.index.tolist() == FRAME.index.tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_lazy_anndata(tmp_path):
    cells = anndata.AnnData(FRAME.T, SHEET.set_index("sample").loc[IDS].rename_axis(None))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    table = ms.welch_t(anndata.experimental.read_lazy(tmp_path / "cells.h5ad"), "group").table
    assert_allclose(table["effect"], EFFECTS)
    assert table.index.tolist() == FRAME.index.tolist()


def test_a_transposed_sheet():
    upright = SHEET.assign(age=range(6)).set_index("sample")
    for sheet in (upright.T, upright.T.astype(str).reset_index()):
        samples = ms.Dataset(FRAME, sheet).samples
        assert samples.to_dict("list") == {"group": GROUPS, "age": [5, 4, 3, 2, 1, 0]}


def test_a_sheet_by_lane():
    lanes = pd.concat([SHEET, SHEET[:2]], ignore_index=True)
    lanes = lanes.assign(reads=[f"{i}.fq" for i in range(8)], bases=np.arange(8) + 10**6)
    data = ms.Dataset(FRAME, lanes)
    assert data.samples.to_dict("list") == {"sample": IDS, "group": GROUPS}
    assert "without 'reads', 'bases'" in repr(data)
    lanes.loc[7, "group"] = "a"
    with pytest.raises(ms.ModstatError, match=r"'S4' stand more than once.*values of 'group'"):
        ms.Dataset(FRAME, lanes)


def test_samples_that_the_sheet_lacks_are_dropped_on_request():
    sheet = SHEET[1:].assign(code=[2, 2, 1, 1, 1])
    expected = VALUES[:, 3:5].mean(axis=1) - VALUES[:, :3].mean(axis=1)
    for labels, options in (("group", {"samples": sheet}), (sheet.set_index("sample")["code"], {})):
        with pytest.raises(ms.ModstatError, match=r"'S5' are missing.*missing_samples=\"drop\""):
            ms.welch_t(FRAME, labels, **options)
        result = ms.welch_t(FRAME, labels, missing_samples="drop", **options)
        assert_allclose(result.table["effect"], expected)
        assert "Left out 'S5'" in repr(result)
    assert result.comparisons == ("2 - 1",)
    assert ms.Dataset(FRAME, sheet, missing_samples="drop").shape == (30, 5)


def test_lengths_follow_their_cells():
    data = ms.Dataset(
        FRAME, SHEET[1:], lengths=100 * FRAME.iloc[::-1, ::-1], missing_samples="drop"
    )
    part = data[["g7", "g2"], ["S4", "S0"]]
    assert_allclose(part.lengths, 100 * part.values)
    assert ms.Dataset(FRAME).lengths is None


def test_designs_and_weights_are_joined_like_sheets():
    design = pd.DataFrame({"one": 1, "b": [0, 0, 0, 1, 1, 1]}, IDS)
    weights = pd.Series(np.arange(1.0, 7), IDS)
    expected = ms.lm(FRAME, design, weights=weights).coefficients
    for given_weights in (weights, FRAME * 0 + weights):
        respelt = given_weights.rename(str.lower, axis=given_weights.ndim - 1)
        fit = ms.lm(FRAME, design[::-1].rename("{}.bam".format), weights=respelt[::-1])
        assert_allclose(fit.coefficients, expected)
        assert "Matched the design by id" in repr(fit)
        assert "Matched weights by id" in repr(fit)
    assert ms.lm(FRAME, design[1:], missing_samples="drop").contrast("b").n_samples == 5


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        (["1.1", "1.2", "2.1"], [1.1, 1.2, 2.1]),
        (["X1.1", "X1.2", "X2.1"], [1.1, 1.2, 2.1]),
        (["2020-01-01", "2020-01-02", "2020-01-03"], pd.date_range("2020-01-01", periods=3)),
        (["a", "b", "c"], [b"a", b"b", b"c"]),
        (["star/a/Aligned.bam", "star/b/Aligned.bam", "star/c/Aligned.bam"], ["a", "b", "c"]),
    ],
    ids=["decimals", "decimals via R", "dates", "bytes", "folders"],
)
def test_ids_that_pandas_does_not_hold_as_text(columns, ids):
    sheet = pd.DataFrame({"mouse": ids, "age": [7, 8, 9]})[::-1].reset_index(drop=True)
    data = ms.Dataset(pd.DataFrame(np.eye(3), columns=columns), sheet)
    assert data.samples["age"].tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    "column",
    [
        {"barcode": [9003, 9001, 9002]},
        {"MouseID": [9003, 9001, 9002]},
        {"mouse": [107.0, 101.0, 102.0]},
        {"mouse": [107, "101b", 102]},
    ],
)
def test_numbers_that_could_be_ids_stop_a_match_by_position(column):
    frame = pd.DataFrame(np.eye(3), columns=["M101", "M102", "M107"])
    with pytest.raises(ms.ModstatError, match="missing from the sample sheet, whose column"):
        ms.Dataset(frame, pd.DataFrame(column))


def test_samples_numbered_from_zero_are_not_contradicted_by_position():
    sheet = pd.DataFrame({"sample": [2, 0, 1], "age": [9, 7, 8]})
    with pytest.raises(ms.ModstatError, match="sort_values"):
        ms.Dataset(np.eye(3), sheet)
    data = ms.Dataset(np.eye(3), sheet.sort_values("sample", ignore_index=True))
    assert data.samples["age"].tolist() == [7, 8, 9]


def test_a_sheet_of_two_of_the_samples():
    sheet = SHEET.rename(columns={"sample": "run"}).iloc[[0, 5]]
    data = ms.Dataset(FRAME, sheet, missing_samples="drop")
    assert data.samples["group"].to_dict() == {"S0": "a", "S5": "b"}


@pytest.mark.parametrize("ids", [IDS, [101, 102, 103, 104, 105, 106]])
def test_a_column_of_ids_in_a_design_is_no_covariate(ids):
    design = pl.DataFrame({"sample": ids, "one": [1] * 6, "b": [0, 0, 0, 1, 1, 1]}).reverse()
    fit = ms.lm(FRAME.set_axis(ids, axis=1), design)
    assert list(fit.coefficients) == ["one", "b"]
    assert_allclose(fit.coefficients["b"], EFFECTS)


def test_sam_names_the_covariates_that_it_takes_as_slopes():
    sheet = SHEET.assign(lot=[101, 205, 317] * 2)
    result = ms.sam(FRAME, "group", samples=sheet, adjust_for="~ lot", permutations=20)
    assert "Taken as slopes, not as labels: 'lot'" in repr(result)
