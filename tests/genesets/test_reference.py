from functools import partial

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from tests import reference

CAMERA = partial(ms.camera, method="limma")
FRY = partial(ms.fry, mixed="limma")


def assert_equals_limma(result, name):
    expected = reference.table(name)
    table = result.to_limma()[expected.columns].astype({"Direction": str})
    pd.testing.assert_frame_equal(table, expected, check_names=False, rtol=1e-8, atol=0)


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("camera", partial(ms.camera, correlation=0.01)),
        ("camera_ranks", partial(ms.camera, correlation=0.01, ranks=True)),
        ("camera_estimated_cor", CAMERA),
        ("fry", FRY),
    ],
)
def test_golub(name, test):
    pairs = reference.table("limma/data/golub_sets", index_col=None)
    sets = pairs.groupby("set", sort=False)["gene"].agg(list).to_dict()
    fit = ms.lm(reference.table("limma/data/golub"), reference.table("limma/gene_sets/design"))
    assert_equals_limma(test(fit.contrast([0, 1]), sets), f"limma/gene_sets/{name}")


@pytest.mark.parametrize("case", ["plain", "cells", "samples"])
@pytest.mark.parametrize(
    ("name", "test"),
    [("camera", CAMERA), ("ranks", partial(CAMERA, ranks=True)), ("fry", FRY)],
)
def test_blocked_design_with_weights(name, test, case):
    y, sheet, cells = (
        reference.table(f"limma/data/factorial{part}") for part in ("", "_samples", "_weights")
    )
    weights = {"plain": None, "cells": cells, "samples": sheet["age"] / 50}[case]
    rows = {"one": (0, 1), "two": (1, 3), "few": (3, 9), "some": (9, 39), "many": (29, 150)}
    sets = {set_name: y.index[np.arange(*ends)] for set_name, ends in rows.items()}
    fit = ms.lm(y, "~ batch + treatment", samples=sheet, weights=weights)
    assert_equals_limma(test(fit.compare("treatment"), sets), f"genesets/{name}_{case}")
