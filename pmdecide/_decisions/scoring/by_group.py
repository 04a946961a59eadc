"""One rule's cost and rates in each of some groups of rows, and how each group differs from the others."""

from functools import cached_property

import numpy as np
import pandas as pd

from pmdecide._data.frames import named_or_given
from pmdecide._data.levels import distinct, is_declared, levels_of, recode
from pmdecide._decisions.scoring.policies import THIS_RULE, interval_around
from pmdecide._decisions.scoring.rates import Rates
from pmdecide._decisions.scoring.scorecard import Scorecard
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.intervals import Interval, less_the_others
from pmdecide._types import Column, Label

MISSING_GROUP = "(missing)"

# The tables' own columns and levels, which the groups' level must not share a name with.
_FIGURES = ("cost", "difference", "rate", "predictive_value")
_TAKEN_NAMES = {
    "action",
    "class",
    "rows",
    *(name + end for name in _FIGURES for end in ("", "_low", "_high")),
}

_MOST_GROUPS = 100
_MOST_RATE_COLUMNS = 24  # more would not fit beside the costs; `rates` has them all


class ByGroup:
    """The first policy of a scorecard, in each of G groups.

    Attributes:
        names: Of the groups that have rows.
    """

    def __init__(self, scorecard: Scorecard, by: Column) -> None:
        problem = scorecard.problem
        column = named_or_given(by, problem.frame, problem.predictions.index, "`by`")
        names, codes = _read_groups(column)
        codes = codes[scorecard.cases.rows]
        present = np.flatnonzero(np.bincount(codes))
        title = f"{column.name} group" if column.name in _TAKEN_NAMES else column.name or "group"
        self.names = pd.Index([names[code] for code in present], name=title, tupleize_cols=False)
        members = [np.flatnonzero(codes == code) for code in present]
        self._scorecard = scorecard
        self._n_rows = [len(rows) for rows in members]
        self._shares = np.bincount(codes, scorecard.estimator.masses().sum(axis=0))[present]
        if not self._shares.all():
            raise ValueError(
                "Some group in `by` has only classes of which the stated population has none. Pass `reweight=False`."
            )
        self._is_one_subject = np.array([scorecard.cases.take(rows).are_one_group for rows in members])
        self._estimators = [scorecard.estimator.take(rows, len(members)) for rows in members]

    @cached_property
    def costs(self) -> pd.DataFrame:
        """The table that `Evaluation.by_group` describes."""
        lines = []
        for estimator in self._estimators:
            tally = estimator.policy_costs()
            cost = tally.costs[THIS_RULE]
            lines.append([cost, *interval_around(tally.expected_draws[THIS_RULE], cost)])
        cost = Interval(*np.transpose(lines))
        columns = {"rows": self._n_rows, **_columns("cost", cost)}
        columns |= _columns("difference", less_the_others(cost, self._shares))
        table = self._without_unfounded_intervals(pd.DataFrame(columns, self.names))
        cells = cell_index(self._scorecard)
        if len(cells) > _MOST_RATE_COLUMNS:
            return table
        rates = self._rates.rate.estimate.reshape(len(table), -1)
        names = [f"{action} if {label}" for action, label in cells]
        return pd.concat([table, pd.DataFrame(rates, self.names, names)], axis=1)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """The table that `Evaluation.rates_by_group` describes."""
        class_shares = np.array([estimator.table().sum(axis=0) for estimator in self._estimators])
        sizes = (class_shares * self._shares[:, None])[:, None]
        columns = _columns("rate", self._rates.rate)
        columns |= _columns("difference", less_the_others(self._rates.rate, sizes))
        columns |= _columns("predictive_value", self._rates.predictive_value)
        return self._without_unfounded_intervals(
            pd.DataFrame(columns, cell_index(self._scorecard, self.names))
        )

    def _without_unfounded_intervals(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows that share one value of `groups` give no interval. The `table` has equally many lines for each group."""
        lines = self._is_one_subject.repeat(len(table) // len(self.names))
        table.loc[lines, table.columns.str.endswith(("_low", "_high"))] = np.nan
        return table

    @cached_property
    def _rates(self) -> Rates:
        """Each `(G, A, K)`."""
        by_group = np.array([estimator.rates() for estimator in self._estimators])
        return Rates(*(Interval(*ends) for ends in np.moveaxis(by_group, 0, 2)))


def rates_table(scorecard: Scorecard) -> pd.DataFrame:
    """The table that `Evaluation.rates` describes."""
    rates = scorecard.estimator.rates()
    columns = _columns("rate", rates.rate) | _columns("predictive_value", rates.predictive_value)
    return pd.DataFrame(columns, cell_index(scorecard))


def cell_index(scorecard: Scorecard, *outer: pd.Index) -> pd.MultiIndex:
    """Every action with every class, within any `outer` labels."""
    levels = [*outer, scorecard.problem.actions.rename("action"), scorecard.cases.classes.rename("class")]
    levels = [pd.Index(level.tolist(), name=level.name, tupleize_cols=False) for level in levels]
    codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def _columns(name: str, interval: Interval) -> dict[str, Floats]:
    estimate, low, high = (values.ravel() for values in interval)
    return {name: estimate, f"{name}_low": low, f"{name}_high": high}


def _read_groups(column: pd.Series) -> tuple[list[Label], Ints]:
    """The groups' names, and each row's position `(n,)` among them. Rows without one form the last."""
    codes, values = distinct(column)
    n_groups = len(np.unique(codes))
    if n_groups > _MOST_GROUPS:
        raise ValueError(
            f"`by` has {n_groups:,} different values; the limit is {_MOST_GROUPS}. Put numbers in bands, as in "
            "`pd.cut(rows['age'], [0, 25, 50, 120])`."
        )
    names = levels_of(values, is_declared(column), "`by`")
    for_blanks = MISSING_GROUP
    while for_blanks in names:
        for_blanks = f"({for_blanks})"
    return [*names, for_blanks], recode(codes, values, names) % (len(names) + 1)
