"""The user's labels as the names and coordinates of ArviZ trees and PyMC models."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pmdecide._math.arrays import CovarianceType
from pmdecide._types import Label


def coordinate(labels: Iterable[Label]) -> np.ndarray:
    """Labels as netCDF can hold them: mixed types become text."""
    values = list(labels)
    index = pd.Index(values, tupleize_cols=False)
    if index.dtype.kind in "iufb":
        return index.to_numpy()
    return np.array([str(value) for value in values], str)


def level_variable(column: Label) -> tuple[str, str]:
    """For a categorical feature, the name of the variable for its levels' shares, and of their dimension."""
    name = str(column).replace("/", "_").replace("::", "_")  # netCDF and PyMC read these as nesting
    return f"p_{name}", f"{name}_level"


def sd_dims(covariance_type: CovarianceType) -> tuple[str, ...]:
    """The dimensions over which `sd` varies. A `covariance` has "feature_bis" too."""
    if covariance_type == "spherical":
        return ()
    return ("feature",) if covariance_type == "shared" else ("class", "feature")
