"""Questions in plain words, and contrasts written out."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms

SHEET = pd.DataFrame(
    {
        "group": ["a", "b", "c"] * 8,
        "time": (["24h"] * 3 + ["48h"] * 3) * 4,
        "mol.biol": np.repeat(["BCR/ABL", "None"], 12),
        "cage": np.repeat([1, 2, 3, 4], 6),
        "age": np.random.default_rng(1).uniform(20, 70, 24),
        "treated": [0] * 7 + [1] * 17,
    }
)
VALUES = np.random.default_rng(0).normal(size=(10, 24))


def fit(formula, samples=slice(None)):
    return ms.lm(VALUES[:, samples], formula, SHEET.iloc[samples].reset_index(drop=True))


def effect(result):
    return result.table["effect"].to_numpy()


def test_names_show_the_direction():
    model = fit("~ group * time + mol.biol")
    assert model.compare("group").comparisons == ("b - a", "c - a")
    assert model.compare("group", reference="c").comparisons == ("a - c", "b - c")
    assert model.compare("time", "24h").comparisons == ("24h - 48h",)
    assert model.test("mol.biol").comparisons == ("None - BCR/ABL",)
    assert model.compare("group", ["c", "b"], "a", within="time").comparisons == (
        "c - a | time = 24h",
        "c - a | time = 48h",
        "b - a | time = 24h",
        "b - a | time = 48h",
    )
    assert len(model.interaction("group", "time").comparisons) == 3
    assert fit("~ C(cage)").compare("cage", "3", 2).comparisons == ("3 - 2",)


def test_ancova():
    model = fit("~ time * age")
    _, shift, slope, change = model.coefficients.to_numpy().T
    mean_age = SHEET["age"].mean()
    for result, expected in [
        (model.compare("time"), shift + change * mean_age),
        (model.compare("time", at={"age": 30}), shift + change * 30),
        (model.compare("age"), slope + change / 2),
        (model.test("age"), slope + change / 2),
        (model.compare("age", 60, 50, at={"time": "24h"}), 10 * slope),
        (model.compare("age", within="time")[1], slope + change),
        (model.interaction("time", "age"), change),
    ]:
        np.testing.assert_allclose(effect(result), expected)


def test_an_indicator_is_averaged_like_a_factor():
    ours, expected = fit("~ time * treated"), fit("~ time * C(treated)")
    for name in ("time", "treated"):
        np.testing.assert_allclose(effect(ours.compare(name)), effect(expected.compare(name)))


def test_two_points_on_a_curve():
    model = fit("~ time + ns(age, 3)")
    ends = model.predict({"time": "24h", "age": [30, 60]}).to_numpy()
    np.testing.assert_allclose(effect(model.compare("age", 60, 30)), ends[:, 1] - ends[:, 0])
    np.testing.assert_allclose(model.predict(SHEET), model.predict())
    np.testing.assert_allclose(model.predict() + model.residuals(), VALUES)


def test_an_expression_of_all_samples_is_not_evaluated_on_others():
    with pytest.raises(ms.ModstatError, match=r"center\(x\)"):
        fit("~ time * I(age - age.mean())").compare("time", at={"age": 30})
    ours, expected = (fit(f"~ time * {age}") for age in ("center(age)", "age"))
    np.testing.assert_allclose(
        *(effect(m.compare("time", at={"age": 30})) for m in (ours, expected))
    )


def test_three_way_interaction():
    model = fit("~ group * time * mol.biol")
    each = model.interaction("group", "time", within="mol.biol")
    both = model.interaction("group", "time", "mol.biol")
    np.testing.assert_allclose(effect(both[0]), effect(each[1]) - effect(each[0]))


def test_nested_factor_is_averaged_within_its_parent():
    model = fit("~ mol.biol / C(cage)", slice(2, None))
    cages = pd.DataFrame(VALUES[:, 2:].T).groupby(SHEET["cage"].to_numpy()[2:]).mean().T
    np.testing.assert_allclose(effect(model.compare("mol.biol")), cages @ [-0.5, -0.5, 0.5, 0.5])
    assert (model.test("mol.biol:cage").table["df_numerator"] == 2).all()


def test_confounded_design():
    model = fit("~ mol.biol + C(cage) + time")
    expected = fit("~ C(cage) + time").compare("time").table
    pd.testing.assert_frame_equal(model.compare("time").table, expected)
    assert model.compare("cage", 2, 1).table["p_value"].notna().all()
    assert model.coefficients["mol.biol[T.None]"].isna().all()
    for ask in (
        lambda: model.compare("mol.biol"),
        lambda: model.test("cage"),
        lambda: model.contrast({"mol.biol[T.None]": 1}),
        lambda: model.predict({"mol.biol": "None", "cage": 1, "time": "24h"}),
    ):
        with pytest.raises(ms.ModstatError, match=r"'mol.biol', 'C\(cage\)' are confounded"):
            ask()


def test_an_empty_cell():
    model = fit("~ group * time", np.flatnonzero(SHEET.eval("group != 'c' or time != '48h'")))
    assert model.compare("group", "b").table["p_value"].notna().all()
    assert model.compare("group", "c", at={"time": "24h"}).table["p_value"].notna().all()
    with pytest.raises(ms.ModstatError, match="no samples"):
        model.compare("group", "c")


def test_a_group_of_one_sample():
    assert fit("~ group", [0, 1, 3, 6]).compare("group").table["p_value"].notna().all()


@pytest.mark.parametrize(
    "contrast",
    [
        [0, -1, 1, 0],
        np.array([[0], [-1], [1], [0]]),
        {"group[T.c]": 1, "group[T.b]": -1},
        {"c": 1, "b": -1},
        pd.Series({"group[T.c]": 1, "group[T.b]": -1}),
        pd.DataFrame({"mine": [1, -1]}, ["group[T.c]", "group[T.b]"]),
        "group[T.c] - `group[T.b]`",
        "-(2*b - c*2)/2",
        "c = b",
        ["c-b"],
        {"mine": "c - b"},
    ],
)
def test_ways_to_write_a_contrast(contrast):
    model = fit("~ group + mol.biol")
    expected = model.compare("group", "c", "b").table
    pd.testing.assert_frame_equal(model.contrast(contrast).table, expected)


def test_awkward_level_names_in_text():
    model = fit("~ mol.biol * time")
    np.testing.assert_allclose(
        effect(model.contrast(["None - BCR/ABL", "48h-24h"])),
        np.r_[effect(model.compare("mol.biol")), effect(model.compare("time"))],
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.compare("grup"), "'group', 'time'"),
        (lambda m: m.compare("group", "z"), "'a', 'b', 'c'"),
        (lambda m: m.compare("group", "a", "a"), "both"),
        (lambda m: m.compare("group", "a", ["b", "c"]), "one level"),
        (lambda m: m.compare("group", within="time"), r"group \* time"),
        (lambda m: m.compare("time", within="age"), "at="),
        (lambda m: m.compare("time", at={"age": "old"}), "finite numbers"),
        (lambda m: m.compare("age"), "curve"),
        (lambda m: m.compare("age", 50), "two values"),
        (lambda m: m.interaction("group", "time"), "no interaction"),
        (lambda m: m.test("group:time"), "not a term"),
        (lambda m: m.test([]), "Name a term"),
        (lambda m: m.contrast([0, 1]), "8 coefficients"),
        (lambda m: m.contrast([0] * 8), "nothing to test"),
        (lambda m: m.contrast([np.nan] * 8), "finite"),
        (lambda m: m.contrast({"z": 1}), "'z' is not known"),
        (lambda m: m.contrast("b - z"), "cannot be read"),
        (lambda m: m.contrast("b * c"), "cannot be read"),
        (lambda m: m.contrast("b / 0"), "cannot be read|finite"),
        (lambda m: m.contrast("b - 1"), "constant"),
        (lambda m: m.contrast("len('b')"), "cannot be read"),
        (lambda m: m.contrast(""), "cannot be read|not one contrast"),
        (lambda m: m.contrast([]), "No contrast"),
        (lambda m: m.predict({"group": "a"}), "lack the columns"),
        (lambda m: m.predict({"group": "z", "time": "24h", "age": 30}), "not a level"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(ms.ModstatError, match=message):
        ask(fit("~ group + time * poly(age, 2)"))


def test_a_design_matrix_has_coefficients_only():
    matrix = fit("~ group").design.to_frame().set_axis(["a", "b", "c"], axis=1)
    model = ms.lm(VALUES, matrix)
    np.testing.assert_allclose(
        model.test(["b", "c"]).table["p_value"], fit("~ group").test("group").table["p_value"]
    )
    np.testing.assert_allclose(model.predict([1, 0, 0])[0], model.coefficients["a"])
    with pytest.raises(ms.ModstatError, match=r"contrast\(\)"):
        model.compare("group")


def test_a_level_that_reads_as_a_sum_of_others():
    model = ms.lm(VALUES, "~ drug", pd.DataFrame({"drug": ["none", "A", "B", "A+B"] * 6}))
    a, both, b = (effect(model.compare("drug", level, "none")) for level in ("A", "A+B", "B"))
    with pytest.raises(ms.ModstatError, match="backticks"):
        model.contrast("(A+B)/2 - none")
    np.testing.assert_allclose(effect(model.contrast("(A + B)/2 - none")), (a + b) / 2)
    np.testing.assert_allclose(effect(model.contrast("`A+B` - none")), both)


def test_levels_listed_in_the_formula_set_the_reference():
    ours = fit("~ factor(group, levels=c('c', 'b', 'a')) * time").compare("group")
    assert ours.comparisons == ("b - c", "a - c")
    expected = fit("~ group * time").compare("group", ["b", "a"], "c")
    np.testing.assert_allclose(effect(ours), effect(expected))


def test_rows_that_are_looked_up_equal_rows_that_are_computed():
    model = fit("~ C(cage) * ns(age, 2) + time")
    unseen = SHEET.iloc[:1].assign(age=40.0)
    computed = model.predict(pd.concat([SHEET[:5], unseen], ignore_index=True))
    np.testing.assert_allclose(model.predict(SHEET[:5]), computed.iloc[:, :5])


def test_all_pairs():
    model = fit("~ group * time")
    result = model.compare("group", all_pairs=True)
    assert result.comparisons == ("b - a", "c - a", "c - b")
    pd.testing.assert_frame_equal(result[2].table, model.compare("group", "c", "b").table)
    assert model.compare("group", ["c", "a"], within="time", all_pairs=True).comparisons == (
        "a - c | time = 24h",
        "a - c | time = 48h",
    )
    with pytest.raises(ms.ModstatError, match="no single reference"):
        model.compare("group", reference="a", all_pairs=True)


def test_a_term_within_each_stratum():
    model = ms.lm(VALUES, "~ group * time", SHEET, moderate=False)
    result = model.test("group", within="time")
    assert result.comparisons == ("group | time = 24h", "group | time = 48h")
    for position, time in enumerate(["24h", "48h"]):
        groups = SHEET["group"][SHEET["time"] == time]
        means = pd.DataFrame(VALUES.T).groupby(groups).mean()
        expected = 4 * means.var() / model.variances
        np.testing.assert_allclose(result[position].table["statistic"], expected)
    one = model.test("time", at={"group": "b"})
    pd.testing.assert_frame_equal(one.table, model.compare("time", at={"group": "b"}).table)
    with pytest.raises(ms.ModstatError, match="no interaction"):
        fit("~ group + time").test("group", within="time")


@pytest.mark.parametrize("time", ["C(minutes)", "minutes"])
@pytest.mark.parametrize(
    "contrast",
    ["b:30 - a:30", "30:b - 30 : a", "(2*b:30 - `a`:`30`*2)/2", {"b:30": 1, "a:30.0": -1}],
)
def test_contrasts_of_cells(time, contrast):
    model = ms.lm(VALUES, f"~ group * {time} + age", SHEET.assign(minutes=[10, 30] * 12))
    expected = model.compare("group", "b", at={"minutes": 30})
    np.testing.assert_allclose(effect(model.contrast(contrast)), effect(expected))


def test_cells_of_factors_with_the_same_levels_follow_the_formula():
    sheet = pd.DataFrame({"heat": ["no", "yes"] * 12, "drug": np.repeat(["no", "yes"], 12)})
    model = ms.lm(VALUES, "~ drug * heat", sheet)
    expected = model.compare("drug", at={"heat": "no"})
    np.testing.assert_allclose(effect(model.contrast("yes:no - no:no")), effect(expected))
    for unknown in ("yes - no", "yes:30 - no:30"):
        with pytest.raises(ms.ModstatError, match="not known"):
            model.contrast(unknown)


@pytest.mark.parametrize("reference", [{"group": "b", "time": "48h"}, ["48h", "b"]])
def test_an_interaction_against_references(reference):
    model = fit("~ group * time")
    result = model.interaction("group", "time", reference=reference)
    assert result.comparisons == ("(a - b) × (24h - 48h)", "(c - b) × (24h - 48h)")
    expected = model.contrast("(c:24h - b:24h) - (c:48h - b:48h)")
    np.testing.assert_allclose(effect(result[1]), effect(expected))
    for wrong in ("z", ["a", "b"]):
        with pytest.raises(ms.ModstatError, match="one level for each factor"):
            model.interaction("group", "time", reference=wrong)


def test_the_samples_that_a_question_compares():
    model = fit("~ group * time")
    groups = model.compare("group", within="time").hypotheses["c - a | time = 48h"].groups
    expected = SHEET["group"].map({"a": 0, "b": -1, "c": 1}).where(SHEET["time"] == "48h", -1)
    assert (groups.levels, groups.codes.tolist()) == (("a", "c"), expected.tolist())
    assert model.test("group").hypotheses["group"].groups.levels == ("a", "b", "c")
    assert model.test("group:time").hypotheses["group:time"].groups is None


def test_too_many_comparisons(rng):
    sheet = pd.DataFrame(np.indices((14, 14, 2)).reshape(3, -1).T, columns=["a", "b", "copy"])
    model = ms.lm(rng.normal(size=(3, len(sheet))), "~ C(a) * C(b)", sheet)
    for ask in (lambda: model.interaction("a", "b"), lambda: model.contrast(["1"] * 100_000)):
        with pytest.raises(ms.ModstatError, match="limit is 5,000"):
            ask()
    assert len(model.interaction("a", "b", reference={"a": 0, "b": 0}).comparisons) == 169
