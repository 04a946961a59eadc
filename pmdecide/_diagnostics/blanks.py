"""Whether a named model throws away blanks that bear on the class."""

from dataclasses import replace

from pmdecide._data.blanks import telling_blanks
from pmdecide._data.dataset import Dataset
from pmdecide._diagnostics.verdict import Verdict, is_auto
from pmdecide._messages import counted, quoted
from pmdecide._models.blanks import blank_shares_in_words
from pmdecide._models.fitted import FittedModel

_PANELS_NAMED = 4  # keeps the finding to a few lines


def ignored_blanks(fitted: FittedModel, dataset: Dataset) -> dict[str, Verdict]:
    """The topic "blanks" with its finding; or no topic, if there is nothing to say."""
    if is_auto(fitted):
        return {}
    rows = replace(dataset.rows, fences=None)
    as_given = replace(dataset, rows=rows, weights=dataset.effective_counts, class_scale=None)
    found = telling_blanks(as_given)
    if not found:
        return {}
    parts = [blank_shares_in_words(*panel, fitted.classes) for panel in found[:_PANELS_NAMED]]
    if len(found) > _PANELS_NAMED:
        parts.append(f"and likewise {counted(len(found) - _PANELS_NAMED, 'other')}")
    example = f"table[{quoted(found[0].columns[0])}].isna()"
    seen = f"This model takes a blank cell to say nothing of the class, but {'; '.join(parts)}."
    remedy = (
        f"If new rows will be blank for the same reasons, use `Auto()`, or add a column such as `{example}`."
    )
    return {"blanks": Verdict(seen, remedy)}
