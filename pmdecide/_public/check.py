"""The verdict on a fit."""

from collections.abc import Mapping

import pandas as pd

from pmdecide._diagnostics.verdict import Verdict
from pmdecide._messages import counted
from pmdecide._public.display import Displayed, Section, Sections


class Check(Displayed):
    """Whether a fit can be acted on, and if not, why. Made by `Fit.check`; true exactly when `ok`.

    Examples:
        >>> rows = pmd.datasets.penguins()[["sex", "year"]].dropna()  # the year says nothing of the sex
        >>> fit = pmd.fit(rows, "sex", pmd.Gaussian())
        >>> bool(fit.check())
        False
    """

    def __init__(self, verdicts: Mapping[str, Verdict]) -> None:
        self._verdicts = dict(verdicts)

    @property
    def findings(self) -> list[str]:
        """Each reason for doubt in plain words, with what to do about it.

        Examples:
            >>> rows = pmd.datasets.penguins()[["sex", "year"]].dropna()  # the year says nothing of the sex
            >>> fit = pmd.fit(rows, "sex", pmd.Gaussian())
            >>> fit.check().findings
            ['Skill: ...']
        """
        return [
            f"{topic.capitalize()}: {verdict.seen} {verdict.remedy}"
            for topic, verdict in self._verdicts.items()
            if verdict.remedy
        ]

    @property
    def ok(self) -> bool:
        """Whether there are no findings.

        Examples:
            >>> fit = pmd.fit(pmd.datasets.penguins()[["species", "bill_length_mm"]], "species", pmd.Gaussian())
            >>> fit.check().ok
            True
        """
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    @property
    def table(self) -> pd.DataFrame:
        """A row for each topic examined: whether it is `ok`, what was `seen`, and any `remedy`.

        Examples:
            >>> rows = pmd.datasets.penguins()[["sex", "year"]].dropna()  # the year says nothing of the sex
            >>> fit = pmd.fit(rows, "sex", pmd.Gaussian())
            >>> table = fit.check().table
            >>> table.index[~table["ok"]].tolist()
            ['skill']
        """
        rows = {}
        for topic, verdict in self._verdicts.items():
            rows[topic] = [not verdict.remedy, verdict.seen, verdict.remedy or ""]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["ok", "seen", "remedy"])
        return table.rename_axis("topic")

    def _display(self) -> tuple[str, Sections]:
        findings = self.findings
        passed = [
            f"{topic.capitalize()}: {verdict.seen}"
            for topic, verdict in self._verdicts.items()
            if not verdict.remedy
        ]
        sections: list[Section] = []
        if findings:
            sections.append(("Findings", findings))
        if passed:
            sections.append(("Passed", passed))
        title = "Check: ok" if self.ok else f"Check: not ok, {counted(len(findings), 'finding')}"
        return title, sections
