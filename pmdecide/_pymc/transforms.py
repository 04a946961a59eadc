"""The way back from transformed features to the data's units, as PyTensor expressions."""

import numpy as np
import pytensor.tensor as pt

from pmdecide._math.arrays import Floats
from pmdecide._math.marginals import quadrature_moments, standard_nodes, variance_factor
from pmdecide._math.transforms import Transform
from pmdecide._pymc.expressions import Tensor

_N_PIECES = 1024  # of the broken line, which then errs by far less than a thousandth of a feature's range


def in_data_units(y: Tensor, transform: Transform | None, value_range: Floats) -> Tensor:
    """The features behind `y` `(..., d)`. Under a transform they are held to `value_range` `(2, d)`.

    The inverse is read from a table of the transform's own, so that no formula stands twice.
    """
    if transform is None:
        return y
    low, high = transform(value_range.T).T
    table = transform.inverse(np.linspace(low, high, _N_PIECES + 1, axis=1))
    position = pt.clip((y - low) / (high - low), 0, 1) * _N_PIECES
    piece = pt.minimum(pt.floor(position), _N_PIECES - 1)
    cell = piece.astype(int) + np.arange(len(table)) * table.shape[1]
    values = pt.constant(table.ravel())
    return values[cell] + (position - piece) * (values[cell + 1] - values[cell])


def moments_in_data_units(
    mean: Tensor, sd: Tensor, nu: float | None, transform: Transform | None, value_range: Floats
) -> tuple[Tensor, Tensor]:
    """`marginal_moments`, `(K, d)`, of the first d features of `mean` and of the `sd` that broadcasts to it."""
    d = value_range.shape[1]
    sd = (sd * pt.ones_like(mean))[:, :d]
    mean = mean[:, :d]
    if transform is None:
        return mean, variance_factor(nu) * sd**2
    nodes, weights = standard_nodes(nu)
    values = in_data_units(mean + sd * nodes[:, None, None], transform, value_range)
    return quadrature_moments(pt.moveaxis(values, 0, -1), weights)
