import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import modstat as ms


def labels(n0, n1):
    return np.arange(n0 + n1) >= n0


@given(st.integers(5, 30), st.integers(5, 30), st.integers(0, 999))
def test_statistic_follows_the_definition(n0, n1, seed):
    values = np.random.default_rng(seed).standard_t(3, (20, n0 + n1))
    values[:5] = values[:5].round(1)
    values[::2, [0, -1, -2]] = np.nan
    parts = values[:, :n0], values[:, n0:]
    effect = np.nanmedian(parts[1], axis=1) - np.nanmedian(parts[0], axis=1)
    variance = sum(
        (1.4826 * stats.median_abs_deviation(part, axis=1, nan_policy="omit")) ** 2
        / np.isfinite(part).sum(axis=1)
        for part in parts
    )
    table = ms.robust_t(values, labels(n0, n1)).table
    assert_allclose(table["statistic"], effect / np.sqrt(variance), rtol=1e-10)


@pytest.mark.parametrize(
    "sizes", [(3, 3), (3, 4), (4, 4), (5, 5), (3, 12), (3, 50), (6, 41), (10, 10), (50, 50)]
)
def test_type_one_error(sizes, rng):
    p = ms.robust_t(rng.normal(size=(150_000, sum(sizes))), labels(*sizes)).table["p_value"]
    assert 0.035 <= (p <= 0.05).mean() <= 0.06
    assert 0.0005 <= (p <= 0.001).mean() <= 0.0015


def test_beats_welch_under_outliers(rng):
    groups = labels(15, 15)
    values = rng.normal(size=(4000, 30)) * np.where(rng.random((4000, 30)) < 0.1, 10, 1)
    values += 2 * groups
    robust, welch = (
        (test(values, groups).table["p_value"] < 0.05).mean() for test in (ms.robust_t, ms.welch_t)
    )
    assert robust > welch + 0.25


def test_far_tail_keeps_falling(rng):
    groups = labels(10, 10)
    values = rng.normal(size=20) + np.geomspace(1, 1e9, 40)[:, None] * groups
    p = ms.robust_t(values, groups, check_scale=False).table["p_value"]
    assert (np.diff(p) < 0).all()
    assert 0 < p.iloc[-1] < 1e-40


def test_a_mad_of_zero_never_gives_p_zero():
    values = [[1, 1, 1, 1, 2, 5, 5, 5, 5, 7], [1, 1, 1, 1, 2, 4, 5, 6, 7, 8]]
    table = ms.robust_t(values, labels(5, 5)).table
    assert table["status"].tolist() == ["MAD of zero", "ok"]
    assert np.isnan(table["p_value"][0])
    assert table["p_value"][1] > 0.001


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("alpha", [0.05, 0.7])
def test_interval_inverts_the_test(alternative, alpha, rng):
    values = rng.normal(size=(3000, 13))
    values[::3, -1] = np.nan
    result = ms.robust_t(values, labels(4, 9), alternative=alternative)
    low, high = result.interval(1 - alpha).to_numpy().T
    assert ((low > 0) | (high < 0)).tolist() == (result.table["p_value"] < alpha).tolist()
