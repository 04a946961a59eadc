"""How the kernels are compiled.

Numba's cache on disk notices changes only in a kernel's own file. After a change to something that a
kernel takes from another file, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from contextlib import suppress

from numba import njit

TILE = 128  # rows or draws worked on together, to stay in the fastest cache

_FAST_MATH = {"reassoc", "contract", "arcp"}  # sums may be reordered, but NaN and infinity keep their meaning


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, free of the GIL. It is cached on disk if any folder can be written."""
    compiled = njit(nogil=True, error_model="numpy", fastmath=_FAST_MATH)(function)
    with suppress(RuntimeError):  # Numba found no such folder, as in a read-only container
        compiled.enable_caching()
    return compiled


inlined = njit(inline="always", error_model="numpy", fastmath=_FAST_MATH)
"""Marks a step of a kernel. Its body is compiled into the kernel, so that no call is made.

Numba sometimes still counts references to the step's arrays, which is slow in a loop over rows. That
shows as `NRT_incref` in the kernel's `inspect_llvm()`, beyond the one for each of its arguments.
"""
