import numpy as np
import pytest
from scipy import stats

import modstat as ms

GROUPS = np.repeat([0, 1], 10)
N_CHANGED = 1000


@pytest.fixture(scope="module")
def mixture():
    """A fifth of 5,000 genes move by one standard deviation, half each way."""
    values = np.random.default_rng(1).standard_normal((5000, 20))
    values[:N_CHANGED] += np.outer(np.tile([1, -1], N_CHANGED // 2), GROUPS)
    return values


@pytest.fixture(scope="module")
def result(mixture):
    return ms.sam(mixture, GROUPS, s0=0.3, permutations=200)


@pytest.mark.parametrize("fdr", [0.05, 0.1, 0.3])
def test_an_fdr_its_delta_and_the_q_values_give_one_list(result, fdr):
    called, threshold = result.call(fdr=fdr), result.threshold(fdr=fdr)
    assert set(called.index) == set(np.flatnonzero(result.table["adj_p_value"] <= fdr))
    assert called.equals(result.call(threshold["delta"]))
    assert called.equals(result.top(len(called)))
    assert len(called) == result.delta_table("exact").query("fdr <= @fdr")["called"].max()
    line = result.delta_table([threshold["delta"]]).iloc[0]
    assert line[threshold.index].tolist() == threshold.tolist()
    assert line["fdr"] <= fdr


def test_delta_table_runs_from_zero_to_the_last_call(result):
    table = result.delta_table()
    assert table["called"].tolist() == [len(result.call(delta)) for delta in table["delta"]]
    assert table["delta"][0] == 0
    assert table["called"].min() > 0
    beyond = result.delta_table([table["delta"].max() * 1.001]).iloc[0]
    assert (beyond["called"], beyond["cut_up"]) == (0, np.inf)
    assert np.isnan(beyond["fdr"])


def test_says_why_an_fdr_is_out_of_reach(mixture):
    small = ms.sam(mixture[:, 7:13], GROUPS[7:13], null="permutations")
    assert "only 20 distinct labellings" in repr(small)
    assert "No list has an FDR below" in small._repr_html_()
    with pytest.warns(ms.ModstatWarning, match="below about 10%"):
        assert small.call(fdr=0.05).empty
    with pytest.warns(ms.ModstatWarning, match="more permutations"):
        ms.sam(mixture, GROUPS, permutations=50).call(fdr=0.001)


def test_says_when_gaps_or_few_events_put_an_fdr_out_of_reach(rng):
    values = rng.standard_normal((300, 12))
    values[:40] += 9
    assert "Note" not in repr(ms.sam(values))
    values[:, 4:] = np.nan
    with pytest.warns(ms.ModstatWarning, match=r"scores in 1\d.*gaps"):
        assert ms.sam(values, null="permutations").call().empty
    values = rng.standard_normal((300, 12))
    values[:40, 0] += 9
    assert "few events" in repr(ms.sam(values, np.arange(12), event=np.arange(12) == 0))


def test_local_fdr_follows_the_true_posterior(mixture):
    result = ms.sam(mixture, GROUPS, s0=0, permutations=200)
    t = result.table["statistic"]
    null = stats.t.pdf(t, 18)
    changed = (stats.nct.pdf(t, 18, np.sqrt(5)) + stats.nct.pdf(t, 18, -np.sqrt(5))) / 2
    truth = result.pi0 * null / (0.8 * null + 0.2 * changed)
    assert np.abs(result.local_fdr() - np.minimum(truth, 1)).mean() < 0.05


def test_local_fdr_of_a_handful_of_strong_genes(mixture):
    values = mixture[N_CHANGED:].copy()
    values[:4] += np.outer([30, 20, 10, -10], GROUPS)
    rates = ms.sam(values, GROUPS, permutations=200).local_fdr()
    assert rates[:4].max() < 0.02
    assert rates[4:].mean() > 0.9


def test_miss_rate_follows_the_true_share(result):
    table, scores = result.miss_rate(fdr=0.1), result.table["statistic"]
    slices = [scores.between(line.score_low, line.score_up) for line in table.itertuples()]
    assert table["genes"].tolist() == [inside.sum() for inside in slices]
    truth = [inside[:N_CHANGED].sum() / inside.sum() for inside in slices]
    assert np.abs(table["miss_rate"] - truth).mean() < 0.08
    assert table["miss_rate"].iloc[[0, -1]].min() > 0.3


def test_sample_size_foresees_the_error_of_a_study(result, mixture):
    plan = ms.sam(mixture[N_CHANGED:], GROUPS, s0=0.3, permutations=50).sample_size(1)
    assert plan["samples"].unique().tolist() == [20, 40, 60, 100]
    assert plan.groupby("samples")["fdr"].mean().is_monotonic_decreasing
    now = plan.query("samples == 20")
    realised = np.mean(result.table["statistic"].abs().nlargest(N_CHANGED).index >= N_CHANGED)
    assert np.interp(800, now["changed"], now["fdr"]) == pytest.approx(realised, abs=0.05)


@pytest.mark.parametrize("options", [{"s0": 0}, {"s0": 0.5}, {"s0": 0.1, "min_fold_change": 3}])
def test_the_significance_curve_parts_the_called_genes_from_the_rest(mixture, options):
    result = ms.sam(mixture, GROUPS, permutations=100, **options)
    ordinary = result.t_test().table
    theirs = stats.ttest_ind(mixture[:, 10:], mixture[:, :10], axis=1)
    np.testing.assert_allclose(ordinary["p_value"], theirs.pvalue)
    curve = result.significance_curve(ordinary["effect"], fdr=0.1)
    assert ((-np.log10(theirs.pvalue) >= curve - 1e-9) == result.is_called(fdr=0.1)).all()
    assert np.isfinite(curve).any()


def test_every_response_has_every_view_that_applies(values, response):
    result = ms.sam(values, **response, permutations=100)
    assert result.miss_rate(0.5)["miss_rate"].between(0, 1).all()
    assert result.method in repr(result)
    if result.has_significance_curve or result.kind == "survival":
        assert result.sample_size(1.0, [2])["fdr"].between(0, 1).all()
    else:
        with pytest.raises(ms.ModstatError, match="no sample-size"):
            result.sample_size(1.0)
    if not result.has_significance_curve:
        with pytest.raises(ms.ModstatError, match="no significance curve"):
            result.t_test()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.call(1, 0.05), "not both"),
        (lambda result: result.call(-1), "from 0"),
        (lambda result: result.call(fdr=5), "0.05"),
        (lambda result: result.delta_table("all"), "numbers"),
        (lambda result: result.sample_size(0), "other than 0"),
    ],
)
def test_bad_questions(result, ask, message):
    with pytest.raises(ms.ModstatError, match=message):
        ask(result)
