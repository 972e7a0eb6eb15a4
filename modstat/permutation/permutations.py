"""The `permutations` and `seed` arguments, and the resolution that the relabellings allow."""

from numbers import Integral
from typing import Any

import numpy as np

from modstat.arrays import Ints
from modstat.errors import ModstatError
from modstat.numerics.relabel import Flips, Relabellings, Shuffles
from modstat.permutation.response import Response

MAX_PERMUTATIONS = 1_000_000


def read_permutations(
    given: Any, seed: int | None, scheme: Shuffles | Flips, estimator: str
) -> Relabellings:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise ModstatError(f"seed={seed!r} must be a whole number from 0, or None for a fresh one.")
    if not np.iterable(given) or isinstance(given, str):
        if not isinstance(given, Integral) or not 2 <= int(given) <= MAX_PERMUTATIONS:
            raise ModstatError(
                f"permutations={given!r} must be a whole number from 2 to {MAX_PERMUTATIONS:,}, "
                "or an array with one relabelling per row. 1,000 is usually ample."
            )
        return Relabellings.at_most(int(given), scheme, seed, with_observed=estimator != "samr")
    rows = _explicit(given, scheme)
    if estimator == "calibrated" and not (rows == scheme.codes).all(axis=1).any():
        rows = np.concatenate([scheme.codes[None], rows])
    return Relabellings(scheme, rows)


def _explicit(given: Any, scheme: Shuffles | Flips) -> Ints:
    n = len(scheme.codes)
    try:
        rows = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.ndim != 2 or rows.shape[1] != n or not 0 < len(rows) <= MAX_PERMUTATIONS:
        raise ModstatError(
            f"An array of permutations must be numbers, in 1 to {MAX_PERMUTATIONS:,} rows of {n}: "
            "one for each compared sample, or for each pair."
        )
    if isinstance(scheme, Flips):
        _check_rows(np.abs(rows) == 1, "hold the signs 1 and -1 only")
        return (rows > 0).astype(np.intp)
    _check_rows(np.sort(rows) == np.arange(n), f"hold each position from 0 to {n - 1} once")
    positions = rows.astype(np.intp)
    _check_rows(scheme.blocks[positions] == scheme.blocks, "keep each sample within its block")
    return scheme.codes[positions]


def _check_rows(is_right: np.ndarray, rule: str) -> None:
    if not is_right.all():
        row = np.argmin(is_right.all(axis=1))
        raise ModstatError(f"Each row of permutations must {rule}, but row {row} does not.")


def resolution(relabellings: Relabellings, response: Response) -> float:
    """The share of the relabellings that repeat the observed scores, up to their sign.

    However strong a gene is, it is counted as falsely called in this share.
    """
    if not relabellings.is_exhaustive or response.kind in ("quantitative", "survival"):
        return 1 / len(relabellings)
    rows, codes = relabellings.listed, response.scheme.codes
    _, first, group = np.unique(codes, return_index=True, return_inverse=True)
    return float((rows == rows[:, first[group]]).all(axis=1).mean())
