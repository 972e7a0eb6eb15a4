"""Awkward and bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import modstat as ms

HALVES = np.repeat(["a", "b"], 6)
NUMBERS = ["statistic", "expected", "p_value", "adj_p_value"]


def table(values, **arguments):
    return ms.sam(values, **{"permutations": 100} | arguments).table


def assert_same(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(ours[NUMBERS], theirs[NUMBERS], rtol=tolerance, atol=tolerance)


def test_the_same_bits_on_any_number_of_threads(response, rng, set_threads):
    values = rng.standard_normal((3000, 12))
    values[:1000][rng.random((1000, 12)) < 0.3] = np.nan
    tables = []
    for count in (1, 3):
        set_threads(count)
        tables.append(table(values, **response))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_the_seed_decides_the_draws(values):
    assert table(values).equals(table(values, seed=0))
    assert not table(values).equals(table(values, seed=1))
    assert not table(values, seed=None).equals(table(values, seed=None))


def test_memory_is_flat_in_the_permutations(rng, set_threads):
    values = rng.standard_normal((2000, 30))
    set_threads(1)
    peaks = []
    for count in (10, 1000, 10_000):
        tracemalloc.start()
        ms.sam(values, permutations=count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_no_whole_copy_of_the_matrix(rng, set_threads):
    values = rng.standard_normal((5000, 1000))
    set_threads(1)
    ms.sam(values[:10], permutations=32)
    tracemalloc.start()
    ms.sam(values, permutations=32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


@pytest.mark.parametrize("label", ["pairs", "blocks"])
def test_pairs_and_blocks_in_any_column_order(values, rng, label):
    sheet = pd.DataFrame({"group": HALVES, "unit": np.arange(12) % 6}, list("ABCDEFGHIJKL"))
    frame = pd.DataFrame(values, columns=sheet.index)
    arguments = {"groups": "group", label: "unit"}
    shuffled = table(frame.iloc[:, rng.permutation(12)], samples=sheet[::-1], **arguments)
    assert_same(shuffled, table(frame, samples=sheet, **arguments))


def test_two_of_many_groups_and_their_direction(values):
    groups = np.repeat(["BCR/ABL", "None", "24h"], 4)
    result = ms.sam(values, groups, "BCR/ABL", "24h")
    assert result.comparisons == ("BCR/ABL - 24h",)
    assert result.group_sizes == {"24h": 4, "BCR/ABL": 4}
    assert_same(result.table, table(values[:, groups != "None"], groups=groups[groups != "None"]))
    mirrored = ms.sam(values, groups, "24h", "BCR/ABL").table
    np.testing.assert_allclose(mirrored["statistic"], -result.table["statistic"])
    np.testing.assert_allclose(mirrored["adj_p_value"], result.table["adj_p_value"])


def test_missing_labels_are_an_error_or_dropped(values, response):
    for name in {"groups", "event", "blocks", "pairs"} & set(response):
        labels = pd.Series(response[name], dtype=object)
        gapped = response | {name: labels.mask(labels.index == 11)}
        with pytest.raises(ms.ModstatError, match=r"samples 11 .*missing_samples"):
            ms.sam(values, **gapped)
        kept = np.delete(np.arange(12), [5, 11] if "pairs" in response else 11)
        rest = {key: given[kept] if np.ndim(given) else given for key, given in response.items()}
        assert_same(table(values, **gapped, missing_samples="drop"), table(values[:, kept], **rest))


def test_untestable_genes_get_a_status_and_change_nothing(values, response):
    odd = np.full((123, 12), 0.1)
    odd[:60, ::2] = 0.3 - 0.2
    odd[-3:] = np.nan
    odd[-2, 0], odd[-1, [0, 11]] = 1.0, 1.0
    joined = table(np.vstack([odd, values]), **response)
    assert_same(joined[123:], table(values, **response))
    assert joined[:123][NUMBERS].isna().all(axis=None)
    assert joined["status"][:121].tolist() == ["constant"] * 120 + ["all missing"]
    assert "ok" not in joined["status"][121:123].tolist()


def test_status_names_the_absent_group(values):
    values[0, 6:] = values[1, :6] = values[2, 1:11] = np.nan
    statuses = table(values, groups=HALVES)["status"][:3].tolist()
    assert statuses == ["absent in b", "absent in a", "too few values"]


@pytest.mark.parametrize("arguments", [{}, {"pairs": np.arange(12) % 6}])
def test_a_gene_without_residual_variance_needs_a_positive_s0(values, arguments):
    values[0] = np.repeat([0.1, 0.7], 6) + (np.arange(12) % 6 / 3 if arguments else 0)
    assert table(values, groups=HALVES, s0=0.5, **arguments)["statistic"][0] == pytest.approx(1.2)
    without = table(values, groups=HALVES, s0=0, **arguments)
    assert without["status"][0] == "no residual variance"
    assert np.isfinite(without[NUMBERS][1:]).all(axis=None)


def test_infinite_permuted_scores_are_kept_out(rng):
    result = table(rng.integers(0, 2, (200, 6)), groups=list("aaabbb"), s0=0)
    assert np.isfinite(result.query("status == 'ok'")[NUMBERS]).all(axis=None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int16),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: pd.DataFrame(x, index=["same"] * len(x)).astype("Int64"),
        np.ma.masked_invalid,
    ],
)
def test_storage_changes_nothing(values, response, convert):
    values = np.round(8 * values)
    assert_same(table(convert(values), **response), table(values, **response))


def test_values_near_1e9(values, response):
    values = np.round(values * 1024) / 1024
    values[::2, 3] = np.nan
    if response:
        assert_same(table(values + 1e9, **response), table(values, **response))
    else:
        np.testing.assert_allclose(ms.sam(values + 1e9).sd, ms.sam(values).sd, rtol=1e-10)


@pytest.mark.parametrize("estimator", ["calibrated", "tusher", "samr"])
@pytest.mark.parametrize("n_genes", [1, 2, 3])
def test_very_few_genes(values, response, n_genes, estimator):
    result = ms.sam(values[:n_genes], **response, permutations=100, estimator=estimator)
    assert np.isfinite(result.table[NUMBERS]).all(axis=None)
    assert len(result.delta_table()) == 50
    assert result.local_fdr().between(0, 1).all()


def test_one_sample_in_a_group(values):
    result = ms.sam(values, ["a"] * 11 + ["b"], null="permutations")
    assert result.n_permutations == 12
    np.testing.assert_allclose(result.numerator, values[:, 11] - values[:, :11].mean(axis=1))


def test_a_result_can_be_pickled_and_input_is_untouched(values, response):
    before = values.copy()
    result = ms.sam(values, **response, permutations=100)
    assert pickle.loads(pickle.dumps(result)).call(0.1).equals(result.call(0.1))
    assert (values == before).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"permutations": 10**9}, "1,000,000"),
        ({"permutations": 0}, "whole number"),
        ({"permutations": 99.5}, "whole number"),
        ({"permutations": [[0, 1]]}, "rows of 12"),
        ({"permutations": [np.arange(1, 13)]}, "from 0 to 11"),
        ({"permutations": [np.arange(12)[::-1]], "blocks": np.arange(12) % 2}, "its block"),
        ({"groups": None, "permutations": np.zeros((3, 12))}, "signs"),
        ({"seed": -1}, "seed"),
        ({"null": "bootstrap"}, "'rotations'"),
        ({"null": "rotations", "score": "wilcoxon"}, "cannot be rotated"),
        ({"null": "rotations", "permutations": [np.arange(12)]}, "not an array"),
        ({"score": "counts"}, "cannot be negative"),
        ({"score": "counts", "s0": 0.1}, "Leave s0= out"),
        ({"score": "counts", "groups": None}, "Give groups="),
        ({"s0": -1}, "percentile"),
        ({"s0": "120%"}, "percentile"),
        ({"s0": np.nan}, "percentile"),
        ({"estimator": "median"}, "'calibrated'"),
        ({"kind": "cox"}, "'survival'"),
        ({"kind": "survival"}, "needs event="),
        ({"groups": None, "level": "b"}, "needs groups="),
        ({"level": "c"}, "levels are 'a', 'b'"),
        ({"groups": ["a"] * 12}, "two groups"),
        ({"groups": np.arange(80) % 2}, "wrong way round"),
        ({"groups": np.arange(12) + 40}, 'kind="quantitative"'),
        ({"groups": list("abcdefghijkl")}, "no residual"),
        ({"groups": np.ones(12), "kind": "quantitative"}, "No relabelling"),
        ({"kind": "quantitative"}, "finite numbers"),
        ({"blocks": HALVES}, "No relabelling"),
        ({"pairs": np.arange(12) % 6, "blocks": HALVES}, "no use for blocks="),
        ({"pairs": np.arange(12) % 6, "score": "wilcoxon"}, "unpaired"),
        ({"pairs": np.arange(12) % 3}, "several samples"),
        ({"groups": np.arange(12), "event": np.arange(12) % 2 + 1}, "Code an event as 1"),
        ({"groups": np.arange(12), "event": ["dead", "alive"] * 6}, "'alive'. Code an event"),
        ({"groups": np.r_[-999, 1:12], "event": np.ones(12)}, "samples 0 have a negative time"),
        ({"groups": np.arange(12), "event": np.zeros(12)}, "one event"),
        ({"min_fold_change": 0.58}, "not its logarithm"),
        ({"groups": np.arange(12) % 3, "min_fold_change": 2}, "no fold change"),
    ],
)
def test_bad_arguments(values, arguments, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.sam(values, **{"groups": HALVES} | arguments)


@pytest.mark.parametrize(
    "codes", [[False, True], ["FALSE", "TRUE"], ["0", "1"], [0.0, 1.0], pd.Categorical([0, 1])]
)
def test_events_as_people_code_them(values, codes):
    times, event = np.arange(12), np.arange(12) % 3 // 2
    given = pd.Series(codes).take(event).reset_index(drop=True)
    assert_same(table(values, groups=times, event=given), table(values, groups=times, event=event))


def test_repeated_ages_are_not_taken_for_classes(rng):
    values = rng.standard_normal((5, 120))
    with pytest.raises(ms.ModstatError, match='kind="quantitative"'):
        ms.sam(values, rng.integers(30, 80, 120))
    assert ms.sam(values, np.arange(120) % 15, permutations=20).kind == "multiclass"


def test_bad_values(values):
    with pytest.raises(ms.ModstatError, match=r"no gene .*3 constant"):
        ms.sam(np.ones((3, 12)), HALVES)
    with pytest.raises(ms.ModstatError, match="unlogged"):
        ms.sam(2 ** (values + 8), HALVES, min_fold_change=2)
    with pytest.raises(ms.ModstatError, match="product of the class sizes"):
        ms.sam(np.arange(3000.0), np.arange(3000) % 300)
    values[3, 4] = -np.inf
    with pytest.raises(ms.ModstatError, match=r"ms\.log2"):
        ms.sam(values, HALVES)
