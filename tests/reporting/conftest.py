import os
import shutil

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from modstat.reporting.page import write_report


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Writes a report and opens it. It must raise no error, and ask for nothing but itself."""
    context, problems = browser.new_context(offline=True), []
    context.set_default_timeout(60_000)

    def write_and_open(results, *sets, width=1400, **options):
        path = tmp_path / "report.html"
        write_report(results, path, *sets, **options)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 1000})
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready], #failure:not([hidden])")
        return page

    yield write_and_open
    context.close()
    assert problems == []


@pytest.fixture(scope="session")
def counts():
    """Three groups of four. The first 60 genes rise in B, and genes 40 to 119 in C."""
    rng, groups = np.random.default_rng(1), np.repeat(list("ABC"), 4)
    means = np.exp(rng.normal(5, 1, (600, 1))) * rng.uniform(0.7, 1.4, 12)
    means[:60, groups == "B"] *= 4
    means[40:120, groups == "C"] *= 3
    ids, samples = [f"g{i:03}" for i in range(600)], [f"s{i}" for i in range(12)]
    return ms.Dataset(
        pd.DataFrame(rng.poisson(rng.gamma(30, means / 30)), ids, samples),
        pd.DataFrame({"group": groups, "batch": list("xy") * 6, "age": range(30, 42)}, samples),
        pd.DataFrame({"symbol": [f"SYM{i}" for i in range(600)]}, ids),
    )


@pytest.fixture(scope="session")
def result(counts):
    return ms.voom(counts, "~ group").compare("group")
