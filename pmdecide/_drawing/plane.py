"""Decision regions in a plane."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import ndimage

from pmdecide._drawing.scene import Scene
from pmdecide._drawing.style import (
    GREY,
    INK,
    LegendEntry,
    add_caption,
    add_legend,
    new_axes,
    plain,
    style,
    tint,
)
from pmdecide._math.arrays import Floats
from pmdecide._math.risk import INTERVAL

# Points along each axis: enough for a boundary to look smooth.
_GRID_STEPS = 220

# The band needs draws at every point, so it takes a coarser grid and interpolates.
_BAND_GRID_STEPS = 56
_BAND_REFINEMENT = 5

# One every three degrees, and the first again.
_ELLIPSE_POINTS = 121
_LINE_WIDTH_BY_RADIUS = {1: 1.3, 2: 0.8}

_SHADE = (0.1, 0.1, 0.1, 0.14)
_CLEAR = (0.0, 0.0, 0.0, 0.0)


def draw_regions(scene: Scene, ellipses: bool, uncertainty: bool, ax: Axes | None = None) -> Axes:
    """The region of each action, with the classes' `ellipses` and the boundaries' `uncertainty` if wanted."""
    view = scene.view
    grid = scene.grid(_GRID_STEPS)
    advantages = scene.advantages(grid)
    taken = [action for action, advantage in enumerate(advantages) if advantage.max() > 0]
    colours = [scene.action_styles[action].colour for action in taken]

    ax = new_axes(height=4.8) if ax is None else ax
    for action, colour in zip(taken, colours, strict=True):
        _draw_region(ax, grid, advantages[action], colour)
    entries = scene.mark_classes(ax) + scene.region_entries(taken)
    if ellipses:
        entries.append(_draw_ellipses(ax, scene))
    if uncertainty and scene.has_draws and len(view.actions) > 1:
        entries.append(_draw_band(ax, scene, dotted=GREY in colours))  # a shade would not show on grey

    xlabel, ylabel = map(plain, view.axes.titles)
    ax.set(xlim=scene.limits[0], ylim=scene.limits[1], xlabel=xlabel, ylabel=ylabel)
    add_caption(ax, view.axes.caption)
    add_legend(ax, entries)
    return ax


def _draw_region(ax: Axes, grid: Floats, advantage: Floats, colour: str) -> None:
    """Tint where an action's `advantage` is positive, and outline that if it is not everywhere."""
    ax.contourf(*grid, advantage, [0, np.inf], colors=[tint(colour)], zorder=0)
    if advantage.min() < 0:
        ax.contour(*grid, advantage, [0], colors=INK, linewidths=1.0, zorder=2)


def _draw_ellipses(ax: Axes, scene: Scene) -> LegendEntry:
    """Outline each class, or each of its components, at Mahalanobis distances 1 and 2."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS)
    circle = np.array([np.cos(angles), np.sin(angles)])
    for radius, width in _LINE_WIDTH_BY_RADIUS.items():
        classes, outlines = scene.view.axes.around_components(radius * circle)
        for k, points in zip(classes, outlines, strict=True):
            if k in scene.shown_classes:
                ax.plot(*points, color=style(k).colour, linewidth=width, zorder=4)

    label = "1 and 2 sd"
    if len(classes) > len(scene.view.fitted.classes):
        label += " of\neach component"
    n_members = len(scene.view.fitted.model.members)
    if n_members > 1:  # an average has no ellipses of its own
        label += f" under just\none of {n_members} members"
    return Line2D([], [], color=GREY, linewidth=1), label


def _draw_band(ax: Axes, scene: Scene, dotted: bool) -> LegendEntry:
    """Shade or dot where some action's advantage over the others has an interval that holds zero."""
    grid = scene.grid(_BAND_GRID_STEPS)
    doubt = _doubt(scene, grid)
    fill = _CLEAR if dotted else _SHADE
    hatch = "...." if dotted else None
    if doubt.max() > 0:
        band = ax.contourf(*map(_refined, grid), doubt, [0, np.inf], colors=[fill], hatches=[hatch], zorder=1)
        band.set(edgecolor=GREY, linewidth=0)
    return Patch(facecolor=fill, edgecolor=GREY, hatch=hatch, linewidth=0), f"boundary's {INTERVAL:.0%} band"


def _doubt(scene: Scene, grid: Floats) -> Floats:
    """On the refined `grid`, how far zero lies inside the interval of any action's advantage."""
    lows, highs = scene.intervals(grid.reshape(2, -1), scene.advantages_under)
    depths = []
    for low, high in zip(lows, highs, strict=True):
        # Each end is smooth, so refining them apart keeps whole a band that is narrower than the grid.
        fine_low = _refined(low.reshape(grid.shape[1:]))
        fine_high = _refined(high.reshape(grid.shape[1:]))
        depths.append(np.minimum(-fine_low, fine_high))
    return np.max(depths, axis=0)


def _refined(values: Floats) -> Floats:
    """`values` on a finer grid, by bilinear interpolation."""
    return ndimage.zoom(values, _BAND_REFINEMENT, order=1)
