"""Joint draws of a mixture's parameters, and its variables for ArviZ."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np
import xarray as xr

from pmdecide._data.coordinates import coordinate
from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.components import class_moments, log_class_sums
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.marginals import marginal_moments
from pmdecide._math.reassignments import ComponentDraws
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.gaussian.model import with_scales
from pmdecide._models.level_draws import LevelDraws
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.mixture.wording import component_names
from pmdecide._models.sampling import Sampling
from pmdecide._models.tree import PosteriorVariable, repeated

# Past this many numbers in all draws, log scores come from fewer draws, each of which serves several times.
_MOST_SCORED_NUMBERS = 6_000_000
_LEAST_SCORED_DRAWS = 200  # fewer would not give an interval
_BLOCK_CELLS = 2**19  # of the components' log densities at a time, 4 MB at most


class MixtureDraws(Draws):
    def __init__(self, model: ClassModel, posterior: MixturePosterior, sampling: Sampling) -> None:
        super().__init__(model, sampling)
        self._posterior = posterior
        self._densities: dict[Precision, DrawnDensity] = {}
        self._level_draws = LevelDraws(self)

    @property
    def n_parameters(self) -> int:
        parameters, weights = self._posterior.typical
        return parameters.mean.size + parameters.factor.size + weights.size

    @cached_property
    def components(self) -> ComponentDraws:
        self.refuse_too_many(self.n_parameters)
        return self._posterior.sample(self.sampling.size, self.sampling.noise())

    @cached_property
    def _scored(self) -> ComponentDraws:
        """The draws behind log scores."""
        n_draws = max(_MOST_SCORED_NUMBERS // self.n_parameters, _LEAST_SCORED_DRAWS)
        if n_draws >= self.sampling.size:
            return self.components
        return self._posterior.sample(n_draws, self.sampling.noise())

    def log_score(self, encoded: Block, joint: bool, precision: Precision) -> Floats:
        parameters, weights = self._scored
        if precision not in self._densities:
            self._densities[precision] = joint_density(parameters, precision)
        log_weights: Floats = np.log(weights.T[:, None]).astype(precision, order="C")
        x = encoded.numbers
        scores = np.empty((len(self.model.classes), x.shape[1], len(weights)), precision)
        for rows in slices(x.shape[1], rows_per_block(weights.size, _BLOCK_CELLS, least=16)):
            terms = self._densities[precision](x[:, rows])
            terms += log_weights
            scores[:, rows] = log_class_sums(terms, self._posterior.classes)
        if len(weights) < self.sampling.size:
            scores = scores.take(np.arange(self.sampling.size) % len(weights), axis=-1)
        return self._level_draws.add_to(scores, encoded.codes, joint, precision)

    @property
    def _sd(self) -> Floats:
        """`(S, C, d)`, even if the components share it."""
        parameters = self.components.parameters
        return np.broadcast_to(parameters.sd, parameters.mean.shape)

    def feature_moments(self, value_range: Floats) -> tuple[Floats, Floats]:
        design = self.model.design
        d = len(design.numeric)
        mean = self.components.parameters.mean[..., :d]
        moments = marginal_moments(mean, self._sd[..., :d], None, design.transform, value_range)
        return class_moments(self.components.weights, *moments, self._posterior.classes)

    @cached_property
    def _class_moments(self) -> tuple[Floats, Floats]:
        return self.components.of_classes(self._posterior.classes)

    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        """The weights come first, as `az.summary` needs every variable's dimensions in the order first met."""
        model = self.model
        features = coordinate(model.design.names)
        labels = {
            "component": component_names(model.classes, self._posterior.classes),
            "class": coordinate(model.classes),
            "feature": features,
            "feature_bis": features,
        }

        def variable(dims: tuple[str, ...], draw: Callable[[], Floats]) -> PosteriorVariable:
            coords = {dim: labels[dim] for dim in dims}
            shape = (self.sampling.size, *map(len, coords.values()))
            return PosteriorVariable(coords, lambda: repeated(draw(), shape), needs_parameters=True)

        dims = ("component", "feature")
        variables = {
            "component_weight": variable(("component",), lambda: self.components.weights),
            "mean": variable(("class", "feature"), lambda: self._class_moments[0]),
            "sd": variable(("class", "feature"), lambda: self._class_moments[1]),
            "component_mean": variable(dims, lambda: self.components.parameters.mean),
            "component_sd": variable(dims, lambda: self._sd),
        }
        if self._posterior.prior.covariance_type == "spherical":
            variables["component_sd"] = variable((), lambda: self._sd[:, 0, 0])
        if not self._posterior.typical.parameters.independent:
            variables["component_covariance"] = variable(
                (*dims, "feature_bis"), lambda: self.components.parameters.covariance
            )
        return variables

    def tree(self, names: Collection[str] | None = None) -> xr.DataTree:
        return with_scales(super().tree(names), self.model.design)
