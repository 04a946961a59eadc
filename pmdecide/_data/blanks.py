"""Finding the columns whose blankness bears on the class, such as a tick box or a test ordered for the sick.

Every question here is of one form: do some groups of rows differ in how often a cell is blank? Each is
answered by a Bayes factor between Dirichlet-multinomial models (Gunel and Dickey, 1974).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from pmdecide._data.dataset import SCREENING_SAMPLE_ROWS, DataSource, LabelledBlock
from pmdecide._data.features import Block
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import Panel
from pmdecide._math.arrays import Bools, Floats, Ints

_PRIOR_COUNT = 0.5  # Jeffreys' prior, which expects shares near 0 and 1, as a tick box has
_DECISIVE = np.log(100)  # Jeffreys' decisive Bayes factor; it is multiplied by the number of columns tried
_STRONG = np.log(10)  # Jeffreys' strong one, for how columns that have passed that test are related
_TIE = 1e-6  # log marginal likelihoods this close differ by rounding
_MOST_ROWS_COMPARED = 5000  # enough to show which columns go together


class TellingBlanks(NamedTuple):
    """Columns that are blank together, and the weight `(K, 2)` of each class's rows: filled, and blank."""

    columns: Panel
    counts: Floats


def with_telling_blanks[S: DataSource](source: S) -> S:
    """The rows with a feature for each panel whose blankness bears on the class, and for no other.

    It must come before outliers are set aside, since those then read as blank.
    """
    source = source.with_blanks([])
    return source.with_blanks([found.columns for found in telling_blanks(source)])


def telling_blanks(source: DataSource) -> list[TellingBlanks]:
    """The panels whose blankness clearly bears on the class, the clearest first.

    Weights count as rows. The counts are those of each panel's clearest column.
    """
    if not _blank_cells(source.sample(SCREENING_SAMPLE_ROWS).labelled_block().block).any():
        return []  # which spares a complete table a pass over all its rows
    n_classes = len(source.classes)
    counts = source.total(lambda rows: _count(_blank_cells(rows.block), rows.labels, n_classes, rows))
    candidates = _clearly_telling(counts)
    if not len(candidates):
        return []

    rows = source.sample(_MOST_ROWS_COMPARED).labelled_block()
    candidates = candidates[~_told_by_another_column(rows, candidates, n_classes)]
    names = source.schema.features
    found = []
    for panel in _panels(rows, candidates, n_classes):
        columns = tuple(names[position] for position in sorted(panel))
        found.append(TellingBlanks(columns, counts[panel[0]]))
    return found


def _blank_cells(block: Block) -> Bools:
    """`(features, n)`."""
    return np.vstack([np.isnan(block.numbers), block.codes == MISSING])


def _count(blank: Bools, groups: Ints, n_groups: int, rows: LabelledBlock) -> Floats:
    """The weight `(m, groups, 2)` of the filled and of the blank cells of m columns in each group of rows."""
    n_rows = len(groups)
    membership = sparse.csr_array((rows.row_weights, (groups, np.arange(n_rows))), (n_groups, n_rows))
    totals = membership.sum(axis=1)
    blanks = np.zeros((len(blank), n_groups))
    has_blanks = blank.any(axis=1)
    blanks[has_blanks] = (membership @ blank[has_blanks].T).T
    return np.stack([np.maximum(totals - blanks, 0), blanks], axis=-1)


def _log_marginal(counts: Floats) -> Floats:
    """The log marginal likelihood of `counts` `(..., groups, levels)`, if each group has its own shares."""
    prior_total = _PRIOR_COUNT * counts.shape[-1]
    cells = gammaln(counts + _PRIOR_COUNT) - gammaln(_PRIOR_COUNT)
    totals = gammaln(counts.sum(axis=-1) + prior_total) - gammaln(prior_total)
    return (cells.sum(axis=-1) - totals).sum(axis=-1)


def _log_bayes_factor(counts: Floats) -> Floats:
    """For groups with their own shares, against the same shares in all; `counts` are as in `_log_marginal`."""
    return _log_marginal(counts) - _log_marginal(counts.sum(axis=-2, keepdims=True))


def _clearly_telling(counts: Floats) -> Ints:
    """The columns whose `counts` `(m, K, 2)` differ by class beyond doubt, the clearest first."""
    is_partly_blank = (counts.sum(axis=1) > 0).all(axis=1)
    threshold = _DECISIVE + np.log(max(int(is_partly_blank.sum()), 1))
    evidence = _log_bayes_factor(counts)
    clearest_first = np.argsort(-evidence.round(6), kind="stable")
    is_clear = is_partly_blank & (evidence > threshold)
    return clearest_first[is_clear[clearest_first]]


def _told_by_another_column(rows: LabelledBlock, candidates: Ints, n_classes: int) -> Bools:
    """Whether some other column accounts for a candidate's blanks, so that the class adds nothing to it.

    A test that is ordered for all over 60 is missing at random, and its blanks would count the age twice.
    """
    blank = _blank_cells(rows.block)
    threshold = _DECISIVE + np.log(len(blank))
    blank = blank[candidates]
    given_class = _log_marginal(_count(blank, rows.labels, n_classes, rows))
    is_told = np.zeros(len(candidates), bool)
    for strata in _strata_of_other_columns(rows.block, candidates):
        by_stratum = _count(blank, strata, strata.max() + 1, rows)
        is_related = _log_bayes_factor(by_stratum) > threshold
        if not is_related.any():
            continue
        cells, cell_of_row = np.unique(strata * n_classes + rows.labels, return_inverse=True)
        given_both = _log_marginal(_count(blank, cell_of_row, len(cells), rows))
        is_told |= is_related & (_log_marginal(by_stratum) > np.maximum(given_class, given_both) - _TIE)
    return is_told


def _strata_of_other_columns(block: Block, candidates: Ints) -> Iterator[Ints]:
    """For each column but the candidates, each row's level, or else its bin; numbered from zero."""
    n_bins = max(round(block.numbers.shape[1] ** (1 / 3)), 2)  # the usual rate for a histogram
    for position, cells in enumerate([*block.numbers, *block.codes]):
        if position in candidates:
            continue
        values, strata = np.unique(cells, return_inverse=True)
        is_numeric = position < len(block.numbers)
        if is_numeric and len(values) > n_bins:
            edges = np.nanquantile(cells, np.linspace(0, 1, n_bins + 1)[1:])
            strata = np.searchsorted(edges, cells)  # NaN falls beyond the last edge
        yield strata


def _panels(rows: LabelledBlock, candidates: Ints, n_classes: int) -> list[list[int]]:
    """The candidates, in groups that each give one piece of evidence: whether all their cells are blank.

    A column joins the panel that it goes with most, if no evidence is lost by that. Otherwise it starts a
    panel, unless it only repeats that one's evidence, as the second of two opposite tick boxes does.
    """
    blank = _blank_cells(rows.block)
    panels: list[list[int]] = []
    panel_blank = np.empty((0, blank.shape[1]), bool)
    for column in candidates.tolist():
        groups = 2 * rows.labels.astype(np.intp) + blank[column]
        tables = _count(panel_blank, groups, 2 * n_classes, rows).reshape(len(panels), n_classes, 2, 2)
        closest = _closest_panel(tables)
        if closest is not None and _merge_loses_nothing(tables[closest]):
            panels[closest].append(column)
            panel_blank[closest] &= blank[column]
        elif closest is None or _column_adds_evidence(tables[closest]):
            panels.append([column])
            panel_blank = np.vstack([panel_blank, blank[column]])
    return panels


def _closest_panel(tables: Floats) -> int | None:
    """The panel that a column is most clearly related to within the classes, if there is one.

    `tables` are by panel, class, whether the column is blank, and whether the panel is.
    """
    if not len(tables):
        return None
    disagreements = (tables[..., 0, 1] + tables[..., 1, 0]).sum(axis=1)
    evidence = np.where(disagreements < _TIE, np.inf, _log_bayes_factor(tables).sum(axis=1))
    closest = int(evidence.argmax())
    return closest if evidence[closest] > _STRONG else None


def _merge_loses_nothing(table: Floats) -> bool:
    """Whether it does not matter which is filled, the column or the panel or both. `table` is `(K, 2, 2)`."""
    not_all_blank = table.reshape(-1, 4)[:, :3]
    are_ever_both_blank = table[:, 1, 1].any()
    return bool(are_ever_both_blank and _log_bayes_factor(not_all_blank) < _STRONG)


def _column_adds_evidence(table: Floats) -> bool:
    """Whether the column's blankness bears on the class once the panel's is known. `table` is `(K, 2, 2)`."""
    by_panel = np.moveaxis(table, -1, 0)
    return bool(_log_bayes_factor(by_panel).sum() > _STRONG)
