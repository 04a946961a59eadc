"""Classifiers whose parameters are taken as known."""

from collections.abc import Mapping

import pandas as pd
from numpy.typing import ArrayLike

from pmdecide._models.description import sections
from pmdecide._models.stated_parameters import known_classifier
from pmdecide._public.classifier import Classifier
from pmdecide._public.display import Sections
from pmdecide._types import ByLabel, Label

type Mean = ArrayLike | ByLabel[float]
"""A number, a sequence, or numbers by feature."""

type Covariance = ArrayLike | pd.DataFrame | ByLabel[float]
"""A matrix, variances by feature, or one variance."""

type LevelTable = ByLabel[ByLabel[float] | float] | pd.DataFrame
"""By class: the probability of each level, or the probability that a 0/1 feature is 1."""


class Known(Classifier):
    """A classifier whose parameters are taken as known. Made by `known` or `Fit.plug_in`.

    Examples:
        >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
        >>> isinstance(model, pmd.Known)
        True
        >>> model.predict([[0.5], [1.5]]).tolist()
        ['well', 'ill']
    """

    def _display(self) -> tuple[str, Sections]:
        return "Classifier with known parameters", sections(self._fitted)


def known(
    means: ByLabel[Mean] | pd.DataFrame | None = None,
    covariances: Covariance | ByLabel[Covariance] | None = None,
    prevalence: ByLabel[float] | None = None,
    *,
    tables: Mapping[Label, LevelTable] | None = None,
) -> Known:
    """A classifier from known parameters.

    The classes keep the order in which they are first listed.

    Args:
        means: By class: a number, a sequence (the features are then 0, 1, …), or a mapping or Series
            by feature. Also a DataFrame with a row per class.
        covariances: By class, or one for all. Each is a matrix (an array in the order of the means'
            features, or a DataFrame labelled by feature), variances by feature, or one variance.
        prevalence: P(class), by class; equal by default. It may be all that is given.
        tables: Discrete features, independent given the class: `{feature: {class: {level:
            probability}}}`, or a DataFrame per feature with a row per class. One number for a class
            is the probability that a 0/1 feature is 1.

    Returns:
        A classifier that predicts and decides as a `Fit` does.

    Examples:
        >>> means = {"salmon": {"length": 60}, "bass": {"length": 75}}
        >>> fish = pmd.known(means, covariances=100, prevalence={"salmon": 0.3, "bass": 0.7})
        >>> fish.predict_proba(pd.DataFrame({"length": [67.5]})).round(2)
           salmon  bass
        0     0.3   0.7

        A test with a sensitivity of 90% and a specificity of 95%, for a disease that 1% have:

        >>> tables = {"positive": {"well": 0.05, "ill": 0.9}}
        >>> test = pmd.known(prevalence={"well": 0.99, "ill": 0.01}, tables=tables)
        >>> test.predict_proba(pd.DataFrame({"positive": [1]})).round(2)
           well   ill
        0  0.85  0.15
    """
    return Known(known_classifier(means, covariances, prevalence, tables))
