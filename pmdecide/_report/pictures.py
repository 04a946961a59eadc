"""The report's plots, each as the address of an image that holds it whole."""

from base64 import b64encode
from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmdecide._drawing.costs import draw_own_policies
from pmdecide._drawing.line import draw_risks
from pmdecide._drawing.plane import draw_regions
from pmdecide._drawing.results import (
    draw_calibration,
    draw_capacity_curve,
    draw_sensitivity,
)
from pmdecide._drawing.scene import Scene, feature_view, plane_view
from pmdecide._drawing.style import default_settings
from pmdecide._drawing.svg import as_svg
from pmdecide._math.disclosure import are_few
from pmdecide._messages import without_data_warnings
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._report.subject import Subject
from pmdecide._types import Label

# Inches: the width of the page's text.
_WIDTH = 8.6

# Pictures are drawn this much too large, and the page shrinks them: type of 10 points then reads as 9.5.
_ENLARGEMENT = 10 / 9.5

# Regions, bands and boundaries are pixels. As outlines, they can take megabytes.
_ZORDER_ABOVE_REGIONS = 2.25
_DOTS_PER_INCH = 150

# With more classes, ellipses and bands would bury the regions.
_MOST_CLASSES_IN_DETAIL = 12

# Classes × features². Past this, finding the plane to draw takes more time and memory than the rest of the page.
_MOST_COVARIANCE_NUMBERS = 5_000_000

# The lines that fit in a picture of modest height.
_MOST_CONSTANT_POLICIES = 8
_MOST_PARAMETERS = 6


class Pictures:
    """Draws each picture when a template asks for it.

    Attributes:
        n_features: The number of numeric features in the model's density; zero if it has none.
        shows_ellipses: Whether regions in a plane come with the classes' ellipses and the boundaries' bands.
        is_too_wide: Whether the features and classes are too many for a picture of the regions.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        model = None if subject.fitted is None else subject.fitted.model
        self.n_features = 0 if model is None or model.density is None else len(model.numeric_columns)
        self.shows_ellipses = len(subject.classes) <= _MOST_CLASSES_IN_DETAIL
        self.is_too_wide = len(subject.classes) * self.n_features**2 > _MOST_COVARIANCE_NUMBERS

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
        return _image(
            lambda ax: draw_own_policies(evaluation._scorecard, _MOST_CONSTANT_POLICIES, ax), height
        )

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
            return draw_risks(Scene(feature_view(fitted, None, 1, problem.charged_loss, prevalence)), ax)
        ax.set_axisbelow(False)  # the axes' labels stay text
        ax.set_rasterization_zorder(_ZORDER_ABOVE_REGIONS)
        scene = Scene(plane_view(fitted, None, problem.charged_loss, prevalence), with_rows=False)
        return draw_regions(scene, ellipses=self.shows_ellipses, uncertainty=self.shows_ellipses, ax=ax)


def _image(draw: Callable[[Axes], Axes], height: float) -> str:
    """What `draw` puts on axes of this height in inches, as the address of an SVG image."""
    with default_settings(), without_data_warnings():  # the page itself says if draws did not converge
        figure = Figure((_ENLARGEMENT * _WIDTH, _ENLARGEMENT * height), layout="constrained")
        ax = figure.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax)
        svg = as_svg(figure, _DOTS_PER_INCH)
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
