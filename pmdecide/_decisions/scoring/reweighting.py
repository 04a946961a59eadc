"""From the rows' own mix of classes to the stated population."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.uncertain import resized_draws
from pmdecide._math.arrays import Floats


@dataclass(frozen=True, eq=False)
class Reweighting:
    """What the weight of a row of each class is multiplied by.

    Attributes:
        factors: `(K,)`.
        draws: The same under draws of the prevalence, `(K, S)`; S is one if that is certain.
        row_shares: The classes' shares `(K,)` of all the rows; None for a part of them, whose shares vary by chance.
    """

    factors: Floats
    draws: Floats
    row_shares: Floats | None

    @classmethod
    def of(cls, stated: TargetPrevalence, row_shares: Floats) -> Self:
        """Classes beyond those `stated`, which the model never saw, keep their share of the rows."""
        assert stated.shares is not None
        shares = np.column_stack([stated.shares, stated.shares if stated.draws is None else stated.draws])
        n_stated = len(shares)
        factors = np.ones((len(row_shares), shares.shape[1]))
        seen = row_shares[:n_stated]
        factors[:n_stated] = shares * (seen.sum() / np.where(seen > 0, seen, np.inf))[:, None]
        return cls(factors[:, 0], factors[:, 1:], row_shares)

    def for_a_part(self) -> Self:
        return replace(self, row_shares=None)

    def share_draws(self, own_shares: Floats, n_draws: int, kept: np.ndarray | slice = slice(None)) -> Floats:
        """The population's shares `(K, S)`, in the `kept` of so many draws, from those of the rows' `own_shares`."""
        shares = own_shares if self.row_shares is None else self.row_shares[:, None]
        weighted = shares * resized_draws(self.draws, n_draws)[:, kept]
        return weighted / weighted.sum(axis=0)
