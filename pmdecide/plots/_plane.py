"""Decision regions in a plane."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import ndimage

from pmdecide._math.arrays import Floats
from pmdecide._math.risk import INTERVAL, interval
from pmdecide._theory.views import Axes as Features
from pmdecide._theory.views import FisherPlane, View
from pmdecide.plots._scene import Scene, fitted_of
from pmdecide.plots._style import GREY, INK, axes, caption, legend, plain, style, tint

if TYPE_CHECKING:
    from pmdecide._public.classifier import Classifier

_SHADE = (0.1, 0.1, 0.1, 0.14)


def decision_regions(
    classifier: "Classifier",
    loss: Any = None,
    *,
    features: Sequence[Hashable] | None = None,
    prevalence: Any = None,
    data: bool = True,
    ellipses: bool = True,
    uncertainty: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The action that `decide` takes at each point of a plane, for any model.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        features: The pair to show; the others are integrated out. Without it, a model with more than
            two numeric features is shown in its `fisher_plane`.
        prevalence: Replaces the classifier's own.
        data: Whether to show training rows, at most about 1,500. If not, the plot holds none.
        ellipses: Whether to outline each class at Mahalanobis distances 1 and 2; for `Auto`, under
            the leading member. A transform bends the ellipses.
        uncertainty: Whether to shade a fit's 89% band around each boundary.
        limits: The ranges to show, `((low, high), (low, high))`.
        ax: The axes to draw on.
    """
    fitted = fitted_of(classifier)
    many = features is None and len(fitted.model.numeric_columns) > 2
    plane = FisherPlane.through(fitted) if many else Features.of(fitted, features, 2)
    return _draw(Scene(View.of(plane, loss, prevalence), data, limits), ellipses, uncertainty, ax)


def fisher_plane(
    classifier: "Classifier",
    loss: Any = None,
    *,
    prevalence: Any = None,
    data: bool = True,
    ellipses: bool = True,
    uncertainty: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """`decision_regions` in the plane that best separates the class means.

    The regions are a slice through the centre of the classes, with categorical features integrated
    out. Ellipses and complete rows are projected onto it, so a row's own action may differ from its region's.
    With two classes the second axis is the one along which their spreads differ most.
    """
    plane = FisherPlane.through(fitted_of(classifier))
    return _draw(Scene(View.of(plane, loss, prevalence), data, limits), ellipses, uncertainty, ax)


def _draw(scene: Scene, ellipses: bool, uncertainty: bool, ax: Axes | None) -> Axes:
    grid, view = scene.grid(220), scene.view
    advantages = scene.advantages(grid)
    canvas: Axes = axes(ax, (7.2, 4.8))
    taken = [action for action, field in enumerate(advantages) if field.max() > 0]
    for action in taken:
        field = advantages[action]
        canvas.contourf(
            *grid, field, [0, np.inf], colors=[tint(scene.action_styles[action].colour)], zorder=0
        )
        if field.min() < 0:
            canvas.contour(*grid, field, [0], colors=INK, linewidths=1.0, zorder=2)
    entries = [*scene.scatter(canvas), *scene.region_entries(taken)]
    if ellipses:
        entries.append(_ellipses(scene, canvas))
    if uncertainty and scene.uncertain and len(view.actions) > 1:
        on_grey = any(scene.action_styles[action].colour == GREY for action in taken)
        entries.append(_band(scene, canvas, dotted=on_grey))
    across, up = map(plain, view.axes.titles)
    canvas.set(xlim=scene.limits[0], ylim=scene.limits[1], xlabel=across, ylabel=up)
    caption(canvas, view.axes.caption)
    legend(canvas, entries)
    return canvas


def _ellipses(scene: Scene, ax: Axes) -> tuple[Artist, str]:
    angles = np.linspace(0, 2 * np.pi, 121)
    for radius, width in ((1, 1.3), (2, 0.8)):
        outlines = scene.view.axes.around_classes(radius * np.array([np.cos(angles), np.sin(angles)]))
        for k in scene.present:
            ax.plot(*outlines[k], color=style(k).colour, linewidth=width, zorder=4)
    return Line2D([], [], color=GREY, linewidth=1), "1 and 2 sd"


def _band(scene: Scene, ax: Axes, dotted: bool) -> tuple[Artist, str]:
    """Where an action's advantage over the others has an interval that holds zero."""
    grid = scene.grid(56)

    def ends(probabilities: Floats) -> Floats:
        return np.array(interval(scene.advantages_under(probabilities)))

    low, high = scene.over_draws(grid.reshape(2, -1), ends).reshape(2, -1, *grid.shape[1:])

    def finer(field: Floats) -> Floats:
        return ndimage.zoom(field, 5, order=1)

    # Each end is smooth, so a band narrower than the grid still comes out whole.
    doubt = np.max([np.minimum(-finer(a), finer(b)) for a, b in zip(low, high, strict=True)], axis=0)
    fill, hatch = ((0, 0, 0, 0), "....") if dotted else (_SHADE, None)
    if doubt.max() > 0:
        band = ax.contourf(*map(finer, grid), doubt, [0, np.inf], colors=[fill], hatches=[hatch], zorder=1)
        band.set(edgecolor=GREY, linewidth=0)
    return Patch(facecolor=fill, edgecolor=GREY, hatch=hatch, linewidth=0), f"boundary's {INTERVAL:.0%} band"
