import numpy as np
import pandas as pd
import pytest

import modstat as ms
from tests import reference


@pytest.fixture(scope="session")
def experiment():
    return ms.Dataset(reference.table("counts/counts"), reference.table("counts/samples"))


@pytest.fixture(scope="session")
def filtered(experiment):
    return experiment[reference.table("counts/keep")["design"] == 1]


@pytest.fixture
def counts(rng):
    """120 genes of two groups of four, as a DataFrame."""
    mean = rng.lognormal(4, 1, (120, 1)) * rng.uniform(0.7, 1.4, 8)
    values = rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)).astype(np.float64)
    return pd.DataFrame(values, [f"g{i}" for i in range(120)], list("stuvwxyz"))


@pytest.fixture
def sheet(counts):
    return counts.T[[]].assign(group=list("AAAABBBB"))
