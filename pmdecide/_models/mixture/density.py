"""What a mixture says of the features. Most answers are a weighted sum of its best mode's components'."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmdecide._data.dataset import DataSummary
from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.categorical import drawn_positions
from pmdecide._math.components import class_moments, class_sums
from pmdecide._math.parameters import Parameters
from pmdecide._models.base import ClassModel
from pmdecide._models.feature_density import FeatureDensity, Influence, Outcomes, Outline
from pmdecide._models.gaussian.known import KnownModel
from pmdecide._models.gaussian.leverage import leverage
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.proportions import Proportions

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable as Tensor


@dataclass(frozen=True, eq=False)
class MixtureDensity(FeatureDensity):
    """Of the `model` that has this `posterior`."""

    model: ClassModel
    posterior: MixturePosterior

    @cached_property
    def _as_classes(self) -> KnownModel:
        """The typical components, each as a class of its own."""
        classes = self.posterior.classes
        return KnownModel(
            classes=pd.RangeIndex(len(classes)),
            design=self.model.design,
            prevalence=Proportions(self.model.prevalence.mean[classes] * self.posterior.modes[0].weights),
            levels=tuple(Proportions(levels.mean[classes]) for levels in self.model.levels),
            covariance_type=self.posterior.prior.covariance_type,
            parameters=self.posterior.typical.parameters,
        )

    @cached_property
    def outline(self) -> Outline:
        """Each class's ellipsoid has the mean and the covariance of its components together."""
        parameters, weights = self.posterior.typical
        classes = self.posterior.classes
        mean, sd = self.posterior.typical.of_classes(classes)
        if parameters.independent:
            return Outline(self.model.design, Parameters(mean, sd))
        offsets = parameters.mean[0] - mean[0, classes]
        about_class = parameters.covariance[0] + offsets[:, :, None] * offsets[:, None, :]
        covariance = class_sums(weights[0, :, None, None] * about_class, classes)
        return Outline(self.model.design, Parameters(mean, np.linalg.cholesky(covariance)[None]))

    @property
    def components(self) -> tuple[Ints, Parameters]:
        return self.posterior.classes, self.posterior.typical.parameters

    def log_density(self, block: Block) -> Floats:
        design = self.model.design
        return self.model.log_score(design.encode(block)) + design.log_jacobian(block)

    def percentiles(self, block: Block, labels: Ints) -> Floats:
        weights = self.posterior.modes[0].weights
        percentiles = np.zeros(block.numbers.shape)
        for component, k in enumerate(self.posterior.classes):
            rows = np.flatnonzero(labels == k)
            own = Block(block.numbers[:, rows], block.codes[:, rows])
            in_component = self._as_classes.percentiles(own, np.full(len(rows), component))
            percentiles[:, rows] += weights[component] * in_component
        return percentiles

    def influence(self, block: Block, labels: Ints) -> Influence:
        """Each row's on the component that it most likely belongs to."""
        design = self.model.design
        x = design.matrix(block).copy()
        is_own_class = self.posterior.classes[:, None] == labels
        components = (is_own_class * self.posterior.component_shares(x)).argmax(axis=0)
        x[len(design.numeric) :] = np.nan  # a rare level is no outlier
        return leverage(self.posterior.conjugates[0], x, components)

    def conditional(self, block: Block, feature: int, summary: DataSummary | None) -> Outcomes | None:
        classes = self.posterior.classes
        if summary is not None:
            summary = replace(summary, level_counts=tuple(counts[classes] for counts in summary.level_counts))
        outcomes = self._as_classes.conditional(block, feature, summary)
        if outcomes is None:
            return None
        shares = self.posterior.plug_in().component_shares(self.model.design.matrix(block))
        return Outcomes(
            outcomes.values, class_sums(shares[..., None] * outcomes.probabilities, classes), False
        )

    def drawn_numbers(self, block: Block, labels: Ints, normals: Floats) -> Floats | None:
        shares = self.posterior.plug_in().component_shares(self.model.design.matrix(block))
        in_own_class = shares * (self.posterior.classes[:, None] == labels)
        return self._as_classes.drawn_numbers(block, drawn_positions(in_own_class.T, normals[-1]), normals)

    def pymc_moments(self, model: "pm.Model", value_range: Floats) -> tuple["Tensor", "Tensor"]:
        from pmdecide._pymc.transforms import moments_in_data_units

        transform = self.model.design.transform
        moments = moments_in_data_units(
            model["component_mean"], model["component_sd"], None, transform, value_range
        )
        return class_moments(model["component_weight"], *moments, self.posterior.classes)
