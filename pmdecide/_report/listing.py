"""The rows that a report lists: the closest calls, and flagged rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmdecide._decisions.costs import Costs
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.table import WITHIN_MONTE_CARLO_ERROR, decision_table, displacements
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.dominance import never_best
from pmdecide._math.risk import risks_of
from pmdecide._report.subject import Subject
from pmdecide._types import Label

# Listed rows keep the file to about 2 MB. Each needs draws of every class, so many classes mean fewer rows.
_MOST_ROWS = 2000
_LEAST_ROWS = 200
_MOST_PROBABILITIES = 20_000

# Flagged rows have first claim on this share of the places, however clear their actions are.
_SHARE_FOR_FLAGGED = 0.25

# The width of the page allows a column each for this many classes.
_MOST_CLASS_COLUMNS = 4

# About a line of labels.
_EXAMPLES_PER_FLAG = 5

# The summary counts an action as unsettled once one draw in five would choose another.
_LEAST_SETTLED_AGREEMENT = 0.8


class Flag(NamedTuple):
    """A reason to look at rows again, how many rows have it, and the labels of the first few."""

    text: str
    n_rows: int
    examples: list[Label]


class Listing:
    """The facts for the section "Case by case".

    Attributes:
        positions: Of the listed rows, the closest call first.
        table: Their lines of `Decisions.table`.
        n_flagged: How many rows have a flag.
        n_flagged_listed: How many of those are listed.
        shows_every_class: Whether each class has a column of probabilities, or only the likeliest.
        has_draws: Whether there are intervals and agreement to show.
    """

    def __init__(self, subject: Subject) -> None:
        problem = subject.problem
        self._subject = subject
        self._rows_by_flag = problem.predictions.flags()
        is_flagged = np.zeros(subject.n_rows, bool)
        for rows in self._rows_by_flag.values():
            is_flagged[rows] = True

        self.positions = _listed_rows(problem, is_flagged)
        self.table = decision_table(problem, self.positions, self._rows_by_flag)

        # This flag comes with the table, so only listed rows can have it.
        is_within_error = [text.endswith(WITHIN_MONTE_CARLO_ERROR) for text in self.table["flag"]]
        within_error = self.positions[is_within_error]
        self._rows_by_flag[WITHIN_MONTE_CARLO_ERROR] = within_error
        is_flagged[within_error] = True

        self.n_flagged = int(is_flagged.sum())
        self.n_flagged_listed = int(is_flagged[self.positions].sum())
        self.shows_every_class = len(subject.classes) <= _MOST_CLASS_COLUMNS
        self.has_draws = problem.n_draws > 1

    @cached_property
    def usual_cost(self) -> float:
        """The size of the costs that the listed rows weigh up. It is never zero."""
        margins = self.table["margin"].abs().replace(np.inf, 0)
        sizes = self.table["risk"].abs() + margins
        return float(sizes.median()) or 1.0

    @property
    def n_unsettled(self) -> int:
        """How many listed rows have an action that many draws disagree with."""
        return int((self.table["agreement"] < _LEAST_SETTLED_AGREEMENT).sum())

    @property
    def displaced(self) -> dict[str, int]:
        """How many rows did not get the action of least risk, by the reason."""
        return {text: len(rows) for text, rows in displacements(self._subject.problem).items()}

    @property
    def flags(self) -> list[Flag]:
        """The flags that some row has, the commonest first."""
        index = self._subject.problem.predictions.index
        raised = [
            Flag(text, len(rows), list(index[rows[:_EXAMPLES_PER_FLAG]]))
            for text, rows in self._rows_by_flag.items()
            if len(rows)
        ]
        return sorted(raised, key=lambda flag: -flag.n_rows)

    def rows(self) -> Iterator[dict[str, object]]:
        """Each listed row's line of `table`, with the other things that the page shows of it."""
        subject = self._subject
        problem = subject.problem
        lines = self.table.to_dict("records")
        for row, name, line in zip(self.positions, self.table.index, lines, strict=True):
            probabilities = problem.probabilities[:, row]
            true_class = subject.cases.labels[row]
            yield line | {
                "name": name,
                "colour": subject.actions[problem.chosen[row]].colour,
                "probabilities": probabilities if self.shows_every_class else [probabilities.max()],
                "likeliest": subject.classes[probabilities.argmax()],
                "truth": subject.cases.classes[true_class] if true_class >= 0 else "",
            }


def _listed_rows(problem: Problem, is_flagged: Bools) -> Ints:
    """The positions of the rows to list, the closest call first."""
    n_classes = len(problem.predictions.classes)
    n_places = int(np.clip(_MOST_PROBABILITIES // n_classes, _LEAST_ROWS, _MOST_ROWS))
    closest_first = np.argsort(_margins_to_real_rivals(problem), kind="stable")

    is_listed = np.zeros(problem.n_rows, bool)  # by rank in `closest_first`
    flagged_ranks = np.flatnonzero(is_flagged[closest_first])
    is_listed[flagged_ranks[: int(_SHARE_FOR_FLAGGED * n_places)]] = True
    other_ranks = np.flatnonzero(~is_listed)
    is_listed[other_ranks[: n_places - is_listed.sum()]] = True
    return closest_first[is_listed]


def _margins_to_real_rivals(problem: Problem) -> Floats:
    """How near each row is to another action, `(n,)`, leaving out rivals that no probabilities could make best."""
    costs = problem.charged_costs
    actions = np.arange(len(problem.actions))[:, None]
    # Under a capacity, even an action that is never best may have to take rows. It is then a real rival.
    counts, _ = problem.by_action()
    may_be_ignored = (counts == 0)[:, None] if problem.has_capacity else True
    is_never_best = None if costs.by_row else never_best(costs.fixed)[:, None]

    margins = np.empty(problem.n_rows)
    cells_per_row = costs.fixed.size if costs.by_row else len(actions)
    for rows in slices(problem.n_rows, rows_per_block(cells_per_row)):
        chosen = problem.chosen[rows]
        risks = problem.charged_risks[:, rows] + problem.prices[:, None]
        is_hopeless = _is_never_cheaper(costs, rows, chosen) if is_never_best is None else is_never_best
        is_rival = (actions != chosen) & ~(is_hopeless & may_be_ignored)
        best_rival_risks = risks.min(axis=0, where=is_rival, initial=np.inf)
        margins[rows] = np.abs(best_rival_risks - risks_of(risks, chosen))
    return margins


def _is_never_cheaper(costs: Costs, rows: slice, chosen: Ints) -> Bools:
    """Whether each action costs each row at least as much as its `chosen` one under every class, `(A, rows)`."""
    tables = costs.tables(rows)
    chosen_costs = tables[np.arange(len(chosen)), chosen, None]
    return np.all(tables >= chosen_costs, axis=2).T
