"""Names for the array types that the package passes around."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool_]

type Positions = slice | Ints
"""A selection of rows or of draws."""

type Precision = type[np.float32] | type[np.float64]
"""The floating-point type in which a large array is computed."""

type CovarianceType = Literal["spherical", "shared", "diagonal", "full"]
"""The structure of the classes' covariance matrices."""

TINY = 1e-300  # a floor for divisors and probabilities: positive, and well clear of the subnormal numbers
