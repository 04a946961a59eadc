"""What decisions need to know of a model, for one batch of rows."""

from typing import Protocol

import pandas as pd

from pmdecide._math.arrays import Floats, Ints, Positions


class Predictions(Protocol):
    """A model's view of n rows and K classes, with S draws of its parameters.

    A `prevalence` of None means the one that the model was trained with.
    """

    @property
    def index(self) -> pd.Index:
        """The labels of the n rows."""

    @property
    def classes(self) -> pd.Index:
        """The labels of the K classes."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each. S is their product, and one for known parameters."""

    @property
    def trained_prevalence(self) -> Floats | None:
        """The prevalence `(K,)` that the model was trained with; None if it is unknown."""

    @property
    def progressbar(self) -> bool:
        """Whether long work on these rows may show a progress bar."""

    @property
    def calibrating_rows(self) -> float | None:
        """The independent rows that a calibrated model's probabilities rest on; None for any other."""

    def probabilities(self, prevalence: Floats | None) -> Floats:
        """P(class | x), `(K, n)`, under `prevalence` `(K,)`."""

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        """P(class | x, parameters), `(K, rows, S)`, under `prevalence` `(K,)` or `(K, S)`.

        The draws may be in single precision. Unless `joint`, they need only be right row by row, and
        must not be summed over rows.
        """

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        """`probabilities` from B independent parts of the draws, `(K, rows, B)`; None if they are exact."""

    def flags(self) -> dict[str, Ints]:
        """Each remark that there is to make about rows, with the positions of those rows."""


def count_draws(predictions: Predictions) -> int:
    """S, the number of draws in all chains together."""
    n_chains, draws_per_chain = predictions.shape
    return n_chains * draws_per_chain
