import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import modstat as ms


def text_of(results, folder, part, *sets):
    ms.report(results, folder / "report.html", *sets)
    page = (folder / "report.html").read_text("utf-8")
    found = re.search(rf'<(\w+) id="{part}".*?>(.*?)</\1>', page, re.DOTALL)
    return html.unescape(found[2])


def test_the_call_repeats_the_analysis(counts, tmp_path):
    counts.to_frame().to_csv(tmp_path / "counts.csv")
    counts.samples.to_csv(tmp_path / "sheet.csv")
    data = ms.read(tmp_path / "counts.csv", samples=tmp_path / "sheet.csv")
    data = data[ms.filter_by_expr(data, "group", min_count=100)]
    result = ms.voom(data, "~ group").compare("group", "C", threshold=np.log2(1.2))
    script, namespace = text_of(result, tmp_path, "command"), {}
    exec(script, namespace)
    assert len(result.genes) < 600
    pd.testing.assert_frame_equal(namespace["result"].table, result.table)
    assert pickle.loads(pickle.dumps(result)).history == result.history


def test_results_share_the_lines_that_they_have_in_common(counts, tmp_path):
    logged = ms.log_cpm(counts)
    fit = ms.lm(logged, "~ group", weights=np.ones(12))
    results = [fit.compare("group"), fit.test("group"), ms.welch_t(logged, "batch")]
    assert text_of(results, tmp_path, "command").splitlines()[2:] == [
        "# Supply your own: counts, weights",
        "data = ms.log_cpm(counts)",
        "fit = ms.lm(data, '~ group', weights=weights)",
        "result = fit.compare('group')",
        "result = fit.test('group')",
        "result = ms.welch_t(data, 'batch')",
    ]


def test_every_step_of_an_analysis_is_recorded():
    """A step that the script left out would make it repeat another analysis."""
    made = re.compile(r"Dataset|Result|Fit\b")
    functions = [getattr(ms, name) for name in ms.__all__ if name.islower()]
    functions += [
        member
        for kind in (ms.Dataset, ms.Result, ms.SamResult, ms.LinearFit)
        for name in ("__getitem__", "with_values", "annotate", "shrink", "compare", "contrast")
        if (member := getattr(kind, name, None))
    ]
    unrecorded = [
        function.__name__
        for function in functions
        if made.search(str(getattr(function, "__annotations__", {}).get("return")))
        and not hasattr(function, "__wrapped__")
    ]
    assert unrecorded == []


def test_methods(result, tmp_path):
    sets = ms.fry(result, {"first": list(result.genes.index[:20])})
    text = text_of(result, tmp_path, "methods", sets)
    for fact in ("~ group", "600 genes in 12 samples", "Law", "Benjamini", "fry", ms.__version__):
        assert fact in text


def test_odd_samples_are_named(rng, tmp_path):
    values = rng.normal(size=(1000, 12))
    values[:200, 6:] += 3
    values[:, 4] += rng.normal(0, 2, 1000)
    frame = pd.DataFrame(values, columns=[f"s{i}" for i in range(12)])
    text = text_of(ms.moderated_t(frame, list("baaaaabbbbbb")), tmp_path, "findings")
    assert re.findall(r"<li>(.*?)[:.]", text) == [
        "s4 is an outlier",
        "s0 is labelled b, but sits with the a samples",
    ]


def test_a_typical_report_is_under_10_mb(rng, tmp_path):
    genes = pd.DataFrame(
        {"symbol": [rng.bytes(4).hex() for _ in range(20_000)]},
        [f"ENSG{number:011}" for number in rng.permutation(20_000)],
    ).assign(description=[rng.bytes(25).hex() for _ in range(20_000)])
    data = ms.Dataset(rng.normal(size=(20_000, 24)), pd.DataFrame({"g": list("abcd") * 6}), genes)
    ms.report(ms.lm(data, "~ g").compare("g"), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_bytes()
    assert len(page) < 10_000_000
    assert b'id="left-out"' not in page


def test_bad_requests_leave_the_earlier_file(result, counts, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    other = ms.camera(ms.voom(counts, "~ batch").compare("batch"), {"a": ["g001", "g002"]})
    for request, message in [
        (lambda: ms.report(result.fit, path), "not a VoomFit"),
        (lambda: ms.report(result.table, path), "not a DataFrame"),
        (lambda: ms.report([], path), "empty list"),
        (lambda: ms.report([result] * 101, path), "up to 200 comparisons"),
        (lambda: ms.report(result, path, names="name"), "'symbol'"),
        (lambda: ms.report(result, path, fdr=5), "between 0 and 1"),
        (lambda: ms.report(result, path, sets=result), "gene-set test"),
        (lambda: ms.report(result, path, sets=other), "not a comparison of the report"),
        (lambda: ms.report(result, tmp_path / "counts.csv"), r"in \.html"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            request()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("kind", ["sparse", "zarr", "dask"])
def test_any_storage_gives_the_same_report(kind, counts, tmp_path):
    import dask.array
    import zarr
    from scipy import sparse

    store = {"sparse": sparse.csr_array, "zarr": zarr.array, "dask": dask.array.from_array}[kind]
    values = ms.log_cpm(counts).values.copy()
    values[:5, :4] = np.nan
    blocks = [
        text_of(
            ms.welch_t(given, counts.samples["group"].tolist(), "B", "A"),
            tmp_path,
            "packed-numbers",
        )
        for given in (values, store(values))
    ]
    assert blocks[0] == blocks[1]


def test_awkward_ids_and_columns(rng, tmp_path):
    ids = pd.MultiIndex.from_product([["a", "a"], range(10)])
    frame = pd.DataFrame(rng.normal(size=(20, 6)), ids, range(6))
    data = ms.Dataset(frame)
    data.genes["lists"], data.genes["effect"] = [[1, 2]] * 20, pd.array([None, 1] * 10, "Int64")
    data.samples["day"] = pd.to_datetime(["2024-01-01", None] * 3)
    data.samples["treated"] = [True, False] * 3
    data.samples["mixed"], data.samples[0] = [1, "a", None, 2.5, "a", 1], np.nan
    data.samples["dose"] = pd.array([1, 2, None] * 2, "Int64")
    result = ms.welch_t(data, "treated").assign(when=pd.Timestamp(0), flag=True, size=np.inf)
    assert "True (3 samples) against False (3 samples)" in text_of(result, tmp_path, "summary")


def test_sets_are_tested_where_camera_can(result, counts, tmp_path):
    sets = {f"set{i}": list(result.genes.index[i : i + 30]) for i in range(3)}
    welch = ms.welch_t(ms.log_cpm(counts), "batch")
    assert "not be tested for 'y - x' (Welch t)" in text_of(
        [result, welch], tmp_path, "left-out", sets
    )
    assert "ms.camera(result, sets" in text_of(result, tmp_path, "command", sets)
    with pytest.raises(ms.ModstatError, match=r"over_representation.*also takes the result"):
        ms.report(welch, tmp_path / "report.html", sets)
    ms.report(welch, tmp_path / "report.html", ms.over_representation(welch, sets))


def test_a_model_is_described_once_and_a_threshold_in_words(counts, tmp_path):
    fit = ms.voom(counts, "~ group")
    results = [fit.compare("group", "B", threshold=1), fit.test("group")]
    assert text_of(results, tmp_path, "methods").count("A model with the design") == 1
    assert text_of(results, tmp_path, "summary").count("shown to exceed 1 in size") == 1


def test_a_named_contrast_is_spelt_out(counts, tmp_path):
    result = ms.voom(counts, "~ group").contrast({"treated": "(B + C)/2 - A"})
    assert "The estimate of (B + C)/2 - A." in text_of(result, tmp_path, "summary")
