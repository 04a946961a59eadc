"""The model that users name `Mixture`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd

from pmdecide._data.dataset import DataSource, DataSummary
from pmdecide._limits import refuse_too_wide
from pmdecide._math.arrays import CovarianceType, Ints
from pmdecide._math.blocks import blas_threads
from pmdecide._math.calibration import Calibration
from pmdecide._messages import listed, quoted
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.design import Design
from pmdecide._models.fold_patterns import with_pattern_calibration
from pmdecide._models.gaussian.pattern_calibration import Patterns
from pmdecide._models.gaussian.priors import DataScale, is_correlated
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.mixture.member_spec import MixtureSpec
from pmdecide._models.mixture.model import FoldFits, MixtureModel
from pmdecide._models.mixture.modes import sample_to_climb_on
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.mixture.search import chosen_spec
from pmdecide._models.named import Gaussian
from pmdecide._models.proportions import default_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling
from pmdecide._types import Label

_LEARNED = 0  # in place of a class's number of components
_FOLDS_FOR_CALIBRATION = 5  # one factor needs no more


@register("mixture")
@dataclass(frozen=True, repr=False)
class Mixture(ModelSpec):
    """Several Gaussians for each class, for classes that have sub-types or are curved.

    Each Gaussian is called a component. Their covariances are drawn toward each other, by as much as
    predicts best on rows left out. Text columns are categorical given the class, as in `Gaussian`.

    Args:
        components: How many each class has: one number, or a mapping by class. None learns the number,
            also for a class that the mapping omits. A class gets fewer if one would hold under five rows.
        covariance: `"spherical"` (one σ²I), `"shared"` (one Σ), `"diagonal"` (independent features, per
            component) or `"full"` (a Σ per component).
        transform: As for `Gaussian`.
        calibrate: As for `Gaussian`.

    Examples:
        >>> birds = pmd.datasets.penguins()[["sex", "bill_length_mm", "bill_depth_mm", "body_mass_g"]].dropna()
        >>> pmd.fit(birds, "sex", pmd.Mixture()).assumptions
        'Mixtures of Gaussians (3 components in each class) with a covariance per component'
    """

    components: int | Mapping[Label, int | None] | None = None
    covariance: CovarianceType = "full"
    _: KW_ONLY
    transform: Literal["power", "log"] | Mapping[Label, str] | None = None
    calibrate: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.components, pd.Series):
            object.__setattr__(self, "components", self.components.to_dict())
        stated = self.components.values() if isinstance(self.components, Mapping) else [self.components]
        for number in stated:
            is_whole = isinstance(number, Integral) and not isinstance(number, bool)
            if number is not None and not (is_whole and number >= 1):
                hint = (
                    f" For a covariance, write `Mixture(covariance={number!r})`."
                    if isinstance(number, str)
                    else ""
                )
                raise ValueError(
                    "`components` must be a whole number of at least 1, a mapping of such numbers by class, or "
                    f"None to learn it; not {quoted(number)}.{hint}"
                )
        self._one_gaussian()  # which checks the other arguments

    def __repr__(self) -> str:
        options = {
            "covariance": None if self.covariance == "full" else self.covariance,
            "transform": self.transform,
            "calibrate": self.calibrate or None,
        }
        given = [] if self.components is None else [repr(self.components)]
        given += [f"{name}={value!r}" for name, value in options.items() if value is not None]
        return f"Mixture({', '.join(given)})"

    @property
    def _chooses(self) -> bool:
        return True

    def _one_gaussian(self) -> Gaussian:
        return Gaussian(self.covariance, transform=self.transform, calibrate=self.calibrate)

    def _stated_components(self, classes: pd.Index) -> Ints:
        if not isinstance(self.components, Mapping):
            return np.full(len(classes), self.components or _LEARNED)
        unknown = [label for label in self.components if label not in classes]
        if unknown:
            raise ValueError(f"`components` names {listed(unknown)}, but the classes are {listed(classes)}.")
        return np.array([self.components.get(label) or _LEARNED for label in classes])

    def _fit(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel:
        stated = self._stated_components(source.classes)
        design = Design.of_varying_columns(source.schema, summary)
        # Only numbers can form components, and only where some class shows a spread.
        if not design.size or summary.n_rows <= len(source.classes):
            return self._one_gaussian()._fit(source, summary, sampling)
        if is_correlated(self.covariance):
            refuse_too_wide(design.size, len(source.classes))
        sample = sample_to_climb_on(source, summary)
        if self.transform:
            design = design.with_powers(self.transform, sample.labelled_block())
        spec = MixtureSpec(design, np.maximum(stated, 1), ComponentPrior(self.covariance))
        prevalence = default_prevalence(summary)
        with blas_threads.borrowed():
            label = sampling.progress_label("Choosing")
            spec = chosen_spec(spec, stated == _LEARNED, sample, summary, self.calibrate, label)
            if not self.calibrate:
                return MixtureModel.fit(spec, source, summary, sampling, prevalence, Calibration())
            validation = ValidationSample.of(source, summary)
            label = sampling.progress_label("Calibrating")
            fits = FoldFits.of(spec, validation.dataset, _FOLDS_FOR_CALIBRATION, progress_label=label)
            calibration = validation.calibrated(fits.log_likelihood(validation.scored)).calibration
            model = MixtureModel.fit(spec, source, summary, sampling, prevalence, calibration)
        scale = DataScale.of(model.posterior.modes[0].class_moments)
        return with_pattern_calibration(model, fits, Patterns.of_design(validation, design, scale))
