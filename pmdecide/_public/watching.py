"""What deciding says of a batch as a whole: that it has drifted, or that it has another mix of classes."""

from collections.abc import Callable

from pmdecide._decisions.frozen import FrozenRule
from pmdecide._decisions.prevalence_shift import ClassMix, contradiction
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.usual_mix import training_mix
from pmdecide._messages import warn
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions
from pmdecide._public.drift import batch_test, drift_notice


def watched(problem: Problem, predictions: ModelPredictions, frozen: FrozenRule | None = None) -> Decisions:
    """The decisions of a model, with a warning if the rows have changed since training.

    Another prevalence is advised only if the mix of classes is all that has changed.
    """
    test = batch_test(predictions)
    if test is not None and test.changed:
        notice = drift_notice(test, is_frozen=frozen is not None)
        if not predictions.was_warned_of:
            warn(notice)
        return Decisions(problem, (notice,), frozen, has_drifted=True)
    is_known = predictions.fitted.summary is None  # then its prevalence is taken as given
    if is_known or predictions.was_warned_of:
        return Decisions(problem, frozen=frozen)
    return Decisions(problem, notes_on_the_mix(problem, lambda: training_mix(predictions.fitted)), frozen)


def notes_on_the_mix(problem: Problem, usual: Callable[[], ClassMix] | None = None) -> tuple[str, ...]:
    """A warning if the decisions lean on a training prevalence that the rows contradict, as for `contradiction`."""
    trained = problem.predictions.trained_prevalence
    if problem.prevalence is not None or trained is None:
        return ()
    notice = contradiction(problem.probabilities, trained, problem.predictions.classes, usual)
    if notice is None:
        return ()
    warn(notice)
    return (notice,)
