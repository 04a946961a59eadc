"""What missing features may turn out to be, by quasi-Monte Carlo from a model's density."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import special

from pmdecide._data.features import LARGEST_VALUE, Block, FeatureTable
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import IS_BLANK
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.categorical import drawn_positions
from pmdecide._models.feature_density import FeatureDensity
from pmdecide._models.fitted import FittedModel
from pmdecide._types import Label

_SEED = 0  # the points are part of the method, whatever the user's seed
_MOST_SIMULATED_CELLS = 2**22
_LEAST_POINTS, _MOST_POINTS = 2**10, 2**15  # for each class


def density_of(fitted: FittedModel, purpose: str) -> FeatureDensity:
    """`purpose` opens the error."""
    if fitted.model.density is None:
        raise TypeError(f"{purpose} needs a density of the features, which this model lacks.")
    return fitted.model.density


def imagined(fitted: FittedModel, block: Block, features: Sequence[Label], n_points: int) -> Block:
    """Each row K × `n_points` times, with those `features` that it lacks drawn for each class in turn.

    A blank feature among them is drawn first. Where it comes out blank, its columns stay missing.
    """
    schema = fitted.schema
    density = density_of(fitted, "Imagining features")
    n_rows = block.numbers.shape[1]
    n_each = len(fitted.classes) * n_points
    labels = np.tile(np.arange(n_each) // n_points, n_rows)
    given = Block(block.numbers.repeat(n_each, axis=1), block.codes.repeat(n_each, axis=1))
    wanted = sorted(schema.features.index(name) for name in features)
    normals = np.tile(_normals(len(schema.features), tuple(wanted), n_points), len(fitted.classes) * n_rows)

    n_numeric = len(schema.numeric)
    codes = given.codes.copy()
    stays_blank = np.zeros((len(schema.features), len(labels)), bool)
    for position in reversed([position for position in wanted if position >= n_numeric]):
        outcomes = density.conditional(Block(given.numbers, codes), position, fitted.summary)
        if outcomes is None:
            continue
        own_codes = codes[position - n_numeric]
        is_drawn = (own_codes == MISSING) & ~stays_blank[position]
        chances = outcomes.probabilities[labels, np.arange(len(labels))]
        own_codes[is_drawn] = drawn_positions(chances, normals[position])[is_drawn]
        for column in schema.blanks.get(schema.features[position], ()):
            stays_blank[schema.features.index(column)] = is_drawn & (own_codes == IS_BLANK)

    numeric = [position for position in wanted if position < n_numeric]
    for_numbers = np.vstack([normals[:n_numeric], normals[-2:]])
    drawn = density.drawn_numbers(Block(given.numbers, codes), labels, for_numbers) if numeric else None
    if drawn is not None:
        is_found = (np.abs(drawn[numeric]) < LARGEST_VALUE) & ~stays_blank[numeric]
        given.numbers[numeric] = np.where(is_found, drawn[numeric], np.nan)
    return Block(given.numbers, codes)


def simulated_rows(fitted: FittedModel) -> tuple[FeatureTable, Ints]:
    """Whole rows from the model, as many of each class, and their labels."""
    schema = fitted.schema
    n_classes = len(fitted.classes)
    affordable = _MOST_SIMULATED_CELLS / (n_classes * max(len(schema.features), 1))
    n_points = 2 ** int(np.log2(np.clip(affordable, _LEAST_POINTS, _MOST_POINTS)))
    empty = Block(np.full((len(schema.numeric), 1), np.nan), np.full((len(schema.categorical), 1), MISSING))
    numbers, codes = imagined(fitted, empty, schema.features, n_points)
    labels = np.arange(n_classes).repeat(n_points)
    return FeatureTable(pd.RangeIndex(len(labels)), schema.numeric, numbers, codes), labels


@lru_cache(maxsize=8)
def _normals(n_features: int, wanted: tuple[int, ...], n_points: int) -> Floats:
    """Standard normals `(n_features + 2, n_points)`, as `drawn_numbers` takes them.

    They follow a Sobol' sequence, whose evenest dimensions go to the `wanted` features. Each has the midpoints of
    equally likely strata, scaled to a variance of one.
    """
    from scipy.stats import qmc  # slow to import

    extra = [n_features + 1, n_features]
    order = list(dict.fromkeys([*wanted, *extra, *range(n_features)]))
    points = qmc.Sobol(len(order), rng=_SEED).random(n_points).T
    midpoints = special.ndtri((np.arange(n_points) + 0.5) / n_points)
    normals = np.empty_like(points)
    normals[order] = (midpoints / midpoints.std())[points.argsort().argsort()]
    return normals
