"""lme4's random terms, and the designs that cannot identify them."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from modstat.design.design import build_design

SHEET = pd.DataFrame(
    {
        "site": np.repeat(["north", "south", "west"], 12),
        "donor": np.tile(np.repeat([1, 2, 3], 4), 3),
        "subject": np.repeat(np.arange(9), 4),
        "time": np.tile([0, 6, 24, 48], 9),
        "late": np.tile(["no", "no", "yes", "yes"], 9),
        "batch": np.arange(36) % 5,
        "id": np.arange(36),
    }
)


def design(formula, sheet=SHEET, **options):
    return build_design(ms.Dataset(np.zeros((1, len(sheet))), sheet), formula, **options)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(1 | subject) + (1 | batch)", "(1 | subject) (1 | batch)"),
        ("(1 | site/donor)", "(1 | site) (1 | site:donor)"),
        ("(1|site:factor(donor))", "(1 | site:donor)"),
        ("(1 + time | subject)", "(1 + time | subject)"),
        ("(time | subject)", "(1 + time | subject)"),
        ("(0 + time | subject)", "(0 + time | subject)"),
        ("(time - 1 | subject)", "(0 + time | subject)"),
        ("(-1 + time|subject)", "(0 + time | subject)"),
        ("(time || subject)", "(1 | subject) (0 + time | subject)"),
        ("(late | subject)", "(1 + late[T.yes] | subject)"),
        ("(I(time + 2e7) | subject)", "(1 + I(time + 20000000.0) | subject)"),
    ],
)
def test_spellings(formula, expected):
    for text in (f"~ late + {formula}", f"~ {formula} + late"):
        built = design(text)
        assert " ".join(term.text for term in built.random) == expected
        assert built.columns == ("Intercept", "late[T.yes]")
        assert list(built.formula.variables) == ["late"]


def test_codes_and_slopes_are_those_of_the_kept_samples():
    sheet = SHEET.assign(time=SHEET["time"].mask(SHEET["id"] == 0))
    _, slope = design("(time || site:donor)", sheet, missing_samples="drop").random
    assert (slope.name, slope.groups.levels[3]) == ("time | site:donor", ("south", 1))
    np.testing.assert_array_equal(slope.groups.codes, SHEET["subject"][1:])
    np.testing.assert_array_equal(slope.values[:, 0], SHEET["time"][1:])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("site + time + (1 | site)", r"\(1 \| site\) cannot be told from the fixed terms 'site',"),
        ("C(subject) + (1 | site)", r"fixed terms 'C\(subject\)'"),
        ("C(subject):time + (time | subject)", r"fixed terms 'C\(subject\):time'"),
        ("late + (1 | id)", r"\(1 \| id\) cannot be told from the residual"),
        ("(1 | subject/time)", r"^\(1 \| subject:time\) cannot be told from the residual"),
        ("(C(time) | subject)", "from the residual"),
        ("(1 | subject) + (1 | batch) + (1 | site:donor)", r"subject\) and \(1 \| site:donor\) "),
        ("(1 | subject) + (time | subject)", "from each other"),
        ("(site | subject)", "hardly vary"),
        ("late * (1 | subject)", "inside another"),
        ("late + 1 | subject", "cannot be read"),
        ("(0 | subject)", "needs effects"),
        ("(1 | log(time))", "columns of the sheet"),
        ("(1 | 1)", "columns of the sheet"),
        ("(log(time) | subject)", "not finite"),
        ("(C(id) | site)", "limit is 30"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ms.ModstatError, match=message):
        design(f"~ {formula}")


@pytest.mark.parametrize("model", [ms.lm, ms.voom])
def test_one_mouse_per_group(rng, model):
    sheet = pd.DataFrame({"g": np.repeat(["a", "b"], 4), "mouse": np.repeat(["m1", "m2"], 4)})
    with pytest.raises(ms.ModstatError, match="only one 'mouse'"):
        model(rng.poisson(20, (100, 8)), "~ g + (1 | mouse)", samples=sheet, check_scale=False)
