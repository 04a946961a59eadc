"""The classes, prevalences and losses that the theory's methods are given, as arrays and positions."""

import pandas as pd

from pmdecide._data.labels import read_prevalence
from pmdecide._data.levels import positions
from pmdecide._decisions.loss import LossLike, as_loss
from pmdecide._math.arrays import Floats
from pmdecide._messages import listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._types import ByLabel, Label


def class_position(fitted: FittedModel, label: Label) -> int:
    (position,) = positions([label], fitted.classes)
    if position < 0:
        raise ValueError(f"There is no class {quoted(label)}; the classes are {listed(fitted.classes)}.")
    return int(position)


def stated_shares(fitted: FittedModel, prevalence: ByLabel[float] | None) -> Floats | None:
    """The prevalence `(K,)` that replaces the model's own, if one is stated."""
    return None if prevalence is None else read_prevalence(prevalence, fitted.classes)


def actions_and_costs(fitted: FittedModel, loss: LossLike | None) -> tuple[pd.Index, Floats]:
    """The actions, and their costs `(A, K)`. No loss means minimum error."""
    return as_loss(loss, fitted.classes)._fixed_costs(fitted.classes)
