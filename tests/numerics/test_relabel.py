from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modstat.data.runner import spans
from modstat.numerics.relabel import Flips, Relabellings, Rotations, Shuffles


def all_rows(relabellings, size=64):
    return np.concatenate([relabellings.rows(span) for span in spans(len(relabellings), size)])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=2, max_size=6))
def test_enumerates_each_distinct_relabelling_once(samples):
    codes, blocks = np.array(samples).T
    orders = map(list, permutations(range(len(codes))))
    distinct = {tuple(codes[order]) for order in orders if (blocks[order] == blocks).all()}
    assert Shuffles(codes, blocks).counts(np.full((1, len(codes)), True)) == len(distinct)
    rows = all_rows(Relabellings.at_most(len(distinct), Shuffles(codes, blocks), 0, True))
    assert sorted(map(tuple, codes[rows])) == sorted(distinct)


def test_enumerates_signs():
    rows = all_rows(Relabellings.at_most(1000, Flips(5), 0, True))
    assert len(rows) == len(np.unique(rows, axis=0)) == 32


def test_draws_are_uniform_within_blocks(rng):
    scheme = Shuffles(np.array([0, 0, 1, 1, 1, 2]), np.array([1, 0, 1, 0, 0, 1]))
    rows, counts = np.unique(
        scheme.codes[scheme.draw(rng.random((5000, 6)))], axis=0, return_counts=True
    )
    assert (rows == np.unique(scheme.codes[scheme.distinct()], axis=0)).all()
    assert stats.chisquare(counts).pvalue > 0.01


def test_every_reading_gives_the_same_rows_with_the_observed_first():
    codes = np.arange(3000) % 2
    for scheme in (Shuffles(codes, np.zeros(3000, int)), Flips(3000), Rotations(codes[None] / 2)):
        relabellings = Relabellings.at_most(100, scheme, None, True)
        assert (all_rows(relabellings, 7) == all_rows(relabellings)).all()
        assert (all_rows(relabellings)[0] == scheme.identity).all()
