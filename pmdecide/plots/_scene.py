"""What the plots of a classifier have in common: their limits, rows, draws and the look of each action."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.views import View
from pmdecide.plots._style import Style, plain, style, styles_of_actions, tint

MOST_POINTS, DRAWS = 1500, 200


def fitted_of(classifier: Any) -> FittedModel:
    fitted = getattr(classifier, "_fitted", classifier)
    if not isinstance(fitted, FittedModel):
        raise TypeError(f"This plot takes the result of `fit` or `known`, not a {type(classifier).__name__}.")
    return fitted


@dataclass(frozen=True, eq=False)
class Scene:
    """Unless `with_data`, nothing in the scene comes from a training row, not even its limits."""

    view: View
    with_data: bool
    stated_limits: Any = None

    @cached_property
    def present(self) -> Ints:
        """The classes that have something to show: a declared class may have had no rows."""
        fitted = self.view.fitted
        return (
            np.arange(len(fitted.classes))
            if fitted.summary is None
            else np.flatnonzero(fitted.summary.class_counts)
        )

    @cached_property
    def rows(self) -> tuple[Floats, Ints]:
        """A sample of the training rows that have a place on the axes, and their classes."""
        training = self.view.fitted.dataset
        if training is None or not self.with_data:
            return np.empty((len(self.view.axes.titles), 0)), np.empty(0, int)
        batch = training.sample(MOST_POINTS).batch()
        points = self.view.axes.locate(batch.block)
        placed = ~np.isnan(points).any(axis=0)
        return points[:, placed], batch.labels[placed]

    @cached_property
    def limits(self) -> Floats:
        """`(m, 2)`."""
        m, points = len(self.view.axes.titles), self.rows[0]
        if self.stated_limits is not None:
            limits = np.array(self.stated_limits, float)
            if limits.size != 2 * m or not (
                np.isfinite(limits).all() and (np.diff(limits.reshape(m, 2)) > 0).all()
            ):
                raise ValueError(
                    f"`limits` must be a finite (low, high) for each axis, not {self.stated_limits!r}."
                )
            return limits.reshape(m, 2)
        low, high = self._extent(2.5 if points.size else 3.3)
        if points.size:
            low, high = np.minimum(low, points.min(axis=1)), np.maximum(high, points.max(axis=1))
        margin = 0.04 * (high - low)
        return np.transpose([np.maximum(low - margin, (low + self.view.axes.floor) / 2), high + margin])

    def _extent(self, reach: float) -> tuple[Floats, Floats]:
        """The box around each class's ellipsoid of radius `reach`."""
        axes = self.view.axes
        directions = np.random.default_rng(0).normal(size=(len(axes.titles), 200))
        directions /= np.linalg.norm(directions, axis=0)
        centre, near, far = (
            axes.around_classes(radius * directions)[self.present] for radius in (0, 0.1, reach)
        )
        most = (
            15 * reach * np.abs(near - centre).max(axis=2, keepdims=True)
        )  # a transform may run off to infinity
        outline = far.clip(centre - most, centre + most)
        return outline.min(axis=(0, 2)), outline.max(axis=(0, 2))

    def grid(self, n: int) -> Floats:
        """`(m, n, …, n)`; coarser where integrating many features out makes points costly."""
        fitted, m = self.view.fitted, len(self.limits)
        work = sum((each.design.size + 8) ** 2 for each in fitted.model.members)
        n = int(np.clip((1e9 / (work * len(fitted.classes))) ** (1 / m), n / 4, n))
        return np.array(np.meshgrid(*(np.linspace(low, high, n) for low, high in self.limits), indexing="ij"))

    def advantages(self, grid: Floats) -> Floats:
        """`(A, n, …)`: positive where an action is best."""
        return self.advantages_under(
            self.view.probabilities(grid.reshape(len(grid), -1)).reshape(-1, *grid.shape[1:])
        )

    def advantages_under(self, probabilities: Floats) -> Floats:
        """The log ratio of the best other action's regret to each one's own, which interpolates well."""
        costs = self.view.costs
        logs = np.log(np.tensordot(costs - costs.min(axis=0), probabilities, 1) + 1e-300)
        logs.T[...] += 1e-10 * np.arange(len(costs))  # the first wins a tie
        best = logs.min(axis=0)
        second = np.where(logs == best, 1e3, logs).min(axis=0)
        return np.where(logs == best, second, best) - logs

    @property
    def uncertain(self) -> bool:
        return not self.view.fitted.known

    def over_draws(self, points: Floats, summarise: Any) -> Floats:
        """`summarise` of probability draws `(K, n, S)`, joined along its last axis."""
        few = replace(self.view.fitted.sampling, chains=1, draws=DRAWS, progressbar=False)
        fitted = replace(self.view.fitted, sampling=few)
        size = rows_per_block(max(self.view.costs.shape) * fitted.sampling.size, 2**20, least=4)
        blocks = (self.view.axes.block(points[:, rows]) for rows in slices(points.shape[1], size))
        parts = [
            summarise(fitted.draws.probabilities(block, self.view.shares, joint=False)) for block in blocks
        ]
        return np.concatenate(parts, axis=-1)

    @cached_property
    def action_styles(self) -> list[Style]:
        return styles_of_actions(self.view.actions, self.view.fitted.classes, self.view.costs)

    def region_entries(self, actions: Any) -> list[tuple[Artist, str]]:
        if len(actions) > 12 and self.view.actions.isin(self.view.fitted.classes).all():
            return []  # the classes' entries already show these colours
        colours = [self.action_styles[action].colour for action in actions]
        return [
            (
                Patch(facecolor=tint(colour), edgecolor=tint(colour, 0.6)),
                f"decide {plain(self.view.actions[action])}",
            )
            for action, colour in zip(actions, colours, strict=True)
        ]

    def scatter(self, ax: Any) -> list[tuple[Artist, str]]:
        """Draw the rows, or else the classes' centres; give the classes' entries for the legend."""
        (points, labels), entries = self.rows, []
        centres = self.view.axes.around_classes(np.zeros((len(points), 1)))
        size = float(np.clip(6000 / len(labels), 7, 22)) if len(labels) else 45
        for k in self.present:
            colour, marker, _ = style(k)
            own = points[:, labels == k] if len(labels) else centres[k]
            ax.scatter(
                *own, s=size, color=colour, marker=marker, edgecolors="white", linewidths=0.3, zorder=3
            )
            handle: Artist = Line2D([], [], color=colour, marker=marker, linestyle="")
            entries.append((handle, plain(self.view.fitted.classes[k])))
        return entries
