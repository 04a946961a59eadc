"""The models that users name: `Gaussian` and `StudentT`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._limits import refuse_too_wide
from pmdecide._math.arrays import CovarianceType
from pmdecide._math.calibration import Calibration
from pmdecide._messages import listed, quoted
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.conjugate_prior import ConjugatePrior, read_class_counts, read_prior
from pmdecide._models.design import Design
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.pattern_calibration import with_pattern_calibration
from pmdecide._models.gaussian.priors import COVARIANCE_TYPES, is_correlated
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import Proportions
from pmdecide._models.registry import register
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.sampling import Sampling
from pmdecide._models.unlabelled.fitting import fit_at_full_power
from pmdecide._types import Label

_TRANSFORMS = ("power", "log")
_POWER_CHANGES_UNITS = (
    "are in the data's units, which a fitted power transform changes. Leave them out, or use 'log' and "
    "state them on the log scale."
)


@register("gaussian")
@dataclass(frozen=True, repr=False)
class Gaussian(ModelSpec):
    """The textbook model: numeric features are normal, and others categorical, given the class.

    Args:
        covariance: `"spherical"` (one σ²I), `"shared"` (one Σ), `"diagonal"` (independent
            features, per class) or `"full"` (a Σ per class).
        prior: A `ConjugatePrior`; or PyMC distributions, sampled by NUTS, under any of the keys
            `"mean"`, `"sd"`, `"correlation"` and `"prevalence"`, as in `{"sd": pm.HalfNormal.dist(5)}`.
            The default is weak and follows the data's scale.
        transform: `"power"` or `"log"`, for all numeric features or by column, as in
            `{"insulin": "log"}`. Means and covariances are then those of the transformed features.
        calibrate: Temper the likelihood by the factor that scores best on rows left out.

    Examples:
        >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm", "body_mass_g"]]
        >>> model = pmd.Gaussian("shared", transform={"body_mass_g": "log"})
        >>> pmd.fit(birds, "species", model).assumptions
        "Gaussian classes with one covariance shared by all classes; log-transformed 'body_mass_g'"
    """

    covariance: CovarianceType = "full"
    _: KW_ONLY
    prior: ConjugatePrior | Mapping[str, object] | PyMCPrior | None = None
    transform: Literal["power", "log"] | Mapping[Label, str] | None = None
    calibrate: bool = False

    _heavy_tailed: ClassVar[bool] = False
    _takes_unlabelled: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.covariance not in COVARIANCE_TYPES:
            raise ValueError(
                f"`covariance` must be one of {listed(COVARIANCE_TYPES)}, not {quoted(self.covariance)}."
            )
        for kind in self._transform_kinds:
            if kind not in (None, *_TRANSFORMS):
                raise ValueError(f"A transform must be one of {listed(_TRANSFORMS)}, not {quoted(kind)}.")
        if isinstance(self.prior, Mapping):
            self._check_prior_names(self.prior)
        elif not isinstance(self.prior, ConjugatePrior | PyMCPrior | None):
            raise TypeError(
                "`prior` must be a `ConjugatePrior`, or a mapping such as `{'mean': pm.Normal.dist(0, 10)}`; "
                f"it is {self.prior!r}."
            )

    def _check_prior_names(self, prior: Mapping[str, object]) -> None:
        names = ["mean", "sd", "correlation", "prevalence", "nu"]
        if not is_correlated(self.covariance):
            names.remove("correlation")
        if not self._heavy_tailed:
            names.remove("nu")
        unknown = [name for name in prior if name not in names]
        if unknown:
            raise ValueError(
                f"{type(self).__name__}({self.covariance!r}) takes no prior on {listed(unknown)}, "
                f"only on {listed(names)}."
            )
        if "power" in self._transform_kinds and ("mean" in prior or "sd" in prior):
            raise ValueError(f"Priors on 'mean' and 'sd' {_POWER_CHANGES_UNITS}")

    def __repr__(self) -> str:
        options = {"prior": self.prior, "transform": self.transform, "calibrate": self.calibrate or None}
        given = [f"{name}={value!r}" for name, value in options.items() if value is not None]
        return f"{type(self).__name__}({', '.join([repr(self.covariance), *given])})"

    @property
    def conjugate(self) -> bool:
        """Whether the posterior can be drawn from without NUTS.

        Examples:
            >>> pmd.Gaussian().conjugate, pmd.StudentT().conjugate
            (True, False)
        """
        return not self._heavy_tailed and (isinstance(self.prior, ConjugatePrior) or not self.prior)

    @property
    def _needs_nuts(self) -> bool:
        return not self.conjugate

    @property
    def _transform_kinds(self) -> list[str | None]:
        return list(self.transform.values()) if isinstance(self.transform, Mapping) else [self.transform]

    @property
    def _conjugate_prior(self) -> ConjugatePrior:
        return self.prior if isinstance(self.prior, ConjugatePrior) else ConjugatePrior()

    def _prepared(self) -> Self:
        if not (isinstance(self.prior, Mapping) and self.prior):
            return self
        return replace(self, prior=PyMCPrior(f"PyMC priors on {', '.join(self.prior)}", dict(self.prior)))

    def _member_spec(self, source: DataSource, summary: DataSummary) -> MemberSpec:
        prior = self._conjugate_prior
        design = Design.of_varying_columns(source.schema, summary)
        if prior.scale is not None:  # a stated scale gives even a constant column a spread
            design = replace(design, numeric=np.arange(len(source.schema.numeric)))
        partial_prior = read_prior(prior, self.covariance, source.classes, design)
        if is_correlated(self.covariance):
            refuse_too_wide(design.size, len(source.classes))
        if "power" in self._transform_kinds and (prior.mean is not None or prior.scale is not None):
            raise ValueError(f"A prior's `mean` and `scale` {_POWER_CHANGES_UNITS}")
        if self.transform:
            design = design.with_powers(self.transform, ValidationSample.of(source, summary).rows)
        return MemberSpec(self.covariance, design, partial_prior)

    def _prevalence(self, source: DataSource, summary: DataSummary) -> Proportions:
        return Proportions.dirichlet(
            read_class_counts(self._conjugate_prior, source.classes), summary.label_counts
        )

    def _fit(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel:
        spec = self._member_spec(source, summary)
        prevalence = self._prevalence(source, summary)
        if isinstance(source, Dataset) and source.unlabelled is not None:
            return fit_at_full_power(spec, source, summary, sampling, prevalence, self.calibrate)
        if not self.calibrate:
            return ConjugateModel.fit(spec, source, summary, sampling, prevalence, Calibration())
        validation = ValidationSample.of(source, summary)
        scorer = validation.scorer(spec)
        calibration = validation.score(spec, scorer).calibration
        model = ConjugateModel.fit(spec, source, summary, sampling, prevalence, calibration)
        return with_pattern_calibration(model, spec, scorer, validation)

    def _fit_by_nuts(
        self, dataset: Dataset, summary: DataSummary, sampling: Sampling, options: Mapping[str, object]
    ) -> tuple[ClassModel, Sampling]:
        from pmdecide._models.sampled.nuts import calibrated, fit_by_nuts

        spec = self._member_spec(dataset, summary)
        prevalence = self._prevalence(dataset, summary)
        written = self.prior if isinstance(self.prior, PyMCPrior) else None
        model = fit_by_nuts(
            spec, dataset, summary, sampling, prevalence, written, self._heavy_tailed, options
        )
        if self.calibrate:
            model = calibrated(model, dataset, sampling.progress_label("Leaving rows out"))
            # The nearest conjugate model shows by what factor missing features change the calibration.
            nu = model.typical.nu
            nearest = replace(spec, nu=float(nu[0])) if nu is not None and spec.correlated else spec
            validation = ValidationSample.of(dataset, summary)
            model = with_pattern_calibration(model, nearest, validation.scorer(nearest), validation)
        chains, draws = model.trace.shape
        return model, replace(sampling, chains=chains, draws=draws)


@register("student_t")
@dataclass(frozen=True, repr=False)
class StudentT(Gaussian):
    """The heavy-tailed model: numeric features are multivariate Student-t given the class.

    It is sampled by NUTS. One number of degrees of freedom, `nu`, is learned for all classes.

    Args:
        covariance: As for `Gaussian`. In the posterior, `covariance` and `sd` are those of the scale matrix.
        prior: As for `Gaussian`. The further key `"nu"` takes a distribution or a fixed number; its
            default is Gamma(2, 0.1).
        transform: As for `Gaussian`.
        calibrate: As for `Gaussian`.

    Examples:
        >>> pmd.StudentT("shared", prior={"nu": 4})
        StudentT('shared', prior={'nu': 4})
    """

    _heavy_tailed: ClassVar[bool] = True
