"""Learning how a model's calibration changes when features are missing, from folds."""

from functools import partial

import numpy as np

from pmdecide._data.features import Block
from pmdecide._data.levels import MISSING
from pmdecide._math.arrays import Bools
from pmdecide._math.pattern_calibration import PatternFactors
from pmdecide._models.base import ClassModel
from pmdecide._models.design import Design
from pmdecide._models.fold_models import FoldModels
from pmdecide._models.gaussian.pattern_calibration import Patterns
from pmdecide._models.pattern_calibration import categorical_columns


def with_pattern_calibration[Model: ClassModel, Fold: ClassModel](
    model: Model, fits: FoldModels[Fold], patterns: Patterns
) -> Model:
    """The calibrated `model`, ready for rows with few features. `fits` are to the patterns' validation rows."""
    scored = patterns.validation.scored

    def factors() -> PatternFactors:
        masks = [partial(_masked, design=model.design, pattern=pattern) for pattern in patterns.shown]
        return patterns.factors(
            fits.log_likelihood(scored), (fits.log_likelihood(scored, mask) for mask in masks)
        )

    return patterns.applied_to(model, factors)


def _masked(block: Block, design: Design, pattern: Bools) -> Block:
    """With only the features of `design` that the `pattern` shows."""
    numeric, categorical = np.split(pattern, [len(design.numeric)])
    numbers = block.numbers.copy()
    numbers[design.numeric[~numeric]] = np.nan
    codes = block.codes.copy()
    codes[categorical_columns(design)[~categorical]] = MISSING
    return Block(numbers, codes)
