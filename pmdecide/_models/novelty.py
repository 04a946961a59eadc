"""Where the training rows lay, in the user's own units, to tell which new rows are far from every class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from pmdecide._data.dataset import OUTLINE_ROWS, Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._data.features import Block, FeatureTable
from pmdecide._math.arrays import CovarianceType, Floats, Ints
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.leave_one_out import LeftOut, wishart_terms
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import by_class, feature_moments, joint_moments
from pmdecide._messages import quoted, warn
from pmdecide._models.design import Design
from pmdecide._models.learning import summarise
from pmdecide._models.member import MemberSpec
from pmdecide._models.priors import WEAK_STRENGTH, PooledPrior

TAIL = 1e-6
MANY_ROWS, MANY_SHARE = 3, 0.1
_BORROWED_ROWS, _MOST_OWN_NUMBERS = 30, 2**21
_UNMEASURED_LIMIT = 1e4  # for one row of each class, which says nothing of its spread; second rows lower it


def _distinct(training: Dataset) -> Dataset:
    """Each point once: a copy of a row would make it look near when it is left out."""
    points = np.ascontiguousarray(np.vstack([training.rows.block().numbers, training.labels]).T)
    rows = np.array(sorted({point.tobytes(): row for row, point in enumerate(points)}.values()))
    return replace(training.take(rows), weights=None)


def _shape(posterior: NormalWishart, seen: np.ndarray) -> MultivariateT:
    """The predictive of the classes that have rows."""
    whole = posterior.predictive()
    assert whole.dof is not None and whole.inflation is not None
    factor = whole.factor if posterior.shared else whole.factor[seen]
    return MultivariateT(whole.mean[seen], factor, whole.dof[seen], whole.inflation[seen])


def _room_for(remoteness: Floats) -> float:
    return max(1.0, 2 * float(np.quantile(remoteness, 0.99, method="lower")))


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """A row is far if it lies beyond every class's `TAIL` contour, stretched by `limit`.

    Real tails are heavier than any model's, so `limit` leaves room for twice the squared distance
    that 99% of training rows stay within. It is the same whichever model decides.
    """

    design: Design
    shape: MultivariateT
    limit: float = 1.0

    @classmethod
    def of(cls, source: DataSource, columns: Ints) -> Self | None:
        if not len(columns):
            return None
        sample, d = _distinct(source.sample(OUTLINE_ROWS)), len(columns)
        design, batch = Design.plain(sample.schema, columns, columns[:0]), sample.batch()
        counts = np.bincount(batch.labels, minlength=len(sample.classes))
        borrow = min(1.0, _BORROWED_ROWS / counts.sum()) if len(counts) * d**2 <= _MOST_OWN_NUMBERS else 1.0
        structure: CovarianceType = "full" if borrow < 1 else "shared"
        recipe = MemberSpec(structure, design, PooledPrior(borrow, 1.0))
        statistics = summarise(recipe, sample, iterations=5)[0]
        posterior = statistics.posterior(recipe)
        assert isinstance(posterior, NormalWishart)
        seen = counts > 0
        envelope = cls(design, _shape(posterior.thinned(statistics.lost), seen))
        rows = LeftOut.of(design.matrix(batch.block), batch.labels, np.ones(1))
        terms = wishart_terms(posterior, rows, borrow, statistics.lost)
        remoteness = envelope._remoteness(terms.squared[seen], terms.observed).min(axis=0)
        remoteness = remoteness[counts[batch.labels] >= 3]
        unmeasured = _UNMEASURED_LIMIT ** (2 / (2 + counts.sum() - seen.sum()))
        return replace(envelope, limit=_room_for(remoteness) if len(remoteness) else float(unmeasured))

    def merged(self, earlier: DataSummary, more: DataSource, census: DataSummary) -> Self:
        """With `more` rows taken in, where the `earlier` ones are gone. `census` counts both."""
        batch, seen = _distinct(more.sample(OUTLINE_ROWS)).batch(), earlier.class_counts > 0
        prior, n_new = self._posterior(seen, batch), census.n_rows - earlier.n_rows
        x = np.array(self.design.matrix(batch.block))
        for k, own in by_class(batch.labels, len(seen)):
            residuals = np.ascontiguousarray(x.T[own] - prior.mean[k])
            if np.isnan(residuals).any():
                MissingPattern(np.isnan(residuals)).fill(
                    residuals, np.linalg.inv(prior.scale[0 if prior.shared else k])
                )
                x[:, own] = (residuals + prior.mean[k]).T
        # Old and new rows may both be samples, and count in proportion to the rows that they stand for.
        weight = n_new / len(batch.labels) * prior.strength.sum() / earlier.n_rows
        moments = joint_moments(x, batch.labels, np.full(len(batch.labels), weight), len(seen))
        posterior, seen = prior.update(moments), census.class_counts > 0
        grown = replace(self, shape=_shape(posterior, seen))
        rows = LeftOut.of(x, batch.labels, np.full(len(batch.labels), weight))
        terms = wishart_terms(posterior, rows, float(posterior.shared), np.zeros_like(prior.strength))
        wanted, share = (
            _room_for(grown._remoteness(terms.squared[seen], terms.observed).min(axis=0)),
            n_new / census.n_rows,
        )
        step = min(1.0, 100 * share) if wanted > self.limit else share  # the farthest 1% set the limit
        return replace(grown, limit=self.limit * (wanted / self.limit) ** step)

    def _posterior(self, seen: np.ndarray, batch: LabelledBlock) -> NormalWishart:
        """What `shape` came from. A class not yet `seen` starts at `batch`'s mean, with the others' spread."""
        shape, n_classes, d = self.shape, len(seen), self.design.size
        assert shape.dof is not None and shape.inflation is not None
        own = feature_moments(self.design.matrix(batch.block), batch.labels, None, n_classes)
        mean, strength = (
            np.where(own.mass > 0, own.mean, shape.mean.mean(axis=0)),
            np.full((n_classes, 1), WEAK_STRENGTH),
        )
        mean[seen], strength[seen] = shape.mean, 1 / (shape.inflation * shape.dof - 1)
        known = shape.factor @ shape.factor.mT
        if n_classes * d**2 > _MOST_OWN_NUMBERS:
            return NormalWishart(mean, strength, known, shape.dof[:1] + d - 1)
        dof = np.full((n_classes, 1), min(_BORROWED_ROWS, shape.dof.min()), float)
        scale = dof[:, :, None] * known.mean(axis=0) / shape.dof.mean()
        scale[seen], dof[seen] = known, shape.dof
        return NormalWishart(mean, strength, scale, dof + d - 1)

    @cached_property
    def _contours(self) -> Floats:
        """Squared distances with `TAIL` beyond them, `(K, d + 1)` by the number of cells observed."""
        sizes = np.maximum(np.arange(self.design.size + 1), 1)
        if self.shape.dof is None:
            return special.chdtri(sizes, TAIL)[None]
        return sizes * special.fdtri(sizes, self.shape.dof, 1 - TAIL)

    def _remoteness(self, squared: Floats, observed: Any) -> Floats:
        return squared / self._contours[:, observed]

    def far(self, block: Block) -> tuple[Ints, Ints]:
        """The far rows, and for each the numeric column that fits least with its other values."""
        x = self.design.matrix(block)
        squared, _, observed = self.shape.distances(x)
        remoteness = self._remoteness(squared, observed)
        rows = np.flatnonzero(remoteness.min(axis=0) > self.limit)
        nearest, blamed = remoteness[:, rows].argmin(axis=0), np.empty(len(rows), int)
        for k in np.unique(nearest):
            own = nearest == k
            blamed[own] = self._surprise(np.ascontiguousarray(x.T[rows[own]] - self.shape.mean[k]), k).argmax(
                axis=1
            )
        return rows, self.design.numeric[blamed]

    def _surprise(self, residuals: Floats, k: int) -> Floats:
        """Each cell's distance from what the row's other cells predict, `(n, d)`."""
        if self.shape.factor.ndim == 2:
            return np.nan_to_num(np.abs(residuals / self.shape.factor[k]))
        precision = self.shape.precision[self.shape.group(k)]
        MissingPattern(np.isnan(residuals)).fill(residuals, precision)
        return np.abs(residuals @ precision) / np.sqrt(np.diagonal(precision))

    def warn_if_many_are_far(self, rows: FeatureTable) -> None:
        block = rows.block(rows.spread(1000))
        far, blamed = self.far(block)
        looked_at = block.numbers.shape[1]
        if len(far) < max(MANY_ROWS, MANY_SHARE * looked_at):
            return
        column = int(np.bincount(blamed).argmax())
        usual = np.median(self.shape.mean[:, np.flatnonzero(self.design.numeric == column)[0]])
        warn(
            f"{len(far) / looked_at:.0%} of these rows are far from every class. The likely cause is the "
            f"column {quoted(rows.names[column])}: it is about {np.nanmedian(block.numbers[column, far]):.3g} in "
            f"them, where the model knows values around {usual:.3g}. Check its units."
        )
