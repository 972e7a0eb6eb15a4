"""Generalised least squares of every gene, at any values of its random terms' variances.

A gene's covariance is σ²V, with V = W⁻¹ + ZΛΛᵀZᵀ. Λ has a lower triangle for each term, the same
for all its groups (Bates et al. 2015, Journal of Statistical Software 67:1). Eliminating the
random effects from the cross products of [ZΛ, Q, y] leaves [Q, y]ᵀV⁻¹[Q, y], and gives ln|V|.
The elimination is sparse, so its cost is linear in the subjects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.design.random_terms import RandomTerm
from modstat.errors import ModstatError
from modstat.kernels.mixed import LANES, eliminate
from modstat.linear.noise import Noise
from modstat.models.solver import Cholesky, Solver

# Updates per gene and node: those of two crossed factors of about 450 levels each.
MAX_STEPS = 20_000_000
_BLOCK_CELLS = 1 << 20


def _standardised(term: RandomTerm) -> RandomTerm:
    """The same model, with effects of mean square 1, so that all variances are comparable."""
    values = term.values.copy()
    if term.has_intercept:
        values[:, 1:] -= values[:, 1:].mean(axis=0)
    return replace(term, values=values / np.sqrt(np.square(values).mean(axis=0)))


class Sums(NamedTuple):
    """What the equations need of a block of genes."""

    # Entries × genes: the weighted cross products.
    products: Floats
    # Variances are relative to that of a cell of this weight.
    mean_weight: Floats
    lost: Mask

    def take(self, genes: Ints) -> "Sums":
        if len(genes) == len(self.lost):
            return self
        return Sums(self.products.take(genes, axis=1), self.mean_weight[genes], self.lost[genes])


@dataclass(frozen=True, eq=False)
class Gls:
    """Each gene's fit at each of its nodes, which are values of Λ. Answers are genes × nodes."""

    # Of QᵀV⁻¹Q, and QᵀV⁻¹y whitened by it. Nodes and genes share an axis.
    factor: Cholesky
    whitened: Floats
    # The residual sums of squares, and ln|V| + ln|QᵀV⁻¹Q|.
    squares: Floats
    log_determinants: Floats

    def _by_gene(self, values: Floats) -> Floats:
        return values.reshape(*self.squares.shape[::-1], *values.shape[1:]).swapaxes(0, 1)

    def coordinates(self) -> Floats:
        """× rank."""
        return self._by_gene(self.factor.unwhiten(self.whitened))

    def contrasts(self, vectors: Floats) -> tuple[Floats, Floats]:
        """× contrasts: their estimates, and their variances in units of σ²."""
        effects, variances = np.empty((2, vectors.shape[1], len(self.whitened)))
        for column, vector in enumerate(vectors.T):
            whitened = self.factor.whiten(vector).T
            effects[column] = np.einsum("rg,rg->g", whitened, self.whitened.T)
            variances[column] = np.einsum("rg,rg->g", whitened, whitened)
        return self._by_gene(effects.T), self._by_gene(variances.T)

    def covariance(self, vectors: Floats) -> Floats:
        """× contrasts × contrasts, in units of σ²."""
        return self._by_gene(self.factor.covariance(vectors))

    def wald(self, vectors: Floats, effects: Floats) -> Floats:
        """The sum of squares that independent contrasts explain together."""
        effects = effects.swapaxes(0, 1).reshape(len(self.whitened), -1)
        return self._by_gene(self.factor.wald(vectors, effects))


def _rows_below(places: Ints, n_random: int, n_dense: int) -> list[list[int]]:
    """For each column, the rows from its diagonal down that are filled during the elimination."""
    dense = list(range(n_random, n_random + n_dense))
    rows: list[set[int]] = [set() for _ in range(n_random)]
    for sample in places.tolist():
        for position, column in enumerate(sample):
            rows[column].update(sample[position:])
    filled, steps = [], 0
    for own in rows:
        filled.append(sorted(own) + dense)
        if len(own) > 1:
            rows[filled[-1][1]].update(filled[-1][1 : len(own)])
        if (steps := steps + len(filled[-1]) ** 2 // 2) > MAX_STEPS:
            raise ModstatError(
                "The model is too large: crossed random terms may link about 450 levels of all "
                f"but the largest term, and each fixed column adds to that ({MAX_STEPS:,} steps a "
                "gene). Drop a crossed term, or make a fixed factor of many levels random."
            )
    return filled + [dense[position:] for position in range(n_dense)]


@dataclass(frozen=True, eq=False)
class MixedEquations:
    """The pattern of the equations, which all genes share.

    The *parameters* of Λ are the entries of its triangles: term by term, and row by row.
    """

    # With the most groups first, which keeps the elimination sparse.
    terms: tuple[RandomTerm, ...]
    solver: Solver
    # Holds the samples' weights.
    noise: Noise
    # Sparse: takes a gene's w, wy and wy² to its cross products.
    products: Any
    # As `eliminate` takes them.
    scaling: Ints
    starts: Ints
    targets: Ints

    @classmethod
    def of(cls, random: Sequence[RandomTerm], q: Floats, noise: Noise) -> "MixedEquations":
        from scipy import sparse

        ordered = sorted(random, key=lambda term: (-len(term.groups.levels), term.name))
        terms, (n_samples, rank) = tuple(map(_standardised, ordered)), q.shape
        # For each column: the (later column, parameter) pairs that Λ mixes into it.
        mixed: list[list[tuple[int, int]]] = []
        places, n_parameters = [], 0
        for term in terms:
            size, first = len(term.columns), len(mixed)
            places.append(first + size * term.groups.codes[:, None].astype(np.intp) + range(size))
            mixed += [
                [(start + a, n_parameters + a * (a + 1) // 2 + j) for a in range(j, size)]
                for start in range(first, first + size * len(term.groups.levels), size)
                for j in range(size)
            ]
            n_parameters += size * (size + 1) // 2
        n_random, n_columns = len(mixed), len(mixed) + rank + 1
        mixed += [[(column, n_parameters)] for column in range(n_random, n_columns)]
        filled = _rows_below(np.hstack(places), n_random, rank + 1)
        keys = np.concatenate([np.add(rows, rows[0] * n_columns) for rows in filled])

        def entry(one: Ints, other: Ints) -> Ints:
            return np.searchsorted(
                keys, np.minimum(one, other) * n_columns + np.maximum(one, other)
            )

        upper, lower = np.triu_indices(sum(len(term.columns) for term in terms) + rank + 1)
        columns = np.hstack([*places, np.tile(np.arange(n_random, n_columns), (n_samples, 1))])
        values = np.hstack([*(term.values for term in terms), q, np.ones((n_samples, 1))])
        power = (upper == lower[-1]).astype(np.intp) + (lower == lower[-1])
        where = entry(columns[:, upper], columns[:, lower]), np.c_[:n_samples] + n_samples * power
        products = sparse.csr_array(
            ((values[:, upper] * values[:, lower]).ravel(), tuple(map(np.ravel, where))),
            shape=(len(keys), 3 * n_samples),
        )
        steps = np.array(
            [
                (row, rows[0], one, other, a, b)
                for rows in filled
                for row in rows
                for one, a in mixed[row]
                for other, b in mixed[rows[0]]
            ]
        )
        scaling = np.column_stack([entry(*steps.T[:2]), entry(*steps.T[2:4]), steps[:, 4:]])
        pairs = {n: np.add(np.triu_indices(n - 1), 1) for n in set(map(len, filled[:n_random]))}
        targets = [entry(*np.take(rows, pairs[len(rows)])) for rows in filled[:n_random]]
        starts = np.cumsum([0, *map(len, filled[:n_random])])
        indices = (part.astype(np.uint32) for part in (scaling, starts, np.concatenate(targets)))
        return cls(terms, Solver(q), noise, products, *indices)

    @cached_property
    def parameters(self) -> Ints:
        """Three rows: each parameter's term, and its row and column in that term's triangle."""
        triangles = (np.tril_indices(len(term.columns)) for term in self.terms)
        return np.hstack([[np.full(len(t[0]), i), *t] for i, t in enumerate(triangles)])

    @property
    def is_variance(self) -> Mask:
        """Which parameters are on a diagonal."""
        return np.equal(*self.parameters[1:])

    def relative_variances(self, factors: Floats) -> Floats:
        """From parameters on the last axis: what each term adds to a sample's variance, and then 1.

        With slopes it is the mean over the samples (Johnson 2014, Methods in Ecology and Evolution
        5:944).
        """
        owners, rows, columns = self.parameters
        variances = np.ones((*factors.shape[:-1], len(self.terms) + 1))
        for position, term in enumerate(self.terms):
            own = owners == position
            moments = (term.values.T @ term.values / len(term.values))[np.ix_(rows[own], rows[own])]
            form, entries = moments * np.equal.outer(columns[own], columns[own]), factors[..., own]
            variances[..., position] = np.einsum("...i,ij,...j->...", entries, form, entries)
        return variances

    def block_genes(self, n_nodes: int) -> int:
        cells = max(*self.products.shape, 2 * n_nodes * (self.solver.rank + 2) ** 2)
        return int(np.clip(_BLOCK_CELLS // cells // LANES * LANES, LANES // 2, 1024))

    def sums(self, residuals: Floats, weights: Floats) -> Sums:
        """The fixed effects of the `residuals` add to those that were taken from them."""
        observed = weights > 0
        powers = np.empty((3, *weights.shape[::-1]))
        powers[0], powers[2] = weights.T, np.where(observed, residuals, 0.0).T
        np.multiply(powers[0], powers[2], out=powers[1])
        powers[2] *= powers[1]
        return Sums(
            self.products @ powers.reshape(-1, len(weights)),
            powers[0].sum(axis=0) / np.count_nonzero(observed, axis=1),
            self.solver.lost_directions(observed),
        )

    def solve(self, sums: Sums, factors: Floats) -> Gls:
        """At the parameters `factors`: genes (or one for all) × nodes × parameters."""
        (_, n_nodes, n_parameters), (n_genes, rank) = factors.shape, sums.lost.shape
        scaled = np.ones((n_nodes, n_parameters + 1, n_genes))
        np.multiply(factors.transpose(1, 2, 0), sums.mean_weight**-0.5, out=scaled[:, :-1])
        left = np.empty(((rank + 1) * (rank + 2) // 2, n_nodes, n_genes))
        determinants = np.empty((n_nodes, n_genes))
        eliminate(
            sums.products, scaled, self.scaling, self.starts, self.targets, left, determinants
        )
        # The kernel goes by columns, and a `Cholesky` by rows.
        left = left.reshape(len(left), -1)[np.lexsort(np.triu_indices(rank + 1))]
        lost = np.tile(sums.lost, (n_nodes, 1)) if sums.lost.any() else None
        factor = Cholesky.of(left[: -rank - 1], lost)
        whitened = factor.whiten(left[-rank - 1 : -1].T)
        squares = np.maximum(left[-1] - np.einsum("rg,rg->g", whitened.T, whitened.T), 0)
        determinants += factor.log_determinant().reshape(determinants.shape)
        return Gls(factor, whitened, squares.reshape(determinants.shape).T, determinants.T)
