"""Fitting a named Gaussian, which takes unlabelled rows at their word."""

from functools import partial

from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._math.calibration import Calibration
from pmdecide._models.fold_patterns import with_pattern_calibration
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.pattern_calibration import Patterns
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling
from pmdecide._models.unlabelled.em import Evidence
from pmdecide._models.unlabelled.folds import FOLDS_FOR_CHOOSING, Folds
from pmdecide._models.unlabelled.model import SemiSupervisedModel
from pmdecide._models.unlabelled.prior import with_narrowed_prior
from pmdecide._models.unlabelled.rows import EncodedRows


def fit_at_full_power(
    spec: MemberSpec,
    dataset: Dataset,
    summary: DataSummary,
    sampling: Sampling,
    prevalence: Proportions,
    calibrate: bool,
) -> SemiSupervisedModel:
    rows = EncodedRows.of(dataset, spec.design)
    evidence = with_narrowed_prior(Evidence.of(spec, dataset, spec.levels(summary), rows))
    fit = partial(SemiSupervisedModel.of, evidence, summary, sampling, prevalence, power=1.0, trusted=True)
    if not calibrate:
        return fit(Calibration())
    validation = ValidationSample.of(dataset, summary)
    folds = Folds.of(evidence.spec, validation.dataset, evidence.levels, rows, FOLDS_FOR_CHOOSING)
    fits = folds.fitted(1.0, trusted=True, progress_label=sampling.progress_label("Calibrating"))
    calibration = validation.calibrated(fits.log_likelihood(validation.scored)).calibration
    patterns = Patterns.of_design(validation, spec.design, evidence.statistics.data_scale)
    return with_pattern_calibration(fit(calibration), fits, patterns)
