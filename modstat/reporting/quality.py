"""The report's view of the samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.explore.pca import pca
from modstat.explore.quality import Likeness, outliers, strays
from modstat.numerics.rounding import is_rounding_noise
from modstat.plot.samples import box_quantiles
from modstat.reporting.study import Study, evenly, texts

# The checks use evenly spaced genes where the matrix is larger than this.
MAX_CELLS = 3_000_000
MAX_CORRELATED = 200
_COMPONENTS = 4
_FEWEST_SAMPLES = 3


def _components(values: Floats) -> dict[str, Any] | None:
    """Gaps get their gene's mean only where leaving those genes out would lose most."""
    frame = pd.DataFrame(values)
    varies = ~is_rounding_noise(frame.var(axis=1).to_numpy(), frame.mean(axis=1).to_numpy())
    values = values[varies & (frame.count(axis=1).to_numpy() > 1)]
    gaps = np.isnan(values)
    complete = ~gaps.any(axis=1)
    if len(values) < 2 or values.shape[1] < _FEWEST_SAMPLES:
        return None
    if complete.sum() >= max(len(values) / 2, 2):
        values, note = values[complete], "" if complete.all() else " with no missing value"
    else:
        values = np.where(gaps, np.nanmean(values, axis=1, keepdims=True), values)
        note = ", with each gap set to its gene's mean"
    fit = pca(values, _COMPONENTS, check_scale=False)
    return {
        "scores": fit.scores.to_numpy().T.tolist(),
        "shares": fit.variance_explained.tolist(),
        "note": f"From {len(values):,} genes{note}.",
    }


def _findings(study: Study, likeness: Likeness, ids: list[str]) -> Iterator[tuple[int, str]]:
    """Each sample that stands out, and how."""
    groups = study.groups
    codes = groups.codes[study.samples] if groups else np.zeros(len(ids), dtype=np.intp)
    for sample, ratio in outliers(likeness, codes):
        yield (
            sample,
            f"{ids[sample]} is an outlier: it is {ratio:.1f} times as far from its nearest sample "
            "as is usual here. Check its quality.",
        )
    for sample, other in strays(likeness, codes) if groups else ():
        assert groups is not None
        yield (
            sample,
            f"{ids[sample]} is labelled {groups.levels[codes[sample]]}, but sits with the "
            f"{groups.levels[other]} samples. Check its label, and whether a batch explains it.",
        )


def quality(study: Study) -> dict[str, Any] | None:
    """The numbers behind the plots of samples, and what stands out in them, in words."""
    if study.values is None:
        return None
    data, samples = study.values.data, study.samples
    genes = evenly(data.shape[0], MAX_CELLS // len(samples))
    values, ids = (
        map_blocks(np.array, data.view(genes, samples)),
        texts(data.samples.index[samples]),
    )
    likeness = Likeness.of(Dataset(values))
    findings = list(_findings(study, likeness, ids))
    odd = sorted({sample for sample, _ in findings})
    order = np.argsort(study.groups.codes[samples], kind="stable") if study.groups else None
    order = np.arange(len(samples)) if order is None else order
    correlated = order[np.isin(order, [*order[evenly(len(order), MAX_CORRELATED)], *odd])]
    sizes, missing = study.values.library_sizes(), np.isnan(values).mean(axis=0)
    left_out = []
    if len(genes) < data.shape[0]:
        left_out.append(f"The checks of samples use {len(genes):,} evenly spaced rows.")
    if len(correlated) < len(samples):
        left_out.append(f"The map of correlations shows {len(correlated):,} samples.")
    return {
        "findings": [text for _, text in findings],
        "odd": odd,
        "leftOut": left_out,
        "librarySizes": None if sizes is None else sizes[samples],
        "missing": missing if missing.any() else None,
        "boxes": list(box_quantiles(np.ascontiguousarray(values.T)).T),
        "components": _components(values),
        "correlated": correlated.tolist(),
        "correlations": list(likeness.correlation[np.ix_(correlated, correlated)]),
    }
