"""What follows from a Gaussian model's sufficient statistics, whichever way its posterior is found."""

from dataclasses import dataclass

import numpy as np

from pmdecide._data.dataset import DataSummary
from pmdecide._data.features import Block
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.calibration import Calibration
from pmdecide._math.parameters import Parameters
from pmdecide._messages import quoted
from pmdecide._models.feature_density import Influence
from pmdecide._models.gaussian.known import KnownModel
from pmdecide._models.gaussian.leverage import leverage
from pmdecide._models.gaussian.model import GaussianModel
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.gaussian.stored import prior_to_stored, statistics_to_stored
from pmdecide._models.proportions import Proportions, observed_prevalence
from pmdecide._models.stored import Group

_ROUNDING = 64 * np.finfo(float).eps  # a standard deviation below this share of the mean is none
_LEAST_EIGENVALUE = 1e-12  # of a correlation matrix that is not singular


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedModel(GaussianModel):
    """A Gaussian model that was fitted to rows."""

    statistics: Statistics

    def to_stored(self) -> Group:
        children = {"prior": prior_to_stored(self.prior), "statistics": statistics_to_stored(self.statistics)}
        return super().to_stored() | Group({"covariance_type": self.covariance_type}, children=children)

    def influence(self, block: Block, labels: Ints) -> Influence:
        if self.heavy_tailed or not self.design.size:  # heavy tails bound a row's influence themselves
            return super().influence(block, labels)
        x = self.design.matrix(block).copy()
        x[len(self.design.numeric) :] = np.nan  # a rare level is no outlier
        return leverage(self.statistics.completed_posterior(self.spec), x, labels)

    def plug_in(self, summary: DataSummary) -> KnownModel:
        """Maximum likelihood; but the posterior's centre under pooling and heavy tails, which have none."""
        parameters = self.typical
        shares = [levels.mean for levels in self.levels]
        if not isinstance(self.prior, PooledPrior):
            shares = [_frequencies(summary.level_counts[column]) for column in self.design.factors]
            if self.design.size and not self.heavy_tailed:
                parameters = self._maximum_likelihood()
        return KnownModel(
            classes=self.classes,
            design=self.design,
            prevalence=observed_prevalence(summary),
            levels=tuple(map(Proportions, shares)),
            calibration=Calibration(self.calibration.inverse_temperature),
            pattern_calibration=self.pattern_calibration,
            covariance_type=self.covariance_type,
            prior=self.prior,
            parameters=parameters,
        )

    def _maximum_likelihood(self) -> Parameters:
        moments = self.statistics.completed
        # A declared class with no rows has prevalence zero, so any parameters will do for it.
        empty = ~moments.count.any(axis=1)
        mean = np.where(empty[:, None], moments.mean[~empty].mean(axis=0), moments.mean)
        count = moments.count[:, :, None] if moments.joint else moments.count
        pooled = moments.scatter.sum(axis=0, keepdims=True) / np.maximum(count.sum(axis=0), TINY)
        if self.covariance_type == "spherical":
            covariances = np.full((1, self.design.size), moments.scatter.sum() / count.sum())
        elif self.covariance_type == "shared":
            covariances = pooled
        else:
            covariances = moments.scatter / np.maximum(count, TINY)
            covariances[empty] = pooled
        for k, covariance in enumerate(covariances):
            where = "every class" if len(covariances) == 1 else f"class {quoted(self.classes[k])}"
            self._refuse_singular(covariance, mean[k], where)
        factor = np.linalg.cholesky(covariances) if moments.joint else np.sqrt(covariances)
        return Parameters(mean[None], factor[None])

    def _refuse_singular(self, covariance: Floats, mean: Floats, where: str) -> None:
        """`covariance` is a matrix, or the variances of independent features."""
        sd = np.sqrt(covariance if covariance.ndim == 1 else np.diagonal(covariance))
        constant = sd <= _ROUNDING * np.abs(mean)
        if constant.any():
            cause = f"{quoted(self.design.names[constant.argmax()])} is constant"
        elif (
            covariance.ndim == 2 and np.linalg.eigvalsh(covariance / np.outer(sd, sd))[0] < _LEAST_EIGENVALUE
        ):
            cause = f"its {len(sd)} features are collinear or outnumber its rows"
        else:
            return
        raise ValueError(
            f"There is no maximum-likelihood classifier: within {where}, {cause}. Use the fit itself, "
            "which has no such trouble, or a simpler covariance."
        )


def _frequencies(counts: Floats) -> Floats:
    """Each class's shares of the levels, `(K, L)`; equal shares for a class with no rows."""
    counts = np.where(counts.any(axis=1, keepdims=True), counts, 1.0)
    return counts / counts.sum(axis=1, keepdims=True)
