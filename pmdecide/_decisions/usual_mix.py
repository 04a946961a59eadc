"""The mix of classes that a model sees in rows like those it learned from."""

import numpy as np

from pmdecide._decisions.prevalence_shift import Mix
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import held_out_probabilities, training_rows
from pmdecide._models.novelty import MANY_SHARE
from pmdecide._models.predictions import ModelPredictions

_MOST_ROWS = 5000


def usual_mix(predictions: ModelPredictions) -> Mix | None:
    """None if the new rows cannot be judged by it, because many are unlike every class."""
    fitted, block = predictions.fitted, predictions.rows.block(predictions.rows.spread(1000))
    if (
        fitted.envelope is not None
        and len(fitted.envelope.far(block)[0]) >= MANY_SHARE * block.codes.shape[1]
    ):
        return None
    return training_mix(fitted)


def training_mix(fitted: FittedModel) -> Mix:
    if fitted.stored_mix is not None:
        return Mix(*fitted.stored_mix)
    if fitted.training is None:
        assert fitted.census is not None
        return Mix(fitted.prevalence.mean, 1.0, min(fitted.census.n_rows, _MOST_ROWS))
    training = training_rows(fitted, "Checking the prevalence")
    if len(training) > _MOST_ROWS:  # so many that the model hardly knows its own rows from others
        training = training.take(np.random.default_rng(0).choice(len(training), _MOST_ROWS, replace=False))
    elif all(member.statistics is not None for member in fitted.members):
        return Mix.of(held_out_probabilities(fitted)[0], training.weights)
    return Mix.of(ModelPredictions(fitted, training.rows).probabilities(None), training.weights)
