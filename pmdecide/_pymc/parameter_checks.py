"""Refusing values that the parameters of a user's own model cannot have, when the model is written."""

import numpy as np
import pymc as pm
from pymc.pytensorf import rvs_in_graph

from pmdecide._data.by_feature import read_matrix
from pmdecide._data.labels import read_prevalence
from pmdecide._math.arrays import Floats
from pmdecide._messages import numbers
from pmdecide._pymc.expressions import UNCOMPILED, Tensor, model_classes, value_of

_N_PRIOR_DRAWS = 5  # shares that need not sum to one hardly do so this often


def check_finite(parameter: Tensor, what: str, positive: bool = False) -> None:
    """Refuse fixed numbers that are not finite, or not `positive`."""
    if rvs_in_graph(parameter):
        return
    values = value_of(parameter)
    allowed = np.isfinite(values) & (values > 0) if positive else np.isfinite(values)
    if not allowed.all():
        kind = "positive and finite" if positive else "finite"
        raise ValueError(f"{what} must be {kind}, but it holds {numbers(values[~allowed][0])}.")


def check_covariances(covariances: Tensor, name: str) -> None:
    """Refuse fixed matrices `(G, d, d)` that are not symmetric and positive definite."""
    if not rvs_in_graph(covariances):
        for matrix in value_of(covariances):
            read_matrix(matrix, range(len(matrix)), name)


def checked_shares(shares: Tensor) -> Tensor:
    """`shares` `(L, K)`, which must sum to one in each group. Rounding in fixed ones is taken out."""
    if not rvs_in_graph(shares):
        _check_fixed_shares(value_of(shares))
        return shares / shares.sum(axis=1, keepdims=True)
    try:
        draws = pm.draw(shares, _N_PRIOR_DRAWS, random_seed=0, mode=UNCOMPILED)
    except NotImplementedError:  # an improper prior has no draws; `from_pymc` sees the posterior's
        return shares
    check_drawn_shares(draws[np.isfinite(draws).all(axis=-1)])
    return shares


def check_drawn_shares(draws: Floats) -> None:
    """Refuse draws `(S, K)` of the prevalence that are not shares."""
    if (draws < 0).any() or not np.allclose(draws.sum(axis=1), 1):
        raise ValueError(
            "`prevalence` must be shares that sum to one over the classes, but its draws are not. Use "
            "`pm.Dirichlet`, or a softmax."
        )


def _check_fixed_shares(by_group: Floats) -> None:
    classes = model_classes()
    for shares in by_group:
        read_prevalence(dict(zip(classes, shares, strict=True)), classes)
