"""ArviZ's diagnostics of Markov chains, in a form that is safe on any thread. Importing it imports ArviZ."""

import numpy as np
from arviz_stats.base.array import BaseArray
from scipy import fft

from pmdecide._math.arrays import Floats


class _ChainStatistics(BaseArray):
    """ArviZ's own `autocov` turns off every warning in the process while it runs. Two at once can leave them off."""

    def autocov(self, ary: Floats, axis: int = -1) -> Floats:
        """The autocovariance at every lag, by the Wiener–Khinchin theorem."""
        n_draws = ary.shape[axis]
        padded = fft.next_fast_len(2 * n_draws)
        spectrum = fft.rfft(ary - ary.mean(axis, keepdims=True), padded, axis)
        return fft.irfft(np.abs(spectrum) ** 2, padded, axis).take(np.arange(n_draws), axis) / n_draws


chain_statistics = _ChainStatistics()
"""Its `ess`, `rhat` and `mcse` take arrays `(..., chain, draw)`."""
