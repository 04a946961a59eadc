"""Quick tests of whether one Gaussian for each class will do, so that slower candidates need not be tried."""

import numpy as np

from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.label_regression import Working
from pmdecide._math.smooth_tests import look_normal, missed_squared_effects
from pmdecide._models.auto.designs import kernel_designs
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample

_DECISIVE_HEAD_START = (
    10.0  # the odds by which the features must favour a plain Gaussian over a transformed one
)


def gaussians_will_do(
    pooled: Floats, head_starts: Floats, designs: list[Design], validation: ValidationSample
) -> bool:
    """Whether the classes look normal, and the errors of the `pooled` probabilities `(K, n)` follow no feature."""
    plain = designs[0]
    has_head_start = (head_starts - 1).sum() > _DECISIVE_HEAD_START
    # Beside text there is no head start, and the tests alone decide.
    if not plain.size or not (has_head_start or len(plain.factors)):
        return False
    rows = validation.rows
    weights = validation.weights
    numbers = plain.matrix(rows.block)
    is_complete = ~np.isnan(numbers).any(axis=0)
    if not look_normal(numbers[:, is_complete], rows.labels[is_complete], weights[is_complete], len(pooled)):
        return False
    with_indicators, _ = kernel_designs(designs, validation)
    x = _standardised(with_indicators.matrix(rows.block))
    errors = (Working.of_indicators(rows.labels, len(pooled)).response - pooled)[1:]  # they sum to zero
    between_classes = (((pooled * weights) @ x.T) ** 2).sum(axis=0)
    return not missed_squared_effects(x, errors, weights, between_classes).any()


def _standardised(x: Floats) -> Floats:
    """A missing cell becomes zero, and so adds nothing to a test."""
    cells = np.ma.masked_invalid(x)
    return ((cells - cells.mean(axis=1, keepdims=True)) / (cells.std(axis=1, keepdims=True) + TINY)).filled(
        0.0
    )
