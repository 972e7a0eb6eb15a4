"""What every step that returns a matrix promises about its input."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import modstat as ms

STEPS = {
    "log2": ms.log2,
    "asinh": ms.asinh,
    "logit": partial(ms.logit, clip=0.01),
    "median": ms.median_normalise,
    "quantile": ms.quantile_normalise,
    "batch": partial(ms.remove_batch, batch=[0, 1, 2] * 2),
    "ratio": ms.ratio_normalise,
    "loess": ms.loess_normalise,
    "average": ms.average_duplicates,
}
pytestmark = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


@pytest.fixture
def frame(rng):
    values = rng.integers(1, 64, (20, 6)) / 64
    values[3, 2] = np.nan
    return pd.DataFrame(values, [f"g{i}" for i in range(20)], list("abcdef"))


def test_the_kind_given_comes_back(step, frame):
    before = frame.copy()
    expected = step(frame.to_numpy())
    assert type(expected) is np.ndarray
    pd.testing.assert_frame_equal(step(frame), pd.DataFrame(expected, frame.index, frame.columns))
    sheet = pd.DataFrame({"group": list("xxxyyy")}, frame.columns)
    data = step(ms.Dataset(frame, sheet))
    np.testing.assert_array_equal(data.values, expected)
    pd.testing.assert_frame_equal(data.samples, sheet)
    pd.testing.assert_frame_equal(frame, before)


def test_storage_does_not_matter(step, frame):
    values = np.ascontiguousarray(frame)
    for stored in (
        values.astype(np.float32),
        np.asfortranarray(values),
        np.repeat(values, 2, axis=1)[:, ::2],
        np.ma.masked_equal(np.nan_to_num(values, nan=-1), -1),
        frame.astype("Float64"),
    ):
        np.testing.assert_array_equal(step(stored), step(values))


def test_anndata_layers_are_read(step, frame):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(frame.T * 0, layers={"raw": frame.T.to_numpy()})
    np.testing.assert_array_equal(step(cells, layer="raw").values, step(frame))


def test_infinity_is_refused(step, frame):
    frame.loc["g4", "b"] = -np.inf
    with pytest.raises(ms.ModstatError, match="'g4' is infinite in sample 'b'"):
        step(frame)


def test_threads_do_not_change_a_bit(step, rng, set_threads):
    values = rng.uniform(size=(30_000, 6))
    set_threads(1)
    alone = step(values)
    set_threads(3)
    np.testing.assert_array_equal(step(values), alone)
