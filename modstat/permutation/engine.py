"""The permutation engine: every gene's score under every relabelling, in bounded memory.

One pass over the matrix scores a batch of relabellings. Their rows are then summarised a few at
a time, and dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.progress import progress
from modstat.data.runner import default_block_rows, spans
from modstat.data.threads import run_in_order
from modstat.kernels.sam_scores import RUN, moderate, substitute
from modstat.numerics.relabel import Relabellings
from modstat.permutation.scores import Like, Score

Part = TypeVar("Part")

# The scores or the weights of one batch take 16 MB, unless the smallest batch needs more.
BATCH_CELLS = 1 << 21
MAX_BATCH = 256
ROWS_PER_TASK = 16
# Effects this close to the smallest that may be called reach it.
_EFFECT_SLACK = 1e-10


def is_large(scores: Floats, effects: Floats, min_effect: float) -> Mask:
    """Whether the effect reaches `min_effect` in the direction of the score."""
    return np.sign(scores) * effects >= min_effect - _EFFECT_SLACK


def _score_block(
    score: Score,
    weights: np.ndarray,
    like: Like,
    s0: float,
    min_effect: float | None,
    block: Floats,
    observed: Floats,
) -> Floats:
    r, scores = score.parts(block, weights, like)
    defined = None if moderate(r, scores, s0) else np.isfinite(scores)
    if min_effect is not None:
        scores *= is_large(scores, score.effects(block, weights, like, r), min_effect)
    if defined is not None:
        # A gene is tested only if its score is defined, so its null is conditional on that too.
        substitute(scores, defined, np.array(observed))
    return scores


@dataclass(frozen=True, eq=False)
class Engine:
    """With `min_effect`, a score whose effect falls short becomes 0, as in `observed`."""

    data: Dataset
    score: Score
    relabellings: Relabellings
    s0: float
    observed: Floats
    # Whether genes with gaps keep, when relabelled, the precision of the true labelling.
    keeps_precision: bool
    min_effect: float | None = None

    def run(
        self, summarise: Callable[[Floats, Mask], Part], consume: Callable[[Part], None]
    ) -> None:
        """Give `consume`, in order, the summary of every few rows of scores.

        `summarise` may overwrite the rows. It is also told which are the true labelling's.
        """
        longest = max(len(self.observed), self.data.shape[1] * self.score.n_parameters)
        size = int(np.clip(BATCH_CELLS // longest // RUN * RUN, RUN, MAX_BATCH))
        done = 0
        with progress(len(self.relabellings), "Relabellings") as report:
            for batch in self.relabellings.batches(size):
                self._run_batch(batch, summarise, consume)
                done += len(batch)
                report(done)

    def _run_batch(
        self,
        batch: Ints,
        summarise: Callable[[Floats, Mask], Part],
        consume: Callable[[Part], None],
    ) -> None:
        weights, codes = self.score.weights(batch), self.relabellings.scheme.codes
        like = self.score.weights(codes[None]) if self.keeps_precision else None
        widest = max(weights.size // weights.shape[-1], self.data.shape[1])
        scores = map_blocks(
            partial(_score_block, self.score, weights, like, self.s0, self.min_effect),
            self.data,
            self.observed,
            block_genes=default_block_rows(widest),
            gene_axis=-1,
        )
        # These must count themselves, however a wider matrix product has rounded.
        is_true = (batch == codes).all(axis=1)
        scores[is_true] = self.observed
        step = min(ROWS_PER_TASK, -(-len(batch) // 4))
        run_in_order(
            lambda rows: summarise(scores[rows], is_true[rows]),
            spans(len(batch), step),
            lambda _, part: consume(part),
        )
