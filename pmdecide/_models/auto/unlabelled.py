"""The candidates that learn from unlabelled rows, and the weight that they earn.

Under the right model such rows can only help, and under a wrong one they lead EM to clusters that are not the
classes (Cozman, Cohen and Cirelo, 2003). A few labels can hardly tell which is so, but the rows' own features
can. A plain Gaussian that they do not refute therefore takes them in full. Otherwise they get a small power,
in members that are stacked beside those that do without them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.calibration import CalibratedScore, Calibration
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.stacking import weights_beside
from pmdecide._math.transforms import NormalScores
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.design import Design
from pmdecide._models.fold_models import FoldModels
from pmdecide._models.fold_patterns import with_pattern_calibration
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import (
    COVARIANCE_TYPES,
    PartialPrior,
    PooledPrior,
    is_correlated,
    is_shared,
)
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.unlabelled.adequacy import information_criterion, is_refuted
from pmdecide._models.unlabelled.em import Evidence, Totals
from pmdecide._models.unlabelled.folds import FOLDS_FOR_CHOOSING, Folds
from pmdecide._models.unlabelled.model import SemiSupervisedModel
from pmdecide._models.unlabelled.modes import EFFORT_ON_THE_WAY, best_mode, guided_starts
from pmdecide._models.unlabelled.prior import with_narrowed_prior
from pmdecide._models.unlabelled.rows import EncodedRows

# Candidates are tried on a sample. Tempered ones need fewer rows, as they give each so little weight.
_MOST_ROWS_FOR_A_TEST = 3000
_MOST_ROWS_WHEN_TEMPERED = 1000
# Of all a model's covariances. With more numbers, so many rows could not place them, and EM would be slow.
_MOST_OWN_COVARIANCE_NUMBERS = 8000
_MOST_SHARED_COVARIANCE_NUMBERS = 40_000

# The prior odds on a model that stands unrefuted are the unlabelled rows for each labelled one, to this power.
# At a hundred rows for each, it takes 9 nats to overturn them, which is beyond the luck of a few labels.
_ODDS_EXPONENT = 2.0
_SURE = 0.95  # at this chance the other members would add only noise and time
_LEAST_PROBABILITY = 1e-12  # so that logarithms stay finite

_MULTIPLES = (1, 4, 16)  # what the unlabelled rows weigh together, over what the labelled rows weigh
_ODDS_AGAINST_TEMPERED = 2.0  # the labels are few, and so the members that cannot be misled start ahead
_MOST_TEMPERED = 3  # each member costs a run of the sampler, and a pass at prediction
_LEAST_WEIGHT = 0.03  # less changes too little to be worth a member


class _Family(NamedTuple):
    """Tempered candidates that differ only in their power.

    `shrinkage` is a share of the rows behind a covariance. It grows with them because the means still rest on
    few labels, and an exact covariance would magnify their noise.
    """

    covariance_type: CovarianceType
    as_scores: bool
    pooling: float
    shrinkage: float


_FAMILIES = (
    _Family("shared", False, 1.0, 0.03),
    _Family("shared", True, 1.0, 0.5),
    _Family("full", True, 0.1, 0.1),
    _Family("diagonal", True, 0.0, 0.1),
)


class UnlabelledCandidate(NamedTuple):
    """All the unlabelled rows together get this `weight`.

    A tempered candidate is calibrated on its `fits` to the folds. One without is trusted as it is.
    """

    spec: MemberSpec
    weight: float
    result: CalibratedScore
    fits: FoldModels[ConjugateModel] | None

    def member(self, finishing: Finishing) -> SemiSupervisedModel:
        source = finishing.source
        assert isinstance(source, Dataset)
        rows = EncodedRows.of(source, self.spec.design)
        evidence = Evidence.of(self.spec, source, self.spec.levels(finishing.summary), rows)
        power = min(1.0, self.weight / len(rows))
        calibration = Calibration() if self.fits is None else self.result.calibration.times(finishing.factor)
        model = SemiSupervisedModel.of(
            evidence,
            finishing.summary,
            finishing.sampling,
            finishing.prevalence,
            calibration,
            power=power,
            trusted=self.fits is None,
        )
        return model if self.fits is None else with_pattern_calibration(model, self.fits, finishing.patterns)


class Rivals(NamedTuple):
    """Some `candidates`, their `probabilities` `(candidates, K, n)` of the scored rows, and their `weights`."""

    candidates: list[UnlabelledCandidate]
    probabilities: Floats
    weights: Floats


def unlabelled_rivals(plain: Design, pooled: Floats, validation: ValidationSample) -> Rivals:
    """`pooled` `(K, n)` are the probabilities that the labelled rows alone give. Those keep the rest of the weight."""
    rows = EncodedRows.of(validation.dataset, plain)
    weighted: list[tuple[UnlabelledCandidate, float]] = []
    if rows.distinct.sum() >= FEWEST_ROWS and plain.size + len(plain.factors):
        trusted = _unrefuted(plain, rows, validation)
        chance = 0.0 if trusted is None else _chance_of(trusted, pooled, validation)
        if chance < 1:
            weighted = [(one, (1 - chance) * weight) for one, weight in _tempered(plain, pooled, validation)]
        if trusted is not None:
            weighted.append((trusted, chance))
    kept = {position: weight for position, (_, weight) in enumerate(weighted) if weight >= _LEAST_WEIGHT}
    candidates = [weighted[position][0] for position in kept]
    probabilities = np.array([candidate.result.probabilities for candidate in candidates])
    return Rivals(candidates, probabilities, np.array(list(kept.values())))


def _is_affordable(covariance_type: CovarianceType, design: Design, n_classes: int) -> bool:
    if not design.size:
        return covariance_type == "diagonal"
    if covariance_type == "full":
        return n_classes * design.size**2 <= _MOST_OWN_COVARIANCE_NUMBERS
    return not is_correlated(covariance_type) or design.size**2 <= _MOST_SHARED_COVARIANCE_NUMBERS


def _unrefuted(plain: Design, rows: EncodedRows, validation: ValidationSample) -> UnlabelledCandidate | None:
    """The plain Gaussian that explains the features best, among those that they do not refute."""
    sample = rows.evenly_spaced(_MOST_ROWS_FOR_A_TEST)
    modes = sorted(_plain_modes(plain, sample, validation), key=lambda pair: -information_criterion(*pair))
    standing = next((pair for pair in modes if not is_refuted(*pair)), None)
    if standing is None:
        return None
    evidence, mode = standing
    weight = len(rows)
    if len(sample) < len(rows):  # more rows may show a slight fault, and then count only as the sample does
        whole = replace(evidence, unlabelled=rows)
        weight = len(sample) if is_refuted(whole, whole.climb(mode, 1.0, EFFORT_ON_THE_WAY)) else len(rows)

    folds = Folds.of(evidence.spec, validation.dataset, evidence.levels, sample, FOLDS_FOR_CHOOSING)
    log_likelihood = folds.fitted(1.0, trusted=True).log_likelihood(validation.scored)
    probabilities = class_probabilities(log_likelihood + validation.log_prevalence, np.ones(rows.n_classes))
    probabilities = probabilities.clip(min=_LEAST_PROBABILITY).astype(np.float32)
    score = _log_score(probabilities, validation)
    density = validation.calibrated(log_likelihood).density
    return UnlabelledCandidate(
        evidence.spec, weight, CalibratedScore(Calibration(), score, density, probabilities), None
    )


def _plain_modes(
    plain: Design, rows: EncodedRows, validation: ValidationSample
) -> Iterator[tuple[Evidence, Totals]]:
    """For each covariance type."""
    specs = [
        MemberSpec(kind, plain, PartialPrior())
        for kind in COVARIANCE_TYPES
        if _is_affordable(kind, plain, rows.n_classes)
    ]
    richest = max(specs, key=lambda spec: spec.correlated)
    evidence = Evidence.of(richest, validation.dataset, richest.levels(validation.summary), rows)
    starts = guided_starts(evidence)
    for spec in specs:
        own = with_narrowed_prior(evidence.under(spec))
        yield own, best_mode(own, starts)


def _log_score(probabilities: Floats, validation: ValidationSample) -> float:
    labels = validation.rows.labels
    return float(validation.weights @ np.log(probabilities[labels, np.arange(len(labels))]))


def _chance_of(candidate: UnlabelledCandidate, pooled: Floats, validation: ValidationSample) -> float:
    """That its clusters are the classes. The labels' log scores serve as a pseudo-Bayes factor.

    Few unlabelled rows make a weak test, so the chance is at most their share of all the rows.
    """
    per_label = candidate.weight / float(validation.summary.class_counts.sum())
    log_odds = _ODDS_EXPONENT * np.log(per_label)
    chance = float(expit(log_odds + candidate.result.score - _log_score(pooled, validation)))
    chance = min(chance, per_label / (1 + per_label))
    return 1.0 if chance > _SURE else chance


def _tempered(
    plain: Design, pooled: Floats, validation: ValidationSample
) -> list[tuple[UnlabelledCandidate, float]]:
    """A few candidates and their weights. Each stands for its family, at the power that stacking likes best."""
    n_classes = len(validation.dataset.classes)
    designs = {False: plain, True: _as_scores(plain, validation.dataset)}
    families = [
        list(_ladder(family, designs[family.as_scores], validation))
        for family in _FAMILIES
        if _is_affordable(family.covariance_type, plain, n_classes)
    ]
    rivals = np.array([candidate.result.probabilities for family in families for candidate in family])
    weights = weights_beside(
        pooled, rivals, validation.rows.labels, validation.weights, _ODDS_AGAINST_TEMPERED
    )
    by_family = np.split(weights[1:], np.cumsum([len(family) for family in families])[:-1])
    best = [(family[own.argmax()], float(own.sum())) for family, own in zip(families, by_family, strict=True)]
    return sorted(best, key=lambda pair: -pair[1])[:_MOST_TEMPERED]


def _as_scores(plain: Design, dataset: Dataset) -> Design:
    """With normal scores of the ranks among the unlabelled rows, which show them far better than a few labelled."""
    assert dataset.unlabelled is not None
    if not plain.size:
        return plain
    labelled = dataset.sample(_MOST_ROWS_WHEN_TEMPERED).labelled_block().block.numbers
    x = np.hstack([labelled, dataset.unlabelled.block().numbers])[plain.numeric]
    _, distinct = np.unique(np.nan_to_num(x, nan=np.inf), axis=1, return_index=True)
    return replace(plain, transform=NormalScores.fit(x[:, distinct], np.ones(len(distinct))))


def _ladder(family: _Family, design: Design, validation: ValidationSample) -> Iterator[UnlabelledCandidate]:
    """The family's candidates by rising power. EM for each starts where it ended for the last."""
    dataset = validation.dataset
    rows = EncodedRows.of(dataset, design)
    sample = rows.evenly_spaced(_MOST_ROWS_WHEN_TEMPERED)
    n_labelled = float(validation.summary.class_counts.sum())
    n_covariances = 1 if is_shared(family.covariance_type) else len(dataset.classes)

    def spec_at(weight: float) -> MemberSpec:
        shrinkage = family.shrinkage * (n_labelled + weight) / n_covariances
        return MemberSpec(
            family.covariance_type, design, PooledPrior(family.pooling, float(f"{shrinkage:.2g}"))
        )

    first = spec_at(0.0)
    folds = Folds.of(first, dataset, first.levels(validation.summary), sample, FOLDS_FOR_CHOOSING)
    modes = [evidence.labelled_totals for evidence in folds.evidence]
    for weight in sorted({min(multiple * n_labelled, len(rows)) for multiple in _MULTIPLES}):
        folds = folds.under(spec_at(weight))
        modes = [
            evidence.climb(mode, weight / len(sample), EFFORT_ON_THE_WAY)
            for evidence, mode in zip(folds.evidence, modes, strict=True)
        ]
        fits = folds.models(modes)
        result = validation.calibrated(fits.log_likelihood(validation.scored))
        yield UnlabelledCandidate(spec_at(weight), weight, result, fits)
