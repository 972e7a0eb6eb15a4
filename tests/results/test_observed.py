"""Each group's observed count, and the on/off genes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import modstat as ms

TESTS = {
    "welch_t": lambda data: ms.welch_t(data, "g", "b", "a"),
    "moderated_t": lambda data: ms.moderated_t(data, "g", "b", "a"),
    "mann_whitney": lambda data: ms.mann_whitney(data, "g", "b", "a"),
    "paired_t": lambda data: ms.paired_t(data, "g", "b", "a", pairs="pair"),
    "lm": lambda data: ms.lm(data, "~ g + pair").compare("g", "b", "a"),
    "contrast": lambda data: ms.lm(data, "~ g + pair").contrast("b - a"),
    "typeset contrast": lambda data: ms.lm(data, "~ g + pair").contrast("b – a"),
    "sam": lambda data: ms.sam(data, "g", "b", "a"),
}


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(20, 1, (60, 12)), [f"p{i}" for i in range(60)])
    frame.iloc[10:] = frame.iloc[10:].mask(rng.random((50, 12)) < 0.1)
    frame.iloc[0, :4] = frame.iloc[1, 4:] = frame.iloc[2, :5] = frame.iloc[3] = np.nan
    frame.iloc[1] += 5
    return frame


def dataset(frame):
    return ms.Dataset(
        frame, pd.DataFrame({"g": np.repeat(list("abc"), 4), "pair": list("wxyz") * 3})
    )


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_counts_and_on_off_genes(test, frame):
    result = pickle.loads(pickle.dumps(test(dataset(frame))))
    table = result.table
    assert table["n_reference"].equals(frame.iloc[:, :4].count(axis=1))
    assert table["n_level"].equals(frame.iloc[:, 4:8].count(axis=1))
    assert list(result.on_off()["seen_in"].items()) == [("p1", "a"), ("p0", "b")]
    assert table.loc[["p0", "p1"], ["effect", "p_value", "adj_p_value"]].isna().all(axis=None)
    assert "1 only in b, 1 only in a" in repr(result)


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_complete_data_has_no_counts(test, frame):
    result = test(dataset(frame.iloc[4:10]))
    assert "n_level" not in result.table
    assert result.on_off().empty


def test_several_groups_and_comparisons(frame):
    data = dataset(frame)
    assert ms.oneway_f(data, "g").table["n_c"].equals(frame.iloc[:, 8:].count(axis=1))
    listed = ms.lm(data, "~ g").compare("g").on_off()
    assert listed["comparison"].tolist() == ["b - a"] * 2 + ["c - a"] * 3
    assert listed["seen_in"].tolist()[:3] == ["a", "b", "a"]


def test_counts_are_of_the_stratum(rng):
    sheet = pd.DataFrame({"g": list("aabb") * 2, "time": np.repeat(["early", "late"], 4)})
    values = rng.normal(size=(20, 8))
    values[0, 4:6] = np.nan
    result = ms.lm(values, "~ g * time", samples=sheet).compare("g", within="time")
    assert result.table.loc[0, "n_reference"].tolist() == [2, 0]
    assert result.on_off()["comparison"].tolist() == [result.comparisons[1]]


def test_the_volcano_has_them_beyond_its_ends(frame):
    result = TESTS["moderated_t"](dataset(frame))
    ax = ms.plot.volcano(result, ax=Figure().subplots())
    edges = {line.get_marker(): line.get_xdata() for line in ax.lines}
    effects, (low, high) = result.table["effect"], ax.get_xlim()
    assert low < edges["<"].item() < effects.min() < effects.max() < edges[">"].item() < high
    assert "1 only in b" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_question_without_two_groups_does_not_claim_an_empty_list():
    values = np.random.default_rng(0).normal(size=(20, 6))
    fit = ms.lm(values, "~ g", pd.DataFrame({"g": list("aabbcc")}))
    assert fit.compare("g").on_off().empty
    assert ms.moderated_t(values, list("aabbcc"), "b", "a").on_off().empty
    with pytest.raises(ms.ModstatError, match="needs a comparison of two groups"):
        fit.contrast("(b + c)/2 - a").on_off()
