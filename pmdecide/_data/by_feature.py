"""Numbers, vectors and matrices that the user states, matched to the classes and the features by label."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._data.labels import in_class_order
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

LEAST_EIGENVALUE = 1e-14  # of a correlation matrix; below it, rounding decides the sign


def _in_feature_order(labels: Sequence[Label], features: Sequence[Label], name: str) -> Ints:
    position_of = {tidy(label): position for position, label in enumerate(labels)}
    absent = [feature for feature in features if feature not in position_of]
    if absent:
        raise ValueError(f"`{name}` lacks the feature {listed(absent)}; it has {listed(position_of)}.")
    unknown = [label for label in position_of if label not in features]
    if unknown:
        raise ValueError(
            f"`{name}` names {listed(unknown)}, but the numeric features are {listed(features)}."
        )
    return np.array([position_of[feature] for feature in features], int)


def read_vector(value: object, features: Sequence[Label], name: str) -> Floats:
    """`(d,)`, from a number, a mapping or Series by feature, or an array in the features' order."""
    if isinstance(value, Mapping | pd.Series):
        series = pd.Series(value)
        value = series.to_numpy()[_in_feature_order(series.index.tolist(), features, name)]
    vector = np.array(value, float)
    if vector.shape not in ((), (len(features),)):
        raise ValueError(
            f"`{name}` has shape {vector.shape}, but there are {len(features)} numeric features. Give one value "
            "for each; to vary it by class, use a mapping by class."
        )
    if not np.isfinite(vector).all():
        raise ValueError(f"`{name}` must be finite, but it holds {quoted(vector[~np.isfinite(vector)][0])}.")
    return np.broadcast_to(vector, len(features))


def read_matrix(value: object, features: Sequence[Label], name: str) -> Floats:
    """A positive definite `(d, d)`, from a matrix, or from its diagonal as `read_vector` takes it."""
    if isinstance(value, pd.DataFrame):
        rows = _in_feature_order(value.index.tolist(), features, name)
        columns = _in_feature_order(value.columns.tolist(), features, name)
        value = value.to_numpy()[rows[:, None], columns]
    is_matrix = np.asarray(value).ndim == 2
    matrix = np.array(value, float) if is_matrix else np.diag(read_vector(value, features, name))
    if matrix.shape != (len(features), len(features)):
        raise ValueError(
            f"`{name}` has shape {matrix.shape}, but there are {len(features)} numeric features."
        )
    if not _is_positive_definite(matrix):
        raise ValueError(f"`{name}` must be symmetric and positive definite, with positive variances.")
    return (matrix + matrix.T) / 2


def _is_positive_definite(matrix: Floats) -> bool:
    variances = np.diagonal(matrix)
    if not np.isfinite(matrix).all() or (variances <= 0).any():
        return False
    correlation = matrix / np.sqrt(np.outer(variances, variances))
    if not np.allclose(correlation, correlation.T):
        return False
    return bool(np.linalg.eigvalsh(correlation).min(initial=1) > LEAST_EIGENVALUE)


def read_positive(name: str, value: object, classes: pd.Index) -> Floats:
    """A prior's positive number for all classes, `(1, 1)`, or its number for each class, `(K, 1)`."""
    entries = [value] if np.isscalar(value) else in_class_order(value, classes, f"The prior's {name}")
    values = np.array(entries, float)
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"The prior's {name} must be positive and finite, but it is {value!r}.")
    return values[:, None]
