"""One class's normal density, and its geometry."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pmdecide._data.by_feature import LEAST_EIGENVALUE, read_vector
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.densities import LOG_2PI, MultivariateT, log_determinants
from pmdecide._math.directions import principal_axes, signs_toward
from pmdecide._messages import quoted
from pmdecide._public.display import Displayed, Sections
from pmdecide._theory.labelled import (
    DrawShape,
    Matrix,
    Vector,
    draws_array,
    labelled_matrix,
    labelled_number,
    labelled_vector,
    summary_table,
)
from pmdecide._theory.scope import refuse_too_many_rows
from pmdecide._types import ByLabel, Label, Table


class PrincipalAxes(NamedTuple):
    """The eigendecomposition of a covariance. Made by `Normal.principal_axes`.

    Attributes:
        variances: The eigenvalues Λ, largest first.
        directions: The unit eigenvectors Φ, as columns.

    Examples:
        >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, [[2, 1], [1, 2]]).density("a")
        >>> variances, directions = normal.principal_axes
        >>> variances.round(2), directions[:, 0].round(2)
        (array([3., 1.]), array([0.71, 0.71]))
    """

    variances: Vector
    directions: Matrix


class Ellipsoid(NamedTuple):
    """The points within a Mahalanobis distance of the mean. Made by `Normal.ellipsoid`.

    Attributes:
        centre: The mean.
        semi_axes: Their lengths, longest first.
        directions: Their unit vectors, as columns.
        radius: The Mahalanobis distance.
        volume: In the features' units; for a fit, an `Estimate`.

    Examples:
        >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("a")
        >>> ellipse = normal.ellipsoid(0.95)
        >>> round(ellipse.radius, 2), round(ellipse.volume, 1)
        (2.45, 37.6)
    """

    centre: Vector
    semi_axes: Vector
    directions: Matrix
    radius: float
    volume: float


class Normal(Displayed):
    """N(μ, Σ): plain values for known parameters, and draws for a fit. Made by `.density(label)`.

    Examples:
        >>> model = pmd.known({"a": {"u": 0, "v": 0}, "b": {"u": 3, "v": 1}}, {"u": 1, "v": 4})
        >>> model.density("b").covariance
             u    v
        u  1.0  0.0
        v  0.0  4.0
    """

    def __init__(
        self, mean: Floats, covariance: Floats, shape: DrawShape, schema: Schema, used: Ints
    ) -> None:
        self._mean = mean  # (S, d)
        self._covariance = covariance  # (S, d, d)
        self._shape = shape
        self._schema = schema
        self._used = used  # the positions of its d features among the schema's numeric ones
        self._features = [schema.numeric[column] for column in used]

    @property
    def mean(self) -> Vector:
        """μ.

        Examples:
            >>> pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("b").mean
            array([3., 1.])
        """
        return labelled_vector(self._mean, self._shape, feature=self._features)

    @property
    def covariance(self) -> Matrix:
        """Σ.

        Examples:
            >>> pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("b").covariance
            array([[1., 0.],
                   [0., 4.]])
        """
        return labelled_matrix(
            self._covariance, self._shape, feature=self._features, feature_bis=self._features
        )

    @property
    def entropy(self) -> float:
        """½ ln det(2πe Σ), in nats; for a fit, an `Estimate`.

        Examples:
            >>> round(pmd.known({"a": 0, "b": 2}, covariances=1).density("a").entropy, 3)
            1.419
        """
        log_det = log_determinants(self._cholesky())
        return labelled_number((log_det + len(self._features) * (1 + LOG_2PI)) / 2, self._shape)

    @property
    def principal_axes(self) -> PrincipalAxes:
        """Λ and Φ in Σ = ΦΛΦᵀ.

        Examples:
            >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("a")
            >>> normal.principal_axes.variances
            array([4., 1.])
        """
        variances, directions = principal_axes(self._covariance)
        return PrincipalAxes(self._by_axis(variances), self._by_feature_and_axis(directions))

    @property
    def whitening(self) -> Matrix:
        """A = ΦΛ^(−1/2), under which Aᵀx has the identity for its covariance.

        Examples:
            >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, [[2, 1], [1, 2]]).density("a")
            >>> np.allclose(normal.transform(normal.whitening).covariance, np.eye(2))
            True
        """
        directions, sd, _ = np.linalg.svd(self._cholesky())  # keeps small variances beside huge ones
        _, principal_directions = principal_axes(self._covariance)
        signs = signs_toward(principal_directions, directions)
        return self._by_feature_and_axis(directions * (signs / sd[:, None]))

    def ellipsoid(self, probability: float = 0.89) -> Ellipsoid:
        """The smallest region that holds `probability` of the density.

        Args:
            probability: Between 0 and 1.

        Returns:
            The region's centre, axes and size.

        Examples:
            >>> normal = pmd.known({"a": 0, "b": 2}, covariances=1).density("a")
            >>> normal.ellipsoid(0.95).semi_axes.round(2)
            array([1.96])
        """
        if not 0 < probability < 1:
            raise ValueError(f"`probability` must lie between 0 and 1, not {quoted(probability)}.")
        d = len(self._features)
        radius = float(np.sqrt(special.chdtri(d, 1 - probability)))
        log_volume_of_ball = d / 2 * np.log(np.pi * radius**2) - special.gammaln(d / 2 + 1)
        volume = np.exp(log_volume_of_ball + log_determinants(self._cholesky()) / 2)
        variances, directions = principal_axes(self._covariance)
        return Ellipsoid(
            centre=self.mean,
            semi_axes=self._by_axis(radius * np.sqrt(variances)),
            directions=self._by_feature_and_axis(directions),
            radius=radius,
            volume=labelled_number(volume, self._shape),
        )

    def mahalanobis(self, new: Table) -> pd.Series | xr.DataArray:
        """Each row's distance √((x − μ)ᵀΣ⁻¹(x − μ)), over the cells that it has.

        Args:
            new: The rows.

        Returns:
            A distance per row; for a fit, its draws.

        Examples:
            >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("a")
            >>> normal.mahalanobis([[3, 8], [np.nan, 8]]).tolist()
            [5.0, 4.0]
        """
        rows = self._schema.read(new)
        cholesky = self._cholesky()
        n_draws = len(cholesky)
        refuse_too_many_rows(len(rows), n_draws)
        distances = np.empty((n_draws, len(rows)))
        for part in slices(len(rows), rows_per_block(len(self._features))):
            x = rows.block(part).numbers[self._used]
            for s in range(n_draws):
                density = MultivariateT(self._mean[s, None], cholesky[s, None])
                distances[s, part] = np.sqrt(density.distances(x).squared[0])
        if self._shape is None:
            return pd.Series(distances[0], rows.index, name="mahalanobis")
        return draws_array(distances, self._shape, {"row": rows.index})

    def transform(self, matrix: ArrayLike | pd.DataFrame | ByLabel[float]) -> Self:
        """The density N(Aᵀμ, AᵀΣA) of Aᵀx.

        Args:
            matrix: A, with a row per feature and a column per new feature: an array, or a DataFrame
                matched by its index. One vector gives one new feature.

        Returns:
            The density of the new features, which are named as the columns are.

        Examples:
            >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("b")
            >>> total = normal.transform([1, 1])
            >>> total.mean, total.covariance
            (array([4.]), array([[5.]]))
        """
        columns = _columns_of(matrix)
        a = np.transpose([read_vector(column, self._features, "matrix") for column in columns.values()])
        mean = self._mean @ a
        covariance = a.T @ self._covariance @ a
        return type(self)(mean, covariance, self._shape, Schema(tuple(columns), {}), np.arange(len(columns)))

    def project(self, direction: ArrayLike | ByLabel[float]) -> Self:
        """The density of the position along a line.

        Args:
            direction: A vector along the line, in the features' order or by feature. It is scaled to
                length one.

        Returns:
            A density of one feature.

        Examples:
            >>> normal = pmd.known({"a": [0, 0], "b": [3, 1]}, np.diag([1, 4])).density("b")
            >>> normal.project([3, 4]).mean.round(2)
            array([2.6])
        """
        vector = read_vector(direction, self._features, "direction")
        if not vector.any():
            raise ValueError("`direction` is zero throughout. Give a vector that points along the line.")
        return self.transform(vector / np.linalg.norm(vector))

    def _sd(self) -> Floats:
        return np.sqrt(np.diagonal(self._covariance, axis1=1, axis2=2))

    def _is_singular(self) -> bool:
        """Whether it is so in any draw, as a transform can make it."""
        sd = self._sd()
        if not sd.all():
            return True
        correlation = self._covariance / sd[:, None] / sd[..., None]
        return bool(np.linalg.eigvalsh(correlation).min() < LEAST_EIGENVALUE)

    def _cholesky(self) -> Floats:
        if self._is_singular():
            raise ValueError(
                "This density is flat in some direction. Map it by linearly independent columns."
            )
        return np.linalg.cholesky(self._covariance)

    def _by_axis(self, values: Floats) -> Vector:
        return labelled_vector(values, self._shape, axis=range(len(self._features)))

    def _by_feature_and_axis(self, values: Floats) -> Matrix:
        return labelled_matrix(values, self._shape, feature=self._features, axis=range(len(self._features)))

    def _display(self) -> tuple[str, Sections]:
        return "Normal density", [
            ("Mean", summary_table(self._mean, self._shape, self._features)),
            ("Standard deviation", summary_table(self._sd(), self._shape, self._features)),
        ]


def _columns_of(matrix: ArrayLike | pd.DataFrame | ByLabel[float]) -> dict[Label, object]:
    """The columns by name, or by position if they have no names. A vector is one column."""
    if isinstance(matrix, Mapping | pd.Series) or np.ndim(matrix) == 1:
        return {0: matrix}
    if np.ndim(matrix) != 2 or not np.size(matrix):
        raise ValueError(f"`matrix` must be one matrix or vector, but its shape is {np.shape(matrix)}.")
    if isinstance(matrix, pd.DataFrame):
        return dict(matrix.items())
    return dict(enumerate(np.transpose(matrix)))
