"""Formulas and matrices as people write them."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import modstat as ms
from modstat.design.design import build_design

IDS = [f"s{i}" for i in range(12)]
SHEET = pd.DataFrame(
    {
        "group": ["a", "b", "c"] * 4,
        "mol.biol": ["BCR/ABL", "None"] * 6,
        "disease state": ["24h"] * 6 + ["48h"] * 6,
        "class": [True, True, False] * 4,
        "batch": np.repeat([1, 2, 3, 4], 3),
        "t": [0.5, 1, 2, 3, 5, 8, 13, 21, 22, 23, 30, 31],
    },
    IDS,
)
VALUES = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 12)), columns=IDS)


def design(formula, **columns):
    return build_design(ms.Dataset(VALUES, SHEET.assign(**columns)), formula)


def projector(built):
    return built.basis.q @ built.basis.q.T


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("~ factor(batch)", "~ C(batch)"),
        ("~ as.factor(batch)", "~ C(batch)"),
        ("~ t + I(t^2)", "~ poly(t, 2)"),
        ("~ poly(t, 2, raw=TRUE)", "~ poly(t, 2)"),
        ("~ splines::ns(t, df = 3)", "~ 0 + cr(t, df=4)"),
        ("~ ns(log(t), 2)", "~ 0 + cr(np.log(t), df=3)"),
        ("~ I(log(t)^2) + I((t - 1)^2)", "~ I(log(t) * log(t)) + {(t - 1) * (t - 1)}"),
        ("~ {t**2}", "~ I(t^2)"),
        ("~ ns(t, 1)", "~ t"),
        ("~ (group + mol.biol)^2", "~ group * `mol.biol`"),
        ("~ C(mol.biol) + disease state", "~ Q('mol.biol') + C(`disease state`)"),
        ("~ C(class)", "~ class"),
        ("group", "~ group - 1"),
        ("~ group + (1 | factor(batch))", "~ C(group, levels=['c', 'a', 'b'])"),
        ("~ (1|batch) + group", "~ group"),
        ("~ 0 + (1 | `disease state`) + t", "~ t - 1"),
    ],
)
def test_spellings(typed, meant):
    np.testing.assert_allclose(projector(design(typed)), projector(design(meant)), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ grup", "'grup'.*'group'"),
        ("~ C(grup)", "'grup'.*'group'"),
        ("~ log(grup)", "grup"),
        ("y ~ group", "left side"),
        ("~ group +", "cannot be read"),
        ("~ C(group", "cannot be read"),
        ("~ relevel(group, 'b')", "reference level"),
        ("~ s(t)", r"ns\(x, df=3\)"),
        ("~ ns(t, knots=c(2, 80))", "inside the range"),
        ("~ group + (1 | nobody)", "'nobody'"),
        ("~ log(t - 0.5)", "'s0'"),
        ("~ t + t^2", r"I\(x\*\*2\)"),
        ("~ group * (t + log(t)**2)", r"I\(x\*\*2\)"),
        ("~ 0", "no column"),
        ("~", "empty"),
        ("~ batch", r"C\(batch\).*I\(batch\)"),
        ("~ group:batch", r"C\(batch\)"),
        (None, "formula"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ms.ModstatError, match=message):
        design(formula)


@pytest.mark.parametrize(
    ("name", "values", "is_slope"),
    [
        ("x", np.repeat([0, 1], 6), True),
        ("x", np.repeat([-1, 0, 1], 4), True),
        ("x", np.repeat([41, 42, 43, 44, 45, 46], 2), True),
        ("x", np.repeat([0, 6, 24, 48], 3), True),
        ("x", np.arange(12), True),
        ("age", np.repeat([1, 2, 3, 4], 3), True),
        ("x", np.repeat([1.0, 2, 3, 5], 3), False),
        ("x", np.repeat([101, 102, 103, 104], 3), False),
        ("x", np.repeat([2, 3, 4, 5], 3), False),
        ("animal", np.repeat([21, 22, 23, 24], 3), False),
        ("SubjectNumber", np.repeat([1001, 1017, 2033, 2040], 3), False),
        ("patient_id", np.repeat([17, 33, 90, 95], 3), False),
    ],
)
def test_whole_numbers(name, values, is_slope):
    assert len(design(f"~ I({name})", **{name: values}).columns) == 2
    if is_slope:
        assert design(f"~ {name}", **{name: values}).columns == ("Intercept", name)
    else:
        with pytest.raises(ms.ModstatError, match="look like codes"):
            design(f"~ {name}", **{name: values})


def test_natural_spline_has_its_knots_at_the_quantiles_of_tied_values():
    t = np.array([0, 0, 0, 1, 1, 1, 2, 4, 8, 8, 16, 32.0])
    knots = np.quantile(t, [0, 1 / 3, 2 / 3, 1])
    cardinal = CubicSpline(knots, np.eye(4), bc_type="natural")(t)
    for formula in ("~ ns(t, 3)", f"~ ns(t, knots=c({knots[1]}, {knots[2]}))"):
        ours = projector(design(formula, t=t))
        np.testing.assert_allclose(ours, cardinal @ np.linalg.pinv(cardinal), atol=1e-9)


def test_numbers_with_a_stray_word():
    ages = [*map(str, range(40, 51)), "unknown"]
    with pytest.raises(ms.ModstatError, match=r"'unknown'.*C\(age\)"):
        design("~ age", age=ages)
    with pytest.raises(ms.ModstatError, match="numbers as text"):
        design("~ x", x=[*ages[:-1], "40"])
    assert len(design("~ x", x=ages[:6] * 2).columns) == 6


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_label_dtypes(dtype):
    built = design("~ group", group=SHEET["group"].astype(dtype))
    np.testing.assert_array_equal(built.matrix, design("~ group").matrix)


@pytest.mark.parametrize("dtype", ["Float64", object])
def test_covariate_dtypes(dtype):
    np.testing.assert_array_equal(
        design("~ t", t=SHEET["t"].astype(dtype)).matrix[:, 1], SHEET["t"]
    )


@pytest.mark.parametrize("formula", ["~ group", "~ C(group)"])
def test_category_order_is_kept_and_unused_levels_are_not(formula):
    built = design(formula, group=pd.Categorical(SHEET["group"], ["z", "c", "a", "b"]))
    assert [name[-2] for name in built.columns[1:]] == ["a", "b"]


def test_one_level_and_padded_levels():
    with pytest.raises(ms.ModstatError, match="every sample"):
        design("~ group + sex", sex="F")
    with pytest.raises(ms.ModstatError, match="'a' and 'a '"):
        design("~ group", group=["a", "a ", "b"] * 4)


@pytest.mark.filterwarnings("ignore")
def test_levels_left_out_are_not_merged():
    with pytest.raises(ms.ModstatError, match="leaves out the levels 'c'"):
        design("~ C(group, levels=['a', 'b'])")


def test_the_callers_variables_stay_out():
    with pytest.raises(ms.ModstatError, match="VALUES"):
        design("~ I(t * VALUES.shape[0])")


@pytest.mark.parametrize(
    "formula",
    [
        "~ C(id) * C(other)",
        "~ C(id):C(other)",
        "~ poly(x, 100000)",
        "~ " + " * ".join(f"I(x + {i})" for i in range(17)),
        "~ (" + " + ".join(f"I(x + {i})" for i in range(30)) + ")^5",
    ],
)
def test_a_huge_formula_is_refused_at_once(formula):
    ids = np.arange(400)
    data = ms.Dataset(np.zeros((1, 400)), pd.DataFrame({"id": ids, "other": ids, "x": ids}))
    with pytest.raises(ms.ModstatError, match="limit of 5,000"):
        build_design(data, formula)


def test_sheets_and_matrices_are_joined_by_id():
    expected = ms.lm(VALUES, "~ group + t", SHEET)
    longer = pd.concat([SHEET, SHEET.rename(index="extra {}".format)]).iloc[::-1]
    matrix = expected.design.to_frame()
    for fit in (
        ms.lm(VALUES, "~ group + t", longer),
        ms.lm(VALUES, "~ group + t", SHEET.reset_index(drop=True)),
        ms.lm(VALUES, matrix.iloc[::-1]),
        ms.lm(VALUES, matrix.to_numpy().tolist()),
    ):
        np.testing.assert_allclose(fit.coefficients, expected.coefficients)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((VALUES, "~ group", SHEET.iloc[1:]), "'s0'"),
        ((VALUES, "~ group", pd.concat([SHEET, SHEET[:1].assign(group="?")])), "'s0'"),
        ((VALUES.T, "~ group", SHEET), r"data\.T"),
        ((VALUES, "~ group"), "samples=sheet"),
        ((VALUES.T, np.ones((12, 1))), r"data\.T"),
        ((VALUES, np.ones((2, 12))), "transpose"),
        ((VALUES, SHEET), "formula"),
        ((VALUES, pd.DataFrame({"x": 1}, IDS[1:])), "'s0'"),
        ((VALUES, [0, 1] * 6), "group labels"),
        ((VALUES, SHEET["batch"].astype("category")), "group labels"),
        ((VALUES, np.full(12, np.inf)), "not finite"),
    ],
)
def test_mismatches(arguments, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.lm(*arguments)


@pytest.mark.parametrize("column", ["group", "t", "batch"])
def test_missing_covariates(column):
    sheet = SHEET.assign(**{column: SHEET[column].mask(SHEET.index == "s4")})
    formula, weights = "~ group + t + (1 | batch)", np.linspace(1, 2, 240).reshape(20, 12)
    with pytest.raises(ms.ModstatError, match=rf"'s4'.*'{column}'.*missing_samples=\"drop\""):
        ms.lm(VALUES, formula, sheet)
    for given in (weights, weights[0]):
        dropped = ms.lm(VALUES, formula, sheet, given, missing_samples="drop")
        expected = ms.lm(VALUES.drop(columns="s4"), formula, SHEET, np.delete(given, 4, axis=-1))
        pd.testing.assert_frame_equal(dropped.residuals(), expected.residuals())


def test_a_gap_in_a_design_matrix():
    matrix = design("~ t").to_frame()
    matrix.loc["s2", "t"] = np.nan
    with pytest.raises(ms.ModstatError, match="'s2'"):
        ms.lm(VALUES, matrix)
    assert "s2" not in ms.lm(VALUES, matrix, missing_samples="drop").design.samples


def test_a_covariate_far_from_zero():
    ours, expected = (
        ms.lm(VALUES, "~ group + t", SHEET.assign(t=SHEET["t"] + shift)).test("t").table["p_value"]
        for shift in (2e7, 0)
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize("start", [pd.Timestamp("2020-01-01"), pd.Timedelta(0)])
def test_dates_are_labels_only_if_asked(start):
    day = start + pd.to_timedelta(SHEET["batch"], "D")
    with pytest.raises(ms.ModstatError, match=r"dates or durations.*C\(day\)"):
        design("~ day", day=day)
    np.testing.assert_array_equal(design("~ C(day)", day=day).matrix, design("~ C(batch)").matrix)


@pytest.mark.parametrize("dtype", ["category", str, "datetime64[s]"])
def test_a_slope_is_never_coded_as_labels(dtype):
    with pytest.raises(ms.ModstatError, match="is a slope"):
        design("~ I(batch)", batch=SHEET["batch"].astype(dtype))


def test_a_new_sample_as_a_series_is_read_by_name():
    matrix = design("~ group + t").to_frame()
    for given, sheet in ((matrix, matrix), ("~ group + t", SHEET)):
        fit = ms.lm(VALUES, given, SHEET)
        np.testing.assert_allclose(fit.predict(sheet.loc["s4"][::-1])["s4"], fit.predict()["s4"])
