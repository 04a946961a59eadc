"""What to do with each row, at what risk, and how settled that is."""

import numpy as np
import pandas as pd

from pmdecide._decisions.draw_prices import prices_by_draw
from pmdecide._decisions.labelling import as_cells
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Bools, Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import Settledness, risks_of, runners_up, settledness
from pmdecide._messages import quoted

WITHIN_MONTE_CARLO_ERROR = "within Monte Carlo error of the runner-up"

# A lead of this many standard errors is very unlikely to be reversed by other draws, even among many rows.
_SAFE_STANDARD_ERRORS = 4.0


def decision_table(
    problem: Problem, only: Ints | None = None, remarks: dict[str, Ints] | None = None
) -> pd.DataFrame:
    """The table that `Decisions.table` describes, for all rows or `only` for those at some positions.

    `remarks` are the predictions' flags for all rows, if they are at hand.
    """
    selected = slice(None) if only is None else only
    chosen = problem.chosen[selected]
    n_rows = len(chosen)
    prices = prices_by_draw(problem) if problem.has_capacity and n_rows else None

    runner_up = np.empty(n_rows, np.intp)
    margin = np.empty(n_rows)
    summaries = np.empty((len(Settledness._fields), n_rows))
    is_within_error = np.zeros(n_rows, bool)

    def fill(block: slice) -> None:
        rows = block if only is None else only[block]
        runner_up[block], margin[block] = _margins(problem, rows)
        cost_tables = problem.costs.tables(rows)
        draws = problem.probability_draws(rows, joint=prices is not None)
        deviations = problem.costs.noise(problem.n_draws, rows)
        summaries[:, block] = settledness(
            cost_tables, draws, chosen[block], deviations, problem.surcharges, prices
        )
        is_within_error[block] = _within_monte_carlo_error(problem, rows)

    if n_rows:
        fill(slice(0, 1))  # draws the parameters once, before the threads ask for them
        for_blocks(fill, n_rows, problem.rows_per_draw_block(), problem.progress_label("Deciding"))

    if remarks is None:
        remarks = problem.predictions.flags()
    if only is not None:
        remarks = {text: np.flatnonzero(np.isin(only, rows)) for text, rows in remarks.items()}
    remarks = remarks | {WITHIN_MONTE_CARLO_ERROR: np.flatnonzero(is_within_error)}

    settled = Settledness(*summaries)
    index = problem.predictions.index if only is None else problem.predictions.index[only]
    actions = problem.actions
    has_runner_up = len(actions) > 1
    paid = 0.0 if problem.paid is None else problem.paid[selected]
    columns = {
        "action": as_cells(actions, chosen, index),
        "risk": risks_of(problem.risks[:, selected], chosen),
        "risk_low": settled.risk_low + paid,
        "risk_high": settled.risk_high + paid,
        "runner_up": as_cells(actions, runner_up, index) if has_runner_up else np.full(n_rows, None),
        "margin": margin,
        "agreement": settled.agreement,
        "regret": settled.regret,
        "flag": _flag_column(n_rows, remarks),
    }
    if problem.is_constrained:
        columns["wanted"] = as_cells(actions, problem.wanted[selected], index)
    return pd.DataFrame(columns, index=index, copy=False)


def displacements(problem: Problem) -> dict[str, Ints]:
    """Each reason for which rows did not get the action of least risk, with the positions of those rows."""
    best = problem.charged_best
    cause = "the policy's limits or prices" if problem.rate_limits is None else "a limit on a rate"
    reasons = {
        "no place left in {}": (best, problem.chosen != best),
        f"kept from {{}} by {cause}": (
            problem.wanted,
            (best != problem.wanted) & (problem.chosen == best),
        ),
    }
    found: dict[str, Ints] = {}
    for text, (missed, is_displaced) in reasons.items():
        for action in np.unique(missed[is_displaced]):
            found[text.format(quoted(problem.actions[action]))] = np.flatnonzero(
                is_displaced & (missed == action)
            )
    return found


def _margins(problem: Problem, rows: Positions) -> tuple[Ints, Floats]:
    """Each row's runner-up, and how much more it risks. That is negative only for a row that was displaced."""
    chosen = problem.chosen[rows]
    runner_up, lead = runners_up(problem.risks[:, rows], chosen)
    got_its_best = chosen == problem.wanted[rows]
    return runner_up, np.where(got_its_best, lead.clip(0), lead)


def _within_monte_carlo_error(problem: Problem, rows: Positions) -> Bools | bool:
    """Whether other draws could give each row another action; False if the probabilities are exact.

    The standard error of a row's lead is found by batch means. Actions compete on their risk plus any
    surcharges and the prices of their places.
    """
    replicates = problem.predictions.replicates(rows, problem.prevalence)
    if replicates is None:
        return False
    n_classes, _, n_replicates = replicates.shape
    chosen = problem.chosen[rows]
    rival, lead = runners_up(problem.charged_risks[:, rows] + problem.prices[:, None], chosen)
    classes = np.arange(n_classes)[:, None]
    costs = problem.charged_costs
    extra_costs = costs.of(rival, classes, rows) - costs.of(chosen, classes, rows)
    replicate_leads = np.einsum("kn,knb->nb", extra_costs, replicates)
    standard_error = replicate_leads.std(axis=1, ddof=1) / np.sqrt(n_replicates)
    return lead.clip(0) < _SAFE_STANDARD_ERRORS * standard_error


def _flag_column(n_rows: int, remarks: dict[str, Ints]) -> pd.Index:
    """Each row's remarks, joined by semicolons.

    Rows hold codes into a list of texts, so that each distinct text is built once.
    """
    texts = [""]
    codes = np.zeros(n_rows, np.intp)
    for remark, rows in remarks.items():
        earlier_codes, offsets = np.unique(codes[rows], return_inverse=True)
        codes[rows] = len(texts) + offsets
        for code in earlier_codes:
            earlier = texts[code]
            texts.append(f"{earlier}; {remark}" if earlier else remark)
    return pd.Index(texts).take(codes)
