"""Awkward samples and genes, through every group test."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import modstat as ms

IDS = [f"s{number}" for number in range(40)]
SHEET = pd.DataFrame({"mol.biol": ["BCR/ABL", "None"] * 20, "pair": np.arange(40) // 2}, IDS)
GROUPS, PAIRS = SHEET["mol.biol"], SHEET["pair"]
TWO_GROUPS = [ms.welch_t, ms.student_t, ms.moderated_t, ms.robust_t, ms.mann_whitney, ms.variance_f]
GROUPED = {
    **{test.__name__: test for test in (*TWO_GROUPS, ms.oneway_f, ms.kruskal)},
    "welch_f": partial(ms.oneway_f, equal_var=False),
    "paired_t": partial(ms.paired_t, pairs=PAIRS),
    "signed_rank": partial(ms.signed_rank, pairs=PAIRS),
}
ALL = {
    **{name: partial(test, groups=GROUPS) for name, test in GROUPED.items()},
    "one_sample_t": ms.one_sample_t,
    "one_sample_rank": ms.signed_rank,
}
grouped = pytest.mark.parametrize("test", GROUPED.values(), ids=GROUPED)
every = pytest.mark.parametrize("test", ALL.values(), ids=ALL)


@pytest.fixture
def frame(rng):
    """Multiples of 2⁻¹⁰, which float32 and an offset of 1e9 hold exactly."""
    values = (rng.normal(size=(30, 40)) * rng.uniform(500, 2000, (30, 1))).round() / 1024
    return pd.DataFrame(values, [f"g{number}" for number in range(30)], IDS)


@grouped
def test_labels_are_joined_by_id(test, frame):
    expected = test(frame, GROUPS.tolist()).table
    sheet = pd.concat([SHEET, SHEET[:2].set_axis(["extra1", "extra2"])]).sample(42, random_state=0)
    for result in (
        test(frame, sheet["mol.biol"]),
        test(frame, "mol.biol", samples=sheet),
        test(frame, "mol.biol", samples=sheet.reset_index()),
        test(ms.Dataset(frame, samples=sheet), "mol.biol"),
        test(frame, GROUPS.reset_index(drop=True)),
        test(frame, GROUPS.astype("string")),
    ):
        assert_frame_equal(result.table, expected)


@grouped
def test_mismatched_samples_are_named(test, frame):
    with pytest.raises(ms.ModstatError, match="'s7' are missing"):
        test(frame, GROUPS.drop("s7"))
    with pytest.raises(ms.ModstatError, match="'s0' stand more than once"):
        test(frame.rename(columns={"s1": "s0"}), GROUPS.tolist())
    for transposed, groups in ((frame.T, GROUPS), (frame.to_numpy().T, GROUPS.tolist())):
        with pytest.raises(ms.ModstatError, match=r"data\.T"):
            test(transposed, groups)


@grouped
def test_missing_labels(test, frame):
    groups = GROUPS.drop(["s4", "s5"]).reindex(IDS)
    with pytest.raises(ms.ModstatError, match=r"'s4', 's5'.*missing_samples=\"drop\""):
        test(frame, groups)
    dropped = test(frame, groups, missing_samples="drop")
    assert dropped.n_samples == 38
    assert_frame_equal(dropped.table, test(frame.drop(columns=["s4", "s5"]), GROUPS).table)


@pytest.mark.parametrize("test", TWO_GROUPS)
def test_two_of_many_groups(test, frame):
    groups = np.arange(40) % 4 + 1
    with pytest.raises(ms.ModstatError, match=r"has 4: 1, 2, 3, 4.*level="):
        test(frame, groups)
    with pytest.raises(ms.ModstatError, match=r"5 is not a level.*1, 2, 3, 4"):
        test(frame, groups, 5, 1)
    picked = np.isin(groups, [1, 3])
    assert_frame_equal(
        test(frame, groups, 3, 1).table, test(frame.loc[:, picked], groups[picked]).table
    )


def test_direction(frame):
    def direction(groups, **levels):
        return ms.welch_t(frame, groups, **levels).comparisons[0]

    assert direction(["Treated", "control"] * 20) == "Treated - control"
    assert direction([10, 2] * 20) == "10 - 2"
    assert direction(pd.Categorical(["a", "b"] * 20, ["unused", "b", "a"])) == "a - b"
    assert direction(["a", "b"] * 20, level="a") == direction(["a", "b"] * 20, reference="b")
    assert direction(pd.to_timedelta([10, 2] * 20, unit="D")).startswith("10 days")
    for one, other in (("a", "a "), (" a", "a "), (1, "1")):
        with pytest.raises(ms.ModstatError, match="outer spaces or in type"):
            direction([one, "b", other, "b"] * 10, level=one, reference="b")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_an_empty_label_is_missing(dtype, frame):
    groups = pd.Series(["", ""] + ["a", "b"] * 19, dtype=dtype)
    with pytest.raises(ms.ModstatError, match="'s0', 's1' have no value"):
        ms.oneway_f(frame, groups)
    assert ms.oneway_f(frame, groups, missing_samples="drop").group_sizes == {"a": 19, "b": 19}


def test_switches_take_only_true_or_false(frame):
    for test in (ms.mann_whitney, GROUPED["signed_rank"], ms.kruskal):
        with pytest.raises(ms.ModstatError, match="exact must be True or False"):
            test(frame, GROUPS, exact="no")
    with pytest.raises(ms.ModstatError, match="equal_var must be True or False"):
        ms.oneway_f(frame, GROUPS, equal_var="False")


def test_rank_tests_list_tied_genes_by_the_size_of_their_effect():
    values = np.outer([1, -3, 2], np.arange(8))
    assert ms.mann_whitney(values, list("aaaabbbb")).top().index.tolist() == [1, 2, 0]


def test_one_sample_in_a_group(frame):
    groups = ["a"] * 39 + ["b"]
    for test in (ms.student_t, ms.moderated_t, ms.oneway_f, ms.mann_whitney):
        assert test(frame, groups).table["p_value"].notna().all()
    for test in (ms.welch_t, ms.robust_t, ms.variance_f, GROUPED["welch_f"]):
        with pytest.raises(ms.ModstatError, match="fewer in 'b'"):
            test(frame, groups)
    for test in (ms.student_t, ms.moderated_t, ms.oneway_f):
        with pytest.raises(ms.ModstatError, match="no residual degrees of freedom"):
            test(frame.iloc[:, :2], ["a", "b"])


def test_broken_pairs(frame):
    with pytest.raises(ms.ModstatError, match="pairs 0 have a sample in only one"):
        ms.paired_t(frame.drop(columns="s0"), GROUPS, pairs=PAIRS)
    with pytest.raises(ms.ModstatError, match="pairs 0 have several samples"):
        ms.paired_t(frame, GROUPS, pairs=PAIRS.replace(1, 0))
    with pytest.raises(ms.ModstatError, match="pairs="):
        ms.paired_t(frame, GROUPS)


@grouped
def test_genes_without_a_test_get_a_status_and_change_nothing(test, frame):
    odd = pd.DataFrame(np.nan, ["none", "half", "flat", "rounded"] * 12, IDS)
    odd.loc["half", GROUPS == "None"] = 2.0
    odd.loc["flat"] = 0.1
    odd.loc["rounded"] = np.tile([0.1 + 0.2, 0.3, 0.3, 0.7 - 0.4], 10)
    table = test(pd.concat([frame, odd]), GROUPS).table
    assert table.index.tolist() == [*frame.index, *odd.index]
    assert table["status"][30:34].tolist() == [
        "all missing",
        "absent in BCR/ABL",
        *["constant"] * 2,
    ]
    table = table.drop(columns=table.filter(regex="^n_"))
    assert table[30:].drop(columns=["mean", "status"]).isna().all(axis=None)
    assert_frame_equal(
        table[:30], test(frame, GROUPS).table, check_categorical=False, check_dtype=False
    )


@every
def test_one_observed_value_or_a_constant_is_never_tested(test, frame):
    frame.iloc[0, 1:] = np.nan
    frame.iloc[1] = 0.1
    table = test(frame).table
    assert table["p_value"].isna().tolist() == [True, True] + [False] * 28
    assert table["status"].iloc[1] == "constant"


def test_a_shift_without_noise_has_no_ordinary_t(frame):
    shifted = np.repeat(frame.iloc[0, :20].to_numpy() / 3, 2) + np.tile([0, 0.1], 20)
    for result in (ms.welch_t([0, 1] * 20, GROUPS), ms.paired_t(shifted, GROUPS, pairs=PAIRS)):
        assert result.table["status"].tolist() == ["no residual variance"]


@every
def test_infinity_points_at_the_log_of_zero(test, frame):
    frame.loc["g3", "s8"] = -np.inf
    with pytest.raises(ms.ModstatError, match=r"'g3' is infinite in sample 's8'.*ms\.log2"):
        test(frame)


@grouped
def test_a_large_offset_costs_no_digits(test, frame):
    columns = ["statistic", "p_value"]
    assert_allclose(
        test(frame + 1e9, GROUPS).table[columns], test(frame, GROUPS).table[columns], 1e-11
    )


@every
def test_every_kind_of_array_gives_one_answer(test, frame):
    frame.iloc[::3, 5] = np.nan
    values = frame.to_numpy(copy=True)
    read_only = values.copy()
    read_only.flags.writeable = False
    expected = test(values).table
    for variant in (
        values.astype(np.float32),
        values.astype(">f8"),
        np.asfortranarray(values),
        read_only,
        np.repeat(values, 2, axis=1)[:, ::2],
        np.ma.array(np.nan_to_num(values, nan=99), mask=np.isnan(values)),
        values.tolist(),
        frame.astype("Float64"),
        frame.astype(object),
        frame.astype({"s0": np.float32}),
    ):
        assert_frame_equal(test(variant).table.reset_index(drop=True), expected, check_exact=True)
    assert np.array_equal(values, frame, equal_nan=True)
    whole = np.nan_to_num(values * 8).astype(np.int8)
    assert_frame_equal(test(whole).table, test(whole.astype(float)).table)


@every
@pytest.mark.parametrize("n_genes", [1, 2, 3])
def test_few_genes(test, n_genes, frame):
    assert test(frame[:n_genes]).table["p_value"].between(0, 1).all()


@every
def test_results_survive_pickling(test, frame):
    result = test(frame)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.log_p_value().equals(result.log_p_value())
    assert repr(copy) == repr(result)


def test_a_date_level_is_found_by_its_day(frame):
    days = pd.to_datetime(["2020-03-01", "2020-04-01"] * 20)
    assert ms.welch_t(frame, days, "2020-03-01").table.equals(
        ms.welch_t(frame, days, days[0]).table
    )
