"""A classifier seen along a few axes, through its real predictive. Serves every model with a density.

Points on m axes are `(m, n)`. The model's outline only places and turns the axes. It lies on the scale
of a design matrix, which is the data's own unless the features are transformed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._data.features import LARGEST_VALUE, Block
from pmdecide._data.frames import tidy
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import IS_FILLED
from pmdecide._decisions.labelling import as_cells
from pmdecide._decisions.loss import LossLike
from pmdecide._limits import MOST_COVARIANCE_NUMBERS
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.directions import fisher_directions
from pmdecide._math.parameters import Parameters
from pmdecide._math.risk import conditional_risks, first_least
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.arguments import actions_and_costs, stated_shares
from pmdecide._theory.regions import find_regions, grid_offsets
from pmdecide._theory.scope import outline
from pmdecide._types import ByLabel, Label

_FAR_BELOW = -1e30  # on the design's scale; undoing a transform takes it to the least possible value


class _Ellipsoids(NamedTuple):
    """The classes' typical means `(K, m)`, and their covariances `(K, m, m)`, or `(1, m, m)` if shared."""

    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Axes:
    """m chosen numeric features, in the data's units, with all else missing and so integrated out.

    `used` are their positions among the numeric features that the model uses.
    """

    fitted: FittedModel
    used: Ints

    @classmethod
    def of(cls, fitted: FittedModel, features: Sequence[Label] | None, size: int) -> Self:
        """The `size` axes that `features` names. None stands for all of the model's numeric features."""
        names = outline(fitted).design.numeric_names
        wanted = counted(size, "numeric feature")
        if len(names) < size:
            raise ValueError(f"This needs {wanted}, but the model uses only [{listed(names)}].")

        if features is None:
            chosen = names
        elif isinstance(features, str):
            chosen = [features]
        else:
            chosen = [tidy(name) for name in features]
        for name in chosen:
            if name not in names:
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
        """One for each axis."""
        names = self._design.numeric_names
        chosen = [names[position] for position in self.used]
        return [f"feature {name}" if isinstance(name, int) else str(name) for name in chosen]

    @property
    def caption(self) -> str:
        """What the axes leave out; empty if nothing."""
        n_others = len(self.fitted.schema.columns) - len(self.used)
        return f"{counted(n_others, 'other feature')} integrated out" if n_others else ""

    @property
    def floor(self) -> Floats:
        """What each axis must stay above, `(m,)`: zero where its logarithm is taken."""
        lowest = self._on_axes(np.full((len(self.titles), 1), _FAR_BELOW))
        return np.nan_to_num(lowest[:, 0], nan=-np.inf)

    def around_classes(self, offsets: Floats) -> Floats:
        """`(K, m, n)`: the points at `offsets` `(m, n)`, in standard deviations, from each class's centre."""
        return self._around(self._marginals, offsets)

    def around_components(self, offsets: Floats) -> tuple[Ints, Floats]:
        """Each component's class `(C,)`; and as `around_classes`, `(C, m, n)`."""
        density = self.fitted.model.density
        assert density is not None  # or there would be no axes
        classes, typical = density.components
        return classes, self._around(self._marginals_of(typical), offsets)

    def _around(self, marginals: _Ellipsoids, offsets: Floats) -> Floats:
        mean, covariance = self._ellipsoids(marginals)
        by_class = mean[:, :, None] + np.linalg.cholesky(covariance) @ offsets
        return np.array([self._on_axes(points) for points in by_class])

    def block(self, points: Floats) -> Block:
        """The rows that lie at `points`. Their cells on the axes are not blank, which may be evidence too."""
        schema = self.fitted.schema
        n_points = points.shape[1]
        numbers = np.full((len(schema.numeric), n_points), np.nan)
        numbers[self._design.numeric[self.used]] = points
        codes = np.full((len(schema.categorical), n_points), MISSING, np.int16)
        on_axes = {schema.numeric[column] for column in self._design.numeric[self.used]}
        for name, panel in schema.blanks.items():
            if on_axes.intersection(panel):
                codes[schema.code_row(name)] = IS_FILLED
        return Block(numbers, codes)

    def locate(self, block: Block) -> Floats:
        """The points at which rows lie."""
        return block.numbers[self._design.numeric[self.used]]

    @cached_property
    def _design(self) -> Design:
        return outline(self.fitted).design

    @cached_property
    def _marginals(self) -> _Ellipsoids:
        """The classes over the `used` features, on the design's scale."""
        return self._marginals_of(outline(self.fitted).parameters)

    def _marginals_of(self, typical: Parameters) -> _Ellipsoids:
        factor = typical.factor[0][:, self.used]
        if typical.independent:
            factor = factor[..., None] * np.eye(len(self.used))
        return _Ellipsoids(typical.mean[0][:, self.used], factor @ factor.mT)

    def _in_data_units(self, x: Floats) -> Floats:
        """Values of the `used` features, from the design's scale."""
        if self._design.transform is None:
            return x
        all_features = np.zeros((len(self._design.numeric), x.shape[1]))
        all_features[self.used] = x
        return self._design.in_data_units(all_features)[self.used]

    def _ellipsoids(self, marginals: _Ellipsoids) -> _Ellipsoids:
        """The `marginals`, in m coordinates in which they are ellipsoids."""
        return marginals

    def _on_axes(self, points: Floats) -> Floats:
        """From the coordinates of `_ellipsoids` to those of the axes."""
        return self._in_data_units(points)


class _Projection(NamedTuple):
    """Between a plane and the d features, on the design's scale."""

    centre: Floats  # (d, 1)
    onto_plane: Floats  # (2, d)
    from_plane: Floats  # (d, 2)


@dataclass(frozen=True, eq=False)
class FisherPlane(Axes):
    """The plane through the centre of the classes that the first two of Fisher's discriminants span."""

    @classmethod
    def through(cls, fitted: FittedModel) -> Self:
        """In the space of all the model's numeric features, of which there must be two or more."""
        n_numeric = len(outline(fitted).design.numeric)
        if len(fitted.classes) * n_numeric**2 > MOST_COVARIANCE_NUMBERS:
            raise ValueError(
                f"Fisher's plane through {n_numeric:,} features would take too much memory. Name two features, "
                "as in `plots.decision_regions(fit, features=[...])`."
            )
        return cls.of(fitted, None, max(n_numeric, 2))

    @property
    def titles(self) -> list[str]:
        if len(self.fitted.classes) > 2:
            return ["Fisher discriminant 1", "Fisher discriminant 2"]
        shared = len(self._marginals.covariance) == 1
        second = "An uncorrelated direction" if shared else "Direction of most unlike spread"
        return ["Fisher discriminant", second]

    @property
    def caption(self) -> str:
        if len(self.used) <= 2:
            return ""
        return f"A slice through {len(self.used):,} features; the classes are projected onto it"

    def block(self, points: Floats) -> Block:
        centre, _, from_plane = self._projection
        features = self._in_data_units(centre + from_plane @ points)
        return super().block(features.clip(-LARGEST_VALUE, LARGEST_VALUE))

    def locate(self, block: Block) -> Floats:
        centre, onto_plane, _ = self._projection
        return onto_plane @ (self._design.matrix(block)[self.used] - centre)

    @cached_property
    def _projection(self) -> _Projection:
        mean, covariance = self._marginals
        prevalence = self.fitted.model.prevalence.mean
        directions = fisher_directions(mean[None], covariance[None], prevalence[None])[0].T
        centre = prevalence @ mean
        return _Projection(centre[:, None], directions[:2], np.linalg.inv(directions)[:, :2])

    def _ellipsoids(self, marginals: _Ellipsoids) -> _Ellipsoids:
        mean, covariance = marginals
        centre, onto_plane, _ = self._projection
        return _Ellipsoids((mean - centre.T) @ onto_plane.T, onto_plane @ covariance @ onto_plane.T)

    def _on_axes(self, points: Floats) -> Floats:
        return points


@dataclass(frozen=True, eq=False)
class View:
    """A decision problem on some `axes`. `costs` are `(A, K)`, and `shares` is a stated prevalence, if any."""

    axes: Axes
    actions: pd.Index
    costs: Floats
    shares: Floats | None

    @classmethod
    def of(cls, axes: Axes, loss: LossLike | None, prevalence: ByLabel[float] | None) -> Self:
        """Read the user's loss and prevalence."""
        axes.fitted.warn_if_unconverged()
        actions, costs = actions_and_costs(axes.fitted, loss)
        return cls(axes, actions, costs, stated_shares(axes.fitted, prevalence))

    @property
    def fitted(self) -> FittedModel:
        return self.axes.fitted

    def probabilities(self, points: Floats) -> Floats:
        """P(class | point), `(K, n)`."""

        def of_part(part: slice) -> Floats:
            return self.fitted.model.probabilities(self.axes.block(points[:, part]), self.shares)

        size = rows_per_block(len(self.fitted.schema.features) + len(self.fitted.classes))
        return np.hstack(list(in_parallel(of_part, slices(points.shape[1], size))))

    def chosen(self, points: Floats) -> Ints:
        """The action of least risk at each point, `(n,)`."""
        return first_least(conditional_risks(self.costs, self.probabilities(points)))

    def joint_densities(self, points: Floats) -> Floats:
        """P(class) p(point | class), `(K, n)`."""
        model = self.fitted.model
        assert model.density is not None  # or there would be no axes
        prevalence = model.prevalence.mean if self.shares is None else self.shares
        return prevalence[:, None] * np.exp(model.density.log_density(self.axes.block(points)))

    def regions(self) -> tuple[Floats, Ints]:
        """On one axis: the places where the action changes, and the actions from left to right."""
        classes, _ = self.axes.around_components(np.zeros((1, 1)))
        _, around = self.axes.around_components(grid_offsets(len(classes))[None])
        grid = np.unique(around)
        # Undoing a transform may overflow, or underflow to a zero that has no logarithm.
        usable = (np.abs(grid) < LARGEST_VALUE) & (np.abs(grid) > 1 / LARGEST_VALUE)
        return find_regions(lambda x: self.chosen(x[None]), grid[usable])


def region_table(
    fitted: FittedModel, feature: Label | None, loss: LossLike | None, prevalence: ByLabel[float] | None
) -> pd.DataFrame:
    """The decision regions along one feature, a row each."""
    axes = Axes.of(fitted, None if feature is None else [feature], 1)
    view = View.of(axes, loss, prevalence)
    cuts, chosen = view.regions()
    start = 0.0 if axes.floor[0] == 0 else -np.inf
    actions = as_cells(view.actions, chosen, pd.RangeIndex(len(chosen)))
    return pd.DataFrame({"low": [start, *cuts], "high": [*cuts, np.inf], "action": actions}, copy=False)
