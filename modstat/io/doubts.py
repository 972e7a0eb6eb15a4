"""Refusing a plain table in which the columns of numbers may not all be samples."""

from collections import Counter

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.errors import ModstatError, listing
from modstat.io.columns import Roles
from modstat.io.names import annotation_words, name_stem
from modstat.io.table import Table

FEWEST_ROWS, COMPARED_ROWS = 20, 400
# Samples share their genes' levels: most rank the genes alike, and on a like scale.
RELATED, UNRELATED = 0.7, 0.3
MOST_SCALE_RATIO = 50
MOST_LONG_MEASURES = 3


def _unlike_the_rest(values: Floats) -> Mask:
    """Which columns differ from most in kind, in scale, or in how they rank the genes."""
    frame = pd.DataFrame(values[:: 1 + len(values) // COMPARED_ROWS]).replace([-np.inf], np.nan)
    is_whole = (frame.round().eq(frame) | frame.isna()).all()
    size = frame.abs().mean()
    ranks = frame.rank(pct=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        agreement = ranks.corrwith(ranks.median(axis=1))
    return (
        (is_whole & (is_whole.mean() <= 0.5))
        | (is_whole & (frame.diff()[1:] > 0).all())
        | ~size.between(size.median() / MOST_SCALE_RATIO, size.median() * MOST_SCALE_RATIO)
        | ((agreement < UNRELATED) & (agreement.median() > RELATED))
    ).to_numpy()


def doubtful_columns(names: list[str], values: Floats) -> list[str]:
    """Those named like annotation, and those that are like no other in name or in values."""
    hints = [annotation_words(name) for name in names]
    uses = Counter(word for found in hints for word in found)
    doubtful = np.array([any(uses[word] < len(names) for word in found) for found in hints])
    stems = pd.Index(list(map(name_stem, names)))
    is_alone = ~stems.duplicated(keep=False)
    if is_alone.any() and len(values) >= FEWEST_ROWS and len(names) > 2:
        doubtful |= is_alone & _unlike_the_rest(values)
    return [name for name, doubt in zip(names, doubtful, strict=True) if doubt]


def refuse_columns(source: str, doubtful: list[str], has_sheet: bool) -> None:
    if doubtful:
        raise ModstatError(
            f"The columns {listing(doubtful, 30)} of {source} "
            + ("are missing from the sample sheet, and " if has_sheet else "hold numbers, but ")
            + "do not look like samples. If they describe the genes, name them in annotation=; "
            "if they are samples, list them in the sheet given as samples=."
        )


def check_not_long(table: Table, roles: Roles) -> None:
    """In a long table, two columns of labels cross: each pair of gene and sample has one row."""
    if roles.ids is None or len(roles.samples) > MOST_LONG_MEASURES or not roles.annotation:
        return
    first, first_labels = pd.factorize(table.text(roles.ids))
    if not 1 < len(first_labels) < len(table):
        return
    for column in roles.annotation:
        second, labels = pd.factorize(table.text(column))
        cells = len(np.unique(first * len(labels) + second))
        if len(labels) < cells == len(table) > len(first_labels) * len(labels) / 2:
            pair = [table.names[roles.ids], table.names[column]]
            if len(first_labels) < len(labels):
                pair.reverse()
            guess = (*pair, table.names[max(roles.samples)])
            raise ModstatError(
                f"{table.source} seems to be a long table, with a row per gene and sample. Name "
                f"its columns of genes, samples and values, such as long={guess!r}. If it is a "
                "matrix, pass a sheet that lists its samples."
            )
