"""Hashing the rows of a table about as fast as its columns can be read."""

import numpy as np
from numpy.typing import NDArray

from pmdecide._math.kernels.compiling import kernel

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: odd, so no bit is lost
_HALF = np.uint64(32)


@kernel
def mix_into(hashes: NDArray[np.uint64], cells: NDArray[np.uint64]) -> None:
    """Make each row's hash `(n,)` depend on the bits of its cell `(n,)` in one more column, in place."""
    for i in range(len(hashes)):
        bits = hashes[i] ^ cells[i]
        # A product carries bits only upward, so the upper half is folded down before and after it.
        bits = (bits ^ (bits >> _HALF)) * _MULTIPLIER
        hashes[i] = bits ^ (bits >> _HALF)
