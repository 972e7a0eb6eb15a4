"""Whether a set holds more of the hits than its share."""

from collections.abc import Collection, Hashable
from functools import partial

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.data.labels import gene_numbers
from modstat.data.types import Labels, Numbers, Shaped
from modstat.errors import ModstatError, check_proportion, listing
from modstat.genesets.members import GeneSets, ids_as_text
from modstat.genesets.result import (
    NO_BACKGROUND,
    SetComparison,
    SetResult,
    Tested,
    annotated_genes,
    for_each_comparison,
)
from modstat.history import recorded
from modstat.kernels import gene_sets as kernels
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import Status

# As many as goseq's spline has.
_KNOTS = 6
_ASSUMES = (
    "The test assumes that genes are hits independently. Those of a pathway are not, so its "
    "p-values are too small; ms.gsea and ms.camera allow for that"
)


def hit_chances(is_hit: Mask, covariate: Floats) -> Floats:
    """Each gene's chance to be a hit: a monotone broken line in the rank of the covariate.

    A gene without the covariate has that of the middle rank.
    """
    from scipy.optimize import nnls

    ranks = pd.Series(covariate).rank(pct=True).fillna(0.5).to_numpy()
    ramps = np.clip(ranks[:, None] * (_KNOTS - 1) - np.arange(_KNOTS - 1), 0, 1)
    bases = [np.column_stack([np.ones(len(ranks)), basis]) for basis in (ramps, 1 - ramps)]
    fits = [(*nnls(basis, is_hit.astype(np.float64)), basis) for basis in bases]
    slopes, _, basis = min(fits, key=lambda fit: fit[1])
    # Half a hit, so that no gene is ruled out.
    return basis @ slopes + 0.5 / len(ranks)


def _covariate(tested: Tested, bias: Numbers) -> Floats:
    data = annotated_genes(tested.result)
    if isinstance(bias, str) and bias not in data.genes:
        spelt = [name for name in data.genes if str(name).lower() == bias.lower()]
        if bias in ("mean", "abundance") and tested.result.n_samples:
            return tested.part.mean[tested.rows]
        if bias == "length" and not spelt and (lengths := data.lengths) is not None:
            return lengths.mean(axis=1).to_numpy()[tested.rows]
        bias = spelt[0] if spelt else bias
    values = gene_numbers(data, bias, "bias")[tested.rows]
    if np.isnan(values).mean() > 0.5:
        raise ModstatError("bias is missing for most of the tested genes. Give it for all.")
    return values


def _test_hits(
    tested: Tested, name: str, direction: int, is_hit: Mask, covariate: Floats | None
) -> SetComparison:
    sets, n_hits, n_genes = tested.sets, int(is_hit.sum()), len(is_hit)
    hits, log_p = sets.among(is_hit), np.empty(len(sets.sizes))
    if covariate is None or not n_hits:
        expected = sets.sizes * n_hits / n_genes
        kernels.hypergeometric_log_tails(hits.sizes, sets.sizes, n_hits, n_genes, log_p)
    else:
        chances = hit_chances(is_hit, covariate)
        inside = sets.matrix @ chances
        odds = inside / sets.sizes * (n_genes - sets.sizes) / (chances.sum() - inside)
        expected = inside * n_hits / chances.sum()
        kernels.wallenius_tails(hits.sizes, sets.sizes, odds, n_hits, n_genes, log_p)
        log_p = np.log(np.maximum(log_p, np.finfo(float).tiny))
    return SetComparison(
        name=name,
        kind="score",
        status=Status.first_of(len(log_p), {NO_BACKGROUND: sets.sizes == n_genes}),
        n_genes=sets.sizes,
        direction=direction,
        mean=tested.set_means(),
        statistic=hits.sizes / expected,
        p_value=np.maximum(np.exp(log_p), np.finfo(float).tiny),
        log_p_value=partial(np.array, log_p),
        extra={"n_hits": hits.sizes.astype(np.float64), "expected": expected},
        trailing={"hits": hits.listed(tested.names[is_hit])},
    )


def _test(fdr: float, bias: Numbers | None, tested: Tested) -> list[SetComparison]:
    part = tested.part
    is_hit = part.adjusted[tested.rows] <= fdr
    covariate = None if bias is None else _covariate(tested, bias)
    if part.effect is None:
        return [_test_hits(tested, part.name, 0, is_hit, covariate)]
    signs = np.sign(part.effect[tested.rows])
    return [
        _test_hits(tested, f"{part.name}, {word}", sign, is_hit & (signs == sign), covariate)
        for word, sign in (("up", 1), ("down", -1))
    ]


def _ids(given: object, argument: str) -> pd.Index:
    is_table = np.ndim(given) > 1  # type: ignore[arg-type]
    if isinstance(given, str | bytes) or not isinstance(given, Collection) or is_table:
        raise ModstatError(f"{argument} must be a list of gene ids, not a {type(given).__name__}.")
    ids = pd.Index(list(given), dtype=object, tupleize_cols=False).dropna()
    if ids.inferred_type == "boolean":
        raise ModstatError(f"{argument} holds True and False. List the genes' ids.")
    # A set's order changes from run to run.
    return ids[np.argsort(ids_as_text(ids))] if isinstance(given, set | frozenset) else ids


def _list_as_result(ids: object, universe: object) -> Result:
    hits = _ids(ids, "The hits")
    if universe is None:
        raise ModstatError(
            "A list of genes needs universe=, the ids of all the genes that were tested. Against "
            "the whole genome, any set that the tissue expresses would seem enriched."
        )
    tested = _ids(universe, "universe").unique().infer_objects()
    known, wanted = (pd.Index(ids_as_text(each), dtype=object) for each in (tested, hits))
    if not (inside := wanted.isin(known)).all():
        raise ModstatError(
            f"The genes {listing(hits[~inside], 4)} are not in the universe, which has "
            f"{listing(tested, 3)}. It must hold every tested gene, the hits too."
        )
    p_value, blank = np.where(known.isin(wanted), 0.0, 1.0), np.zeros(len(tested))
    status = Status.first_of(len(tested), {})
    part = Comparison(
        name="hits", kind="score", status=status, mean=blank, statistic=blank, p_value=p_value
    )
    return Result(method="", parts=(part,), genes=pd.DataFrame(index=tested), n_samples=0)


@recorded("gene_sets")
def over_representation(
    result: Result | Collection[Hashable] | Shaped,
    sets: GeneSets,
    *,
    universe: Collection[Hashable] | Shaped | None = None,
    fdr: float = 0.05,
    bias: Numbers | None = None,
    by: Labels | None = None,
    min_size: int = 1,
    max_size: int | None = None,
) -> SetResult:
    """Test whether each set holds more of the hits than a random set of the tested genes would.

    With n hits among G tested genes, the number in a set of m is hypergeometric, and p is its
    upper tail (Fisher's exact test, one-sided). That takes genes as independent.

    Parameters
    ----------
    result
        Any test's result, whose rises and falls are tested apart; or a list of gene ids.
    sets, by, min_size, max_size
        As for `camera`. Of a gene's several rows, the one of highest mean stands for it.
    universe
        For a list: the ids of all the genes that were tested.
    fdr
        For a result: the hits are the genes whose adjusted p-value is at most this.
    bias
        What makes a gene easier to detect: ``"length"``, ``"mean"`` (its abundance), another
        annotation column, or a Series. As in goseq, the chance of a hit is fitted as a monotone
        function of it, and the tail is Wallenius', at the set's mean chance over the others'.

    Returns
    -------
    SetResult
        A row per set and direction. ``statistic`` is ``n_hits`` over ``expected``, and ``hits``
        names them.

    References
    ----------
    Young et al. (2010), Genome Biology 11:R14.

    Examples
    --------
    >>> found = ms.over_representation(range(4), {"milk": [0, 1, 2, 7]}, universe=range(8))
    >>> found.table[["n_hits", "expected", "p_value"]].round(3)
          n_hits  expected  p_value
    set
    milk     3.0       2.0    0.243
    """
    check_proportion("fdr", fdr)
    if not isinstance(result, Result):
        result, notes = _list_as_result(result, universe), []
    elif universe is None:
        notes = [f"The hits are the genes at an FDR of {fdr:g}, among all that were tested"]
    else:
        raise ModstatError("A result's universe is the genes that it tested. Leave out universe=.")
    return for_each_comparison(
        "Over-representation" + ("" if bias is None else ", corrected for bias"),
        partial(_test, fdr, bias),
        result,
        sets,
        by,
        min_size,
        max_size,
        one_row_per_gene=True,
        notes=(*notes, _ASSUMES),
    )
