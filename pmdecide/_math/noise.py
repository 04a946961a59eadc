"""The standard random numbers behind parameter draws, laid out so that models can share them.

Models that were fitted to the same rows err in the same direction. An average of their draws shows
that only if draw s of each comes from the same random numbers: independent draws would cancel, and
the average would look surer than any of its members. This is the method of common random numbers.
Each model's own draws are still exact and independent.
"""

import numpy as np

from pmdecide._math.arrays import Floats


class Noise:
    """Two instances from one seed give the same numbers for the features that two models have in common.

    Each kind of number has a stream of its own, and is drawn feature by feature, so a model with
    further features or another covariance type does not shift the rest.
    """

    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._means, self._correlations, self._ranks = self.rng.spawn(3)

    def for_means(self, n_draws: int, n_components: int, n_features: int) -> Floats:
        """Standard normals, `(S, C, d)`."""
        return self._means.standard_normal((n_features, n_components, n_draws)).T

    def below_diagonal(self, n_draws: int, n_groups: int, n_features: int) -> Floats:
        """Matrices `(S, G, d, d)` with standard normals below the diagonal, and zeros elsewhere."""
        matrices = np.zeros((n_draws, n_groups, n_features, n_features))
        for row in range(1, n_features):
            matrices[:, :, row, :row] = self._correlations.standard_normal((n_draws, n_groups, row))
        return matrices

    def chi_squares(self, n_draws: int, dof: Floats) -> Floats:
        """χ² draws `(S, G, d)` with `dof` `(G, d)`."""
        draws = self.rng.chisquare(dof.T[..., None], (*dof.T.shape, n_draws))
        return self.in_common_order(draws).T

    def in_common_order(self, draws: Floats) -> Floats:
        """Independent `draws` `(..., S)` of any distribution, shuffled so that their ranks are shared."""
        return self._ranks.permuted(np.sort(draws, axis=-1), axis=-1)
