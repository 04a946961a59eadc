"""The rows that a report lists: the closest calls, and flagged rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.table import WITHIN_MONTE_CARLO_ERROR, decision_table, flags
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.dominance import never_best
from pmdecide._math.risk import risks_of
from pmdecide._report.subject import Subject

_MOST_ROWS, _LEAST_ROWS, _MOST_PROBABILITIES = 2000, 200, 20_000
_MOST_CLASS_COLUMNS, _EXAMPLES = 4, 5


class Flag(NamedTuple):
    text: str
    rows: int
    examples: list[Any]


def _closeness(problem: Problem) -> Floats:
    """The size of each row's margin, leaving out rivals that no change in the probabilities could make best."""
    costs, n = problem.costs, len(problem.chosen)
    # Under a capacity, even such an action may have to take rows.
    spare = (problem.by_action()[0] == 0) | (not problem.limited)
    never = None if costs.by_row else never_best(costs.fixed)[:, None]
    closeness = np.empty(n)
    for rows in slices(n, rows_per_block(costs.fixed.size if costs.by_row else len(costs.fixed))):
        chosen, risks, hopeless = problem.chosen[rows], problem.risks[:, rows], never
        if hopeless is None:  # each row has its own costs: rivals that are no cheaper under any class
            tables = costs.tables(rows)
            hopeless = (tables >= tables[np.arange(len(chosen)), chosen, None]).all(axis=2).T
        rivals = ~(hopeless & spare[:, None]) & (np.arange(len(risks))[:, None] != chosen)
        closeness[rows] = np.abs(risks.min(axis=0, where=rivals, initial=np.inf) - risks_of(risks, chosen))
    return closeness


class Listing:
    """`positions` come closest call first, and `table` has their lines of `Decisions.table`."""

    def __init__(self, subject: Subject) -> None:
        self._subject, problem, n = subject, subject.problem, subject.n
        self._remarks = flags(problem)
        flagged = np.zeros(n, bool)
        for rows in self._remarks.values():
            flagged[rows] = True
        order = np.argsort(_closeness(problem), kind="stable")
        most = int(np.clip(_MOST_PROBABILITIES // len(subject.classes), _LEAST_ROWS, _MOST_ROWS))
        kept = np.zeros(n, bool)  # in that order; flagged rows have a claim on a quarter of the places
        kept[np.flatnonzero(flagged[order])[: most // 4]] = True
        kept[np.flatnonzero(~kept)[: most - kept.sum()]] = True
        self.positions: Ints = order[kept]
        self.table = decision_table(problem, self.positions, self._remarks)
        noisy = self.positions[[text.endswith(WITHIN_MONTE_CARLO_ERROR) for text in self.table["flag"]]]
        self._remarks[WITHIN_MONTE_CARLO_ERROR], flagged[noisy] = noisy, True
        self.n_flagged, self.n_flagged_listed = int(flagged.sum()), int(flagged[self.positions].sum())
        self.every_class = len(subject.classes) <= _MOST_CLASS_COLUMNS
        self.drawn = problem.n_draws > 1

    @cached_property
    def usual_cost(self) -> float:
        """The size of the costs that the listed rows weigh up."""
        sizes = self.table["risk"].abs() + self.table["margin"].abs().replace(np.inf, 0)
        return float(sizes.median()) or 1.0

    @property
    def flags(self) -> list[Flag]:
        """The commonest first."""
        index = self._subject.problem.predictions.index
        found = [Flag(text, len(rows), list(index[rows[:_EXAMPLES]])) for text, rows in self._remarks.items()]
        return sorted((flag for flag in found if flag.rows), key=lambda flag: -flag.rows)

    def rows(self) -> Iterator[dict[str, Any]]:
        subject, problem = self._subject, self._subject.problem
        labels, actions = np.full(subject.n, -1), subject.actions
        if subject.truth is not None:
            labels[subject.truth.rows] = subject.truth.labels
        for row, name, line in zip(
            self.positions, self.table.index, self.table.to_dict("records"), strict=True
        ):
            probabilities = problem.probabilities[:, row]
            yield line | {
                "name": name,
                "colour": actions[problem.chosen[row]].colour,
                "probabilities": probabilities if self.every_class else [probabilities.max()],
                "likeliest": subject.classes[probabilities.argmax()],
                "truth": subject.classes[labels[row]] if labels[row] >= 0 else "",
            }
