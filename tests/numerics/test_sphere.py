import numpy as np
import pytest
from scipy import stats

from modstat.numerics.saddlepoint import beta_tail, saddlepoint_tail


@pytest.mark.parametrize(("size", "ones"), [(3, 1), (5, 1), (5, 3), (40, 1), (40, 10)])
def test_a_projection_follows_the_beta_law_far_into_the_tail(size, ones):
    law = stats.beta(ones / 2, (size - ones) / 2)
    p = np.array([0.99, law.sf(ones / size), 0.05, 1e-3, 1e-6, 1e-9])
    spectra = np.tile(np.arange(size) >= size - ones, (len(p), 1)) * 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        np.testing.assert_allclose(saddlepoint_tail(spectra, law.isf(p)), p, rtol=0.25)
    np.testing.assert_allclose(beta_tail(spectra, law.isf(p)), p, rtol=1e-5)


@pytest.mark.parametrize("size", [4, 12, 40])
def test_the_saddlepoint_agrees_with_random_rotations(rng, size):
    spectrum = np.sort(rng.lognormal(size=size))
    squares = rng.chisquare(1, (200_000, size))
    sums = squares @ spectrum / squares.sum(axis=1)
    p = np.array([0.9, 0.5, 0.05, 0.005])
    found = saddlepoint_tail(np.tile(spectrum, (4, 1)), np.quantile(sums, 1 - p))
    np.testing.assert_allclose(found, p, rtol=0.15)


def test_the_ends_of_the_range():
    p = saddlepoint_tail(np.tile([1.0, 2, 3, 4, 9], (2, 1)), np.array([1, 9.0]))
    assert p[0] == pytest.approx(1) and 0 < p[1] < 1e-25
