"""What SAM keeps of the permuted scores: their means by rank, and counts at the observed ones."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import spans
from modstat.kernels.sam import add_rows, step_down, tally
from modstat.numerics.relabel import Relabellings
from modstat.permutation.engine import ROUNDING, Engine, repeats

MAX_TAIL = 1 << 15
KEPT_RELABELLINGS = 20
_SLOTS_PER_LEVEL = 4
_MAX_WATCHED = 30
# Rows are taken through all steps so many scores at a time.
_CACHED_SCORES = 1 << 16


@dataclass(frozen=True, eq=False)
class ScoreSizes:
    """Zero and the distinct sizes of the observed scores, each widened by its rounding slack."""

    scale: float
    lows: Floats
    highs: Floats
    index: Ints

    @classmethod
    def of(cls, observed: Floats) -> "ScoreSizes":
        sizes = np.sort(np.abs(np.append(observed, 0)))
        # Scores that are zero but for rounding say nothing of the scale.
        real = sizes[sizes > ROUNDING * sizes[-1]]
        scale = float(real[len(real) // 2]) if len(real) else 1.0
        slack = ROUNDING * (sizes + scale)
        is_apart = (sizes - slack)[1:] > (sizes + slack)[:-1]
        lows = (sizes - slack)[np.append(True, is_apart)]
        highs = (sizes + slack)[np.append(is_apart, True)]
        slots = _SLOTS_PER_LEVEL * len(lows)
        # Each slot starts from the last level that lies wholly in an earlier one.
        after = (lows[1:] / (lows[1:] + scale) * slots + 1.001).astype(np.intp)
        index = np.cumsum(np.bincount(after, minlength=slots + 1)[: slots + 1])
        return cls(scale, np.append(lows, np.inf), highs, index.astype(np.uint32))

    def slack(self, scores: Floats) -> Floats:
        return ROUNDING * (np.abs(np.where(np.isinf(scores), 0, scores)) + self.scale)

    def no_counts(self, dtype: type = np.int64) -> Ints:
        return np.zeros(4 * len(self.highs) - 1, dtype)

    def count(self, scores: Floats, cells: Ints) -> None:
        tally(scores, self.lows, self.highs, self.index, self.scale, cells)


@dataclass(frozen=True, eq=False)
class Pool:
    """Counts over all relabellings. They are exact at ± any observed score, and at ±∞."""

    # The lower edge of each level, from the most negative.
    edges: Floats
    # Running totals over gap, level, gap, … level, gap.
    totals: Floats
    n_relabellings: int

    @classmethod
    def of(cls, levels: ScoreSizes, cells: Ints, n_relabellings: int) -> "Pool":
        edges = np.concatenate([-levels.highs[::-1], levels.lows[1:]])
        # The extra entries serve look-ups of +∞, and of −∞ at position −1.
        totals = np.cumsum(np.append(cells, 0), dtype=np.float64)
        return cls(edges, np.append(totals, [0, 0]), n_relabellings)

    @property
    def size(self) -> int:
        return int(self.totals[-3])

    def widened(self, other: "Pool") -> "Pool":
        """With the larger of the two pools' shares in each tail."""
        theirs, middle = other.totals * (self.size / other.size), len(self.edges) - 1
        lower, upper = np.maximum(self.totals, theirs), np.minimum(self.totals, theirs)
        # Where the two tails meet they may overlap, and are cut off at this pool's own share.
        lower, upper = (
            np.minimum(lower, self.totals[middle]),
            np.maximum(upper, self.totals[middle]),
        )
        totals = np.concatenate([lower[:middle], self.totals[middle:][:1], upper[middle + 1 : -3]])
        return replace(self, totals=np.append(totals, self.totals[-3:]))

    def cell(self, scores: Floats) -> Ints:
        """A position in `totals`, the same for scores that are equal up to rounding."""
        return 2 * (np.searchsorted(self.edges, scores, side="right") - 1)

    def below(self, scores: Floats) -> Floats:
        return self.totals[self.cell(scores)]

    def up_to(self, scores: Floats) -> Floats:
        return self.totals[self.cell(scores) + 1]

    def outside(self, low: Floats, up: Floats) -> Floats:
        """How many are at most `low`, plus how many are at least `up`."""
        return self.up_to(low) + self.size - self.below(up)

    def p_values(self, scores: Floats) -> Floats:
        """The share that is at least as far from zero, and never less than one score's."""
        return np.clip(self.outside(-np.abs(scores), np.abs(scores)), 1, self.size) / self.size

    def mean_within(self, low: Floats, up: Floats) -> Floats:
        """How many a relabelling has from `low` to `up`, both included."""
        return (self.up_to(up) - self.below(low)) / self.n_relabellings


class Tail:
    """The largest of the values that it is given; it holds all those above `floor`."""

    def __init__(self, floor: float) -> None:
        self.floor = floor
        self.values = np.empty(0)

    def add(self, values: Floats) -> None:
        self.values = np.append(self.values, values[values > self.floor])
        if len(self.values) > 2 * MAX_TAIL:
            self.floor = np.partition(self.values, -MAX_TAIL)[-MAX_TAIL]
            self.values = self.values[self.values > self.floor]

    def at_least(self, cuts: Floats) -> Ints | None:
        """How many reach each cut, or None if some that do may have been dropped."""
        if (cuts <= self.floor).any():
            return None
        return len(self.values) - np.searchsorted(np.sort(self.values), cuts)


@dataclass(frozen=True, eq=False)
class Null:
    engine: Engine
    expected: Floats
    levels: ScoreSizes
    pool: Pool
    # The scores beyond all observed ones: those below negated, then those above.
    tails: tuple[Tail, Tail]
    # A few relabellings × genes, for planning a sample size.
    kept: np.ndarray
    # The share of relabellings whose central scores lie as far from zero as the observed ones.
    share_as_wide: float
    # The share under which one of the strongest genes keeps its score, up to the sign.
    share_repeated: float
    # Step-down maxT p-values, in the order of the genes.
    family_wise: Floats
    second: "Null | None" = None

    def widened(self, second: "Null") -> "Null":
        """Wherever the `second` null makes more false calls, take its count."""
        family_wise = np.maximum(self.family_wise, second.family_wise)
        pool = self.pool.widened(second.pool)
        return replace(self, pool=pool, family_wise=family_wise, second=second)

    def at_least(self, cuts: Floats, sign: int) -> Floats:
        """How many scores, times `sign`, reach each of the cuts beyond the observed ones."""
        known = self.tails[sign > 0].at_least(cuts)
        total = _total_at_least(self.engine, cuts, sign) if known is None else known
        counts = total.astype(np.float64)
        if self.second is None:
            return counts
        scale = self.pool.size / self.second.pool.size
        return np.maximum(counts, scale * self.second.at_least(cuts, sign))


class _Summary(NamedTuple):
    sums: Floats
    cells: Ints
    reached: Ints
    beyond: tuple[Floats, Floats]
    kept: list[np.ndarray]
    n_as_wide: int
    n_repeated: int


def _above(ascending: Floats, sign: int, limit: float) -> Floats:
    """The scores that, times `sign`, exceed `limit`. They are few, so only the ends are read."""
    inwards, count = ascending[:, ::-sign], 16
    while count < inwards.shape[1] and (sign * inwards[:, count] > limit).any():
        count *= 4
    ends = sign * inwards[:, :count]
    return ends[ends > limit]


def permutation_null(engine: Engine, observed: Floats, second: Relabellings | None = None) -> Null:
    """Summarise every relabelling, with counts that are exact at the `observed` scores.

    The `second` relabellings, which leave out the true one, widen the tails where theirs are wider.
    """
    levels, least, most = ScoreSizes.of(observed), observed.min(), observed.max()
    sums, cells, tails = np.zeros(len(observed)), levels.no_counts(), (Tail(-least), Tail(most))
    kept: list[np.ndarray] = []
    width, n_as_wide = np.empty(1), 0
    add_rows(np.sort(observed)[None], np.zeros(len(sums)), width)
    width *= 1 - ROUNDING
    count = min(len(observed) // 10 + 1, _MAX_WATCHED)
    order, reached = np.argsort(np.abs(observed)), np.zeros(len(observed) + 1, np.intp)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    bounds = np.abs(observed[order]) - levels.slack(observed[order])
    strongest, n_repeated = order[-count:], 0

    def summarise(scores: Floats, is_true: Mask) -> _Summary:
        # Reading `kept` early can only copy rows in vain: `consume` decides what stays.
        wanted = np.flatnonzero(~is_true)[: KEPT_RELABELLINGS - len(kept)]
        fresh = [scores[row].astype(np.float32) for row in wanted]
        repeated = int(repeats(scores[:, strongest], observed[strongest]).sum())
        own_sums, own_cells = np.zeros(len(sums)), levels.no_counts(np.int32)
        maxima, widths = np.zeros(len(reached), np.int32), np.empty(len(scores))
        for rows in spans(len(scores), -(-_CACHED_SCORES // len(sums))):
            step_down(scores[rows], order, places, bounds, maxima)
            scores[rows].sort(axis=1)
            add_rows(scores[rows], own_sums, widths[rows])
            levels.count(scores[rows], own_cells)
        beyond = _above(scores, -1, -least), _above(scores, 1, most)
        wide = int(np.count_nonzero(widths >= width))
        return _Summary(own_sums, own_cells, maxima, beyond, fresh, wide, repeated)

    def consume(part: _Summary) -> None:
        nonlocal n_as_wide, n_repeated
        n_repeated += part.n_repeated
        n_as_wide += part.n_as_wide
        np.add(sums, part.sums, out=sums)
        np.add(reached, part.reached, out=reached)
        np.add(cells, part.cells, out=cells)
        for tail, values in zip(tails, part.beyond, strict=True):
            tail.add(values)
        kept.extend(part.kept[: KEPT_RELABELLINGS - len(kept)])

    engine.run(summarise, consume)
    total = len(engine.relabellings)
    pool, shares = Pool.of(levels, cells, total), (n_as_wide / total, n_repeated / (total * count))
    family_wise = np.empty(len(order))
    family_wise[order[::-1]] = (
        np.maximum.accumulate(np.maximum(reached.cumsum()[-2::-1], not engine.drops_repeats))
        / total
    )
    null = Null(engine, sums / total, levels, pool, tails, np.array(kept), *shares, family_wise)
    if second is None:
        return null
    return null.widened(
        permutation_null(replace(engine, relabellings=second, drops_repeats=True), observed)
    )


def _total_at_least(engine: Engine, cuts: Floats, sign: int) -> Ints:
    """How many permuted scores, times `sign`, reach each cut. This costs a run."""
    total = np.zeros(len(cuts), np.int64)

    def summarise(scores: Floats, _: Mask) -> Ints:
        reaching = np.sort(sign * scores[sign * scores >= cuts.min()])
        return len(reaching) - np.searchsorted(reaching, cuts)

    def consume(counts: Ints) -> None:
        np.add(total, counts, out=total)

    engine.run(summarise, consume)
    return total
