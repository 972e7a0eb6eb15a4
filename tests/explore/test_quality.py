import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import modstat as ms
from modstat.explore.quality import Likeness, outliers, strays


def judged(values, groups):
    likeness, groups = Likeness.of(ms.Dataset(values)), np.array(groups)
    return [found.sample for found in outliers(likeness, groups)], strays(likeness, groups)


@given(st.integers(0, 1000), st.sampled_from([0, 0.3]))
def test_likeness_is_over_the_shared_genes(seed, gaps):
    rng = np.random.default_rng(seed)
    values = rng.normal(20, 2, (60, 1)) + rng.normal(size=(60, 5))
    frame = pd.DataFrame(values).mask(rng.random(values.shape) < gaps)
    likeness = Likeness.of(ms.Dataset(frame))
    assert_allclose(likeness.correlation, frame.corr(), rtol=1e-9)
    assert_allclose(likeness.distance[0, 1], (frame[0] - frame[1]).var(), rtol=1e-9)


@pytest.mark.parametrize("size", [3, 6])
def test_a_swap_is_found(rng, size):
    values = rng.normal(size=(2000, 2 * size))
    values[:300, size:] += 3
    groups = [1] + [0] * (size - 1) + [1] * (size - 1) + [0]
    assert judged(values, groups) == ([], [(0, 0), (2 * size - 1, 1)])


def test_pairs_noisy_groups_and_lone_samples_are_not_odd(rng):
    noise = rng.normal(size=(2000, 12))
    paired = noise + np.tile(rng.normal(0, 3, (2000, 6)), 2)
    assert judged(paired, [0] * 6 + [1] * 6) == ([], [])
    assert judged(noise * np.repeat([1, 3], [9, 3]), [0] * 9 + [1] * 3) == ([], [])
    noise[:, 0] += rng.normal(0, 3, 2000)
    assert judged(noise, [2] + [0] * 5 + [1] * 6) == ([], [])
    assert judged(noise, [0] * 6 + [1] * 6) == ([0], [])


def test_random_splits_of_a_cohort_seldom_have_a_stray(rng):
    whole = Likeness.of(ms.log_cpm(ms.datasets.geuvadis()[::4]))
    found = 0
    for _ in range(100):
        some = np.ix_(*[rng.permutation(85)[:12]] * 2)
        likeness = Likeness(whole.correlation[some], whole.distance[some], whole.n_genes)
        found += bool(strays(likeness, np.repeat([0, 1], 6)))
    assert found <= 5


def test_most_swaps_between_the_leukaemias_are_found(golub):
    likeness, codes = Likeness.of(golub), (golub.samples["group"] == "AML").to_numpy(int)
    found = 0
    for pair in zip(np.flatnonzero(codes == 0)[:11], np.flatnonzero(codes), strict=True):
        swapped = codes.copy()
        swapped[list(pair)] = 1, 0
        named = {stray.sample for stray in strays(likeness, swapped)}
        assert named <= set(pair)
        found += bool(named)
    assert found >= 8
