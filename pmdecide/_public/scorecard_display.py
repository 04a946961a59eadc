"""The sections that a printed `Evaluation` and a printed `Comparison` share."""

import numpy as np
import pandas as pd

from pmdecide._decisions.scoring.scorecard import Scorecard
from pmdecide._decisions.scoring.selective_labels import Bounds
from pmdecide._messages import counted
from pmdecide._public.display import Section, shares_line

# The other columns of a table of policies would make it too wide.
_PRINTED_COLUMNS = [
    *("cost", "difference", "difference_low", "difference_high"),
    *("chance_best", "within_capacity", "within_limits"),
]
_MOST_ACTIONS_LISTED = 6


def population_sections(scorecard: Scorecard, has_model: bool = True) -> list[Section]:
    """What the figures stand for, where that is not simply the rows at hand."""
    sections: list[Section] = []
    if scorecard.reweighted:
        classes = scorecard.cases.classes
        before = shares_line(classes, scorecard.estimator.row_shares)
        after = shares_line(classes, scorecard.estimator.table().sum(axis=0))
        sections.append(("Reweighted", [f"from these rows: {before}", f"to the stated: {after}"]))
    if scorecard.basis == "outcomes" and scorecard.n_unlabelled:
        sections.append(("Left out", [f"{counted(scorecard.n_unlabelled, 'row')} without a label"]))
    if scorecard.basis == "outcomes and model":
        stand_in = "The model stands in for the missing labels. " if has_model else ""
        lines = [
            f"Labels are known for {_labelled_by_action(scorecard)}.",
            f"{stand_in}Only the bounds are sure.",
        ]
        sections.append(("The rows with a label do not stand for those without", lines))
    return sections


def rivals_sections(policies: pd.DataFrame, heading: str) -> list[Section]:
    """The policies' costs under this `heading`, and their bounds if they have any."""
    sections: list[Section] = []
    if policies["cost"].notna().all():
        sections.append((heading, policies.filter(items=_PRINTED_COLUMNS)))
    if "bound_low" in policies:
        sections.append(("Bounds, whatever the missing labels are", policies[list(Bounds._fields)]))
    return sections


def _labelled_by_action(scorecard: Scorecard) -> str:
    actions = scorecard.policies.varying[0]
    taken = np.bincount(actions)
    seen = np.bincount(actions[scorecard.cases.labels >= 0], minlength=len(taken))
    commonest = np.argsort(-taken, kind="stable")[: min(np.count_nonzero(taken), _MOST_ACTIONS_LISTED)]
    names = scorecard.problem.actions
    return ", ".join(f"{seen[action]:,} of {taken[action]:,} under {names[action]}" for action in commonest)
