"""Where the training rows lay, to tell which new rows are far from every class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special

from pmdecide._data.dataset import (
    SCREENING_SAMPLE_ROWS,
    Dataset,
    DataSource,
    DataSummary,
    LabelledBlock,
    summarise_data,
)
from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.screening import find_outliers
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.disclosure import are_few, power_of_two_below
from pmdecide._math.leave_one_out import Downdate, wishart_terms
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import Responsibilities, feature_moments, joint_moments, rows_by_class
from pmdecide._math.outliers import quantiles
from pmdecide._math.transforms import PowerTransform
from pmdecide._messages import quoted, warn
from pmdecide._models.design import Design
from pmdecide._models.far_cells import FARTHEST_SHARE, limit_for, watching, widened
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import WEAK_STRENGTH, PooledPrior
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.gaussian.within_classes import completed_posterior

_TAIL = 1e-6  # the probability beyond a class's contour, were the class truly normal
_LEAST_CLASS_ROWS = 3  # a row of a smaller class is far from the rest of it by default
_LIMIT_WITHOUT_SPREAD = (
    1e4  # for one row of each class, which says nothing of its spread; second rows lower it
)

_POOLED_ROWS = 30  # each class borrows so many rows' worth, so that a small one has a usable covariance
_MOST_NUMBERS_BY_CLASS = 2**21  # past this, the classes share one covariance
_EFFORT = Effort(iterations=5)  # a rough shape will do
# In standard deviations given the other features. These move a row's distance by about a hundredth.
_STEP_OF_MEANS = 1 / 8
_STEP_OF_FACTORS = 1 / 32

# A batch deserves a warning once this many of its rows, and this share of them, are far.
LEAST_FAR_ROWS = 3
_LEAST_FAR_SHARE = 0.1
_ROWS_EXAMINED = 1000

# A column is in other units if the median of this many values is so far from every class's, both as a
# factor and in standard deviations of the logarithm. A batch of merely high or low rows is not.
_LEAST_VALUES_FOR_UNITS = 20
_LEAST_FACTOR_OF_UNITS = 20.0
_LEAST_SDS_OF_UNITS = 2.0


def _distinct_sample(source: DataSource) -> Dataset:
    """Each point once, since a copy of a row would make it look near when it is left out."""
    sample = source.sample(SCREENING_SAMPLE_ROWS)
    points = np.ascontiguousarray(np.vstack([sample.rows.block().numbers, sample.labels]).T)
    position_of = {point.tobytes(): position for position, point in enumerate(points)}
    return replace(sample.take(np.array(sorted(position_of.values()))), weights=None)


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


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """A row is far if it lies beyond every class's outermost contour of `density`, stretched by `limit`.

    So is a row with a cell outside the fences of `design`. It is the same whichever model decides.
    """

    design: Design
    density: MultivariateT
    limit: float = 1.0

    @classmethod
    def of(cls, source: DataSource, columns: Ints, fences: Floats | None = None) -> Self | None:
        """For these numeric columns; None if there are none. Values outside `fences` are always far."""
        if not len(columns):
            return None
        sample = _distinct_sample(source)
        rows = sample.labelled_block()
        outliers = find_outliers(sample, summarise_data(sample))
        plain = Design(sample.schema, columns, factors=columns[:0], fences=fences)
        design = watching(plain.fenced(outliers.fences), rows)
        sample = _without_lone_values(sample, design)
        rows = sample.labelled_block()
        counts = np.bincount(rows.labels, minlength=len(sample.classes))
        has_rows = counts > 0
        pooling = min(1.0, _POOLED_ROWS / counts.sum())
        if len(counts) * len(columns) ** 2 > _MOST_NUMBERS_BY_CLASS:
            pooling = 1.0
        spec = MemberSpec("full" if pooling < 1 else "shared", design, PooledPrior(pooling, 1.0))
        posterior, lost = completed_posterior(spec, sample, _EFFORT)
        assert isinstance(posterior, NormalWishart)
        detector = cls(design, _rounded(_predictive_of(posterior.thinned(lost), has_rows)))

        left_out = Downdate.of(design.matrix(rows.block), rows.labels, np.ones(1))
        terms = wishart_terms(posterior, left_out, pooling, lost)
        remoteness = detector._remoteness(terms.squared[has_rows], terms.n_observed).min(axis=0)
        remoteness = remoteness[counts[rows.labels] >= _LEAST_CLASS_ROWS]
        if len(remoteness):
            return replace(detector, limit=limit_for(remoteness))
        second_rows = counts.sum() - has_rows.sum()
        return replace(detector, limit=float(_LIMIT_WITHOUT_SPREAD ** (2 / (2 + second_rows))))

    def merged(
        self, earlier: DataSummary, more: DataSource, summary: DataSummary, fences: Floats | None
    ) -> Self:
        """With `more` rows taken in, where the `earlier` ones are gone.

        `summary` counts both, and `fences` shut out the new rows' outliers.
        """
        sample = _distinct_sample(more)
        rows = (sample if fences is None else sample.fenced(fences)).labelled_block()
        design = widened(self.design, rows.block.numbers).fenced(fences)
        return replace(self, design=design)._with_rows(earlier, rows, summary)

    def _with_rows(self, earlier: DataSummary, rows: LabelledBlock, summary: DataSummary) -> Self:
        prior = self._posterior(earlier.class_counts > 0, rows)
        x = _filled(self.design.matrix(rows.block), rows.labels, prior)
        n_new = summary.n_rows - earlier.n_rows
        # Old and new rows may both be samples, and count in proportion to the rows that they stand for.
        weights = np.full(len(rows.labels), n_new / len(rows.labels) * prior.strength.sum() / earlier.n_rows)
        posterior = prior.update(
            joint_moments(x, Responsibilities.of_labels(rows.labels, weights, len(prior.mean)))
        )
        has_rows = summary.class_counts > 0
        grown = replace(self, density=_predictive_of(posterior, has_rows))

        left_out = Downdate.of(x, rows.labels, weights)
        terms = wishart_terms(posterior, left_out, float(posterior.shared), np.zeros_like(prior.strength))
        wanted = limit_for(grown._remoteness(terms.squared[has_rows], terms.n_observed).min(axis=0))
        new_share = n_new / summary.n_rows
        # The farthest few rows set the limit, so a few new ones can raise it, but only many can lower it.
        step = min(1.0, new_share / FARTHEST_SHARE) if wanted > self.limit else new_share
        return replace(grown, limit=self.limit * (wanted / self.limit) ** step)

    def _posterior(self, had_rows: Bools, more: LabelledBlock) -> NormalWishart:
        """What `density` came from. A class that had no rows starts at its mean in `more`, with the usual spread."""
        density = self.density
        assert density.dof is not None and density.inflation is not None
        n_classes = len(had_rows)
        d = self.design.size
        in_classes = Responsibilities.of_labels(more.labels, None, n_classes)
        moments = feature_moments(self.design.matrix(more.block), in_classes)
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

    @cached_property
    def _contours(self) -> Floats:
        """The squared distances with `_TAIL` beyond them, `(K, d + 1)`, by the number of cells observed."""
        sizes = np.maximum(np.arange(self.design.size + 1), 1)
        if self.density.dof is None:
            return special.chdtri(sizes, _TAIL)[None]
        return sizes * special.fdtri(sizes, self.density.dof, 1 - _TAIL)

    def _remoteness(self, squared: Floats, n_observed: Ints) -> Floats:
        return squared / self._contours[:, n_observed]

    def far(self, block: Block) -> tuple[Ints, Ints]:
        """The far rows, and for each the numeric column that fits least with its other values."""
        x = self.design.matrix(block)
        distances = self.density.distances(x)
        remoteness = self._remoteness(distances.squared, distances.n_observed)
        numbers = block.numbers[self.design.numeric]
        is_far_cell = np.isnan(x)  # the fences have made it so, unless it was missing
        is_far_cell[self._in_other_units(numbers)] = True
        is_far_cell &= ~np.isnan(numbers)
        rows = np.flatnonzero((remoteness.min(axis=0) > self.limit) | is_far_cell.any(axis=0))
        blamed = np.empty(len(rows), int)
        for k, nearest_to_k in rows_by_class(remoteness[:, rows].argmin(axis=0), len(remoteness)):
            residuals = np.ascontiguousarray(x.T[rows[nearest_to_k]] - self.density.mean[k])
            blamed[nearest_to_k] = self._surprise(residuals, k).argmax(axis=1)
        far_cells = is_far_cell[:, rows]
        # Of a row's far cells, the likeliest cause is the one whose column is most often far.
        commonest = (far_cells * far_cells.sum(axis=1, keepdims=True)).argmax(axis=0)
        return rows, self.design.numeric[np.where(far_cells.any(axis=0), commonest, blamed)]

    def _in_other_units(self, numbers: Floats) -> Ints:
        """The logged features whose values `(d, n)` are far together, though each alone may be possible."""
        if (
            not isinstance(self.design.transform, PowerTransform)
            or numbers.shape[1] < _LEAST_VALUES_FOR_UNITS
        ):
            return np.empty(0, int)
        logged = self.design.transform.logged
        values = numbers[logged, :: 1 + numbers.shape[1] // _ROWS_EXAMINED]
        logs = np.log(np.where(values > 0, values, np.nan))
        shifts = np.abs(quantiles(logs, 0.5) - self.density.mean[:, logged])
        least_shifts = np.maximum(_LEAST_SDS_OF_UNITS * self._sds[:, logged], np.log(_LEAST_FACTOR_OF_UNITS))
        enough = np.count_nonzero(~np.isnan(logs), axis=1) >= _LEAST_VALUES_FOR_UNITS
        return logged[(shifts > least_shifts).all(axis=0) & enough]

    @cached_property
    def _sds(self) -> Floats:
        """About each feature's standard deviation in each class, `(K, d)`."""
        assert self.density.inflation is not None
        return np.linalg.norm(self.density.factor, axis=-1) * np.sqrt(self.density.inflation)

    def _surprise(self, residuals: Floats, k: int) -> Floats:
        """Each cell's distance from what the row's other cells predict, `(n, d)`."""
        if self.density.uncorrelated:
            return np.nan_to_num(np.abs(residuals / self.density.factor[k]))
        precision = self.density.precision[self.density.group(k)]
        MissingPattern(np.isnan(residuals)).fill(residuals, precision)
        return np.abs(residuals @ precision) / np.sqrt(np.diagonal(precision))

    def many_are_far(self, rows: FeatureTable) -> bool:
        block = rows.block(rows.evenly_spaced(_ROWS_EXAMINED))
        far, _ = self.far(block)
        return len(far) >= _LEAST_FAR_SHARE * block.numbers.shape[1]

    def warn_if_many_are_far(self, rows: FeatureTable) -> None:
        block = rows.block(rows.evenly_spaced(_ROWS_EXAMINED))
        far, blamed = self.far(block)
        share = len(far) / block.numbers.shape[1]
        if len(far) < LEAST_FAR_ROWS or share < _LEAST_FAR_SHARE:
            return
        column = int(np.bincount(blamed).argmax())
        class_centres = self.design.in_data_units(self.density.mean.T)
        usual = np.median(class_centres[self.design.numeric.tolist().index(column)])
        warn(
            f"{share:.0%} of these rows are far from every class. The likely cause is the "
            f"column {quoted(rows.names[column])}: it is about {np.nanmedian(block.numbers[column, far]):.3g} in "
            f"them, where the model knows values around {usual:.3g}. Check its units."
        )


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
