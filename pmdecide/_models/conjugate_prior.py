"""The conjugate prior as users state it, and its reading against a table's classes and features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pmdecide._data.by_feature import read_matrix, read_positive, read_vector
from pmdecide._data.labels import in_class_order
from pmdecide._data.levels import positions
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._models.design import Design
from pmdecide._models.gaussian.priors import PartialPrior, is_correlated, is_shared
from pmdecide._models.proportions import CLASS_COUNT
from pmdecide._types import ByLabel, Label


@dataclass(frozen=True, kw_only=True, repr=False)
class ConjugatePrior:
    """Σ ~ InvWishart(dof, scale), μ ~ N(mean, Σ / mean_strength), prevalence ~ Dirichlet(class_counts).

    Values are in the data's units. Each may also be a mapping by class. What is left out gets a weak
    default that follows the data's scale. Under `"diagonal"` and `"spherical"`, each variance is a
    one-dimensional InvWishart(dof, s), with s its entry on the diagonal of `scale`, or their mean.

    Args:
        mean: A number, a mapping or Series by feature, or an array in the order of the numeric
            columns. Default: the mean of all rows.
        mean_strength: How many rows the prior on a mean is worth. Default: 0.01, or less where
            classes lie far apart.
        scale: A matrix (an array, or a DataFrame labelled by feature), or its diagonal, given as
            `mean` is. Default: what makes the prior mean of Σ the diagonal of pooled variances.
        dof: Degrees of freedom. Default: the number of features plus 2; 3 for independent features.
        class_counts: Rows of each class that the prior on prevalence is worth. Default: 1.

    Examples:
        >>> table = pd.DataFrame({"length": [3.0, 4.0, 8.0, 9.0], "kind": ["a", "a", "b", "b"]})
        >>> prior = pmd.ConjugatePrior(mean=6, mean_strength=2, class_counts={"a": 13, "b": 3})
        >>> pmd.fit(table, "kind", pmd.Gaussian(prior=prior)).prevalence.tolist()
        [0.75, 0.25]
    """

    mean: ArrayLike | ByLabel[object] | pd.DataFrame | None = None
    mean_strength: float | ByLabel[float] | None = None
    scale: ArrayLike | ByLabel[object] | pd.DataFrame | None = None
    dof: float | ByLabel[float] | None = None
    class_counts: float | ByLabel[float] | None = None

    def __repr__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        given = [f"{name}={value!r}" for name, value in values.items() if value is not None]
        return f"ConjugatePrior({', '.join(given)})"


def read_class_counts(prior: ConjugatePrior, classes: pd.Index) -> Floats:
    """`(K,)`."""
    counts = CLASS_COUNT if prior.class_counts is None else prior.class_counts
    return np.broadcast_to(read_positive("class_counts", counts, classes)[:, 0], len(classes))


def read_prior(
    prior: ConjugatePrior, covariance_type: CovarianceType, classes: pd.Index, design: Design
) -> PartialPrior:
    """The user states values for all numeric columns. The result has those that `design` uses."""
    features = design.schema.numeric
    used = design.numeric
    mean = strength = scale = dof = None
    if prior.mean is not None:
        means = _for_each_class("mean", _means_by_class(prior.mean, classes), classes, features, read_vector)
        mean = np.broadcast_to(means[:, used], (len(classes), len(used)))
    if prior.mean_strength is not None:
        strength = np.broadcast_to(
            read_positive("mean_strength", prior.mean_strength, classes), (len(classes), 1)
        )
    if prior.scale is not None:
        scale = _for_each_class("scale", prior.scale, classes, features, read_matrix)[:, used[:, None], used]
    if prior.dof is not None:
        dof = read_positive("dof", prior.dof, classes)
        if is_correlated(covariance_type) and dof.min() <= len(used) - 1:
            raise ValueError(
                f"The prior's dof is {dof.min():g}, but with {len(used)} features it must exceed {len(used) - 1}."
            )
    varies_by_class = any(part is not None and len(part) > 1 for part in (scale, dof))
    if is_shared(covariance_type) and varies_by_class:
        raise ValueError(
            f"Under {covariance_type!r} the classes share one covariance: give one `scale` and one `dof`."
        )
    return PartialPrior(mean, strength, scale, dof)


def _means_by_class(mean: object, classes: pd.Index) -> object:
    """A DataFrame of means, with the classes on either axis, as a mapping by class."""
    if not isinstance(mean, pd.DataFrame):
        return mean
    rows_are_classes = (positions(mean.index, classes) >= 0).all()
    return dict(mean.iterrows() if rows_are_classes else mean.items())


def _for_each_class(
    name: str,
    value: object,
    classes: pd.Index,
    features: Sequence[Label],
    read: Callable[[object, Sequence[Label], str], Floats],
) -> Floats:
    """One entry for all classes, or one for each where `value` is keyed by class."""
    entries = [value]
    if isinstance(value, Mapping | pd.Series):
        keys = [key for key, _ in value.items()]
        nested = any(not np.isscalar(entry) for _, entry in value.items())
        names_a_class = (positions(keys, features) < 0).any() and (positions(keys, classes) >= 0).any()
        if nested or names_a_class:
            entries = in_class_order(value, classes, f"The prior's {name}")
    return np.array([read(entry, features, name) for entry in entries])
