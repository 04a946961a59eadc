"""The weights that Gaussian candidates start with, by how well they explain the features."""

import numpy as np
from scipy.special import softmax

from pmdecide._math.arrays import Floats
from pmdecide._math.stacking import FEW_ROWS
from pmdecide._math.transforms import PowerTransform
from pmdecide._models.auto.search import GaussianCandidate
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample

# The prior weight, against 1 for the others, of a plain Gaussian that explains the features best. Labels
# alone cannot tell it from its transformed and heavy-tailed rivals, which then only add noise and time.
_HEAD_START = 100.0
# The features' density counts in the prior for as much as this many rows' would. With few rows for each
# feature it is a poor guide, and counts for nothing.
_DENSITY_POWER = 2.0
_ROWS_PER_FEATURE_FOR_DENSITY = 3.0
_LEAST_PLAUSIBILITY = 0.02  # so that the labels can still overrule it


def plausibilities(candidates: list[GaussianCandidate], validation: ValidationSample) -> Floats:
    """Prior weights by the candidates' log density per row, beside the best with the same design.

    Whole rows may be classified as well without a correlation that is plainly there. A row with few
    features may then rest on just that correlation.
    """
    n_rows = float(validation.weights.sum())
    if n_rows > FEW_ROWS:  # the labels then tell the candidates apart by themselves
        return np.ones(len(candidates))
    best: dict[Design, float] = {}
    for spec, _, result in candidates:
        best[spec.design] = max(result.density, best.get(spec.design, -np.inf))
    shortfalls = np.array([best[spec.design] - result.density for spec, _, result in candidates]) / n_rows
    n_features = len(candidates[0].spec.design.numeric)
    power = _DENSITY_POWER * max(0.0, 1 - _ROWS_PER_FEATURE_FOR_DENSITY * n_features / n_rows)
    return np.maximum(np.exp(-power * shortfalls), _LEAST_PLAUSIBILITY)


def head_starts(candidates: list[GaussianCandidate], plain: Design, validation: ValidationSample) -> Floats:
    """Equal, but for a head start for a plain Gaussian that no power and no heavier tail improves on."""
    if len(plain.factors):  # the densities of text as factors and as indicators cannot be compared
        return np.ones(len(candidates))
    designs = {candidate.spec.design for candidate in candidates}
    corrections = {design: _to_data_units(design, validation) for design in designs}
    log_densities = [result.density + corrections[spec.design] for spec, _, result in candidates]
    is_plain_gaussian = [spec.design is plain and spec.nu is None for spec, _, _ in candidates]
    return 1 + _HEAD_START * softmax(log_densities) * is_plain_gaussian


def _to_data_units(design: Design, validation: ValidationSample) -> float:
    """What makes the scored rows' log density under `design` comparable with one of the plain features."""
    if design.transform is None:
        return 0.0
    if not isinstance(design.transform, PowerTransform):
        return -np.inf  # normal scores are fitted too closely to these very rows
    n_rows = max(float(validation.weights.sum()), 1.0)
    penalty = len(design.transform.powered) * np.log(n_rows) / 2  # Schwarz's (1978), for the fitted powers
    return float(design.log_jacobian(validation.rows.block) @ validation.weights - penalty)
