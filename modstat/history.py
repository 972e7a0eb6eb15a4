"""The calls that led to a Dataset, a fit or a result, kept as text for the report.

A function marked `@recorded` adds its call to the `history` of its first argument, and hands that
to what it returns. No argument is kept, so a history is light to pickle.
"""

import contextlib
import functools
import inspect
import math
import os
import weakref
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# A list of more items, counting those of inner lists, is written as its argument's name.
_LONGEST_LIST = 50


class Step(NamedTuple):
    """One call, as the line ``variable = call``."""

    variable: str
    call: str
    # Each function called, with the references of its docstring.
    references: tuple[tuple[str, str], ...]
    # The arguments that the line names rather than spells out, such as a matrix.
    inputs: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.variable} = {self.call}"


# A mask or a table has no place for a history. While it lives, its call is kept here by its id,
# to be written out where it is an argument: data[ms.filter_by_expr(data)].
_calls: dict[int, tuple[tuple[Step, ...], Step, object]] = {}


def _size(value: Any) -> int:
    if type(value) not in (list, tuple, dict):
        return 1
    if len(value) > _LONGEST_LIST:
        return len(value)
    return sum(map(_size, value.values() if isinstance(value, dict) else value))


def _literal(value: Any) -> str | None:
    """Python that gives `value`, or None if it takes more than a few words."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, slice):
        return repr(value) if _literal((value.start, value.stop, value.step)) else None
    if type(value) not in (list, tuple, dict) or _size(value) > _LONGEST_LIST:
        return None
    is_dict = isinstance(value, dict)
    items = []
    for item in value.items() if is_dict else value:
        texts = [_literal(part) for part in item] if is_dict else [_literal(item)]
        if None in texts:
            return None
        items.append(": ".join(filter(None, texts)))
    if isinstance(value, tuple):
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    return ("{%s}" if is_dict else "[%s]") % ", ".join(items)


@functools.cache
def _references(docstring: str | None) -> str:
    section = (docstring or "").partition("References\n")[2].partition("---\n")[2]
    return " ".join(section.partition("\n\n")[0].split())


def _keeps_history(value: object) -> bool:
    return hasattr(type(value), "history")


def _remember(made: object, earlier: tuple[Step, ...], step: Step) -> None:
    key = id(made)
    with contextlib.suppress(TypeError):  # A number or a dict has no weak reference.
        _calls[key] = earlier, step, weakref.ref(made, lambda _: _calls.pop(key, None))


def _step(
    function: Callable[..., Any],
    variable: str,
    earlier: tuple[Step, ...],
    given: Iterable[tuple[str, str, object]],
) -> Step:
    """`given` has each argument's name, the text before it, and its value."""
    name, texts, inputs = function.__name__, list[str](), list[str]()
    references = {name: _references(function.__doc__)}
    for label, start, value in given:
        history, inner, _ = _calls.get(id(value), (None, None, None))
        if earlier and not texts:
            text = earlier[-1].variable
        elif inner and history == earlier:
            text, references = inner.call, dict(inner.references) | references
            inputs += inner.inputs
        elif (text := _literal(value) or "") == "":
            text = type(value).__name__.lower() if label == "self" else label
            inputs.append(text)
        texts.append(start + text)
    if name == "__getitem__":
        call = f"{texts[0]}[{texts[1]}]"
    else:
        call = (
            f"{texts.pop(0) if '.' in function.__qualname__ else 'ms'}.{name}({', '.join(texts)})"
        )
    return Step(variable, call, tuple(references.items()), tuple(inputs))


def recorded(
    variable: str,
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Note each call in the `history` of what it returns, which the line calls `variable`."""

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        code = inspect.unwrap(function).__code__
        names = code.co_varnames[: code.co_argcount]

        @functools.wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            made = function(*args, **kwargs)
            labels = chain(names, repeat("more"))
            given = [(label, "", value) for label, value in zip(labels, args, strict=False)]
            given += [(label, f"{label}=", value) for label, value in kwargs.items()]
            given.sort(key=lambda argument: (argument[0],) != names[:1])
            first: Any = given[0][2] if given else None
            if made is first:
                return made
            earlier = first.history if _keeps_history(first) else ()
            step = _step(function, variable, earlier, given)
            if _keeps_history(made):
                object.__setattr__(made, "history", (*earlier, step))
            else:
                _remember(made, earlier, step)
            return made

        return run

    return decorate
