"""The mix of classes that a model sees in rows like those it learned from."""

import numpy as np

from pmdecide._decisions.prevalence_shift import ClassMix
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions

_MOST_ROWS = 5000  # with more, the model hardly knows its own rows from others, so none need be left out


def training_mix(fitted: FittedModel) -> ClassMix:
    if fitted.stored_mix is not None:
        return ClassMix(*fitted.stored_mix)
    if fitted.dataset is None:
        assert fitted.summary is not None
        return ClassMix(fitted.model.prevalence.mean, 1.0, min(fitted.summary.n_rows, _MOST_ROWS))
    dataset = fitted.training_rows("Checking the prevalence")
    if len(dataset) <= _MOST_ROWS:
        left_out = fitted.leave_one_out()
        return ClassMix.of(left_out.probabilities, left_out.counts)
    sample = dataset.take(np.random.default_rng(0).choice(len(dataset), _MOST_ROWS, replace=False))
    return ClassMix.of(ModelPredictions(fitted, sample.rows).probabilities(None), sample.effective_counts)
