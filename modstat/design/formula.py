"""A formula bound to a sample sheet: its terms, and the design rows of any samples."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.labels import Factor
from modstat.design.parsing import MAX_COLUMNS, SPELLINGS, Ingredient, Term, too_wide, variables_of
from modstat.design.variables import Points, Variable
from modstat.errors import ModstatError, listing

# The design columns that one ingredient of a formula makes.


@dataclass(frozen=True, eq=False)
class Coding:
    """What each column adds to the ingredient's name, and the columns' values at any points."""

    suffixes: Sequence[str]
    at: Callable[[Points, int], Floats]


def _natural_spline(x: Any, df: int | None = None, knots: Any = None, _state: Any = None) -> Any:
    """Columns that span R's ns(). formulaic's cr() puts its knots elsewhere if x has ties."""
    from formulaic.transforms import TRANSFORMS

    x = np.asarray(x, dtype=np.float64)
    if "knots" not in _state:
        inner = np.quantile(x, np.arange(1, df or 1) / (df or 1)) if knots is None else knots
        every = np.array([x.min(), *np.sort(np.ravel(inner)), x.max()])
        if not (np.diff(every) > 0).all():
            raise ValueError(
                "its knots must be distinct and inside the range: lower df, or use C()"
            )
        _state.update(knots=every[1:-1].tolist(), spline={})
    if not _state["knots"]:
        return x
    return TRANSFORMS["cr"](x, knots=_state["knots"], constraints="center", _state=_state["spline"])


def _number(value: Any) -> Any:
    """True and False as 1 and 0."""
    if isinstance(value, pd.Series | np.ndarray) and pd.api.types.is_bool_dtype(value.dtype):
        return value.astype(np.float64)
    return value


@cache
def _context() -> dict[str, Any]:
    """What a formula can call besides formulaic's own transforms: the names that R users type."""
    from formulaic.utils.stateful_transforms import stateful_transform

    return {
        "ns": stateful_transform(_natural_spline),
        "c": lambda *values: list(values),
        "sin": np.sin,
        "cos": np.cos,
        "sqrt": np.sqrt,
        "pi": np.pi,
        "TRUE": True,
        "FALSE": False,
        "np": np,
        "_number": _number,
    }


def _unevaluable(ingredient: Ingredient, error: BaseException) -> ModstatError:
    return ModstatError(
        f"{ingredient.expression} cannot be evaluated: {error.__cause__ or error}. {SPELLINGS} "
        f"The columns it found in the sheet are: {listing(ingredient.variables, 20) or 'none'}."
    )


def listed_levels(ingredient: Ingredient) -> list[Any]:
    """The levels that `C(x, levels=…)` lists."""
    try:
        return list(eval(ingredient.levels or "()", dict(_context())))
    except (NameError, TypeError, ValueError, AttributeError) as error:
        raise _unevaluable(ingredient, error) from error


def _evaluate(ingredient: Ingredient, builder: Any, frame: pd.DataFrame, **options: Any) -> Any:
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            return builder.get_model_matrix(frame, context=_context(), **options)
    except (FormulaicError, ValueError, TypeError, LookupError) as error:
        raise _unevaluable(ingredient, error) from error


def _frame(variables: Sequence[Variable], values: Sequence[Any], size: int) -> pd.DataFrame:
    columns = (variable.column(own) for variable, own in zip(variables, values, strict=True))
    return pd.DataFrame({f"_{i}": column for i, column in enumerate(columns)}, pd.RangeIndex(size))


@dataclass(frozen=True, eq=False)
class _Computed:
    """An expression that formulaic has evaluated, with a state (knots, a mean) of its own."""

    ingredient: Ingredient
    variables: Sequence[Variable]
    spec: Any
    # The columns of the fitted samples, without the intercept.
    own: Floats

    def __call__(self, points: Points, size: int) -> Floats:
        if size == len(self.own) and all(points[v.name] is v.values for v in self.variables):
            return self.own
        # An expression such as x - x.mean() would mean something else on other samples. If it
        # does, then adding them changes the rows of the fitted ones.
        both = [np.concatenate([v.values, points[v.name]]) for v in self.variables]
        frame = _frame(self.variables, both, len(self.own) + size)
        built = np.asarray(_evaluate(self.ingredient, self.spec, frame), np.float64)
        own, new = np.split(built[:, -self.own.shape[1] :], [len(self.own)])
        if not (np.abs(own - self.own) <= 1e-9 * np.abs(self.own).max(axis=0)).all():
            raise ModstatError(
                "The formula computes something from all samples, such as x.mean(), so it has no "
                "value for other ones. Use center(x) or scale(x), or add a column to the sheet."
            )
        return new


def _computed(ingredient: Ingredient, variables: list[Variable], size: int) -> list[Coding]:
    from formulaic import Formula
    from formulaic.parser.types import Factor, Term

    frame, found = _frame(variables, [v.values for v in variables], size), []
    term = Term([Factor(ingredient.code, eval_method="python")])
    for intercept in ([Term([Factor("1", eval_method="literal")])], []):
        builder = Formula([*intercept, term])
        built = _evaluate(ingredient, builder, frame, output="numpy", na_action="ignore")
        spec, own = built.model_spec, np.asarray(built, np.float64)[:, len(intercept) :]
        names = spec.column_names[len(intercept) :]
        suffixes = [name.removeprefix(ingredient.code) for name in names]
        found.append(Coding(suffixes, _Computed(ingredient, variables, spec, own)))
        if not any(part.reduced for one in spec.structure[-1].scoped_terms for part in one.factors):
            break
    return found


def _numbers(variable: Variable, points: Points, _size: int) -> Floats:
    return variable.numbers(points[variable.name])[:, None]


def _indicators(name: str, codes: Ints, points: Points, _size: int) -> Floats:
    return np.asarray(points[name][:, None] == codes, dtype=np.float64)


def codings(ingredient: Ingredient, variables: Mapping[str, Variable], size: int) -> list[Coding]:
    """One coding; or for labels, whose columns add up to the intercept, a reduced and a full."""
    read = [variables[name] for name in ingredient.variables]
    if ingredient.form in ("coded", "computed"):
        return _computed(ingredient, read, size)
    variable = read[0]
    if variable.factor is None or (variable.is_numeric and not ingredient.is_labelled):
        return [Coding([""], partial(_numbers, variable))]
    levels, name = variable.factor.levels, variable.name
    codes = np.arange(len(levels))
    return [
        Coding([f"[T.{level}]" for level in levels[1:]], partial(_indicators, name, codes[1:])),
        Coding([f"[{level}]" for level in levels], partial(_indicators, name, codes)),
    ]


# A formula bound to a sample sheet: its terms, and the design rows of any samples.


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
