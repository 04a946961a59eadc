"""A fit as a plain value: its members, their weights, and the draws that its seed fixes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.drawn_predictive import DrawnPredictive
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.parameters import Parameters
from pmdecide._messages import warn
from pmdecide._models.member import Member
from pmdecide._models.novelty import NoveltyDetector
from pmdecide._models.posteriors import AugmentedPosterior
from pmdecide._models.proportions import Proportions, level_log_table
from pmdecide._models.sampled import REMEDY, SampledPosterior
from pmdecide._models.sampling import LEVELS, ORDER, PARAMETERS, PREVALENCE, TEMPER, Sampling
from pmdecide._models.specs import Model

MOST_DRAWN_NUMBERS = 250_000_000  # 2 GB
# Past these sizes, deciding draws row by row: for summaries of single rows, and for sums over rows.
_JOINT_NUMBERS = {False: 12_000_000, True: 40_000_000}


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`members` come heaviest first. `model` and `census` are None where parameters are simply known.

    Without `training` rows, the `stored_` fields stand in for what they would give.
    """

    model: Model | None
    schema: Schema
    classes: pd.Index
    members: tuple[Member, ...]
    weights: Floats
    prevalence: Proportions
    sampling: Sampling
    census: DataSummary | None = None
    training: Dataset | None = None
    stored_envelope: NoveltyDetector | None = None
    stored_check: Mapping[str, tuple[str, str | None]] | None = None
    stored_mix: tuple[Any, ...] | None = None
    notes: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Draws are not pickled: the seed brings them back."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def lead(self) -> Member:
        return self.members[0]

    def only(self, position: int) -> Self:
        """One member, as a fit by itself."""
        return replace(self, members=(self.members[position],), weights=np.ones(1), stored_check=None)

    def without_rows(self) -> Self:
        """The same fit, holding no training row."""
        for member in self.members:
            if isinstance(member.posterior, AugmentedPosterior):
                member.posterior.completed()
        return replace(self, training=None, stored_envelope=self.envelope)

    def warn_if_unconverged(self) -> None:
        if isinstance(posterior := self.lead.posterior, SampledPosterior) and posterior.troubles:
            warn(
                f"This fit did not converge ({'; '.join(posterior.troubles)}), so do not act on it. {REMEDY}"
            )

    @cached_property
    def envelope(self) -> NoveltyDetector | None:
        if self.training is None or self.census is None:
            return self.stored_envelope
        return NoveltyDetector.of(self.training, self.census.varying)

    def probabilities(self, block: Block, prevalence: Floats | None = None) -> Floats:
        """The posterior predictive P(class | row), `(K, n)`.

        Members are averaged under the trained prevalence, where their weights were learned; the
        average then moves to another prevalence by Bayes' rule.
        """
        trained = self.prevalence.mean
        if len(self.members) == 1:
            shares = trained if prevalence is None else prevalence
            return class_probabilities(self.lead.log_likelihood(block), shares, self.lead.recipe.temper)
        matrices = {id(member.design): member.design for member in self.members}
        x = {key: design.matrix(block) for key, design in matrices.items()}
        average = np.zeros((len(self.classes), block.numbers.shape[1]))
        for weight, member in zip(self.weights, self.members, strict=True):
            scores = member.log_likelihood(block, x[id(member.design)])
            own = class_probabilities(scores, trained, member.recipe.temper)
            own *= weight
            average += own
        if prevalence is not None:
            average = np.maximum(average, 1e-300) * (prevalence / trained)[:, None]
            average /= average.sum(axis=0)
        return average

    def replicates(self, block: Block, prevalence: Floats | None = None) -> Floats | None:
        """`probabilities` as B parts of the draws would give them, `(K, n, B)`; None where no draws enter."""
        member, posterior = self.lead, self.lead.posterior
        if not isinstance(posterior, SampledPosterior) or not isinstance(
            posterior.predictive, DrawnPredictive
        ):
            return None
        scores = posterior.predictive.replicates(member.design.matrix(block))
        for column, levels in zip(member.design.factors, member.levels, strict=True):
            scores += levels.log_table[:, block.codes[column], None]
        shares = self.prevalence.replicates if prevalence is None else prevalence
        return class_probabilities(scores, shares, member.recipe.temper)

    def drawn_numbers(self, member: Member, n_draws: int) -> int:
        """How many numbers `n_draws` joint draws of `member` hold."""
        d, n_classes = member.design.size, len(self.classes)
        covariances = {"full": n_classes * d * d, "shared": d * d}.get(member.recipe.structure, n_classes * d)
        return n_draws * (n_classes * d + covariances + sum(levels.mean.size for levels in member.levels))

    @cached_property
    def parameters(self) -> Parameters:
        """The leading member's joint draws."""
        self.refuse_too_many(self.lead, self.sampling.size)
        return self.lead.posterior.sample(self.sampling.size, self.sampling.rng(PARAMETERS))

    def refuse_too_many(self, member: Member, n_draws: int) -> None:
        numbers = self.drawn_numbers(member, n_draws)
        if numbers > MOST_DRAWN_NUMBERS:
            most = max(1, self.sampling.draws * MOST_DRAWN_NUMBERS // numbers)
            raise MemoryError(
                f"{n_draws:,} draws for {member.design.size:,} features and {len(self.classes):,} classes would "
                f"take {numbers * 8e-9:.1f} GB; the limit is {MOST_DRAWN_NUMBERS * 8e-9:g} GB. Fit with "
                f"`draws={most}` or fewer, or with fewer features."
            )

    @cached_property
    def prevalence_draws(self) -> Floats:
        """`(K, S)`."""
        return self.prevalence.sample(self.sampling.size, self.sampling.rng(PREVALENCE))

    def level_draws(self, member: Member, n_draws: int) -> list[Floats]:
        """For each of `member`'s categorical factors, `(K, L, S)`."""
        rng = self.sampling.rng(LEVELS)
        return [levels.sample(n_draws, rng) for levels in member.levels]

    @cached_property
    def draws_per_member(self) -> list[int]:
        """The S draws are shared out by weight, and stand member after member."""
        edges = np.round(np.cumsum([0, *self.weights]) * self.sampling.size).astype(int)
        return np.diff(edges).tolist()

    def draw_order(self) -> np.ndarray:
        """An order of the S draws in which every chain holds all members."""
        size = self.sampling.size
        return self.sampling.rng(ORDER).permutation(size) if len(self.members) > 1 else np.arange(size)

    def member_parameters(self, position: int) -> Parameters:
        """The joint draws that a member adds to the S."""
        if len(self.members) == 1:
            return self.parameters
        if position not in self._cache:
            member, n_draws = self.members[position], self.draws_per_member[position]
            self.refuse_too_many(member, n_draws)
            self._cache[position] = member.posterior.sample(n_draws, self.sampling.rng(PARAMETERS, position))
        return self._cache[position]

    def temper_draws(self, position: int = 0) -> Floats:
        """The factor on a member's log likelihood, in each of the draws that it adds to the S."""
        recipe, rng = self.members[position].recipe, self.sampling.rng(TEMPER, position)
        return recipe.temper * np.exp(recipe.temper_sd * rng.standard_normal(self.draws_per_member[position]))

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        return {}

    def _drawn(
        self, position: int, joint: bool, precision: Precision
    ) -> tuple[DrawnDensity, list[Floats], Floats]:
        member, n_draws = self.members[position], self.draws_per_member[position]
        affordable = self.drawn_numbers(member, self.sampling.size) <= _JOINT_NUMBERS[joint]
        key = (position, affordable, precision)
        if key not in self._cache:
            rng = self.sampling.rng(PARAMETERS, position)
            density = None if affordable else member.posterior.rowwise(n_draws, rng, precision)
            density = density or joint_density(self.member_parameters(position), precision)
            tables = [level_log_table(draws).astype(precision) for draws in self.level_draws(member, n_draws)]
            self._cache[key] = density, tables, self.temper_draws(position)
        return self._cache[key]

    def probability_draws(
        self,
        block: Block,
        prevalence: Floats | None = None,
        joint: bool = True,
        precision: Precision = np.float64,
    ) -> Floats:
        """P(class | row, draw), `(K, n, S)`, under `prevalence` `(K,)` or `(K, S)`, or its posterior."""
        if len(self.members) > 1 and self.lead.posterior.method == "known":  # one draw must hold all members
            average = self.probabilities(block, None if prevalence is None else prevalence.ravel())
            return average[..., None].astype(precision)
        shares = self.prevalence_draws if prevalence is None else prevalence.reshape(len(self.classes), -1)
        parts, start = [], 0
        for position, (member, n_draws) in enumerate(zip(self.members, self.draws_per_member, strict=True)):
            if not n_draws:
                continue
            density, tables, tempers = self._drawn(position, joint, precision)
            scores = density(member.design.matrix(block))
            for column, table in zip(member.design.factors, tables, strict=True):
                scores += table[:, block.codes[column]]
            own = shares if shares.shape[1] == 1 else shares[:, start : start + n_draws]
            parts.append(class_probabilities(scores, own, tempers))
            start += n_draws
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1, dtype=precision)
