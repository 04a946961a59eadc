"""What all models with one normal or Student-t density for each class have in common."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import special

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import DataSummary
from pmdecide._data.features import Block
from pmdecide._math.arrays import CovarianceType, Floats, Ints, Precision
from pmdecide._math.categorical import add_level_scores
from pmdecide._math.densities import Density, MultivariateT
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.marginals import marginal_moments
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.design import Design
from pmdecide._models.feature_density import FeatureDensity, Influence, Outcomes, Outline
from pmdecide._models.gaussian import wording
from pmdecide._models.gaussian.conditional import drawn_cells, indicator_outcomes, numeric_outcomes
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PartialPrior, PooledPrior, is_correlated
from pmdecide._models.level_draws import LevelDraws
from pmdecide._models.sampling import Sampling
from pmdecide._models.tree import PosteriorVariable, repeated

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable as Tensor

# Past this many numbers in the joint draws, log scores are drawn row by row, which is far quicker.
_MOST_JOINT_NUMBERS = 12_000_000
_MOST_JOINT_NUMBERS_FOR_SUMS = 40_000_000  # sums over rows are worth more, as only joint draws suit them


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianModel(ClassModel, FeatureDensity):
    """The design matrix is normal or Student-t given the class, and each factor is independent of it.

    The subclasses differ in their posterior over the means and the covariances.
    """

    covariance_type: CovarianceType
    prior: PartialPrior | PooledPrior = field(default_factory=PartialPrior)

    @property
    @abstractmethod
    def predictive(self) -> Density:
        """The posterior predictive density of the design matrix, for each class."""

    @property
    @abstractmethod
    def typical(self) -> Parameters:
        """One central value of the parameters."""

    @abstractmethod
    def sample_parameters(self, n_draws: int, noise: Noise) -> Parameters:
        """Joint draws, chain after chain."""

    def rowwise_density(self, n_draws: int, noise: Noise, precision: Precision) -> DrawnDensity | None:
        """Draws of log densities that are right row by row and take little memory, if there are such."""
        return None

    @property
    def spec(self) -> MemberSpec:
        return MemberSpec(self.covariance_type, self.design, self.prior)

    @property
    def heavy_tailed(self) -> bool:
        return self.typical.nu is not None

    @property
    def assumptions(self) -> str:
        return wording.assumptions(self.spec, self.heavy_tailed, self.calibration.inverse_temperature)

    def log_score(self, encoded: Block) -> Floats:
        scores = self.predictive.log_density(encoded.numbers)
        return add_level_scores(scores, [levels.log_table for levels in self.levels], encoded.codes)

    def draws(self, sampling: Sampling) -> "GaussianDraws":
        return GaussianDraws(self, sampling)

    @property
    def density(self) -> FeatureDensity:
        return self

    @property
    def outline(self) -> Outline:
        return Outline(self.design, self.typical)

    def log_density(self, block: Block) -> Floats:
        return self.log_score(self.design.encode(block)) + self.design.log_jacobian(block)

    def percentiles(self, block: Block, labels: Ints) -> Floats:
        typical = self.typical
        d = len(self.design.numeric)
        mean = typical.mean[0, :, :d]
        sd = np.broadcast_to(typical.sd[0, :, :d], mean.shape)
        z = (self.design.matrix(block)[:d] - mean[labels].T) / sd[labels].T
        percentiles = np.full(block.numbers.shape, np.nan)
        percentiles[self.design.numeric] = (
            special.ndtr(z) if typical.nu is None else special.stdtr(typical.nu, z)
        )
        return percentiles

    def influence(self, block: Block, labels: Ints) -> Influence:
        return Influence(np.zeros(len(labels)), np.ones(len(labels)))

    def pymc_moments(self, model: "pm.Model", value_range: Floats) -> tuple["Tensor", "Tensor"]:
        from pmdecide._pymc.transforms import moments_in_data_units

        nu = None if self.typical.nu is None else float(self.typical.nu[0])
        return moments_in_data_units(model["mean"], model["sd"], nu, self.design.transform, value_range)

    def conditional(self, block: Block, feature: int, summary: DataSummary | None) -> Outcomes | None:
        design = self.design
        exact = self.calibration.inverse_temperature == 1 and not len(design.indicators)
        if feature in design.numeric:
            j = design.numeric.tolist().index(feature)
            x = design.matrix(block)
            return Outcomes(*numeric_outcomes(design, self._typical_density, self.predictive, x, j), exact)
        column = feature - len(design.schema.numeric)
        n_rows = block.codes.shape[1]
        if column in design.factors:
            shares = self.levels[design.factors.tolist().index(column)].mean
            chances = shares[:, None].repeat(n_rows, axis=1)
        elif column in design.indicators[:, 0]:
            assert summary is not None
            counts = summary.level_counts[column]
            chances = indicator_outcomes(design, self._typical_density, design.matrix(block), column, counts)
        else:
            return None
        return Outcomes(np.tile(np.arange(chances.shape[-1]), (n_rows, 1)), chances, exact)

    def drawn_numbers(self, block: Block, labels: Ints, normals: Floats) -> Floats | None:
        design = self.design
        if not len(design.numeric):
            return None
        for_cells = np.vstack([normals[design.numeric], np.zeros((len(design.indicators), len(labels)))])
        x = drawn_cells(self._typical_density, design.matrix(block), labels, for_cells, normals[-2])
        numbers = block.numbers.copy()
        given = numbers[design.numeric]
        numbers[design.numeric] = np.where(np.isnan(given), design.in_data_units(x), given)
        return numbers

    @cached_property
    def _typical_density(self) -> MultivariateT:
        return self.typical.density()


class GaussianDraws(Draws):
    model: GaussianModel

    def __init__(self, model: GaussianModel, sampling: Sampling) -> None:
        super().__init__(model, sampling)
        self._densities: dict[tuple[bool, Precision], DrawnDensity] = {}
        self._level_draws = LevelDraws(self)

    @cached_property
    def parameters(self) -> Parameters:
        self.refuse_too_many(self.model.spec.n_parameters(len(self.model.classes)))
        return self.model.sample_parameters(self.sampling.size, self.sampling.noise())

    @property
    def n_parameters(self) -> int:
        n_levels = sum(levels.mean.size for levels in self.model.levels)
        return self.model.spec.n_parameters(len(self.model.classes)) + n_levels

    def _density(self, joint: bool, precision: Precision) -> DrawnDensity:
        most = _MOST_JOINT_NUMBERS_FOR_SUMS if joint else _MOST_JOINT_NUMBERS
        by_row = self.sampling.size * self.model.spec.n_parameters(len(self.model.classes)) > most
        if (by_row, precision) not in self._densities:
            density = None
            if by_row and self.model.design.size:
                density = self.model.rowwise_density(self.sampling.size, self.sampling.noise(), precision)
            self._densities[by_row, precision] = density or joint_density(self.parameters, precision)
        return self._densities[by_row, precision]

    def log_score(self, encoded: Block, joint: bool, precision: Precision) -> Floats:
        scores = self._density(joint, precision)(encoded.numbers)
        return self._level_draws.add_to(scores, encoded.codes, joint, precision)

    def feature_moments(self, value_range: Floats) -> tuple[Floats, Floats]:
        design = self.model.design
        d = len(design.numeric)
        mean = self.parameters.mean[..., :d]
        sd = np.broadcast_to(self.parameters.sd[..., :d], mean.shape)
        nu = self.model.typical.nu
        return marginal_moments(mean, sd, None if nu is None else float(nu[0]), design.transform, value_range)

    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        model = self.model
        if not model.design.size:
            return {}
        features = coordinate(model.design.names)
        labels = {"class": coordinate(model.classes), "feature": features, "feature_bis": features}
        dims = ("class", "feature")

        def variable(dims: tuple[str, ...], draw: Callable[[], Floats]) -> PosteriorVariable:
            coords = {dim: labels[dim] for dim in dims}
            shape = (self.sampling.size, *map(len, coords.values()))
            return PosteriorVariable(coords, lambda: repeated(draw(), shape), needs_parameters=True)

        variables = {"mean": variable(dims, lambda: self.parameters.mean)}
        if model.covariance_type == "spherical":
            variables["sd"] = variable((), lambda: self.parameters.sd[:, 0, 0])
        else:
            variables["sd"] = variable(dims, lambda: self.parameters.sd)
        if is_correlated(model.covariance_type):
            covariance = variable((*dims, "feature_bis"), lambda: self.parameters.covariance)
            variables["covariance"] = covariance._replace(is_new=True)
        nu = model.typical.nu
        if nu is not None:
            variables["nu"] = PosteriorVariable({}, lambda: nu.repeat(self.sampling.size))
        return variables

    def tree(self, names: Collection[str] | None = None) -> xr.DataTree:
        return with_scales(super().tree(names), self.model.design)


def with_scales(tree: xr.DataTree, design: Design) -> xr.DataTree:
    """Under a transform, a coordinate `scale` says what was done to each feature."""
    if design.transform is not None and "feature" in tree["posterior"].dims:
        tree["posterior"].coords["scale"] = ("feature", design.scale_names)
    return tree
