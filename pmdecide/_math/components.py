"""Classes whose density is a mixture of several components."""

from dataclasses import dataclass

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.densities import MultivariateT


@dataclass(frozen=True, eq=False)
class ComponentMixture:
    """p(x | class) as the weighted sum of that class's `components`.

    `classes` `(C,)` ascends and names each component's class. Every class has at least one.
    `weights` `(C,)` are positive, and sum to one within each class.
    """

    components: MultivariateT
    classes: Ints
    weights: Floats

    def log_density(self, x: Floats) -> Floats:
        """`(K, n)`."""
        starts = np.flatnonzero(np.diff(self.classes, prepend=-1))
        log_density = np.empty((len(starts), x.shape[1]))
        for rows in slices(x.shape[1], rows_per_block(len(self.classes), 2**19)):
            terms = self.components.log_density(x[:, rows])
            peaks = np.maximum.reduceat(terms, starts)
            terms -= peaks[self.classes]
            np.exp(terms, out=terms)
            terms *= self.weights[:, None]
            log_density[:, rows] = peaks + np.log(np.add.reduceat(terms, starts))
        return log_density
