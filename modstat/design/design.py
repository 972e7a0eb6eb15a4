"""The design of a model, from a formula or a matrix, aligned with the data's samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.align import as_pandas, find_ids, join
from modstat.data.dataset import DROP_REMEDY, Dataset
from modstat.data.ids import could_be_ids, is_positional
from modstat.data.labels import complete_samples, sample_column
from modstat.data.types import DesignLike, MissingSamples, NewSamples
from modstat.design.basis import Basis
from modstat.design.formula import Formula, read_variables
from modstat.design.parsing import MAX_COLUMNS, parse, term_name, variables_of
from modstat.design.random_terms import RandomTerm, check_identified, random_terms
from modstat.errors import ModstatError, listing

# Beyond these sizes, the squares in a fit overflow or vanish.
_SMALLEST, _LARGEST = 1e-100, 1e100
# A covariate is far from zero if it lies this many times its range away.
_FAR = 10


class Hidden(NamedTuple):
    """The last columns of a design, if they were estimated from the data, and what that costs."""

    names: tuple[str, ...]
    # Per sample: its noise that the factors leave, over what the residuals show.
    excess: Floats
    # For each term: its contrasts as orthonormal weights of the samples, and the variance of the
    # unchanged genes' z-scores. Chance raises that to `widest` times the excess, at most.
    widths: tuple[tuple[Floats, float], ...]
    widest: float
    # Per gene: the share that the error of the factors adds to the variance of an effect.
    errors: Floats
    # Whether the factors' own means are known, and with them the mean of a group.
    has_means: bool


@dataclass(frozen=True, eq=False)
class Design:
    """What a model knows about the samples.

    Attributes
    ----------
    matrix : ndarray
        Samples × coefficients.
    columns : tuple of str
        The names of the coefficients.
    samples : Index
        The ids of the samples in use.
    random : tuple of RandomTerm
        The random terms, such as ``(1 | subject)``.
    """

    matrix: Floats
    columns: tuple[str, ...]
    samples: pd.Index
    basis: Basis
    text: str
    # Where those samples stand in the data; `None` if all are used.
    kept: Ints | None = None
    formula: Formula | None = None
    random: tuple[RandomTerm, ...] = ()
    hidden: Hidden | None = None

    @property
    def own_columns(self) -> tuple[str, ...]:
        """Those that the user gave."""
        return self.columns[: -len(self.hidden.names)] if self.hidden else self.columns

    def with_hidden(self, factors: Floats, hidden: Hidden) -> "Design":
        """The design with these estimated columns, samples × factors, after its own."""
        if taken := set(hidden.names) & {*self.columns, *getattr(self.formula, "variables", ())}:
            raise ModstatError(
                f"The design has {listing(sorted(taken))} already. Take them out, or drop hidden=."
            )
        covariates = dict(zip(hidden.names, factors.T, strict=True))
        matrix = np.hstack([self.matrix, factors])
        return replace(
            self,
            matrix=matrix,
            columns=self.columns + hidden.names,
            basis=Basis.of(matrix),
            formula=self.formula and self.formula.with_covariates(covariates),
            hidden=hidden,
        )

    def of_genes(self, genes: Ints) -> "Design":
        """For a fit of the genes at these positions."""
        if self.hidden is None:
            return self
        return replace(self, hidden=self.hidden._replace(errors=self.hidden.errors[genes]))

    def padded(self, rows: Floats) -> Floats:
        """Weights or rows for the user's own columns, with 0 for each hidden factor."""
        if self.hidden is None or rows.shape[-1:] != (len(self.own_columns),):
            return rows
        return np.concatenate([rows, np.zeros((*rows.shape[:-1], len(self.hidden.names)))], -1)

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines for a summary: numbers that were meant as labels should not pass unseen."""
        if self.formula is None or not (slopes := self.formula.slopes):
            return ()
        return (f"Taken as slopes, not as labels: {listing(slopes, 20)}",)

    @property
    def residual_df(self) -> int:
        return len(self.matrix) - self.basis.rank

    def to_frame(self) -> pd.DataFrame:
        """The design matrix, labelled by sample and coefficient."""
        return pd.DataFrame(self.matrix, self.samples, list(self.columns), copy=True)

    def hidden_factors(self) -> pd.DataFrame:
        """Samples × the columns that ``hidden=`` added."""
        return self.to_frame().iloc[:, len(self.own_columns) :]

    def __repr__(self) -> str:
        return f"Design({self.text}: {len(self.matrix)} samples; {listing(self.columns)})"

    def check_residual_df(self) -> None:
        if self.residual_df < 1:
            factors = self.formula.factors.values() if self.formula else ()
            ids = [factor.name for factor in factors if len(factor.levels) == len(self.matrix)]
            raise ModstatError(
                f"The design has {self.basis.rank} independent columns for {len(self.matrix)} "
                "samples, which leaves no residual degrees of freedom to estimate the variance. "
                + (f"Each sample has a level of {listing(ids)} to itself. " if ids else "")
                + "Drop a term, or add replicates."
            )

    def term_names(self, columns: Mask) -> list[str]:
        """The terms that these columns belong to."""
        if self.formula is None:
            return [name for name, chosen in zip(self.columns, columns, strict=True) if chosen]
        return [
            term_name(term)
            for term, positions in self.formula.terms.items()
            if columns[positions].any()
        ]

    def rows(self, new_samples: NewSamples) -> tuple[Floats, pd.Index]:
        """The design rows and ids of new samples: a sheet, or for a matrix design, more rows."""
        if isinstance(new_samples, pd.Series) and not is_positional(new_samples.index):
            new_samples = new_samples.to_frame().T
        if self.formula is None and not isinstance(new_samples, pd.DataFrame | dict):
            table = _matrix_frame(np.atleast_2d(_rectangular(new_samples)))
            if (rows := self.padded(_numbers(table))).shape[1] != len(self.columns):
                raise ModstatError(f"New design rows need {len(self.own_columns)} columns each.")
            return rows, table.index
        sheet = _new_sheet(new_samples)
        hidden = self.hidden.names if self.hidden else ()
        sheet = sheet.assign(**{name: 0.0 for name in hidden if name not in sheet.columns})
        needed = list(self.columns if self.formula is None else self.formula.variables)
        if absent := [name for name in needed if name not in sheet.columns]:
            raise ModstatError(f"The new samples lack the columns {listing(absent)}. Add them.")
        if self.formula is None:
            return _numbers(sheet[needed]), sheet.index
        coded = {name: self.formula.variables[name].coded(sheet[name]) for name in needed}
        rows = self.formula.rows(coded, len(sheet))
        return _finite(rows, sheet.index, self.columns), sheet.index


def _new_sheet(new_samples: Any) -> pd.DataFrame:
    if isinstance(new_samples, dict) and not any(
        map(pd.api.types.is_list_like, new_samples.values())
    ):
        new_samples = [new_samples]
    try:
        return pd.DataFrame(new_samples).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise ModstatError(f"Pass the new samples as a DataFrame, a row each: {error}") from error


def _numbers(table: pd.DataFrame) -> Floats:
    try:
        matrix = np.array(table.to_numpy(dtype=np.float64, na_value=np.nan), order="C")
    except (TypeError, ValueError) as error:
        raise ModstatError(
            f"A design matrix holds only numbers ({error}). To code labels, pass a formula such "
            'as "~ group" and the sheet as samples=.'
        ) from error
    return _finite(matrix, table.index, table.columns)


def _finite(matrix: Floats, samples: pd.Index, columns: Sequence[str]) -> Floats:
    if (wrong := ~np.isfinite(matrix)).any():
        raise ModstatError(
            f"The design columns {listing(pd.Index(columns)[wrong.any(axis=0)])} are not finite "
            f"for the samples {listing(samples[wrong.any(axis=1)])}, as from the log of zero. "
            "Correct the values, or drop those samples."
        )
    return matrix


def _matrix_frame(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame | pd.Series):
        table = pd.DataFrame(given)
    elif pd.api.types.is_list_like(given) and np.ndim(array := _rectangular(given)) in (1, 2):
        table = pd.DataFrame(array)
    else:
        raise ModstatError(
            'The design must be a formula such as "~ group", or a matrix of samples × '
            f"coefficients, not this {type(given).__name__}."
        )
    names = [f"x{name}" if is_positional(table.columns) else str(name) for name in table.columns]
    table = table.set_axis(names, axis=1)
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()]
        raise ModstatError(f"The design has several columns {listing(repeated)}. Rename them.")
    return table


def _rectangular(given: Any) -> np.ndarray:
    """A masked cell is missing, whatever lies under the mask."""
    try:
        array = np.ma.asarray(given)
    except ValueError as error:
        raise ModstatError(f"The design is not a rectangular matrix: {error}") from error
    return np.asarray(
        np.ma.filled(array.astype(object), np.nan) if np.ma.is_masked(array) else array
    )


def _complete(columns: list[pd.Series], missing_samples: MissingSamples) -> Ints | None:
    complete = complete_samples(columns, missing_samples)
    if not columns or complete.all():
        return None
    if not complete.any():
        raise ModstatError(
            f"No sample has a value for all of {listing(column.name for column in columns)}. "
            "Fill them in, or drop a term."
        )
    return np.flatnonzero(complete)


def _basis(matrix: Floats, columns: Sequence[str], text: str) -> Basis:
    if matrix.shape[1] > MAX_COLUMNS:
        raise ModstatError(
            f"The design has {matrix.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Drop some terms."
        )
    sizes = np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))
    if not sizes.any():
        raise ModstatError(f"The design ({text}) has no column that is not zero. Add a term.")
    if (wrong := (sizes > _LARGEST) | ((sizes > 0) & (sizes < _SMALLEST))).any():
        raise ModstatError(
            f"The design columns {listing(pd.Index(columns)[wrong])} are too large or too small "
            f"to fit: the limits are {_SMALLEST:g} and {_LARGEST:g}. Change their unit."
        )
    return Basis.of(matrix)


def _check_nothing_rounded_away(
    basis: Basis, covariates: dict[str, Floats], rebuild: Callable[[dict[str, Floats]], Floats]
) -> None:
    """Refuse columns that seem redundant only because a covariate is far from zero.

    With t near 2·10⁷, t² is a straight line in t to 13 digits, and the curve would be dropped.
    """
    if basis.rank == len(basis.lengths):
        return
    moved = {}
    for name, values in covariates.items():
        spread, size = np.ptp(values), np.abs(values).max()
        if 8 * np.spacing(size) < spread < size / _FAR:
            moved[name] = values - values.min() + spread
    if moved and np.isfinite(near := rebuild(moved)).all() and Basis.of(near).rank > basis.rank:
        name = next(iter(moved))
        raise ModstatError(
            f"The values of {listing(moved)} vary so little beside their size that part of the "
            f"design is lost to rounding. Subtract a typical value, such as "
            f"{np.median(covariates[name]):.10g} from {name!r}, before taking powers or products; "
            f"in a formula, write center({name}) or poly({name}, 2)."
        )


def _check_not_labels(vector: pd.Series) -> None:
    """Group codes as the only column would fit a line through 0, and find every gene changed."""
    values = pd.to_numeric(pd.Series(vector.dropna().unique()).astype(object), errors="coerce")
    if 1 < len(values) < len(vector) and ((values >= 0) & (values % 1 == 0)).all():
        raise ModstatError(
            f"The design is a vector of {listing(values)}, which look like group labels. Pass a "
            'formula such as "~ C(group)" and the sheet as samples=. For a line through 0, pass '
            "a matrix of one column."
        )


def _from_matrix(data: Dataset, given: Any, missing_samples: MissingSamples) -> Design:
    given = as_pandas(given)
    table = _matrix_frame(given)
    if np.ndim(given) == 1:
        _check_not_labels(table.iloc[:, 0])
    if len(table) != data.shape[1] == table.shape[1] and is_positional(table.index):
        raise ModstatError(
            f"The design has {len(table)} rows for {data.shape[1]} samples. It seems the wrong "
            "way round: it must be samples × coefficients, so pass its transpose."
        )
    ids, drop = data.samples.index, missing_samples == "drop"
    if is_positional(table.index) and not is_positional(ids):
        column = match.column if (match := find_ids(table, ids, "the design")) else None
        if column is not None and could_be_ids(table.iloc[:, column]):
            table = table.set_index(table.columns[column])
    table, found, notes = join(
        table, ids, data.genes.index, "the design", absent=DROP_REMEDY, drop=drop
    )
    data.note(*notes)
    table = table.set_axis(ids) if found is None else table.reindex(ids)
    gaps = np.flatnonzero(pd.isna(table.to_numpy()).any(axis=0))
    kept = _complete([table.iloc[:, position] for position in gaps], missing_samples)
    table = table if kept is None else table.iloc[kept]
    matrix, columns = _numbers(table), tuple(table.columns)
    basis, named = _basis(matrix, columns, "a matrix"), dict(zip(columns, matrix.T, strict=True))
    if basis.constant is not None:
        _check_nothing_rounded_away(
            basis, named, lambda moved: np.column_stack(list((named | moved).values()))
        )
    return Design(matrix, columns, table.index, basis, "a matrix", kept)


def _sheet_column(data: Dataset, name: str) -> pd.Series:
    if name in data.samples.columns:
        return sample_column(data, name, "formula")
    known = listing(data.samples.columns, 20)
    raise ModstatError(
        f"The formula uses {name!r}, which is not a column of the sample sheet. "
        + (f"Its columns are {known}." if known else "The data has no sheet: pass samples=sheet.")
    )


def _with_covariates(formula: Formula, moved: dict[str, Floats]) -> Floats:
    variables = {
        name: replace(variable, values=moved.get(name, variable.values))
        for name, variable in formula.variables.items()
    }
    try:
        return Formula.of(list(formula.terms), variables, formula.n_samples).rows()
    except ModstatError:  # Such as knots that are no longer inside the range.
        return formula.rows()


def _from_formula(data: Dataset, text: str, missing_samples: MissingSamples) -> Design:
    known = tuple(name for name in data.samples.columns if isinstance(name, str))
    fixed, bars = parse(text, known)
    read = variables_of([*fixed, *(term for bar in bars for term in bar.effects)])
    read += [name for bar in bars for name in bar.grouping]
    read.sort(key=lambda name: known.index(name) if name in known else -1)
    sheet = {name: _sheet_column(data, name) for name in read}
    samples = data.samples.index
    if (kept := _complete(list(sheet.values()), missing_samples)) is not None:
        sheet, samples = {name: column.iloc[kept] for name, column in sheet.items()}, samples[kept]
    formula = Formula.of(fixed, read_variables(fixed, sheet), len(samples))
    matrix = _finite(formula.rows(), samples, formula.columns)
    basis = _basis(matrix, formula.columns, text)
    covariates = {name: v.values for name, v in formula.variables.items() if v.factor is None}
    _check_nothing_rounded_away(basis, covariates, lambda moved: _with_covariates(formula, moved))
    random = tuple(term for bar in bars for term in random_terms(bar, sheet))
    design = Design(matrix, formula.columns, samples, basis, text, kept, formula, random)
    if random:
        design.check_residual_df()
        check_identified(random, basis, design.term_names)
    return design


def build_design(
    data: Dataset, given: DesignLike, missing_samples: MissingSamples = "error"
) -> Design:
    """The design of a formula or matrix. Fit it to `data.view(samples=design.kept)`."""
    if not isinstance(given, str):
        return _from_matrix(data, given, missing_samples)
    if not given.strip(" ~"):
        raise ModstatError('The formula is empty. Write "~ group", or "~ 1" for the mean alone.')
    return _from_formula(data, given.strip(), missing_samples)
