"""What a fit that takes blanks as evidence says of them, and what it watches for in new rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._data.features import FeatureTable
from pmdecide._data.levels import UNSEEN
from pmdecide._data.schema import IS_BLANK, Panel
from pmdecide._math.arrays import Bools, Floats
from pmdecide._messages import listed, quoted, warn
from pmdecide._models.fitted import FittedModel
from pmdecide._types import Label

_PANELS_DESCRIBED = 8  # more would crowd out the rest of a printed fit

# A batch is warned of if it is all blank, and that is a surprise on each of these counts.
_LEAST_BATCH_ROWS = 20  # a few rows are often alike
_NEARLY_ALWAYS = 0.95  # a column that was blank more often than this may well be so throughout
_CHANCE_OF_ALL_BLANK = 0.01  # for rows like those in training


def blank_shares_in_words(columns: Panel, counts: Floats, classes: pd.Index) -> str:
    """How often `columns` are blank in the two classes that differ most. `counts` are `(K, 2)`."""
    seen = np.flatnonzero(counts.sum(axis=1))
    shares = counts[seen, IS_BLANK] / counts[seen].sum(axis=1)
    ends = [
        f"{shares[k]:.0%} of class {quoted(classes[seen[k]])}" for k in (shares.argmax(), shares.argmin())
    ]
    verb = "is" if len(columns) == 1 else "are"
    return f"{listed(columns)} {verb} blank in {' and '.join(ends)}"


def blank_lines(fitted: FittedModel) -> list[str]:
    """A sentence for each panel whose blankness is evidence, and one on what follows; or none at all."""
    panels = list(fitted.schema.blanks.items())
    if not panels:
        return []
    lines = []
    for name, columns in panels[:_PANELS_DESCRIBED]:
        lines.append(f"{blank_shares_in_words(columns, _training_counts(fitted, name), fitted.classes)}.")
    others = [column for _, columns in panels[_PANELS_DESCRIBED:] for column in columns]
    if others:
        lines.append(f"Likewise {listed(others)}.")
    lines.append(
        "So a blank there counts as evidence, and new rows must be blank for the same reasons. Name a "
        "column that was not measured yet in `unmeasured=`."
    )
    return lines


def is_tick_box(fitted: FittedModel, column: Label) -> bool:
    """Whether all that a column tells is whether it is blank, since it only ever held one value."""
    schema = fitted.schema
    if schema.blank_feature_of(column) is None:
        return False
    if column in schema.categorical:
        return len(schema.categorical[column]) == 1
    assert fitted.summary is not None
    return schema.numeric.index(column) not in fitted.summary.varying


def without_strange_ticks(fitted: FittedModel, rows: FeatureTable) -> FeatureTable:
    """The rows, with a tick box's blankness unseen where it holds a new value: a 0 or a "no" is no tick."""
    schema = fitted.schema
    if not schema.blanks:
        return rows
    codes = rows.codes.copy()
    for name, columns in schema.blanks.items():
        for column in columns:
            if is_tick_box(fitted, column):
                codes[schema.code_row(name), _holds_a_new_value(fitted, rows, column)] = UNSEEN
    return replace(rows, codes=codes)


def warn_if_wholly_blank(fitted: FittedModel, rows: FeatureTable, unmeasured: list[Label]) -> bool:
    """A column that is blank throughout was more likely not measured than left blank. It says whether it warned."""
    if len(rows) < _LEAST_BATCH_ROWS:
        return False
    suspects = []
    for name, columns in fitted.schema.blanks.items():
        counts = _training_counts(fitted, name).sum(axis=0)
        usual_share = counts[IS_BLANK] / counts.sum()
        is_surprising = usual_share <= _NEARLY_ALWAYS and usual_share ** len(rows) < _CHANCE_OF_ALL_BLANK
        if is_surprising and (rows.codes[fitted.schema.code_row(name)] == IS_BLANK).all():
            suspects += [column for column in columns if column not in unmeasured]
    if suspects:
        warn(
            f"All {len(rows):,} rows are blank in {listed(suspects)}, and this fit takes a blank there as "
            f"evidence of the class. If that was not measured yet, pass `unmeasured={[*unmeasured, *suspects]!r}` "
            "to `decide`, `predict_proba` or `predict`."
        )
    return bool(suspects)


def _training_counts(fitted: FittedModel, blank_feature: Label) -> Floats:
    """The weight `(K, 2)` of each class's rows that were filled, and blank."""
    assert fitted.summary is not None
    return fitted.summary.level_counts[fitted.schema.code_row(blank_feature)]


def _holds_a_new_value(fitted: FittedModel, rows: FeatureTable, tick_box: Label) -> Bools:
    schema = fitted.schema
    if tick_box in schema.categorical:
        return rows.codes[schema.code_row(tick_box)] == UNSEEN
    assert fitted.summary is not None
    position = schema.numeric.index(tick_box)
    cells = rows.numbers[position]
    return ~np.isnan(cells) & ~np.isclose(cells, fitted.summary.high[position])
