"""How the kernels are compiled.

Numba's cache on disk notices changes only in a kernel's own file. After a change to something that a
kernel takes from another file, delete the `__pycache__` folders.
"""

from numba import njit

TILE = 128  # rows or draws worked on together, to stay in the fastest cache

_FAST_MATH = {"reassoc", "contract", "arcp"}  # sums may be reordered, but NaN and infinity keep their meaning

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)
"""Compiles a function once, caches it on disk, and frees it of the GIL."""

inlined = njit(inline="always", error_model="numpy", fastmath=_FAST_MATH)
"""Marks a step of a kernel. Its body is compiled into the kernel, so that no call is made.

Numba sometimes still counts references to the step's arrays, which is slow in a loop over rows. That
shows as `NRT_incref` in the kernel's `inspect_llvm()`, beyond the one for each of its arguments.
"""
