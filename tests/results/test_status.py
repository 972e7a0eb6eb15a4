"""Every method says the same of a gene that lacks a group."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms


@pytest.fixture(scope="module")
def data():
    values = np.random.default_rng(0).normal(8, 1, (60, 15))
    values[0, :10] = values[1] = values[2, :5] = values[3, 5:] = np.nan
    sheet = pd.DataFrame({"group": np.repeat(list("ABC"), 5), "pair": list("abcde") * 3})
    return ms.Dataset(values, sheet)


@pytest.mark.parametrize(
    "test",
    [
        lambda data, *question: ms.lm(data, "~ group").compare(*question),
        ms.moderated_t,
        ms.welch_t,
        ms.robust_t,
        ms.variance_f,
        ms.mann_whitney,
        lambda *given: ms.paired_t(*given, pairs="pair"),
        lambda *given: ms.signed_rank(*given, pairs="pair"),
        ms.sam,
    ],
)
def test_two_of_three_groups(data, test):
    found = test(data, "group", "B", "A").table["status"][:5].tolist()
    assert found == ["absent in A and B", "all missing", "absent in A", "absent in B", "ok"]


@pytest.mark.parametrize(
    "test", [lambda data, by: ms.lm(data, "~ group").test(by), ms.oneway_f, ms.sam]
)
def test_all_groups(data, test):
    found = test(data, "group").table["status"][:5].tolist()
    assert found == ["absent in A and B", "all missing", "absent in A", "absent in B and C", "ok"]
