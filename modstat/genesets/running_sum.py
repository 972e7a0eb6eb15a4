"""GSEA's enrichment score, and its law when a set's genes are drawn at random.

Small p-values come from importance sampling. The running sum passes x at place t when
Σ w(1[place < t] − x − t/G) > 0 over the set's genes. Tilting the draws exponentially by that sum
makes such sets common, and a mixture over several x and t covers the whole tail at once (Owen and
Zhou 2000, JASA 95:135). The quantiles are smooth in a set's size, so they are simulated on a fixed
ladder of sizes and interpolated: a set's p-value does not depend on the other sets.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints
from modstat.data.threads import run_in_order
from modstat.kernels import gene_sets as kernels

# The tilts aim at these normal deviates, each at several places of the list.
_DEPTHS = np.linspace(1.4, 5.9, 7)
_PLACES_PER_DEPTH = 5
_PLAIN_DRAWS, _TILTED_DRAWS = 1000, 140
# Past the last of these, the tail falls at its large-deviation rate.
_LOG_LEVELS = -np.square(np.linspace(0, np.sqrt(np.log(1e7)), 200))
_LADDER = np.unique(np.r_[1:8, np.round(8 * np.sqrt(2) ** np.arange(50))]).astype(np.int64)
# Where two genes tie more often than this, scores take a few values that jump with the size. So
# each size of the usual sets is then a rung.
_OFTEN_TIED, _USUAL_SIZES = 0.1, np.arange(1, 501)


@dataclass(frozen=True, eq=False)
class RankedScores:
    """Scores in falling order. A gene's place is its position here."""

    scores: Floats

    @cached_property
    def weights(self) -> Floats:
        # The floor gives equal steps to a set whose scores are all 0.
        sizes = np.abs(self.scores)
        return np.maximum(sizes / (sizes.max() or 1), 1e-100)

    @cached_property
    def ties(self) -> tuple[Floats, Floats]:
        """The number of genes before each place's ties, and to their end."""
        rising = -self.scores
        above, through = (np.searchsorted(rising, rising, side) for side in ("left", "right"))
        return above.astype(np.float64), through.astype(np.float64)

    def enrichment(self, places: Ints) -> tuple[Floats, Ints]:
        """For rows of ascending places: each score, and the member at which it is reached."""
        scores, peaks = np.empty(len(places)), np.empty(len(places), np.int64)
        kernels.enrichment_scores(places, self.weights, *self.ties, scores, peaks)
        return scores, peaks

    @cached_property
    def mirrored(self) -> "RankedScores":
        """In which the negative enrichment scores are the positive ones."""
        return RankedScores(-self.scores[::-1])

    @cached_property
    def _by_shift(self) -> tuple[Floats, Floats]:
        n_genes, shifts = len(self.scores), np.linspace(0, 8, 81)
        deviates = np.linspace(-5, 5, 201)
        edges = np.unique(np.r_[0, np.round(special.ndtr(deviates) * n_genes), n_genes]).astype(int)
        weights = np.add.reduceat(self.weights, edges[:-1]) / np.diff(edges)
        members = np.diff(special.ndtr(special.ndtri(edges / n_genes) + shifts[:, None]))
        gathered = np.cumsum(members * weights, axis=1)
        scores = (gathered / gathered[:, -1:] - edges[1:] / n_genes).max(axis=1)
        # Below the score of no shift, the line goes straight on.
        below = -scores[0] * shifts[3] / max(scores[3] - scores[0], 1e-9)
        return np.r_[0, np.maximum.accumulate(scores)], np.r_[below, shifts]

    def shifts(self, scores: Floats) -> Floats:
        """How many SDs a large set's genes must move, on the ranks' normal scale, to score so."""
        return np.interp(scores, *self._by_shift)

    def running_sum(self, places: Ints) -> Floats:
        """After 0, 1, … G genes. It runs straight through ties."""
        steps = np.full(len(self.scores), -1 / (len(self.scores) - len(places)))
        steps[places] = self.weights[places] / self.weights[places].sum()
        walked, corners = np.r_[0, np.cumsum(steps)], np.unique(np.r_[0, self.ties[1]])
        return np.interp(np.arange(len(walked)), corners, walked[corners.astype(int)])


class _UpperTail:
    """The law of the positive enrichment scores of random sets."""

    def __init__(self, ranking: RankedScores) -> None:
        self.ranking, n_genes = ranking, len(ranking.scores)
        ends = np.geomspace(max(1, 4 * n_genes // kernels.SLOTS), max(1, n_genes / 16), 14)
        cuts = np.r_[ends - 1, np.linspace(0, n_genes - 1, 25), n_genes - ends[::2]].astype(int)
        # The running sum turns only where ties end.
        self.edges = np.unique(np.r_[0, ranking.ties[1][cuts], ranking.ties[0][-1]]).astype(int)
        self.shares = np.diff(self.edges) / n_genes
        weights = np.add.reduceat(ranking.weights, self.edges[:-1]) / np.diff(self.edges)
        self.weights = weights / (weights @ self.shares)
        self.largest = 1 - 0.5 / n_genes
        # The rates are finite up to the score of a set that lies wholly in the first stratum.
        reach = max(n_genes - self.edges[1] - 0.5, 0.5) / n_genes
        self.grid = np.tanh(np.arctanh(reach) * np.linspace(0, 1, 32) ** 2)
        self.tilts = self._solve_tilts()
        self.rates = np.maximum.accumulate(self._tilted(self.grid, self.tilts)[1].min(axis=1))

    def _steps(self, scores: Floats) -> Floats:
        """Scores × places × strata: a gene's part in the sum that has to pass 0."""
        is_above = self.edges[1:] <= self.edges[1:-1, None]
        line = scores[:, None] + self.edges[1:-1] / self.edges[-1]
        return self.weights * (is_above - line[..., None])

    def _solve_tilts(self) -> Floats:
        """Scores × places: the tilt at which the sum has mean 0, by bisecting its logarithm."""
        steps = self._steps(self.grid).astype(np.float32)
        shares = self.shares.astype(np.float32)
        log_tilts = np.full(steps.shape[:2], 2, np.float32)
        for width in 5 * 0.5 ** np.arange(10):
            odds = np.exp(np.clip(np.exp(log_tilts)[..., None] * steps, -50, 50))
            log_tilts -= np.float32(width) * np.sign((odds * steps) @ shares)
        return np.exp(log_tilts.astype(np.float64))

    def _tilted(self, scores: Floats, tilts: Floats) -> tuple[Floats, Floats]:
        """Each stratum's chance under the tilts, and their large-deviation rates per gene."""
        steps = self._steps(scores)
        chances = self.shares * np.exp(np.clip(tilts[..., None] * steps, -50, 50))
        total = chances.sum(axis=-1)
        rates = np.where(steps[..., 0] > 0, np.maximum(-np.log(total), 0), np.inf)
        return chances / total[..., None], rates

    def _proposals(self, size: int) -> Floats:
        """Proposals × strata: the uniform one, and for each depth its likeliest places."""
        at = np.interp(_DEPTHS, np.sqrt(2 * size * self.rates), np.arange(len(self.grid)))
        below = np.minimum(at.astype(int), len(self.grid) - 2)
        past = at - below
        scores = self.grid[below] * (1 - past) + self.grid[below + 1] * past
        # The nearer row's tilts, where the further row's are beyond reach and say nothing.
        lower, upper = self.tilts[below], self.tilts[below + 1]
        is_reached = self.grid[below + 1, None] + self.edges[1:-1] / self.edges[-1] < 1
        tilts = np.where(is_reached, lower + past[:, None] * (upper - lower), lower)
        chances, rates = self._tilted(scores, tilts)
        likely = np.cumsum(special.softmax(-size * np.minimum(rates, 1e3), axis=1), axis=1)
        picks = (np.arange(_PLACES_PER_DEPTH) + 0.5) / _PLACES_PER_DEPTH
        places = (likely[:, None] < picks[:, None]).sum(axis=2)
        tilted = np.take_along_axis(chances, places[..., None], axis=1)
        # A little of the uniform law ends the redraws when a tilt favours too few genes.
        return np.vstack([self.shares, 0.99 * np.concatenate(tilted) + 0.01 * self.shares])

    def simulate(self, size: int) -> Floats:
        """The positive scores' quantiles at `_LOG_LEVELS`, and then their mean."""
        proposals = self._proposals(size)
        slots = np.maximum(np.round(proposals * kernels.SLOTS).astype(np.int64), 1)
        slots[np.arange(len(slots)), slots.argmax(axis=1)] += kernels.SLOTS - slots.sum(axis=1)
        odds = np.ascontiguousarray((slots / kernels.SLOTS / self.shares).T)
        draws = np.r_[_PLAIN_DRAWS, np.full(len(slots) - 1, _TILTED_DRAWS)]
        # Small sets have the more ragged tails, and cost the least.
        draws *= min(1 + 48 // size, 4)
        places, ratios = np.empty((draws.sum(), size), np.int32), np.empty(draws.sum())
        kernels.draw_sets(self.edges, slots, odds, draws, size, places, ratios)
        places.sort(axis=1)
        scores = self.ranking.enrichment(places)[0]
        order = np.argsort(-scores)[: np.count_nonzero(scores > 0)]
        # One more set, of the least score, stands for a sign that the draws hardly reach.
        least = scores[order[-1]] if len(order) else 1 / self.edges[-1]
        scores, ratios = np.r_[scores[order], least], np.r_[ratios[order], 1 / draws.sum()]
        tail = np.cumsum(ratios)
        reached = np.searchsorted(tail, tail[-1] * np.exp(_LOG_LEVELS)).clip(max=len(tail) - 1)
        return np.r_[scores[reached], scores @ ratios / tail[-1]]

    def _stretched(self, scores: Floats) -> Floats:
        """A scale on which quantiles are nearly linear in the log of the size."""
        return np.log(np.arctanh(np.clip(scores, 1e-12, self.largest)))

    def test(self, scores: Floats, sizes: Ints) -> tuple[Floats, Floats]:
        """ln P(a positive score is at least this), and the mean positive score."""
        n_genes, (starts, ends) = self.edges[-1], self.ranking.ties
        is_coarse = np.mean(ends - starts - 1) > _OFTEN_TIED * n_genes
        ladder = np.union1d(_LADDER, _USUAL_SIZES) if is_coarse else _LADDER
        ladder = np.r_[ladder[ladder < n_genes - 1], n_genes - 1]
        at = np.interp(np.log(sizes), np.log(ladder), np.arange(len(ladder)))
        below, above = np.floor(at).astype(np.int64), np.ceil(at).astype(np.int64)
        table = np.empty((len(ladder), len(_LOG_LEVELS) + 1))
        rungs = np.union1d(below, above)[::-1].tolist()
        run_in_order(
            lambda rung: self._stretched(self.simulate(int(ladder[rung]))),
            rungs,
            table.__setitem__,
            label="Gene sets",
        )
        curves = table[below] + (at - below)[:, None] * (table[above] - table[below])
        quantiles, observed = curves[:, :-1], self._stretched(scores) - 1e-9
        after = (quantiles < observed[:, None]).sum(axis=1).clip(1, len(_LOG_LEVELS) - 1)
        low, high = (quantiles[np.arange(len(after)), after - back] for back in (1, 0))
        past = np.clip((observed - low) / np.maximum(high - low, 1e-300), 0, 1)
        log_p = np.interp(after - 1 + past, np.arange(len(_LOG_LEVELS)), _LOG_LEVELS)
        last = np.tanh(np.exp(quantiles[:, -1]))
        rate, last_rate = (
            np.interp(x, self.grid, np.sqrt(self.rates)) ** 2 for x in (scores, last)
        )
        log_p -= sizes * np.maximum(rate - last_rate, 0)
        one_set = special.betaln(sizes + 1, n_genes - sizes + 1) + np.log(n_genes + 1)
        return np.maximum(log_p, one_set), np.tanh(np.exp(curves[:, -1]))


def against_random_sets(
    ranking: RankedScores, scores: Floats, sizes: Ints
) -> tuple[Floats, Floats]:
    """Among random sets of each size whose score has the same sign: ln p, and the mean |score|."""
    log_p, typical = np.full(len(scores), np.nan), np.full(len(scores), np.nan)
    for chosen, side in ((scores > 0, ranking), (scores <= 0, ranking.mirrored)):
        if chosen.any():
            log_p[chosen], typical[chosen] = _UpperTail(side).test(
                np.abs(scores[chosen]), sizes[chosen]
            )
    return log_p, typical
