import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import modstat as ms


def test_one_dispersion_gives_the_inverse_hyperbolic_sine(rng):
    counts = rng.poisson(rng.lognormal(4, 2, (3000, 1)) * rng.gamma(10, 0.1, (3000, 30)))
    expected = (2 * np.arcsinh(np.sqrt(0.1 * counts)) - np.log(0.4)) / np.log(2)
    assert_allclose(ms.vst(counts, offset=None), expected, atol=0.15)


def test_the_spread_no_longer_follows_the_mean(rng):
    means = np.geomspace(3, 10_000, 3000)[:, None]
    dispersion, group = 0.03 + 0.5 / np.sqrt(means), np.repeat([0, 1], 6)
    means = means * rng.uniform(0.7, 1.4, 12) * 4.0 ** (group * (rng.random((3000, 1)) < 0.2))
    counts = rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape))
    values = ms.vst(counts, np.column_stack([np.ones(12), group]))
    stabilised, logged = (
        np.sqrt(x[:, :6].var(axis=1, ddof=1).reshape(10, -1).mean(axis=1))
        for x in (values, np.log2(counts + 0.5))
    )
    # The integral is a first-order rule, and overshoots for counts of about 3.
    assert stabilised.max() / stabilised.min() < 1.35 < 2 < logged.max() / logged.min()


def test_every_kind_of_input(counts, sheet):
    counts.iloc[0, 0] = np.nan
    expected = ms.vst(counts)
    assert isinstance(expected, pd.DataFrame)
    assert (expected.isna() == counts.isna()).all(axis=None)
    assert_allclose(ms.vst(sparse.csr_array(counts)).matrix.take(), expected)
    per_cell = 0 * counts.fillna(0) + np.log(ms.norm_factors(counts)["size"])
    assert_allclose(ms.vst(counts, offset=per_cell), expected)
    assert ms.vst(counts, "~ group", samples=sheet).shape == counts.shape
    with pytest.raises(ms.ModstatError, match="logged"):
        ms.vst(expected)
