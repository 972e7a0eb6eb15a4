"""The intake of `lm`, `voom` and `glm`: data, design, offsets and weights, checked and aligned."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.scale import check_testable
from modstat.data.types import CellNumbers, Data, DesignLike, MissingSamples, Selector, Sheet
from modstat.design.design import Design, build_design
from modstat.models.arguments import AMOUNT, SampleOrCell, per_sample_or_cell
from modstat.models.hidden import HiddenCount, as_given, log_counts, logits, with_hidden_factors
from modstat.models.observations import Observations
from modstat.models.offsets import count_offsets, given_offsets

# What the values are, which decides how they are checked and what an offset means.
ResponseKind: TypeAlias = Literal["logged", "counts", "proportions", "any"]


@dataclass(frozen=True, eq=False)
class ModelInput:
    """What a model is fitted to. Everything is in the order of the design's samples."""

    data: Dataset
    design: Design
    # On the link's scale: natural logs of library sizes for counts.
    offsets: SampleOrCell | None
    weights: SampleOrCell | None
    trials: SampleOrCell | None
    # Lines for the summary.
    notes: tuple[str, ...]


def model_input(
    data: Data,
    design: DesignLike,
    kind: ResponseKind,
    *,
    samples: Sheet | None,
    layer: str | None,
    missing_samples: MissingSamples,
    check_scale: bool,
    offset: CellNumbers | None = None,
    weights: CellNumbers | None = None,
    trials: CellNumbers | None = None,
    needs_residuals: bool = True,
    hidden: HiddenCount = None,
    controls: Selector | None = None,
) -> ModelInput:
    """Check a model's arguments against each other, and keep the samples that the design can use.

    `needs_residuals` is false only where the variance is given.
    """
    whole = as_dataset(data, samples, layer, missing_samples)
    built = build_design(whole, design, missing_samples)
    if needs_residuals:
        built.check_residual_df()
    used = whole.view(samples=built.kept)
    check_testable(used, check_scale, logged=kind == "logged")
    if kind == "counts":
        offsets, *notes = count_offsets(data, whole, offset, built, check_scale)
    else:
        offsets, notes = given_offsets(whole, offset, built.kept, logged=kind == "proportions"), []
    given = ModelInput(
        used,
        built,
        offsets,
        per_sample_or_cell(whole, weights, "weights", built.kept, AMOUNT),
        per_sample_or_cell(whole, trials, "trials", built.kept, AMOUNT),
        (*whole.record.notes, *built.notes, *notes),
    )
    scale = {"counts": log_counts, "proportions": logits}.get(kind, as_given)
    cells = Observations(given.data, scale, given.weights, given.offsets, given.trials)
    built, found = with_hidden_factors(cells, built, hidden, controls)
    return replace(given, design=built, notes=given.notes + found)
