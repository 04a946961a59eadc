"""The verdict on a fit."""

from collections.abc import Mapping

import pandas as pd

from pmdecide._diagnostics.verdict import Verdict
from pmdecide._messages import counted
from pmdecide._public.display import Displayed, Sections


class Check(Displayed):
    """Whether a fit can be acted on, and if not, why. Made by `Fit.check`; true exactly when `ok`."""

    def __init__(self, verdicts: Mapping[str, Verdict]) -> None:
        self._verdicts = dict(verdicts)

    @property
    def findings(self) -> list[str]:
        """Each reason for doubt in plain words, with what to do about it."""
        return [
            f"{topic.capitalize()}: {v.seen} {v.remedy}" for topic, v in self._verdicts.items() if v.remedy
        ]

    @property
    def ok(self) -> bool:
        """Whether there are no findings."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    @property
    def table(self) -> pd.DataFrame:
        """A row for each topic examined: whether it is `ok`, what was `seen`, and any `remedy`."""
        rows = {topic: (not v.remedy, v.seen, v.remedy or "") for topic, v in self._verdicts.items()}
        return pd.DataFrame.from_dict(rows, "index", columns=["ok", "seen", "remedy"]).rename_axis("topic")

    def _display(self) -> tuple[str, Sections]:
        passed = [f"{topic.capitalize()}: {v.seen}" for topic, v in self._verdicts.items() if not v.remedy]
        title = "Check: ok" if self.ok else f"Check: not ok, {counted(len(self.findings), 'finding')}"
        return title, [
            (heading, lines) for heading, lines in (("Findings", self.findings), ("Passed", passed)) if lines
        ]
