"""The counts of false calls against brute force, and the FDR that they realise."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms
from benchmarks.simulations.sam import DESIGNS, row
from modstat.permutation import engine, null

GROUPS = np.repeat([0, 1], [4, 5])
TIE = 1e-9


def two_class_scores(values, is_level, s0):
    level, reference = values[:, is_level], values[:, ~is_level]
    r = level.mean(axis=1) - reference.mean(axis=1)
    within = 5 * level.var(axis=1) + 4 * reference.var(axis=1)
    return r, r / (np.sqrt(within / 7 * (1 / 4 + 1 / 5)) + s0)


class BruteForce:
    """Every labelling of 4 v 5, with the whole matrix of permuted scores."""

    def __init__(self, values, s0, fold):
        masks = [np.isin(np.arange(9), chosen) for chosen in combinations(range(9), 5)]
        r, self.permuted = np.swapaxes([two_class_scores(values, m, s0) for m in masks], 0, 1)
        self.scores, self.order = self.permuted[-1], np.argsort(self.permuted[-1])
        self.expected = np.sort(self.permuted).mean(axis=0)
        self.is_large = np.abs(r) >= np.log2(fold or 1) - TIE

    def side(self, delta, sign, count_empty):
        """The genes called, and the mean number of false calls."""
        order, expected = self.order[::sign], sign * self.expected[::sign]
        scores = sign * self.scores
        beyond = (expected > TIE) & (scores[order] - expected >= delta - TIE)
        cut = scores[order][beyond][0] if beyond.any() else expected[-1] + delta
        called = (scores >= cut - TIE) & self.is_large[-1] & beyond.any()
        if called.any():
            cut = scores[called].min()
        elif not count_empty:
            return called, 0
        return called, ((sign * self.permuted >= cut - TIE) & self.is_large).sum(axis=1).mean()


def small_case(seed, decimals=10):
    values = np.random.default_rng(seed).standard_normal((60, 9))
    values[:8] += 2.5 * GROUPS * (seed % 3 - 1)
    return np.round(values, decimals)


@pytest.mark.parametrize("fold", [None, 2.5])
@pytest.mark.parametrize("estimator", ["tusher", "calibrated"])
@pytest.mark.parametrize(("seed", "decimals"), [(0, 10), (1, 10), (2, 10), (5, 0)])
def test_matches_a_brute_force_count(estimator, fold, seed, decimals):
    values = small_case(seed, decimals)
    result = ms.sam(values, GROUPS, s0=0.3, estimator=estimator, min_fold_change=fold)
    brute, is_calibrated = BruteForce(values, 0.3, fold), estimator == "calibrated"
    q_values = np.ones(len(values))
    for line in result.delta_table("exact").itertuples():
        (down, low), (up, high) = (brute.side(line.delta, s, is_calibrated) for s in (-1, 1))
        called, false = up | down, (low + high) * (result.pi0 if is_calibrated else 1)
        assert (result.is_called(line.delta) == called).all()
        assert (line.called, line.falsely_called) == (called.sum(), pytest.approx(false))
        q_values[called] = np.minimum(q_values[called], false / called.sum())
    assert result.n_permutations == 126
    assert q_values.min() < 1
    np.testing.assert_allclose(result.table["adj_p_value"], q_values)


@given(st.integers(0, 1000), st.floats(0, 2))
def test_any_delta_calls_what_the_rule_says(seed, delta):
    values = small_case(seed)
    result, brute = (
        ms.sam(values, GROUPS, s0=0.3, estimator="tusher"),
        BruteForce(values, 0.3, None),
    )
    (down, low), (up, high) = (brute.side(delta, sign, False) for sign in (-1, 1))
    assert set(result.call(delta).index) == set(np.flatnonzero(up | down))
    line = result.delta_table([delta]).iloc[0]
    assert (line["called"], line["falsely_called"]) == (
        (up | down).sum(),
        pytest.approx(low + high),
    )


@pytest.mark.parametrize("seed", range(40))
def test_samr_pi0_interpolates_the_pooled_quartiles(seed):
    """With two relabellings, a score often lies between the two values around a quartile."""
    values, rng = small_case(seed), np.random.default_rng(seed)
    rows = [rng.permutation(9) for _ in range(2)]
    result = ms.sam(values, GROUPS, s0=0.3, estimator="samr", permutations=rows)
    pooled = [two_class_scores(values, GROUPS[row] == 1, 0.3)[1] for row in rows]
    low, high = np.quantile(pooled, [0.25, 0.75])
    assert result.pi0 == pytest.approx(2 * result.table["statistic"].between(low, high).mean())


def test_pi0_is_the_central_share_when_many_genes_change(rng):
    values = rng.standard_normal((1000, 9))
    values[:400] += np.outer(rng.choice([-3, 3], 400), GROUPS)
    brute = BruteForce(values, 0.3, None)
    low, high = np.quantile(brute.permuted, [0.25, 0.75])
    central = 2 * np.mean((brute.scores > low) & (brute.scores < high))
    assert ms.sam(values, GROUPS, s0=0.3).pi0 == pytest.approx(central)
    assert central < 0.8


def test_pi0_allows_for_tied_rank_scores(rng):
    values = rng.standard_normal((20_000, 9))
    values[:8000] += np.outer(rng.choice([-5, 5], 8000), GROUPS)
    assert ms.sam(values, GROUPS, score="wilcoxon").pi0 == pytest.approx(0.6, abs=0.02)


def test_more_than_half_the_genes_can_be_called_on_one_side(rng):
    for n_genes in (1, 2, 20):
        for sign in (-1, 1):
            assert len(ms.sam(rng.normal(5 * sign, 1, (n_genes, 12))).call()) == n_genes


def test_calibrated_counts_the_true_labelling_even_if_it_is_not_listed(values, rng):
    result = ms.sam(values + 9, permutations=rng.choice([-1, 1], (19, 12)))
    assert result.n_permutations == 20
    assert result.table["adj_p_value"].min() > 0


def test_batch_sizes_and_a_full_tail_change_nothing(values, response, rng, monkeypatch):
    values[rng.random(values.shape) < 0.4] = np.nan
    values[:16] = np.abs(values[:16])

    def tables():
        return [ms.sam(part, **response, permutations=150).table for part in (values, values[16:])]

    before = tables()
    monkeypatch.setattr(engine, "MAX_BATCH", 32)
    monkeypatch.setattr(engine, "default_block_rows", lambda width: 7)
    monkeypatch.setattr(null, "MAX_TAIL", 1)
    for ours, theirs in zip(tables(), before, strict=True):
        np.testing.assert_allclose(ours["adj_p_value"], theirs["adj_p_value"])


@pytest.mark.parametrize("name", DESIGNS)
def test_realised_fdr(name):
    """The bounds are 5% plus three Monte Carlo errors; samr's rule gives about 50% on noise."""
    quick = {"n_genes": 200, "permutations": 100}
    on_noise = [
        row(name, noise, 0, 100, **quick).fdr for noise in ("all correlated", "20% missing")
    ]
    assert np.mean(on_noise) <= 0.096
    changed = row(name, "independent", 0.1, 40, **quick)
    assert changed.fdr <= 0.075
    # Shifts of 1 to 3 SD are mostly beyond the reach of three samples a group.
    assert changed.power > (0 if "rotated" in name else 0.1 if "adjusted" in name else 0.3)


@pytest.mark.parametrize(
    "arguments",
    [
        {"groups": np.arange(24) // 12},
        {"groups": np.arange(24) // 12, "score": "wilcoxon"},
        {"groups": np.arange(24) // 8},
        {"groups": np.arange(24), "kind": "quantitative"},
        {"groups": np.arange(24), "event": np.arange(24) < 8},
    ],
)
def test_gaps_that_follow_the_response_make_no_false_calls(arguments, rng):
    values = np.exp(rng.standard_normal((20_000, 24)))
    values[:, 12:][rng.random((20_000, 12)) < 0.7] = np.nan
    result = ms.sam(values, **arguments, permutations=100)
    p_values, scores = result.table["p_value"].dropna(), result.table["statistic"].dropna()
    assert 0.014 < (p_values < 0.02).mean() < 0.023
    for share in (0.005, 0.995):
        expected = result.table["expected"].quantile(share)
        assert scores.quantile(share) == pytest.approx(expected, rel=0.1)
