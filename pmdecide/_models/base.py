"""The one interface behind which every kind of model stands.

A `ModelSpec` is what the user writes. Fitted to rows it gives a `ClassModel`, whose `Draws` carry its
uncertainty. docs/architecture.md shows how to add a kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.coordinates import coordinate, level_variable
from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._data.screening import Outliers
from pmdecide._math.arrays import Floats, Ints, Precision
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.calibration import Calibration
from pmdecide._models.convergence import Chains, Sampler
from pmdecide._models.design import Design
from pmdecide._models.feature_density import FeatureDensity
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.pattern_calibration import PatternCalibration, is_complete
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling, Stream
from pmdecide._models.stored import Group, Json, coordinates
from pmdecide._models.stored_parts import design_to_stored, levels_to_stored, prevalence_to_stored
from pmdecide._models.tree import PosteriorVariable, posterior_dataset

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassModel(ABC):
    """A fitted model of the classes and their features.

    P(class | row) ∝ prevalence × exp(inverse temperature × log score). With a
    `pattern_calibration`, the inverse temperature depends on which features the row has. `levels` go with
    the design's factors. The abstract methods are all that a new kind must have; the others have defaults.
    """

    classes: pd.Index
    design: Design
    prevalence: Proportions
    levels: tuple[Proportions, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    pattern_calibration: PatternCalibration | None = None

    kind: ClassVar[str]
    """Its name in saved files, which `register` sets."""
    can_update: ClassVar[bool] = True
    """Whether its spec alone can make it again from more rows."""

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves out what was computed from the fields."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @abstractmethod
    def log_score(self, encoded: Block) -> Floats:
        """log p(row | class), up to a constant for each row, as a new array `(K, n)`.

        The rows come as `design.encode` gives them. Missing cells must be integrated out.
        """

    @abstractmethod
    def draws(self, sampling: Sampling) -> "Draws": ...

    @abstractmethod
    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        """For the rows that it was fitted to. What was chosen from all of them may stay as it is."""

    @property
    @abstractmethod
    def assumptions(self) -> str:
        """What it assumes, in plain words."""

    @classmethod
    @abstractmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        """The model that `to_stored` wrote. `common_fields` reads the fields that every kind has."""

    def to_stored(self) -> Group:
        """All that it needs to predict and to draw, and no training row. A kind adds its own fields to this."""
        settings: dict[str, Json] = {
            "kind": self.kind,
            "inverse_temperature": float(self.calibration.inverse_temperature),
            "inverse_temperature_log_sd": float(self.calibration.log_sd),
        }
        children = {
            "design": design_to_stored(self.design),
            "prevalence": prevalence_to_stored(self.prevalence),
        }
        if self.levels:
            children["levels"] = levels_to_stored(self.levels, self.design)
        if self.pattern_calibration is not None:
            children["pattern_calibration"] = self.pattern_calibration.to_stored()
        return Group(settings, coordinates(self.design.names, "feature", "feature_bis"), children)

    def probabilities(self, block: Block, prevalence: Floats | None = None) -> Floats:
        """The posterior predictive P(class | row), `(K, n)`, under `prevalence` or else its own."""
        return self.probabilities_of_encoded(self.design.encode(block), prevalence)

    def probabilities_of_encoded(self, encoded: Block, prevalence: Floats | None = None) -> Floats:
        shares = self.prevalence.mean if prevalence is None else prevalence
        scores = self.scaled_by_pattern(self.log_score(encoded), encoded)
        return class_probabilities(scores, shares, self.calibration.inverse_temperature)

    def scaled_by_pattern(self, scores: Floats, encoded: Block) -> Floats:
        """Log `scores` `(K, n)` or `(K, n, S)`, scaled in place so that one inverse temperature suits all rows."""
        if self.pattern_calibration is None:
            return scores
        factors = self.pattern_calibration.of_rows(self.design, encoded)
        if factors is not None:
            scores *= (factors if scores.ndim == 2 else factors[:, None]).astype(scores.dtype)
        return scores

    def calibrated_scores(self, scores: Floats, dataset: Dataset) -> Floats:
        """The log `scores` `(K, n)` of all these rows, each times its inverse temperature."""
        scores = self.calibration.inverse_temperature * scores

        def scale(rows: slice) -> None:
            block = dataset.rows.block(rows)
            if not is_complete(block):
                self.scaled_by_pattern(scores[:, rows], self.design.encode(block))

        if self.pattern_calibration is not None:
            for_blocks(scale, len(dataset), rows_per_block(len(dataset.schema.features)))
        return scores

    def reliance(self, encoded: Block) -> Floats | None:
        """How far an average of models should rely on it for each row, from 0 to 1; None if wholly.

        A model that cannot integrate missing cells out exactly leaves rows with many to those that can.
        """
        return None

    def replicates(self, block: Block, prevalence: Floats | None = None) -> Floats | None:
        """`probabilities` as B parts of a sampler's draws would give them, `(K, n, B)`; None if exact."""
        return None

    @property
    def members(self) -> tuple["ClassModel", ...]:
        """The models that it averages, heaviest first. Most models are their own only member."""
        return (self,)

    @property
    def member_weights(self) -> Floats:
        return np.ones(1)

    @property
    def component_classes(self) -> Ints:
        """The class `(C,)` of each of its components, ascending. Most models have one for each class."""
        return np.arange(len(self.classes))

    @property
    def component_lines(self) -> list[str]:
        """The components of each class that has several, in plain words."""
        return []

    def component_shares(self, block: Block) -> Floats:
        """P(component | class, row), `(C, n)`."""
        return np.ones((len(self.classes), block.numbers.shape[1]))

    @property
    def numeric_columns(self) -> Ints:
        """The positions, in the schema, of the numeric features that it uses."""
        return self.design.numeric

    @property
    def density(self) -> FeatureDensity | None:
        """Without one, there are no plots of regions, no checks of shape and no value of measuring."""
        return None

    @property
    def priors(self) -> list[str]:
        """Its priors on the numeric features' parameters, a line each."""
        return []

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        """How its draws arise. There is none if its parameters are taken as known."""
        return ("exact",)

    def diagnostics(self) -> list[Chains]:
        """Of every Markov chain that its probabilities or its draws rest on."""
        return []

    @property
    def unlabelled_weight(self) -> float:
        """The weight that unlabelled rows have in its likelihood, all together, where a labelled row has one."""
        return 0.0

    @property
    def unconverged(self) -> tuple[str, ...]:
        """Reasons, known since it was fitted, not to act on it."""
        return ()

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> "ClassModel":
        """With `more` rows merged in, where the earlier ones are gone. `summary` counts them all."""
        raise TypeError("This kind of model cannot merge new rows. Call `fit` on all the rows.")

    def stand_in(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> "ClassModel":
        """A like model that is quick to fit to these rows, for one whose own sampler is too slow for folds."""
        raise TypeError("This kind of model cannot be fitted again to a part of its rows.")

    def roughly(self) -> "ClassModel":
        """The same, or a likeness that is quicker on rows with missing cells, for very many imagined rows."""
        return self

    def setting_aside(self, outliers: Outliers) -> Self:
        """The same, integrating out every value as far out as these `outliers`."""
        return replace(self, design=self.design.fenced(outliers.fences))

    def plug_in(self, summary: DataSummary) -> "ClassModel":
        """With its parameters replaced by estimates, and taken as known."""
        raise TypeError("This kind of model has no plug-in classifier. Use the fit itself.")

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        """A PyMC model of the same posterior, with the names of its tree. `rows` gives the training rows."""
        raise TypeError("This kind of model has no PyMC model.")

    def without_rows(self) -> Self:
        """The same, having done all the work that it keeps training rows for."""
        if self.pattern_calibration is not None:
            self.pattern_calibration.factors.get()
        return self


class Draws(ABC):
    """S joint draws of all that is uncertain in a model: parameters, prevalence, levels and calibration.

    The seed fixes them, and each part is drawn when it is first asked for.
    """

    def __init__(self, model: ClassModel, sampling: Sampling) -> None:
        self.model = model
        self.sampling = sampling

    @abstractmethod
    def log_score(self, encoded: Block, joint: bool, precision: Precision) -> Floats:
        """The model's log score under each draw, as a new array `(K, n, S)`.

        Unless `joint`, the draws need only be right row by row: nobody sums them over rows.
        """

    @abstractmethod
    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        """The variables of its tree, other than the prevalence and the levels."""

    @property
    def n_parameters(self) -> int:
        """How many numbers one joint draw holds."""
        return sum(variable.size for variable in self.parameter_variables().values())

    @cached_property
    def prevalence(self) -> Floats:
        """`(K, S)`."""
        return self.model.prevalence.sample(self.sampling.size, self.sampling.rng(Stream.PREVALENCE))

    @cached_property
    def inverse_temperature(self) -> Floats:
        """`(S,)`."""
        return self.model.calibration.sample(self.sampling.size, self.sampling.rng(Stream.CALIBRATION))

    def levels(self, factor: int) -> Floats:
        """P(level | class) for the design's factor at this position, `(K, L, S)`."""
        self.refuse_too_many(self.model.levels[factor].mean.size)
        rng = self.sampling.rng(Stream.LEVELS, self.model.design.factors[factor])
        return self.model.levels[factor].sample(self.sampling.size, rng)

    @property
    def members(self) -> tuple["Draws", ...]:
        """The draws of the model's members."""
        return (self,)

    @property
    def for_summaries(self) -> "Draws":
        """The draws behind intervals and totals, which need their spread and no single one."""
        return self

    def feature_moments(self, value_range: Floats) -> tuple[Floats, Floats] | None:
        """The mean and the variance, `(S, K, d)`, of each class's numeric features in the data's units.

        `value_range` `(2, d)` has the least and the greatest training values. None without a density.
        """
        return None

    def probabilities(
        self,
        block: Block,
        prevalence: Floats | None = None,
        joint: bool = True,
        precision: Precision = np.float64,
    ) -> Floats:
        """P(class | row, draw), `(K, n, S)`, under `prevalence` `(K,)` or `(K, S)`, or else its own draws."""
        return self.probabilities_of_encoded(self.model.design.encode(block), prevalence, joint, precision)

    def probabilities_of_encoded(
        self, encoded: Block, prevalence: Floats | None, joint: bool, precision: Precision
    ) -> Floats:
        scores = self.model.scaled_by_pattern(self.log_score(encoded, joint, precision), encoded)
        shares = self.prevalence if prevalence is None else prevalence
        return class_probabilities(scores, shares, self.inverse_temperature)

    def refuse_too_many(self, n_numbers: int) -> None:
        """Refuse joint draws, of so many numbers each, that would not fit in memory."""
        self.sampling.refuse_too_many(n_numbers, len(self.model.numeric_columns), len(self.model.classes))

    def variables(self) -> dict[str, PosteriorVariable]:
        """Every variable of its tree, by name."""
        design = self.model.design
        classes = {"class": coordinate(self.model.classes)}
        variables = self.parameter_variables()
        variables["prevalence"] = PosteriorVariable(classes, lambda: self.prevalence.T)
        for factor, column in enumerate(design.factor_names):
            name, dim = level_variable(column)
            coords = classes | {dim: coordinate(design.schema.categorical[column])}
            variables[name] = PosteriorVariable(coords, partial(self._levels_by_draw, factor))
        return variables

    def _levels_by_draw(self, factor: int) -> Floats:
        return np.moveaxis(self.levels(factor), -1, 0)

    def tree(self, names: Collection[str] | None = None) -> xr.DataTree:
        """The draws for ArviZ: all variables, or those with these `names`."""
        variables = {name: one for name, one in self.variables().items() if names is None or name in names}
        if any(variable.needs_parameters for variable in variables.values()):
            self.refuse_too_many(self.n_parameters)
        self.refuse_too_many(sum(one.size for one in variables.values() if not one.needs_parameters))
        posterior = posterior_dataset(variables, self.sampling)
        posterior.attrs["sampler"] = ", ".join(self.model.samplers)
        return xr.DataTree.from_dict({"posterior": posterior})


class ModelSpec(ABC):
    """A kind of model with its settings, apart from any data. Users hold these, so the methods are private."""

    kind: ClassVar[str]
    """Its name in saved files, which `register` sets."""
    _adapts: ClassVar[bool] = False
    """Whether it adapts to the table, where a textbook model takes the table at its word.

    It then counts weights and copies for what they are worth, takes telling blanks as evidence, and sets
    outliers aside.
    """

    _takes_unlabelled: ClassVar[bool] = False
    """Whether `_fit` learns from a dataset's unlabelled rows."""

    @abstractmethod
    def _fit(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel: ...

    def _prepared(self) -> Self:
        """The spec as a fit keeps it."""
        return self

    def _fit_by_nuts(
        self, dataset: Dataset, summary: DataSummary, sampling: Sampling, options: Mapping[str, object]
    ) -> tuple[ClassModel, Sampling]:
        """The model, and the chains and draws that the sampler finished. `options` go to `pm.sample`."""
        raise ValueError(f"{self!r} cannot be sampled by NUTS. Leave `sampler` at 'auto'.")

    @property
    def _chooses(self) -> bool:
        """Whether it chooses by the labels, so that its choices must be made again when rows are left out."""
        return self._adapts

    @property
    def _needs_nuts(self) -> bool:
        return False
