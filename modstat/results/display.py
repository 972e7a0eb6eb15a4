"""How a result shows itself in a terminal and a notebook."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from modstat.results.comparison import Comparison

PREVIEW_ROWS = 5
HIT_LEVEL = 0.05
_format_number = "{:.4g}".format


def sided(method: str, alternative: str) -> str:
    """The name of a test, with its side if it has only one."""
    return method if alternative == "two-sided" else f"{method} (one-sided, {alternative})"


def hits(part: Comparison, rows: str = "gene", fdr: float = HIT_LEVEL) -> str:
    """How many rows a comparison calls, and in which direction."""
    if not part.status.ok.any():
        return f"no {rows} tested"
    is_hit = part.adjusted <= fdr
    text = f"{is_hit.sum():,} at FDR {100 * fdr:g}%"
    if part.effect is None:
        return text
    effects = part.effect[is_hit]
    return f"{text} ({(effects > 0).sum():,} up, {(effects < 0).sum():,} down)"


def counts(parts: Sequence[Comparison], rows: str) -> Iterator[tuple[str, str]]:
    """The tests that were picked, each comparison's hits, and the rows with each status."""
    picked = [(part.test, part.reason) for part in parts]
    is_shared = len(set(picked)) == 1
    for part in parts[:1] if is_shared else parts:
        if part.reason or (part.test and not is_shared):
            text = ", since ".join(filter(None, [part.test, part.reason]))
            yield "Test", text if is_shared else f"{part.name}: {text}"
    statuses: Counter[str] = Counter()
    for part in parts:
        yield "Hits", ("" if len(parts) == 1 else f"{part.name}: ") + hits(part, rows)
        if part.observed and (sides := part.observed.on_off()).any():
            reference, level = part.observed.groups
            n_up, n_down = (sides > 0).sum(), (sides < 0).sum()
            yield "On/off", f"{n_up:,} only in {level}, {n_down:,} only in {reference}"
        found = np.bincount(part.status.codes, minlength=len(part.status.labels))
        statuses.update(dict(zip(part.status.labels, found.tolist(), strict=True)))
    yield "Status", ", ".join(f"{count:,} {status}" for status, count in statuses.items())


def as_summary(title: str, summary: Iterable[tuple[str, Any]], preview: pd.DataFrame) -> str:
    lines = [title, *(f"  {name:<8} {value}" for name, value in summary)]
    if len(preview):
        lines += ["", preview.to_string(float_format=_format_number, max_colwidth=30)]
    return "\n".join(lines)


def as_html(title: str, summary: Iterable[tuple[str, Any]], preview: pd.DataFrame) -> str:
    lines = "".join(f"<br>{escape(name)}: {escape(str(value))}" for name, value in summary)
    table = preview.to_html(float_format=_format_number, border=0) if len(preview) else ""
    # These classes keep notebooks from typesetting an id such as $x$.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(title)}</strong>{lines}</p>{table}</div>"
    )
