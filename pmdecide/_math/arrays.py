"""Names for the array types that the package passes around."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Positions = slice | Ints
type Precision = type[np.float32] | type[np.float64]
type CovarianceType = Literal["spherical", "shared", "diagonal", "full"]
