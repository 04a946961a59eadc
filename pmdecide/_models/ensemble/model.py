"""A weighted average of the class probabilities of several models, which is a model like any other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._data.screening import Outliers
from pmdecide._math.arrays import Floats, Ints, Precision
from pmdecide._math.bayes_rule import log_scores_of, with_prevalence
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.marginals import mixture_moments
from pmdecide._math.outliers import OutlierEvidence
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.convergence import Chains, Sampler
from pmdecide._models.design import Design
from pmdecide._models.ensemble.density import MixedDensity
from pmdecide._models.ensemble.names import member_dim, member_name
from pmdecide._models.feature_density import FeatureDensity
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.pattern_calibration import is_complete
from pmdecide._models.proportions import Proportions
from pmdecide._models.registry import model_from_stored, register
from pmdecide._models.sampling import Sampling, Stream
from pmdecide._models.stored import Group, Variable, coordinates
from pmdecide._models.stored_parts import evidence_from_stored, evidence_to_stored
from pmdecide._models.tree import PosteriorVariable

if TYPE_CHECKING:
    import pymc as pm

_LEAST_MEMBER_DRAWS = 1000  # which find the ends of an 89% interval to within 2% of its width


@register("ensemble")
@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(ClassModel):
    """The linear pool of `models` (Stone, 1961), heaviest first, with uncertain `weights` `(M,)`.

    The members are always averaged under the trained prevalence, where the weights were learned. Only
    then does the average move to another prevalence, in draws just as in the predictive.
    `value_range` `(2, d)` holds the least and the greatest training value of each numeric feature in use.
    """

    models: tuple[ClassModel, ...]
    weights: Proportions
    value_range: Floats
    outlier_evidence: OutlierEvidence | None = None

    @classmethod
    def of(cls, models: Sequence[ClassModel], weights: Proportions, value_range: Floats) -> Self:
        """The members have the same classes, prevalence and numeric features."""
        first = models[0]
        return cls(
            classes=first.classes,
            design=Design.of_all_columns(first.design.schema),
            prevalence=first.prevalence,
            models=tuple(models),
            weights=weights,
            value_range=value_range,
        )

    @property
    def members(self) -> tuple[ClassModel, ...]:
        return self.models

    @property
    def member_weights(self) -> Floats:
        return self.weights.mean

    @property
    def numeric_columns(self) -> Ints:
        return self.models[0].numeric_columns

    @property
    def component_classes(self) -> Ints:
        """Several members' components cannot be matched with each other, so each class then counts as one."""
        return self.models[0].component_classes if len(self.models) == 1 else super().component_classes

    def component_shares(self, block: Block) -> Floats:
        return (
            self.models[0].component_shares(block)
            if len(self.models) == 1
            else super().component_shares(block)
        )

    def encodings(self, block: Block) -> Iterator[Block]:
        """`block` as each member sees it. Members with one design share the work."""
        by_design: dict[bytes, Block] = {}
        for member in self.models:
            key = member.design.key
            if key not in by_design:
                by_design[key] = member.design.encode(block)
            yield by_design[key]

    def row_weights(self, weights: Floats, encodings: Sequence[Block]) -> Floats:
        """The members' `weights` `(M,)` or `(M, S)`; or `(M, n)` or `(M, n, S)` if they differ among these rows.

        What a member is not relied on for goes to those that are relied on wholly.
        """
        reliances = [member.reliance(rows) for member, rows in zip(self.models, encodings, strict=True)]
        is_whole = np.array([reliance is None for reliance in reliances])
        if is_whole.all():
            return weights
        n_rows = encodings[0].numbers.shape[1]
        by_row = np.array([np.ones(n_rows) if reliance is None else reliance for reliance in reliances])
        shared = np.einsum("mn,m...->mn...", by_row, weights)
        shared[is_whole] *= (1 - shared[~is_whole].sum(axis=0)) / weights[is_whole].sum(axis=0)
        return shared

    def probabilities_of_encoded(self, encoded: Block, prevalence: Floats | None = None) -> Floats:
        if len(self.models) == 1:
            return self.models[0].probabilities(encoded, prevalence)
        pairs = list(zip(self.models, self.encodings(encoded), strict=True))
        each = (member.probabilities_of_encoded(rows) for member, rows in pairs)
        average = _weighted_sum(each, self.row_weights(self.weights.mean, [rows for _, rows in pairs]))
        return average if prevalence is None else with_prevalence(average, self.prevalence.mean, prevalence)

    def log_score(self, encoded: Block) -> Floats:
        return log_scores_of(self.probabilities_of_encoded(encoded), self.prevalence.mean[:, None])

    def draws(self, sampling: Sampling) -> "EnsembleDraws":
        return EnsembleDraws(self, sampling)

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        left_out = [member.leave_one_out(dataset, progress_label) for member in self.models]
        average = np.empty_like(left_out[0].probabilities)

        def pool(rows: slice) -> None:
            block = dataset.rows.block(rows)
            weights = self.weights.mean
            if not is_complete(block):
                weights = self.row_weights(weights, list(self.encodings(block)))
            average[:, rows] = _weighted_sum((member.probabilities[:, rows] for member in left_out), weights)

        for_blocks(pool, len(dataset), rows_per_block(len(dataset.schema.features)))
        return replace(left_out[0], probabilities=average)

    @cached_property
    def density(self) -> FeatureDensity | None:
        return MixedDensity.of(self.models, self.weights.mean)

    @property
    def assumptions(self) -> str:
        if len(self.models) == 1:
            return self.models[0].assumptions
        parts = [
            f"{weight:.0%}: {member.assumptions}."
            for weight, member in zip(self.weights.mean, self.models, strict=True)
        ]
        return " ".join([f"An average of {len(parts)} members.", *parts])

    @property
    def priors(self) -> list[str]:
        if len(self.models) == 1:
            return self.models[0].priors
        lines = [
            "each Gaussian's means and covariances ~ normal-inverse-Wishart, centred on independent features"
        ]
        without_density = [member for member in self.models if member.density is None]
        return lines + list(dict.fromkeys(line for member in without_density for line in member.priors))

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return tuple(dict.fromkeys(sampler for member in self.models for sampler in member.samplers))

    def diagnostics(self) -> list[Chains]:
        return [
            chains._replace(share=weight * chains.share)
            for member, weight in zip(self.models, self.weights.mean, strict=True)
            for chains in member.diagnostics()
        ]

    @property
    def unlabelled_weight(self) -> float:
        return float(self.weights.mean @ [member.unlabelled_weight for member in self.models])

    @property
    def unconverged(self) -> tuple[str, ...]:
        return tuple(trouble for member in self.models for trouble in member.unconverged)

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> Self:
        """The members and their weights stay as they were chosen."""
        members = [member.updated(more, summary, sampling) for member in self.models]
        merged = self.of(members, self.weights, value_range(summary, self.numeric_columns))
        return replace(merged, outlier_evidence=self.outlier_evidence)

    def setting_aside(self, outliers: Outliers) -> Self:
        members = tuple(member.setting_aside(outliers) for member in self.models)
        return replace(self, models=members, outlier_evidence=self.outlier_evidence or outliers.evidence)

    def probabilities(self, block: Block, prevalence: Floats | None = None) -> Floats:
        return self.given_outliers(super().probabilities(block, prevalence), block)

    def given_outliers(self, probabilities: Floats, block: Block) -> Floats:
        """The members' average `probabilities`, moved in place by what the rows' outliers say."""
        evidence = self.outlier_evidence
        return probabilities if evidence is None else evidence.applied(probabilities, block.numbers)

    def plug_in(self, summary: DataSummary) -> Self:
        members = [member.plug_in(summary) for member in self.models]
        known = self.of(members, Proportions(self.weights.mean), self.value_range)
        return replace(known, outlier_evidence=self.outlier_evidence)

    def roughly(self) -> Self:
        return replace(self, models=tuple(member.roughly() for member in self.models))

    def without_rows(self) -> Self:
        return replace(self, models=tuple(member.without_rows() for member in self.models))

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.ensemble.pymc_model import build_model

        assert self.weights.counts is not None
        variables = self.draws(Sampling(draws=1000)).variables()
        return build_model(self, variables, self.weights.counts, self.value_range, rows())

    def to_stored(self) -> Group:
        assert self.weights.counts is not None
        names = [self.design.schema.numeric[column] for column in self.numeric_columns]
        variables = {
            **coordinates(range(len(self.models)), "member"),
            **coordinates(names, "used"),
            "weight": Variable(("member",), self.weights.mean),
            "weight_concentration": Variable(("member",), self.weights.counts),
            "low": Variable(("used",), self.value_range[0]),
            "high": Variable(("used",), self.value_range[1]),
        }
        children = {f"member_{number}": member.to_stored() for number, member in enumerate(self.models)}
        evidence = evidence_to_stored(self.outlier_evidence, self.design.schema)
        return Group({"kind": self.kind}, variables, children) | evidence

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        weights = Proportions(group.array("weight", "member"), group.array("weight_concentration", "member"))
        groups = [group.children[f"member_{number}"] for number in range(len(weights.mean))]
        members = [model_from_stored(member, schema, classes) for member in groups]
        model = cls.of(members, weights, np.array([group.array("low", "used"), group.array("high", "used")]))
        return replace(model, outlier_evidence=evidence_from_stored(group))


def value_range(summary: DataSummary, columns: Ints) -> Floats:
    return np.array([summary.low[columns], summary.high[columns]])


def _weighted_sum(probabilities: Iterator[Floats], weights: Floats) -> Floats:
    """Of the members' `probabilities`, which are overwritten. `weights` are as `Ensemble.row_weights` gives them."""
    total = next(probabilities)
    weights = weights.astype(total.dtype)
    total *= weights[0]
    for term, weight in zip(probabilities, weights[1:], strict=True):
        term *= weight
        total += term
    return total


class EnsembleDraws(Draws):
    """Draw s averages draw s of every member, under draw s of the weights.

    The members draw from the same random numbers, so their errors go together as they do in truth.
    """

    model: Ensemble

    def __init__(self, model: Ensemble, sampling: Sampling, repeats: int = 1) -> None:
        """Each draw of the average serves so many `repeats` in a row, under other draws of the prevalence."""
        super().__init__(model, sampling)
        self._repeats = repeats

    @cached_property
    def members(self) -> tuple[Draws, ...]:
        sampling = replace(self.sampling, draws=self.sampling.draws // self._repeats)
        return tuple(member.draws(sampling) for member in self.model.models)

    @cached_property
    def for_summaries(self) -> Draws:
        """With so few draws of each member that all together cost about as much as one model."""
        most = min(len(self.model.models) + 1, self.sampling.size // _LEAST_MEMBER_DRAWS)
        repeats = max((n for n in range(1, most + 1) if self.sampling.draws % n == 0), default=1)
        return (
            self
            if repeats == 1 or len(self.model.models) == 1
            else EnsembleDraws(self.model, self.sampling, repeats)
        )

    @cached_property
    def weights(self) -> Floats:
        """`(M, S)`."""
        return self.model.weights.sample(self.members[0].sampling.size, self.sampling.rng(Stream.WEIGHTS))

    @property
    def n_parameters(self) -> int:
        return sum(member.n_parameters for member in self.members)

    def probabilities(
        self,
        block: Block,
        prevalence: Floats | None = None,
        joint: bool = True,
        precision: Precision = np.float64,
    ) -> Floats:
        return self.model.given_outliers(super().probabilities(block, prevalence, joint, precision), block)

    def probabilities_of_encoded(
        self, encoded: Block, prevalence: Floats | None, joint: bool, precision: Precision
    ) -> Floats:
        if len(self.members) == 1:
            return self.members[0].probabilities(encoded, prevalence, joint, precision)
        trained = self.model.prevalence.mean
        encodings = list(self.model.encodings(encoded))
        pairs = zip(self.members, encodings, strict=True)
        each = (member.probabilities_of_encoded(rows, trained, joint, precision) for member, rows in pairs)
        average = _weighted_sum(each, self.model.row_weights(self.weights, encodings))
        if self._repeats > 1:
            average = average.repeat(self._repeats, axis=-1)
        return with_prevalence(average, trained, self.prevalence if prevalence is None else prevalence)

    def log_score(self, encoded: Block, joint: bool, precision: Precision) -> Floats:
        trained = self.model.prevalence.mean
        return log_scores_of(
            self.probabilities_of_encoded(encoded, trained, joint, precision), trained[:, None, None]
        )

    @cached_property
    def _feature_moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation, `(S, K, d)`, of the mixture of the members' densities."""
        moments = [member.feature_moments(self.model.value_range) for member in self.members]
        with_density = {j: pair for j, pair in enumerate(moments) if pair is not None}
        means, variances = zip(*with_density.values(), strict=True)
        weights = [self.weights[j, :, None, None] for j in with_density]
        mean, variance = mixture_moments(weights, means, variances)
        return mean, np.sqrt(variance)

    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        model = self.model
        if model.density is None or not len(model.numeric_columns):
            return {}
        names = [model.design.schema.numeric[column] for column in model.numeric_columns]
        coords = {"class": coordinate(model.classes), "feature": coordinate(names)}
        return {
            "mean": PosteriorVariable(coords, lambda: self._feature_moments[0], needs_parameters=True),
            "sd": PosteriorVariable(coords, lambda: self._feature_moments[1], needs_parameters=True),
        }

    def variables(self) -> dict[str, PosteriorVariable]:
        """What describes the average comes first. The members' own parameters follow, under their numbers."""
        variables = self.parameter_variables()
        nested: dict[str, PosteriorVariable] = {}
        for number, member in enumerate(self.members):
            own = member.parameter_variables()
            variables |= {name: variable for name, variable in member.variables().items() if name not in own}
            nested |= {
                member_name(number, name): _without_feature_names(variable, number)
                for name, variable in own.items()
                if not (name == "sd" and "covariance" in own)  # it is that one's diagonal
            }
        variables["weight"] = PosteriorVariable(
            {"member": np.arange(len(self.members))}, lambda: self.weights.T
        )
        return variables | nested


def _without_feature_names(variable: PosteriorVariable, number: int) -> PosteriorVariable:
    coords = {
        member_dim(number, dim): labels if dim == "class" else np.arange(len(labels))
        for dim, labels in variable.coords.items()
    }
    return variable._replace(coords=coords)
