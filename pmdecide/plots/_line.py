"""Plots along one feature."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.risk import INTERVAL, interval
from pmdecide._theory.views import Axes as Features
from pmdecide._theory.views import View
from pmdecide.plots._scene import Scene, fitted_of
from pmdecide.plots._style import GREY, INK, Style, axes, caption, legend, plain, style, tint

if TYPE_CHECKING:
    from pmdecide._public.classifier import Classifier

type Limits = tuple[float, float] | None


class _Line:
    """Axes with the decision regions tinted, ready for curves over `x`."""

    def __init__(
        self,
        classifier: "Classifier",
        loss: Any,
        feature: Hashable,
        prevalence: Any,
        limits: Limits,
        ax: Axes | None,
    ) -> None:
        features = Features.of(fitted_of(classifier), None if feature is None else [feature], 1)
        self.view = View.of(features, loss, prevalence)
        self.scene = Scene(self.view, False, limits)
        ((low, high),), (cuts, actions) = self.scene.limits, self.view.regions()
        seen = cuts[(low < cuts) & (cuts < high)]
        self.x = np.sort([*self.scene.grid(400)[0], *seen, *np.nextafter(seen, np.inf)])
        self.chosen: Ints = actions[np.searchsorted(cuts, self.x)]
        self.ax: Axes = axes(ax, (7.2, 3.6))
        self.entries: list[tuple[Artist, str]] = []
        for start, end in zip([low, *seen], [*seen, high], strict=True):
            colour = self.scene.action_styles[actions[np.searchsorted(cuts, (start + end) / 2)]].colour
            self.ax.axvspan(start, end, color=tint(colour, 0.14), linewidth=0, zorder=0)
        for cut in seen:
            self.ax.axvline(cut, color=INK, linewidth=0.7)

    def curves(self, values: Floats, labels: Iterable[Hashable], styles: Iterable[Style]) -> None:
        for curve, label, (colour, _, dashes) in zip(values, labels, styles, strict=True):
            (line,) = self.ax.plot(self.x, curve, color=colour, linestyle=dashes, linewidth=1.8, zorder=3)
            self.entries.append((line, plain(label)))

    def bands(self, weights: Floats, styles: Iterable[Style]) -> None:
        """The interval of each row of `weights` times the class probabilities."""
        if self.scene.uncertain:
            low, high = self.scene.over_draws(
                self.x[None], lambda p: np.array(interval(np.tensordot(weights, p, 1)))
            )
            for below, above, (colour, *_) in zip(low, high, styles, strict=True):
                self.ax.fill_between(self.x, below, above, color=colour, alpha=0.25, linewidth=0)
            self.entries.append((Patch(color=GREY, alpha=0.35, linewidth=0), f"{INTERVAL:.0%} interval"))

    def hatch(self, height: Floats, label: str) -> None:
        look: dict[str, Any] = {"facecolor": "none", "edgecolor": GREY, "hatch": "/////", "linewidth": 0}
        self.entries.append((self.ax.fill_between(self.x, height, **look), label))

    def finish(self, quantity: str) -> Axes:
        self.ax.set(xlim=self.scene.limits[0], xlabel=plain(self.view.axes.titles[0]), ylabel=quantity)
        caption(self.ax, self.view.axes.caption)
        legend(self.ax, [*self.entries, *self.scene.region_entries(np.unique(self.chosen))])
        return self.ax


def densities(
    classifier: "Classifier",
    loss: Any = None,
    *,
    feature: Hashable = None,
    prevalence: Any = None,
    limits: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """P(class) p(x | class) over the decision regions. The hatched area is the probability of error.

    An error is a case that gets an action other than the best for its class. A fit shows its
    posterior predictive densities, averaged over its members.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        feature: The feature to show, if there are several; the others are integrated out.
        prevalence: Replaces the classifier's own.
        limits: The range to show, `(low, high)`.
        ax: The axes to draw on.
    """
    line = _Line(classifier, loss, feature, prevalence, limits, ax)
    joint, costs, present = line.view.joint_densities(line.x[None]), line.view.costs, line.scene.present
    line.curves(joint[present], line.view.fitted.classes[present], map(style, present))
    wrong = (costs > costs.min(axis=0))[line.chosen].T
    line.hatch(
        (joint * wrong).sum(axis=0), "error" if loss is None else "not the best action\nfor the true class"
    )
    line.ax.set_ylim(bottom=0)
    return line.finish("P(class) × density")


def posteriors(
    classifier: "Classifier",
    loss: Any = None,
    *,
    feature: Hashable = None,
    prevalence: Any = None,
    limits: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """P(class | x) over the decision regions, with P(error | x) hatched. Arguments are as in `densities`."""
    line = _Line(classifier, loss, feature, prevalence, limits, ax)
    probabilities, classes = line.view.probabilities(line.x[None]), line.view.fitted.classes
    styles = [style(k) for k in range(len(classes))]
    line.curves(probabilities, classes, styles)
    line.bands(np.eye(len(classes)), styles)
    line.hatch(1 - probabilities.max(axis=0), "1 − max P(class | x)")
    line.ax.set_ylim(0, 1.02)
    return line.finish("P(class | x)")


def risks(
    classifier: "Classifier",
    loss: Any = None,
    *,
    feature: Hashable = None,
    prevalence: Any = None,
    limits: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """Each action's expected cost, with the least one hatched. Arguments are as in `densities`."""
    line = _Line(classifier, loss, feature, prevalence, limits, ax)
    values = line.view.costs @ line.view.probabilities(line.x[None])
    line.curves(values, line.view.actions, line.scene.action_styles)
    line.bands(line.view.costs, line.scene.action_styles)
    line.hatch(values.min(axis=0), "least risk")
    if values.min() >= 0:
        line.ax.set_ylim(bottom=0)
    return line.finish("Expected cost, R(action | x)")
