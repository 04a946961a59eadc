"""Keeping single rows out of the components' moments, which a saved fit holds.

A class as a whole is guarded before any model is fitted. But each of its components has fewer rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmdecide._math.arrays import TINY, Bools
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.moments import Moments, rows_by_class
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._models.mixture.prior import ComponentPrior

_WEIGHT_SHAPE = 16.0  # of gamma factors on the rows' weights; they move a mean by a quarter of its error


def blurred(mode: Partition, rows: MixtureRows, prior: ComponentPrior, seed: int) -> Partition:
    """With the rows weighed a little at random. Components of two modes might else differ by just one row."""
    factors = np.random.default_rng(seed).gamma(_WEIGHT_SHAPE, 1 / _WEIGHT_SHAPE, len(rows))
    reweighed = replace(rows, weights=rows.weights * factors)
    return replace(mode, moments=reweighed.moments(mode.classes, prior.guess(mode)))


def concealed_modes(
    modes: Sequence[Partition], rows: MixtureRows, prior: ComponentPrior
) -> tuple[Partition, ...]:
    """Without what few of these `rows` tell of a component's feature. They are all its rows, or a sample."""
    return tuple(_concealed(mode, _rests_on_few(mode, rows, prior)) for mode in modes)


def _rests_on_few(mode: Partition, rows: MixtureRows, prior: ComponentPrior) -> Bools:
    """`(C, d)`: the features that few of a component's rows have; under correlation, that few vary in."""
    rests_on_few = np.zeros(mode.moments.mean.shape, bool)
    has_siblings = mode.n_components[mode.classes] > 1
    if not has_siblings.any():
        return rests_on_few
    for component, own in rows_by_class(rows.likeliest(mode.classes, prior.guess(mode)), len(mode.classes)):
        cells = np.sort(rows.x[:, own], axis=1)  # NaN comes last
        n_observed = np.count_nonzero(~np.isnan(cells), axis=1)
        if rows.correlated:
            medians = cells[np.arange(len(cells)), n_observed // 2]
            n_telling = n_observed - np.count_nonzero(cells == medians[:, None], axis=1)
            rests_on_few[component] = n_telling < min(FEWEST_ROWS, len(own) - 1)
        else:
            rests_on_few[component] = n_observed < min(FEWEST_ROWS, len(own))
    return rests_on_few & has_siblings[:, None]


def _concealed(mode: Partition, hidden: Bools) -> Partition:
    """The `hidden` features lose their covariances with others, or else take their class's mean and variance."""
    moments = mode.moments
    if moments.joint:
        is_kept = ~(hidden[:, :, None] | hidden[:, None, :]) | np.eye(hidden.shape[1], dtype=bool)
        return replace(mode, moments=replace(moments, scatter=moments.scatter * is_kept))
    whole = mode.class_moments.take(mode.classes)
    mean = np.where(hidden, whole.mean, moments.mean)
    scatter = np.where(hidden, moments.count * whole.scatter / (whole.count + TINY), moments.scatter)
    return replace(mode, moments=Moments(moments.count, moments.mass, mean, scatter))
