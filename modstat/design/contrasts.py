"""Contrasts written out: as numbers, by name, or as text."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.ids import is_positional
from modstat.data.labels import Factor
from modstat.data.types import Data
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis, check_how_many
from modstat.design.margins import interacting, marginal_rows, without_rounding
from modstat.design.parsing import variables_of
from modstat.errors import ModstatError, listing

WrittenContrast: TypeAlias = str | Data | Mapping[str, float] | Mapping[Hashable, float]
WrittenContrasts: TypeAlias = WrittenContrast | Sequence[str] | Mapping[str, WrittenContrast]

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A cell names at most this many variables.
_MAX_PARTS = 6
_FEWER = "Pass the contrasts in batches."


class _Names:
    """What a contrast can add up: coefficients, and the means of levels and of cells."""

    def __init__(self, design: Design) -> None:
        self.design, self.formula = design, design.formula
        self.columns = {name: position for position, name in enumerate(design.columns)}
        # Each text, with the factors that have such a level.
        self.levels: dict[str, list[tuple[str, Hashable]]] = {}
        for factor in self.formula.factors.values() if self.formula else ():
            for level in factor.levels:
                self.levels.setdefault(str(level), []).append((factor.name, level))
        self._means: dict[str, Floats] = {}
        # For each contrast that is one level minus another: the factor, reference and level.
        self.pairs: dict[bytes, tuple[Factor, Sequence[Hashable]]] = {}

    def unknown(self, problem: str) -> ModstatError:
        levels = listing((text for text, owners in self.levels.items() if len(owners) == 1), 20)
        return ModstatError(
            f"{problem} A contrast adds up multiples of the coefficients "
            + listing(self.columns, 20)
            + (f", of the levels {levels}, or of cells written level:level." if levels else ".")
        )

    def _readings(self, part: str) -> list[tuple[str, Hashable]]:
        """A level; or a number, as a level or as the value of a covariate in an interaction."""
        found = self.levels.get(part := part.strip().strip("`"), [])
        if self.formula is None or not re.fullmatch(rf"-?{_NUMBER}", part):
            return found
        number, formula = float(part), self.formula
        return found + [
            (name, number)
            for name, variable in formula.variables.items()
            if variable.is_numeric and name not in dict(found)
            if (
                number in variable.factor.levels
                if variable.factor
                else interacting(formula, {name}) != {name}
            )
        ]

    def _cell(self, name: str) -> dict[str, Hashable]:
        """The variables that a name fixes. Of two readings, that in the formula's order holds."""
        assert self.formula is not None
        if len(self.levels.get(name, ())) == 1:
            return dict(self.levels[name])
        parts = name.split(":")
        options = product(*map(self._readings, parts)) if 1 < len(parts) <= _MAX_PARTS else ()
        cells = [dict(cell) for cell in options if len(dict(cell)) == len(parts)]
        if len(cells) > 1:
            order = variables_of(self.formula.terms)
            cells = [cell for cell in cells if list(cell) == sorted(cell, key=order.index)]
        if len(cells) != 1:
            raise self.unknown(f"{name!r} is not known, or could mean several things.")
        return cells[0]

    def _mean(self, name: str) -> Floats:
        """The contrast that gives a level's or a cell's mean, averaged over everything else."""
        if self.formula is None:
            raise self.unknown(f"{name!r} is not known.")
        if name not in self._means:
            variables = self.formula.variables
            point = {key: variables[key].coded([value]) for key, value in self._cell(name).items()}
            self._means[name] = marginal_rows(self.formula, [point], set(variables))[0]
        return self._means[name]

    def weighted(self, weights: Iterable[tuple[str, float]]) -> Floats:
        contrast, sizes = np.zeros((2, len(self.columns)))
        for name, weight in (terms := list(weights)):
            if name in self.columns:
                contrast[self.columns[name]] += weight
            else:
                contrast += (part := weight * self._mean(name))
                sizes += np.abs(part)
        contrast = without_rounding(contrast, sizes)
        if self.formula and sorted(weight for _, weight in terms) == [-1, 1]:
            names = [name for name, _ in sorted(terms, key=lambda term: term[1])]
            if all(len(self.levels.get(n, ())) == 1 and n not in self.columns for n in names):
                (factor, reference), (same, level) = (self.levels[name][0] for name in names)
                if factor == same:
                    self.pairs[contrast.tobytes()] = (
                        self.formula.factors[factor],
                        (reference, level),
                    )
        return contrast

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """For one name or number, and for a run of them joined by colons."""
        names = sorted(filter(None, {*self.columns, *self.levels}), key=len, reverse=True)
        part = "(?:" + "|".join(["`[^`]+`", *map(re.escape, names), _NUMBER]) + r")(?![\w.])"
        return re.compile(part), re.compile(rf"(?<![\w.]){part}(?:\s*:\s*{part})*")

    def _check_one_reading(self, name: str, text: str) -> None:
        """With the levels A, B and A+B, "(A+B)/2" could be half a level or a mean of two."""
        parts = [part.strip() for part in re.split(r"[-+]", name)]
        if len(parts) > 1 and all(part in self.columns or part in self.levels for part in parts):
            raise ModstatError(
                f"In the contrast {text!r}, {name} could be one name or a sum of "
                f"{listing(parts)}. Put each name in backticks, as `{name}` or `{parts[0]}`."
            )

    def read(self, text: str) -> Floats:
        from formulaic.errors import FormulaicError
        from formulaic.utils.constraints import LinearConstraints

        one, run = self._patterns
        used: dict[str, str] = {}

        def placeholder(found: re.Match[str]) -> str:
            if re.fullmatch(_NUMBER, found[0]):
                return found[0]
            for part in (parts := one.findall(found[0])):
                self._check_one_reading(part, text)
            return used.setdefault(":".join(part.strip("`") for part in parts), f"_{len(used)}_")

        # Names may hold any character, so the parser sees plain stand-ins.
        plain = re.sub("[–−]", "-", run.sub(placeholder, text))  # As word processors type a minus.
        try:
            parsed = LinearConstraints.from_spec(plain, list(used.values()))
        except (FormulaicError, ArithmeticError, LookupError, RuntimeError, ValueError) as error:
            raise self.unknown(f"The contrast {text!r} cannot be read.") from error
        if len(parsed.constraint_matrix) != 1 or parsed.constraint_values.any():
            raise self.unknown(
                f"{text!r} is not one contrast without a constant. Pass several as a list, and put "
                "names that are numbers in backticks."
            )
        return self.weighted(zip(used, _numbers(parsed.constraint_matrix[0]), strict=True))


def _numbers(given: Any) -> Floats:
    try:
        numbers = np.asarray(np.ma.asarray(given, dtype=np.float64).filled(np.nan))
    except (TypeError, ValueError) as error:
        raise ModstatError(f"The weights of a contrast must be numbers: {error}") from error
    if not np.isfinite(numbers).all():
        raise ModstatError("The weights of a contrast must be finite. Write 0 for an unused one.")
    return numbers


def _describe(names: Any, weights: Floats) -> str:
    used = [(name, weight) for name, weight in zip(names, weights, strict=True) if weight]
    text = "".join(
        (" - " if weight < 0 else " + ") + ("" if abs(weight) == 1 else f"{abs(weight):g}*") + name
        for name, weight in sorted(used, key=lambda pair: pair[1] < 0)
    )
    return text.removeprefix(" + ").strip() or "0"


def _single(known: _Names, given: Any) -> tuple[str, Floats]:
    design = known.design
    if isinstance(given, str):
        return given.strip(), known.read(given)
    if isinstance(given, Mapping) or (
        isinstance(given, pd.Series) and not is_positional(given.index)
    ):
        names = [str(name) for name, _ in given.items()]
        weights = _numbers([weight for _, weight in given.items()])
        if weights.ndim > 1 or len(set(names)) < len(names):
            raise known.unknown("Give each name once, with one number.")
        return _describe(names, weights), known.weighted(zip(names, weights, strict=True))
    weights = design.padded(_numbers(given))
    if weights.shape != (len(design.columns),):
        raise ModstatError(
            f"A contrast needs a number for each of the {len(design.own_columns)} coefficients "
            f"({listing(design.own_columns)}), but this has {weights.size}. A matrix of contrasts "
            "is coefficients × contrasts."
        )
    return _describe(design.columns, weights), weights


def _several(given: Any) -> list[tuple[Any, Any]]:
    """Each contrast with the user's name for it, if any."""
    if isinstance(given, pd.DataFrame):
        check_how_many(given.shape[1], _FEWER)
        named = not is_positional(given.columns)
        return [(name if named else None, column) for name, column in given.items()]
    if isinstance(given, Mapping):
        are_contrasts = [isinstance(v, str) or pd.api.types.is_list_like(v) for v in given.values()]
        return list(given.items()) if all(are_contrasts) else [(None, given)]
    if isinstance(given, list | tuple) and all(isinstance(one, str | Mapping) for one in given):
        return [(None, one) for one in given]
    if not isinstance(given, str | pd.Series) and (matrix := _numbers(given)).ndim == 2:
        check_how_many(matrix.shape[1], _FEWER)
        return [(None, column) for column in matrix.T]
    return [(None, given)]


def written_contrasts(
    design: Design, given: WrittenContrasts, joint: bool = False
) -> list[Hypothesis]:
    """One hypothesis for each contrast, or one for all."""
    names, texts, contrasts = [], [], []
    known, several = _Names(design), _several(given)
    check_how_many(len(several), _FEWER)
    for name, one in several:
        description, contrast = _single(known, one)
        names.append(description if name is None else str(name))
        texts.append(description)
        contrasts.append(contrast)
    if not names:
        raise known.unknown("No contrast was given.")
    matrix = np.column_stack(contrasts)
    if joint:
        whole = Hypothesis.of(design, ", ".join(names), matrix, joint=True)
        return [replace(whole, written=", ".join(texts))]
    return [
        replace(one, compared=known.pairs.get(own.tobytes()), written=text)
        for one, own, text in zip(
            Hypothesis.each(design, names, matrix), contrasts, texts, strict=True
        )
    ]
