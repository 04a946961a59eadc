"""The surfaces between regions of a three-dimensional grid, by marching tetrahedra."""

from itertools import permutations

import numpy as np

from pmdecide._math.arrays import Floats, Ints

# The edges that the surface cuts, three to a triangle, by how many leading corners lie inside.
_TRIANGLES = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


def zero_surface(field: Floats, points: Floats) -> tuple[Floats, Ints]:
    """Triangles `(T, 3, 3)` where `field` `(n, n, n)` over `points` `(3, n³)` changes sign.

    Also, for each, the position of a neighbouring point where the field is not positive.
    """
    n, values = len(field), field.ravel()
    origins = np.arange(n**3).reshape(n, n, n)[:-1, :-1, :-1].reshape(-1, 1, 1)
    corners = (origins + [np.cumsum([0, *steps]) for steps in permutations([1, n, n * n])]).reshape(-1, 4)
    corners = np.take_along_axis(corners, np.argsort(-values[corners], axis=1), axis=1)
    n_inside, triangles, outside = (values[corners] > 0).sum(axis=1), [], []
    for count, shapes in _TRIANGLES.items():
        cut = corners[n_inside == count]
        for edges in shapes:
            inner, outer = (cut[:, list(ends)] for ends in zip(*edges, strict=True))
            share = (values[inner] / (values[inner] - values[outer]))[..., None]
            triangles.append(points.T[inner] + share * (points.T[outer] - points.T[inner]))
            outside.append(cut[:, 3])
    return np.concatenate(triangles), np.concatenate(outside)
