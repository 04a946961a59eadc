"""Fits to folds of the training rows, in each of which all choosing is repeated."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import entr

from pmdecide._data.concealing import concealed
from pmdecide._data.dataset import Dataset, summarise_data
from pmdecide._data.folds import fold_numbers
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import progress
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.pattern_calibration import is_complete
from pmdecide._models.sampling import Sampling

# Choosing among a hundred candidates flatters the log score by a few nats in all. That is about 1% of
# what labels with this entropy have to tell.
_ENTROPY_BEYOND_FLATTERY = 350.0
# More folds lose fewer rows, which matters most where they are few and fitting is quick.
_FOLDS = 5
_FOLDS_FOR_QUICK_FITS = 10
_FEW_CELLS = 5000
_MOST_ROWS_REFITTED = 6000  # in all folds together; with many rows, half predict nearly as well as all
_LEAST_UNITS = 4  # fewer leave a fold too little to fit


def choosing_could_flatter(dataset: Dataset, class_counts: Floats) -> bool:
    """`class_counts` `(K,)` are what the classes' rows are worth."""
    assert dataset.units is not None
    entropy = class_counts.sum() * entr(class_counts / class_counts.sum()).sum()
    return entropy < _ENTROPY_BEYOND_FLATTERY and len(np.unique(dataset.units.numbers)) >= _LEAST_UNITS


def cross_validated(spec: ModelSpec, model: ClassModel, dataset: Dataset, sampling: Sampling) -> Floats:
    """P(class | row) under the `model`'s prevalence, `(K, n)`, each from a fit to the other folds (Stone, 1974)."""
    n_cells = len(dataset) * len(dataset.schema.features)
    is_quick = n_cells <= _FEW_CELLS and dataset.groups is None and is_complete(dataset.rows.block())
    n_folds = _FOLDS_FOR_QUICK_FITS if is_quick else _FOLDS
    probabilities = np.empty((len(dataset.classes), len(dataset)))
    for held_out, fold_model in fold_fits(spec, model, dataset, n_folds, sampling):
        probabilities[:, held_out] = fold_model.probabilities(
            dataset.rows.block(held_out), model.prevalence.mean
        )
    return probabilities


def affordable_folds(n_rows: int) -> int:
    return int(np.clip(1 + _MOST_ROWS_REFITTED // n_rows, 2, _FOLDS))


def fold_fits(
    spec: ModelSpec, model: ClassModel, dataset: Dataset, n_folds: int, sampling: Sampling
) -> Iterator[tuple[Ints, ClassModel]]:
    """The rows of each fold, and a fit like `model` to the others."""
    numbers = fold_numbers(dataset, n_folds)
    folds = np.unique(numbers).tolist()
    quiet = replace(sampling, progressbar=False)
    for fold in progress(folds, len(folds), sampling.progress_label("Leaving rows out")):
        others = dataset.take(np.flatnonzero(numbers != fold))
        others, summary, _ = concealed(others, summarise_data(others), spec._adapts)
        fit = model.stand_in if spec._needs_nuts else spec._fit
        yield np.flatnonzero(numbers == fold), fit(others, summary, quiet)
