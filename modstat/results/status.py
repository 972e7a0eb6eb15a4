"""Why a gene has no test."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np
import pandas as pd

from modstat.arrays import Ints, Mask

OK = "ok"
ALL_MISSING = "all missing"
CONSTANT = "constant"
TOO_FEW = "too few values"
NO_VARIANCE = "no residual variance"
NOT_CONVERGED = "not converged"


def absent_in(group: Hashable) -> str:
    return f"absent in {group}"


@lru_cache(maxsize=64)
def _dtype(labels: tuple[str, ...]) -> pd.CategoricalDtype:
    """pandas takes longer to check the labels than a small test takes to run."""
    return pd.CategoricalDtype(list(labels))


@dataclass(frozen=True, eq=False)
class Status:
    """Each gene's position in `labels`, whose first entry is "ok"."""

    codes: Ints
    labels: tuple[str, ...]

    @classmethod
    def first_of(cls, n_genes: int, reasons: Mapping[str, Mask]) -> "Status":
        """Give each gene the first reason that holds for it."""
        held = {label: mask for label, mask in reasons.items() if mask.any()}
        codes = np.zeros(n_genes, dtype=np.min_scalar_type(-len(held) - 1))
        for code, mask in reversed(list(enumerate(held.values(), start=1))):
            codes[mask] = code
        return cls.of_codes(codes, (OK, *held))

    @classmethod
    def of_codes(cls, codes: Ints, labels: Sequence[str]) -> "Status":
        """Keep "ok" and the labels that occur."""
        if not codes.any():
            return cls(np.zeros(len(codes), dtype=np.int8), (OK,))
        used = np.bincount(codes, minlength=len(labels)) > 0
        used[0] = True
        recode = (np.cumsum(used) - 1).astype(np.min_scalar_type(-len(labels)))
        return cls(recode[codes], tuple(compress(labels, used)))

    def also(self, reason: str, holds: Mask) -> "Status":
        """Give `reason` to those of the genes where it `holds` that were ok."""
        labels = tuple(dict.fromkeys([*self.labels, reason]))
        return self.of_codes(np.where(self.ok & holds, labels.index(reason), self.codes), labels)

    def adding(self, label: str, genes: Mask) -> "Status":
        """With one more reason, for those of the `genes` that have none yet."""
        labels = tuple(dict.fromkeys([*self.labels, label]))
        codes = np.where(self.ok & genes, labels.index(label), self.codes.astype(np.intp))
        return self.of_codes(codes, labels)

    @property
    def ok(self) -> Mask:
        return self.codes == 0

    def categorical(self) -> pd.Categorical:
        return pd.Categorical.from_codes(
            self.codes.copy(), dtype=_dtype(self.labels), validate=False
        )
