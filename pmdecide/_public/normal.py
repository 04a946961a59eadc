"""One class's normal density, and its geometry."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pmdecide._data.by_feature import read_vector
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.densities import LOG_2PI, MultivariateT, log_determinants
from pmdecide._math.directions import principal_axes
from pmdecide._messages import quoted
from pmdecide._public.display import Displayed, Sections
from pmdecide._theory.labelled import Shape, draws_array, labelled, summary
from pmdecide._theory.scope import refuse_too_large


class PrincipalAxes(NamedTuple):
    """The eigenvalues Λ of a covariance, largest first, and its unit eigenvectors Φ as columns."""

    variances: Any
    directions: Any


class Ellipsoid(NamedTuple):
    """The points within Mahalanobis distance `radius` of `centre`; `directions` are columns."""

    centre: Any
    semi_axes: Any
    directions: Any
    radius: float
    volume: Any


class Normal(Displayed):
    """N(μ, Σ): plain values for known parameters, and draws for a fit. Made by `.density(label)`."""

    def __init__(self, mean: Floats, covariance: Floats, shape: Shape, schema: Schema, used: Ints) -> None:
        self._mean, self._covariance, self._shape = mean, covariance, shape
        self._schema, self._used = schema, used
        self._features, self._axes = [schema.numeric[column] for column in used], range(len(used))

    @property
    def mean(self) -> Any:
        """μ."""
        return labelled(self._mean, self._shape, feature=self._features)

    @property
    def covariance(self) -> Any:
        """Σ."""
        return labelled(self._covariance, self._shape, feature=self._features, feature_bis=self._features)

    def _factor(self) -> Floats:
        sd = np.sqrt(np.diagonal(self._covariance, axis1=1, axis2=2))
        if not sd.all() or np.linalg.eigvalsh(self._covariance / sd[:, None] / sd[..., None]).min() < 1e-14:
            raise ValueError(
                "This density is flat in some direction. Map it by linearly independent columns."
            )
        return np.linalg.cholesky(self._covariance)

    @property
    def entropy(self) -> Any:
        """½ ln det(2πe Σ), in nats."""
        return labelled((log_determinants(self._factor()) + len(self._axes) * (1 + LOG_2PI)) / 2, self._shape)

    @property
    def principal_axes(self) -> PrincipalAxes:
        """Λ and Φ in Σ = ΦΛΦᵀ."""
        variances, directions = principal_axes(self._covariance)
        return PrincipalAxes(labelled(variances, self._shape, axis=self._axes), self._columns(directions))

    @property
    def whitening(self) -> Any:
        """A = ΦΛ^(−1/2), under which Aᵀx has the identity for its covariance."""
        directions, sd, _ = np.linalg.svd(self._factor())  # keeps small variances beside huge ones
        signs = np.where((directions * principal_axes(self._covariance)[1]).sum(axis=1) < 0, -1, 1)
        return self._columns(directions * (signs / sd)[:, None])

    def _columns(self, matrix: Floats) -> Any:
        return labelled(matrix, self._shape, feature=self._features, axis=self._axes)

    def ellipsoid(self, probability: float = 0.89) -> Ellipsoid:
        """The smallest region that holds `probability` of the density."""
        if not 0 < probability < 1:
            raise ValueError(f"`probability` must lie between 0 and 1, not {quoted(probability)}.")
        d, (variances, directions) = len(self._axes), principal_axes(self._covariance)
        radius = float(np.sqrt(special.chdtri(d, 1 - probability)))
        ball = d / 2 * np.log(np.pi * radius**2) - special.gammaln(d / 2 + 1)
        volume = labelled(np.exp(ball + log_determinants(self._factor()) / 2), self._shape)
        semi_axes = labelled(radius * np.sqrt(variances), self._shape, axis=self._axes)
        return Ellipsoid(self.mean, semi_axes, self._columns(directions), radius, volume)

    def mahalanobis(self, new: Any) -> Any:
        """Each row's distance √((x − μ)ᵀΣ⁻¹(x − μ)), over the cells that it has."""
        rows, factor = self._schema.read(new), self._factor()
        refuse_too_large(len(rows) * len(factor), f"{len(rows):,} rows", "Pass fewer rows at a time.")
        out = np.empty((len(factor), len(rows)))
        for part in slices(len(rows), rows_per_block(len(self._axes))):
            x = rows.block(part).numbers[self._used]
            for s, mean in enumerate(self._mean):
                out[s, part] = np.sqrt(MultivariateT(mean[None], factor[s, None]).distances(x).squared[0])
        if self._shape:
            return draws_array(out, self._shape, {"row": rows.index})
        return pd.Series(out[0], rows.index, name="mahalanobis")

    def transform(self, matrix: Any) -> Self:
        """The density N(Aᵀμ, AᵀΣA) of Aᵀx.

        Args:
            matrix: A, with a row per feature and a column per new feature: an array, or a DataFrame
                matched by its index. One vector gives one new feature.
        """
        if isinstance(matrix, Mapping | pd.Series) or np.ndim(matrix) == 1:
            columns = {0: matrix}
        elif np.ndim(matrix) == 2 and np.size(matrix):
            columns = dict(
                matrix.items() if isinstance(matrix, pd.DataFrame) else enumerate(np.transpose(matrix))
            )
        else:
            raise ValueError(f"`matrix` must be one matrix or vector, but its shape is {np.shape(matrix)}.")
        a = np.transpose([read_vector(column, self._features, "matrix") for column in columns.values()])
        schema = Schema(tuple(columns), {})
        return type(self)(
            self._mean @ a, a.T @ self._covariance @ a, self._shape, schema, np.arange(len(columns))
        )

    def project(self, direction: Any) -> Self:
        """The density of the position along a line; `direction` is scaled to length one."""
        vector = read_vector(direction, self._features, "direction")
        if not vector.any():
            raise ValueError("`direction` is zero throughout. Give a vector that points along the line.")
        return self.transform(vector / np.linalg.norm(vector))

    def _display(self) -> tuple[str, Sections]:
        sd = np.sqrt(np.diagonal(self._covariance, axis1=1, axis2=2))
        parts = {"Mean": self._mean, "Standard deviation": sd}
        return "Normal density", [
            (name, summary(part, self._shape, self._features)) for name, part in parts.items()
        ]
