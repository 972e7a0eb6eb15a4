"""The permutation engine: every gene's score under every relabelling, in bounded memory.

One pass over the matrix scores a batch of relabellings. Their rows are then summarised a few at
a time, and dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.progress import progress
from modstat.data.runner import default_block_rows, spans
from modstat.data.threads import run_in_order, single_threaded_blas
from modstat.numerics.relabel import Relabellings, Scheme
from modstat.permutation.scores import Linear, Score

Part = TypeVar("Part")

# The scores or the weights of one batch take 16 MB, unless the smallest batch needs more.
BATCH_CELLS = 1 << 21
MIN_BATCH, MAX_BATCH = 32, 256
ROWS_PER_TASK = 16
# Effects this close to the smallest that may be called reach it.
_EFFECT_SLACK = 1e-10


def is_large(scores: Floats, effects: Floats, min_effect: float) -> Mask:
    """Whether the effect reaches `min_effect` in the direction of the score."""
    return np.sign(scores) * effects >= min_effect - _EFFECT_SLACK


class Scorer(NamedTuple):
    """A score, the values that it reads, and what it found under the true labels."""

    data: Dataset
    score: Score
    terms: Floats

    def take(self, genes: Ints) -> "Scorer":
        if len(genes) == len(self.terms):
            return self
        return Scorer(self.data.view(genes=genes), self.score, self.terms[genes])

    def scores(self, scheme: Scheme, batch: np.ndarray, s0: float) -> Floats:
        return self._map(partial(self.score.scores, self.score.weights(scheme, batch), s0), batch)

    def effects(self, scheme: Scheme, batch: np.ndarray) -> Floats:
        assert isinstance(self.score, Linear)
        return self._map(partial(self.score.effects, self.score.weights(scheme, batch)), batch)

    def _map(self, compute: Callable[[Floats, Floats], Floats], batch: np.ndarray) -> Floats:
        widest = self.score.width * max(len(batch), self.data.shape[1])
        block_genes = default_block_rows(widest)
        return map_blocks(compute, self.data, self.terms, block_genes=block_genes, gene_axis=-1)


@dataclass(frozen=True, eq=False)
class Engine:
    scorer: Scorer
    relabellings: Relabellings
    s0: float
    observed: Floats
    # With these, a score whose effect falls short becomes 0, as in `observed`.
    measurer: Scorer | None = None
    min_effect: float = 0.0

    @property
    def is_signed(self) -> bool:
        return self.scorer.score.is_signed

    def run(
        self, summarise: Callable[[Floats, Mask], Part], consume: Callable[[Part], None]
    ) -> None:
        """Give `consume`, in order, the summary of every few rows of scores.

        `summarise` may overwrite the rows. It is also told which are the true labelling's.
        """
        longest = max(len(self.observed), self.scorer.data.shape[1] * self.scorer.score.width)
        size = int(np.clip(BATCH_CELLS // longest // MIN_BATCH * MIN_BATCH, MIN_BATCH, MAX_BATCH))
        done = 0
        with progress(len(self.relabellings), "Relabellings") as report, single_threaded_blas:
            for batch in self.relabellings.batches(size):
                self._run_batch(batch, summarise, consume)
                done += len(batch)
                report(done)

    def _run_batch(
        self,
        batch: np.ndarray,
        summarise: Callable[[Floats, Mask], Part],
        consume: Callable[[Part], None],
    ) -> None:
        scheme = self.relabellings.scheme
        scores = self.scorer.scores(scheme, batch, self.s0)
        if self.measurer is not None:
            scores *= is_large(scores, self.measurer.effects(scheme, batch), self.min_effect)
        # These must count themselves, however a wider matrix product has rounded.
        is_true = scheme.is_true(batch)
        scores[is_true] = self.observed
        step = min(ROWS_PER_TASK, -(-len(batch) // 4))
        run_in_order(
            lambda rows: summarise(scores[rows], is_true[rows]),
            spans(len(batch), step),
            lambda _, part: consume(part),
        )
