"""The decision surface in three features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from pmdecide._drawing.scene import Scene
from pmdecide._drawing.style import LegendEntry, add_legend, new_axes, plain, style
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.isosurface import zero_surface

# Points along each axis. More would give more triangles than matplotlib can turn smoothly.
_GRID_STEPS = 32

# A unit vector toward the light, and the brightness of a face that it does not reach.
_LIGHT = np.array([0.3, -0.5, 0.81])
_AMBIENT_LIGHT = 0.6

_OPACITY = 0.55

# In degrees. From each of these, all three axes can be read.
_ELEVATION = 18
_AZIMUTHS = (-60, -30, -120, -150)


class _Surface(NamedTuple):
    """The `triangles` `(n, 3 corners, 3 axes)` between the regions of two actions, given by position."""

    action: int
    neighbour: int
    triangles: Floats


def draw_surface(scene: Scene, ax: Axes3D | None = None) -> Axes3D:
    """The surfaces on which the action changes. Axes that are passed in keep their point of view."""
    surfaces = list(_surfaces(scene))
    ax = _new_axes(scene) if ax is None else ax
    entries = scene.mark_classes(ax) + _draw_surfaces(ax, scene, surfaces)
    ax.computed_zorder = False  # keeps the rows visible through the surface

    xlabel, ylabel, zlabel = map(plain, scene.view.axes.titles)
    xlim, ylim, zlim = scene.limits
    ax.set(xlabel=xlabel, ylabel=ylabel, zlabel=zlabel, xlim=xlim, ylim=ylim, zlim=zlim)
    ax.locator_params(nbins=5)
    ax.set_box_aspect(None, zoom=0.92)
    add_legend(ax, entries, anchor=1.06)
    return ax


def _surfaces(scene: Scene) -> Iterator[_Surface]:
    """A surface for each pair of actions whose regions touch."""
    grid = scene.grid(_GRID_STEPS)
    advantages = scene.advantages(grid)
    best_actions = advantages.argmax(axis=0).ravel()
    for action in np.unique(best_actions):
        triangles, points_outside = zero_surface(advantages[action], grid.reshape(3, -1))
        neighbours = best_actions[points_outside]
        for neighbour in np.unique(neighbours[neighbours > action]):
            yield _Surface(action, neighbour, triangles[neighbours == neighbour])


def _draw_surfaces(ax: Axes3D, scene: Scene, surfaces: list[_Surface]) -> list[LegendEntry]:
    """Draw them as one collection, so that matplotlib sorts all their triangles by depth together."""
    if not surfaces:
        return []
    actions = scene.view.actions
    entries: list[LegendEntry] = []
    face_colours = []
    for position, surface in enumerate(surfaces, start=len(scene.view.fitted.classes)):
        colour = style(position).colour
        face_colours.append(np.outer(_brightness(surface.triangles, scene.limits), to_rgb(colour)))
        label = f"{plain(actions[surface.action])} | {plain(actions[surface.neighbour])}"
        entries.append((Patch(color=colour, alpha=_OPACITY, linewidth=0), label))

    triangles = np.vstack([surface.triangles for surface in surfaces])
    faces = Poly3DCollection(
        triangles, facecolors=np.vstack(face_colours), alpha=_OPACITY, edgecolors="none", rasterized=True
    )
    ax.add_collection3d(faces)
    return entries


def _brightness(triangles: Floats, limits: Floats) -> Floats:
    """Of each triangle as it appears within `limits` `(3, 2)`, by Lambert's cosine law, `(n,)`."""
    sides = (triangles[:, 1:] - triangles[:, :1]) / np.ptp(limits, axis=1)
    normals = np.cross(sides[:, 0], sides[:, 1])
    cosines = np.abs(normals @ _LIGHT) / np.maximum(np.linalg.norm(normals, axis=1), TINY)
    return _AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * cosines


def _new_axes(scene: Scene) -> Axes3D:
    """Three-dimensional axes, turned to suit the scene, with room for the legend."""
    ax: Axes3D = new_axes(height=5.2, width=7.6, projection="3d")
    ax.view_init(elev=_ELEVATION, azim=_best_azimuth(scene))
    ax.figure.set_layout_engine("none")  # it cannot measure three-dimensional axes
    ax.set_position((0.0, 0.03, 0.72, 0.97))
    return ax


def _best_azimuth(scene: Scene) -> float:
    """The oblique view that shows the classes' centres farthest apart."""
    on_floor = scene.centres[scene.shown_classes, :2, 0] / np.ptp(scene.limits[:2], axis=1)
    angles = np.radians(_AZIMUTHS)
    across_page = on_floor @ [-np.sin(angles), np.cos(angles)]
    return _AZIMUTHS[across_page.var(axis=0).argmax()]
