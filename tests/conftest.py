import sys

import numpy as np
import pytest
from hypothesis import settings

import modstat as ms

# No deadline: the first example of a test may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def golub():
    return ms.datasets.golub()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_threads():
    yield ms.set_threads
    ms.set_threads(None)


@pytest.fixture(autouse=True)
def close_figures():
    """The examples leave theirs open, and matplotlib warns at the twenty-first."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
