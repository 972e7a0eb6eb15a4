"""A formula bound to a sample sheet: its terms, and the design rows of any samples."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.labels import Factor
from modstat.design.coding import Coding, codings, listed_levels
from modstat.design.parsing import MAX_COLUMNS, Ingredient, Term, too_wide, variables_of
from modstat.design.variables import Points, Variable

# The codings whose columns are multiplied together; none for the intercept.
_Product: TypeAlias = Sequence[Coding]
# Ingredients, each with whether it has its full coding rather than its reduced one.
_Choice: TypeAlias = frozenset[tuple[Ingredient, bool]]


def _merged(margins: Iterable[_Choice]) -> list[_Choice]:
    """Fewer products with the same span: A and A × (b reduced) together are A × (b full)."""
    found: dict[_Choice, int] = {}
    for position, choice in enumerate(sorted(margins, key=len)):
        while options := [part for part in choice if not part[1] and choice - {part} in found]:
            _, ingredient = min((found[choice - {part}], part[0]) for part in options)
            rest = choice - {(ingredient, False)}
            del found[rest]
            choice = rest | {(ingredient, True)}
        found[choice] = position
    return list(found)


def _choices(
    terms: Sequence[Term], coded: Mapping[Ingredient, list[Coding]]
) -> list[list[_Choice]]:
    """For each term, the products that span those of its margins that no earlier term spans.

    This is patsy's and formulaic's rule, which keeps a complete design of full rank.
    """
    spanned: set[_Choice] = set()
    found = []
    for term in terms:
        ways = [[[(part, False)], []] if coded[part][1:] else [[(part, True)]] for part in term]
        margins = [frozenset(part for way in one for part in way) for one in product(*ways)]
        found.append(_merged(margin for margin in margins if margin not in spanned))
        spanned.update(margins)
    return found


def _multiplied(factors: _Product, points: Points, size: int) -> Floats:
    """Every product of a column from each, the first running fastest."""
    columns = factors[0].at(points, size) if factors else np.ones((size, 1))
    for coding in factors[1:]:
        more = coding.at(points, size)
        columns = more[:, :, None] * columns[:, None, :]
        columns = columns.reshape(size, math.prod(columns.shape[1:]))
    return columns


def _names(parts: Sequence[tuple[Ingredient, Coding]]) -> list[str]:
    each = [[part.expression + suffix for suffix in coding.suffixes] for part, coding in parts]
    return [":".join(reversed(names)) or "Intercept" for names in product(*reversed(each))]


def read_variables(terms: Sequence[Term], sheet: Mapping[str, pd.Series]) -> dict[str, Variable]:
    """In the sheet's order, so that no label depends on the order of the terms."""
    readers: dict[str, list[Ingredient]] = {name: [] for name in variables_of(terms)}
    for part in dict.fromkeys(part for term in terms for part in term):
        for name in part.variables:
            readers[name].append(part)
    return {
        name: Variable.of(
            column,
            {part.form for part in readers[name]},
            next((listed_levels(part) for part in readers[name] if part.levels), []),
        )
        for name, column in sheet.items()
        if name in readers
    }


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms, evaluated on the samples.

    Attributes
    ----------
    variables
        The columns of the sheet that it reads.
    terms
        The design columns of each term.
    """

    variables: Mapping[str, Variable]
    terms: Mapping[Term, list[int]]
    columns: tuple[str, ...]
    n_samples: int
    codings: Mapping[Ingredient, list[Coding]]
    _products: Sequence[_Product]

    @classmethod
    def of(cls, terms: Sequence[Term], variables: Mapping[str, Variable], size: int) -> "Formula":
        parts = dict.fromkeys(part for term in terms for part in term)
        coded = {part: codings(part, variables, size) for part in parts}
        if any(math.prod(len(coded[p][-1].suffixes) for p in term) > MAX_COLUMNS for term in terms):
            raise too_wide()
        columns: list[str] = []
        positions, products = {}, []
        for term, choices in zip(terms, _choices(terms, coded), strict=True):
            start = len(columns)
            for is_full in map(dict, choices):
                chosen = [(part, coded[part][-is_full[part]]) for part in term if part in is_full]
                products.append([coding for _, coding in chosen])
                columns += _names(chosen)
            if len(columns) > MAX_COLUMNS:
                raise too_wide()
            positions[term] = list(range(start, len(columns)))
        return cls(variables, positions, tuple(columns), size, coded, products)

    def with_covariates(self, covariates: Mapping[str, Floats]) -> "Formula":
        """The same, and then a term for each of these."""
        more = {name: Variable(name, values) for name, values in covariates.items()}
        terms = [*self.terms, *((Ingredient(name, (name,)),) for name in more)]
        return Formula.of(terms, {**self.variables, **more}, self.n_samples)

    @cached_property
    def factors(self) -> Mapping[str, Factor]:
        return {name: v.factor for name, v in self.variables.items() if v.factor}

    @cached_property
    def points(self) -> Points:
        """The samples themselves."""
        return {name: variable.values for name, variable in self.variables.items()}

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The variables as a sheet, a row per sample."""
        columns = {name: v.column(v.values) for name, v in self.variables.items()}
        return pd.DataFrame(columns, pd.RangeIndex(self.n_samples))

    @property
    def slopes(self) -> list[str]:
        """The variables that some term takes as quantities, rather than as labels."""
        numeric = [part for part, found in self.codings.items() if len(found) == 1]
        return [name for name in variables_of([tuple(numeric)]) if self.variables[name].is_numeric]

    def factor_of(self, ingredient: Ingredient) -> Factor | None:
        """The labels that an ingredient codes; `None` if it is numeric."""
        if ingredient.form in ("computed", "slope"):
            return None
        variable = self.variables[ingredient.variables[0]]
        return variable.factor if ingredient.is_labelled or not variable.is_numeric else None

    def rows(self, points: Points | None = None, size: int | None = None) -> Floats:
        """The design rows of `size` points; by default, of the samples."""
        points = self.points if points is None else points
        size = self.n_samples if size is None else size
        with np.errstate(all="ignore"):
            parts = [_multiplied(factors, points, size) for factors in self._products]
        return np.hstack(parts) if parts else np.empty((size, 0))

    def values(self, ingredients: Term) -> Floats:
        """The product of numeric ingredients, for each sample."""
        factors = [self.codings[part][-1] for part in ingredients]
        return _multiplied(factors, self.points, self.n_samples)
