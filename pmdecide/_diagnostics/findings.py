"""Every check on a fit, by topic."""

import numpy as np

from pmdecide._diagnostics.blanks import ignored_blanks
from pmdecide._diagnostics.influence import influence
from pmdecide._diagnostics.probabilities import calibration, skill, some_rows
from pmdecide._diagnostics.shape import shape
from pmdecide._diagnostics.verdict import Verdict, is_auto
from pmdecide._messages import counted, quoted
from pmdecide._models.convergence import NUTS_REMEDY, Chains
from pmdecide._models.fitted import FittedModel

NO_ROWS = "training rows"  # the topic that stands in for the checks that need them
# Four chains that never mixed are four draws. At this weight, that errs no more than a hundred draws of the whole.
_NEGLIGIBLE_SHARE = 0.2
_LEAST_CLASS_ROWS = 10  # fewer leave even one feature's spread in doubt by a quarter
_CLASSES_NAMED = 6
_GIBBS_REMEDY = (
    "Fit again with more `draws`, or drop the columns that are mostly missing. A `Mixture` may need fewer "
    "components, and a fit with `unlabelled` rows more labels."
)


def examine(fitted: FittedModel) -> dict[str, Verdict]:
    if fitted.dataset is None:
        return _without_rows(fitted)
    dataset = fitted.training_rows("`check`")
    left_out = some_rows(fitted.left_out)
    return {
        "convergence": _convergence(fitted),
        "calibration": calibration(fitted, left_out),
        "skill": skill(left_out),
        "shape": shape(fitted, dataset),
        "influence": influence(fitted, dataset),
        "class size": _class_sizes(fitted),
        **ignored_blanks(fitted, dataset),
    }


def _without_rows(fitted: FittedModel) -> dict[str, Verdict]:
    if fitted.stored_check is not None:
        return {topic: Verdict(seen, remedy) for topic, (seen, remedy) in fitted.stored_check.items()}
    unchecked = Verdict(
        "Calibration, skill and shape were not checked, because this fit does not hold its training rows.",
        "Fit the same model to a sample in memory and check that, or `evaluate` decisions on labelled rows.",
    )
    return {"convergence": _convergence(fitted), NO_ROWS: unchecked, "class size": _class_sizes(fitted)}


def _convergence(fitted: FittedModel) -> Verdict:
    """Of every chain behind the fit, in whichever member it runs."""
    n_members = len(fitted.model.members)
    runs = fitted.model.diagnostics()
    if not runs:
        whose = f"The draws of all {n_members} members" if n_members > 1 else "The draws behind decisions"
        return Verdict(f"{whose} are independent, so there is nothing to converge.")
    failed = [run for run in runs if run.troubles]
    if failed and sum(run.share for run in failed) <= _NEGLIGIBLE_SHARE:
        return Verdict(f"The chains are rough{_where(failed, n_members)}, which is too little to matter.")
    if failed:
        worst = max(failed, key=lambda run: run.share)
        name, remedy = (
            ("NUTS", NUTS_REMEDY) if worst.sampler == "nuts" else ("The Gibbs sampler", _GIBBS_REMEDY)
        )
        return Verdict(
            f"{name} did not converge{_where(failed, n_members)}: {'; '.join(worst.troubles)}.", remedy
        )
    if all(run.sampler == "nuts" for run in runs):
        return Verdict("NUTS shows no divergences, and good R-hat and effective sample sizes.")
    return Verdict(f"The Gibbs sampler's chains agree{_where(runs, n_members)}.")


def _where(runs: list[Chains], n_members: int) -> str:
    if n_members == 1:
        return ""
    return (
        f" in {len(runs)} of the {n_members} members, with {sum(run.share for run in runs):.0%} of the weight"
    )


def _class_sizes(fitted: FittedModel) -> Verdict:
    assert fitted.summary is not None
    counts = fitted.summary.class_counts
    least = _LEAST_CLASS_ROWS
    why = "to say much"
    density = fitted.model.density
    if density is not None and not is_auto(fitted):
        design, typical = density.outline
        if not (typical.independent or typical.shared) and design.size >= least:
            least = design.size + 1
            why = f"for their own covariance of {design.size} features, which `Auto()` would pool"
    small = [k for k in np.argsort(counts, kind="stable") if counts[k] < least]
    if not small:
        return Verdict(f"The smallest class has {counted(round(float(counts.min()), 1), 'row')}.")
    which = [f"{quoted(fitted.classes[k])} has {counted(counts[k], 'row')}" for k in small[:_CLASSES_NAMED]]
    if len(small) > _CLASSES_NAMED:
        which.append(f"and {len(small) - _CLASSES_NAMED} more are short too")
    return Verdict(
        f"Some classes are too small {why}: {', '.join(which)}.",
        "Collect more rows, merge classes, or name a model and state a prior; and mind `agreement` in the "
        "decisions' table.",
    )
