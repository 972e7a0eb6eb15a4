"""The variance that each fixed term explains."""

import numpy as np

from modstat.arrays import Floats
from modstat.design.basis import span
from modstat.design.design import Design


def _term_columns(design: Design) -> dict[str, Floats]:
    """Each term's columns, less what a constant and the terms within it explain.

    So the shares do not depend on how the factors are coded, or on the order of the terms.
    """
    matrix, ones = design.matrix, np.ones((len(design.matrix), 1))
    terms: dict[frozenset[object], list[int]]
    if design.formula is None:
        terms = {frozenset([name]): [position] for position, name in enumerate(design.columns)}
    else:
        terms = {frozenset(term): places for term, places in design.formula.terms.items()}
    columns = {}
    for term, places in terms.items():
        within = span(np.hstack([ones, *(matrix[:, terms[part]] for part in terms if part < term)]))
        own = span(np.hstack([within, matrix[:, places]]))
        left, singular, _ = np.linalg.svd(own - within @ (within.T @ own), full_matrices=False)
        if (singular > 0.5).any():
            (name,) = design.term_names(np.isin(np.arange(matrix.shape[1]), places))
            columns[name] = left[:, singular > 0.5]
    return columns


def fixed_variances(design: Design, coordinates: Floats) -> dict[str, Floats]:
    """By term: each gene's variance, over the samples, of the term's part of the fitted values."""
    if not (columns := _term_columns(design)):
        return {}
    # The columns are centred, so the fitted values' mean drops out.
    effects = (
        coordinates @ (np.linalg.pinv(np.hstack([*columns.values()]), 1e-9) @ design.basis.q).T
    )
    ends = np.cumsum([own.shape[1] for own in columns.values()])
    return {
        name: np.square(part).sum(axis=1) / (len(design.matrix) - 1)
        for name, part in zip(columns, np.split(effects, ends[:-1], axis=1), strict=True)
    }
