"""The values behind a result, on a scale on which samples can be compared."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import sum_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.scale import LOG_CEILING, preview
from modstat.errors import ModstatError
from modstat.generalised.fit import GlmFit
from modstat.linear.voom import VoomFit
from modstat.models.arguments import SampleOrCell, split
from modstat.models.fit import ModelResult
from modstat.prepare.cpm import log_cpm
from modstat.results.result import Result

LOG_CPM = "log₂ counts per million"
# As in `log_cpm`.
_PRIOR_COUNT = 2


@dataclass(frozen=True, eq=False)
class Values:
    data: Dataset
    unit: str
    # What they were made from, if that was counts.
    counts: Dataset | None = None

    def library_sizes(self) -> Floats | None:
        return None if self.counts is None else totals(self.counts)


def totals(data: Dataset) -> Floats:
    """The sum of each sample's values."""
    return sum_blocks(partial(np.nansum, axis=0), data)


def _log_cpm(millions: float, row: Floats | None, counts: Floats, cells: Floats | None) -> Floats:
    offsets = row if cells is None else cells
    if offsets is not None:
        known = np.ma.masked_invalid(offsets)
        counts = counts * np.exp(known.mean(axis=-1, keepdims=True) - known).filled(np.nan)
    return np.log2((counts + _PRIOR_COUNT) / millions)


def _normalised(counts: Dataset, offsets: SampleOrCell | None) -> Values:
    """Each count as in a library of typical size, by the fit's own offsets."""
    sizes, (row, cells) = totals(counts), split(offsets)
    millions = np.exp(np.log(sizes[sizes > 0]).mean()) / 1e6
    return Values(
        transform_blocks(partial(_log_cpm, millions, row), counts, cells), LOG_CPM, counts
    )


def _proportions(row: Floats | None, successes: Floats, cells: Floats | None) -> Floats:
    trials = row if cells is None else cells
    return successes if trials is None else successes / np.where(trials > 0, trials, np.nan)


def _of_unknown_scale(data: Dataset) -> Values:
    """Rank tests and SAMseq take values that were never logged, and so are large and skewed."""
    values = preview(data)
    values = values[np.isfinite(values)]
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99]) if values.size else (0, 0, 0)
    if high <= LOG_CEILING or high - middle <= 3 * (middle - low):
        return Values(data, "Expression")
    if values.min() >= 0 and not (values % 1).any():
        with suppress(ModstatError):
            return Values(log_cpm(data), LOG_CPM, data)
    return Values(transform_blocks(_signed_log, data), "log₂(value + 1)")


def _signed_log(block: Floats) -> Floats:
    return np.sign(block) * np.log2(np.abs(block) + 1)


def values_behind(result: Result) -> Values | None:
    """None if the result does not hold its data."""
    if (data := result.data) is None or len(data.genes) != len(result.genes):
        return None
    fit = result.source if isinstance(result, ModelResult) else None
    if isinstance(fit, VoomFit) or (isinstance(fit, GlmFit) and fit.model.family.is_count):
        return _normalised(data, fit.observations.offsets)
    if isinstance(fit, GlmFit) and fit.model.family.is_proportion:
        row, cells = split(fit.observations.trials)
        return Values(transform_blocks(partial(_proportions, row), data, cells), "Proportion")
    return Values(data, "log₂ expression") if data.record.is_log2 else _of_unknown_scale(data)
