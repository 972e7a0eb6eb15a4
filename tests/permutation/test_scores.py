"""Observed and permuted scores against SciPy and the formulas, one gene at a time."""

import numpy as np
import pytest
from scipy import stats

import modstat as ms


def cox(x, times, event):
    risk_sets = [x[times >= time] for time in times[event]]
    r = x[event].sum() - sum(at_risk.mean() for at_risk in risk_sets)
    return r, np.sqrt(sum(at_risk.var() for at_risk in risk_sets))


def within_observed(x, response, row):
    """Deal the observed values to the observed cells, in the order of the labels that they take."""
    keys = [response["groups"]]
    if "event" in response:
        keys = [response["event"], -response["groups"]]
    places = np.lexsort([*keys, response.get("blocks", np.zeros(len(x)))])
    dealt, moved = x[np.argsort(row)[places]], np.full(len(x), np.nan)
    moved[places[~np.isnan(x[places])]] = dealt[~np.isnan(dealt)]
    return moved


def plain_parts(x, response, row):
    """r and s of one gene under one row of `permutations`."""
    if "pairs" in response or not response:
        x = (x[6:] - x[:6] if response else x) * row
        return np.nanmean(x), stats.sem(x[~np.isnan(x)])
    seen = ~np.isnan(x)
    x, y = within_observed(x, response, row)[seen], response["groups"][seen]
    if "event" in response:
        return cox(x, y, response["event"][seen])
    if "kind" in response:
        fit = stats.linregress(y, x)
        return fit.slope, fit.stderr
    classes = [x[y == label] for label in np.unique(y)]
    sizes = np.array([len(part) for part in classes])
    if "score" in response:
        u = stats.mannwhitneyu(classes[1], classes[0]).statistic
        return u - sizes.prod() / 2, np.sqrt(sizes.prod() * (len(x) + 1) / 12)
    within = sum(len(part) * part.var() for part in classes)
    s = np.sqrt(np.sum(1 / sizes) * within / (len(x) - len(sizes)))
    if len(classes) == 2:
        return classes[1].mean() - classes[0].mean(), s
    return np.sqrt(len(x) / sizes.prod() * (len(x) * x.var() - within)), s


def some_permutations(response, rng):
    """The identity, then two others."""
    if "pairs" in response or not response:
        rows = rng.choice([-1, 1], (3, 6 if response else 12))
        rows[0] = 1
        return rows
    return np.array(
        [np.arange(12), *(rng.permutation(np.arange(12).reshape(6, 2)).ravel() for _ in "ab")]
    )


@pytest.mark.parametrize("gaps", [0, 2])
def test_scores_use_each_genes_observed_cells(values, response, rng, gaps):
    values = np.round(values[:25], 1)
    for gene in values[::2]:
        gene[rng.choice(12, gaps, replace=False)] = np.nan
    rows = some_permutations(response, rng)
    result = ms.sam(values, **response, permutations=rows, s0=0.2)
    r, s = np.array([[plain_parts(x, response, row) for x in values] for row in rows]).T
    scores = (r / (s + 0.2)).T
    np.testing.assert_allclose([result.numerator, result.sd], [r[:, 0], s[:, 0]], atol=1e-10)
    np.testing.assert_allclose(result.table["statistic"], scores[0], atol=1e-10)
    np.testing.assert_allclose(
        np.sort(result.table["expected"]), np.sort(scores).mean(axis=0), atol=1e-10
    )
    as_far = np.abs(scores.ravel()) >= np.abs(scores[0])[:, None] - 1e-11
    np.testing.assert_allclose(result.table["p_value"], as_far.mean(axis=1))


def test_an_infinite_permuted_score_counts_as_the_observed_one():
    identity, apart = [0, 1, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5]
    result = ms.sam([[1, 1, 2, 1, 2, 2]], list("aaabbb"), permutations=[identity, apart], s0=0)
    assert result.table["p_value"].item() == 1


def test_multiclass_gives_each_class_less_the_mean(values):
    values[0, 0] = np.nan
    table = ms.sam(values, np.repeat(["a", "b", "c"], 4), permutations=20).table
    means = np.nanmean(values.reshape(-1, 3, 4), axis=2) - np.nanmean(values, axis=1)[:, None]
    np.testing.assert_allclose(table[["contrast_a", "contrast_b", "contrast_c"]], means)
    assert "effect" not in table


def test_s0_as_a_value_a_percentile_or_by_default(values):
    result = ms.sam(values, s0="90%", permutations=20)
    assert result.s0 == pytest.approx(np.percentile(stats.sem(values, axis=1), 90))
    assert result.s0_percentile == 90
    assert ms.sam(values, permutations=20).s0 == pytest.approx(np.percentile(result.sd, 5))
    plain = ms.sam(values, s0=0, permutations=20).table["statistic"]
    np.testing.assert_allclose(plain, stats.ttest_1samp(values, 0, axis=1).statistic)


def test_s0_is_tuned_despite_tied_and_zero_standard_errors(rng):
    values = rng.integers(0, 2, (800, 6)).astype(float)
    result = ms.sam(values, list("aaabbb"), null="permutations")
    assert (result.sd == 0).any()
    assert np.nanmin(result.sd[result.sd > 0]) <= result.s0 <= np.nanmax(result.sd)
