"""Discriminants and boundaries as polynomials."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats
from pmdecide._math.quadrics import Quadric
from pmdecide._messages import listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._public.display import Displayed, Sections
from pmdecide._theory.labelled import labelled, shape_of, summary
from pmdecide._theory.pointwise import Pointwise
from pmdecide._theory.polynomials import PairBoundary
from pmdecide._theory.scope import gaussian

_FEATURES_PRINTED = 4


class Polynomial(Displayed):
    """g(x) = xᵀ `quadratic` x + `linear`ᵀ x + `constant`, in the numeric features. Call it on rows.

    For known parameters the coefficients are pandas objects, or arrays if the features have no
    names. For a fit they are draws.
    """

    def __init__(self, fitted: FittedModel, quadric: Quadric, title: str) -> None:
        self._fitted, self._title = fitted, title
        self._centred, self._quadric = quadric, quadric.about(0 * quadric.origin)
        self._features, self._shape = fitted.schema.numeric, shape_of(fitted)

    @property
    def quadratic(self) -> Any:
        """The symmetric matrix W."""
        return labelled(
            self._quadric.quadratic, self._shape, feature=self._features, feature_bis=self._features
        )

    @property
    def linear(self) -> Any:
        """The vector w."""
        return labelled(self._quadric.linear, self._shape, feature=self._features)

    @property
    def constant(self) -> Any:
        """The number w₀."""
        return labelled(self._quadric.constant, self._shape)

    def __call__(self, new: Any) -> Any:
        """g at each row, NaN where a cell that it needs is missing: a Series, or for a fit its draws."""
        unused = np.setdiff1d(np.arange(len(self._features)), gaussian(self._fitted).design.numeric)

        def values(block: Block) -> Floats:
            block.numbers[unused] = 0.0
            return self._centred(block.numbers)

        return Pointwise(self._fitted, draws=self._shape is not None).table(new, values, "g", None)

    def _terms(self) -> pd.DataFrame:
        quadratic, linear, constant, _ = self._quadric
        names = [f"x[{name}]" if isinstance(name, int) else str(name) for name in self._features]
        terms = [("constant", constant), *zip(names, linear.T, strict=True)]
        if len(names) <= _FEATURES_PRINTED:
            for i, j in zip(*np.triu_indices(len(names)), strict=True):
                name = f"{names[i]}²" if i == j else f"{names[i]} × {names[j]}"
                terms += [(name, quadratic[:, i, j] * (1 if i == j else 2))] * bool(quadratic[:, i, j].any())
        return summary(
            np.transpose([values for _, values in terms]), self._shape, [name for name, _ in terms]
        )

    def _display(self) -> tuple[str, Sections]:
        partial = len(self._features) > _FEATURES_PRINTED and self._quadric.quadratic.any()
        return self._title, [("Terms" + ", besides those in .quadratic" * bool(partial), self._terms())]


class Boundary(Polynomial):
    """Where two classes, or two actions, are equally good: g(x) = 0, with g positive on the first's side.

    g is the log likelihood ratio, plus the log prior odds, minus `threshold`.
    """

    def __init__(self, divide: PairBoundary, a: Hashable, b: Hashable) -> None:
        super().__init__(
            divide.fitted, divide.quadric, f"Boundary, positive for {quoted(a)} against {quoted(b)}"
        )
        self._divide, self._sides = divide, (a, b)

    @property
    def threshold(self) -> float:
        """The log posterior odds at which the loss is indifferent; 0 for minimum error."""
        return self._divide.threshold

    @property
    def kind(self) -> str:
        """The surface's shape; for a fit, the most probable of `kinds`.

        One of `"hyperplane"`, `"hyperplane pair"`, `"sphere"`, `"ellipsoid"`, `"paraboloid"` and
        `"hyperboloid"`; or, degenerate, `"cone"`, `"elliptic cylinder"`, `"parabolic cylinder"`,
        `"hyperbolic cylinder"`, `"one class wins everywhere"` or `"a tie everywhere"`.
        """
        return str(self.kinds.index[0])

    @property
    def kinds(self) -> pd.Series:
        """The posterior probability of each shape."""
        return pd.Series(self._divide.kinds).value_counts(normalize=True).rename("probability")

    @property
    def point(self) -> Any:
        """x₀, where a hyperplane cuts the line through the two means."""
        if self._quadric.quadratic.any() or self.kind != "hyperplane":
            raise ValueError(f"Only one hyperplane has such a point, and this boundary is {self.kind!r}.")
        return labelled(self._divide.point(), self._shape, feature=gaussian(self._fitted).design.names)

    def _roots(self) -> Floats:
        if len(self._features) != 1:
            raise ValueError(
                f"Roots and intervals need one numeric feature, but there are [{listed(self._features)}]. "
                "Use the classifier's `.regions(feature=...)`, which integrates the others out."
            )
        return self._centred.roots()

    @property
    def roots(self) -> Any:
        """With one feature, where the sign changes, rising. A fit's draws hold NaN for a root they lack."""
        roots = self._roots()
        return labelled(roots, self._shape, root=range(2)) if self._shape else roots[~np.isnan(roots)]

    @property
    def intervals(self) -> dict[Hashable, list[tuple[float, float]]]:
        """With one feature and known parameters, the intervals that each side wins."""
        if self._shape:
            raise ValueError("Each draw has its own intervals. Use `.roots`, or the fit's `.regions()`.")
        edges = [-np.inf, *self.roots.tolist(), np.inf]
        a, b, c, _ = (part.item() for part in self._centred)
        side = int((c if np.isinf(c) else a or -b or c) < 0)  # who wins far to the left
        pieces = list(pairwise(edges))
        return {label: pieces[(position + side) % 2 :: 2] for position, label in enumerate(self._sides)}

    def _display(self) -> tuple[str, Sections]:
        title, sections = super()._display()
        shapes = [
            f"{kind}: {share:.0%} of draws" if self._shape else str(kind)
            for kind, share in self.kinds.items()
        ]
        return title, [("Kind", shapes), *sections]
