"""What the plots of a classifier have in common: their limits, rows, draws and the look of each action.

A plot has m axes, and its points are `(m, n)`. There are K classes, A actions and S draws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from pmdecide._decisions.loss import LossLike
from pmdecide._drawing.style import LegendEntry, Style, plain, style, styles_of_actions, tint
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.risk import interval
from pmdecide._models.fitted import FittedModel
from pmdecide._theory import views
from pmdecide._types import ByLabel, Label

# More rows would hide the regions behind them.
_MOST_ROWS_SHOWN = 1500

# Enough to place the edge of a band by eye, and few enough to compute at every point of a grid.
_N_DRAWS = 200

# Numbers in one block of draws, and the fewest points to spread a block's overhead over.
_BLOCK_CELLS = 2**20
_LEAST_BLOCK_POINTS = 4

# How many standard deviations of each class the limits take in. Rows, where shown, widen them further.
_REACH_WITH_ROWS = 2.5
_REACH_WITHOUT_ROWS = 3.3

# The share of each axis's range that is added at either end.
_MARGIN = 0.04

# Random directions that trace an ellipsoid closely enough to box it.
_N_DIRECTIONS = 200

# A transform may run off to infinity. So a class may reach only this many times as far as its spread
# close to its centre, at `_SMALL_RADIUS` standard deviations, would suggest.
_MOST_STRETCH = 1.5
_SMALL_RADIUS = 0.1

# About a second's arithmetic for a grid. A point costs each member (features + overhead)² for each class.
_GRID_WORK = 1e9
_OVERHEAD_IN_FEATURES = 8
_MOST_COARSENING = 4

# Added to each later action's log regret, so that the first wins a tie, as it does in `decide`.
_TIE_BREAK = 1e-10

# Above the logarithm of any float, and finite, so that contours can interpolate it.
_HUGE_LOG_REGRET = 1e3

# Past this, a legend cannot afford to give each class's colour twice.
_MOST_REGIONS_REPEATED = 12


def feature_view(
    fitted: FittedModel,
    features: Sequence[Label] | None,
    n_axes: int,
    loss: LossLike | None,
    prevalence: ByLabel[float] | None,
) -> views.View:
    """The problem along some features. They need no naming if the model has just `n_axes` of them."""
    return views.View.of(views.Axes.of(fitted, features, n_axes), loss, prevalence)


def fisher_view(fitted: FittedModel, loss: LossLike | None, prevalence: ByLabel[float] | None) -> views.View:
    """The problem in the plane that best separates the classes' means."""
    return views.View.of(views.FisherPlane.through(fitted), loss, prevalence)


def plane_view(
    fitted: FittedModel,
    features: Sequence[Label] | None,
    loss: LossLike | None,
    prevalence: ByLabel[float] | None,
) -> views.View:
    """The problem in two features, or in Fisher's plane if there are more and none are chosen."""
    if features is None and len(fitted.model.numeric_columns) > 2:
        return fisher_view(fitted, loss, prevalence)
    return feature_view(fitted, features, 2, loss, prevalence)


@dataclass(frozen=True, eq=False)
class Scene:
    """A `view` of a decision problem, framed for drawing.

    Unless `with_rows`, nothing in the scene comes from a training row, not even its limits.
    """

    view: views.View
    with_rows: bool = False
    stated_limits: ArrayLike | None = None

    @property
    def n_axes(self) -> int:
        """m."""
        return len(self.view.axes.titles)

    @property
    def has_draws(self) -> bool:
        """Whether the model's parameters are uncertain, so that there are intervals to show."""
        return not self.view.fitted.known

    @cached_property
    def shown_classes(self) -> Ints:
        """The positions of the classes that have something to show: a declared class may have had no rows."""
        fitted = self.view.fitted
        if fitted.summary is None:
            return np.arange(len(fitted.classes))
        return np.flatnonzero(fitted.summary.class_counts)

    @property
    def centres(self) -> Floats:
        """The centre of each class's outline, `(K, m, 1)`."""
        return self.view.axes.around_classes(np.zeros((self.n_axes, 1)))

    @cached_property
    def action_styles(self) -> list[Style]:
        """The look of each action."""
        return styles_of_actions(self.view.actions, self.view.fitted.classes, self.view.costs)

    @cached_property
    def limits(self) -> Floats:
        """The low and the high end of each axis, `(m, 2)`."""
        if self.stated_limits is not None:
            return _read_limits(self.stated_limits, self.n_axes)
        points, _ = self._rows
        if points.size:
            low, high = self._box_around_classes(_REACH_WITH_ROWS)
            low = np.minimum(low, points.min(axis=1))
            high = np.maximum(high, points.max(axis=1))
        else:
            low, high = self._box_around_classes(_REACH_WITHOUT_ROWS)
        margin = _MARGIN * (high - low)
        halfway_to_floor = (low + self.view.axes.floor) / 2
        return np.transpose([np.maximum(low - margin, halfway_to_floor), high + margin])

    def grid(self, n: int) -> Floats:
        """Even points within the limits, `(m, n, …, n)`; fewer where many features make each one costly."""
        fitted = self.view.fitted
        widths = [member.design.size + _OVERHEAD_IN_FEATURES for member in fitted.model.members]
        work_per_point = len(fitted.classes) * sum(width**2 for width in widths)
        affordable = (_GRID_WORK / work_per_point) ** (1 / self.n_axes)
        n_steps = int(np.clip(affordable, n / _MOST_COARSENING, n))
        steps = [np.linspace(low, high, n_steps) for low, high in self.limits]
        return np.array(np.meshgrid(*steps, indexing="ij"))

    def advantages(self, grid: Floats) -> Floats:
        """Each action's advantage on a `grid`, `(A, n, …, n)`: positive where it is best."""
        probabilities = self.view.probabilities(grid.reshape(self.n_axes, -1))
        return self.advantages_under(probabilities.reshape(-1, *grid.shape[1:]))

    def advantages_under(self, probabilities: Floats) -> Floats:
        """The log ratio of the best other action's regret to each one's own, which interpolates well.

        `probabilities` is `(K, …)`, and the result `(A, …)`.
        """
        costs = self.view.costs
        regrets = np.tensordot(costs - costs.min(axis=0), probabilities, 1)
        log_regrets = np.log(regrets + TINY)
        actions_last = log_regrets.T
        actions_last += _TIE_BREAK * np.arange(len(costs))

        least = log_regrets.min(axis=0)
        is_best = log_regrets == least
        second_least = np.where(is_best, _HUGE_LOG_REGRET, log_regrets).min(axis=0)
        return np.where(is_best, second_least, least) - log_regrets

    def intervals(self, points: Floats, quantities: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The ends `(Q, n)` of the 89% intervals of some `quantities` at `points`.

        `quantities` takes draws of the class probabilities `(K, n, S)` to a new array `(Q, n, S)`.
        """
        view = self.view
        sampling = replace(view.fitted.sampling, chains=1, draws=_N_DRAWS, progressbar=False)
        draws = view.fitted.model.draws(sampling)
        cells_per_point = max(view.costs.shape) * sampling.size
        block_size = rows_per_block(cells_per_point, _BLOCK_CELLS, least=_LEAST_BLOCK_POINTS)
        parts = []
        for part in slices(points.shape[1], block_size):
            probabilities = draws.probabilities(view.axes.block(points[:, part]), view.shares, joint=False)
            parts.append(interval(quantities(probabilities)))
        low, high = np.concatenate(parts, axis=-1)
        return low, high

    def region_entries(self, actions: Sequence[int] | Ints) -> list[LegendEntry]:
        """The legend's entries for the regions of the actions at these positions."""
        view = self.view
        if len(actions) > _MOST_REGIONS_REPEATED and view.actions.isin(view.fitted.classes).all():
            return []
        entries: list[LegendEntry] = []
        for action in actions:
            colour = self.action_styles[action].colour
            patch = Patch(facecolor=tint(colour), edgecolor=tint(colour, 0.6))
            entries.append((patch, f"decide {plain(view.actions[action])}"))
        return entries

    def mark_classes(self, ax: Axes) -> list[LegendEntry]:
        """Draw the rows, or else the classes' centres, and give the classes' entries for the legend."""
        points, labels = self._rows
        if len(labels):
            marks = [points[:, labels == k] for k in self.shown_classes]
            area = float(np.clip(6000 / len(labels), 7, 22))  # the more rows, the smaller their marks
        else:
            marks = list(self.centres[self.shown_classes])
            area = 45

        entries: list[LegendEntry] = []
        for k, coordinates in zip(self.shown_classes, marks, strict=True):
            colour, marker, _ = style(k)
            ax.scatter(
                *coordinates,
                sizes=[area],
                color=colour,
                marker=marker,
                edgecolors="white",
                linewidths=0.3,
                zorder=3,
            )
            handle = Line2D([], [], color=colour, marker=marker, linestyle="")
            entries.append((handle, plain(self.view.fitted.classes[k])))
        return entries

    @cached_property
    def _rows(self) -> tuple[Floats, Ints]:
        """A sample `(m, n)` of the training rows that have a place on the axes, and their classes."""
        dataset = self.view.fitted.dataset
        if dataset is None or not self.with_rows:
            return np.empty((self.n_axes, 0)), np.empty(0, int)
        sample = dataset.sample(_MOST_ROWS_SHOWN).labelled_block()
        points = self.view.axes.locate(sample.block)
        is_complete = ~np.isnan(points).any(axis=0)
        return points[:, is_complete], sample.labels[is_complete]

    def _box_around_classes(self, radius: float) -> tuple[Floats, Floats]:
        """The low and the high corner `(m,)` of the box around every class's ellipsoid of this radius."""
        directions = np.random.default_rng(0).normal(size=(self.n_axes, _N_DIRECTIONS))
        directions /= np.linalg.norm(directions, axis=0)
        centres = self.centres[self.shown_classes]
        near = self.view.axes.around_classes(_SMALL_RADIUS * directions)[self.shown_classes]
        far = self.view.axes.around_classes(radius * directions)[self.shown_classes]

        spread = np.abs(near - centres).max(axis=2, keepdims=True) / _SMALL_RADIUS
        farthest = _MOST_STRETCH * radius * spread
        outlines = far.clip(centres - farthest, centres + farthest)
        return outlines.min(axis=(0, 2)), outlines.max(axis=(0, 2))


def _read_limits(stated: ArrayLike, n_axes: int) -> Floats:
    """The user's limits, as `(m, 2)`."""
    numbers = np.array(stated, float)
    if numbers.size == 2 * n_axes and np.isfinite(numbers).all():
        limits = numbers.reshape(n_axes, 2)
        if (limits[:, 0] < limits[:, 1]).all():
            return limits
    raise ValueError(f"`limits` must be a finite (low, high) for each axis, not {stated!r}.")
