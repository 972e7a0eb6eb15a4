"""From the user's labels to the samples, design and labellings of one kind of response."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.labels import (
    Factor,
    complete_samples,
    paired_positions,
    sample_column,
    sample_factor,
    sample_numbers,
)
from modstat.data.types import MissingSamples
from modstat.design.design import build_design
from modstat.errors import ModstatError, check_choice, listing
from modstat.numerics.relabel import Flips, Shuffles, count_distinct
from modstat.permutation.scores import Cox

# What each kind needs, and what else it may take.
_ARGUMENTS = {
    "one-class": ((), ()),
    "two-class": (("groups",), ("level", "reference", "blocks")),
    "paired": (("groups", "pairs"), ("level", "reference")),
    "multiclass": (("groups",), ("blocks",)),
    "quantitative": (("groups",), ("blocks",)),
    "survival": (("groups", "event"), ("blocks",)),
}
# Times closer than this are tied.
_SAME_TIME = 1e-8
_MAX_DIGITS = 250
_MAX_PLAIN_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Response:
    """Rows are the `samples` that are used, or else the pairs: references first, then partners."""

    kind: str
    name: str
    samples: Ints
    labellings: Shuffles | Flips
    # What the genes are regressed on: a column, or one for each class but the first.
    columns: Floats
    groups: Factor | None = None
    # Orthonormal columns for `adjust_for`, a row for each sample.
    covariates: Floats | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `sam` that describe the response."""

    groups: Any
    level: Hashable
    reference: Hashable
    pairs: Any
    event: Any
    blocks: Any


def read_response(
    data: Dataset,
    request: Request,
    kind: str | None,
    adjust_for: str | None,
    missing: MissingSamples,
) -> Response:
    kind = _implied_kind(data, request) if kind is None else kind
    _check_arguments(kind, request)
    usable = np.full(data.shape[1], True)
    response = _of_samples(data, request, kind, usable, missing)
    if adjust_for is None:
        return response
    if not isinstance(adjust_for, str):
        raise ModstatError(
            'adjust_for= takes a formula such as "~ age + C(batch)". Put the covariates in the '
            "sample sheet, or pass them as samples=."
        )
    design = build_design(data.view(samples=response.samples), adjust_for, missing)
    if design.kept is not None:
        usable = np.isin(np.arange(len(usable)), response.samples[design.kept])
        response = _of_samples(data, request, kind, usable, missing)
        design = build_design(data.view(samples=response.samples), adjust_for, missing)
    if design.random:
        raise ModstatError(
            f"adjust_for={adjust_for!r} has a random term, which SAM cannot fit. Pass its column "
            "as blocks= or pairs=, or use ms.lm."
        )
    data.note(*design.notes)
    return replace(response, covariates=design.basis.q)


def _of_samples(
    data: Dataset, request: Request, kind: str, usable: Mask, missing: MissingSamples
) -> Response:
    if kind == "one-class":
        check_choice("missing_samples", missing, ("error", "drop"))
        samples = np.flatnonzero(usable)
        response = Response(
            kind, "mean - 0", samples, Flips(len(samples)), np.ones((len(samples), 1))
        )
    elif kind in ("quantitative", "survival"):
        response = _numeric(data, request, kind, usable, missing)
    else:
        response = _grouped(data, request, kind, usable, missing)
    if count_distinct(response.labellings) == 1:
        raise ModstatError(
            f"No relabelling changes {response.name!r}: the response is the same in all samples, "
            "or in all samples of each block. Check it, or leave blocks= out."
        )
    return response


def _implied_kind(data: Dataset, request: Request) -> str:
    if request.event is not None:
        return "survival"
    if request.pairs is not None:
        return "paired"
    if request.level is not None or request.reference is not None:
        return "two-class"
    if request.groups is None:
        return "one-class"
    groups = Factor.of(sample_column(data, request.groups, "groups"))
    if len(groups.levels) <= 2:
        return "two-class"
    # In a large study most ages are repeated, but some are not.
    typical = np.min if len(groups.levels) > _MAX_PLAIN_CLASSES else np.median
    if all(isinstance(level, Real) for level in groups.levels) and typical(groups.sizes) < 2:
        raise ModstatError(
            f"{groups.name!r} holds {len(groups.levels)} numbers, some of them in one sample only. "
            'Pass kind="quantitative" for a measurement, event= for survival times, or '
            'kind="multiclass" for class labels.'
        )
    return "multiclass"


def _check_arguments(kind: str, request: Request) -> None:
    check_choice("kind", kind, _ARGUMENTS)
    needed, optional = _ARGUMENTS[kind]
    for name, value in vars(request).items():
        if value is None and name in needed:
            raise ModstatError(f"A {kind} SAM needs {name}=. Give a value for each sample.")
        if value is not None and name not in needed + optional:
            raise ModstatError(f"A {kind} SAM has no use for {name}=. Leave it out.")


def _blocks(data: Dataset, given: Any, wanted: Mask, missing: MissingSamples) -> Factor:
    if given is None:
        return Factor("blocks", (0,), np.where(wanted, 0, -1))
    return sample_factor(data, given, "blocks", missing, among=wanted)


def _grouped(
    data: Dataset, request: Request, kind: str, usable: Mask, missing: MissingSamples
) -> Response:
    groups = sample_factor(data, request.groups, "groups", missing)
    if kind != "multiclass":
        groups = groups.two_levels(request.level, request.reference)
    groups = replace(groups, codes=np.where(usable, groups.codes, -1))
    if kind == "paired":
        samples = np.concatenate(paired_positions(data, groups, request.pairs, missing))
        n, used = len(samples) // 2, groups.take(samples)
        return Response(kind, groups.direction(), samples, Flips(n), np.ones((n, 1)), used)
    blocks = _blocks(data, request.blocks, groups.codes >= 0, missing)
    samples = np.flatnonzero(blocks.codes >= 0)
    used = groups.take(samples)
    if not (len(samples) and used.sizes.all()):
        raise ModstatError(
            f"Dropping unlabelled samples leaves a group of {groups.name!r} empty. Label them."
        )
    shuffles = Shuffles(used.codes, blocks.codes[samples])
    if np.log10(used.sizes).sum() > _MAX_DIGITS:
        raise ModstatError(
            "The multiclass score divides by the product of the class sizes, and that of "
            f"{groups.name!r} exceeds 1e{_MAX_DIGITS}. Merge classes, or use ms.oneway_f."
        )
    name = groups.name if kind == "multiclass" else groups.direction()
    columns = used.codes[:, None] == np.arange(1, len(used.levels))
    return Response(kind, name, samples, shuffles, columns.astype(np.float64), used)


def _numeric(
    data: Dataset, request: Request, kind: str, usable: Mask, missing: MissingSamples
) -> Response:
    columns = [sample_numbers(data, request.groups, "groups")]
    if kind == "survival":
        columns.append(_events(sample_column(data, request.event, "event")))
    blocks = _blocks(data, request.blocks, usable & complete_samples(columns, missing), missing)
    samples = np.flatnonzero(blocks.codes >= 0)
    if not len(samples):
        raise ModstatError(f"No sample has a value for {columns[0].name!r}. Check the column.")
    if kind == "survival":
        name = f"hazard over {columns[0].name}"
        codes = _survival_codes(*(column.iloc[samples] for column in columns))
        values = Cox(codes).log_rank_scores
    else:
        name = f"slope on {columns[0].name}"
        values = columns[0].to_numpy()[samples]
        codes = np.unique(values, return_inverse=True)[1]
    shuffles = Shuffles(codes, blocks.codes[samples])
    return Response(kind, name, samples, shuffles, (values - values.mean())[:, None])


def _events(column: pd.Series) -> pd.Series:
    """1 for an event and 0 for a censored time. Other codes do not say which is which."""
    words = column.astype(str).str.strip().str.lower()
    events = words.map({"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0})
    if (events.isna() & column.notna()).any():
        raise ModstatError(
            f"{column.name!r} holds {listing(column.dropna().unique())}. Code an event as 1 or "
            'True and a censored time as 0 or False, as with .map({"dead": 1, "alive": 0}).'
        )
    return events


def _survival_codes(times: pd.Series, event: pd.Series) -> Ints:
    if (times < 0).any():
        raise ModstatError(
            f"The samples {listing(times.index[times < 0])} have a negative time in "
            f"{times.name!r}. Correct them, or mark them as missing."
        )
    if not event.any():
        raise ModstatError(f"Every time is censored in {event.name!r}. SAM needs one event.")
    distinct, position = np.unique(-times, return_inverse=True)
    time = np.cumsum(np.diff(distinct, prepend=distinct[0]) >= _SAME_TIME)[position]
    return 2 * time + event.to_numpy(np.intp)
