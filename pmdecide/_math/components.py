"""Classes whose density is a mixture of several components."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.densities import Density

_LOG_FLOOR = -50.0  # behind the greatest term; arithmetic on subnormal numbers is very slow


@dataclass(frozen=True, eq=False)
class ComponentMixture:
    """p(x | class) as the weighted sum of that class's `components`.

    `classes` `(C,)` ascends and names each component's class. Every class has at least one.
    `weights` `(C,)` are positive, and sum to one within each class.
    """

    components: Density
    classes: Ints
    weights: Floats

    def log_density(self, x: Floats) -> Floats:
        """`(K, n)`."""
        log_density = np.empty((self.classes[-1] + 1, x.shape[1]))
        log_weights = np.log(self.weights)[:, None]
        for rows in slices(x.shape[1], rows_per_block(len(self.classes))):
            terms = self.components.log_density(x[:, rows])
            terms += log_weights
            log_density[:, rows] = log_class_sums(terms, self.classes)
        return log_density


def class_slices(classes: Ints) -> list[slice]:
    """Where each class's components stand, given the ascending class `(C,)` of each component."""
    starts = np.append(0, np.cumsum(np.bincount(classes)))
    return [slice(start, stop) for start, stop in pairwise(starts.tolist())]


def class_sums(values: Floats, classes: Ints) -> Floats:
    """The sums `(K, ...)` of `values` `(C, ...)` over each class's components."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(classes, prepend=-1)))


def within_classes(values: Floats, classes: Ints) -> Floats:
    """Positive `values` `(C, ...)`, scaled to sum to one over each class's components."""
    return values / class_sums(values, classes)[classes]


def component_numbers(classes: Ints) -> Ints:
    """Each component's number within its class, from zero."""
    return np.arange(len(classes)) - np.searchsorted(classes, classes)


def class_moments(weights: Floats, mean: Floats, variance: Floats, classes: Ints) -> tuple[Floats, Floats]:
    """The classes' means and variances `(..., K, d)`, from the components' `(..., C, d)` and `weights` `(..., C)`.

    They may be tensors of PyTensor.
    """
    membership = (np.arange(classes[-1] + 1)[:, None] == classes).astype(float)
    shares = weights[..., None, :] * membership
    centre = shares @ mean
    return centre, shares @ (variance + (mean - centre[..., classes, :]) ** 2)


def exponentiate(scores: Floats) -> Floats:
    """Replace `scores` `(G, ...)` by their exponentials relative to the greatest over G, and return that."""
    peak = scores.max(axis=0)
    scores -= peak
    np.exp(np.maximum(scores, _LOG_FLOOR, out=scores), out=scores)
    return peak


def log_class_sums(log_terms: Floats, classes: Ints) -> Floats:
    """The logarithm of `class_sums`, from that of the values, which is overwritten."""
    sums = np.empty((classes[-1] + 1, *log_terms.shape[1:]), log_terms.dtype)
    for k, own in enumerate(class_slices(classes)):
        terms = log_terms[own]
        if len(terms) == 1:
            sums[k] = terms[0]
        else:
            peak = exponentiate(terms)
            sums[k] = peak + np.log(terms.sum(axis=0))
    return sums
