"""Adding rows to a fit."""

from dataclasses import replace

import numpy as np

from pmdecide._data.concealing import concealed_together
from pmdecide._data.dataset import Dataset, DataSource, DataSummary, joined, summarise_data
from pmdecide._data.features import CELLS_WORTH_COPYING
from pmdecide._data.growing import recoded
from pmdecide._data.screening import find_new_outliers
from pmdecide._data.weighing import weighed
from pmdecide._messages import listed
from pmdecide._models.fitted import FittedModel
from pmdecide._models.fitting import fit_spec


def updated(fitted: FittedModel, more: DataSource) -> FittedModel:
    """A small fit is made anew from all its rows, so that whatever was chosen from them is chosen again.

    A large one, or one without its rows, merges the new rows' moments into its own.
    """
    if not fitted.model.can_update or fitted.spec is None or fitted.summary is None:
        raise TypeError("A fit sampled by NUTS cannot be updated. Call `fit` on all the rows.")
    if not len(more):
        return fitted
    novelties = _novelties(fitted, fitted.summary, more)
    earlier = fitted.dataset
    if earlier is not None:
        _refuse_unlike_groups(earlier, more)
    if earlier is not None and isinstance(more, Dataset):
        n_cells = (len(earlier) + len(more)) * len(more.schema.features)
        if novelties or n_cells <= CELLS_WORTH_COPYING:
            rows = earlier.rows.unchanged()
            if fitted.spec._adapts:  # they are found anew among all the rows
                earlier = replace(earlier, rows=replace(rows, fences=None))
            all_rows = joined([recoded(earlier, more.schema, more.classes), more])
            # A named model from a version 1 file has no census, and must update as it always did.
            conceal = fitted.spec._adapts or fitted.summary.census is not None
            return fit_spec(fitted.spec, all_rows, fitted.sampling, conceal=conceal)
    if novelties:
        raise ValueError(
            f"The new rows bring {novelties}, and not all the rows are in memory to start afresh. Call `fit` "
            "on all the rows. Next time, declare every class and level with `.astype('category')`."
        )
    return _merged(fitted, fitted.summary, more)


def _refuse_unlike_groups(earlier: Dataset, more: DataSource) -> None:
    more_has_groups = isinstance(more, Dataset) and more.groups is not None
    if earlier.groups is not None and not more_has_groups:
        raise ValueError("This fit has groups, so the new rows need `groups=` too.")
    if earlier.groups is None and more_has_groups:
        raise ValueError("This fit has no groups. Call `fit` on all the rows, with `groups=`.")


def _merged(fitted: FittedModel, earlier: DataSummary, more: DataSource) -> FittedModel:
    assert fitted.spec is not None
    model = fitted.model
    outliers = find_new_outliers(more, earlier)
    notes = outliers.announce(fitted.spec._adapts)
    if fitted.spec._adapts and outliers.fences is not None:
        more = more.fenced(outliers.fences)
        model = model.setting_aside(outliers)
    more, more_summary, _ = weighed(more, summarise_data(more), not fitted.spec._adapts)
    summary = concealed_together(earlier, more, more_summary, fitted.spec._adapts)
    model = model.updated(more, summary, fitted.sampling)
    novelty = (
        None if fitted.novelty is None else fitted.novelty.merged(earlier, more, summary, outliers.fences)
    )
    profile = None if fitted.profile is None else fitted.profile.merged(earlier, more, summary)
    return FittedModel(
        fitted.spec,
        model,
        fitted.sampling,
        summary,
        None,
        fitted.notes + notes,
        novelty,
        stored_profile=profile,
    )


def _novelties(fitted: FittedModel, earlier: DataSummary, more: DataSource) -> str:
    """What the new rows have that the fit's moments have no place for, in words; empty if nothing."""
    classes = [label for label in more.classes if label not in fitted.classes]
    if classes:
        return f"the new class {listed(classes)}"
    known_levels = fitted.schema.categorical
    columns = [name for name, levels in more.schema.categorical.items() if levels != known_levels[name]]
    if columns:
        return f"new levels of {listed(columns)}"
    varying = (earlier + summarise_data(more)).varying
    newly_varying = [more.schema.numeric[j] for j in np.setdiff1d(varying, fitted.model.numeric_columns)]
    return f"the first variation in {listed(newly_varying)}" if newly_varying else ""
