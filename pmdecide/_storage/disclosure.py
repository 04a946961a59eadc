"""Refusing to save a fit that rests somewhere on too few rows to hide them."""

from collections.abc import Iterator

import numpy as np

from pmdecide._data.census import Census
from pmdecide._data.dataset import Dataset
from pmdecide._math.disclosure import FEWEST_ROWS, are_few
from pmdecide._messages import listed, quoted, warn
from pmdecide._models.fitted import FittedModel

_FEW = f"fewer than {FEWEST_ROWS} distinct rows"
_MOST_SHARE_OF_ONE_ROW = 0.8  # of a class's weight; with more, the class's mean is all but that row


def refuse_to_give_rows_away(fitted: FittedModel, may_hold_rows: bool) -> None:
    assert fitted.summary is not None
    cause = next(_causes(fitted), None)
    if cause is not None:
        has_the_choice = may_hold_rows and fitted.dataset is not None
        with_rows = ", or `training_rows=True` to put in all the rows" if has_the_choice else ""
        raise ValueError(
            f"{cause} If whoever gets the file may see those rows, pass `allow_few_rows=True` to `save`{with_rows}."
        )
    if fitted.summary.census is None and fitted.dataset is not None:
        warn(
            "This fit was made by an earlier release, so even without its training rows it holds single values "
            "from them. Fit again before you share the file."
        )


def _causes(fitted: FittedModel) -> Iterator[str]:
    """What would give rows away, each with its remedy."""
    summary = fitted.summary
    assert summary is not None
    small = fitted.classes[are_few(summary.class_observations)]
    if len(small):
        which = f"Class {quoted(small[0])} has" if len(small) == 1 else f"The classes {listed(small)} have"
        yield (
            f"{which} {_FEW}, which could be read back from the saved means. Fit again with such classes "
            "merged or left out."
        )
    if fitted.dataset is not None and fitted.dataset.weights is not None:
        yield from _causes_in_weights(fitted.dataset)
    if summary.census is not None:
        yield from _causes_in_numbers(fitted, summary.census)
        yield from _causes_in_levels(fitted, summary.census)


def _causes_in_weights(dataset: Dataset) -> Iterator[str]:
    weights = dataset.given_weights
    shares = weights / np.bincount(dataset.labels, weights)[dataset.labels]
    for row in np.flatnonzero((shares > _MOST_SHARE_OF_ONE_ROW) & (dataset.repeats < FEWEST_ROWS)):
        yield (
            f"One row has {shares[row]:.0%} of the weight of class {quoted(dataset.classes[dataset.labels[row]])}, "
            "and so could be read back from the saved means. Fit again with that weight trimmed."
        )


def _causes_in_numbers(fitted: FittedModel, census: Census) -> Iterator[str]:
    names = fitted.schema.numeric
    remedy = "Fit again without the column, or fit `Auto()` to all the rows, which does without those values."
    for k, column in np.argwhere(are_few(census.filled)):
        yield (
            f"In class {quoted(fitted.classes[k])}, {_FEW} have a value of {quoted(names[column])}, which could "
            f"be read back from the saved mean. {remedy}"
        )
    for column in np.flatnonzero(census.nearly_constant):
        yield (
            f"Column {quoted(names[column])} is constant but for {_FEW}, which could be read back from the saved "
            f"covariances. {remedy}"
        )
    density = fitted.model.density
    is_named = fitted.spec is not None and not fitted.spec._adapts
    if is_named and density is not None and not density.outline.parameters.independent:
        for k, column in np.argwhere(census.isolating):
            yield (
                f"In class {quoted(fitted.classes[k])}, {quoted(names[column])} is constant but for {_FEW}, which "
                "could be read back from the saved covariances. Declare it with `.astype('category')`, or fit `Auto()`."
            )


def _causes_in_levels(fitted: FittedModel, census: Census) -> Iterator[str]:
    for column, name in enumerate(fitted.schema.categorical):
        if (are_few(census.levels[column]) & ~census.pooled[column]).any():
            yield (
                f"Column {quoted(name)} has a level with {_FEW}, whose classes could be read back from the saved "
                "counts. Merge such levels, or fit `Auto()`, which pools them."
            )
        for member in fitted.model.members:
            columns, levels = member.design.indicators.T
            by_class = (
                column in columns and member.density is not None and not member.design.needs_shared_covariance
            )
            if by_class and census.sets_few_apart(column, levels[columns == column]):
                yield (
                    f"After an update, a class has {_FEW} at a level of {quoted(name)}, which could be read back "
                    "from the saved covariances. Call `fit` on all the rows."
                )
