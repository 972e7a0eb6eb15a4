"""The families that `glm` offers, and how a fit treats each one's variance."""

from dataclasses import dataclass

from modstat.generalised.families import COUNT, Binomial, Distribution, Gaussian, ZeroInflated
from modstat.models.solver import Solver

_BLOCK_CELLS = 100_000
# A fit holds about twenty arrays of a block's size.
MOST_CELLS = 1 << 20


@dataclass(frozen=True)
class Family:
    title: str
    distribution: Distribution
    # Whether the textbook model estimates a factor σ² on the variance.
    has_scale: bool = False
    has_dispersion: bool = False

    @property
    def is_count(self) -> bool:
        return self.distribution.link == "log"

    @property
    def is_proportion(self) -> bool:
        return self.distribution.link == "logit"

    @property
    def is_gaussian(self) -> bool:
        return self.distribution.link == "identity"

    @property
    def is_inflated(self) -> bool:
        return isinstance(self.distribution, ZeroInflated)


FAMILIES = {
    "nb": Family("Negative binomial", COUNT, has_dispersion=True),
    "poisson": Family("Poisson", COUNT),
    "quasipoisson": Family("Quasi-Poisson", COUNT, has_scale=True),
    "binomial": Family("Binomial", Binomial()),
    "quasibinomial": Family("Quasi-binomial", Binomial(), has_scale=True),
    "gaussian": Family("Gaussian", Gaussian(), has_scale=True),
    "zip": Family("Zero-inflated Poisson", ZeroInflated()),
    "zinb": Family("Zero-inflated negative binomial", ZeroInflated(), has_dispersion=True),
}


@dataclass(frozen=True, eq=False)
class Model:
    """What the work on a block needs besides its cells."""

    family: Family
    solver: Solver
    # Where φ comes from: "trend", "own" (maximum likelihood) or "given", which Poisson's 0 is.
    dispersion: str
    moderated: bool
    has_offset: bool
    # 0/1 data cannot vary more than the binomial says.
    is_binary: bool
    # Whether the response is counted, so that it cannot vary less than the family says.
    is_counted: bool

    @property
    def distribution(self) -> Distribution:
        return self.family.distribution

    @property
    def block_genes(self) -> int:
        """A fit makes many short calls, and threads gain only if each call has much to do."""
        n_samples, rank = self.solver.q.shape
        wanted = max(self.solver.block_genes, _BLOCK_CELLS // max(n_samples, rank * rank // 4, 12))
        return max(1, min(wanted, MOST_CELLS // n_samples))
