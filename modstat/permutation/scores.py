"""The score of each kind of response, for a block of genes under a batch of relabellings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.kernels import sam_scores as kernels

# The weights of the true labelling, as a single row.
Like = np.ndarray | None


class Centred(NamedTuple):
    """Samples × genes, less the genes' means and 0 in gaps. `seen` is None if there are none."""

    values: Floats
    seen: Floats | None
    n: Floats
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, block: Floats) -> "Centred":
        values = block.T.copy()
        n, mean, squares = np.zeros((3, len(block)))
        kernels.centre(values, n, mean, squares)
        is_complete = n.min() == block.shape[1]
        seen = None if is_complete else (block == block).T.astype(np.float64, order="C")
        return cls(values, seen, n, mean, squares)


class Score(ABC):
    """Gives r and s as relabellings × genes."""

    # Whether r has a sign. If not, only large scores count.
    is_signed: ClassVar[bool] = True
    # Whether r is an estimate with standard error s, so that r/s follows t.
    is_t: ClassVar[bool] = False

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The degrees of freedom that the score uses up."""

    @abstractmethod
    def weights(self, relabellings: Ints) -> np.ndarray:
        """What `parts` needs of the relabellings, worked out once for all blocks."""

    @abstractmethod
    def parts(self, block: Floats, weights: np.ndarray, like: Like) -> tuple[Floats, Floats]:
        """With `like`, r and s are rescaled to the precision that each gene has under it.

        A gene seen in 2 and 10 samples is mostly relabelled to about 6 and 6, where s is smaller
        and s₀ shrinks its score further. Its null would be too narrow.
        """

    def units(self, block: Floats) -> Floats:
        """The values that are relabelled."""
        return block

    def effects(self, block: Floats, weights: np.ndarray, like: Like, r: Floats) -> Floats:
        return r


def _response_squares(x: Centred, y: Floats) -> Floats:
    if x.seen is None:
        return np.full((1, len(x.n)), y[0] @ y[0])
    squares = np.empty((len(y), len(x.n)))
    kernels.response_squares(y @ x.seen, np.square(y) @ x.seen, x.n, squares)
    return squares


@dataclass(frozen=True, eq=False)
class Slope(Score):
    """Regression on a centred response. Two classes are a response with values 1 apart."""

    value_of_code: Floats
    is_t = True
    n_parameters = 2

    def weights(self, relabellings: Ints) -> Floats:
        return self.value_of_code[relabellings]

    def parts(self, block: Floats, weights: Floats, like: Like) -> tuple[Floats, Floats]:
        x = Centred.of(block)
        r = weights @ x.values
        s, syy = np.empty_like(r), _response_squares(x, weights)
        kernels.slope(r, syy, x.squares, x.n, s)
        if like is not None and x.seen is not None:
            kernels.rescale(r, s, syy, _response_squares(x, like))
        return r, s


class RankSum(Slope):
    """Wilcoxon's centred rank sum and its spread, without a correction for ties."""

    is_t = False
    n_parameters = 1

    def parts(self, block: Floats, weights: Floats, like: Like) -> tuple[Floats, Floats]:
        ranks = np.empty(block.shape)
        # NumPy's vectorised sort gives way to a slow one if it meets a NaN.
        kernels.midranks(block, np.argsort(np.fmin(block, np.inf), axis=1), ranks)
        x = Centred.of(ranks)
        # Weights of 0 and 1 keep the sums exact, and so equal scores equal.
        members = (weights > 0).astype(np.float64)
        r = members @ x.values
        s = np.empty_like(r)
        s[:] = _rank_sum_spread(x, members)
        if like is not None and x.seen is not None:
            true = _rank_sum_spread(x, like > 0)
            r *= true / s
            s[:] = true
        return r, s

    def effects(self, block: Floats, weights: Floats, like: Like, r: Floats) -> Floats:
        return super().parts(block, weights, like)[0]


def _rank_sum_spread(x: Centred, members: np.ndarray) -> Floats:
    size = members[0].sum() if x.seen is None else members @ x.seen
    variance = size * (x.n - size) * ((x.n + 1) / 12)
    return np.sqrt(np.where(variance > 0, variance, np.nan))


class SignedMean(Score):
    """The mean of one class. Its precision is the same under all signs."""

    is_t = True
    n_parameters = 1

    def weights(self, relabellings: Ints) -> Floats:
        return 2.0 * relabellings - 1

    def parts(self, block: Floats, weights: Floats, like: Like) -> tuple[Floats, Floats]:
        x = Centred.of(self.units(block))
        r = weights @ x.values
        s = np.empty_like(r)
        if x.seen is None:
            net_signs = np.repeat(weights.sum(axis=1, keepdims=True), len(block), axis=1)
        else:
            net_signs = weights @ x.seen
        kernels.signed_mean(r, net_signs, x.squares, x.n, x.mean, s)
        return r, s


class PairedMean(SignedMean):
    """The mean difference, in a block of reference samples followed by their partners."""

    def units(self, block: Floats) -> Floats:
        n_pairs = block.shape[1] // 2
        return block[:, n_pairs:] - block[:, :n_pairs]


@dataclass(frozen=True, eq=False)
class Classes(Score):
    """The spread of the means of several classes."""

    n_classes: int
    is_signed = False

    @property
    def n_parameters(self) -> int:
        return self.n_classes

    def weights(self, relabellings: Ints) -> Floats:
        members = relabellings[:, None, :] == np.arange(self.n_classes)[:, None]
        return members.astype(np.float64)

    def parts(self, block: Floats, weights: Floats, like: Like) -> tuple[Floats, Floats]:
        x = Centred.of(block)

        def class_sums(values: Floats) -> Floats:
            sums = weights.reshape(-1, block.shape[1]) @ values
            return sums.reshape(len(weights), self.n_classes, -1)

        if x.seen is None:
            sizes = np.repeat(weights[:1].sum(axis=2, keepdims=True), len(block), axis=2)
        else:
            sizes = class_sums(x.seen)
        r, s = np.empty((2, len(weights), len(block)))
        inverses = np.reciprocal(sizes, sizes)
        scales = inverses if like is None or x.seen is None else 1 / (like @ x.seen)
        kernels.classes(class_sums(x.values), inverses, scales, x.squares, x.n, r, s)
        return r, s


@dataclass(frozen=True, eq=False)
class Cox(Score):
    """Cox's score. Codes run from the latest time to the earliest; the arrays are by place."""

    is_event: Floats
    closes_time: Floats
    n_parameters = 1

    @cached_property
    def _terms(self) -> Floats:
        """The weights that `kernels.complete_cox` takes, padded with zeros."""
        at_risk = np.arange(1, len(self.is_event) + 1)
        events = np.zeros(len(at_risk))
        closing = np.flatnonzero(self.closes_time)
        events[closing] = np.diff(np.cumsum(self.is_event)[closing], prepend=0)
        hazard = np.cumsum((events / at_risk)[::-1])[::-1]
        return _in_fours(np.array([self.is_event - hazard, hazard, events / at_risk**2]))

    def weights(self, relabellings: Ints) -> Ints:
        return _in_fours(np.argsort(relabellings, axis=1, kind="stable"))

    def parts(self, block: Floats, weights: Ints, like: Like) -> tuple[Floats, Floats]:
        x = Centred.of(block)
        if x.seen is None:
            r, s = np.empty((2, len(weights), len(block)))
            kernels.complete_cox(x.values, x.squares, weights, self._terms, r, s)
            return r, s
        r, s, information = self._with_gaps(x, x.seen, weights)
        if like is not None:
            kernels.rescale(r, s, self._with_gaps(x, x.seen, like)[2], information)
        return r, s

    def _with_gaps(self, x: Centred, seen: Floats, orders: Ints) -> Floats:
        out = np.empty((3, len(orders), len(x.n)))
        kernels.cox(x.values, seen, x.squares, orders, self.is_event, self.closes_time, *out)
        return out


def _in_fours(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])
