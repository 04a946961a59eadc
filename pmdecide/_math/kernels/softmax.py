"""The steps of a softmax over the classes that come before and after the exponential, both in place."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels.compiling import kernel


@kernel
def shift_to_peak(scores: Floats, factors: Floats, offsets: Floats, floor: float | np.floating) -> None:
    """Replace `scores` `(K, n, S)` by `factors * scores + offsets`, less the greatest of those over K.

    `factors` and `offsets` are `(S,)` and `(K, S)`, or `(1,)` and `(K, 1)` for all draws alike. Results
    below `floor` are raised to it.
    """
    n_classes, n_rows, n_draws = scores.shape
    peak = np.empty(n_draws, scores.dtype)
    for i in range(n_rows):
        peak[:] = -np.inf
        for k in range(n_classes):
            class_scores = scores[k, i]
            class_offsets = offsets[k]
            if len(class_offsets) == 1:
                factor = factors[0]
                offset = class_offsets[0]
                for s in range(n_draws):
                    class_scores[s] = factor * class_scores[s] + offset
            else:
                for s in range(n_draws):
                    class_scores[s] = factors[s] * class_scores[s] + class_offsets[s]
            for s in range(n_draws):
                peak[s] = class_scores[s] if class_scores[s] > peak[s] else peak[s]
        for k in range(n_classes):
            class_scores = scores[k, i]
            for s in range(n_draws):
                shifted = class_scores[s] - peak[s]
                class_scores[s] = floor if shifted < floor else shifted


@kernel
def normalise(weights: Floats, negligible: float | np.floating) -> None:
    """Scale `weights` `(K, n, S)` to sum to one over K. Those below `negligible` become zero."""
    n_classes, n_rows, n_draws = weights.shape
    total = np.empty(n_draws, weights.dtype)
    zero = weights.dtype.type(0)  # a plain 0.0 would turn single precision into double
    for i in range(n_rows):
        total[:] = 0
        for k in range(n_classes):
            class_weights = weights[k, i]
            for s in range(n_draws):
                total[s] += class_weights[s]
        for k in range(n_classes):
            class_weights = weights[k, i]
            for s in range(n_draws):
                class_weights[s] = zero if class_weights[s] < negligible else class_weights[s] / total[s]
