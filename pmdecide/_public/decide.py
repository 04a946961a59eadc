"""`decide`, for the probabilities of any model."""

from collections.abc import Sequence

import pandas as pd

from pmdecide._data.features import PANDAS_COPIES_ON_WRITE
from pmdecide._data.frames import as_frame, reindexed
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import AtMost
from pmdecide._decisions.reference_rows import ReferenceRows, held_out_rows, own_rows, within_limits
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._decisions.supplied_reading import Probabilities
from pmdecide._public.decisions import Decisions
from pmdecide._public.watching import notes_on_the_mix
from pmdecide._types import ByLabel, Column, Label, StatedPrevalence, Table


def decide(
    probabilities: Probabilities,
    loss: LossLike | None = None,
    *,
    classes: Sequence[Label] | None = None,
    class_dim: str | None = None,
    prevalence: StatedPrevalence | None = None,
    prevalence_counts: ByLabel[float] | None = None,
    trained_prevalence: ByLabel[float] | None = None,
    capacity: ByLabel[int] | None = None,
    at_most: AtMost | None = None,
    held_out: tuple[Probabilities, Column] | tuple[Probabilities, Column, Table] | None = None,
    data: Table | None = None,
) -> Decisions:
    """Make minimum-risk decisions from the class probabilities of any model.

    Args:
        probabilities: A DataArray of draws with dimensions chain, draw, rows and classes, whatever the
            last two are called; or a DataFrame with a column per class; or such an array, with `classes`.
        loss: The costs: a `Loss`, or anything that `Loss` takes. None means minimum error.
        classes: For probabilities of one class of two, `(other, positive)`. Also the labels of a
            class dimension that has none.
        class_dim: The dimension of the classes, where the values sum to one over both.
        prevalence: The class probabilities in the population to be decided on, as in `Fit.decide`.
        prevalence_counts: In place of `prevalence`, how many of each class a sample of it held.
        trained_prevalence: The class probabilities in the model's training data; needed to change
            the prevalence.
        capacity: The most rows that an action may take, as in `{"refer": 20}`.
        at_most: Limits on P(action | class), as in `Fit.decide`. Without `held_out`, they are only as good
            as the probabilities.
        held_out: The rows that set those limits, which the model has not seen: its probabilities for them,
            their true classes and, if costs name columns, their table.
        data: The rows' table, for any columns that the loss or `evaluate` names.

    Returns:
        The decisions, with the index of the probabilities' rows.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> pmd.decide(p, loss).actions.tolist()
        ['wait', 'treat', 'treat']

        Where illness is far rarer than it was in training, the same evidence is not enough.

        >>> trained = {"well": 0.5, "ill": 0.5}
        >>> rare = {"well": 0.95, "ill": 0.05}
        >>> pmd.decide(p, loss, prevalence=rare, trained_prevalence=trained).actions.tolist()
        ['wait', 'wait', 'treat']
    """
    predictions = SuppliedPredictions.read(probabilities, classes, trained_prevalence, class_dim)
    frame = _table_of(data, predictions.index, "`data`")
    problem = Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity, frame)

    def reference_rows() -> ReferenceRows:
        if held_out is None:
            return own_rows(problem)
        if not isinstance(held_out, tuple | list) or len(held_out) not in (2, 3):
            raise TypeError(
                "`held_out` must be `(probabilities, truth)`, with the rows' table third if it is needed."
            )
        given, truth, table = (*held_out, None)[:3]
        unseen = SuppliedPredictions.read(given, classes, trained_prevalence, class_dim)
        return held_out_rows(unseen, truth, _table_of(table, unseen.index, "`held_out`"), predictions.classes)

    if held_out is not None and at_most is None:
        raise ValueError(
            "`held_out` serves only to set the limits of `at_most`. Give those, or leave it out."
        )
    problem = within_limits(problem, at_most, reference_rows)
    return Decisions(problem, notes_on_the_mix(problem))


def _table_of(data: Table | None, index: pd.Index, what: str) -> pd.DataFrame | None:
    """A DataFrame is matched by its index; but rows that are only numbered, as an array's are, go by position."""
    if data is None:
        return None
    frame = as_frame(data).copy(deep=not PANDAS_COPIES_ON_WRITE)
    is_by_position = not isinstance(data, pd.DataFrame) or index.equals(pd.RangeIndex(len(frame)))
    if not is_by_position:
        return frame if frame.index.equals(index) else reindexed(frame, index, what)
    if len(frame) != len(index):
        raise ValueError(
            f"There are {len(index):,} rows of probabilities but {len(frame):,} in {what}. Give one each."
        )
    return frame.set_axis(index)
