"""The one-line answer to whether the decisions can be acted on."""

from typing import Literal

import pandas as pd

from pmdecide._diagnostics.findings import NO_ROWS
from pmdecide._report.audit import Audit
from pmdecide._report.subject import LEAST_ROWS, Subject

# A model that fails one of these checks is no basis for any decision.
_GRAVE_TOPICS = {"convergence", "skill"}

# As a share of the promised cost. On enough rows, any model misses its promise by a little.
_LEAST_GAP = 0.1


class Trust:
    """The verdict on the model, from its checks and from the outcomes.

    Attributes:
        checked: Whether the model was checked on its training rows.
        doubts: The topics of the checks that failed.
        better_policies: The names of the rivals that clearly beat the rule on the true classes.
    """

    def __init__(self, subject: Subject, audit: Audit) -> None:
        self._subject = subject
        self._has_enough_outcomes = subject.n_labelled >= LEAST_ROWS
        self.checked = subject.fitted is not None and not audit.known and NO_ROWS not in audit.verdicts
        self.doubts = [
            topic for topic, verdict in audit.verdicts.items() if verdict.remedy and topic != NO_ROWS
        ]
        rivals = subject.rivals if self._has_enough_outcomes else ()
        self.better_policies: list[str] = [rival.name for rival in rivals if _beats_the_rule(rival)]

    @property
    def promise(self) -> Literal["untested", "too few", "kept", "near", "broken", "beaten"]:
        """How the realised cost compares with the cost that the model expected."""
        evaluation = self._subject.evaluation
        promise = None if evaluation is None else evaluation.promise
        if promise is None:
            return "untested"
        if not self._has_enough_outcomes:
            return "too few"
        if promise["gap_low"] <= 0 <= promise["gap_high"]:
            return "kept"
        if abs(promise["gap"]) < _LEAST_GAP * abs(promise["promised"]):
            return "near"
        return "broken" if promise["gap"] > 0 else "beaten"

    @property
    def level(self) -> Literal["stop", "care", "good", "unknown"]:
        """The verdict, which is also the style of its card."""
        subject = self._subject
        loses_to_a_constant = self._has_enough_outcomes and _beats_the_rule(subject.rivals.best_constant)
        if loses_to_a_constant or subject.has_drifted or _GRAVE_TOPICS.intersection(self.doubts):
            return "stop"
        has_grown_dearer = subject.evaluation is not None and subject.evaluation.as_promised is False
        if (
            self.doubts
            or self.better_policies
            or self.promise == "broken"
            or subject.notes
            or has_grown_dearer
        ):
            return "care"
        return "good" if self.checked else "unknown"


def _beats_the_rule(rival: pd.Series) -> bool:
    """Whether a policy keeps to the constraints, and costs less over its whole paired interval and any bounds."""
    return bool(
        rival["difference_high"] < 0 and rival.get("difference_bound_high", -1) < 0 and not rival["breach"]
    )
