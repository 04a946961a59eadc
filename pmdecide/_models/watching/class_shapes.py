"""A simple Student-t for each class, against which rows are measured whichever model decides."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from pmdecide._data.dataset import Dataset, DataSummary, LabelledBlock
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.disclosure import are_few, power_of_two_below
from pmdecide._math.leave_one_out import Downdate, wishart_terms
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import Responsibilities, feature_moments, joint_moments, rows_by_class
from pmdecide._models.design import Design
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import WEAK_STRENGTH, PooledPrior
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.gaussian.within_classes import completed_posterior

_POOLED_ROWS = 10  # each class borrows so many rows' worth, so that a small one has a usable covariance
_MOST_NUMBERS_BY_CLASS = 2**21  # past this, the classes share one covariance
_EFFORT = Effort(iterations=5)  # a rough shape will do
# In standard deviations given the other features. These move a row's distance by about a hundredth.
_STEP_OF_MEANS = 1 / 8
_STEP_OF_FACTORS = 1 / 32


class ClassShapes(NamedTuple):
    """The `density` of the K classes that have rows; and those rows' distances, each without itself.

    `squared` is `(K, n)`, and `n_observed` `(n,)` or `(1,)`.
    """

    density: MultivariateT
    squared: Floats
    n_observed: Ints

    @classmethod
    def of_no_features(cls, n_classes: int | np.integer, n_rows: int) -> "ClassShapes":
        empty = np.empty((n_classes, 0))
        return cls(MultivariateT(empty, empty), np.zeros((n_classes, n_rows)), np.zeros(1, int))


def fitted_shapes(sample: Dataset, design: Design) -> ClassShapes:
    """Of a design of numeric features alone, which may have none."""
    counts = np.bincount(sample.labels, minlength=len(sample.classes))
    has_rows = counts > 0
    if not design.size:
        return ClassShapes.of_no_features(np.count_nonzero(has_rows), len(sample))
    sample = _without_lone_values(sample, design)
    rows = sample.labelled_block()
    pooling = min(1.0, _POOLED_ROWS / counts.sum())
    if len(counts) * design.size**2 > _MOST_NUMBERS_BY_CLASS:
        pooling = 1.0
    spec = MemberSpec("full" if pooling < 1 else "shared", design, PooledPrior(pooling, 1.0))
    posterior, lost = completed_posterior(spec, sample, _EFFORT)
    assert isinstance(posterior, NormalWishart)
    terms = wishart_terms(
        posterior, Downdate.of(design.matrix(rows.block), rows.labels, np.ones(1)), pooling, lost
    )
    density = _rounded(_predictive_of(posterior.thinned(lost), has_rows))
    return ClassShapes(density, terms.squared[has_rows], terms.n_observed)


def merged_shapes(
    design: Design, density: MultivariateT, earlier: DataSummary, rows: LabelledBlock, summary: DataSummary
) -> ClassShapes:
    """`density`, of the `earlier` rows, with further `rows` taken in. `summary` counts both."""
    prior = _posterior_behind(design, density, earlier.class_counts > 0, rows)
    x = _filled(design.matrix(rows.block), rows.labels, prior)
    n_new = summary.n_rows - earlier.n_rows
    # Old and new rows may both be samples, and count in proportion to the rows that they stand for.
    weights = np.full(len(rows.labels), n_new / len(rows.labels) * prior.strength.sum() / earlier.n_rows)
    posterior = prior.update(
        joint_moments(x, Responsibilities.of_labels(rows.labels, weights, len(prior.mean)))
    )
    has_rows = summary.class_counts > 0
    left_out = Downdate.of(x, rows.labels, weights)
    terms = wishart_terms(posterior, left_out, float(posterior.shared), np.zeros_like(prior.strength))
    n_observed = np.count_nonzero(~np.isnan(design.matrix(rows.block)), axis=0)
    return ClassShapes(_predictive_of(posterior, has_rows), terms.squared[has_rows], n_observed)


def _without_lone_values(sample: Dataset, design: Design) -> Dataset:
    """A class's mean of a column would be little more than its cells, if the sample has few of them."""
    rows = sample.labelled_block()
    n_classes = len(sample.classes)
    in_classes = Responsibilities.of_labels(rows.labels, None, n_classes)
    n_values = feature_moments(design.matrix(rows.block), in_classes).count
    is_small_class = are_few(np.bincount(rows.labels, minlength=n_classes))
    withheld = np.zeros((n_classes, len(sample.schema.numeric)), bool)
    withheld[:, design.numeric] = are_few(n_values) & ~is_small_class[:, None]
    return sample.withholding(withheld) if withheld.any() else sample


def _rounded(density: MultivariateT) -> MultivariateT:
    """The model's moments, less exact ones of nearly the same rows, would be the few that are left out here."""
    assert density.inflation is not None
    factor_steps = (
        _STEP_OF_FACTORS * power_of_two_below(np.diagonal(density.factor, axis1=1, axis2=2))[..., None]
    )
    factor = np.round(density.factor / factor_steps) * factor_steps
    mean = np.empty_like(density.mean)
    for k, step in enumerate(_STEP_OF_MEANS * np.sqrt(density.inflation)):
        own_factor = factor[density.group(k)]
        whitened = linalg.solve_triangular(own_factor, density.mean[k], lower=True, check_finite=False)
        mean[k] = own_factor @ (np.round(whitened / step) * step)
    return MultivariateT(mean, factor, density.dof, density.inflation)


def _predictive_of(posterior: NormalWishart, has_rows: Bools) -> MultivariateT:
    """The predictive of the classes that have rows."""
    whole = posterior.predictive()
    assert whole.dof is not None and whole.inflation is not None
    factor = whole.factor if posterior.shared else whole.factor[has_rows]
    return MultivariateT(whole.mean[has_rows], factor, whole.dof[has_rows], whole.inflation[has_rows])


def _posterior_behind(
    design: Design, density: MultivariateT, had_rows: Bools, more: LabelledBlock
) -> NormalWishart:
    """What `density` came from. A class that had no rows starts at its mean in `more`, with the usual spread."""
    assert density.dof is not None and density.inflation is not None
    n_classes = len(had_rows)
    d = design.size
    in_classes = Responsibilities.of_labels(more.labels, None, n_classes)
    moments = feature_moments(design.matrix(more.block), in_classes)
    mean = np.where(moments.mass > 0, moments.mean, density.mean.mean(axis=0))
    mean[had_rows] = density.mean
    strength = np.full((n_classes, 1), WEAK_STRENGTH)
    strength[had_rows] = 1 / (density.inflation * density.dof - 1)
    known_scale = density.factor @ density.factor.mT
    if n_classes * d**2 > _MOST_NUMBERS_BY_CLASS:
        return NormalWishart(mean, strength, known_scale, density.dof[:1] + d - 1)
    spare_dof = np.full((n_classes, 1), min(_POOLED_ROWS, density.dof.min()), float)
    scale = spare_dof[:, :, None] * known_scale.mean(axis=0) / density.dof.mean()
    scale[had_rows] = known_scale
    spare_dof[had_rows] = density.dof
    return NormalWishart(mean, strength, scale, spare_dof + d - 1)


def _filled(x: Floats, labels: Ints, posterior: NormalWishart) -> Floats:
    """A copy of `x` `(d, n)` with each missing cell at its conditional mean."""
    x = np.array(x)
    for k, rows in rows_by_class(labels, len(posterior.mean)):
        residuals = np.ascontiguousarray(x.T[rows] - posterior.mean[k])
        missing = MissingPattern.of(residuals)
        if missing is not None:
            missing.fill(residuals, np.linalg.inv(posterior.scale[0 if posterior.shared else k]))
            x[:, rows] = (residuals + posterior.mean[k]).T
    return x
