"""Every check on a fit, by topic."""

import numpy as np

from pmdecide._diagnostics.features import influence, shape
from pmdecide._diagnostics.labels import Scored, calibration, skill
from pmdecide._diagnostics.verdict import Verdict, is_auto
from pmdecide._messages import counted, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import held_out_predictions, training_rows
from pmdecide._models.sampled import REMEDY, SampledPosterior, convergence_troubles
from pmdecide._models.tree import posterior_tree

LEAST_CLASS_ROWS = 10
NO_ROWS = "training rows"  # the topic that stands in for the checks that need them
_GIBBS_NUMBERS = 12_000_000  # past this many, deciding does not use the chain's draws either


def examine(fitted: FittedModel) -> dict[str, Verdict]:
    if fitted.training is None:
        return _without_rows(fitted)
    training = training_rows(fitted, "`check`")
    scored = Scored.of(training, held_out_predictions(fitted))
    return {
        "convergence": _convergence(fitted),
        "calibration": calibration(fitted, scored),
        "skill": skill(scored),
        "shape": shape(fitted, training),
        "influence": influence(fitted, training),
        "class size": _class_sizes(fitted),
    }


def _without_rows(fitted: FittedModel) -> dict[str, Verdict]:
    if fitted.stored_check is not None:
        return {topic: Verdict(*words) for topic, words in fitted.stored_check.items()}
    unchecked = Verdict(
        "Calibration, skill and shape were not checked, because this fit does not hold its training rows.",
        "Fit the same model to a sample in memory and check that, or `evaluate` decisions on labelled rows.",
    )
    return {"convergence": _convergence(fitted), NO_ROWS: unchecked, "class size": _class_sizes(fitted)}


def _convergence(fitted: FittedModel) -> Verdict:
    posterior = fitted.lead.posterior
    if isinstance(posterior, SampledPosterior):
        if posterior.troubles:
            return Verdict(f"NUTS did not converge: {'; '.join(posterior.troubles)}.", REMEDY)
        return Verdict("NUTS shows no divergences, and good R-hat and effective sample sizes.")
    if (
        posterior.method != "gibbs"
        or fitted.drawn_numbers(fitted.lead, fitted.sampling.size) > _GIBBS_NUMBERS
    ):
        whose = "The leading member's draws" if len(fitted.members) > 1 else "The draws behind decisions"
        return Verdict(f"{whose} are independent: there is no chain to doubt.")
    # These draws give only the intervals, for which rougher mixing will do.
    variables = posterior_tree(fitted, covariance=False)["posterior"].to_dataset()[["mean", "sd"]]
    if troubles := convergence_troubles(variables, most_rhat=1.1, least_ess=40):
        return Verdict(
            f"The Gibbs sampler did not converge: {'; '.join(troubles)}. Probabilities and actions do not rest on "
            "its draws, but intervals do.",
            "Fit again with more `draws`, or drop the columns that are mostly missing.",
        )
    return Verdict("The Gibbs sampler's chains agree.")


def _class_sizes(fitted: FittedModel) -> Verdict:
    assert fitted.census is not None
    counts, least, why = fitted.census.class_counts, LEAST_CLASS_ROWS, "to say much"
    if fitted.lead.recipe.structure == "full" and not is_auto(fitted) and fitted.lead.design.size >= least:
        least = fitted.lead.design.size + 1
        why = f"for their own covariance of {least - 1} features, which `Auto()` would pool"
    small = [k for k in np.argsort(counts, kind="stable") if counts[k] < least]
    if not small:
        return Verdict(f"The smallest class has {counted(float(counts.min()), 'row')}.")
    which = ", ".join(f"{quoted(fitted.classes[k])} has {counted(counts[k], 'row')}" for k in small[:6])
    more = f", and {len(small) - 6} more are short too" * (len(small) > 6)
    return Verdict(
        f"Some classes are too small {why}: {which}{more}.",
        "Collect more rows, merge classes, or state a prior; and mind `agreement` in the decisions' table.",
    )
