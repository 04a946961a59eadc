"""Whether the model's skill is of use under the costs and the prevalence at hand."""

import pandas as pd

from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import MINIMUM_ERROR, THIS_RULE
from pmdecide._diagnostics.probabilities import NO_SKILL_REMEDY
from pmdecide._diagnostics.verdict import Verdict
from pmdecide._models.fitted import FittedModel
from pmdecide._public.evaluation import Evaluation


def skill_under_loss(fitted: FittedModel, problem: Problem, in_general: Verdict) -> Verdict:
    """By the cost of the training rows, each left out, beside that of the best constant action.

    The verdict on skill `in_general` stands unless those costs clearly contradict it.
    """
    predictions = LeftOutPredictions.of(fitted)
    left_out = predictions.left_out
    has_every_class = len(set(left_out.labels.tolist())) == len(fitted.classes)
    is_stated = problem.prevalence is not None and has_every_class
    prevalence = pd.Series(problem.prevalence, fitted.classes) if is_stated else None
    on_training_rows = Problem.solve(predictions, problem.loss, prevalence)
    policies = Evaluation(on_training_rows, Cases.of(on_training_rows), reweight=True).policies
    constant = policies.iloc[MINIMUM_ERROR + 1 :].sort_values("cost", kind="stable").iloc[0]
    seen = (
        f"Under these costs, rows left out cost {policies['cost'].iloc[THIS_RULE]:.3g} each, and "
        f"{constant['cost']:.3g} under the best constant action."
    )
    if constant["difference_low"] > 0 and in_general.remedy:
        return Verdict(seen)
    if constant["difference_high"] < 0:
        return Verdict(f"The model does worse than a constant action. {seen}", NO_SKILL_REMEDY)
    return in_general
