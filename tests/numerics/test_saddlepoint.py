import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from modstat.numerics.saddlepoint import resampled_z


@pytest.mark.parametrize(
    "weights",
    [np.repeat([8.0, -1], [5, 40]), np.append(np.linspace(-1, 1, 44), 2) - 2 / 45],
    ids=["5 v 40", "covariate"],
)
def test_the_tail_is_the_bootstraps(rng, weights):
    errors = stats.zscore(rng.lognormal(0, 0.7, 45))
    sums = rng.choice(errors, (200_000, 45)) @ weights / np.linalg.norm(weights)
    found = stats.norm.sf(resampled_z(np.array([3.0]), weights[:, None], errors[:, None]))
    assert found[0] == pytest.approx((sums > 3).mean(), rel=0.2)


def test_a_mean_of_exponential_errors_has_a_gamma_tail():
    errors = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)
    weights = (np.arange(20_000) < 10) * 1.0
    z = np.array([3.0, -3.0])
    heavy, light = resampled_z(z, weights[:, None], np.tile(errors, (2, 1)).T)
    assert stats.norm.sf(heavy) == pytest.approx(stats.gamma.sf(10 + 3 * 10**0.5, 10), rel=0.1)
    assert light == -3


@given(st.integers(0, 10**6), st.integers(3, 60))
def test_scales_signs_and_missing_samples_change_nothing(seed, n):
    rng = np.random.default_rng(seed)
    z, weights, errors = rng.normal(0, 5, 20), rng.normal(size=(20, n)), rng.lognormal(size=(20, n))
    found = resampled_z(z, weights.T, errors.T)
    assert ((found / z > 0) & (found / z <= 1)).all()
    weights = np.column_stack([-3 * weights, np.zeros(20)])
    errors = np.column_stack([1e-4 * errors + 1, np.full(20, np.nan)])
    assert_allclose(resampled_z(-z, weights.T, errors.T), -found, rtol=1e-5)


def test_genes_with_nothing_to_resample_keep_their_z():
    z, errors = np.array([4, np.nan, 0, np.inf, 300]), np.tile([0, 0, 0, 1.0], (5, 1))
    errors[0] = 2
    assert_allclose(resampled_z(z, np.c_[[3.0, -1, -1, -1]], errors.T), z)
