"""Classifiers whose parameters are taken as known."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pmdecide._models.description import sections
from pmdecide._models.stated_parameters import known_classifier
from pmdecide._public.classifier import Classifier, Prevalence
from pmdecide._public.display import Sections


class Known(Classifier):
    """A classifier whose parameters are taken as known. Made by `known` or `Fit.plug_in`."""

    def _display(self) -> tuple[str, Sections]:
        return "Classifier with known parameters", sections(self._fitted)


def known(
    means: Mapping[Any, Any] | pd.Series | pd.DataFrame | None = None,
    covariances: Any = None,
    prevalence: Prevalence | None = None,
    *,
    tables: Mapping[Any, Any] | None = None,
) -> Known:
    """A classifier from known parameters. It predicts and decides as a `Fit` does.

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
    """
    return Known(known_classifier(means, covariances, prevalence, tables))
