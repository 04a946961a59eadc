"""Finding the rows of a stratified sample in one pass, without sorting the labels."""

import numpy as np

from pmdecide._math.arrays import Ints
from pmdecide._math.kernels.compiling import kernel


@kernel
def nth_of_class(labels: Ints, ordinals: Ints, starts: Ints) -> Ints:
    """The positions, ascending, of the rows that have certain ordinals within their classes.

    An ordinal that no row has is passed over.

    Args:
        labels: Each row's class, `(n,)`.
        ordinals: For each row that is wanted, the number of rows of its class that come before it.
        starts: `(K + 1,)`. Class k's ordinals are `ordinals[starts[k]:starts[k + 1]]`, and must ascend.
    """
    n_classes = len(starts) - 1
    n_passed = np.zeros(n_classes, np.int64)
    next_wanted = starts[:-1].copy()  # each class's place in `ordinals`
    positions = np.empty(len(ordinals), np.int64)
    n_taken = 0
    for i, k in enumerate(labels):
        wants_more = next_wanted[k] < starts[k + 1]
        if wants_more and ordinals[next_wanted[k]] == n_passed[k]:
            positions[n_taken] = i
            n_taken += 1
            next_wanted[k] += 1
        n_passed[k] += 1
    return positions[:n_taken]
