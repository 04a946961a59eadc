"""Discriminants and boundaries as polynomials."""

from itertools import combinations_with_replacement, pairwise

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats
from pmdecide._math.quadrics import Quadric
from pmdecide._messages import listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._public.display import Displayed, Sections
from pmdecide._theory.labelled import (
    Matrix,
    Vector,
    draw_shape,
    draws_array,
    labelled_matrix,
    labelled_number,
    labelled_vector,
    summary_table,
)
from pmdecide._theory.pointwise import Pointwise
from pmdecide._theory.polynomials import PairBoundary
from pmdecide._theory.scope import sole_member
from pmdecide._types import Label, Table

# The products of more features than this would fill the screen.
_MOST_FEATURES_WITH_PRODUCTS_PRINTED = 4


class Polynomial(Displayed):
    """g(x) = xᵀ `quadratic` x + `linear`ᵀ x + `constant`, in the numeric features. Call it on rows.

    For known parameters the coefficients are pandas objects, or arrays if the features have no
    names. For a fit they are draws. Made by `.discriminant(label)`.

    Examples:
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> model.discriminant("ill").linear.to_dict()
        {'x': 2.0}
    """

    def __init__(self, fitted: FittedModel, quadric: Quadric, title: str) -> None:
        self._fitted = fitted
        self._title = title
        self._features = fitted.schema.numeric
        self._shape = draw_shape(fitted)
        # Values are computed about an origin among the data, where no large terms cancel.
        self._centred = quadric
        self._coefficients = quadric.about_zero()

    @property
    def quadratic(self) -> Matrix:
        """The symmetric matrix W.

        Examples:
            >>> model = pmd.known({"a": [0, 0], "b": [2, 1]}, np.diag([1, 4]))
            >>> model.discriminant("b").quadratic
            array([[-0.5  ,  0.   ],
                   [ 0.   , -0.125]])
        """
        return labelled_matrix(
            self._coefficients.quadratic, self._shape, feature=self._features, feature_bis=self._features
        )

    @property
    def linear(self) -> Vector:
        """The vector w.

        Examples:
            >>> model = pmd.known({"a": [0, 0], "b": [2, 1]}, np.diag([1, 4]))
            >>> model.discriminant("b").linear
            array([2.  , 0.25])
        """
        return labelled_vector(self._coefficients.linear, self._shape, feature=self._features)

    @property
    def constant(self) -> float:
        """The number w₀; for a fit, an `Estimate`.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).boundary("ill", "well").constant
            -2.0
        """
        return labelled_number(self._coefficients.constant, self._shape)

    def __call__(self, new: Table) -> pd.Series | xr.DataArray:
        """g at each row.

        Args:
            new: The rows.

        Returns:
            A value per row, NaN where a cell that it needs is missing; for a fit, its draws.

        Examples:
            >>> g = pmd.known({"well": 0, "ill": 2}, covariances=1).boundary("ill", "well")
            >>> g([[0.0], [1.0], [3.0]]).tolist()
            [-2.0, 0.0, 4.0]
        """
        unused = np.setdiff1d(np.arange(len(self._features)), self._fitted.model.numeric_columns)

        def values(block: Block) -> Floats:
            block.numbers[unused] = 0.0  # a missing cell would give NaN even with a coefficient of zero
            return self._centred(block.numbers)

        return Pointwise(self._fitted, draws=not self._fitted.known).series(new, values, "g")

    def _terms(self, with_products: bool) -> pd.DataFrame:
        """The coefficient of each monomial. Products that are zero in every draw are left out."""
        quadratic, linear, constant, _ = self._coefficients
        names = [f"x[{name}]" if isinstance(name, int) else str(name) for name in self._features]
        terms = [("constant", constant), *zip(names, linear.T, strict=True)]
        if with_products:
            for i, j in combinations_with_replacement(range(len(names)), 2):
                if not quadratic[:, i, j].any():
                    continue
                if i == j:
                    terms.append((f"{names[i]}²", quadratic[:, i, i]))
                else:
                    terms.append((f"{names[i]} × {names[j]}", 2 * quadratic[:, i, j]))
        monomials, coefficients = zip(*terms, strict=True)
        return summary_table(np.transpose(coefficients), self._shape, monomials)

    def _display(self) -> tuple[str, Sections]:
        with_products = len(self._features) <= _MOST_FEATURES_WITH_PRODUCTS_PRINTED
        heading = "Terms"
        if not with_products and self._coefficients.quadratic.any():
            heading += ", besides those in .quadratic"
        return self._title, [(heading, self._terms(with_products))]


class Boundary(Polynomial):
    """Where two classes, or two actions, are equally good: g(x) = 0, with g positive on the first's side.

    g is the log likelihood ratio, plus the log prior odds, minus `threshold`. Made by `.boundary(a, b)`.

    Examples:
        >>> model = pmd.known({"a": [3, 6], "b": [3, -2]}, {"a": np.diag([0.5, 2]), "b": np.diag([2, 2])})
        >>> boundary = model.boundary("a", "b")
        >>> boundary.kind
        'paraboloid'
        >>> boundary.linear.round(2)
        array([4.5, 4. ])
    """

    def __init__(self, surface: PairBoundary, a: Label, b: Label) -> None:
        title = f"Boundary, positive for {quoted(a)} against {quoted(b)}"
        super().__init__(surface.fitted, surface.quadric, title)
        self._surface = surface
        self._positive_side = a
        self._negative_side = b

    @property
    def threshold(self) -> float:
        """The log posterior odds at which the loss is indifferent; 0 for minimum error.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> round(model.boundary("wait", "treat", loss).threshold, 3)  # ln 9
            2.197
        """
        return self._surface.threshold

    @property
    def kind(self) -> str:
        """The surface's shape; for a fit, the most probable of `kinds`.

        One of `"hyperplane"`, `"hyperplane pair"`, `"sphere"`, `"ellipsoid"`, `"paraboloid"` and
        `"hyperboloid"`; or, degenerate, `"cone"`, `"elliptic cylinder"`, `"parabolic cylinder"`,
        `"hyperbolic cylinder"`, `"one class wins everywhere"` or `"a tie everywhere"`.

        Examples:
            >>> pmd.known({"a": [0, 0], "b": [1, 1]}, {"a": 1, "b": 4}).boundary("a", "b").kind
            'sphere'
        """
        return str(self.kinds.index[0])

    @property
    def kinds(self) -> pd.Series:
        """The posterior probability of each shape.

        Examples:
            >>> pmd.known({"a": [0, 0], "b": [1, 1]}, covariances=1).boundary("a", "b").kinds.to_dict()
            {'hyperplane': 1.0}
        """
        return pd.Series(self._surface.kinds).value_counts(normalize=True).rename("probability")

    @property
    def point(self) -> Vector:
        """x₀, where a hyperplane cuts the line through the two means.

        Examples:
            >>> pmd.known({"a": [0, 0], "b": [2, 4]}, covariances=1).boundary("a", "b").point
            array([1., 2.])
        """
        if self._coefficients.quadratic.any() or self.kind != "hyperplane":
            raise ValueError(f"Only one hyperplane has such a point, and this boundary is {self.kind!r}.")
        features = sole_member(self._fitted).design.names
        return labelled_vector(self._surface.point(), self._shape, feature=features)

    @property
    def roots(self) -> Floats | xr.DataArray:
        """With one feature, where the sign changes, rising. A fit's draws hold NaN for a root they lack.

        Examples:
            >>> nested = pmd.known({"narrow": 0, "wide": 0}, {"narrow": 1, "wide": 9})
            >>> nested.boundary("narrow", "wide").roots.round(3)
            array([-1.572,  1.572])
        """
        if len(self._features) != 1:
            raise ValueError(
                f"Roots and intervals need one numeric feature, but there are [{listed(self._features)}]. "
                "Use the classifier's `.regions(feature=...)`, which integrates the others out."
            )
        roots = self._centred.roots()
        if self._shape is None:
            return roots[~np.isnan(roots)]
        return draws_array(roots, self._shape, {"root": range(2)})

    @property
    def intervals(self) -> dict[Label, list[tuple[float, float]]]:
        """With one feature and known parameters, the intervals that each side wins.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).boundary("well", "ill").intervals
            {'well': [(-inf, 1.0)], 'ill': [(1.0, inf)]}
        """
        if self._shape is not None:
            raise ValueError("Each draw has its own intervals. Use `.roots`, or the fit's `.regions()`.")
        edges = [-np.inf, *np.asarray(self.roots).tolist(), np.inf]
        pieces = list(pairwise(edges))
        # The sign changes at every root, so the sides take turns.
        from_first = pieces[0::2]
        from_second = pieces[1::2]
        if self._centred.negative_far_left():
            return {self._positive_side: from_second, self._negative_side: from_first}
        return {self._positive_side: from_first, self._negative_side: from_second}

    def _display(self) -> tuple[str, Sections]:
        title, sections = super()._display()
        if self._shape is None:
            lines = [self.kind]
        else:
            lines = [f"{kind}: {share:.0%} of draws" for kind, share in self.kinds.items()]
        return title, [("Kind", lines), *sections]
