"""A model's data with its weights, offsets and trials, read one block of genes at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import Alongside, Summary, map_blocks, sum_blocks
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError
from modstat.kernels.linear import add_fingerprints
from modstat.models.arguments import SampleOrCell, split

# A block in the form that a kind of model works on.
Prepared = TypeVar("Prepared")


class Block(NamedTuple):
    """Some genes as the user gave them. A weight, offset or trial is per cell or per sample."""

    values: Floats
    weights: Floats | None
    offsets: Floats | None
    trials: Floats | None
    # A row per gene of what an earlier pass estimated, such as dispersions.
    parameters: Floats | None


def _fingerprints(block: Block) -> np.ndarray:
    """Of the user's own matrices."""
    prints = np.zeros(len(block.values), dtype=np.uint64)
    for part in (block.values, block.weights, block.offsets, block.trials):
        if part is not None and part.ndim == 2:
            add_fingerprints(part.view(np.uint64), prints)
    return prints


@dataclass(frozen=True)
class _Task:
    """What a block needs to be prepared and summarised, without the data."""

    prepare: Callable[[Block], Any]
    summarise: Callable[..., Any]
    # Weights, offsets and trials, where they are per sample.
    per_sample: tuple[Floats | None, ...]
    seals: bool = False

    def __call__(self, values: Floats, expected: np.ndarray | None, *parts: Any) -> Any:
        """`parts` are the rest of a `Block`, and then what else `summarise` takes."""
        weights, offsets, trials = (
            cells if row is None else row
            for row, cells in zip(self.per_sample, parts, strict=False)
        )
        block, per_gene = Block(values, weights, offsets, trials, parts[3]), parts[4:]
        if expected is not None and (_fingerprints(block) != expected).any():
            raise ModstatError(
                "The data or its weights have been changed since the model was fitted, and this "
                "step reads them again. Fit the model again, or fit it to a copy."
            )
        summary = self.summarise(self.prepare(block), *per_gene)
        return (_fingerprints(block), *summary) if self.seals else summary


@dataclass(frozen=True, eq=False)
class Observations(Generic[Prepared]):
    """`map` and `sum` call `summarise(prepare(block), *per_gene)` on each `Block`.

    A fit keeps no copy of the data, so it keeps a checksum per gene, which every later reading
    must match.
    """

    data: Dataset
    prepare: Callable[[Block], Prepared]
    weights: SampleOrCell | None = None
    offsets: SampleOrCell | None = None
    trials: SampleOrCell | None = None
    parameters: Floats | None = None
    # Whether `prepare` gives each cell a weight of its own.
    weighted: bool = False
    fingerprints: np.ndarray | None = None

    def take(self, genes: Ints) -> "Observations[Prepared]":
        """The genes at these positions."""

        def cells(part: SampleOrCell | None) -> SampleOrCell | None:
            return part.view(genes) if isinstance(part, Dataset) else part

        return replace(
            self,
            data=self.data.view(genes),
            weights=cells(self.weights),
            offsets=cells(self.offsets),
            trials=cells(self.trials),
            parameters=None if self.parameters is None else self.parameters[genes],
            fingerprints=None if self.fingerprints is None else self.fingerprints[genes],
        )

    def _run(
        self,
        run: Callable[..., Any],
        summarise: Callable[..., Any],
        per_gene: tuple[Alongside, ...],
        seals: bool = False,
    ) -> Any:
        rows, cells = zip(*map(split, (self.weights, self.offsets, self.trials)), strict=True)
        task = _Task(self.prepare, summarise, rows, seals)
        return run(task, self.data, self.fingerprints, *cells, self.parameters, *per_gene)

    def map(
        self,
        summarise: Callable[..., Summary],
        *per_gene: Alongside,
        block_genes: int | None = None,
        gene_axis: int = 0,
        label: str = "Genes",
    ) -> Summary:
        """Join the blocks' summaries, as `map_blocks` does."""
        run = partial(map_blocks, block_genes=block_genes, gene_axis=gene_axis, label=label)
        return self._run(run, summarise, per_gene)

    def sum(
        self,
        summarise: Callable[..., Summary],
        *per_gene: Alongside,
        block_genes: int | None = None,
        label: str = "Genes",
    ) -> Summary:
        """Add up the blocks' summaries, as `sum_blocks` does."""
        run = partial(sum_blocks, block_genes=block_genes, label=label)
        return self._run(run, summarise, per_gene)

    def map_and_seal(
        self,
        summarise: Callable[[Prepared], tuple[np.ndarray, ...]],
        *,
        block_genes: int,
        gene_axis: int = 0,
    ) -> tuple[list[np.ndarray], "Observations[Prepared]"]:
        """`map`, and in the same pass the observations with their checksums."""
        run = partial(map_blocks, block_genes=block_genes, gene_axis=gene_axis)
        prints, *summary = self._run(run, summarise, (), seals=True)
        return summary, replace(self, fingerprints=prints)
