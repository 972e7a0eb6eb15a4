"""The score of each kind of response, for a block of genes under a batch of relabellings.

A gene with gaps is relabelled within its observed cells. Its design is then the same under every
relabelling, and its null exact, however the gaps follow the response.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.kernels import sam as kernels
from modstat.models.solver import Cholesky, Solver
from modstat.numerics.relabel import Flips, Rotations, Scheme, Shuffles
from modstat.numerics.rounding import is_rounding_noise

# Up to so many cells of equal design rows, running sums beat dealing out each value.
_FEW_CELLS = 6


class Centred(NamedTuple):
    """Samples × genes, less the genes' means and 0 in gaps."""

    values: Floats
    n: Floats
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, block: Floats) -> "Centred":
        values = block.T.copy()
        n, mean, squares = np.zeros((3, len(block)))
        kernels.centre(values, n, mean, squares)
        return cls(values, n, mean, squares)

    @property
    def size(self) -> Floats:
        return np.abs(self.mean) + np.sqrt(self.squares / self.n)


class Parts(NamedTuple):
    """Each gene under the true labels. An r or s that is undefined is NaN."""

    r: Floats
    s: Floats
    df: Floats
    # Genes × tested columns.
    effects: Floats
    # Genes × whatever `Score.scores` needs of the true labelling.
    terms: Floats


class Score(ABC):
    # Whether r has a sign. If not, only large scores count.
    is_signed: bool = True
    # Whether r is an estimate with standard error s, so that r/s follows t.
    is_t: ClassVar[bool] = False

    @abstractmethod
    def observe(self, block: Floats, centred: Centred) -> Parts: ...

    @abstractmethod
    def weights(self, scheme: Scheme, batch: np.ndarray) -> Any:
        """What `scores` needs of the relabellings, worked out once for all blocks."""

    @abstractmethod
    def scores(self, weights: Any, s0: float, block: Floats, terms: Floats) -> Floats:
        """Relabellings × genes."""

    @property
    def width(self) -> int:
        """How many numbers a gene needs for each relabelling."""
        return 1


def midranks(rows: Floats) -> Floats:
    """Ranks within each row, from 1. Ties share their average, and gaps stay."""
    ranks = np.empty(rows.shape)
    # NumPy's vectorised sort gives way to a slow one if it meets a NaN.
    kernels.midranks(rows, np.argsort(np.fmin(rows, np.inf), axis=1), ranks)
    return ranks


def pair_differences(block: Floats) -> Floats:
    """Of a block of reference samples followed by their partners."""
    n_pairs = block.shape[1] // 2
    return block[:, n_pairs:] - block[:, :n_pairs]


def _slots(seen: Mask, places: Ints, rows: Ints) -> Ints:
    """Each gene's observed `places` in order, as their `rows`, and then one row beyond all."""
    n, seen = len(places), seen[:, places]
    slots = np.full((len(seen), n + 1), n, np.uint32)
    slots[np.arange(n + 1) < seen.sum(axis=1, keepdims=True)] = np.broadcast_to(rows, seen.shape)[
        seen
    ]
    return slots


def _or_observed(scores: Floats, r: Floats, s: Floats, s0: float) -> Floats:
    """A relabelling that leaves a gene no variance counts as no less extreme than the true one."""
    return np.where(np.isfinite(scores), scores, r / (s + s0))


class Batch(NamedTuple):
    scheme: Scheme
    rows: np.ndarray
    # Columns × relabellings × samples: times a gene without gaps, its coordinates.
    weights: Floats
    # For shuffles, as `Shuffles.orders` gives them.
    orders: Ints


class Fitted(NamedTuple):
    """A block of genes under the true labels."""

    units: Floats
    centred: Centred
    # Genes × tested columns: the coordinates in each gene's own orthonormal basis.
    along: Floats
    residual: Floats
    df: Floats
    unscaled_se: Floats


@dataclass(frozen=True, eq=False)
class _Gapped:
    """Genes with gaps, each with the design made orthonormal over its observed cells."""

    units: Floats
    score: "Linear"

    @cached_property
    def seen(self) -> Mask:
        return self.units == self.units

    @cached_property
    def whitening(self) -> Floats:
        """Genes × columns × columns: what does so. The row of a column that is lost is 0."""
        solver = self.score.solver
        factor = solver.factorise(self.seen.astype(np.float64), solver.lost_directions(self.seen))
        return np.stack([factor.whiten(unit) for unit in np.eye(solver.rank)], axis=2)

    def rows(self, samples: Ints | slice) -> Floats:
        """Genes × columns × samples."""
        rows = self.whitening.reshape(-1, self.score.solver.rank) @ self.score.q[samples].T
        return rows.reshape(*self.whitening.shape[:2], -1)

    @cached_property
    def basis(self) -> Floats:
        """The rows of all samples, 0 in gaps."""
        return self.rows(slice(None)) * self.seen[:, None]

    @cached_property
    def residuals(self) -> Floats:
        """Of the model without the response, 0 in gaps."""
        score = self.score
        x = Centred.of(self.units).values.T if score.has_constant else np.nan_to_num(self.units)
        if score.width == score.n_tested:
            return x
        covariates = self.basis[:, int(score.has_constant) : -score.n_tested]
        return x - np.einsum("gk,gkn->gn", np.einsum("gkn,gn->gk", covariates, x), covariates)

    def coordinates(self, batch: Batch) -> Floats:
        if isinstance(batch.scheme, Shuffles):
            return self._shuffled(batch.scheme, batch.orders, len(batch.weights))
        if isinstance(batch.scheme, Flips):
            return batch.rows @ (self.basis * self.residuals[:, None]).transpose(1, 2, 0)
        return self._rotated(batch.rows.swapaxes(0, 1))

    def _shuffled(self, scheme: Shuffles, orders: Ints, k: int) -> Floats:
        out, starts = np.zeros((k, len(orders), len(self.units))), scheme.cell_starts
        if len(starts) > _FEW_CELLS:
            seen, basis = self.seen[:, scheme.places], np.zeros((k, *self.seen.shape))
            is_filled = np.arange(seen.shape[1]) < seen.sum(axis=1, keepdims=True)
            for packed, column in zip(
                basis, self.rows(scheme.places).swapaxes(0, 1)[-k:], strict=True
            ):
                packed[is_filled] = column[seen]
            x, steps = self.residuals.copy(), self.seen.astype(np.uint64)
            kernels.shuffled_coordinates(x, steps, basis.swapaxes(0, 1).copy(), orders, out)
            return out
        # The basis changes only between cells, and the residuals add up to 0: sum by parts.
        x = np.add(self.residuals.T, 0 * self.units.T, order="C")
        counts = (np.argsort(scheme.places) < starts[1:, None]) * 1.0 @ self.seen.T
        drops = -np.diff(self.rows(scheme.places[starts])[:, -k:]).T
        for count, drop in zip(counts, drops, strict=True):
            kernels.add_leading_sums(x, count, drop.copy(), _in_fours(orders), out)
        return out

    def _rotated(self, drawn: Floats) -> Floats:
        """The coordinates along the `drawn` columns, once each gene has made those orthonormal."""
        k, (rows, columns) = len(drawn), np.tril_indices(len(drawn))
        products = (drawn[rows] * drawn[columns]) @ self.seen.T.astype(np.float64)
        for covariate in self.basis[:, :-k].transpose(1, 2, 0):
            shared = drawn @ covariate
            products -= shared[rows] * shared[columns]
        factor, along = Cholesky.of(products.reshape(len(rows), -1)), drawn @ self.residuals.T
        return factor.whiten(along.reshape(k, -1).T).T.reshape(along.shape)


@dataclass(frozen=True, eq=False)
class Linear(Score):
    """The regression of each gene on the response and the covariates: r is the slope.

    Two classes are a response with values 1 apart, and one class is a constant. Relabelling moves
    the residuals of the model without the response (Freedman and Lane 1983, JBES 1:292).
    """

    # Samples × columns, orthonormal: the constant if there is one, covariates, then the response.
    q: Floats
    has_constant: bool
    # Turns the coordinates along the response into its coefficients.
    to_effects: Floats
    is_paired: bool
    is_t = True

    @property
    def n_tested(self) -> int:
        return len(self.to_effects)

    @property
    def width(self) -> int:
        return self.q.shape[1] - self.has_constant

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.q)

    def units(self, block: Floats) -> Floats:
        """The values that are relabelled."""
        return pair_differences(block) if self.is_paired else block

    def observe(self, block: Floats, centred: Centred) -> Parts:
        units, k = self.units(block), self.n_tested
        own = centred if units is block else Centred.of(units)
        x = own.values if self.has_constant else units.T
        along = self.q.T @ x
        left, along = x - self.q @ along, along[-k:].T
        residual, df = np.einsum("ng,ng->g", left, left), own.n - self.q.shape[1]
        coordinates, precision = along.copy(), np.ones(len(block))
        if len(genes := np.flatnonzero(own.n < units.shape[1])):
            fit = _Gapped(units[genes], self)
            along[genes] = np.einsum("gkn,gn->gk", fit.basis[:, -k:], fit.residuals)
            left = fit.residuals - np.einsum("gk,gkn->gn", along[genes], fit.basis[:, -k:])
            residual[genes] = np.einsum("gn,gn->g", left, left)
            is_lost = np.einsum("gkk->gk", fit.whitening) == 0
            df[genes] += is_lost.sum(axis=1)
            along[genes[is_lost[:, -k:].any(axis=1)]] = np.nan
            coordinates[genes] = np.einsum("gk,gkj->gj", along[genes], fit.whitening[:, -k:, -k:])
            precision[genes] = 1 / fit.whitening[:, -1, -1]
        size = centred.size if units is block else np.fmax(centred.size, own.size)
        residual[is_rounding_noise(residual / own.n, size)] = 0
        along[is_rounding_noise((residual + np.square(along).sum(axis=1)) / own.n, size)] = 0
        fitted = Fitted(units, own, along, residual, df, self.to_effects[-1, -1] / precision)
        r, s, terms = self._parts(fitted)
        return Parts(r, s, df, coordinates @ self.to_effects.T, np.column_stack([own.n, *terms]))

    def _factors(self, fit: Fitted) -> tuple[Floats, Floats]:
        """What turns the root of the explained sum of squares into r, and σ into s."""
        return fit.unscaled_se, fit.unscaled_se

    def _parts(self, fit: Fitted) -> tuple[Floats, Floats, list[Floats]]:
        explained, (r_factor, s_factor) = np.square(fit.along).sum(axis=1), self._factors(fit)
        s_factor = s_factor / np.sqrt(np.where(fit.df > 0, fit.df, np.nan))
        r = r_factor * (fit.along[:, 0] if self.is_signed else np.sqrt(explained))
        s = s_factor * np.sqrt(fit.residual)
        return r, s, [explained, fit.residual, r_factor, s_factor, r, s]

    def weights(self, scheme: Scheme, batch: np.ndarray) -> Batch:
        moving, fixed = self.q[:, int(self.has_constant) :].T, self.q[:, : -self.n_tested]
        if isinstance(scheme, Rotations):
            drawn = batch - (batch @ fixed) @ fixed.T
            weights = np.linalg.solve(np.linalg.cholesky(drawn @ drawn.mT), drawn).swapaxes(0, 1)
            return Batch(scheme, batch, np.ascontiguousarray(weights), np.empty(0, np.uint32))
        weights = moving[:, None] * batch if isinstance(scheme, Flips) else moving[:, batch]
        orders = (
            scheme.orders(batch).astype(np.uint32) if isinstance(scheme, Shuffles) else batch[:0]
        )
        return Batch(scheme, batch, weights - (weights @ fixed) @ fixed.T, orders)

    def project(self, batch: Batch, block: Floats, terms: Floats) -> Floats:
        """Of the relabelled residuals, as columns × relabellings × genes."""
        units, (k, n_rows, n) = self.units(block), batch.weights.shape
        genes = np.flatnonzero(terms[:, 0] < n)
        if 2 * len(genes) > len(units):  # Sparing the others would cost more than it saves.
            return np.ascontiguousarray(_Gapped(units, self).coordinates(batch))
        # Far from zero, a product would round away the spread.
        x = units - units[:, :1] if self.has_constant else units
        out = (batch.weights.reshape(-1, n) @ x.T).reshape(k, n_rows, -1)
        if len(genes):
            out[..., genes] = _Gapped(units[genes], self).coordinates(batch)
        return out

    def _tested(self, batch: Batch, block: Floats, terms: Floats) -> Floats:
        """The coordinates along the response.

        Fitting the covariates again shortens the residuals. That leaves t as it is, but beside a
        fixed s₀ it would narrow the null, so they are given back their length.
        """
        coordinates, k = self.project(batch, block, terms), self.n_tested
        if len(coordinates) > k:
            kernels.restore_length(coordinates[:-k], terms[:, 1] + terms[:, 2], coordinates[-k:])
        return coordinates[-k:]

    def scores(self, weights: Batch, s0: float, block: Floats, terms: Floats) -> Floats:
        coordinates, own = self._tested(weights, block, terms), terms.T[1:].copy()
        scores = np.empty(coordinates.shape[1:])
        if kernels.linear_scores(coordinates, own, s0, scores):
            return scores
        return _or_observed(scores, own[4], own[5], s0)

    def effects(self, weights: Batch, block: Floats, terms: Floats) -> Floats:
        """r, as relabellings × genes."""
        return self._tested(weights, block, terms)[0] * terms[:, 3]


@dataclass(frozen=True, eq=False)
class Classes(Linear):
    """The spread of the means of several classes, whose `members` are samples × classes."""

    members: Floats
    is_signed = False
    is_t = False

    def _factors(self, fit: Fitted) -> tuple[Floats, Floats]:
        inverses = 1 / ((fit.units == fit.units) @ self.members)
        return np.sqrt(fit.centred.n * inverses.prod(axis=1)), np.sqrt(inverses.sum(axis=1))


class Ranks(Linear):
    """A sum of ranks, weighted by the centred response. Its s is the same under all labels."""

    is_t = False

    def _parts(self, fit: Fitted) -> tuple[Floats, Floats, list[Floats]]:
        factor, s = self._factors(fit)
        return fit.along[:, 0] * factor, s, [factor, s]

    def scores(self, weights: Batch, s0: float, block: Floats, terms: Floats) -> Floats:
        scores = self.project(weights, block, terms)[0]
        scores *= terms[:, 1] / (terms[:, 2] + s0)
        return scores


def rank_variance(n: Floats) -> Floats:
    return n * (n + 1) / 12


class RankSum(Ranks):
    """Wilcoxon's centred rank sum and its spread, without a correction for ties."""

    def units(self, block: Floats) -> Floats:
        return midranks(block)

    def _factors(self, fit: Fitted) -> tuple[Floats, Floats]:
        return 1 / fit.unscaled_se, np.sqrt(rank_variance(fit.centred.n)) / fit.unscaled_se


class _CoxBatch(NamedTuple):
    places: Ints
    # The samples in the order of the times that they take, and in that of `places`.
    by_time: Ints
    orders: Ints


@dataclass(frozen=True, eq=False)
class Cox(Score):
    """Cox's score. `codes` rise from the latest time to the earliest, and are odd for an event."""

    codes: Ints

    @cached_property
    def _by_time(self) -> Ints:
        return np.argsort(self.codes, kind="stable")

    def _terms(self, seen: Mask) -> Floats:
        """The weights that the kernels take, as 3 × genes × times, for genes `seen` by time."""
        time, is_event = np.divmod(self.codes[self._by_time], 2)
        events, at_risk = is_event * seen, np.maximum(np.cumsum(seen, axis=1), 1)
        closing = np.flatnonzero(np.diff(time, append=-1))
        deaths = np.zeros(seen.shape)
        deaths[:, closing] = np.diff(np.cumsum(events, axis=1)[:, closing], axis=1, prepend=0)
        hazard = np.cumsum((deaths / at_risk)[:, ::-1], axis=1)[:, ::-1]
        return np.array([events - hazard, hazard, deaths / at_risk**2])

    @cached_property
    def _complete_terms(self) -> Floats:
        return self._terms(np.full((1, len(self.codes)), True))[:, 0]

    @property
    def log_rank_scores(self) -> Floats:
        """Each sample's weight in r: its event, less the hazard that it has been through."""
        return self._complete_terms[0, np.argsort(self._by_time)]

    def weights(self, scheme: Scheme, batch: np.ndarray) -> _CoxBatch:
        assert isinstance(scheme, Shuffles)
        by_time = _in_fours(np.argsort(batch, axis=1)[:, self._by_time])
        return _CoxBatch(scheme.places, by_time, scheme.orders(batch).astype(np.uint32))

    def _sums(self, batch: _CoxBatch, block: Floats, x: Centred) -> tuple[Floats, Floats]:
        r, variance = np.empty((2, len(batch.orders), len(block)))
        kernels.cox(x.values, _in_fours(self._complete_terms), batch.by_time, r, variance)
        if len(genes := np.flatnonzero(x.n < block.shape[1])):
            seen, own = ~np.isnan(block[genes]), np.empty((2, len(r), len(genes)))
            values = np.ascontiguousarray(np.where(seen, x.values.T[genes], np.nan))
            slots = _slots(seen, batch.places, np.argsort(self._by_time)[batch.places])
            terms = np.ascontiguousarray(self._terms(seen[:, self._by_time]))
            kernels.shuffled_cox(values, terms, slots, batch.orders, *own)
            r[:, genes], variance[:, genes] = own
        return r, variance

    def observe(self, block: Floats, centred: Centred) -> Parts:
        scheme = Shuffles(self.codes, np.zeros_like(self.codes))
        r, variance = self._sums(self.weights(scheme, scheme.identity[None]), block, centred)
        s = np.sqrt(variance[0])
        kernels.cox_scores(r, variance, centred.squares, 0.0)
        s[np.isnan(variance[0])] = np.nan
        return Parts(r[0], s, centred.n - 1, r.T, np.column_stack([r[0], s]))

    def scores(self, weights: _CoxBatch, s0: float, block: Floats, terms: Floats) -> Floats:
        x = Centred.of(block)
        r, scores = self._sums(weights, block, x)
        kernels.cox_scores(r, scores, x.squares, s0)
        return (
            _or_observed(scores, terms[:, 0], terms[:, 1], s0) if np.isnan(scores.sum()) else scores
        )


def _in_fours(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)]))
