import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import modstat as ms
from modstat.numerics.priors import effects
from modstat.results.comparison import Comparison
from modstat.results.status import Status
from tests import reference

GROUPS = np.repeat(["a", "b"], 3)


def of_estimates(effect, se):
    z = effect / se
    part = Comparison(
        name="b - a",
        kind="z",
        status=Status.first_of(len(z), {}),
        effect=effect,
        se=se,
        mean=0 * z,
        statistic=z,
        p_value=2 * stats.norm.sf(np.abs(z)),
    )
    return ms.Result(
        method="z", parts=(part,), genes=pd.DataFrame(index=range(len(z))), n_samples=1
    )


def study(rng, n_genes=6000, prior_df=8):
    truth = rng.standard_t(4, n_genes) * (rng.random(n_genes) < 0.3)
    sds = 0.5 * np.sqrt(prior_df / rng.chisquare(prior_df, (n_genes, 1)))
    return sds * rng.standard_normal((n_genes, 6)) + np.outer(truth, GROUPS == "b"), truth


@pytest.mark.parametrize("case", ["sparse", "dense", "none"])
def test_equals_ashr(case):
    theirs = reference.table("shrink/ashr").loc[case]
    result = of_estimates(theirs["effect"].to_numpy(), theirs["se"].to_numpy())
    ours = result.shrink().table[["effect", "se", "lfsr"]]
    np.testing.assert_allclose(ours, theirs[["mean", "sd", "lfsr"]], atol=1e-3)
    np.testing.assert_allclose(result.shrink().table["s_value"], theirs["s_value"], atol=1e-3)
    short = np.minimum(theirs["below_half"], 1 - theirs["below_minus_half"])
    np.testing.assert_allclose(result.shrink(0.5).table["lfsr"], short, atol=1e-3)


@pytest.mark.parametrize("df", [2, 4, 12, 300, np.inf])
def test_the_t_posterior_equals_numerical_integration(df):
    sds, pi = np.array([0, 0.4, 1.5, 9]), np.array([0.6, 0.2, 0.15, 0.05])
    effect, se = np.array([0.1, -1.2, 2.5, -4, 12]), np.array([0.5, 1, 0.6, 0.5, 0.6])
    posterior = effects.Posterior.of(sds, pi, effect, se, np.full(5, df))
    x = np.linspace(-50, 50, 40_000)[:, None]
    prior = stats.norm.pdf(x, 0, sds[1:]) @ pi[1:] * (x[1] - x[0])
    mass = prior[:, None] * stats.t.pdf((effect - x) / se, df)
    zero = pi[0] * stats.t.pdf(effect / se, df)
    mass, zero = mass / (mass.sum(axis=0) + zero), zero / (mass.sum(axis=0) + zero)
    mean = (mass * x).sum(axis=0)
    sd = np.sqrt((mass * x**2).sum(axis=0) - mean**2)
    np.testing.assert_allclose(posterior.mean_and_sd(), [mean, sd], rtol=0.02)
    wrong = zero + (mass * (x * effect < 0)).sum(axis=0)
    np.testing.assert_allclose(posterior.false_sign_rate(0), wrong, atol=2e-3)
    below = np.cumsum(mass, axis=0) + zero * (x > 0)
    for sign, share in ((1, 0.025), (-1, 0.975)):
        bound = sign * posterior.lower_bound(0.025, sign)
        assert (np.abs(bound - x[np.argmax(below >= share, axis=0), 0]) < 0.03 * sd + 0.003).all()


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(-3, 5), st.floats(0, 3))
def test_the_weights_are_the_maximum(seed, share, log_size, spread):
    """At the maximum, no component's gradient is positive (Karush, Kuhn and Tucker)."""
    rng = np.random.default_rng(seed)
    se = np.exp(spread * rng.standard_normal(300))
    truth = 10**log_size * rng.standard_cauchy(300) * (rng.random(300) < share)
    effect = truth + se * rng.standard_normal(300)
    fits = effects.likelihoods(effects.component_sds(effect, se), effect, se, np.full(300, np.inf))
    pi = effects.mixture_weights(fits)
    gradient = fits @ (1 / (pi @ fits))
    gradient[0] += effects.NULL_BIAS / pi[0]
    assert gradient.max() == pytest.approx(300 + effects.NULL_BIAS, rel=1e-5)


@pytest.mark.parametrize("test", [ms.moderated_t, ms.student_t, ms.sam])
def test_the_error_falls_intervals_cover_and_s_values_hold(test, rng):
    values, truth = study(rng)
    result = test(values, GROUPS)
    shrunk = result.shrink()
    table, bounds = shrunk.table, shrunk.interval()
    raw_error = np.square(result.table["effect"] - truth).mean()
    assert np.square(table["effect"] - truth).mean() < 0.55 * raw_error
    assert 0.94 < np.mean((bounds["low"] <= truth) & (truth <= bounds["high"])) < 0.985
    for threshold in (0, 1):
        called = result.shrink(threshold).table["s_value"] <= 0.05
        assert called.sum() > 150
        assert np.mean((np.sign(table["effect"]) * truth <= threshold)[called]) < 0.075


def false_signs(shrunk, truth):
    called = shrunk.table[shrunk.table["s_value"] <= 0.05]
    return np.mean(np.sign(called["effect"]) * truth[called.index] <= 0), len(called)


ON_COUNTS = {
    "glm": lambda counts, sheet: ms.glm(counts, "~ group", samples=sheet).compare("group"),
    "voom": lambda counts, sheet: ms.voom(counts, "~ group", samples=sheet).compare("group"),
    "lm": lambda counts, sheet: ms.lm(ms.log_cpm(counts), "~ group", samples=sheet).compare(
        "group"
    ),
    "moderated_t": lambda counts, sheet: ms.moderated_t(ms.log_cpm(counts), sheet["group"]),
}


@pytest.mark.parametrize("test", ON_COUNTS)
def test_s_values_hold_on_thinned_real_counts(test):
    cohort = np.rint(ms.datasets.geuvadis().values).astype(np.int64)
    cohort, groups, runs = cohort[np.median(cohort, axis=1) > 30], np.repeat([0, 1], 5), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        counts = rng.choice(rng.choice(cohort, 1500, replace=False), 10, replace=False, axis=1)
        truth = rng.standard_t(4, 1500) * (rng.random(1500) < 0.3)
        counts = rng.binomial(counts, 0.5 ** np.maximum(np.outer(truth, 1 - 2 * groups), 0))
        result = ON_COUNTS[test](counts, pd.DataFrame({"group": pd.Categorical(groups)}))
        runs.append([false_signs(result.shrink(empirical_null=e), truth) for e in (True, False)])
    (share, calls), (plain_share, plain_calls) = np.mean(runs, axis=0)
    assert share < min(0.05, plain_share / 2)
    assert calls > 0.7 * plain_calls


@pytest.mark.parametrize("test", ON_COUNTS)
def test_independent_genes_are_not_widened_however_many_change(test, rng):
    means = np.exp(rng.uniform(4, 7, (3000, 1)) + np.outer(rng.normal(0, 0.5, 3000), GROUPS == "b"))
    counts = rng.negative_binomial(20, 20 / (20 + means))
    result = ON_COUNTS[test](counts, pd.DataFrame({"group": GROUPS}))
    shrunk, plain = result.shrink(), result.shrink(empirical_null=False)
    pd.testing.assert_frame_equal(shrunk.table, plain.table, check_exact=True)
    assert "widened" not in repr(shrunk)


def test_the_widening_is_named_and_follows_the_data_alone(rng):
    golub = ms.datasets.golub()
    values, groups = np.array(golub.values), golub.samples["group"].to_numpy()
    values[:50, 0], values[50] = np.nan, 1
    shrunk = ms.moderated_t(values, groups).shrink()
    assert "widened by 2" in shrunk.notes[-1]
    order, sheet = rng.permutation(len(values)), pd.DataFrame({"group": groups})
    other = ms.lm(values[order], "~ group", samples=sheet).compare("group").shrink()
    np.testing.assert_allclose(other.table["lfsr"], shrunk.table["lfsr"][order], atol=1e-3)


@pytest.mark.parametrize("formula", ["~ group + (1 | subject)", "~ group + subject"])
def test_a_shared_factor_is_allowed_for_within_subjects(formula, rng):
    sheet = pd.DataFrame({"subject": np.repeat(list("stuvwxyz"), 2), "group": list("ab") * 8})
    # The factor's paired t is 1.9, which one study in ten has by chance.
    factor = np.outer(np.array([-1, 1] * 4) + 1.9 / np.sqrt(7), [-0.5, 0.5]).ravel()
    values = rng.standard_normal((2000, 16)) + rng.standard_normal((2000, 8)).repeat(2, axis=1)
    values += np.outer(rng.standard_normal(2000), 1.5 * factor)
    result = ms.lm(values, formula, samples=sheet).compare("group")
    calls = [
        (result.shrink(empirical_null=e).table["s_value"] <= 0.05).sum() for e in (True, False)
    ]
    assert calls[0] < calls[1] / 5


def test_a_pickle_is_not_silently_shrunk_otherwise():
    result = ms.moderated_t(ms.datasets.golub(), "group")
    restored = pickle.loads(pickle.dumps(result))
    with pytest.raises(ms.ModstatError, match="empirical_null=False"):
        restored.shrink()
    tables = [own.shrink(empirical_null=False).table for own in (result, restored)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("question", [{}, {"threshold": 1}, {"alternative": "less"}])
def test_a_group_of_zeros_keeps_the_evidence_of_its_test(rng, question):
    means = np.exp(rng.uniform(2, 7, (2000, 1))) * np.ones(6)
    means[:200, 3:] *= np.exp(rng.standard_normal((200, 1)))
    counts = rng.negative_binomial(20, 20 / (20 + means))
    counts[:3] = [[0, 0, 0, 1, 0, 1], [0, 0, 0, 25, 18, 21], [0, 0, 0, 900, 1100, 1000]]
    fit = ms.glm(counts, "~ group", samples=pd.DataFrame({"group": GROUPS}))
    result = fit.compare("group", **question)
    weak, clear, strong = result.shrink().table[:3].itertuples()
    assert abs(weak.effect) < 0.5
    assert weak.lfsr > 0.5
    assert 2 < clear.effect < strong.effect < result.table["effect"][2]
    assert max(strong.lfsr, clear.lfsr) < 0.01
    assert strong.se > 0.7 * result.table["se"][2]


def test_only_the_effects_change_and_untested_genes_take_no_part(rng):
    values = study(rng, 500)[0]
    result = ms.moderated_t(np.vstack([values, np.full((3, 6), np.nan)]), GROUPS)
    shrunk = pickle.loads(pickle.dumps(result.shrink()))
    same = ["mean", "statistic", "p_value", "adj_p_value", "status"]
    pd.testing.assert_frame_equal(shrunk.table[same], result.table[same])
    alone = ms.moderated_t(values, GROUPS).shrink()
    np.testing.assert_allclose(shrunk.interval()[:500], alone.interval(), atol=1e-6)
    assert shrunk.table[500:][["effect", "se", "lfsr", "s_value"]].isna().all(axis=None)
    assert "s-value" in repr(shrunk)


def test_the_side_threshold_and_unit_of_the_test_do_not_matter(rng):
    values, columns = study(rng, 500)[0], ["effect", "se", "lfsr"]
    plain = ms.moderated_t(values, GROUPS).shrink().table[columns]
    for options in ({"alternative": "less"}, {"threshold": 1}):
        other = ms.moderated_t(values, GROUPS, **options).shrink().table[columns]
        np.testing.assert_allclose(other, plain, atol=1e-6)
    small = ms.moderated_t(values * 1e-8, GROUPS).shrink().table[columns] * [1e8, 1e8, 1]
    np.testing.assert_allclose(small, plain, atol=1e-4)


def test_a_count_test_against_a_threshold_is_not_taken_for_one_against_zero(rng):
    means = 300 * np.exp2(np.outer(rng.normal(0, 0.7, 500), GROUPS == "b"))
    counts = rng.negative_binomial(50, 50 / (50 + means))
    fit = ms.glm(counts, "~ group", samples=pd.DataFrame({"group": GROUPS}))
    plain, other = (fit.compare("group", threshold=t).shrink().table["effect"] for t in (0, 1))
    assert plain.equals(other)


def test_each_comparison_has_its_own_prior(rng):
    sheet = pd.DataFrame({"group": list("aabbcc")})
    result = ms.lm(study(rng, 500)[0], "~ group", samples=sheet).compare("group", reference="a")
    pd.testing.assert_frame_equal(result.shrink()[1].table, result[1].shrink().table)


def test_the_same_bits_on_any_number_of_threads(rng, set_threads):
    result, tables = ms.moderated_t(study(rng)[0], GROUPS), []
    for count in (1, 3):
        set_threads(count)
        tables.append(result.shrink().table)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_plots_draw_the_shrunken_effects(rng):
    values = study(rng, 500)[0]
    for shrunk in (ms.moderated_t(values, GROUPS).shrink(), ms.sam(values, GROUPS).shrink()):
        for draw, axis in ((ms.plot.volcano, 0), (ms.plot.mean_difference, 1)):
            ax = draw(shrunk, labels=0, ax=Figure().subplots())
            drawn = np.concatenate(
                [dots.get_xydata()[:, axis] for dots in ax.lines if dots.get_marker() != "None"]
            )
            np.testing.assert_allclose(np.sort(drawn), np.sort(shrunk.table["effect"]))
            assert "Shrunken" in ax.get_xlabel() + ax.get_ylabel()


def test_what_cannot_be_shrunk(rng):
    values = study(rng, 200)[0]
    result = ms.moderated_t(values, GROUPS)
    for shrink, message in [
        (ms.oneway_f(values, list("aabbcc")).shrink, "no single effect"),
        (ms.moderated_t(values[:20], GROUPS).shrink, "needs 100 with a test"),
        (result.shrink().shrink, "already"),
        (lambda: result.shrink(-1), "0 or more"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            shrink()
