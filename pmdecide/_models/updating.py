"""Adding rows to a fit."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, joined, summarise_data
from pmdecide._data.features import CELLS_WORTH_COPYING
from pmdecide._data.growing import recoded
from pmdecide._data.screening import screened, wild_cell, wild_notice
from pmdecide._messages import listed
from pmdecide._models.fitted import FittedModel
from pmdecide._models.fitting import fit_source
from pmdecide._models.learning import learn
from pmdecide._models.proportions import Proportions

_ROWS_THAT_SHOW_A_RANGE, _WILD_RANGES = 30, 4.0


def updated(fitted: FittedModel, new: DataSource) -> FittedModel:
    """A small fit is made anew from all its rows, so that whatever was chosen from them is chosen again.

    A large one, or one without its rows, merges the new rows' moments into its own.
    """
    if fitted.lead.posterior.method == "nuts" or fitted.model is None or fitted.census is None:
        raise TypeError("A fit sampled by NUTS cannot be updated. Call `fit` on all the rows.")
    held = fitted.training
    if not len(new):
        return fitted
    news = _news(fitted, new)
    if (
        held is not None
        and isinstance(new, Dataset)
        and (news or (len(held) + len(new)) * len(new.schema.features) <= CELLS_WORTH_COPYING)
    ):
        held = replace(held, rows=replace(held.rows.unchanged(), fences=None))
        rows, census, notes = screened(joined([recoded(held, new.schema, new.classes), new]))
        return fit_source(rows, census, fitted.model, fitted.sampling, notes)
    if news:
        raise ValueError(
            f"The new rows bring {news}, and not all the rows are in memory to start afresh. Call `fit` "
            "on all the rows. Next time, declare every class and level with `.astype('category')`."
        )
    new, notes = _within_reach(new, fitted.census)
    census = fitted.census + summarise_data(new)
    assert fitted.prevalence.prior_counts is not None
    return replace(
        fitted.without_rows(),
        members=tuple(
            learn(m.recipe, new, census, fitted.sampling, earlier=m.statistics) for m in fitted.members
        ),
        prevalence=Proportions.dirichlet(fitted.prevalence.prior_counts, census.class_counts),
        census=census,
        stored_envelope=fitted.envelope and fitted.envelope.merged(fitted.census, new, census),
        stored_check=None,
        stored_mix=None,
        notes=fitted.notes + notes,
    )


def _news(fitted: FittedModel, new: DataSource) -> str:
    """What the new rows have that the fit's moments have no place for."""
    if classes := [label for label in new.classes if label not in fitted.classes]:
        return f"the new class {listed(classes)}"
    if columns := [
        name for name, levels in new.schema.categorical.items() if levels != fitted.schema.categorical[name]
    ]:
        return f"new levels of {listed(columns)}"
    assert fitted.census is not None
    woken = np.setdiff1d((fitted.census + summarise_data(new)).varying, fitted.lead.design.numeric)
    return f"the first variation in {listed(new.schema.numeric[j] for j in woken)}" if len(woken) else ""


def _within_reach(new: DataSource, earlier: DataSummary) -> tuple[DataSource, tuple[str, ...]]:
    """A few new rows cannot show which of their values are wild; the range of the earlier rows can."""
    if earlier.n_rows < max(_ROWS_THAT_SHOW_A_RANGE, len(new)):
        new, _, notes = screened(new)
        return new, notes
    reach = np.where(earlier.high > earlier.low, _WILD_RANGES * (earlier.high - earlier.low), np.inf)
    low, high = (
        np.nan_to_num(earlier.low, posinf=0.0) - reach,
        np.nan_to_num(earlier.high, neginf=0.0) + reach,
    )
    found: list[str] = new.total(
        lambda batch: [
            wild_cell(new.schema.numeric[j], batch.block.numbers[j, i], batch.index[i])
            for j, i in np.argwhere(
                (batch.block.numbers < low[:, None]) | (batch.block.numbers > high[:, None])
            )
        ]
    )
    return (new.fenced(np.array([low, high])), (wild_notice(found),)) if found else (new, ())
