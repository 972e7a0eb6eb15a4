"""The laws of the median and the MAD of a normal sample.

The median is close to normal, and the squared MAD close to a scaled χ² on few degrees of freedom,
which is matched to the mean and variance of its logarithm. Each formula is the large-sample limit
with a term a + b/n, for even and for odd n. `python -m benchmarks.median_constants` fits those.
"""

import numpy as np

from modstat.arrays import Floats
from modstat.numerics.priors.moments import log_bias

MAD_TO_SD = 1.4826
# Relative to the SD (Rousseeuw and Croux 1993).
MAD_EFFICIENCY = 0.3675
FEWEST_SAMPLES = 3
_MEDIAN = [[1.62, -2.22], [0.83, -1.65]]
_MAD_DF = [[0.4, -0.23], [0.04, -0.66]]
_MAD_BIAS = [[-2.82, -4.85], [-2.54, -7.89]]


def median_and_mad_laws(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """For samples of these sizes: Var(median)/σ², and the df and c for which c·MAD²/σ² is χ²."""
    sizes = np.arange(counts.max() + 1)
    n = np.where(sizes < FEWEST_SAMPLES, np.nan, sizes)
    median, df, bias = (
        np.array(terms)[sizes.astype(np.intp) % 2].T for terms in (_MEDIAN, _MAD_DF, _MAD_BIAS)
    )
    df = MAD_EFFICIENCY * n + df[0] + df[1] / n
    scale = df * np.exp(-(bias[0] + bias[1] / n) / n - log_bias(df))
    position = counts.astype(np.intp)
    return (np.pi / 2 / (n + median[0] + median[1] / n))[position], df[position], scale[position]
