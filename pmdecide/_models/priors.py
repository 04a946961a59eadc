"""Conjugate priors as arrays: from what the user stated, or from pooling the classes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._data.labels import by_class
from pmdecide._data.levels import positions
from pmdecide._math.arrays import CovarianceType, Floats, Ints
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.moments import Moments, centre_and_spread
from pmdecide._messages import listed, quoted
from pmdecide._models.specs import ConjugatePrior

WEAK_STRENGTH = 0.01
LEVEL_COUNT = 1.0


@dataclass(frozen=True, eq=False)
class Reference:
    """What default priors follow: the data's `centre` and within-class `spread` (variances), `(d,)`."""

    centre: Floats
    spread: Floats
    class_means: Floats  # (K, d); the centre where a class has no value

    @classmethod
    def of(cls, moments: Moments) -> "Reference":
        centre, spread = centre_and_spread(moments)
        return cls(centre, spread, np.where(moments.mass > 0, moments.mean, centre))

    def weak_strength(self, mean: Floats) -> float:
        """So weak that no class's distance from `mean` can inflate its variance."""
        farthest = ((self.class_means - mean) ** 2 / self.spread).max(initial=0)
        return WEAK_STRENGTH / max(1.0, farthest / 25)


@dataclass(frozen=True, eq=False)
class PartialPrior:
    """A `ConjugatePrior` matched to classes and features; None stands for the default."""

    mean: Floats | None = None  # (K, d)
    strength: Floats | None = None  # (K, 1)
    scale: Floats | None = None  # (K, d, d), or (1, d, d) if all classes agree
    dof: Floats | None = None  # (K, 1), or (1, 1) likewise

    def resolve(self, structure: CovarianceType, reference: Reference, moments: Moments) -> Conjugate:
        n_classes, d = reference.class_means.shape
        mean = np.tile(reference.centre, (n_classes, 1)) if self.mean is None else self.mean
        strength = (
            np.full((n_classes, 1), reference.weak_strength(mean)) if self.strength is None else self.strength
        )
        groups = n_classes if structure in ("full", "diagonal") else 1
        size = d if structure in ("full", "shared") else 1
        dof = np.broadcast_to(size + 2.0 if self.dof is None else self.dof, (groups, 1))
        diagonal = np.maximum(dof - size - 1, 1.0) * reference.spread
        if structure in ("full", "shared"):
            scale = diagonal[:, :, None] * np.eye(d) if self.scale is None else self.scale
            return NormalWishart(mean, strength, np.broadcast_to(scale, (groups, d, d)), dof)
        if self.scale is not None:
            diagonal = np.broadcast_to(np.diagonal(self.scale, axis1=1, axis2=2), (groups, d))
        if structure == "spherical":
            diagonal = diagonal.mean(keepdims=True) if d else np.ones((1, 1))
        return NormalGamma(mean, strength * np.ones(d), diagonal, dof * np.ones_like(diagonal))


@dataclass(frozen=True)
class PooledPrior:
    """A class's covariance borrows the other classes' rows at weight `borrow`, from 0 to 1.

    It is also drawn toward independent features with the pooled variances, by `shrink` rows' worth.
    """

    borrow: float
    shrink: float

    def resolve(self, structure: CovarianceType, reference: Reference, moments: Moments) -> Conjugate:
        size = len(reference.centre) if structure in ("full", "shared") else 1
        own = PartialPrior(dof=np.full((1, 1), size + 1 + self.shrink)).resolve(structure, reference, moments)
        if structure != "full" or self.borrow == 0:
            return own
        learned = own.update(moments).scale - own.scale
        scale = own.scale + self.borrow * (learned.sum(axis=0) - learned)
        dof = own.dof + self.borrow * (moments.count.sum() - moments.count)
        return NormalWishart(own.mean, own.strength, scale, dof)


def read_class_counts(prior: ConjugatePrior, classes: pd.Index) -> Floats:
    counts = _positive("class_counts", 1.0 if prior.class_counts is None else prior.class_counts, classes)
    return np.broadcast_to(counts[:, 0], len(classes))


def read_prior(
    prior: ConjugatePrior,
    structure: CovarianceType,
    classes: pd.Index,
    features: Sequence[Hashable],
    used: Ints,
) -> PartialPrior:
    """`features` are all numeric columns, and `used` the positions of those in the model."""
    mean = strength = scale = dof = None
    if prior.mean is not None:
        means = _each_class("mean", prior.mean, classes, features, lambda v: read_vector(v, features, "mean"))
        mean = np.broadcast_to(means[:, used], (len(classes), len(used)))
    if prior.mean_strength is not None:
        strength = np.broadcast_to(
            _positive("mean_strength", prior.mean_strength, classes), (len(classes), 1)
        )
    if prior.scale is not None:
        scale = _each_class(
            "scale", prior.scale, classes, features, lambda v: read_matrix(v, features, "scale")
        )
        scale = scale[:, used[:, None], used]
    if prior.dof is not None:
        dof = _positive("dof", prior.dof, classes)
        if structure in ("full", "shared") and dof.min() <= len(used) - 1:
            raise ValueError(
                f"The prior's dof is {dof.min():g}, but with {len(used)} features it must exceed {len(used) - 1}."
            )
    if structure in ("shared", "spherical") and any(v is not None and len(v) > 1 for v in (scale, dof)):
        raise ValueError(
            f"Under {structure!r} the classes share one covariance: give one `scale` and one `dof`."
        )
    return PartialPrior(mean, strength, scale, dof)


def _positive(name: str, value: Any, classes: pd.Index) -> Floats:
    values = np.array(
        [value] if np.isscalar(value) else by_class(value, classes, f"The prior's {name}"), float
    )
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"The prior's {name} must be positive and finite, but it is {value!r}.")
    return values[:, None]


def _each_class(
    name: str, value: Any, classes: pd.Index, features: Sequence[Hashable], read: Callable[[Any], Floats]
) -> Floats:
    """One entry for all classes, or one for each where `value` is keyed by class."""
    if isinstance(value, pd.DataFrame) and name == "mean":
        rows_are_classes = (positions(value.index, classes) >= 0).all()
        value = dict((value.T if rows_are_classes else value).items())
    if isinstance(value, Mapping | pd.Series):
        keys, nested = [key for key, _ in value.items()], any(not np.isscalar(v) for _, v in value.items())
        if nested or ((positions(keys, features) < 0).any() and (positions(keys, classes) >= 0).any()):
            return np.array([read(entry) for entry in by_class(value, classes, f"The prior's {name}")])
    return read(value)[None]


def _in_feature_order(labels: Sequence[Any], features: Sequence[Hashable], name: str) -> Ints:
    where = {tidy(label): position for position, label in enumerate(labels)}
    if absent := [feature for feature in features if feature not in where]:
        raise ValueError(f"`{name}` lacks the feature {listed(absent)}; it has {listed(where)}.")
    if unknown := [label for label in where if label not in features]:
        raise ValueError(
            f"`{name}` names {listed(unknown)}, but the numeric features are {listed(features)}."
        )
    return np.array([where[feature] for feature in features], int)


def read_vector(value: Any, features: Sequence[Hashable], name: str) -> Floats:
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


def read_matrix(value: Any, features: Sequence[Hashable], name: str) -> Floats:
    """A positive definite `(d, d)`, from a matrix or from its diagonal as `read_vector` takes it."""
    if isinstance(value, pd.DataFrame):
        rows, columns = (_in_feature_order(axis.tolist(), features, name) for axis in value.axes)
        value = value.to_numpy()[rows[:, None], columns]
    matrix = np.array(value, float) if np.ndim(value) == 2 else np.diag(read_vector(value, features, name))
    if matrix.shape != (len(features),) * 2:
        raise ValueError(
            f"`{name}` has shape {matrix.shape}, but there are {len(features)} numeric features."
        )
    diagonal = np.diagonal(matrix)
    if np.isfinite(matrix).all() and (diagonal > 0).all():
        unitless = matrix / np.sqrt(np.outer(diagonal, diagonal))
        if np.allclose(unitless, unitless.T) and np.linalg.eigvalsh(unitless).min(initial=1) > 1e-14:
            return (matrix + matrix.T) / 2
    raise ValueError(f"`{name}` must be symmetric and positive definite, with positive variances.")
