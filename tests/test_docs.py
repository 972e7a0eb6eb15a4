"""The manual is complete, its links hold, and its Python blocks run from top to bottom."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import modstat as ms
from modstat.results.result import DEFAULT

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    pytest.param(page, id=page.name)
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.values[0].read_text("utf-8")]
)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in BLOCK.findall(page.read_text(encoding="utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [
        f"{prefix}.{name}"
        for prefix, module in (("ms", ms), ("ms.plot", ms.plot), ("ms.datasets", ms.datasets))
        for name in module.__all__
    ]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def _parameters(function):
    """Without the keywords that the reference explains once."""
    shared = ("samples", "layer", "missing_samples", "check_scale")
    return [
        (p.name, p.kind, ... if p.default is DEFAULT else p.default)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and (p.name not in shared or p.kind != p.KEYWORD_ONLY)
    ]


def test_signatures_in_the_reference_are_the_real_ones():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    owners = {"ms": ms, "np": np, "fit": ms.Fit, "result": ms.ModelResult}
    rows = dict(re.findall(r"^\| `([\w.]+)\((.*?)\)` \|", reference, re.MULTILINE))
    for name, arguments in rows.items():
        listed = eval(f"lambda {arguments}: None", owners)
        assert _parameters(listed) == _parameters(eval(name, owners)), name
    functions = [name for name in ms.__all__ if inspect.isfunction(getattr(ms, name))]
    assert [name for name in functions if f"ms.{name}" not in rows] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", BLOCK.sub("", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []
