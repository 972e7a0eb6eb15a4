import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from modstat.numerics.ranks import ascending_order, average_ranks, quantiles

# Some differ only in the bits that give way to the positions.
CLOSE = st.sampled_from([-np.inf, -2, -0.0, 0, 5e-324, 1, 1 + 2e-16, 1 + 5e-16, np.inf])


@given(st.lists(CLOSE, min_size=1))
def test_a_vector_in_order_with_its_ranks(listed):
    values = np.array(listed, dtype=np.float64)
    ascending, order = ascending_order(values)
    assert ascending.tolist() == sorted(listed) == values[order].tolist()
    assert sorted(order) == list(range(len(values)))
    assert average_ranks(values).tolist() == stats.rankdata(values).tolist()


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.floats(0, 1))
def test_quantiles_equal_numpys(listed, level):
    for levels in (level, np.array([0, level, 1])):
        assert_allclose(quantiles(np.array(listed), levels), np.quantile(listed, levels), atol=1e-8)


@given(st.lists(CLOSE | st.just(np.nan), min_size=1))
def test_gaps_go_last_and_keep_their_positions(listed):
    ascending, order = ascending_order(np.array(listed, dtype=np.float64))
    assert_array_equal(ascending, np.sort(listed))
    assert sorted(order) == list(range(len(listed)))
