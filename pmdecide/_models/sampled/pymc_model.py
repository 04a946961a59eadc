"""The PyMC model that NUTS samples."""

from collections.abc import Mapping

import pymc as pm

from pmdecide._data.dataset import Dataset
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.pymc_model import BuiltModel, build_model
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampled.robust_prior import statistics_without_outliers

_NU_SHAPE, _NU_RATE = 2.0, 0.1  # the gamma prior of Juárez and Steel (2010)


def build_for_nuts(
    spec: MemberSpec,
    statistics: Statistics,
    prevalence: Proportions,
    levels: tuple[Proportions, ...],
    dataset: Dataset,
    written: Mapping[str, object],
    heavy_tailed: bool,
) -> BuiltModel:
    """As `build_model`. Heavy tails get a default prior, and a geometry that outliers have not distorted."""
    if heavy_tailed:
        written = {"nu": pm.Gamma.dist(_NU_SHAPE, _NU_RATE), **written}
        statistics = statistics_without_outliers(spec, dataset)
    return build_model(spec, statistics, prevalence, levels, dataset, written)
