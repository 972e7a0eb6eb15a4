"""Picking the comparison and the genes that a plot shows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Ints
from modstat.errors import ModstatError, listing
from modstat.models.fit import ModelResult
from modstat.results.result import Result

# More names than this cannot be read on one plot.
MAX_NAMES = 200


def one_comparison(result: Any) -> Result:
    """`result`, if it is the result of exactly one comparison."""
    if not isinstance(result, Result):
        raise ModstatError(
            f"This plot takes a test's result, not a {type(result).__name__}. Pass what a test "
            "such as ms.moderated_t or fit.compare returns."
        )
    if len(result.comparisons) > 1:
        raise ModstatError(
            f"The result has the comparisons {listing(result.comparisons)}. "
            f"Plot one at a time, as result[{result.comparisons[0]!r}] or result[0]."
        )
    return result


def as_results(given: Result | Iterable[Result]) -> list[Result]:
    """One result or several, as a list."""
    is_one = isinstance(given, Result | str | pd.DataFrame) or not isinstance(given, Iterable)
    results: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
    wrong = [f"a {type(result).__name__}" for result in results if not isinstance(result, Result)]
    if wrong or not results:
        raise ModstatError(
            f"This takes a test's result, or a list of them, not {[*wrong, 'an empty list'][0]}. "
            "Pass what a test such as ms.moderated_t or fit.compare returns."
        )
    return results


def fit_behind(given: Any) -> Any:
    """The fit of a model's comparison; anything else as it is."""
    return given.fit if isinstance(given, ModelResult) else given


def gene_names(genes: pd.DataFrame, names: str | None) -> pd.Index:
    """The annotation column `names`, with the id wherever that is empty."""
    if names is None:
        return genes.index
    if names not in genes.columns:
        raise ModstatError(
            f"names={names!r} is not a column of the gene annotation, which has: "
            f"{listing(genes.columns, 20) or 'none'}."
        )
    column = genes[names].to_numpy(dtype=object, na_value="")
    return pd.Index(np.where(column == "", genes.index.to_numpy(dtype=object), column))


def named_rows(genes: pd.DataFrame, wanted: Any, names: str | None = None) -> Ints:
    """The positions of the genes with these ids, or else with these entries in `names`."""
    wanted = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]).unique()
    ids, known = genes.index, gene_names(genes, names)
    is_id = wanted.isin(ids)
    if (unknown := ~is_id & ~wanted.isin(known)).any():
        raise ModstatError(
            f"The genes {listing(wanted[unknown])} are not among {listing(known, 4)}. "
            "Give gene ids, or say with names= which annotation column to look in."
        )
    # Each gene's place in the list, by its id or else by its name.
    places = wanted.get_indexer(ids)
    if not is_id.all():
        places = np.where(places >= 0, places, wanted.get_indexer(known))
    rows = np.flatnonzero(places >= 0)
    return rows[np.argsort(places[rows], kind="stable")]


def check_nameable(count: int, what: str) -> None:
    if count > MAX_NAMES:
        raise ModstatError(f"{count:,} {what} are too many to name. The limit is {MAX_NAMES}.")


def chosen_rows(result: Result, genes: Any, names: str | None) -> Ints:
    """The positions of a number of top genes, or of those listed."""
    if genes is None or isinstance(genes, Integral):
        rows = result.strongest(int(genes or 0))
    else:
        rows = named_rows(result.genes, genes, names)
    check_nameable(len(rows), "genes")
    return rows
