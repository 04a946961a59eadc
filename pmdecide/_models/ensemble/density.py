"""What an ensemble says of the features: the mixture of its members' densities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from pmdecide._data.dataset import DataSummary
from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.parameters import Parameters
from pmdecide._models.base import ClassModel
from pmdecide._models.feature_density import FeatureDensity, Influence, Outcomes, Outline


@dataclass(frozen=True, eq=False)
class MixedDensity(FeatureDensity):
    """The `densities` of the members that have one, heaviest first, and their `weights`, which sum to one."""

    densities: tuple[FeatureDensity, ...]
    weights: Floats
    n_members: int

    @classmethod
    def of(cls, members: Sequence[ClassModel], weights: Floats) -> Self | None:
        densities = [member.density for member in members]
        kept = [density is not None for density in densities]
        if not any(kept):
            return None
        return cls(tuple(filter(None, densities)), weights[kept] / weights[kept].sum(), len(members))

    @property
    def outline(self) -> Outline:
        """Ellipsoids on different scales cannot be averaged, so the heaviest member's stand for all."""
        return self.densities[0].outline

    @property
    def components(self) -> tuple[Ints, Parameters]:
        return self.densities[0].components

    def log_density(self, block: Block) -> Floats:
        each = [density.log_density(block) for density in self.densities]
        return logsumexp(each, axis=0, b=self.weights[:, None, None])

    def percentiles(self, block: Block, labels: Ints) -> Floats:
        return np.tensordot(
            self.weights, [density.percentiles(block, labels) for density in self.densities], 1
        )

    def influence(self, block: Block, labels: Ints) -> Influence:
        """A row sways the average as far as it sways the members, by their weights."""
        each = [density.influence(block, labels) for density in self.densities]
        leverage = self.weights @ [influence.leverage for influence in each]
        return Influence(leverage, np.array([influence.p_value for influence in each]).min(axis=0))

    def conditional(self, block: Block, feature: int, summary: DataSummary | None) -> Outcomes | None:
        """One member says which values to expect. What they would mean is left to the whole ensemble."""
        for density in self.densities:
            outcomes = density.conditional(block, feature, summary)
            if outcomes is not None:
                return outcomes._replace(exact=outcomes.exact and self.n_members == 1)
        return None

    def drawn_numbers(self, block: Block, labels: Ints, normals: Floats) -> Floats | None:
        """As in `conditional`, one member says which values to expect."""
        each = (density.drawn_numbers(block, labels, normals) for density in self.densities)
        return next((numbers for numbers in each if numbers is not None), None)
