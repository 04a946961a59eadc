"""The decision surface in three features."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from pmdecide._math.isosurface import zero_surface
from pmdecide._theory.views import Axes, View
from pmdecide.plots._scene import Scene, fitted_of
from pmdecide.plots._style import axes, legend, plain, style

if TYPE_CHECKING:
    from pmdecide._public.classifier import Classifier

_LIGHT, _OPACITY = np.array([0.3, -0.5, 0.81]), 0.55


def decision_surface(
    classifier: "Classifier",
    loss: Any = None,
    *,
    features: Sequence[Hashable] | None = None,
    prevalence: Any = None,
    data: bool = True,
    limits: Any = None,
    ax: Axes3D | None = None,
) -> Axes3D:
    """The surfaces on which the action changes, in three features. Arguments are as in `decision_regions`.

    `ax` must have been made with `projection="3d"`.
    """
    if not isinstance(ax, Axes3D | None):
        raise TypeError("A surface needs three-dimensional axes: `figure.add_subplot(projection='3d')`.")
    view = View.of(Axes.of(fitted_of(classifier), features, 3), loss, prevalence)
    scene = Scene(view, data, limits)
    grid = scene.grid(32)
    advantages = scene.advantages(grid)
    winner, colours = advantages.argmax(axis=0).ravel(), []
    faces: list[np.ndarray] = []
    canvas = axes(ax, (7.6, 5.2), "3d")
    entries = scene.scatter(canvas)
    for action in np.unique(winner):
        triangles, outside = zero_surface(advantages[action], grid.reshape(3, -1))
        for other in np.unique(winner[outside][winner[outside] > action]):
            colour = style(len(view.fitted.classes) + len(faces)).colour
            own = triangles[winner[outside] == other]
            sides = (own[:, 1:] - own[:, :1]) / np.ptp(scene.limits, axis=1)
            normals = np.cross(sides[:, 0], sides[:, 1])
            lit = np.abs(normals @ _LIGHT) / np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
            faces.append(own)
            colours.append(np.outer(0.6 + 0.4 * lit, to_rgb(colour)))
            label = f"{plain(view.actions[action])} | {plain(view.actions[other])}"
            entries.append((Patch(color=colour, alpha=_OPACITY, linewidth=0), label))
    if faces:
        look = {"facecolors": np.vstack(colours), "alpha": _OPACITY, "edgecolors": "none"}
        canvas.add_collection3d(Poly3DCollection(np.vstack(faces), rasterized=True, **look))
    canvas.computed_zorder = False  # keeps the rows visible through the surface
    for axis, title, ends in zip("xyz", view.axes.titles, scene.limits, strict=True):
        canvas.set(**{f"{axis}label": plain(title), f"{axis}lim": ends})
    canvas.locator_params(nbins=5)
    canvas.set_box_aspect(None, zoom=0.92)
    if ax is None:
        canvas.view_init(elev=18, azim=_best_azimuth(scene))
        canvas.figure.set_layout_engine("none")  # it cannot measure three-dimensional axes
        canvas.set_position((0.0, 0.03, 0.72, 0.97))
    legend(canvas, entries, anchor=1.06)
    return canvas


def _best_azimuth(scene: Scene) -> float:
    """The oblique view that shows the classes' centres farthest apart."""
    centres = scene.view.axes.around_classes(np.zeros((3, 1)))[scene.present, :2, 0]
    options = np.radians([-60, -30, -120, -150])
    across = centres / np.ptp(scene.limits[:2], axis=1) @ [-np.sin(options), np.cos(options)]
    return float(np.degrees(options[across.var(axis=0).argmax()]))
