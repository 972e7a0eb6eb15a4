"""The package's error and warning, and the wording they share."""

import math
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from itertools import islice
from numbers import Integral, Real
from types import FrameType


class ModstatError(ValueError):
    """Input that modstat cannot answer correctly. The message names the cause and the remedy."""


class ModstatWarning(UserWarning):
    """Something in the input that deserves a look, though the answer stands."""


def warn(message: str) -> None:
    """Issue a `ModstatWarning` that points at the user's line."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("modstat.", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, ModstatWarning, stacklevel=depth)


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    rest = iter(items)
    shown = ", ".join(
        repr(str(item)) if isinstance(item, str) else str(item) for item in islice(rest, limit)
    )
    hidden = sum(1 for _ in rest)
    return f"{shown} and {hidden:,} more" if hidden else shown


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ModstatError(f"{name}={value!r} is not known. Use one of {listing(choices, 20)}.")


def check_flags(**flags: object) -> None:
    """Refuse anything but True or False: a column's name would pass silently as True."""
    for name, value in flags.items():
        if not isinstance(value, Hashable) or value not in (True, False):
            raise ModstatError(f"{name} must be True or False here, not a {type(value).__name__}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModstatError(f"{name}={value!r} must be a whole number, {least} or more.")


def check_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ModstatError(f"{name}={value!r} must be a positive number.")


def check_proportion(name: str, value: object) -> None:
    """Refuse a level or rate outside (0, 1)."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ModstatError(f"{name}={value!r} must lie between 0 and 1: write 5% as 0.05.")
