import numpy as np
import pytest

N = 12
RESPONSES = {
    "two-class": {"groups": np.repeat(["a", "b"], [5, 7])},
    "wilcoxon": {"groups": np.repeat(["a", "b"], [5, 7]), "score": "wilcoxon"},
    "blocks": {"groups": np.repeat(["a", "b"], 6), "blocks": np.arange(N) % 2},
    "paired": {"groups": np.repeat(["a", "b"], 6), "pairs": np.arange(N) % 6},
    "one-class": {},
    "multiclass": {"groups": np.repeat(["a", "b", "c"], [3, 4, 5])},
    "quantitative": {"groups": np.sqrt(np.arange(N)), "kind": "quantitative"},
    "survival": {"groups": np.arange(N) // 2 + 1, "event": np.arange(N) % 3 != 1},
}


@pytest.fixture(params=RESPONSES)
def response(request):
    """The arguments for each kind of response on 12 samples."""
    return RESPONSES[request.param]


@pytest.fixture
def values(rng):
    """80 genes, of which the first 16 rise or fall along the samples."""
    values = rng.standard_normal((80, N)) * rng.uniform(0.5, 1.5, (80, 1))
    values[:16] += np.outer(np.repeat([4, -3], [11, 5]), np.linspace(0, 1.5, N))
    return values
