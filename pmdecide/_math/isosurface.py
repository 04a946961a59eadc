"""The surfaces between regions of a three-dimensional grid, by marching tetrahedra (Doi and Koide, 1991)."""

from itertools import permutations

import numpy as np

from pmdecide._math.arrays import Floats, Ints

# The triangles that the surface makes in a tetrahedron, by how many of its corners lie inside. Corners are
# numbered from the innermost, and a triangle is given by the three edges (inner, outer) that it cuts.
_TRIANGLES = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


def zero_surface(field: Floats, points: Floats) -> tuple[Floats, Ints]:
    """The surface on which `field` `(n, n, n)`, given at `points` `(3, n³)`, changes sign.

    Returns:
        The triangles `(T, 3, 3)`, by vertex and then by coordinate; and for each, the position `(T,)` of a
        neighbouring point that lies outside, which is where the field is not positive.
    """
    values = field.ravel()
    tetrahedra = _tetrahedra(len(field))
    innermost_first = np.argsort(-values[tetrahedra], axis=1)
    tetrahedra = np.take_along_axis(tetrahedra, innermost_first, axis=1)
    n_inside = (values[tetrahedra] > 0).sum(axis=1)

    triangles = []
    outside_points = []
    for count, cuts in _TRIANGLES.items():
        corners = tetrahedra[n_inside == count]
        for edges in cuts:
            inner = corners[:, [corner for corner, _ in edges]]
            outer = corners[:, [corner for _, corner in edges]]
            # A vertex lies where the field, taken as linear along the edge, is zero.
            fraction = values[inner] / (values[inner] - values[outer])
            edge_vectors = points.T[outer] - points.T[inner]
            triangles.append(points.T[inner] + fraction[..., None] * edge_vectors)
            outside_points.append(corners[:, -1])
    return np.concatenate(triangles), np.concatenate(outside_points)


def _tetrahedra(n: int) -> Ints:
    """The corners `(6 (n − 1)³, 4)` of tetrahedra that fill a grid, as positions among its n³ points.

    Each cube splits into six: one for each order in which a path along its edges can take the three axes.
    """
    positions = np.arange(n**3).reshape(n, n, n)
    cube_origins = positions[:-1, :-1, :-1].reshape(-1, 1, 1)
    axis_strides = [1, n, n * n]
    paths = [np.cumsum([0, *steps]) for steps in permutations(axis_strides)]
    return (cube_origins + paths).reshape(-1, 4)
