"""A classifier seen along a few axes, through its real predictive. Serves every model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.features import LARGEST, Block
from pmdecide._data.frames import tidy
from pmdecide._data.levels import MISSING
from pmdecide._decisions.loss import as_loss
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.directions import fisher_directions
from pmdecide._math.risk import first_least
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.scope import outline, stated_shares


@dataclass(frozen=True, eq=False)
class Axes:
    """m chosen numeric features, with all else missing and so integrated out. Points are `(m, n)`.

    `used` are their places among the leading member's numeric features, whose possibly transformed
    scale is called inner here.
    """

    fitted: FittedModel
    used: Ints

    @classmethod
    def of(cls, fitted: FittedModel, features: Sequence[Hashable] | None, size: int) -> Self:
        design = outline(fitted).design
        names, wanted = design.names[: len(design.numeric)], counted(size, "numeric feature")
        if len(names) < size:
            raise ValueError(f"This needs {wanted}, but the model uses only [{listed(names)}].")
        chosen = (
            names if features is None else [features] if isinstance(features, str) else [*map(tidy, features)]
        )
        for name in (name for name in chosen if name not in names):
            raise ValueError(
                f"{quoted(name)} is not among the numeric features that the model uses: {listed(names)}."
            )
        if len(chosen) != size or len(set(chosen)) != size:
            example = f"feature={quoted(names[0])}" if size == 1 else f"features=[{listed(names[:size])}]"
            raise ValueError(
                f"Choose {wanted} of {listed(names)}, as in `{example}`; the rest are integrated out."
            )
        return cls(fitted, np.array([names.index(name) for name in chosen]))

    @property
    def titles(self) -> list[str]:
        names = [outline(self.fitted).design.names[j] for j in self.used]
        return [f"feature {name}" if isinstance(name, int) else str(name) for name in names]

    @property
    def caption(self) -> str:
        others = len(self.fitted.schema.features) - len(self.used)
        return f"{counted(others, 'other feature')} integrated out" * bool(others)

    @property
    def floor(self) -> Floats:
        """What each axis must stay above: zero where its logarithm is taken."""
        return np.nan_to_num(self._placed(np.full((len(self.titles), 1), -1e30))[:, 0], nan=-np.inf)

    @cached_property
    def _inner(self) -> tuple[Floats, Floats]:
        typical = outline(self.fitted).parameters
        factor = typical.factor[0][:, self.used]
        shape = factor[..., None] ** 2 * np.eye(len(self.used)) if typical.independent else factor @ factor.mT
        return typical.mean[0][:, self.used], shape

    def _shapes(self) -> tuple[Floats, Floats]:
        return self._inner

    def _outer(self, inner: Floats) -> Floats:
        design = outline(self.fitted).design
        if design.transform is None:
            return inner
        full = np.zeros((len(design.numeric), inner.shape[1]))
        full[self.used] = inner
        with np.errstate(over="ignore", invalid="ignore"):
            return design.transform.inverse(full)[self.used]

    def _placed(self, inner: Floats) -> Floats:
        return self._outer(inner)

    def around_classes(self, offsets: Floats) -> Floats:
        """`(K, m, n)`: the points at `offsets` `(m, n)`, in standard deviations, from each class's centre."""
        mean, covariance = self._shapes()
        return np.array(
            [self._placed(inner) for inner in mean[:, :, None] + np.linalg.cholesky(covariance) @ offsets]
        )

    def block(self, points: Floats) -> Block:
        schema, n = self.fitted.schema, points.shape[1]
        numbers = np.full((len(schema.numeric), n), np.nan)
        numbers[outline(self.fitted).design.numeric[self.used]] = points
        return Block(numbers, np.full((len(schema.categorical), n), MISSING, np.int16))

    def locate(self, block: Block) -> Floats:
        return block.numbers[outline(self.fitted).design.numeric[self.used]]


@dataclass(frozen=True, eq=False)
class FisherPlane(Axes):
    """The plane through the centre of the classes that the leading member's first two discriminants span."""

    @classmethod
    def through(cls, fitted: FittedModel) -> Self:
        d = len(outline(fitted).design.numeric)
        return cls(fitted, Axes.of(fitted, None, max(d, 2)).used)

    @property
    def caption(self) -> str:
        return f"A slice through {len(self.used):,} features; the classes are projected onto it" * (
            len(self.used) > 2
        )

    @property
    def titles(self) -> list[str]:
        if len(self.fitted.classes) > 2:
            return ["Fisher discriminant 1", "Fisher discriminant 2"]
        shared = len(self._inner[1]) == 1
        return [
            "Fisher discriminant",
            "An uncorrelated direction" if shared else "Direction of most unlike spread",
        ]

    @cached_property
    def _frame(self) -> tuple[Floats, Floats, Floats]:
        """The centre `(d, 1)`, the map `(2, d)` onto the plane, and the map `(d, 2)` back from it."""
        (mean, covariance), shares = self._inner, self.fitted.model.prevalence.mean
        directions = fisher_directions(mean[None], covariance[None], shares[None])[0].T
        return (shares @ mean)[:, None], directions[:2], np.linalg.inv(directions)[:, :2]

    def _shapes(self) -> tuple[Floats, Floats]:
        (mean, covariance), (centre, onto, _) = self._inner, self._frame
        return (mean - centre.T) @ onto.T, onto @ covariance @ onto.T

    def _placed(self, inner: Floats) -> Floats:
        return inner

    def block(self, points: Floats) -> Block:
        centre, _, back = self._frame
        return super().block(self._outer(centre + back @ points).clip(-LARGEST, LARGEST))

    def locate(self, block: Block) -> Floats:
        centre, onto, _ = self._frame
        return onto @ (outline(self.fitted).design.matrix(block)[self.used] - centre)


@dataclass(frozen=True, eq=False)
class View:
    """A decision problem on some `axes`; `costs` is `(A, K)`, and `shares` a stated prevalence."""

    axes: Axes
    actions: pd.Index
    costs: Floats
    shares: Floats | None

    @classmethod
    def of(cls, axes: Axes, loss: Any, prevalence: Any) -> Self:
        axes.fitted.warn_if_unconverged()
        classes = axes.fitted.classes
        return cls(axes, *as_loss(loss, classes)._for(classes), stated_shares(axes.fitted, prevalence))

    @property
    def fitted(self) -> FittedModel:
        return self.axes.fitted

    def probabilities(self, points: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            return self.fitted.model.probabilities(self.axes.block(points[:, rows]), self.shares)

        size = rows_per_block(len(self.fitted.schema.features) + len(self.fitted.classes))
        return np.hstack(list(in_parallel(part, slices(points.shape[1], size))))

    def chosen(self, points: Floats) -> Ints:
        return first_least(self.costs @ self.probabilities(points))

    def joint_densities(self, points: Floats) -> Floats:
        """P(class) p(point | class), `(K, n)`, averaged over the members."""
        fitted, block = self.fitted, self.axes.block(points)
        density = fitted.model.density
        assert density is not None
        shares = fitted.model.prevalence.mean if self.shares is None else self.shares
        return shares[:, None] * np.exp(density.log_density(block))

    def regions(self) -> tuple[Floats, Ints]:
        """On one axis: the places where the action changes, and the actions from left to right."""
        n_each = max(101, 8000 // len(self.fitted.classes)) | 1
        x = np.unique(self.axes.around_classes(np.sinh(np.linspace(-12, 12, n_each))[None]))
        x = x[(np.abs(x) < LARGEST) & (np.abs(x) > 1 / LARGEST)]
        chosen = self.chosen(x[None])
        for _ in range(60):
            left = np.flatnonzero(np.diff(chosen))
            if not len(left):
                break
            middle = (x[left] + x[left + 1]) / 2
            x, chosen = np.insert(x, left + 1, middle), np.insert(chosen, left + 1, self.chosen(middle[None]))
        return _without_slivers(x, chosen)


def _without_slivers(x: Floats, chosen: Ints) -> tuple[Floats, Ints]:
    """Rounding can make the action flicker right at a change, or where two classes only touch."""
    left = np.flatnonzero(np.diff(chosen))
    cuts, actions = x[left], chosen[np.append(0, left + 1)]
    wide = np.diff(cuts, prepend=-np.inf, append=np.inf) > 1e-9 * np.subtract(*np.quantile(x, [0.53, 0.47]))
    starts, actions = np.append(-np.inf, cuts)[wide], actions[wide]
    changes = np.flatnonzero(np.diff(actions)) + 1
    return starts[changes], actions[np.append(0, changes)]


def region_table(fitted: FittedModel, feature: Hashable | None, loss: Any, prevalence: Any) -> pd.DataFrame:
    view = View.of(Axes.of(fitted, None if feature is None else [feature], 1), loss, prevalence)
    cuts, chosen = view.regions()
    start = 0.0 if view.axes.floor[0] == 0 else -np.inf
    columns = {"low": [start, *cuts], "high": [*cuts, np.inf], "action": view.actions.take(chosen)}
    return pd.DataFrame(columns)
