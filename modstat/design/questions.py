"""Comparisons, interactions and tests of whole terms, asked in the words of the sample sheet."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.labels import Factor
from modstat.design import margins
from modstat.design.design import Design
from modstat.design.formula import Formula
from modstat.design.hypothesis import Hypothesis, check_how_many
from modstat.design.margins import Margin, interacting
from modstat.design.parsing import Ingredient, Term, parse, variables_of
from modstat.errors import ModstatError, check_flags, listing

# One level or value, or several.
Levels: TypeAlias = Hashable | Iterable[Hashable]
Within: TypeAlias = str | Sequence[str] | None
At: TypeAlias = Mapping[str, Levels] | None
References: TypeAlias = Mapping[str, Hashable] | Levels


def _as_list(given: Any) -> list[Any]:
    """One item or several as a list; `None` is none."""
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


def _formula(design: Design) -> Formula:
    if design.formula is None:
        raise ModstatError(
            "A design matrix has no factors to compare. Fit a formula, or use contrast() on the "
            f"coefficients {listing(design.columns)}."
        )
    return design.formula


def _variable(formula: Formula, name: Any) -> str:
    if isinstance(name, str):
        if name in formula.variables:
            return name
        for ingredient in formula.codings:
            if ingredient.expression == name and formula.factor_of(ingredient):
                return ingredient.variables[0]
    raise ModstatError(
        f"{name!r} is not a variable of the formula, whose variables are: "
        f"{listing(formula.variables, 20) or 'none'}."
    )


def _slope(formula: Formula, name: str) -> tuple[Margin, Term]:
    ingredients = tuple(part for part in formula.codings if name in part.variables)
    axis = margins.slopes(formula, ingredients[:1])
    if len(ingredients) > 1 or len(axis.labels) > 1:
        raise ModstatError(
            f"The effect of {name!r} is a curve, so it has no single slope. Compare two of its "
            f"values, as compare({name!r}, 2, 1), or test the whole curve with test()."
        )
    return axis, ingredients


def _check_interacts(formula: Formula, name: str, other: str) -> None:
    if other == name or other not in interacting(formula, {name}):
        raise ModstatError(
            f"The formula has no interaction of {name!r} and {other!r}, so the effect of one is "
            f"the same at every value of the other. Fit {name} * {other} to let it differ."
        )


def _held(formula: Formula, moving: list[str], within: Within, at: At) -> list[Margin]:
    if not isinstance(at, Mapping | None):
        raise ModstatError(f"at={at!r} must be a dict, such as at={{'time': '24h'}}.")
    held: dict[str, Margin] = {}
    for given, chosen in [*((name, None) for name in _as_list(within)), *(at or {}).items()]:
        name = _variable(formula, given)
        for other in moving:
            _check_interacts(formula, other, name)
        if not (values := _as_list(chosen) or formula.variables[name].distinct):
            raise ModstatError(
                f"{name!r} is a covariate, so it has no levels. Name its values, as "
                f"at={{{name!r}: [1, 2]}}, or write C({name}) in the formula."
            )
        check_how_many(len(values), "Name fewer values.")
        held[name] = margins.strata(formula, name, values)
    return list(held.values())


def _level_pairs(formula: Formula, name: str, level: Any, reference: Any) -> list[tuple[Any, Any]]:
    if pd.api.types.is_list_like(reference):
        raise ModstatError(
            "reference must be one level. To compare with the mean of several, use "
            'contrast("A - (B + C)/2").'
        )
    levels, known = _as_list(level), formula.variables[name].distinct
    if factor := formula.factors.get(name):
        levels = [factor.levels[factor.find(given)] for given in levels]
        reference = None if reference is None else factor.levels[factor.find(reference)]
    if known is None and (reference is None or not levels):
        raise ModstatError(f"{name!r} is a covariate: give two values of it, or none for a slope.")
    if known and reference is None:
        reference = known[1] if len(known) == 2 and levels == [known[0]] else known[0]
    if reference in levels:
        raise ModstatError(
            f"{reference!r} is both the level and the reference. Name another with reference=."
        )
    levels = levels or [other for other in known or () if other != reference]
    return [(other, reference) for other in dict.fromkeys(levels)]


def _all_pairs(formula: Formula, name: str, level: Levels, remedy: str) -> list[tuple[Any, Any]]:
    """Each level, of those named or else of all, with each before it."""
    variable = formula.variables[name]
    levels = _as_list(level) or list(variable.distinct or ())
    if factor := variable.factor:
        levels = [factor.levels[factor.find(given)] for given in levels]
    if len(levels := list(dict.fromkeys(levels))) < 2:
        raise ModstatError(f"all_pairs=True needs two or more values of {name!r}. List them.")
    check_how_many(math.comb(len(levels), 2), remedy)
    return [(later, earlier) for earlier, later in combinations(levels, 2)]


def _stratum_labels(held: list[Margin]) -> list[str]:
    return [" | " + ", ".join(one) if one else "" for one in product(*(a.labels for a in held))]


def _in_strata(formula: Formula, factor: Factor, held: list[Margin]) -> list[Factor]:
    """The factor among each stratum's samples. Holding a covariate leaves no sample out."""
    found = [factor.codes]
    for name, values in (item for axis in held for item in axis.points.items()):
        variable = formula.variables[name]
        inside = (variable.values == values[:, None]) | (variable.distinct is None)
        found = [np.where(members, codes, -1) for codes in found for members in inside]
    return [replace(factor, codes=codes) for codes in found]


def _ask(
    design: Design,
    moving: list[Margin],
    held: list[Margin],
    only: Term,
    remedy: str,
    group_sizes: Mapping[str, int] | None = None,
) -> list[Hypothesis]:
    check_how_many(math.prod(len(axis.labels) for axis in (*moving, *held)), remedy)
    contrasts = margins.crossed_contrasts(_formula(design), moving, held, only)
    effects = map(margins.product_label, product(*(axis.labels for axis in moving)))
    names = list(map("".join, product(effects, _stratum_labels(held))))
    return Hypothesis.each(design, names, contrasts, group_sizes)


def compare(
    design: Design,
    variable: str,
    level: Levels = None,
    reference: Hashable = None,
    within: Within = None,
    at: At = None,
    all_pairs: bool = False,
) -> list[Hypothesis]:
    """Each level minus the reference, or a covariate's slope, in each stratum."""
    check_flags(all_pairs=all_pairs)
    formula = _formula(design)
    name = _variable(formula, variable)
    held = _held(formula, [name], within, at)
    factor = formula.factors.get(name)
    remedy = f"List fewer levels, or ask whether any differ with test({name!r})."
    if all_pairs:
        if reference is not None:
            raise ModstatError("all_pairs=True has no single reference. Give one or the other.")
        pairs = _all_pairs(formula, name, level, remedy)
    elif factor is None and level is None and reference is None:
        axis, only = _slope(formula, name)
        return _ask(design, [axis], held, only, remedy)
    else:
        pairs = _level_pairs(formula, name, level, reference)
    check_how_many(len(pairs), remedy)
    sizes = None
    if factor:
        levels, references = zip(*pairs, strict=True)
        compared = factor.keep(dict.fromkeys(levels + references))
        sizes = dict(zip(map(str, compared.levels), compared.sizes.tolist(), strict=True))
    asked = _ask(design, [margins.differences(formula, name, pairs)], held, (), remedy, sizes)
    if factor is None:
        return asked
    each = zip(asked, product(pairs, _in_strata(formula, factor, held)), strict=True)
    return [replace(one, compared=(stratum, pair[::-1])) for one, (pair, stratum) in each]


def _references(formula: Formula, names: list[str], given: References) -> dict[str, Hashable]:
    """By factor. A level by itself belongs to the one factor that has it."""
    factors = {name: formula.factors[name] for name in names if name in formula.factors}
    if isinstance(given, Mapping):
        chosen = [([_variable(formula, name)], level) for name, level in given.items()]
    else:
        texts = {name: set(map(str, factor.levels)) for name, factor in factors.items()}
        chosen = [([n for n in texts if str(one) in texts[n]], one) for one in _as_list(given)]
    found: dict[str, Hashable] = {}
    for owners, level in chosen:
        if len(owners) != 1 or owners[0] not in factors or owners[0] in found:
            example = {name: factor.levels[0] for name, factor in factors.items()}
            raise ModstatError(
                f"reference={given!r} must name at most one level for each factor of the "
                f"interaction, as reference={example!r}."
            )
        found[owners[0]] = level
    return found


def interaction(
    design: Design,
    variables: Sequence[str],
    within: Within = None,
    at: At = None,
    reference: References = None,
) -> list[Hypothesis]:
    """Every difference of differences (or of slopes) between the variables."""
    formula = _formula(design)
    names = [_variable(formula, variable) for variable in variables]
    for name, other in combinations(names, 2):
        _check_interacts(formula, name, other)
    references = _references(formula, names, reference)
    remedy = f"Name a level of each factor in reference=, or use test({':'.join(names)!r})."
    moving: list[Margin] = []
    only: Term = ()
    for name in names:
        if name in references:
            pairs = _level_pairs(formula, name, None, references[name])
            moving.append(margins.differences(formula, name, pairs))
        elif name in formula.factors:
            pairs = _all_pairs(formula, name, None, remedy)
            moving.append(margins.differences(formula, name, pairs))
        else:
            axis, ingredients = _slope(formula, name)
            moving.append(axis)
            only += ingredients
    return _ask(design, moving, _held(formula, names, within, at), only, remedy)


def _meanings(formula: Formula, asked: Ingredient) -> list[Ingredient]:
    """The ingredient itself, or else all that are made from a variable of that name."""
    if asked in formula.codings:
        return [asked]
    return [part for part in formula.codings if part.variables == (asked.expression,)]


def _named_terms(formula: Formula, name: str) -> list[Term]:
    """The products of ingredients that `name` stands for; none if it is not in the formula."""
    known = tuple(formula.variables)
    try:
        asked = parse(f"0 + `{name}`" if name in known else f"0 + {name}", known).fixed
    except ModstatError:
        return []
    found: list[Term] = []
    for term in asked:
        meant = product(*(_meanings(formula, part) for part in term))
        fitted = [one for one in meant if any(set(one) <= set(t) for t in formula.terms)]
        if not fitted or not term:
            return []
        found += fitted
    return found


def _owned_effects(formula: Formula, term: Term) -> list[Term]:
    """The term, and those of its margins that no other term supplies, as h in `g + g:h`."""
    if set(term) not in map(set, formula.terms):
        return [term]
    numeric = {part for part in term if not formula.factor_of(part)}
    others = [set(other) for other in formula.terms if not set(term) <= set(other)]
    return [
        margin
        for size in range(len(term), 0, -1)
        for margin in combinations(term, size)
        if numeric <= set(margin) and not any(set(margin) <= other for other in others)
    ]


def _effect_axes(formula: Formula, effect: Term) -> list[Margin]:
    moving = [
        margins.differences(formula, f.name, list(product(f.levels[1:], f.levels[:1])))
        for f in map(formula.factor_of, effect)
        if f
    ]
    if numeric := tuple(part for part in effect if not formula.factor_of(part)):
        moving.append(margins.slopes(formula, numeric))
    return moving


def _term_contrasts(design: Design, term: Term, held: list[Margin]) -> list[tuple[Floats, str]]:
    """In each stratum: the term's contrasts, and what to call the first of them."""
    formula, n_strata = _formula(design), math.prod(len(axis.labels) for axis in held)
    effects = {effect: _effect_axes(formula, effect) for effect in _owned_effects(formula, term)}
    every = np.hstack(
        [margins.crossed_contrasts(formula, axes, held, only) for only, axes in effects.items()]
    )
    label = margins.product_label([axis.labels[0] for axis in next(iter(effects.values()))])
    # Empty cells cost an interaction some df, as in any ANOVA.
    may_lack = len(term) > 1 and not any(set(term) < set(other) for other in formula.terms)
    found = []
    for contrasts in (every[:, stratum::n_strata] for stratum in range(n_strata)):
        part = design.basis.estimable_part(contrasts) if may_lack else contrasts
        found.append((part, "") if part.size and part is not contrasts else (contrasts, label))
    return found


def term_spaces(design: Design) -> list[Floats]:
    """For each term of a formula, what its test is about, as contrasts of the coordinates."""
    found = []
    for term in filter(None, design.formula.terms if design.formula else ()):
        contrasts = design.basis.estimable_part(_term_contrasts(design, term, [])[0][0])
        found.append(design.basis.vectors(contrasts))
    return [vectors for vectors in found if vectors.any()]


def _coefficient(design: Design, name: str, held: list[Margin]) -> list[tuple[Floats, str]]:
    if name not in design.columns or held:
        known = design.term_names(np.ones(len(design.columns), dtype=bool))
        raise ModstatError(
            f"{name!r} is not a term of the design. Its terms are {listing(known, 20)}."
        )
    return [(np.eye(len(design.columns), 1, -design.columns.index(name)), name)]


def whole_terms(
    design: Design, terms: str | Sequence[str], within: Within = None, at: At = None
) -> list[Hypothesis]:
    """In each stratum, that all these terms (or variables, or coefficients) have no effect."""
    if not (names := _as_list(terms)):
        raise ModstatError('Name a term to test, as test("group").')
    formula, held = design.formula, []
    meant = [_named_terms(formula, n) if formula and isinstance(n, str) else [] for n in names]
    if within is not None or at is not None:
        moving = variables_of(term for found in meant for term in found)
        held = _held(_formula(design), moving, within, at)
        check_how_many(math.prod(len(axis.labels) for axis in held), "Name fewer strata in at=.")
    parts = []
    for name, found in zip(names, meant, strict=True):
        parts += [_term_contrasts(design, t, held) for t in found] or [
            _coefficient(design, name, held)
        ]
    joint = len(parts) > 1 or any(own.shape[1] > 1 or not label for own, label in parts[0])
    hypotheses = []
    for stratum, *own in zip(_stratum_labels(held), *parts, strict=True):
        contrasts = np.hstack([contrast for contrast, _ in own])
        name = (" + ".join(names) if joint else own[0][1]) + stratum
        hypotheses.append(Hypothesis.of(design, name, contrasts, joint))
    parts_asked = [part for found in meant for term in found for part in term]
    if formula and len(names) == len(parts_asked) == 1 and (f := formula.factor_of(parts_asked[0])):
        each = zip(hypotheses, _in_strata(formula, f, held), strict=True)
        return [replace(one, compared=(stratum, f.levels)) for one, stratum in each]
    return hypotheses
