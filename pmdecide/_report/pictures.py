"""The report's plots, each as the address of an image that holds it whole."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

from pmdecide._drawing.line import draw_risks
from pmdecide._drawing.plane import draw_regions
from pmdecide._drawing.results import (
    draw_calibration,
    draw_capacity_curve,
    draw_policy_costs,
    draw_sensitivity,
)
from pmdecide._drawing.scene import Scene, feature_view, plane_view
from pmdecide._math.disclosure import are_few
from pmdecide._messages import DataWarning
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._report.subject import Subject
from pmdecide._types import Label

_STYLE = {
    "svg.fonttype": "none",  # text stays text, in whatever script the browser has a font for
    "svg.hashsalt": "pmdecide",  # the same report gives the same file
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

# Inches: the width of the page's text.
_WIDTH = 8.6

# With more classes, ellipses and bands would bury the regions.
_MOST_CLASSES_IN_DETAIL = 12

# The lines that fit in a picture of modest height.
_MOST_CONSTANT_POLICIES = 8
_MOST_PARAMETERS = 6


class Pictures:
    """Draws each picture when a template asks for it.

    Attributes:
        n_features: The number of numeric features in the model's density; zero if it has none.
        shows_ellipses: Whether regions in a plane come with the classes' ellipses and the boundaries' bands.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        model = None if subject.fitted is None else subject.fitted.model
        self.n_features = 0 if model is None or model.density is None else len(model.numeric_columns)
        self.shows_ellipses = len(subject.classes) <= _MOST_CLASSES_IN_DETAIL

    @property
    def gives_rows_away(self) -> bool:
        """Whether the regions, drawn in the features' own units, would show where a tiny class's rows lie."""
        fitted = self._subject.fitted
        if fitted is None or fitted.summary is None or self.n_features > 2:
            return False
        census = fitted.summary.census
        counts = (
            fitted.summary.class_counts if census is None else census.filled[:, fitted.model.numeric_columns]
        )
        return bool(are_few(counts).any())

    def regions(self) -> str:
        """Where each action applies, without any training row."""
        return _image(self._draw_regions, height=3.6 if self.n_features == 1 else 4.4)

    def policies(self, evaluation: Evaluation) -> str:
        """The cost of the rule and of its rivals."""
        n_lines = 2 + min(len(self._subject.actions), _MOST_CONSTANT_POLICIES)
        height = 0.9 + 0.3 * n_lines
        return _image(lambda ax: draw_policy_costs(evaluation, _MOST_CONSTANT_POLICIES, ax), height)

    def calibration(self, evaluation: Evaluation) -> str:
        """Observed frequency against the probability given."""
        return _image(lambda ax: draw_calibration(evaluation, ax=ax), height=3.6)

    def sensitivity(self, sensitivity: Sensitivity) -> str:
        """The costs and prevalences with the most at stake."""
        return _image(lambda ax: draw_sensitivity(sensitivity, _MOST_PARAMETERS, ax), height=3.4)

    def capacity(self, action: Label) -> str:
        """The total risk by the number of places in `action`."""
        return _image(lambda ax: draw_capacity_curve(self._subject.problem, action, ax=ax), height=2.8)

    def _draw_regions(self, ax: Axes) -> Axes:
        fitted = self._subject.fitted
        assert fitted is not None
        problem = self._subject.problem
        prevalence = None if problem.prevalence is None else pd.Series(problem.prevalence, fitted.classes)
        if self.n_features == 1:
            return draw_risks(Scene(feature_view(fitted, None, 1, problem.loss, prevalence)), ax)
        scene = Scene(plane_view(fitted, None, problem.loss, prevalence), with_rows=False)
        return draw_regions(scene, ellipses=self.shows_ellipses, uncertainty=self.shows_ellipses, ax=ax)


def _image(draw: Callable[[Axes], Axes], height: float) -> str:
    """What `draw` puts on axes of this height in inches, as the address of an SVG image."""
    file = BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.simplefilter("ignore", DataWarning)  # the page itself says if draws did not converge
        figure = Figure((_WIDTH, height), layout="constrained")
        ax = draw(figure.add_subplot())
        for regions in ax.findobj(ContourSet):  # as outlines, they can take megabytes
            regions.set_rasterized(True)
        figure.savefig(file, format="svg", dpi=160, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}"
