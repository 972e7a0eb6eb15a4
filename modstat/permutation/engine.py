"""The permutation engine: every gene's score under every relabelling, in bounded memory.

One pass over the matrix scores a batch of relabellings. Their rows are then summarised a few at
a time, and dropped.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.runner import default_block_rows, spans
from modstat.data.threads import progress, run_in_order, single_threaded_blas
from modstat.numerics.relabel import Relabellings, Scheme
from modstat.permutation.scores import Linear, Score

Part = TypeVar("Part")

# The scores or the weights of one batch take up to 32 MB, unless the smallest batch needs more.
BATCH_CELLS = 1 << 22
MIN_BATCH, MAX_BATCH = 32, 256
# Rows are summarised about this many scores at a time.
TASK_CELLS = 1 << 20
_MAX_TASKS = 4
# Scores closer than this, relative to their size and to a typical one, count as equal.
ROUNDING = 1e-10
# Effects this close to the smallest that may be called reach it.
_EFFECT_SLACK = 1e-10


def is_large(scores: Floats, effects: Floats, min_effect: float) -> Mask:
    """Whether the effect reaches `min_effect` in the direction of the score."""
    return np.sign(scores) * effects >= min_effect - _EFFECT_SLACK


def repeats(scores: Floats, observed: Floats) -> Mask:
    return np.abs(np.abs(scores) - np.abs(observed)) <= ROUNDING * np.abs(observed)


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
    # Whether a score that repeats the gene's observed one, up to its sign, becomes 0.
    drops_repeats: bool = False

    @property
    def is_signed(self) -> bool:
        return self.scorer.score.is_signed

    def run(
        self, summarise: Callable[[Floats, Mask], Part], consume: Callable[[Part], None]
    ) -> None:
        """Give `consume`, in order, the summary of every few rows of scores.

        `summarise` may overwrite the rows. It is also told which are the true labelling's.
        """
        data, total = self.scorer.data, len(self.relabellings)
        n_weights = data.shape[1] * self.scorer.score.width
        fitting = BATCH_CELLS // max(len(self.observed), n_weights)
        if data.matrix.source.is_dense and fitting >= MIN_BATCH:
            # A thread takes a whole batch, and so waits for no other. Equal batches, in fours,
            # share out evenly.
            count = 4 * math.ceil(total / min(fitting, MAX_BATCH) / 4)
            batches = spans(total, math.ceil(total / count))

            def consume_all(_: slice, parts: list[Part]) -> None:
                for part in parts:
                    consume(part)

            task = partial(self._summaries, summarise)
            run_in_order(task, batches, consume_all, label="Relabellings")
            return
        # Each batch reads the matrix, so it is kept large unless its weights would be huge.
        least = min(MIN_BATCH, 4 * BATCH_CELLS // n_weights + 1)
        with progress(total, "Relabellings") as report, single_threaded_blas:
            for span in spans(total, int(np.clip(fitting, least, MAX_BATCH))):
                for part in self._summaries(summarise, span):
                    consume(part)
                report(span.stop)

    def _summaries(self, summarise: Callable[[Floats, Mask], Part], span: slice) -> list[Part]:
        scheme, batch = self.relabellings.scheme, self.relabellings.rows(span)
        scores = self.scorer.scores(scheme, batch, self.s0)
        if self.measurer is not None:
            scores *= is_large(scores, self.measurer.effects(scheme, batch), self.min_effect)
        # These must count themselves, however a wider matrix product has rounded.
        is_true = scheme.is_true(batch)
        scores[is_true] = self.observed
        if self.drops_repeats:
            scores[repeats(scores, self.observed)] = 0
        parts: list[Part] = []
        step = math.ceil(len(batch) / min(math.ceil(scores.size / TASK_CELLS), _MAX_TASKS))
        run_in_order(
            lambda rows: summarise(scores[rows], is_true[rows]),
            spans(len(batch), step),
            lambda _, part: parts.append(part),
        )
        return parts
