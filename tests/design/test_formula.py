"""The design's columns against formulaic's and R's, and the limits on their number."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modstat as ms
from modstat.design.basis import Basis
from modstat.design.design import build_design

RNG = np.random.default_rng(0)
SHEET = pd.DataFrame(
    {
        "a": RNG.choice(["x", "y", "z"], 40),
        "b": RNG.choice(["p", "q"], 40),
        "n": RNG.choice([1, 2, 5], 40),
        "t": RNG.uniform(1, 9, 40),
        "u": RNG.uniform(1, 4, 40),
    }
)
LEAVES = ["a", "b", "C(n)", "t", "np.log(u)", "poly(u, 2)", "C(t > 5)", "C(b, contr.sum)"]
TERMS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.tuples(inner, st.sampled_from("++*:/"), inner).map(
        lambda parts: "({} {} {})".format(*parts)
    ),
    max_leaves=5,
)


def design(formula, sheet=SHEET):
    return build_design(ms.Dataset(np.zeros((1, len(sheet))), sheet), formula)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(["{}", "0 + {}", "{} - 1", "({} + t + I(u))**2", "{} + u - a"]), TERMS)
def test_columns_are_formulaic_s(pattern, terms):
    text = "~ " + pattern.format(terms)
    ours, expected = design(text), formulaic.model_matrix(text, SHEET)
    pd.testing.assert_frame_equal(ours.to_frame(), pd.DataFrame(expected).astype(float))
    np.testing.assert_allclose(ours.rows(SHEET[::-3])[0], ours.matrix[::-3], atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    ["ns({}, 3) + ns({}, 3)", "scale({}) + scale({})", "I(center({}) * center({}))"],
)
def test_names_that_differ_only_in_a_symbol_share_nothing(formula):
    odd = SHEET.rename(columns={"t": "CD4+", "u": "CD4-"})
    ours, expected = design(formula.format("`CD4+`", "`CD4-`"), odd), design(formula.format(*"tu"))
    np.testing.assert_array_equal(ours.matrix, expected.matrix)
    np.testing.assert_allclose(ours.rows(odd[:3])[0], expected.matrix[:3])


def test_true_counts_as_one():
    sheet = SHEET.assign(flag=SHEET["b"] == "p", log=SHEET["u"])
    high, far, flag = (x.astype(int) for x in (sheet["t"] > 5, sheet["u"] > 2, sheet["flag"]))
    for formula, expected in {
        "I((t>5) + (u>2))": high + far,
        "I((t>5) - (u>2))": high - far,
        "I(-(t>5))": -high,
        "I((t>5) | (u>2))": high | far,
        "I(flag + (u>2))": flag + far,
        "log(log)": np.log(sheet["u"]),
    }.items():
        np.testing.assert_array_equal(design(formula, sheet).matrix[:, 1], expected)


@pytest.mark.parametrize(
    "formula", ["factor(b, c('q','p'))", "factor(b, levels=c('none', 'q', 'p'))", "C(b, ['q','p'])"]
)
def test_levels_in_second_place(formula):
    built = design(formula)
    assert built.formula.factors["b"].levels == ("q", "p")
    np.testing.assert_array_equal(built.matrix[:, 1], SHEET["b"] == "p")


def test_a_curve_far_from_zero_is_kept_or_refused(rng):
    near = SHEET.assign(t=np.arange(40))
    far, values = near.assign(t=near["t"] + 20_240_101), rng.normal(size=(5, 40))
    powers = np.vander(far["t"].astype(float), 3)
    for lost in ("~ b + t + I(t^2)", "~ b + poly(t, 3, raw=TRUE)", "~ b * (t + I(t^2))", powers):
        with pytest.raises(ms.ModstatError, match="lost to rounding"):
            ms.lm(values, lost, far)
    expected = ms.lm(values, "~ b + t + I(t^2)", near).compare("b").table
    for remedy in ("~ b + poly(t, 2)", "~ b + center(t) + I(center(t)^2)"):
        pd.testing.assert_frame_equal(ms.lm(values, remedy, far).compare("b").table, expected)
    assert design("~ t + twice", far.assign(twice=2 * far["t"])).basis.rank == 2


def test_a_masked_cell_is_missing(rng):
    matrix, values = np.ma.array(design("~ t").matrix), rng.normal(size=(5, 40))
    matrix[3, 1] = np.ma.masked
    for given_as in (matrix, list(matrix)):
        with pytest.raises(ms.ModstatError, match="samples 3 have no value"):
            ms.lm(values, given_as)
    fit = ms.lm(values, matrix, missing_samples="drop")
    assert len(fit.design.samples) == 39
    for ask in (fit.contrast, fit.predict):
        with pytest.raises(ms.ModstatError, match="finite"):
            ask(matrix[3])


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units(unit):
    with pytest.raises(ms.ModstatError, match=r"'t'.*Change their unit"):
        design("~ t", SHEET.assign(t=SHEET["t"] * unit))


@pytest.mark.parametrize("model", [ms.lm, ms.voom, ms.glm])
def test_summaries_name_the_slopes(rng, model):
    sheet = SHEET.assign(lot=SHEET["n"].map({1: 101, 2: 205, 5: 317}))
    values = rng.normal(size=(200, 40)) if model is ms.lm else rng.poisson(50, (200, 40))
    fit = model(values, "~ b + lot + log(t) + C(n > 1)", samples=sheet)
    for shown in (fit, fit.compare("b")):
        assert "slopes, not as labels: 'lot', 't'\n" in repr(shown) + "\n"
    assert "slopes" not in repr(model(values, "~ b + C(lot)", samples=sheet))


@pytest.mark.parametrize("operator", "*:")
def test_crossed_sums_are_refused(operator):
    sheet = pd.DataFrame(RNG.normal(size=(10, 28))).add_prefix("x")
    with pytest.raises(ms.ModstatError, match="limit of 5,000"):
        design(operator.join(f"(x{i} + x{i + 14})" for i in range(14)), sheet)


def test_sample_ids_as_a_term():
    with pytest.raises(ms.ModstatError, match="level of 'id' to itself"):
        ms.lm(np.zeros((1, 1000)), "~ id", pd.DataFrame({"id": [f"s{i}" for i in range(1000)]}))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(0, 4), st.booleans())
def test_a_basis_around_many_levels_is_the_pseudoinverse(seed, n_more, confounded):
    rng = np.random.default_rng(seed)
    levels = np.eye(12)[np.arange(36) % 12]
    more = [rng.normal(5, 1, (36, n_more)), np.ones((36, int(confounded)))]
    matrix = rng.permutation(np.hstack([levels, *more]), axis=1)
    basis, lengths = Basis.of(matrix), np.linalg.norm(matrix, axis=0)
    assert basis.rank == 12 + n_more
    np.testing.assert_allclose(basis.q.T @ basis.q, np.eye(basis.rank), atol=1e-13)
    expected = np.linalg.pinv(matrix / lengths, 1e-10) / lengths[:, None]
    np.testing.assert_allclose(basis.to_coefficients @ basis.q.T, expected, atol=1e-10)
