"""The part of the models' interface that only those with a density of the features have."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pmdecide._data.dataset import DataSummary
from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.parameters import Parameters
from pmdecide._models.design import Design

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable as Tensor


class Outline(NamedTuple):
    """One typical ellipsoid for each class, on the scale of `design`. Plots choose their axes by it."""

    design: Design
    parameters: Parameters


class Outcomes(NamedTuple):
    """Z values that a missing feature may take in each of n rows, and P(value | class, row), `(K, n, Z)`.

    `values` `(n, Z)` are numbers in the data's units, or the codes of levels. If `exact`, the model's
    own probabilities after a measurement follow from these by Bayes' rule.
    """

    values: np.ndarray
    probabilities: Floats
    exact: bool


class Influence(NamedTuple):
    """Each row's share of its class's scatter in its own direction, and the chance of so large a share."""

    leverage: Floats
    p_value: Floats


class FeatureDensity(ABC):
    """What a model can say if it has a density for the features, and not only scores for the classes."""

    @property
    @abstractmethod
    def outline(self) -> Outline: ...

    @property
    def components(self) -> tuple[Ints, Parameters]:
        """Each component's class `(C,)`, and one typical ellipsoid for each, on the scale of the outline."""
        parameters = self.outline.parameters
        return np.arange(parameters.mean.shape[1]), parameters

    @abstractmethod
    def log_density(self, block: Block) -> Floats:
        """log p(row | class) in the data's units, without calibration, `(K, n)`."""

    @abstractmethod
    def percentiles(self, block: Block, labels: Ints) -> Floats:
        """Where each numeric cell lies in its class's marginal distribution, from 0 to 1; NaN if missing."""

    @abstractmethod
    def influence(self, block: Block, labels: Ints) -> Influence:
        """Of training rows."""

    @abstractmethod
    def conditional(self, block: Block, feature: int, summary: DataSummary | None) -> Outcomes | None:
        """Of the feature at this position in the schema, given each row's others; None if it is not used."""

    def drawn_numbers(self, block: Block, labels: Ints, normals: Floats) -> Floats | None:
        """The rows' numbers `(d, n)`, with missing cells drawn given the others and the class; None if it has none.

        `normals` `(d + 2, n)` are standard normal: one for each numeric feature, one for heavy tails, and one
        for the component. A feature that it does not use stays missing.
        """
        raise TypeError("This kind of model cannot draw several features together. Name one feature.")

    def pymc_moments(self, model: "pm.Model", value_range: Floats) -> tuple["Tensor", "Tensor"]:
        """`Draws.feature_moments`, as expressions `(K, d)` in the variables of its own PyMC `model`."""
        raise TypeError("This kind of model has no PyMC model.")
