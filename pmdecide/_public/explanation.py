"""Why one row got its action."""

import numpy as np
import pandas as pd

from pmdecide._decisions.explaining import feature_steps
from pmdecide._decisions.labelling import as_rows, by_label
from pmdecide._decisions.odds import odds_factors, weights_of_evidence
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.table import displacements
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, quoted
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.display import Displayed, Section, Sections
from pmdecide._theory.scope import prevalence_source
from pmdecide._types import Label

# The printed tables have a column for each of the likeliest classes. More would not fit across a screen.
_MOST_CLASSES_PRINTED = 5

# An error shows this many labels of the index, which is enough to see their type.
_LABELS_IN_ERROR = 3


class Explanation(Displayed):
    """From the prevalence, through each feature, to the costs. Made by `Decisions.explain`.

    Examples:
        >>> model = pmd.known(means={"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> model.decide(pd.DataFrame({"x": [2.0]}, index=["Ann"])).explain("Ann")
        Why row 'Ann' gets 'ill'
        From the prevalence, as given, each feature moves the odds of ill and well
        ...
    """

    def __init__(self, problem: Problem, label: Label) -> None:
        predictions = problem.predictions
        self._problem = problem
        self._classes = predictions.classes
        self._label = label
        self._row = _position_of_row(label, predictions.index)

        final = problem.probabilities[:, [self._row]]
        if isinstance(predictions, ModelPredictions):
            steps = feature_steps(problem, predictions, self._row)
        else:
            steps = ["all features"], [""], final
        self._step_names, self._step_values, self._step_probabilities = steps
        self._likeliest_first = np.argsort(-final[:, 0], kind="stable")
        self._likeliest_pair = self._likeliest_first[:2]

    @property
    def action(self) -> Label:
        """The action taken.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).explain(1).action
            'treat'
        """
        return self._problem.actions[self._problem.chosen[self._row]]

    @property
    def probabilities(self) -> pd.DataFrame:
        """The prevalence (NaN if unknown), then the class probabilities after each further feature.

        Examples:
            >>> model = pmd.known(means={"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(pd.DataFrame({"x": [2.0]})).explain(0).probabilities.round(2)
                        well   ill
            step
            prevalence  0.50  0.50
            x           0.12  0.88
        """
        prevalence = self._problem.shares
        if prevalence is None:
            prevalence = np.full(len(self._classes), np.nan)
        values = np.vstack([prevalence, self._step_probabilities.T])
        index = pd.Index(["prevalence", *self._step_names], name="step", tupleize_cols=False)
        return by_label(pd.DataFrame(values, index=index, columns=self._classes))

    @property
    def evidence(self) -> pd.DataFrame:
        """Each feature's `value`, and what it adds to the features before it.

        It multiplies the odds between the row's two likeliest classes by `factor`, for the one that it
        `favours`.

        Examples:
            >>> model = pmd.known(means={"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(pd.DataFrame({"x": [2.0]})).explain(0).evidence.round(2)
                    value favours  factor
            feature
            x         2.0     ill    7.39
        """
        first, second = self._likeliest_pair
        weights = weights_of_evidence(self.probabilities.to_numpy(), self._likeliest_pair)
        favoured = self._classes.astype(object).take(np.where(weights < 0, second, first))
        moves_the_odds = (weights < 0) | (weights > 0)  # a weight is NaN if the prevalence is unknown
        columns = {
            "value": np.array(self._step_values, object),
            "favours": favoured.where(moves_the_odds, ""),
            "factor": odds_factors(weights),
        }
        features = pd.Index(self._step_names, name="feature", tupleize_cols=False)
        return by_label(pd.DataFrame(columns, index=features))

    @property
    def costs(self) -> pd.DataFrame:
        """This row's costs, by action and class.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": pd.Series([9, 30])}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).explain(1).costs.loc["wait"].to_dict()
            {'well': 0.0, 'ill': 30.0}
        """
        (table,) = self._problem.costs.tables(slice(self._row, self._row + 1))
        actions = self._problem.actions.rename("action")
        return by_label(pd.DataFrame(table, index=actions, columns=self._classes.rename("class")))

    @property
    def risks(self) -> pd.Series:
        """Each action's risk: its costs, weighted by the last of `probabilities`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).explain(1).risks.round(2).to_dict()
            {'wait': 3.6, 'treat': 0.6}
        """
        actions = self._problem.actions.rename("action")
        return pd.Series(self._problem.risks[:, self._row], index=as_rows(actions), name="risk", copy=True)

    def _display(self) -> tuple[str, Sections]:
        printed_classes = np.sort(self._likeliest_first[:_MOST_CLASSES_PRINTED])
        sections = [self._steps_section(printed_classes), self._costs_section(printed_classes)]
        problem = self._problem
        for heading, found in (
            ("Constraints", displacements(problem)),
            ("Flags", problem.predictions.flags()),
        ):
            remarks = [text for text, rows in found.items() if self._row in rows]
            if remarks:
                sections.append((heading, remarks))
        return f"Why row {quoted(self._label)} gets {quoted(self.action)}", sections

    def _steps_section(self, printed_classes: Ints) -> Section:
        """`evidence` in words, beside the `probabilities` of some classes."""
        words = [["", ""]]  # the prevalence has no value, and moves no odds
        for value, favours, factor in self.evidence.itertuples(index=False):
            printed_value = f"{value:.4g}" if isinstance(value, float) else value
            printed_odds = f"×{factor:.3g} for {favours}" if favours != "" else ""
            words.append([printed_value, printed_odds])

        probabilities = self.probabilities.iloc[:, printed_classes].rename(columns="P({})".format)
        cells = np.hstack([np.array(words, object), probabilities])
        table = pd.DataFrame(cells, index=probabilities.index, columns=["value", "odds", *probabilities])
        if self._problem.shares is None:
            table = table.iloc[1:]  # the prevalence is unknown

        first, second = self._classes[self._likeliest_pair]
        source = prevalence_source(self._problem)
        heading = f"From the prevalence, as {source}, each feature moves the odds of {first} and {second}"
        return heading, table.infer_objects()

    def _costs_section(self, printed_classes: Ints) -> Section:
        """The `costs` under some classes, beside the `risks`, with the best action first."""
        costs = self.costs.iloc[:, printed_classes].rename(columns="if {}".format).rename_axis(columns=None)
        table = costs.assign(risk=self.risks).sort_values("risk", kind="stable")
        paid = "" if self._problem.paid is None else f", plus {self._problem.paid[self._row]:.4g} for tests"
        return f"Each action's risk is its costs, weighted by the last probabilities{paid}", table


def _position_of_row(label: Label, index: pd.Index) -> int:
    """Where the one row with this label stands."""
    is_multi_index = index.nlevels > 1
    matches = index.get_indexer_for(pd.Index([label], tupleize_cols=is_multi_index))
    if len(matches) == 1 and matches[0] >= 0:
        return int(matches[0])
    fault = f"are {len(matches)} rows" if len(matches) > 1 else "is no row"
    raise ValueError(
        f"There {fault} labelled {quoted(label)}. Give a label that the index has once; it begins "
        f"{listed(index[:_LABELS_IN_ERROR])}."
    )
