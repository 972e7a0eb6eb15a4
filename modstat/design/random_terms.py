"""Random terms, such as `(1 | subject)`, and whether the design can tell them apart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.data.labels import Factor
from modstat.design.basis import Basis, unit_columns
from modstat.design.formula import Formula, read_variables
from modstat.design.parsing import Bar
from modstat.errors import ModstatError, listing

# Each variance and each covariance counts as one. The cost of REML grows with its square.
MAX_VARIANCES = 30
_CONFOUNDED = 1e-7
_INVOLVED = 1e-4


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Effects that vary between groups of samples, with one covariance matrix for all groups.

    Sample i gains ``values[i] @ b[groups.codes[i]]``. `(1 | site/donor)` makes two terms, and
    `||` a term for each column.

    Attributes
    ----------
    groups
        The subjects, batches or cells of a crossing that have samples.
    values
        Samples × effects: a column of ones for the intercept, and the slopes' covariates.
    columns
        The names of the effects. ``"Intercept"`` comes first, if it is there.
    """

    groups: Factor
    values: Floats
    columns: tuple[str, ...]

    @property
    def has_intercept(self) -> bool:
        return self.columns[0] == "Intercept"

    @property
    def is_intercept(self) -> bool:
        return self.columns == ("Intercept",)

    @property
    def name(self) -> str:
        """The grouping, as "site:donor"; for slopes alone, as "time | subject"."""
        slopes = "" if self.has_intercept else " + ".join(self.columns) + " | "
        return slopes + self.groups.name

    @property
    def text(self) -> str:
        """As in a formula."""
        effects = ["1", *self.columns[1:]] if self.has_intercept else ["0", *self.columns]
        return f"({' + '.join(effects)} | {self.groups.name})"


def _crossing(factors: Sequence[Factor]) -> Factor:
    if len(factors) == 1:
        return factors[0]
    codes = np.column_stack([factor.codes for factor in factors])
    cells, codes = np.unique(codes, axis=0, return_inverse=True)
    levels = tuple(
        tuple(factor.levels[code] for factor, code in zip(factors, cell, strict=True))
        for cell in cells.tolist()
    )
    return Factor(":".join(factor.name for factor in factors), levels, codes.ravel())


def random_terms(bar: Bar, sheet: Mapping[str, pd.Series]) -> list[RandomTerm]:
    """The terms that one bar makes of a sheet without gaps."""
    groups = _crossing([Factor.of(sheet[name]) for name in bar.grouping])
    effects = Formula.of(bar.effects, read_variables(bar.effects, sheet), len(groups.codes))
    values, columns = effects.rows(), effects.columns
    if not bar.independent:
        return [RandomTerm(groups, values, columns)]
    return [RandomTerm(groups, values[:, [i]], (name,)) for i, name in enumerate(columns)]


def _covariances(term: RandomTerm, probes: Floats) -> Iterator[Floats]:
    """V·probes for each V that one of the term's variances or covariances multiplies."""
    values, codes = term.values.copy(), term.groups.codes
    if term.has_intercept:
        values[:, 1:] -= values[:, 1:].mean(axis=0)
    values = unit_columns(values)[0].T[:, :, None]
    sums = np.zeros((len(values), len(term.groups.levels), probes.shape[1]))
    for total, effect in zip(sums, values, strict=True):
        np.add.at(total, codes, effect * probes)
    for a, b in combinations_with_replacement(range(len(values)), 2):
        yield values[a] * sums[b, codes] + values[b] * sums[a, codes]


def _absorbed(term: RandomTerm, fixed: list[str]) -> ModstatError:
    fixed = [name for name in fixed if name != "Intercept"] or fixed
    return ModstatError(
        f"The random term {term.text} cannot be told from the fixed terms {listing(fixed)}, which "
        f"already give each {term.groups.name!r} its own effect. Keep one of the two. If each "
        f"group has only one {term.groups.name!r}, nothing replicates it, and any difference "
        "between groups may be one between these individuals."
    )


def _entangled(terms: list[RandomTerm], with_residual: bool) -> ModstatError:
    texts, name = " and ".join(term.text for term in terms), terms[-1].groups.name
    if with_residual:
        return ModstatError(
            f"{texts} cannot be told from the residual: each {name!r} has too few samples, once "
            "the fixed terms are fitted. Drop the random term, or its slopes."
        )
    if len(terms) > 1:
        return ModstatError(
            f"The random terms {texts} cannot be told from each other, since they group the "
            "samples alike. Keep one."
        )
    return ModstatError(
        f"The effects of {texts} cannot be told from each other, since they hardly vary within "
        f"a {name!r}. Drop a slope."
    )


def check_identified(
    terms: Sequence[RandomTerm], basis: Basis, term_names: Callable[[Mask], list[str]]
) -> None:
    """Refuse variances that no data could estimate.

    The residuals My have the covariance σ²M + Σθⱼ MVⱼM, so the θ are identified if and only if
    these matrices are linearly independent (Rao and Kleffe 1988). So that none is formed, they
    are compared by what they make of as many random vectors, which almost surely decides it.
    """
    count = sum(len(term.columns) * (len(term.columns) + 1) // 2 for term in terms)
    if count > MAX_VARIANCES:
        raise ModstatError(
            f"The random terms have {count:,} variances and covariances, and the limit is "
            f"{MAX_VARIANCES}. Drop some slopes, or write || to leave out their covariances."
        )
    q, rng = basis.q, np.random.default_rng(0)
    probes = rng.standard_normal((len(q), count + 1))
    probes -= q @ (q.T @ probes)
    owners, images = [], [probes.ravel() / np.linalg.norm(probes)]
    for term in terms:
        if not np.isfinite(term.values).all():
            raise ModstatError(f"The slopes of {term.text} are not finite. Correct the values.")
        values, codes = unit_columns(term.values)[0], term.groups.codes
        effects = values * rng.standard_normal(len(term.groups.levels))[codes, None]
        left = np.linalg.norm(effects - q @ (q.T @ effects), axis=0)
        if (lost := (left <= _CONFOUNDED) & values.any(axis=0)).any():
            weights = np.abs(basis.to_coefficients @ (q.T @ effects[:, lost])).max(axis=1)
            raise _absorbed(term, term_names(weights * basis.lengths > _INVOLVED))
        for image in _covariances(term, probes):
            owners.append(term)
            images.append((image - q @ (q.T @ image)).ravel())
    _, singular, right = np.linalg.svd(unit_columns(np.column_stack(images))[0], False)
    if singular[-1] <= _CONFOUNDED:
        involved = np.abs(right[singular <= _CONFOUNDED]).max(axis=0) > _INVOLVED
        tangled = dict.fromkeys(t for t, hit in zip(owners, involved[1:], strict=True) if hit)
        raise _entangled(list(tangled), involved[0])
