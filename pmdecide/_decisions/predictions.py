"""What decisions need to know of a model, for one batch of rows."""

from typing import Protocol

import pandas as pd

from pmdecide._math.arrays import Floats, Ints, Positions


class Predictions(Protocol):
    """A model's view of n rows and K classes, with S draws of its parameters.

    A `prevalence` of None means the one that the model was trained with.
    """

    @property
    def index(self) -> pd.Index: ...

    @property
    def classes(self) -> pd.Index: ...

    @property
    def shape(self) -> tuple[int, int]:
        """Chains and draws in each; S is their product, and one for known parameters."""

    @property
    def trained_prevalence(self) -> Floats | None:
        """`(K,)`, where it is known."""

    @property
    def progressbar(self) -> bool: ...

    def probabilities(self, prevalence: Floats | None) -> Floats:
        """P(class | x), `(K, n)`, under `prevalence` `(K,)`."""

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        """`(K, rows, S)`, perhaps in single precision, under `prevalence` `(K,)` or `(K, S)`.

        Unless `joint`, draws need only be right row by row: do not sum them over rows.
        """

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        """`probabilities` from B independent parts of the draws, `(K, rows, B)`; None if they are exact."""

    def flags(self) -> dict[str, Ints]:
        """Each thing that there is to say about rows, with the positions of those rows."""
