import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster import hierarchy

import modstat as ms


def names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_library_sizes(ax):
    counts = ms.datasets.geuvadis()[:, :10]
    bars = ms.plot.library_sizes(counts, ax=ax).collections[0].get_paths()
    assert_allclose([bar.vertices[:, 1].max() for bar in bars], counts.values.sum(axis=0) / 1e6)


def test_correlations_are_ordered_by_group(golub, ax):
    data, groups = golub[:300, :6], list("bababa")
    shown = ms.plot.correlations(data, groups, ax=ax).images[0].get_array()
    expected = data.to_frame().iloc[:, [1, 3, 5, 0, 2, 4]].corr()
    assert names(ax.xaxis) == expected.index.astype(str).tolist()
    assert_allclose(shown.filled(1), expected)


def test_missingness_is_by_sample_and_mean(ax):
    values = np.arange(40.0)[:, None] + np.zeros(4)
    values[:2, 0] = values[0, 1] = values[39, 3] = np.nan
    shares = ms.plot.missingness(np.vstack([values, [np.nan] * 4]), ax=ax).images[0].get_array()
    assert shares[0].tolist() == [100, 50, 0, 0]
    assert shares[-1].tolist() == [0, 0, 0, 50]
    assert not shares[1:-1].any()


def test_upset_joins_results_by_id(golub, result, ax):
    other = ms.mann_whitney(golub[::-2], "group")
    first, second = (set(r.top(fdr=0.01).index) for r in (result, other))
    sizes = sorted(map(len, [first & second, first - second, second - first]), reverse=True)
    ms.plot.upset([result, other], fdr=0.01, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == sizes
    assert names(ax.yaxis)[0] == f"AML - ALL, Welch t: {len(first)}"
    assert not ms.plot.upset([result, other], fdr=1e-99, ax=Figure().subplots()).patches
    with pytest.raises(ms.ModstatError, match="2 to 30"):
        ms.plot.upset(result)


def test_lambda_of_the_qq_plot(result, ax):
    expected = np.median(stats.chi2.isf(result.table["p_value"], 1)) / 0.454936
    assert ms.plot.qq(result, ax=ax).get_legend().get_title().get_text() == f"λ = {expected:.2f}"


def test_a_heat_map_has_a_bar_for_each_column_and_two_trees(golub, ax):
    data, genes = golub[:20], golub.genes.index[:20]
    data.samples["age"] = np.linspace(80, 20, 38)
    ms.plot.heatmap(data, genes, ["group", "age"], dendrogram=True, ax=ax)
    z = stats.zscore(data.values, axis=1, ddof=1)
    down, across = (hierarchy.leaves_list(hierarchy.linkage(v, "average")) for v in (z, z.T))
    assert_allclose(ax.images[0].get_array(), z[np.ix_(down, across)])
    assert [len(tree.get_segments()) for tree in ax.collections] == [19, 37]
    (strip,) = [child for child in ax.child_axes if child.images]
    assert names(strip.yaxis) == ["group", "age"]
    groups, ages = strip.images[0].get_array()[:, :, 0]
    assert np.array_equal(
        pd.factorize(groups)[0], pd.factorize(data.samples["group"].iloc[across])[0]
    )
    assert stats.spearmanr(ages, data.samples["age"].iloc[across])[0] < -0.99
    assert [child.get_ylim() for child in ax.child_axes if child.get_ylabel() == "age"] == [
        (20, 80)
    ]


def test_long_labels_fit(rng):
    long = "a very long name of a treatment, given for twenty-four hours " * 3
    frame = pd.DataFrame(rng.normal(size=(30, 6)), [f"{long}{i}" for i in range(30)])
    frame.columns, groups = frame.index[:6], [f"{long}a"] * 3 + [f"{long}b"] * 3
    result = ms.moderated_t(frame, groups)
    for draw in (
        lambda ax: ms.plot.volcano(result, ax=ax),
        lambda ax: ms.plot.p_histogram(result, ax=ax),
        lambda ax: ms.plot.distributions(frame, groups, ax=ax),
        lambda ax: ms.plot.heatmap(frame, result, groups, ax=ax),
    ):
        figure = Figure(layout="constrained")
        ax = draw(figure.subplots())
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert min(box.min) > -0.05
        assert all(box.max < figure.get_size_inches() + 0.05)
        assert min(ax.get_position().size) > 0.3


def test_axes_name_the_unit_only_where_it_is_known(golub, result):
    counts = ms.datasets.geuvadis()[:300, :8]
    counts.samples["g"] = list("ab") * 4
    logged = ms.log_cpm(counts)
    for known in (
        ms.voom(counts, "~ g").compare("g"),
        ms.glm(counts, "~ g").compare("g"),
        ms.lm(logged, "~ g").compare("g"),
        ms.welch_t(logged, "g"),
        ms.sam(logged, "g"),
    ):
        assert (
            ms.plot.volcano(known, ax=Figure().subplots()).get_xlabel() == "log₂ fold change: b - a"
        )
    assert ms.plot.volcano(result, ax=Figure().subplots()).get_xlabel() == "Effect: AML - ALL"


def test_a_heat_maps_trees_and_scales_stay_in_the_figure(golub):
    bars = golub.samples.assign(a_long_name_for_a_measured_quantity=np.linspace(5, 9, 38))
    ax = ms.plot.heatmap(golub, golub.genes.index[:30], bars, dendrogram=True)
    ax.figure.draw_without_rendering()
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().get_points())
