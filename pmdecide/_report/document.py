"""The report as a file."""

from datetime import date
from html import escape
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pmdecide._decisions.scoring.scorecard import breaches
from pmdecide._files import replacing
from pmdecide._report import formats
from pmdecide._report.assumptions import Assumptions
from pmdecide._report.audit import Audit
from pmdecide._report.listing import Listing
from pmdecide._report.pictures import Pictures
from pmdecide._report.subject import Subject
from pmdecide._report.trust import Trust
from pmdecide._report.what_if import WhatIf

_TEMPLATES = Environment(
    loader=PackageLoader("pmdecide._report"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= formats.FILTERS
_TEMPLATES.globals |= {"zip": zip, "breaches": breaches}


class Report(Path):
    """The path of a report. A notebook shows the page itself, in a frame that shares no styles.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
        >>> report = pmd.decide(p).report("triage.html")
        >>> report.read_text("utf-8").splitlines()[0]
        '<!doctype html>'
    """

    def with_segments(self, *segments: str | PathLike[str]) -> Path:  # type: ignore[override]
        """Make a plain path. pathlib derives every other path this way, and a report's folder is no report.

        Args:
            *segments: The parts of the new path.

        Returns:
            The path, which a notebook shows as any other.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> report = pmd.decide(p).report("triage.html")
            >>> isinstance(report.with_segments("notes.txt"), type(report))
            False
        """
        return Path(*segments)

    def _repr_html_(self) -> str:
        # Without a base, a link to a section would load the notebook into the frame.
        page = self.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Decision report" sandbox="allow-scripts" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 760px; border: 1px solid #ccc"></iframe>'
        )


def write_report(subject: Subject, path: str | PathLike[str], title: str) -> Report:
    """Write the page. A bad path is refused before any of the work is done."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    with replacing(target) as draft:
        draft.write_text(_page(subject, title), "utf-8", errors="replace")
    return Report(target)


def _page(subject: Subject, title: str) -> str:
    """The whole report, as HTML."""
    evaluation = subject.evaluation  # first, so that a faulty truth is refused at once
    listing = Listing(subject)
    audit = Audit(subject, listing.positions)
    what_if = WhatIf(subject)
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        today=date.today(),
        subject=subject,
        evaluation=evaluation,
        listing=listing,
        assumptions=Assumptions(subject),
        audit=audit,
        trust=Trust(subject, audit),
        what_if=what_if,
        pictures=Pictures(subject),
    )
