"""What SAM keeps of the permuted scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.kernels.sam_counts import central_sizes
from modstat.permutation.engine import Engine
from modstat.permutation.pool import ROUNDING, Levels, Pool

MAX_TAIL = 1 << 15
KEPT_RELABELLINGS = 20
_MAX_WATCHED = 30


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
    expected: Floats
    levels: Levels
    pool: Pool
    # The scores beyond all observed ones: those below negated, then those above.
    tails: tuple[Tail, Tail]
    # A few relabellings × genes, for planning a sample size.
    kept: np.ndarray
    # The share of relabellings whose central scores lie as far from zero as the observed ones.
    share_as_wide: float
    # The share under which one of the strongest genes keeps its score, up to the sign.
    share_repeated: float


class _Summary(NamedTuple):
    sums: Floats
    cells: Ints
    beyond: tuple[Floats, Floats]
    kept: list[np.ndarray]
    n_as_wide: int
    n_repeated: int


def _width(ascending: Floats) -> Floats:
    widths = np.empty(len(ascending))
    central_sizes(ascending, widths)
    return widths


def permutation_null(engine: Engine, observed: Floats) -> Null:
    """Summarise every relabelling, with counts that are exact at the `observed` scores."""
    levels, least, most = Levels.of(observed), observed.min(), observed.max()
    sums, cells, tails = np.zeros(len(observed)), levels.no_counts(), (Tail(-least), Tail(most))
    kept: list[np.ndarray] = []
    width, n_as_wide = _width(np.sort(observed)[None]) * (1 - ROUNDING), 0
    count = min(len(observed) // 10 + 1, _MAX_WATCHED)
    strongest, n_repeated = np.argpartition(np.abs(observed), -count)[-count:], 0
    sizes = np.abs(observed[strongest])

    def summarise(scores: Floats, is_true: Mask) -> _Summary:
        # Reading `kept` early can only copy rows in vain: `consume` decides what stays.
        wanted = np.flatnonzero(~is_true)[: KEPT_RELABELLINGS - len(kept)]
        fresh = [scores[row].astype(np.float32) for row in wanted]
        repeated = int(np.sum(np.abs(np.abs(scores[:, strongest]) - sizes) <= ROUNDING * sizes))
        scores.sort(axis=1)
        below = [-row[: row.searchsorted(least)] for row in scores]
        above = [row[row.searchsorted(most, side="right") :] for row in scores]
        beyond = np.concatenate(below), np.concatenate(above)
        wide = int(np.count_nonzero(_width(scores) >= width))
        return _Summary(scores.sum(axis=0), levels.count(scores), beyond, fresh, wide, repeated)

    def consume(part: _Summary) -> None:
        nonlocal n_as_wide, n_repeated
        n_repeated += part.n_repeated
        n_as_wide += part.n_as_wide
        np.add(sums, part.sums, out=sums)
        np.add(cells, part.cells, out=cells)
        for tail, values in zip(tails, part.beyond, strict=True):
            tail.add(values)
        kept.extend(part.kept[: KEPT_RELABELLINGS - len(kept)])

    engine.run(summarise, consume)
    total = len(engine.relabellings)
    pool, shares = Pool.of(levels, cells, total), (n_as_wide / total, n_repeated / (total * count))
    return Null(sums / total, levels, pool, tails, np.array(kept), *shares)


def total_at_least(engine: Engine, cuts: Floats, sign: int) -> Ints:
    """How many permuted scores, times `sign`, reach each cut. This costs a run."""
    total = np.zeros(len(cuts), np.int64)

    def summarise(scores: Floats, _: Mask) -> Ints:
        reaching = np.sort(sign * scores[sign * scores >= cuts.min()])
        return len(reaching) - np.searchsorted(reaching, cuts)

    def consume(counts: Ints) -> None:
        np.add(total, counts, out=total)

    engine.run(summarise, consume)
    return total
