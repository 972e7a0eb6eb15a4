"""A block of observations, laid out for fitting many genes at once."""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask


class Cells(NamedTuple):
    """Samples × genes, so that loops run along the genes. A missing cell is 0 with weight 0.

    For a binomial, `y` is the proportion and `weights` include the trials. `offset` and `trials`
    may have one column for all genes. `dispersion` (φ) and `inflation` (π) are per gene.
    """

    y: Floats
    log_y: Floats
    weights: Floats
    offset: Floats
    trials: Floats
    dispersion: Floats
    inflation: Floats

    def take(self, genes: Ints | Mask) -> "Cells":
        n_genes = self.y.shape[1]
        chosen = np.flatnonzero(genes) if genes.dtype == bool else genes
        if len(chosen) == n_genes:
            return self
        return Cells(*(p.take(chosen, axis=-1) if p.shape[-1] == n_genes else p for p in self))

    @property
    def grain(self) -> Floats:
        """The size of one count in each gene: 1, or less for a gene of tiny proportions."""
        return np.minimum((self.trials * self.y).sum(axis=0), 1)

    def with_y(self, y: Floats) -> "Cells":
        return self._replace(y=y, log_y=log_or_zero(y))


def log_or_zero(values: Floats) -> Floats:
    """The log, and 0 at 0, for products such as y log y."""
    return np.log(values + (values == 0))


def among_all(chosen: Mask, part: np.ndarray) -> np.ndarray:
    """Rows for the `chosen` genes, put among rows of NaN or False for the others."""
    if chosen.all():
        return part
    whole = np.full((len(chosen), *part.shape[1:]), part.dtype != bool and np.nan, part.dtype)
    whole[chosen] = part
    return whole
