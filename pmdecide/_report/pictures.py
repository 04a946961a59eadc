"""The report's plots, each as the address of an image that holds it whole."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import Any

import matplotlib.style
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

from pmdecide import plots
from pmdecide._messages import DataWarning
from pmdecide._report.subject import Subject
from pmdecide._report.what_if import WhatIf

_STYLE = {
    "svg.fonttype": "none",  # text stays text, in whatever script the browser has a font for
    "svg.hashsalt": "pmdecide",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MOST_CLASSES_WITH_BANDS, _LEAST_CLASS_ROWS = 12, 3


def _image(plot: Callable[..., Any], height: float, *arguments: Any, **options: Any) -> str:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.simplefilter("ignore", DataWarning)  # the page itself says if draws did not converge
        figure, file = Figure((8.6, height), layout="constrained"), BytesIO()
        ax = plot(*arguments, ax=figure.add_subplot(), **options)
        for regions in ax.findobj(ContourSet):  # as outlines, they can take megabytes
            regions.set_rasterized(True)
        figure.savefig(file, format="svg", dpi=160, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}"


class Pictures:
    def __init__(self, subject: Subject, what_if: WhatIf) -> None:
        self._subject, self._what_if = subject, what_if
        self.dimensions = 0 if subject.fitted is None else len(subject.fitted.model.numeric_columns)

    @property
    def gives_rows_away(self) -> bool:
        """Whether the regions, drawn in the features' own units, would show where a tiny class's rows lie."""
        census = None if self._subject.fitted is None else self._subject.fitted.summary
        counts = () if census is None else census.class_counts
        return self.dimensions <= 2 and any(0 < count < _LEAST_CLASS_ROWS for count in counts)

    def regions(self) -> str:
        subject, problem = self._subject, self._subject.problem
        shares = None if problem.prevalence is None else subject.decisions.prevalence
        if self.dimensions == 1:
            return _image(plots.risks, 3.6, subject.fitted, problem.loss, prevalence=shares)
        few = len(subject.classes) <= _MOST_CLASSES_WITH_BANDS
        options = {"prevalence": shares, "data": False, "ellipses": few, "uncertainty": few}
        return _image(plots.decision_regions, 4.4, subject.fitted, problem.loss, **options)

    def policies(self) -> str:
        lines = 2 + min(len(self._subject.problem.actions), 8)
        return _image(plots.policy_costs, 0.9 + 0.3 * lines, self._subject.evaluation, most=8)

    def calibration(self) -> str:
        return _image(plots.calibration, 3.6, self._subject.evaluation)

    def sensitivity(self) -> str:
        return _image(plots.sensitivity, 3.4, self._what_if.sensitivity, most=6)

    def capacity(self, action: Any) -> str:
        return _image(plots.capacity_curve, 2.8, self._subject.decisions, action)
