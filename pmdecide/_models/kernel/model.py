"""A regression of the labels on kernel features, as a model of the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import Dataset, DataSource, DataSummary, summarise_data
from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._data.screening import Outliers
from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.bayes_rule import class_probabilities, log_scores_of
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.calibration import Calibration
from pmdecide._math.link import Link
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.convergence import Sampler
from pmdecide._models.gaussian.wording import design_words
from pmdecide._models.kernel import stored
from pmdecide._models.kernel.regression import KernelRegression
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.pattern_calibration import is_complete
from pmdecide._models.proportions import observed_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling, Stream
from pmdecide._models.stored import Group, Variable
from pmdecide._models.stored_parts import common_fields
from pmdecide._models.tree import PosteriorVariable

if TYPE_CHECKING:
    import pymc as pm

# With less of the features' relevance than the first share, a row is mostly its completions, which are
# rougher than a density's own integral. From the second share on, they hardly matter.
_RELIABLE_SHARES = (0.4, 0.9)
_PROBIT_FACTOR = np.pi / 8  # matches the logistic function to the normal distribution function


def reliance_on(fit: KernelRegression, x: Floats) -> Floats:
    """`ClassModel.reliance`, for the design matrix `x`."""
    squares = fit.basis.relevance**2 * fit.inputs.variances
    return np.interp(squares @ ~np.isnan(x) / squares.sum(), _RELIABLE_SHARES, (0.0, 1.0))


@register("kernel")
@dataclass(frozen=True, eq=False, kw_only=True)
class KernelModel(ClassModel):
    """It has no density of the features. If it `is_known`, its coefficients are taken as known."""

    fit: KernelRegression
    link: Link
    is_known: bool = False

    def log_score(self, encoded: Block) -> Floats:
        inputs = self.fit.inputs
        if is_complete(encoded):
            return self.link(self.fit.predictor(inputs.standardised(encoded.numbers)))
        prevalence = self.prevalence.mean
        inverse_temperature = self.calibration.inverse_temperature

        def probabilities(completed: Floats) -> Floats:
            return class_probabilities(
                self.link(self.fit.predictor(completed)), prevalence, inverse_temperature
            )

        average = inputs.averaged(probabilities, encoded.numbers)
        return log_scores_of(average, prevalence[:, None]) / inverse_temperature

    def reliance(self, encoded: Block) -> Floats | None:
        return None if is_complete(encoded) else reliance_on(self.fit, encoded.numbers)

    def draws(self, sampling: Sampling) -> "KernelDraws":
        return KernelDraws(self, sampling)

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        scores = self.link(self.fit.left_out(dataset, np.arange(len(dataset))))
        return LeaveOneOut.of(self.calibrated_scores(scores, dataset), self.prevalence, dataset)

    @property
    def assumptions(self) -> str:
        family = "Log odds that are linear in" if self.fit.regression.is_logistic else "Gaussian classes on"
        curves = (
            f"{family} kernel features, which let the boundary curve ({len(self.fit.basis.centres)} centres)"
        )
        return "; ".join([curves, *design_words(self.design, self.calibration.inverse_temperature)])

    @property
    def priors(self) -> list[str]:
        return ["coefficients of the kernel features ~ Normal(0, variances learned from the labels)"]

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        if self.is_known:
            return ()
        return ("laplace",) if self.fit.regression.is_logistic else ("exact",)

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> Self:
        fit = self.fit.updated(more, summarise_data(more).class_counts)
        return replace(self, fit=fit, prevalence=self.prevalence.given(summary.label_counts))

    def setting_aside(self, outliers: Outliers) -> Self:
        model = super().setting_aside(outliers)
        return replace(model, fit=replace(self.fit, inputs=replace(self.fit.inputs, design=model.design)))

    def roughly(self) -> Self:
        return replace(self, fit=replace(self.fit, inputs=replace(self.fit.inputs, at_expectation=True)))

    def plug_in(self, summary: DataSummary) -> Self:
        calibration = Calibration(self.calibration.inverse_temperature)
        return replace(self, prevalence=observed_prevalence(summary), calibration=calibration, is_known=True)

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.kernel.pymc_model import build_model

        return build_model(self.fit, self.prevalence, self.coefficient_coords, rows())

    @property
    def coefficient_coords(self) -> dict[str, np.ndarray]:
        """A logit is the second class's against the first."""
        functions = {"function": np.arange(len(self.fit.basis))}
        return (
            functions if self.fit.regression.is_logistic else {"class": coordinate(self.classes)} | functions
        )

    def to_stored(self) -> Group:
        slopes, offsets = self.link
        link = {"slope": Variable(("class",), slopes), "offset": Variable(("class",), offsets)}
        own = Group({"known": self.is_known}, link) | stored.regression_to_stored(self.fit)
        return super().to_stored() | Group(children={"kernel": own})

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        common = common_fields(group, schema, classes)
        own = group.children["kernel"]
        return cls(
            **common,
            fit=stored.regression_from_stored(own, common["design"]),
            link=Link(own.array("slope", "class"), own.array("offset", "class")),
            is_known=own.setting("known", bool),
        )


class KernelDraws(Draws):
    """The classes' coefficients have one covariance, so S deviations serve all, each class in another order."""

    model: KernelModel

    @cached_property
    def _deviations(self) -> Floats:
        """From the coefficients' mean, `(m, S)`."""
        regression = self.model.fit.regression
        size = (len(regression.root), self.sampling.size)
        if self.model.is_known:
            return np.zeros(size, np.float32)
        noise = self.sampling.rng(Stream.COEFFICIENTS).standard_normal(size, np.float32)
        if len(self.model.classes) == 2:
            # The lines follow the constant. They err as the Gaussian members' difference of means does; see `Noise`.
            n_numeric = len(self.model.design.numeric)
            of_means = self.sampling.noise().for_means(self.sampling.size, 2, n_numeric)
            noise[1 : 1 + n_numeric] = (of_means[:, 1] - of_means[:, 0]).T / np.sqrt(2)
        return (np.sqrt(regression.dispersion) * regression.root.T).astype(np.float32) @ noise

    def _for_each_predictor(self, deviations: Floats) -> list[Floats]:
        n_predictors = len(self.model.fit.regression.coefficients)
        step = max(self.sampling.size // n_predictors, 1)
        each = [np.roll(deviations, j * step, axis=-1) for j in range(n_predictors)]
        if n_predictors != 2:
            return each
        # Still independent, but their difference now errs as a logit does.
        difference, total = (half / half.dtype.type(np.sqrt(2)) for half in each)
        return [total - difference, total + difference]

    def coefficients(self) -> Floats:
        """`(S, J, m)`."""
        deviations = np.array(self._for_each_predictor(self._deviations))
        return self.model.fit.regression.coefficients + deviations.transpose(2, 0, 1)

    def log_score(self, encoded: Block, joint: bool, precision: Precision) -> Floats:
        model = self.model
        x = encoded.numbers
        blocks = slices(x.shape[1], rows_per_block(len(model.fit.basis)))
        values = (model.fit.inputs.averaged(model.fit.basis, x[:, rows]) for rows in blocks)
        deviations = np.vstack([block.T.astype(np.float32) @ self._deviations for block in values])
        slopes = model.link.slopes.astype(precision)[:, None, None]
        scores = slopes * np.array(self._for_each_predictor(deviations), precision)
        scores += self._centres(encoded, scores)[..., None].astype(precision)
        return scores

    def _centres(self, encoded: Block, deviations: Floats) -> Floats:
        """Log scores `(K, n)` about which these `deviations` give, on average, the model's own probabilities.

        Those were calibrated as they are, and noise would draw them toward even odds (MacKay, 1992).
        """
        inverse_temperature = self.model.calibration.inverse_temperature
        variance = inverse_temperature**2 * np.square(deviations[0] - deviations[1]).mean(axis=-1)
        log_shares = np.log(self.model.prevalence.mean)[:, None] / inverse_temperature
        scores = self.model.log_score(encoded) + log_shares
        return (scores - scores.max(axis=0)) * np.sqrt(1 + _PROBIT_FACTOR * variance) - log_shares

    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        coords = self.model.coefficient_coords
        shape = [len(labels) for labels in coords.values()]
        return {
            "coefficient": PosteriorVariable(coords, lambda: self.coefficients().reshape(-1, *shape), True)
        }
