"""Curves along one feature, over the decision regions."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pmdecide._drawing.scene import Scene
from pmdecide._drawing.style import (
    GREY,
    INK,
    LegendEntry,
    Style,
    add_caption,
    add_legend,
    new_axes,
    plain,
    style,
    tint,
)
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.risk import INTERVAL
from pmdecide._types import Label

# Enough for a curve to look smooth across a page.
_GRID_STEPS = 400


def draw_densities(scene: Scene, error_label: str, ax: Axes | None = None) -> Axes:
    """P(class) p(x | class), with the mass hatched that gets an action other than its class's best."""
    plot = _LinePlot(scene, ax)
    view = scene.view
    shown = scene.shown_classes
    joint = view.joint_densities(plot.points)
    plot.add_curves(joint[shown], view.fitted.classes[shown], [style(k) for k in shown])
    plot.add_components(joint)

    is_error = view.costs > view.costs.min(axis=0)
    error_density = (joint * is_error[plot.chosen].T).sum(axis=0)
    plot.hatch_below(error_density, error_label)
    plot.ax.set_ylim(bottom=0)
    return plot.finish("P(class) × density")


def draw_posteriors(scene: Scene, ax: Axes | None = None) -> Axes:
    """P(class | x), with the probability of error hatched."""
    plot = _LinePlot(scene, ax)
    classes = scene.view.fitted.classes
    styles = [style(k) for k in range(len(classes))]
    probabilities = scene.view.probabilities(plot.points)
    plot.add_curves(probabilities, classes, styles)
    plot.add_bands(np.eye(len(classes)), styles)
    plot.hatch_below(1 - probabilities.max(axis=0), "1 − max P(class | x)")
    plot.ax.set_ylim(0, 1.02)
    return plot.finish("P(class | x)")


def draw_risks(scene: Scene, ax: Axes | None = None) -> Axes:
    """Each action's expected cost, with the least one hatched."""
    plot = _LinePlot(scene, ax)
    view = scene.view
    risks = view.costs @ view.probabilities(plot.points)
    plot.add_curves(risks, view.actions, scene.action_styles)
    plot.add_bands(view.costs, scene.action_styles)
    plot.hatch_below(risks.min(axis=0), "least risk")
    if risks.min() >= 0:
        plot.ax.set_ylim(bottom=0)
    return plot.finish("Expected cost, R(action | x)")


class _LinePlot:
    """Axes with the decision regions tinted, ready for curves.

    Attributes:
        points: Where the curves are evaluated, `(1, n)`.
        chosen: The position `(n,)` of the action at each point.
    """

    def __init__(self, scene: Scene, ax: Axes | None) -> None:
        self._scene = scene
        low, high = scene.limits[0]
        self._boundaries, self._region_actions = scene.view.regions()
        visible = self._boundaries[(low < self._boundaries) & (self._boundaries < high)]

        # A point on either side of each boundary gives the hatching a sharp edge there.
        self._x = np.sort([*scene.grid(_GRID_STEPS)[0], *visible, *np.nextafter(visible, np.inf)])
        self.points = self._x[None]
        self.chosen = self._actions_at(self._x)

        self.ax = new_axes(height=3.6) if ax is None else ax
        self._entries: list[LegendEntry] = []
        self._tint_regions(np.array([low, *visible, high]))

    def add_curves(self, curves: Floats, labels: Iterable[Label], styles: Iterable[Style]) -> None:
        """Draw each row of `curves` `(Q, n)`."""
        for curve, label, look in zip(curves, labels, styles, strict=True):
            (line,) = self.ax.plot(
                self._x, curve, color=look.colour, linestyle=look.dashes, linewidth=1.8, zorder=3
            )
            self._entries.append((line, plain(label)))

    def add_components(self, joint: Floats) -> None:
        """Under the curves `(K, n)` of the classes that have several components, draw each one's part."""
        view = self._scene.view
        classes = view.fitted.model.component_classes
        has_siblings = np.bincount(classes)[classes] > 1
        if not has_siblings.any():
            return
        parts = joint[classes] * view.fitted.model.component_shares(view.axes.block(self.points))
        for k, part in zip(classes[has_siblings], parts[has_siblings], strict=True):
            self.ax.plot(self._x, part, color=style(k).colour, linewidth=0.7, zorder=2)
        self._entries.append((Line2D([], [], color=GREY, linewidth=0.7), "a component"))

    def add_bands(self, weights: Floats, styles: Iterable[Style]) -> None:
        """Shade the interval of each row of `weights` `(Q, K)` times the class probabilities."""
        if not self._scene.has_draws:
            return
        lows, highs = self._scene.intervals(self.points, lambda draws: np.tensordot(weights, draws, 1))
        for low, high, look in zip(lows, highs, styles, strict=True):
            self.ax.fill_between(self._x, low, high, color=look.colour, alpha=0.25, linewidth=0)
        self._entries.append((Patch(color=GREY, alpha=0.35, linewidth=0), f"{INTERVAL:.0%} interval"))

    def hatch_below(self, curve: Floats, label: str) -> None:
        """Hatch the area between zero and `curve` `(n,)`."""
        area = self.ax.fill_between(
            self._x, curve, facecolor="none", edgecolor=GREY, hatch="/////", linewidth=0
        )
        self._entries.append((area, label))

    def finish(self, ylabel: str) -> Axes:
        """Add the labels, the caption and the legend."""
        scene = self._scene
        self.ax.set(xlim=scene.limits[0], xlabel=plain(scene.view.axes.titles[0]), ylabel=ylabel)
        add_caption(self.ax, scene.view.axes.caption)
        add_legend(self.ax, self._entries + scene.region_entries(np.unique(self.chosen)))
        return self.ax

    def _actions_at(self, x: Floats) -> Ints:
        return self._region_actions[np.searchsorted(self._boundaries, x)]

    def _tint_regions(self, edges: Floats) -> None:
        """Tint the region between each two `edges`, and rule a line where regions meet."""
        middles = (edges[:-1] + edges[1:]) / 2
        for (start, end), action in zip(pairwise(edges), self._actions_at(middles), strict=True):
            colour = self._scene.action_styles[action].colour
            self.ax.axvspan(start, end, color=tint(colour, 0.14), linewidth=0, zorder=0)
        for boundary in edges[1:-1]:
            self.ax.axvline(boundary, color=INK, linewidth=0.7)
