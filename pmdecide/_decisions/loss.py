"""`Loss`, the table of costs as users hold it."""

from collections.abc import Iterable
from html import escape
from typing import Literal, Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import as_pandas
from pmdecide._data.levels import positions
from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.loss_table import CostsByAction, LossTable
from pmdecide._math.arrays import Floats
from pmdecide._math.dominance import best_ranges, never_best
from pmdecide._messages import listed
from pmdecide._types import Label

type LossLike = Loss | CostsByAction | pd.DataFrame
"""A loss as users give it: a `Loss`, or anything that `Loss` takes."""

_TITLE = "the cost of each action, by true class"


class Loss:
    """What each action costs when each class is the truth.

    Args:
        costs: `{action: {class: cost}}`, or a DataFrame with actions on one axis and classes on
            the other. A table without an index has the rows' labels in its first column. There may
            be more or fewer actions than classes. Where risks tie, the action listed first wins. A cost is
            a number; or varies by row, as a formula of `column`, a column's name or a Series; or is
            uncertain, as a PyMC distribution or an array of draws.
        actions: Which axis of a DataFrame holds the actions, `"rows"` or `"columns"`. It is needed
            only when both axes have the same labels and neither is named `"action"` or `"class"`.

    Examples:
        >>> pmd.Loss({"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}})
        Loss: the cost of each action, by true class
        class  well ill
        action
        wait      0   9
        treat     1   0
        Best by P(ill): wait from 0 to 0.1, treat from 0.1 to 1
    """

    def __init__(
        self, costs: CostsByAction | pd.DataFrame, *, actions: Literal["rows", "columns"] | None = None
    ) -> None:
        self._costs = LossTable.read(costs, actions)

    @classmethod
    def from_utilities(
        cls, utilities: CostsByAction | pd.DataFrame, *, actions: Literal["rows", "columns"] | None = None
    ) -> Self:
        """Make a loss from what each action gains.

        Args:
            utilities: The gain of each action under each class, in any form that `Loss` takes.
            actions: Which axis of a DataFrame holds the actions, as for `Loss`.

        Returns:
            A loss whose costs, and so whose risks, are minus the utilities.

        Examples:
            >>> gains = {"lend": {"repays": 2, "defaults": -10}, "refuse": {"repays": 0, "defaults": 0}}
            >>> pmd.Loss.from_utilities(gains).table.loc["lend"].to_dict()
            {'repays': -2.0, 'defaults': 10.0}
        """
        loss = cls(utilities, actions=actions)
        return loss._of(-loss._costs)

    @classmethod
    def zero_one(cls, classes: Iterable[Label]) -> Self:
        """Make the loss under which every wrong label costs 1. Minimum risk is then minimum error.

        Args:
            classes: The labels of the classes, which are also the actions.

        Returns:
            A loss of 0 where the action is the true class, and of 1 elsewhere.

        Examples:
            >>> pmd.Loss.zero_one(["cat", "dog"]).table
            class   cat  dog
            action
            cat     0.0  1.0
            dog     1.0  0.0
        """
        classes = as_pandas(classes)
        labels = pd.Index(classes if isinstance(classes, pd.Index) else list(classes), tupleize_cols=False)
        errors = 1 - np.eye(len(labels))
        return cls(pd.DataFrame(errors, index=labels, columns=labels), actions="rows")

    @classmethod
    def reject(cls, classes: Iterable[Label], cost: float) -> Self:
        """Make the 0/1 loss with one more action, `"reject"`, which declines to name a class (Chow, 1970).

        Args:
            classes: The labels of the classes. None of them may be `"reject"`.
            cost: What rejecting a row costs, whatever its class.

        Returns:
            A loss that rejects each row whose likeliest class has a probability below 1 − `cost`.

        Examples:
            >>> loss = pmd.Loss.reject(["cat", "dog"], cost=0.2)
            >>> p = pd.DataFrame({"cat": [0.9, 0.6], "dog": [0.1, 0.4]})
            >>> pmd.decide(p, loss).actions.tolist()
            ['cat', 'reject']
        """
        errors = cls.zero_one(classes).table
        if "reject" in errors.index.tolist():
            raise ValueError(
                "A class is already called 'reject'. Write the loss out, with another name for it."
            )
        actions = pd.Index([*errors.index, "reject"], dtype=object, tupleize_cols=False).infer_objects()
        reject_costs = [cost] * len(errors.columns)
        table = pd.DataFrame([*errors.to_numpy(), reject_costs], index=actions, columns=errors.columns)
        return cls(table, actions="rows")

    @property
    def table(self) -> pd.DataFrame:
        """The costs, with a row per action and a column per true class.

        An uncertain cost shows as its mean, and one that varies by row as NaN.

        Examples:
            >>> pmd.Loss({"wait": {"well": 0, "ill": [6, 12]}, "treat": {"well": "price", "ill": 0}}).table
            class   well  ill
            action
            wait     0.0  9.0
            treat    NaN  0.0
        """
        return by_label(self._costs.numbers.rename_axis(index="action", columns="class"))

    def thresholds(self, of: Label | None = None) -> pd.DataFrame:
        """For two classes, find the range of probability in which each action is best.

        These are the decision thresholds of Pauker and Kassirer (1980).

        Args:
            of: The class whose probability is meant; by default the one listed last.

        Returns:
            A row per action, from the lowest range to the highest, with its ends `low` and `high`. The
                columns' name says whose probability they are. An action that is never best has NaN.

        Examples:
            >>> loss = pmd.Loss({"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}})
            >>> loss.thresholds("ill")
            P(ill)  low  high
            action
            wait    0.0   0.1
            treat   0.1   1.0
        """
        loss = self if of is None else self._oriented_by(pd.Index([of]))
        loss._costs.check_same_for_all_rows("Thresholds")
        table = loss.table
        if len(table.columns) != 2:
            raise ValueError(f"Thresholds need two classes, and this loss has {listed(table.columns)}.")
        positive = 1 if of is None else position_of(of, table.columns, "class")
        negative = 1 - positive
        low, high = best_ranges(table.to_numpy()[:, [negative, positive]])
        ranges = pd.DataFrame({"low": low, "high": high}, index=table.index)
        return ranges.sort_values("low", kind="stable").rename_axis(columns=f"P({table.columns[positive]})")

    def never_best(self) -> list[Label]:
        """Find the actions that at most tie, whatever the class probabilities.

        Returns:
            Their labels, in the order of the table.

        Examples:
            >>> pmd.Loss.reject(["cat", "dog"], cost=0.6).never_best()
            ['reject']
        """
        self._costs.check_same_for_all_rows("Finding the actions that are never best")
        table = self.table
        return table.index[never_best(table.to_numpy())].tolist()

    @classmethod
    def _of(cls, costs: LossTable) -> Self:
        """From costs that are checked already."""
        loss = cls.__new__(cls)
        loss._costs = costs
        return loss

    def _oriented_by(self, classes: pd.Index) -> Self:
        """The same loss, with the classes known to be its columns."""
        return self._of(self._costs.oriented_by(classes))

    def _only_for(self, classes: pd.Index) -> Self:
        """The same loss without the costs under other classes. It keeps all its actions."""
        return self._of(self._costs.oriented_by(classes).only_for(classes))

    def _other_classes(self, classes: pd.Index) -> pd.Index:
        """The classes that it prices beyond these."""
        priced = self._costs.oriented_by(classes).numbers.columns
        return priced[positions(priced, classes) < 0]

    def _surcharged(self, classes: pd.Index, surcharges: Floats) -> Self:
        """Its mean costs under `classes`, which must hold for every row, plus `surcharges` `(A, K)`."""
        table = self._only_for(classes)._costs
        return self._of(table.plus(surcharges[:, positions(table.numbers.columns, classes)]))

    def _fixed_costs(self, classes: pd.Index) -> tuple[pd.Index, Floats]:
        """The actions, and costs `(A, K)` that hold for every row, in the order of `classes`."""
        table = self._costs.oriented_by(classes)
        table.check_same_for_all_rows("This needs one table of costs")
        actions, costs = table.for_rows(classes, index=pd.RangeIndex(0), frame=None)
        return actions, costs.fixed

    def _for_rows(
        self, classes: pd.Index, index: pd.Index, frame: pd.DataFrame | None
    ) -> tuple[pd.Index, Costs]:
        """The actions, and their costs for the rows of `index`. `frame` holds the columns that costs name."""
        return self._costs.oriented_by(classes).for_rows(classes, index, frame)

    def _as_text(self) -> pd.DataFrame:
        """The table as text, with a description of each cost that is more than a number."""
        numbers = self.table if self._costs.oriented else self._costs.numbers
        shown = numbers.map("{:g}".format)
        for cell, cost in self._costs.varying.items():
            shown.iloc[cell] = str(cost)
        return shown

    def _remarks(self) -> list[str]:
        """The lines under the printed table: where each action is best, and which never are."""
        if not self._costs.oriented or self._costs.varies_by_row:
            return []
        remarks = []
        if len(self._costs.numbers.columns) == 2:
            ranges = self.thresholds().dropna()
            parts = [f"{action} from {low:.3g} to {high:.3g}" for action, low, high in ranges.itertuples()]
            remarks.append(f"Best by {ranges.columns.name}: {', '.join(parts)}")
        dominated = self.never_best()
        if dominated:
            remarks.append(f"Never best: {listed(dominated)}")
        return remarks

    def __repr__(self) -> str:
        return "\n".join([f"Loss: {_TITLE}", self._as_text().to_string(), *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        body = f"<p><b>Loss</b>: {_TITLE}</p>{self._as_text().to_html()}{remarks}"
        # These CSS classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def as_loss(loss: LossLike | None, classes: pd.Index) -> Loss:
    """The user's loss as a `Loss`. None means minimum error among `classes`."""
    if loss is None:
        return Loss.zero_one(classes)
    return loss if isinstance(loss, Loss) else Loss(loss)
