"""Observed and permuted scores against SciPy and the formulas, one gene at a time."""

import numpy as np
import pytest
from scipy import stats

import modstat as ms


def cox(x, times, event):
    risk_sets = [x[times >= time] for time in times[event]]
    r = x[event].sum() - sum(at_risk.mean() for at_risk in risk_sets)
    return r, np.sqrt(sum(at_risk.var() for at_risk in risk_sets))


def plain_parts(x, response, row):
    """r and s of one gene under one row of `permutations`."""
    if "pairs" in response or not response:
        x = (x[6:] - x[:6] if response else x) * row
        return np.nanmean(x), stats.sem(x[~np.isnan(x)])
    seen = ~np.isnan(x)
    x, y = x[seen], response["groups"][row][seen]
    if "event" in response:
        return cox(x, y, response["event"][row][seen])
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
    result = ms.sam(values, **response, permutations=rows, s0=0.2, estimator="tusher")
    r, s = np.array([[plain_parts(x, response, row) for x in values] for row in rows]).T
    scores = (r / (s + 0.2)).T
    np.testing.assert_allclose([result.numerator, result.sd], [r[:, 0], s[:, 0]], atol=1e-10)
    np.testing.assert_allclose(result.table["statistic"], scores[0], atol=1e-10)
    np.testing.assert_allclose(
        np.sort(result.table["expected"]), np.sort(scores).mean(axis=0), atol=1e-10
    )
    as_far = np.abs(scores.ravel()) >= np.abs(scores[0])[:, None] - 1e-11
    np.testing.assert_allclose(result.table["p_value"], as_far.mean(axis=1))


def unit_scales(x, response, row):
    """The factors that the observed cells' labels give r and s, up to a constant."""
    if "pairs" in response or not response:
        return 1, 1
    seen = ~np.isnan(x)
    y = response["groups"][row][seen]
    sizes = np.unique(y, return_counts=True)[1]
    if "event" in response:
        variance = sum(1 - 1 / np.sum(y >= time) for time in y[response["event"][row][seen]])
    elif "kind" in response:
        variance = 1 / y.var()
    else:
        variance = sizes.prod() if "score" in response else np.sum(1 / sizes)
    is_multiclass = y.dtype.kind == "U" and len(sizes) > 2
    return np.sqrt([1 / sizes.prod() if is_multiclass else variance, variance])


def test_by_default_a_relabelled_gene_keeps_its_true_precision(values, response, rng):
    values = values[:25]
    for gene in values[::2]:
        gene[rng.choice(12, 2, replace=False)] = np.nan
    rows = some_permutations(response, rng)
    parts, scales = (
        np.array([[part(x, response, row) for x in values] for row in rows])
        for part in (plain_parts, unit_scales)
    )
    r, s = np.moveaxis(parts * scales[0] / scales, -1, 0)
    table = ms.sam(values, **response, permutations=rows, s0=0.2).table
    expected = np.sort(r / (s + 0.2)).mean(axis=0)
    np.testing.assert_allclose(np.sort(table["expected"]), expected, atol=1e-10)


def test_an_undefined_permuted_score_takes_the_next_defined_one():
    values = [[1.0, 2.0, np.nan, 7.0, np.nan, np.nan]]
    identity, one_sided, other = [0, 1, 2, 3, 4, 5], [0, 1, 3, 2, 4, 5], [3, 1, 2, 0, 4, 5]

    def expected(*rows):
        result = ms.sam(values, list("aaabbb"), permutations=[identity, *rows], s0=0.5)
        return result.table["expected"].item()

    assert expected(one_sided, other) == pytest.approx(expected(other, other))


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
    result = ms.sam(values, list("aaabbb"))
    assert (result.sd == 0).any()
    assert np.nanmin(result.sd[result.sd > 0]) <= result.s0 <= np.nanmax(result.sd)
