"""The columns of the sample sheet that a formula reads, each a factor or a covariate."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.labels import Factor
from modstat.errors import ModstatError, listing

# Values of one variable, or of several that move together, coded like `Variable.values`.
Points: TypeAlias = Mapping[str, np.ndarray]

_CODE_NAMES = re.compile(
    r"(?<![a-z])(animal|batch|block|cage|cent(er|re)|chip|cluster|code|cohort|donor|family"
    r"|id|individual|lane|litter|mouse|pair|participant|patient|plate|rat|rep(licate)?|run"
    r"|site|slide|subj(ect)?)[ ._]?(id|no|nr|num(ber)?)?$",
    re.IGNORECASE,
)
_AGE_NAMES = re.compile(r"(?<![a-z])age(?![a-z])", re.IGNORECASE)
# Under any name, a run of whole numbers that starts in this range may be ages.
_ADULT_AGES = range(16, 101)
_NUMBER = re.compile(r"\s*-?(0|[1-9]\d*)([.,]\d*)?\s*")
_DENSE = 0.7
_FEWEST_NUMBERS = 5


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _looks_like_codes(column: pd.Series) -> bool:
    values, counts = np.unique(column.to_numpy(column.dtype.type), return_counts=True)
    if len(values) < 3 or values[0] < 0 or (values % 1).any() or np.mean(counts > 1) <= 0.5:
        return False
    if _CODE_NAMES.search(str(column.name)):
        return True
    is_dense = len(values) >= _DENSE * (values[-1] - values[0] + 1)
    return is_dense and not (int(values[0]) in _ADULT_AGES or _AGE_NAMES.search(str(column.name)))


def _stray_words(column: pd.Series, factor: Factor) -> list[str] | None:
    """If a column of text holds measurements, the entries that are not numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype) or len(factor.levels) < _FEWEST_NUMBERS:
        return None
    counts = dict(zip(map(str, factor.levels), factor.sizes, strict=True))
    numbers = {text: count for text, count in counts.items() if _NUMBER.fullmatch(text)}
    words = [text for text in counts if text not in numbers]
    if len(numbers) < max(_FEWEST_NUMBERS, 2 * len(words)):
        return None
    # Whole numbers that each come several times were made text to serve as labels.
    are_whole = not re.search("[.,]", "".join(numbers))
    are_labels = are_whole and np.mean([count > 1 for count in numbers.values()]) > 0.75
    return None if are_labels and not _AGE_NAMES.search(str(column.name)) else words


def _check_bare(column: pd.Series, factor: Factor | None) -> None:
    """Refuse a column whose role cannot be told from its values."""
    name = column.name
    if factor is None or _is_numeric(column):
        if _looks_like_codes(column):
            raise ModstatError(
                f"{name!r} holds repeated whole numbers ({listing(np.unique(column), 5)}), which "
                f"look like codes. Write C({name}) if they are labels, or I({name}) for a slope."
            )
    elif column.dtype.kind in "mM":
        raise ModstatError(
            f"{name!r} holds dates or durations. Write C({name}) if they are labels, such as "
            "batches. For a slope, add them to the sheet as numbers, such as days since the start."
        )
    elif (words := _stray_words(column, factor)) is not None:
        raise ModstatError(
            f"{name!r} holds numbers as text"
            + (f", among them {listing(words)}" if words else "")
            + f". Convert it with pd.to_numeric for a slope, or write C({name}) for labels."
        )


def _check_quantity(column: pd.Series) -> None:
    """`I(x)` asks for a slope, which only numbers have."""
    if column.dtype.kind not in "iufb":
        raise ModstatError(
            f"I({column.name}) is a slope, but {column.name!r} holds {column.dtype} values. "
            f"Convert it to numbers, or write C({column.name}) for labels."
        )


def _as_factor(column: pd.Series, listed: Iterable[Hashable]) -> Factor:
    factor = Factor.of(column)
    if len(factor.levels) < 2:
        raise ModstatError(
            f"{column.name!r} is {factor.levels[0]!r} in every sample, so it explains nothing. "
            "Take it out of the formula."
        )
    order: dict[Hashable, int] = {}
    for position, level in enumerate(listed):
        order.update({level: position, str(level): position})
    if not order:
        return factor
    places = {level: order.get(level, order.get(str(level), -1)) for level in factor.levels}
    if left_out := [level for level, place in places.items() if place < 0]:
        raise ModstatError(
            f"C({column.name}) leaves out the levels {listing(left_out)}. "
            "List them all, or drop their samples from the data."
        )
    return factor.keep(sorted(places, key=places.__getitem__))


@dataclass(frozen=True, eq=False)
class Variable:
    """A column without gaps. `values` are a factor's codes, or else floats."""

    name: str
    values: np.ndarray
    factor: Factor | None = None
    # Numbers stay numbers outside C(), even if the formula also takes them as labels.
    is_numeric: bool = True

    @classmethod
    def of(cls, column: pd.Series, forms: Collection[str], levels: list[Hashable]) -> "Variable":
        """`forms` are those of the ingredients that read it, and `levels` any that they list."""
        column = column.infer_objects() if column.dtype == object else column
        if "slope" in forms:
            _check_quantity(column)
        is_labels = "labels" in forms or "coded" in forms or not _is_numeric(column)
        factor = _as_factor(column, levels) if is_labels else None
        if "bare" in forms:
            _check_bare(column, factor)
        # As floats, powers of a covariate cannot overflow.
        values = factor.codes if factor else column.to_numpy(np.float64, copy=True)
        return cls(str(column.name), values, factor, _is_numeric(column))

    def numbers(self, values: np.ndarray) -> Floats:
        return np.array(self.factor.levels, dtype=np.float64)[values] if self.factor else values

    def column(self, values: np.ndarray) -> Any:
        """The values as they stand in a sheet."""
        if self.factor is None:
            return values
        if self.is_numeric or all(isinstance(level, bool) for level in self.factor.levels):
            return np.array(self.factor.levels)[values]
        levels = pd.Index(self.factor.levels, dtype=object, tupleize_cols=False)
        return pd.Categorical.from_codes(values, levels)

    def coded(self, given: Iterable[Any]) -> np.ndarray:
        """The inverse of `column`. Unknown levels are an error."""
        if self.factor:
            return np.array([self.factor.find(value) for value in given], dtype=np.intp)
        numbers = pd.to_numeric(pd.Series(given, dtype=object), errors="coerce")
        if not np.isfinite(numbers := numbers.to_numpy(dtype=np.float64)).all():
            raise ModstatError(
                f"{self.name!r} is a covariate, so it takes finite numbers, not {listing(given)}."
            )
        return numbers

    @property
    def distinct(self) -> tuple[Hashable, ...] | None:
        """The levels of a factor, or the two values of an indicator; `None` for other numbers."""
        if self.factor:
            return self.factor.levels
        values = np.unique(self.values).tolist()
        return tuple(int(v) if v % 1 == 0 else v for v in values) if len(values) == 2 else None
