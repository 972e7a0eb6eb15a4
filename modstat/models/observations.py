"""The response and weights of a linear model, made from the user's input one block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import Alongside, Summary, map_blocks, sum_blocks
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError
from modstat.kernels.fingerprint import add_fingerprints

Reader = Callable[..., tuple[Floats, Floats | None]]


def as_given(block: Floats) -> tuple[Floats, None]:
    return block, None


def _fingerprints(blocks: list[Floats]) -> np.ndarray:
    prints = np.zeros(len(blocks[0]), dtype=np.uint64)
    for block in blocks:
        add_fingerprints(block.view(np.uint64), prints)
    return prints


@dataclass(frozen=True)
class _BlockTask:
    """What one block needs to be read and summarised, without the data."""

    read: Reader
    # For the block and each part alongside it: whether it is the user's own matrix.
    is_users: tuple[bool, ...]
    summarise: Callable[..., Any]

    def fingerprints(self, parts: tuple[Any, ...]) -> np.ndarray:
        return _fingerprints([part for part, own in zip(parts, self.is_users, strict=False) if own])

    def __call__(self, *parts: Any) -> Any:
        """Takes what `read` needs, what else `summarise` needs, and the expected checksums."""
        n_read, expected = len(self.is_users), parts[-1]
        if expected is not None and (self.fingerprints(parts) != expected).any():
            raise ModstatError(
                "The data or its weights have been changed since the model was fitted, and this "
                "step reads them again. Fit the model again, or fit it to a copy."
            )
        return self.summarise(*self.read(*parts[:n_read]), *parts[n_read:-1])


def _with_fingerprints(task: _BlockTask, *parts: Any) -> tuple[np.ndarray, ...]:
    return (task.fingerprints(parts), *task(*parts))


@dataclass(frozen=True, eq=False)
class Observations:
    """`read(block, *alongside)` gives a block's response and, if `weighted`, its weights.

    A fit keeps no copy of the data, so it keeps a checksum per gene, which every later reading
    must match.
    """

    data: Dataset
    read: Reader = as_given
    alongside: tuple[Alongside, ...] = ()
    weighted: bool = False
    fingerprints: np.ndarray | None = None

    def view(self, genes: Ints) -> "Observations":
        """The genes at these positions."""

        def part(whole: Any) -> Any:
            if isinstance(whole, Dataset):
                return whole.view(genes)
            return None if whole is None else whole[genes]

        return replace(
            self,
            data=part(self.data),
            alongside=tuple(map(part, self.alongside)),
            fingerprints=part(self.fingerprints),
        )

    def _task(self, summarise: Callable[..., Any]) -> _BlockTask:
        is_users = (True, *(isinstance(part, Dataset) for part in self.alongside))
        return _BlockTask(self.read, is_users, summarise)

    def map(
        self, summarise: Callable[..., Summary], *per_gene: Alongside, **options: Any
    ) -> Summary:
        """`map_blocks` of `summarise(response, weights or None, *per_gene)`."""
        parts = (*self.alongside, *per_gene, self.fingerprints)
        return map_blocks(self._task(summarise), self.data, *parts, **options)

    def sum(
        self, summarise: Callable[..., Summary], *per_gene: Alongside, **options: Any
    ) -> Summary:
        """`sum_blocks` likewise."""
        parts = (*self.alongside, *per_gene, self.fingerprints)
        return sum_blocks(self._task(summarise), self.data, *parts, **options)

    def map_and_seal(
        self, summarise: Callable[..., tuple[np.ndarray, ...]], **options: Any
    ) -> tuple[list[np.ndarray], "Observations"]:
        """`map`, and in the same pass the observations with their checksums."""
        task = partial(_with_fingerprints, self._task(summarise))
        prints, *summary = map_blocks(
            task, self.data, *self.alongside, self.fingerprints, **options
        )
        return summary, replace(self, fingerprints=prints)
