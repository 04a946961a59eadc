"""The loops that NumPy cannot fuse, compiled by Numba.

They are written for the compiler as well as for the reader. Work arrays are made once and passed down,
and an innermost loop runs from zero over a contiguous view, so that it becomes vector instructions.
"""

from pmdecide._math.kernels.basis_sums import add_bumps, add_ramps
from pmdecide._math.kernels.compiling import inlined, kernel
from pmdecide._math.kernels.hashing import mix_into
from pmdecide._math.kernels.looking_ahead import backup, with_margins
from pmdecide._math.kernels.missing_cells import fill_missing, marginal_corrections
from pmdecide._math.kernels.piecewise import broken_lines
from pmdecide._math.kernels.softmax import normalise, shift_to_peak
from pmdecide._math.kernels.stratified import nth_of_class
from pmdecide._math.kernels.triangular import invert_lower, squared_distances

__all__ = [
    "add_bumps",
    "add_ramps",
    "backup",
    "broken_lines",
    "fill_missing",
    "inlined",
    "invert_lower",
    "kernel",
    "marginal_corrections",
    "mix_into",
    "normalise",
    "nth_of_class",
    "shift_to_peak",
    "squared_distances",
    "with_margins",
]
