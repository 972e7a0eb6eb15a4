"""A question about a design, as contrasts that are known to be estimable."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from modstat.arrays import Floats
from modstat.data.labels import Factor
from modstat.design.basis import span
from modstat.design.design import Design
from modstat.errors import ModstatError, listing

# Each holds several numbers for every gene.
MAX_COMPARISONS = 5_000
_INVOLVED = 1e-6


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That some contrasts are all zero.

    Attributes
    ----------
    contrasts
        Coefficients × contrasts, as asked.
    vectors
        Rank × df, on the coordinates of the design's basis. A single effect is
        `coordinates @ vectors[:, 0]`; the vectors of a joint test are orthonormal.
    """

    name: str
    contrasts: Floats
    vectors: Floats
    joint: bool
    group_sizes: Mapping[str, int] = field(default_factory=dict)
    # If it compares levels of one factor: that factor within the stratum, and those levels.
    compared: tuple[Factor, Sequence[Hashable]] | None = None
    # If it was written out: as what, whatever name it was given.
    written: str | None = None

    @property
    def groups(self) -> Factor | None:
        """The samples compared, the reference first; all others have the code -1."""
        return self.compared and self.compared[0].keep(self.compared[1])

    @classmethod
    def of(
        cls,
        design: Design,
        name: str,
        contrasts: Floats,
        joint: bool = False,
        group_sizes: Mapping[str, int] | None = None,
    ) -> "Hypothesis":
        """Check one contrast, or several for a joint test, against the design."""
        contrasts = contrasts.reshape(len(design.columns), -1)
        if not contrasts.any():
            raise ModstatError(
                f"{name!r} is zero whatever the data, so there is nothing to test. "
                f"Check it against the design ({design.text})."
            )
        check_estimable(design, contrasts, repr(name))
        vectors = design.basis.vectors(contrasts)
        return cls(name, contrasts, span(vectors) if joint else vectors, joint, group_sizes or {})

    @classmethod
    def each(
        cls,
        design: Design,
        names: Sequence[str],
        contrasts: Floats,
        group_sizes: Mapping[str, int] | None = None,
    ) -> list["Hypothesis"]:
        """`of` for each column, in one matrix product."""
        for wrong in np.flatnonzero(
            ~(contrasts.any(axis=0) & design.basis.is_estimable(contrasts))
        ):
            cls.of(design, names[int(wrong)], contrasts[:, wrong])
        vectors = design.basis.vectors(contrasts)
        return [
            cls(name, contrasts[:, [i]], vectors[:, [i]], False, group_sizes or {})
            for i, name in enumerate(names)
        ]


def check_how_many(count: int, remedy: str) -> None:
    if count > MAX_COMPARISONS:
        raise ModstatError(
            f"This question makes {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}. "
            + remedy
        )


def check_estimable(design: Design, contrasts: Floats, what: str) -> None:
    """Refuse contrasts that the design cannot estimate, naming the terms at fault."""
    if design.basis.is_estimable(contrasts).all():
        return
    unseen = np.abs(design.basis.unseen(contrasts)).max(axis=1)
    terms = design.term_names(unseen > _INVOLVED * unseen.max())
    terms = [term for term in terms if term != "Intercept"] or terms
    cause = (
        f"the terms {listing(terms)} are confounded"
        if len(terms) > 1
        else f"the term {terms[0]!r} is constant, redundant or lacks samples"
    )
    remedy = "Drop a term, or ask about groups that the design can tell apart."
    if any(":" in term for term in terms):
        remedy += " If a combination of levels has no samples, compare with within= or at=."
    elif len(terms) > 1:
        remedy += " For subjects that each belong to one group, write (1 | subject)."
    raise ModstatError(f"{what} cannot be estimated, because {cause}. {remedy}")
