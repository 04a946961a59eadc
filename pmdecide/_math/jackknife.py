"""The block jackknife over a sampler's draws, which gives the Monte Carlo error of what is made from them."""

import numpy as np

from pmdecide._math.arrays import Floats, Ints

PARTS = 16  # enough for a standard error, and few enough that each part spans many autocorrelation times


def part_starts(n_draws: int) -> Ints:
    """Where each of the consecutive parts of the draws begins."""
    return np.linspace(0, n_draws, min(PARTS, n_draws), endpoint=False).astype(int)


def with_parts_left_out(sums: Floats) -> Floats:
    """From each part's sum, along the last axis: the total, and then the total without each part."""
    total = sums.sum(axis=-1, keepdims=True)
    # Subtracting from the total would lose the others beside a part that holds nearly everything.
    others = sums @ (1 - np.eye(sums.shape[-1]))
    return np.concatenate([total, others], axis=-1)


def pseudo_values(estimates: Floats) -> Floats:
    """Tukey's pseudo-values, from estimates ordered as by `with_parts_left_out`; centred on the first."""
    whole = estimates[..., :1]
    without = estimates[..., 1:]
    n_parts = without.shape[-1]
    return whole + (n_parts - 1) * (without.mean(axis=-1, keepdims=True) - without)
