"""Choosing and weighing the members: Gaussians first, and then rivals that must earn a place beside them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pmdecide._math.arrays import Floats
from pmdecide._math.stacking import Pool, rival_weights, stack, with_rivals
from pmdecide._models.auto.adequacy import gaussians_will_do
from pmdecide._models.auto.candidate import Candidate
from pmdecide._models.auto.designs import candidate_designs
from pmdecide._models.auto.kernels import MOST_FEATURES, kernel_candidates
from pmdecide._models.auto.mixtures import mixture_candidate
from pmdecide._models.auto.prior_weights import head_starts, plausibilities
from pmdecide._models.auto.search import Search, uninformative_candidate
from pmdecide._models.auto.unlabelled import unlabelled_rivals
from pmdecide._models.design import Design
from pmdecide._models.gaussian.pattern_calibration import Patterns
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import Proportions

_LEAST_ROWS_FOR_RIVALS = 20  # fewer make only three centres, and cannot judge a rival
_MOST_CLASSES_FOR_RIVALS = 200  # with more, there are too few centres to go round
_NATS_FOR_A_MIXTURE = 3.0  # more than a merely varied pool gains
_ODDS_AGAINST_A_MIXTURE = 10.0  # its draws take seconds, so it must do more than vary the pool
# The prior odds that the features say nothing. They offset the luck of the best among many candidates, which
# is greater where there are many features for each row.
_ODDS_OF_NO_INFORMATION = 3.0
_ODDS_PER_FEATURE_AND_ROW = 5.0
_LEAST_CHANCE = 0.02  # less changes too little to be worth a member


class Choice(NamedTuple):
    """The chosen `candidates`, heaviest first. The other fields are as in `Ensemble` and `Finishing`."""

    candidates: list[Candidate]
    weights: Proportions
    patterns: Patterns
    factor: float


class _Field(NamedTuple):
    """Some `candidates`, their `probabilities` `(candidates, K, n)` of the scored rows, and the `pool` of a few."""

    candidates: Sequence[Candidate]
    probabilities: Floats
    pool: Pool

    @property
    def pooled(self) -> Floats:
        return np.tensordot(self.pool.weights, self.probabilities[self.pool.candidates], 1)

    def challenged(
        self, rivals: Sequence[Candidate], theirs: Floats, prior_odds: float, validation: ValidationSample
    ) -> "_Field":
        """With those `rivals` in the pool whose probabilities, `theirs`, earn it against `prior_odds`."""
        weights = rival_weights(self.pooled, theirs, validation.rows.labels, validation.weights, prior_odds)
        return self.joined(rivals, theirs, weights, validation)

    def joined(
        self, rivals: Sequence[Candidate], theirs: Floats, weights: Floats, validation: ValidationSample
    ) -> "_Field":
        """With the `rivals` in the pool at these `weights`. The earlier members share what is left."""
        if not weights.any():
            return self
        labels = validation.rows.labels
        probabilities = np.concatenate([self.probabilities, theirs])
        pool = with_rivals(
            self.pool, probabilities, weights, validation.log_prevalence, labels, validation.weights
        )
        return _Field([*self.candidates, *rivals], probabilities, pool)


def choose(plain: Design, validation: ValidationSample, progress_label: str | None) -> Choice:
    designs = candidate_designs(plain, validation)
    gaussians = Search(validation, designs).run(progress_label)
    head_start = head_starts(gaussians, plain, validation)
    prior = head_start * plausibilities(gaussians, validation)
    probabilities = np.array([candidate.result.probabilities for candidate in gaussians])
    pool = stack(probabilities, validation.log_prevalence, validation.rows.labels, validation.weights, prior)
    field = _Field(gaussians, probabilities, pool)
    if _may_have_rivals(plain, validation) and not gaussians_will_do(
        field.pooled, head_start, designs, validation
    ):
        field = _with_rivals(field, designs, validation)
    if validation.dataset.unlabelled is not None:
        field = field.joined(*unlabelled_rivals(plain, field.pooled, validation), validation)
    chosen, shares = _with_no_information(field, plain, validation)
    weights = Proportions(shares, counts=field.pool.concentration * shares)
    patterns = Patterns.of(validation, gaussians[0].spec, gaussians[0].scorer)
    return Choice(chosen, weights, patterns, field.pool.factor)


def _may_have_rivals(plain: Design, validation: ValidationSample) -> bool:
    dataset = validation.dataset
    has_rows = dataset.repeats.sum() >= _LEAST_ROWS_FOR_RIVALS and bool(dataset.class_counts.all())
    return bool(has_rows) and plain.size <= MOST_FEATURES and len(dataset.classes) <= _MOST_CLASSES_FOR_RIVALS


def _with_rivals(gaussians: _Field, designs: list[Design], validation: ValidationSample) -> _Field:
    """Kernel features are tried first. Only if they show a clear gain is a mixture tried, which goes in before them."""
    kernels = kernel_candidates(designs, validation)

    def with_kernels(field: _Field) -> _Field:
        theirs = np.array([kernel.beside(field.pooled) for kernel in kernels])
        return field.challenged(kernels, theirs, 1.0, validation) if kernels else field

    field = with_kernels(gaussians)
    if field.pool.gain < gaussians.pool.gain + _NATS_FOR_A_MIXTURE:
        return field
    mixture = mixture_candidate(designs[0], validation)
    if mixture is None:
        return field
    theirs = mixture.result.probabilities[None]
    return with_kernels(gaussians.challenged([mixture], theirs, _ODDS_AGAINST_A_MIXTURE, validation))


def _with_no_information(
    field: _Field, plain: Design, validation: ValidationSample
) -> tuple[list[Candidate], Floats]:
    """The pool's members and weights, heaviest first, with the chance that the features say nothing.

    The pool's gain serves as the logarithm of a pseudo-Bayes factor (Geisser and Eddy, 1979).
    """
    candidates, _, pool = field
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
