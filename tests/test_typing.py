"""A type checker accepts a user's right calls, and catches the wrong ones."""

from pathlib import Path

import pytest

SCRIPT = """
import numpy as np

import modstat as ms

data = ms.datasets.geuvadis()
fit = ms.glm(data, "~ sex", family="nb", offset=None)
fit.compare("sex", "Male", "Female", method="ql").decide("global")
fit.contrast({"Male": 1, "Female": -1})
fit.contrast(np.eye(2), joint=True)
fit.predict({"sex": "Male"})
ms.voom(data, "~ sex").compare("sex", ["Male"], threshold=1, alternative="less").top(3)
ms.lm(np.ones((3, 4)), [[1], [1], [1], [1]], weights=[1, 2, 1, 2]).contrast([1])
ms.ratio_normalise(ms.log2(data, pseudocount=1))[:5].samples
ms.log_cpm(np.ones((3, 4))).ravel()
ms.log2(data=data, pseudocount=1).samples
ms.cpm(counts=data).samples

ms.log_cpm(data).ravel()  # wrong
ms.log2(data, nonpositive="nan")  # wrong
ms.glm(data, "~ sex", family="negbin")  # wrong
fit.compare("sex", treshold=1)  # wrong
fit.test("sex", method="limma")  # wrong
ms.voom(data, "~ sex").compare("sex", alternative="bigger")  # wrong
ms.lm("counts.csv", "~ sex")  # wrong
"""


def test_mypy_reports_the_wrong_lines_and_no_others(monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(Path(__file__).parents[1])
    report = api.run(
        ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "-c", SCRIPT]
    )[0]
    found = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    lines = enumerate(SCRIPT.splitlines(), start=1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, report
