"""SAMseq."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import modstat as ms
from modstat.kernels.sam import resample
from tests import reference

CASES = {
    "two_class": {"groups": "group"},
    "paired": {"groups": "group", "pairs": "pair"},
    "multiclass": {"groups": "class"},
    "quantitative": {"groups": "dose", "kind": "quantitative"},
    "survival": {"groups": "dose", "event": "event"},
}


@pytest.fixture(scope="module")
def counts():
    return ms.Dataset(reference.table("sam/counts/counts"), reference.table("sam/counts/samples"))


def run(counts, **options):
    return ms.sam(counts, **{"score": "counts", "permutations": 100} | options)


@pytest.mark.parametrize("estimator", ["samr", "calibrated"])
@pytest.mark.parametrize("case", CASES)
def test_scores_are_samrs_up_to_the_resampling(counts, case, estimator):
    theirs = reference.table("sam/counts/scores")[case]
    ours = run(counts, **CASES[case], estimator=estimator).table["statistic"]
    assert (
        np.sqrt(np.square(ours - theirs).mean())
        < (0.12 if case == "survival" else 0.1) * theirs.std()
    )


def test_without_resampling_the_scores_are_scipys(rng):
    """Samples that hold the same counts in other genes have one depth."""
    values = np.array([np.roll(np.arange(12) ** 2, g) for g in range(12)])
    values = np.vstack([np.full((200, 12), 50), values, values[:, rng.permutation(12)]])
    groups, dose, moving = np.arange(12) % 3, rng.random(12), values[200:]

    def scores(**arguments):
        return run(values, **arguments).table["statistic"][200:]

    u = stats.mannwhitneyu(moving[:, groups == 0], moving[:, groups > 0], axis=1).statistic
    np.testing.assert_allclose(scores(groups=groups == 0), u - 16, atol=1e-9)
    h = stats.kruskal(*(moving[:, groups == k] for k in range(3)), axis=1).statistic
    np.testing.assert_allclose(scores(groups=groups), h, atol=1e-9)
    rho = [stats.spearmanr(gene, dose).statistic for gene in moving]
    np.testing.assert_allclose(scores(groups=dose, kind="quantitative"), rho, atol=1e-9)


def test_resampled_counts_are_binomial_or_poisson_quantiles():
    levels = np.tile((np.arange(20) + 0.37) / 20, (6, 1))
    counts = np.repeat([0.0, 1, 2, 7, 30, 90, 400, 1e6], 6).reshape(-1, 6)
    shares, trials = np.array([0.01, 0.3, 0.98, 1, 0.6, 3]), np.array([1, 1, 1, 1, 1e9, 1e9])
    drawn, order = np.empty((8, 20, 6)), np.tile(np.arange(20), (6, 1))
    resample(
        counts, trials, shares / trials, np.array([levels, special.ndtri(levels)]), order, drawn
    )
    thinned = stats.binom.ppf(levels.T[:, :4], counts[:, None, :4], shares[:4])
    exact = np.dstack([thinned, stats.poisson.ppf(levels.T[:, 4:], (counts * shares)[:, None, 4:])])
    assert np.abs(drawn - exact).max() <= 1
    assert np.mean(drawn == exact) > 0.99


def test_twice_the_depth_in_one_group_shifts_no_score(rng):
    groups = np.repeat([0, 1], 30)
    means = np.outer(np.exp(rng.uniform(-1.5, 5, 3000)), 1 + groups)
    table = run(rng.negative_binomial(5, 5 / (5 + means)), groups=groups).table
    assert np.mean(table["p_value"] < 0.05) < 0.065
    low = table["statistic"][means[:, 0] < 2]
    assert abs(low.mean()) < 0.15 * low.std()


def test_seeded_and_whatever_the_order_of_the_genes(counts, rng):
    table, order = run(counts, groups="group").table, rng.permutation(300)
    shuffled = run(counts.to_frame().iloc[order], groups="group", samples=counts.samples)
    # Equal scores take their expected ones in the order of the table.
    same = table.columns.drop("expected")
    pd.testing.assert_frame_equal(shuffled.table[same], table[same].iloc[order])
    assert not run(counts, groups="group", seed=1).table["statistic"].equals(table["statistic"])


def test_effects_are_log_fold_changes_and_can_be_a_condition(counts):
    result = run(counts, groups="group", min_fold_change=3)
    planted = np.log2(3) * np.tile([1, -1], 15)
    is_deep = (result.table["mean"] > result.table["mean"].median()).to_numpy()[:30]
    assert np.abs(result.table["effect"][:30] - planted)[is_deep].mean() < 0.3
    assert len(result.call()) >= 5
    assert result.call()["effect"].abs().min() >= np.log2(3)


def test_zeros_gaps_fractions_and_a_failed_library(counts):
    frame = counts.to_frame() * 1.01
    frame.iloc[40], frame.iloc[41, ::2], frame.iloc[:30, 3] = 0, np.nan, np.nan
    frame.iloc[:, 0] //= 50
    result = run(frame, groups="group", samples=counts.samples)
    assert result.table["status"].iloc[[40, 41]].tolist() == ["constant", "absent in 1"]
    assert result.is_called().iloc[:30].sum() > 4 * result.is_called().iloc[30:].sum()


@pytest.mark.parametrize("pairs", [None, np.arange(24) // 2])
def test_changed_genes_with_gaps_are_still_called(rng, pairs):
    groups, means = np.arange(24) % 2, np.full((600, 24), 100.0)
    means[:30] *= 1 + 3 * groups
    values = rng.negative_binomial(20, 20 / (20 + means)).astype(float)
    values[:100, :8] = np.nan
    called = run(values, groups=groups, pairs=pairs, permutations=300).is_called()
    assert called[:30].sum() >= 25
    assert called[30:].sum() <= 4


def test_counts_and_logs_each_point_to_their_score(counts):
    with pytest.raises(ms.ModstatError, match='score="counts"'):
        ms.sam(counts, "group")
    with pytest.raises(ms.ModstatError, match="logged"):
        run(ms.log_cpm(counts), groups="group")
