"""Rotations, covariates and family-wise p-values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modstat as ms
from tests import reference
from tests.permutation.test_scores import within_observed

SHEET = pd.DataFrame(
    {
        "group": list("aaaaaabbbbbb"),
        "kind": list("xxxxyyyyzzzz"),
        "pair": np.arange(12) % 6,
        "batch": list("ppqppqpqqpqq"),
        "dose": np.sqrt(np.arange(12)),
        "age": [31, 45, 38, 52, 40, 33, 58, 47, 66, 51, 70, 44],
    }
)
FORMULA = "~ age + batch"
COVARIATES = np.c_[np.ones(12), SHEET["age"], SHEET["batch"] == "q"]


@pytest.mark.parametrize(
    ("sizes", "null"),
    [
        ((2, 2), "rotations"),
        ((3, 3), "rotations"),
        ((2, 2, 2), "rotations"),
        ((5,), "rotations"),
        ((4, 4), "permutations"),
        ((3, 3, 3), "permutations"),
        ((6,), "permutations"),
    ],
)
def test_small_designs_are_rotated_and_say_so(sizes, null, rng):
    groups = np.repeat(range(len(sizes)), sizes) if sizes[1:] else None
    values = rng.standard_normal((600, sum(sizes)))
    values[:60] += 12 * (1 if groups is None else groups)
    result = ms.sam(values, groups)
    assert result.null == null
    assert ("roughly normal" in repr(result)) == (null == "rotations")
    if null == "rotations":
        assert result.s0_percentile == 50
        assert result.is_called()[:60].mean() > 0.9
    assert ms.sam(values, groups, estimator="tusher").null == "permutations"


def test_gaps_can_make_a_design_small(rng):
    values, groups = rng.standard_normal((100, 8)), np.arange(8) // 4
    values[:40, [0, 7]] = np.nan
    assert ms.sam(values, groups).null == "permutations"
    values[:60, [0, 7]] = np.nan
    assert ms.sam(values, groups).null == "rotations"


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("arguments", "n_tested", "df"),
    [
        ({}, 1, 11),
        ({"groups": "group"}, 1, 10),
        ({"groups": "group", "pairs": "pair"}, 1, 5),
        ({"groups": "group", "blocks": "batch"}, 1, 9),
        ({"groups": "dose", "kind": "quantitative", "adjust_for": FORMULA}, 1, 8),
        ({"groups": "kind", "adjust_for": "~ age"}, 2, 8),
    ],
)
def test_rotations_give_the_p_value_of_t_or_f(arguments, n_tested, df, gaps, rng):
    """Whatever the values: so they are exact for normal ones."""
    gene = rng.exponential(size=12) + SHEET["dose"] / 2 - 1.7
    if gaps:
        gene[[1, 7]], df = np.nan, df - (1 if "pairs" in arguments else 2)
    result = ms.sam([gene], **arguments, samples=SHEET, null="rotations", s0=0, permutations=20_000)
    f = result.table["statistic"].item() ** 2
    if n_tested > 1:
        sizes = gene.groupby(SHEET["kind"]).count()
        f *= sizes.prod() / sizes.sum() * (1 / sizes).sum() / n_tested
    p = stats.f.sf(f, n_tested, df)
    assert result.table["p_value"].item() == pytest.approx(p, abs=4 * np.sqrt(p / 20_000) + 1e-4)


def test_rotations_keep_the_correlation_between_genes(rng):
    values = np.outer(rng.uniform(1, 2, 50), rng.standard_normal(6) + np.arange(6) // 3)
    result = ms.sam(values, list("aaabbb"), s0=0, null="rotations")
    np.testing.assert_allclose(result.family_wise(), result.table["p_value"])


def test_genes_that_are_on_or_off_at_random_do_not_mislead_rotations(rng):
    values = rng.standard_normal((2000, 6))
    values[:600] += 20 * (rng.random((600, 6)) < 0.5)
    assert len(ms.sam(values, list("aaabbb"), null="rotations").call()) > 5
    result = ms.sam(values, list("aaabbb"))
    assert result.table["adj_p_value"].min() > 0.2
    assert result.local_fdr().min() > 0.05


def freedman_lane(x, response, row, tested):
    """Fit the covariates, move their residuals, add the fit back, and test.

    r and s are scaled so that the covariates leave the same sum of squares as at first.
    """
    seen = ~np.isnan(x)
    fitted = COVARIATES @ np.linalg.lstsq(COVARIATES[seen], x[seen])[0]
    moved, design = fitted + within_observed(x - fitted, response, row), np.c_[COVARIATES, tested]
    beta, squares = np.linalg.lstsq(design[seen], moved[seen])[:2]
    variance = np.linalg.inv(design[seen].T @ design[seen])[-1, -1] * squares[0] / (seen.sum() - 4)
    before, after = (np.linalg.lstsq(COVARIATES[seen], y[seen])[1][0] for y in (x, moved))
    return np.array([beta[-1], np.sqrt(variance)]) * np.sqrt(before / after)


@pytest.mark.parametrize("blocks", [None, "batch"])
@pytest.mark.parametrize("column", ["group", "dose"])
def test_covariates_follow_freedman_and_lane(values, column, blocks, rng):
    values = values[:20] + SHEET["age"].to_numpy() / 5
    values[range(10), range(10)] = np.nan
    tested = SHEET["dose"] if column == "dose" else SHEET["group"] == "b"
    rows = [
        np.arange(12),
        [1, 0, 5, 4, 3, 2, 9, 8, 10, 6, 11, 7],
        [9, 6, 11, 0, 1, 10, 3, 2, 5, 4, 7, 8],
    ]
    options = {"kind": "quantitative"} if column == "dose" else {}
    options |= {"samples": SHEET, "blocks": blocks, "adjust_for": FORMULA, "s0": 0.2}
    result = ms.sam(values, column, permutations=rows, **options)
    # Any order of the cells is as good as another. SAM's is by the rows of its design.
    basis = ms.lm(values, FORMULA, samples=SHEET).design.basis.q
    order = np.unique(np.c_[tested, basis], axis=0, return_inverse=True)[1]
    response = {"groups": order} | ({"blocks": SHEET["batch"] == "q"} if blocks else {})
    r, s = np.array([[freedman_lane(x, response, row, tested) for x in values] for row in rows]).T
    np.testing.assert_allclose(result.table[["effect", "se"]].T, [r[:, 0], s[:, 0]])
    expected = np.sort((r / (s + 0.2)).T).mean(axis=0)
    np.testing.assert_allclose(np.sort(result.table["expected"]), expected)
    assert "Adjusted for age + batch" in repr(result)


RESPONSES = [
    {},
    {"groups": "group"},
    {"groups": "group", "pairs": "pair"},
    {"groups": "kind"},
    {"groups": "dose", "event": np.arange(12) % 4 > 0},
]


@given(st.integers(0, 1000), st.sampled_from(RESPONSES))
def test_what_the_covariates_explain_changes_nothing(seed, arguments):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((30, 12)) < 0.05, np.nan, rng.standard_normal((30, 12)))
    explained = rng.standard_normal((30, 2)) @ (COVARIATES - COVARIATES.mean(axis=0)).T[1:]
    plain, moved = (
        ms.sam(x, **arguments, samples=SHEET, adjust_for=FORMULA, permutations=40).table
        for x in (values, values + explained)
    )
    pd.testing.assert_frame_equal(plain.drop(columns="mean"), moved.drop(columns="mean"), atol=1e-7)


def test_pairs_and_classes_have_the_adjusted_effects_of_a_linear_model(values):
    values[0, 3] = np.nan
    options = {"samples": SHEET, "adjust_for": "~ age", "permutations": 20}
    paired = ms.sam(values, "group", pairs="pair", **options).t_test().table
    fit = ms.lm(values, "~ group + C(pair) + age", samples=SHEET, moderate=False)
    columns = ["effect", "se", "p_value"]
    np.testing.assert_allclose(paired[columns], fit.compare("group", method="limma").table[columns])
    classes = ms.sam(values, "kind", **options).table
    effect = ms.lm(values, "~ kind + age", samples=SHEET).compare("kind", "z", "x", method="limma")
    np.testing.assert_allclose(
        classes["contrast_z"] - classes["contrast_x"], effect.table["effect"]
    )


def test_a_covariate_that_follows_the_groups_makes_no_false_calls(rng):
    values = rng.standard_normal((2000, 12)) + np.outer(rng.normal(0, 0.5, 2000), SHEET["age"])
    values[:200] += 8 * (SHEET["group"] == "b").to_numpy()
    called = ms.sam(values, "group", samples=SHEET, adjust_for="~ age").is_called()
    assert called[:200].mean() > 0.9
    assert called[200:].sum() < 0.08 * called.sum()


def test_samples_without_a_covariate_are_an_error_or_dropped(values):
    sheet = SHEET.assign(age=SHEET["age"].mask(SHEET.index == 2))
    for pairs, dropped in ((None, [2]), ("pair", [2, 8])):
        options = {"groups": "group", "pairs": pairs, "adjust_for": "~ age"}
        with pytest.raises(ms.ModstatError, match="missing_samples"):
            ms.sam(values, samples=sheet, **options)
        rest = ms.Dataset(values, sheet)[:, ~sheet.index.isin(dropped)]
        ours = ms.sam(values, samples=sheet, missing_samples="drop", **options)
        pd.testing.assert_frame_equal(ours.table, ms.sam(rest, **options).table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"adjust_for": "~ age + group"}, "confounded"),
        ({"adjust_for": "~ C(age)"}, "no residual|own level|each sample"),
        ({"adjust_for": "~ age + (1 | batch)"}, "blocks="),
        ({"adjust_for": "~ weight"}, "'weight'"),
        ({"adjust_for": COVARIATES}, "takes a formula"),
        ({"adjust_for": "~ age", "score": "wilcoxon"}, "blocks="),
    ],
)
def test_bad_covariates(values, arguments, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.sam(values, "group", samples=SHEET, **arguments)


@pytest.mark.parametrize(
    ("case", "arguments"),
    [
        ("two_class", {"groups": np.arange(12) % 2}),
        ("wilcoxon", {"groups": np.arange(12) % 2, "score": "wilcoxon"}),
        ("paired", {"groups": np.arange(12) % 2, "pairs": np.arange(12) // 2}),
        ("multiclass", {"groups": np.arange(9) // 3}),
    ],
)
def test_family_wise_equals_multtest(case, arguments):
    values = reference.table("sam/max_t/expression").to_numpy()[:, : len(arguments["groups"])]
    values = np.vstack([values, np.zeros(values.shape[1])])
    ours = ms.sam(values, **arguments, s0=0, permutations=2000).family_wise()
    np.testing.assert_allclose(ours, [*reference.table("sam/max_t/adjusted")[case], np.nan])
