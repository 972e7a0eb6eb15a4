"""The design columns that one ingredient of a formula makes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.design.parsing import SPELLINGS, Ingredient
from modstat.design.variables import Points, Variable
from modstat.errors import ModstatError, listing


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
