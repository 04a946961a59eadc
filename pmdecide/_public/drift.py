"""`Drift`: whether a batch has changed since training, and where."""

from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.measuring.value import share_that_hangs_on
from pmdecide._decisions.problem import Problem
from pmdecide._diagnostics.drift import LEAST_ROWS, BatchTest, examined_rows
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.display import Displayed, Sections
from pmdecide._types import Label

_MOST_COLUMNS_WEIGHED = 10  # the actions that hang on further ones are not worth the wait
_MOST_COLUMNS_IN_A_NOTE = 3


class Drift(Displayed):
    """Whether a batch could be any mix of the training classes. Made by `Fit.drift`.

    Examples:
        >>> birds = pmd.datasets.penguins()
        >>> pmd.fit(birds, "species", pmd.Gaussian("shared")).drift(birds.assign(island="Dream"))
        Drift: 1 column has changed in these 344 rows
        ...
    """

    def __init__(self, predictions: ModelPredictions, loss: LossLike | None) -> None:
        test = batch_test(predictions)
        if predictions.fitted.profile is None:
            raise ValueError(
                "This fit comes from a file of an earlier release, which holds too little to test for drift. Fit "
                "again, or open a file that was saved with `training_rows=True`."
            )
        if test is None:
            raise ValueError(
                f"A test for drift needs {LEAST_ROWS} rows or more. For single rows, use `novelty`."
            )
        self._test = test
        self._predictions = predictions
        self._problem = Problem.solve(predictions, loss, frame=predictions.rows.frame)

    def __bool__(self) -> NoReturn:
        raise TypeError("`if fit.drift(rows)` could be read either way. Test its `.ok`, or its `.changed`.")

    @property
    def ok(self) -> bool:
        """Whether nothing has changed, other than perhaps the mix of classes.

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> fit = pmd.fit(birds, "species", pmd.Gaussian("shared"))
            >>> fit.drift(birds[birds["species"] == "Gentoo"]).ok
            True
        """
        return not self._test.changed

    @property
    def changed(self) -> list[Label]:
        """The columns that have changed, the worst first.

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> fit = pmd.fit(birds, "species", pmd.Gaussian("shared"))
            >>> fit.drift(birds.assign(body_mass_g=birds["body_mass_g"] / 1000)).changed
            ['body_mass_g']
        """
        features = self._predictions.fitted.schema.features
        return [features[position] for position in self._test.changed]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each column, the worst first.

        | Column | Meaning |
        |---|---|
        | `changed` | Whether it has moved, clearly and by more than a trifle |
        | `size` | Its greatest move, in standard deviations; at most 2 |
        | `how` | That move in words, if it has changed |
        | `actions` | If it has changed, how many rows should get another action were its true values known |

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> fit = pmd.fit(birds, "species", pmd.Gaussian("shared"))
            >>> fit.drift(birds.assign(bill_length_mm=np.nan)).table["how"].iloc[0]
            'is blank in 100% of rows, where 1% is expected'
        """
        return by_label(self._table)

    @cached_property
    def _table(self) -> pd.DataFrame:
        columns = self._predictions.fitted.schema.columns
        changed = self._test.changed
        others = [
            j
            for j, name in enumerate(columns)
            if j not in changed and name not in self._predictions.unmeasured
        ]
        moves = [self._test.move(j) for j in changed]
        moves += sorted((self._test.move(j) for j in others), key=lambda move: -move.size)
        actions = np.full(len(moves), np.nan)
        for rank, move in enumerate(moves[: min(len(changed), _MOST_COLUMNS_WEIGHED)]):
            share = share_that_hangs_on(self._problem, self._predictions, move.column)
            actions[rank] = np.round(share * self._problem.n_rows)
        table = {
            "changed": [move.changed for move in moves],
            "size": [move.size for move in moves],
            "how": [move.words if move.changed else "" for move in moves],
            "actions": actions,
        }
        return pd.DataFrame(
            table, pd.Index([move.column for move in moves], name="column", tupleize_cols=False)
        )

    def _display(self) -> tuple[str, Sections]:
        rows = f"these {len(self._predictions.rows):,} rows"
        if self.ok:
            return f"No drift: {rows} could be a mix of the training classes", []
        lines = []
        for name, line in self._table[self._table["changed"]].iterrows():
            hanging = (
                ""
                if np.isnan(line["actions"])
                else f" About {counted(line['actions'], 'action hangs', 'actions hang')} on it."
            )
            lines.append(f"{quoted(name)} {line['how']}.{hanging}")
        n_changed = counted(len(lines), "column has", "columns have")
        return f"Drift: {n_changed} changed in {rows}", [
            ("Worst first", lines),
            ("What to do", [_remedy(self.changed)]),
        ]


def batch_test(predictions: ModelPredictions) -> BatchTest | None:
    """None if the rows are too few, or if the fit knows nothing of its training rows."""
    rows = predictions.rows
    if len(rows) < LEAST_ROWS or predictions.fitted.profile is None:
        return None
    block = rows.block(examined_rows(rows))
    return BatchTest(predictions.fitted.profile, predictions.fitted.schema, block, predictions.unmeasured)


def drift_notice(test: BatchTest, is_frozen: bool) -> str:
    """For a batch that has changed. A report leaves out the sentences that hold code."""
    moves = [test.move(feature) for feature in test.changed]
    findings = [f"{quoted(move.column)} {move.words}" for move in moves[:_MOST_COLUMNS_IN_A_NOTE]]
    if len(moves) > len(findings):
        findings.append(f"and {listed([move.column for move in moves[len(findings) :]])} moved too")
    return (
        "These rows have changed since training, in a way that no other mix of classes explains: "
        f"{'; '.join(findings)}. {_remedy([move.column for move in moves], is_frozen)}"
    )


def _remedy(columns: list[Label], is_frozen: bool = False) -> str:
    without = "freeze decisions that do without it" if is_frozen else "decide without it"
    return f"Mend the data, fit again if the change is real, or {without} by `unmeasured={columns[:10]!r}`."
