"""The default model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import blas_threads
from pmdecide._math.stacking import FEW_ROWS, Pool, stack
from pmdecide._math.transforms import PowerTransform
from pmdecide._models.auto.designs import candidate_designs
from pmdecide._models.auto.search import Candidate, Search, uninformative_candidate
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.design import Design
from pmdecide._models.ensemble.model import Ensemble, value_range
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.pattern_calibration import Patterns, PatternTrial
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import Proportions, default_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling

# EM starts from the search's answer. Where that came from a large sample, two passes over all rows leave
# far less error than the sampling of rows does.
_EFFORT = Effort(20, 1e-2)
_EFFORT_AFTER_A_SAMPLE = Effort(2, 1e-2)
# The prior weight, against 1 for the others, of a plain Gaussian that explains the features best. Labels
# alone cannot tell it from its transformed and heavy-tailed rivals, which then only add noise and time.
_HEAD_START = 100.0
# The features' density counts in the prior for as much as this many rows' would. With few rows for each
# feature it is a poor guide, and counts for nothing.
_DENSITY_POWER = 2.0
_ROWS_PER_FEATURE_FOR_DENSITY = 3.0
_LEAST_PLAUSIBILITY = 0.02  # so that the labels can still overrule it
# The prior odds that the features say nothing. They offset the luck of the best among many candidates, which
# is greater where there are many features for each row.
_ODDS_OF_NO_INFORMATION = 3.0
_ODDS_PER_FEATURE_AND_ROW = 5.0
_LEAST_CHANCE = 0.02  # less changes too little to be worth a member


@register("auto")
@dataclass(frozen=True)
class Auto(ModelSpec):
    """The default model: a weighted average of a few calibrated fits, with nothing to tune.

    The members differ in how far they pool covariances, in their transform and in their tails. They
    are chosen and weighted by how well they predict the labels of rows left out; see `Fit.members`.

    Examples:
        >>> fit = pmd.fit(pmd.datasets.penguins(), "species", pmd.Auto())
        >>> round(sum(member.weight for member in fit.members), 6)
        1.0
    """

    _adapts: ClassVar[bool] = True

    def _fit(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel:
        plain = Design.of_varying_columns(source.schema, summary)
        validation = ValidationSample.of(source, summary)
        prevalence = default_prevalence(summary)
        effort = _EFFORT if validation.is_whole else _EFFORT_AFTER_A_SAMPLE

        with blas_threads.borrowed():
            candidates = Search(validation, candidate_designs(plain, validation)).run(
                sampling.progress_label("Fitting")
            )
            prior = _head_starts(candidates, plain, validation) * _plausibilities(candidates, validation)
            probabilities = np.array([candidate.result.probabilities for candidate in candidates])
            pool = stack(
                probabilities, validation.log_prevalence, validation.rows.labels, validation.weights, prior
            )
            chosen, shares = _with_no_information(pool, candidates, plain, validation)
            patterns = Patterns.of(validation, candidates[0].spec, candidates[0].scorer)
            members = []
            for spec, scorer, result in chosen:
                calibration = result.calibration.times(pool.factor)
                start = scorer.statistics.completed
                member = ConjugateModel.fit(
                    spec, source, summary, sampling, prevalence, calibration, start, effort
                )
                members.append(PatternTrial(patterns, spec, scorer).applied_to(member))
        weights = Proportions(shares, counts=pool.concentration * shares)
        return Ensemble.of(members, weights, value_range(summary, plain.numeric))

    def _fit_by_nuts(
        self, dataset: Dataset, summary: DataSummary, sampling: Sampling, options: Mapping[str, object]
    ) -> tuple[ClassModel, Sampling]:
        raise ValueError(
            "`Auto` averages several conjugate fits, and does not use NUTS. Name a model, as in "
            "`Gaussian('shared')`, or call `pm.sample(model=fit.members[0].model)` for one of its members."
        )


def _with_no_information(
    pool: Pool, candidates: list[Candidate], plain: Design, validation: ValidationSample
) -> tuple[list[Candidate], Floats]:
    """The pool's members and weights, heaviest first, with the chance that the features say nothing.

    The pool's gain serves as the logarithm of a pseudo-Bayes factor (Geisser and Eddy, 1979).
    """
    chosen = [candidates[position] for position in pool.candidates]
    features_per_row = (plain.size + len(plain.factors)) / validation.weights.sum()
    chance = expit(np.log(_ODDS_OF_NO_INFORMATION + _ODDS_PER_FEATURE_AND_ROW * features_per_row) - pool.gain)
    if chance < _LEAST_CHANCE:
        return chosen, pool.weights
    chosen.append(uninformative_candidate(validation, plain))
    chance = min(chance, 1 - _LEAST_CHANCE)
    weights = np.append((1 - chance) * pool.weights, chance)
    heaviest_first = np.argsort(-weights, kind="stable")
    return [chosen[position] for position in heaviest_first], weights[heaviest_first]


def _plausibilities(candidates: list[Candidate], validation: ValidationSample) -> Floats:
    """Prior weights by the candidates' log density per row, beside the best with the same design.

    Whole rows may be classified as well without a correlation that is plainly there. A row with few
    features may then rest on just that correlation.
    """
    n_rows = float(validation.weights.sum())
    if n_rows > FEW_ROWS:  # the labels then tell the candidates apart by themselves
        return np.ones(len(candidates))
    best: dict[Design, float] = {}
    for spec, _, result in candidates:
        best[spec.design] = max(result.density, best.get(spec.design, -np.inf))
    shortfalls = np.array([best[spec.design] - result.density for spec, _, result in candidates]) / n_rows
    n_features = len(candidates[0].spec.design.numeric)
    power = _DENSITY_POWER * max(0.0, 1 - _ROWS_PER_FEATURE_FOR_DENSITY * n_features / n_rows)
    return np.maximum(np.exp(-power * shortfalls), _LEAST_PLAUSIBILITY)


def _head_starts(candidates: list[Candidate], plain: Design, validation: ValidationSample) -> Floats:
    """Equal, but for a head start for a plain Gaussian that no power and no heavier tail improves on."""
    if len(plain.factors):  # the densities of text as factors and as indicators cannot be compared
        return np.ones(len(candidates))
    designs = {candidate.spec.design for candidate in candidates}
    corrections = {design: _to_data_units(design, validation) for design in designs}
    log_densities = [result.density + corrections[spec.design] for spec, _, result in candidates]
    is_plain_gaussian = [spec.design is plain and spec.nu is None for spec, _, _ in candidates]
    return 1 + _HEAD_START * softmax(log_densities) * is_plain_gaussian


def _to_data_units(design: Design, validation: ValidationSample) -> float:
    """What makes the scored rows' log density under `design` comparable with one of the plain features."""
    if design.transform is None:
        return 0.0
    if not isinstance(design.transform, PowerTransform):
        return -np.inf  # normal scores are fitted too closely to these very rows
    n_rows = max(float(validation.weights.sum()), 1.0)
    penalty = len(design.transform.powered) * np.log(n_rows) / 2  # Schwarz's (1978), for the fitted powers
    return float(design.log_jacobian(validation.rows.block) @ validation.weights - penalty)
