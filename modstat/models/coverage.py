"""Which contrasts each gene can estimate from the samples it was seen in."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_genes
from modstat.data.labels import Factor
from modstat.design.design import Design
from modstat.design.formula import Formula
from modstat.design.hypothesis import Hypothesis
from modstat.models.solver import Solver
from modstat.results.status import ALL_MISSING, absent_in

NOT_ESTIMABLE = "not estimable"


def found_among(genes: Ints, listed: Ints) -> tuple[Ints, Ints]:
    """Which of `genes` are in the sorted list: their places in `genes`, and those in the list."""
    found = np.flatnonzero(np.isin(genes, listed))
    return found, np.searchsorted(listed, genes[found])


def _unpack(patterns: np.ndarray, n_samples: int) -> Mask:
    return np.unpackbits(patterns, axis=1, count=n_samples).view(bool)


def _is_estimable(solver: Solver, vectors: Floats, patterns: np.ndarray) -> Mask:
    return solver.is_estimable(_unpack(patterns, len(solver.q)), vectors)


def _absence(groups: Iterable[tuple[str, Mask]]) -> str:
    """The status that names these groups, save those that overlap an earlier one."""
    labels: list[str] = []
    covered: Mask | bool = False
    for label, members in groups:
        if not (members & covered).any():
            labels, covered = [*labels, label], covered | members
    return absent_in(*labels)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The genes that have lost rank, and the samples each was seen in, a bit per sample."""

    design: Design
    n_genes: int
    genes: Ints
    patterns: np.ndarray

    @classmethod
    def full(cls, design: Design, n_genes: int) -> "Coverage":
        return cls(design, n_genes, np.empty(0, np.intp), np.empty((0, 0), np.uint8))

    @classmethod
    def of(cls, design: Design, ranks: Ints, patterns: np.ndarray) -> "Coverage":
        """From every gene's rank, and its `np.packbits(observed, axis=1)`."""
        genes = np.flatnonzero(ranks < design.basis.rank)
        return cls(design, len(ranks), genes, patterns[genes])

    def take(self, genes: Ints) -> "Coverage":
        """The genes at these positions."""
        found, rows = found_among(genes, self.genes)
        return Coverage(self.design, len(genes), found, self.patterns[rows])

    def is_estimable(self, vectors: Floats) -> Mask:
        """Genes × contrasts."""
        estimable = np.ones((self.n_genes, vectors.shape[1]), dtype=bool)
        if len(self.genes):
            check = partial(_is_estimable, Solver(self.design.basis.q), vectors)
            estimable[self.genes] = map_genes(check, self.patterns)
        return estimable

    def reasons(self, hypothesis: Hypothesis) -> dict[str, Mask]:
        """For `Status.first_of`: the genes that cannot answer, by the group they are absent in."""
        if not len(self.genes):
            return {}
        failing = np.asarray(~self.is_estimable(hypothesis.vectors).all(axis=1))
        patterns = self.patterns[failing[self.genes]]

        def among_failing(holds: Mask | np.bool_) -> Mask:
            mask = np.zeros(self.n_genes, dtype=bool)
            mask[failing] = holds
            return mask

        reasons = {ALL_MISSING: among_failing(~patterns.any(axis=1))}
        if groups := self._needed_groups(hypothesis) if len(patterns) else []:
            absent = np.array([~(patterns & np.packbits(m)).any(axis=1) for _, m in groups])
            kinds, kind_of = np.unique(absent, axis=1, return_inverse=True)
            for kind, lacking in enumerate(kinds.T):
                if lacking.any():
                    label = _absence(compress(groups, lacking))
                    reasons[label] = among_failing(kind_of.ravel() == kind) | reasons.get(
                        label, False
                    )
        return {**reasons, NOT_ESTIMABLE: failing}

    def _needed_groups(self, hypothesis: Hypothesis) -> list[tuple[str, Mask]]:
        """The groups whose loss alone would leave the question without an answer."""
        if not (groups := sample_groups(self.design)):
            return []
        others = ~np.array([members for _, members in groups])
        spare = Solver(self.design.basis.q).is_estimable(others, hypothesis.vectors)
        return [group for group, row in zip(groups, spare, strict=True) if not row.all()]


# The groups of samples that a gene can be absent from.


def _level_label(factor: Factor, level: Hashable) -> str:
    return level if isinstance(level, str) else f"{factor.name} {level}"


def _cells(factors: tuple[Factor, ...]) -> dict[str, Mask]:
    codes = np.column_stack([factor.codes for factor in factors])
    return {
        ", ".join(_level_label(f, f.levels[code]) for f, code in zip(factors, cell, strict=True)): (
            codes == cell
        ).all(axis=1)
        for cell in np.unique(codes, axis=0)
    }


def _factor_groups(formula: Formula) -> list[tuple[str, Mask]]:
    crossings: list[tuple[Factor, ...]] = [(factor,) for factor in formula.factors.values()]
    for term in formula.terms:
        if len(crossed := set(filter(None, map(formula.factor_of, term)))) > 1:
            crossings.append(tuple(f for f in formula.factors.values() if f in crossed))
    return [cell for factors in crossings for cell in _cells(factors).items()]


def _indicator_groups(design: Design) -> list[tuple[str, Mask]]:
    is_indicator = np.isin(design.matrix, (0, 1)).all(axis=0) & (np.ptp(design.matrix, axis=0) > 0)
    names = np.array(design.columns)[is_indicator].tolist()
    members = design.matrix.T[is_indicator] == 1
    if not names:
        return []
    return [
        *zip(names, members, strict=True),
        ("the reference group", ~members.any(axis=0)),
        *((f"the reference of {name}", ~mask) for name, mask in zip(names, members, strict=True)),
    ]


def sample_groups(design: Design) -> list[tuple[str, Mask]]:
    """Levels, then cells of interactions, then what the design's 0/1 columns mark out."""
    groups = (_factor_groups(design.formula) if design.formula else []) + _indicator_groups(design)
    return [(label, members) for label, members in groups if members.any()]
