"""Predictions made of class probabilities that some other model computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.labels import read_prevalence
from pmdecide._decisions.constants import LEAST_DRAW_BLOCK_ROWS
from pmdecide._decisions.supplied_reading import Probabilities, read_probabilities
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.mixing import reweighted
from pmdecide._messages import listed
from pmdecide._types import ByLabel, Label

# Enough parts of the draws to give a standard error, and each long enough to be nearly independent.
_MOST_REPLICATES = 20

# Numbers in one block of draws to average, which then stays in the cache.
_BLOCK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class SuppliedPredictions:
    """The user's own probabilities, behind the `Predictions` protocol, which describes the other members.

    Attributes:
        draws: The probabilities `(K, n, S)`. S is one for a table of probabilities.
    """

    index: pd.Index
    classes: pd.Index
    shape: tuple[int, int]
    draws: Floats
    trained_prevalence: Floats | None
    progressbar: bool = True

    @classmethod
    def read(
        cls,
        probabilities: Probabilities,
        classes: Sequence[Label] | None,
        trained_prevalence: ByLabel[float] | None,
        class_dim: str | None,
    ) -> Self:
        """Read and check these arguments of `decide`."""
        given = read_probabilities(probabilities, classes, class_dim)
        trained = _read_trained_prevalence(trained_prevalence, given.classes)
        return cls(given.index, given.classes, given.shape, given.draws, trained)

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        """The draws `(K, rows, S)`, each moved to `prevalence` by Bayes' rule. They are always joint."""
        if prevalence is None:
            return self.draws[:, rows]
        if self.trained_prevalence is None:
            raise ValueError(
                "Changing the prevalence needs the one that the probabilities were learned under. Pass "
                "`trained_prevalence={class: share}`."
            )
        ratio = prevalence.reshape(len(self.classes), 1, -1) / self.trained_prevalence[:, None, None]
        return reweighted(self.draws[:, rows], ratio)

    @property
    def calibrating_rows(self) -> float | None:
        return None

    def probabilities(self, prevalence: Floats | None) -> Floats:
        """The mean `(K, n)` of the draws under `prevalence`."""
        n_classes, n_rows, n_draws = self.draws.shape
        means = np.empty((n_classes, n_rows))

        def fill(rows: slice) -> None:
            means[:, rows] = self.probability_draws(rows, prevalence).mean(axis=-1)

        block_size = rows_per_block(n_classes * n_draws, _BLOCK_CELLS, least=LEAST_DRAW_BLOCK_ROWS)
        for_blocks(fill, n_rows, block_size)
        return means

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        """The means `(K, rows, B)` of B consecutive parts of the draws; None for a single draw."""
        n_draws = self.draws.shape[-1]
        if n_draws <= 1:
            return None
        n_replicates = min(_MOST_REPLICATES, n_draws)
        parts = np.array_split(self.probability_draws(rows, prevalence), n_replicates, axis=-1)
        return np.stack([part.mean(axis=-1) for part in parts], axis=-1)

    def flags(self) -> dict[str, Ints]:
        """No remarks, since the rows' features are unknown."""
        return {}


def _read_trained_prevalence(prevalence: ByLabel[float] | None, classes: pd.Index) -> Floats | None:
    """The shares `(K,)`. They must be positive, because Bayes' rule divides by them."""
    if prevalence is None:
        return None
    shares = read_prevalence(prevalence, classes, "trained_prevalence")
    if not shares.all():
        raise ValueError(
            f"trained_prevalence is zero for {listed(classes[shares == 0])}; it must be positive."
        )
    return shares
