"""A Gaussian model's assumptions and priors in plain words."""

import numpy as np

from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.transforms import NormalScores
from pmdecide._messages import listed, numbers
from pmdecide._models.design import Design
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior

_COVARIANCE_TYPES = {
    "spherical": "one variance for all features and classes",
    "shared": "one covariance shared by all classes",
    "diagonal": "independent features, with variances per class",
    "full": "a covariance per class",
}
_MOST_NAMED_COLUMNS = 3


def assumptions(spec: MemberSpec, heavy_tailed: bool, inverse_temperature: float) -> str:
    if inverse_temperature == 0:
        return "The features say nothing, so the prevalence alone decides"
    parts = []
    if spec.design.size:
        family = "Heavy-tailed (Student-t)" if heavy_tailed else "Gaussian"
        parts.append(f"{family} classes with {_COVARIANCE_TYPES[spec.covariance_type]}")
    if spec.pools_partly:
        parts.append(f"other classes' rows count {spec.pooling:.0%} toward it")
    if spec.correlated and isinstance(spec.prior, PooledPrior) and spec.prior.shrinkage > 1:
        parts.append(f"correlations shrunk by {spec.prior.shrinkage:g} rows' worth")
    return "; ".join(parts + design_words(spec.design, inverse_temperature)) or "Prevalence alone"


def design_words(design: Design, inverse_temperature: float) -> list[str]:
    """What is done to the features, and to their evidence."""
    words = _transform_words(design) + _categorical_words(design)
    if inverse_temperature != 1:
        words.append(f"evidence weighted by {inverse_temperature:.2f} for calibration")
    return words


def _transform_words(design: Design) -> list[str]:
    if design.transform is None:
        return []
    if isinstance(design.transform, NormalScores):
        return ["features as normal scores of their ranks"]
    words = []
    for kind, columns in (("log", design.transform.logged), ("power", design.transform.powered)):
        if len(columns) > _MOST_NAMED_COLUMNS:
            words.append(f"{kind}-transformed features")
        elif len(columns):
            words.append(f"{kind}-transformed {listed(design.names[j] for j in columns)}")
    return words


def _categorical_words(design: Design) -> list[str]:
    names = list(design.schema.categorical)
    words = []
    if len(design.indicators):
        words.append(f"{listed(names[j] for j in np.unique(design.indicators[:, 0]))} as 0/1 features")
    if len(design.factors):
        words.append(f"{listed(design.factor_names)} categorical and independent given the class")
    return words


def spread_prior_line(prior: Conjugate) -> str:
    if isinstance(prior, NormalWishart):
        diagonal = numbers(np.diagonal(prior.scale, axis1=1, axis2=2))
        return f"covariance ~ InvWishart(dof={numbers(prior.dof)}, scale with diagonal {diagonal})"
    return f"variance ~ InvWishart(dof={numbers(prior.dof)}, scale={numbers(prior.scale)})"


def mean_prior_line(prior: Conjugate) -> str:
    return f"mean ~ Normal({numbers(prior.mean)}, covariance / {numbers(prior.strength)})"
