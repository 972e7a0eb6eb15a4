"""Reading a formula as people type it, R's habits and lme4's random terms included."""

import ast
import keyword
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from modstat.errors import ModstatError

MAX_COLUMNS = 5_000
# Most products in (a + b + …)^3 are repeats, so there may be more of them than columns.
_MAX_PRODUCTS = 20 * MAX_COLUMNS
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_CURVES = ("poly", "ns", "bs", "cr", "cc", "cs")
SPELLINGS = (
    "A formula can use the sheet's columns, C(x) for labels, I(x**2), log(x), sin(x), poly(x, 2), "
    "ns(x, df=3), bs(x, df=4), np.* and (1 | subject). Choose a reference level in compare()."
)


@dataclass(frozen=True)
class Ingredient:
    """One of the expressions that a term multiplies together, such as `C(batch)` or `log(age)`.

    Attributes
    ----------
    form
        ``"bare"`` is x, ``"labels"`` is C(x), ``"slope"`` is I(x), ``"coded"`` is C(x) with a
        coding of its own, and ``"computed"`` anything else.
    code
        The expression as Python, in which `variables` are called `_0`, `_1` and so on.
    levels
        The Python of the levels that C(x) lists, if it does.
    """

    expression: str
    variables: tuple[str, ...]
    form: Literal["bare", "labels", "slope", "coded", "computed"] = "bare"
    code: str = field(default="_0", compare=False)
    levels: str | None = field(default=None, compare=False)

    @property
    def is_labelled(self) -> bool:
        return self.form in ("labels", "coded")


# The intercept is the empty term.
Term = tuple[Ingredient, ...]


class Bar(NamedTuple):
    """`(effects | grouping)`, or with `||`, effects that are independent of each other."""

    effects: tuple[Term, ...]
    grouping: tuple[str, ...]
    independent: bool


class Parsed(NamedTuple):
    fixed: tuple[Term, ...]
    random: tuple[Bar, ...]


def term_name(term: Term) -> str:
    return ":".join(ingredient.expression for ingredient in term) or "Intercept"


def variables_of(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for part in term for name in part.variables))


def too_wide() -> ModstatError:
    return ModstatError(
        f"The formula expands to more than the limit of {MAX_COLUMNS:,} columns. "
        "Drop its highest interactions, or the factors with most levels."
    )


def _outside_quotes(change: Callable[[str], str], text: str) -> str:
    pieces = re.split(f"({_QUOTED})", text)
    return "".join(piece if i % 2 else change(piece) for i, piece in enumerate(pieces))


def _needs_backticks(name: str) -> bool:
    """Names such as mol.biol or cell type. One that holds an operator is ambiguous."""
    is_words = re.fullmatch(r"[\w.]+( [\w.]+)*", name) and not re.fullmatch(r"[\d.]+", name)
    return bool(is_words) and not name.isidentifier()


def _without_r_syntax(piece: str) -> str:
    piece = re.sub(r"(?<![\w.])(as\.)?factor\(", "C(", piece)
    return piece.replace("^", "**").replace("splines::", "")


def _respell(text: str, columns: Collection[str]) -> str:
    """Quote awkward column names, and translate R's factor() and ^."""
    text = re.sub(r"""\bQ\((["'])(.*?)\1\)""", r"`\2`", text)
    for name in filter(keyword.iskeyword, columns):
        # Inside a call, not even backticks get a name such as class past Python.
        text = re.sub(rf"(?<=\w\()\s*`?{name}\b`?", f"Q('{name}')", text)
    if awkward := sorted(filter(_needs_backticks, columns), key=len, reverse=True):
        names = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, awkward))})(?![\w.(])")
        text = _outside_quotes(lambda piece: names.sub(r"`\1`", piece), text)
    return _outside_quotes(_without_r_syntax, text)


def _called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _as_number(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("_number"), [node], [])


class _Translation(ast.NodeTransformer):
    """Numbers the variables, whatever their names, and gives the expression its meaning in R."""

    def __init__(self, known: Collection[str]) -> None:
        self.known = known
        self.variables: dict[str, int] = {}

    def _variable(self, name: str) -> ast.Name:
        return ast.Name(f"_{self.variables.setdefault(name, len(self.variables))}")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._variable(node.id) if node.id in self.known else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.BitAnd | ast.BitOr):
            return node
        # NumPy's True + True is True.
        return ast.BinOp(_as_number(node.left), node.op, _as_number(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _as_number(node.operand)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, arguments = _called(node), [*node.args, *(given.value for given in node.keywords)]
        if name == "Q" and len(arguments) == 1 and isinstance(arguments[0], ast.Constant):
            return self._variable(str(arguments[0].value))
        if name in _CURVES:
            sizes = [given.value for given in arguments if isinstance(given, ast.Constant)]
            if any(isinstance(size, int) and size > MAX_COLUMNS for size in sizes[:1]):
                raise too_wide()
        if name == "C" and len(node.args) == 2 and _is_vector(node.args[1]):
            node.keywords.append(ast.keyword("levels", node.args.pop()))
        if name == "C" and node.args and isinstance(node.args[0], ast.Name):
            self.known = {*self.known, node.args[0].id}
        # A column may have the name of a function.
        node.func = node.func if name else self.visit(node.func)
        node.args = [self.visit(given) for given in node.args]
        node.keywords = [self.visit(given) for given in node.keywords]
        return node


def _is_vector(node: ast.AST) -> bool:
    is_flat = isinstance(node, ast.List) and all(isinstance(e, ast.Constant) for e in node.elts)
    return is_flat or _called(node) == "c"


def _computed(expression: str, known: Collection[str]) -> Ingredient:
    python = re.sub(_QUOTED, lambda m: f"Q({m[0][1:-1]!r})" if "`" in m[0][0] else m[0], expression)
    translation = _Translation(known)
    node = translation.visit(ast.parse(python, mode="eval").body)
    parts = (expression, tuple(translation.variables))
    code, name = ast.unparse(node), _called(node)
    if name == "C" and node.args and ast.unparse(node.args[0]) == "_0":
        options = {given.arg: ast.unparse(given.value) for given in node.keywords}
        levels = options.pop("levels", None)
        return Ingredient(*parts, "coded" if options or node.args[1:] else "labels", code, levels)
    return Ingredient(*parts, "slope" if code == "I(_0)" else "computed", code)


@cache
def _parser() -> Any:
    """formulaic's parser, with lme4's | and || inside parentheses."""
    from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
    from formulaic.parser.types import Operator

    def in_parentheses(context: list[Any]) -> bool:
        return bool(context) and context[-1] == "("

    class WithBars(DefaultOperatorResolver):
        @property
        def operators(self) -> list[Operator]:
            return [operator for operator in super().operators if operator.symbol != "|"] + [
                Operator(bar, arity=2, precedence=-50, accepts_context=in_parentheses)
                for bar in ("|", "||")
            ]

    return DefaultFormulaParser(operator_resolver=WithBars(), include_intercept=False)


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """Without repeats: a:b is b:a."""
    found: dict[frozenset[Ingredient], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    if len(found) > MAX_COLUMNS:
        raise too_wide()
    return list(found.values())


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise too_wide()
    return _distinct(tuple(dict.fromkeys(first + second)) for first in left for second in right)


@dataclass(frozen=True)
class _Expansion:
    """Wilkinson and Rogers' (1973) algebra of terms, which stops as soon as there are too many."""

    text: str
    known: Collection[str]

    def _refuse(self, problem: str) -> ModstatError:
        return ModstatError(f"The formula {self.text!r} {problem}")

    def sum(self, node: Any, start: list[Term], bars: list[Bar] | None = None) -> list[Term]:
        """`start`, with each part of a sum added or taken away. Random terms go to `bars`."""
        parts = []
        while node is not None:
            if (sign := _symbol(node)) in ("+", "-"):
                parts.append((sign, node.args[-1]))
                node = node.args[0] if len(node.args) == 2 else None
            else:
                parts.append(("+", node))
                node = None
        terms = list(start)
        for sign, part in reversed(parts):
            if sign == "-":
                dropped = set(map(frozenset, self.terms(part)))
                terms = [term for term in terms if frozenset(term) not in dropped]
            elif bars is not None and _symbol(part) in ("|", "||"):
                bars += self._bars(part)
            elif len(terms := terms + self.terms(part)) > _MAX_PRODUCTS:
                raise too_wide()
        return _distinct(terms)

    def _bars(self, node: Any) -> list[Bar]:
        effects = tuple(sorted(self.sum(node.args[0], [()]), key=len))
        groupings = self.terms(node.args[1])
        are_labels = all(part.form in ("bare", "labels") for term in groupings for part in term)
        if not (effects and groupings and all(groupings) and are_labels):
            raise self._refuse(
                "has a random term that cannot be read. It needs effects before the bar and "
                "columns of the sheet after it, as in (1 | subject) or (1 + time | site/donor)."
            )
        independent = _symbol(node) == "||"
        return [Bar(effects, tuple(variables_of([term])), independent) for term in groupings]

    def _leaf(self, token: Any) -> Term:
        if token.kind.value == "name":
            return (Ingredient(token.token, (token.token,)),)
        if token.kind.value == "python":
            return (_computed(token.token, self.known),)
        if token.token != "1":
            raise self._refuse(
                f"has {token.token} where a term should stand. Put arithmetic inside I(), as "
                "I(2*x), and a name that is a number in backticks."
            )
        return ()

    def _power(self, terms: list[Term], exponent: Any) -> list[Term]:
        if len(terms) == 1:
            raise self._refuse(
                "has a power of a single term, which leaves the term as it is. For a square, "
                "write I(x**2) or poly(x, 2)."
            )
        if _symbol(exponent) or not exponent.token.isdecimal():
            raise self._refuse("has a power of terms that is not a whole number, as in (a + b)^2.")
        found = terms
        for _ in range(min(int(exponent.token), len(terms)) - 1):
            found = _crossed(found, terms)
        return found

    def terms(self, node: Any) -> list[Term]:
        if (symbol := _symbol(node)) is None:
            return [self._leaf(node)]
        if symbol in ("+", "-"):
            return self.sum(node, [])
        if symbol in ("|", "||"):
            raise self._refuse("has a random term inside another term. Add it, as + (1 | subject).")
        if symbol == "**":
            return self._power(self.terms(node.args[0]), node.args[1])
        if symbol not in (":", "*", "/", "in"):
            raise self._refuse(f"cannot be read at its {symbol!r}. Name the columns to use.")
        left, right = map(self.terms, node.args[::-1] if symbol == "in" else node.args)
        if symbol == ":":
            return _crossed(left, right)
        if symbol == "*":
            return _distinct([*left, *right, *_crossed(left, right)])
        parents = tuple(dict.fromkeys(part for term in left for part in term))
        return _distinct([*left, *_crossed([parents], right)])


@lru_cache(maxsize=64)
def parse(text: str, known: tuple[str, ...]) -> Parsed:
    """The terms of a formula over a sheet with the `known` columns, main effects first."""
    from formulaic.errors import FormulaicError

    bars: list[Bar] = []
    try:
        node = _parser().get_ast(_respell(text, known))
        if _symbol(node) == "~":
            if len(node.args) == 2:
                raise ModstatError(
                    f"The formula {text!r} has a left side, but the response is the data itself. "
                    f"Write '~{text.partition('~')[2]}'."
                )
            (node,) = node.args
        fixed = _Expansion(text, frozenset(known)).sum(node, [()], bars)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ModstatError(f"The formula {text!r} cannot be read: {reason} {SPELLINGS}") from error
    return Parsed(tuple(sorted(fixed, key=len)), tuple(dict.fromkeys(bars)))
