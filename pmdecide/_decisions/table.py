"""What to do with each row, at what risk, and how settled that is."""

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Bools, Floats, Ints, Positions
from pmdecide._math.assignment import worth_of_a_place
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import Settledness, risks_of, runners_up, settledness
from pmdecide._messages import quoted

WITHIN_MONTE_CARLO_ERROR = "within Monte Carlo error of the runner-up"
STANDARD_ERRORS = 4.0


def decision_table(
    problem: Problem, only: Ints | None = None, remarks: dict[str, Ints] | None = None
) -> pd.DataFrame:
    """For all rows, or `only` those at some positions. `remarks` are the `flags`, if they are at hand."""
    predictions, picked = problem.predictions, slice(None) if only is None else only
    n = len(problem.chosen[picked])
    margin, runner_up = np.empty(n), np.empty(n, np.intp)
    summaries, noisy = np.empty((4, n)), np.zeros(n, bool)
    noise = problem.costs.noise(problem.n_draws)
    prices = worth_of_a_place(problem.risks, problem.chosen)[:, None] if problem.limited else 0.0

    def within_error(rows: Positions) -> Bools | bool:
        replicates = predictions.replicates(rows, problem.prevalence)
        if replicates is None:
            return False
        chosen, classes = problem.chosen[rows], np.arange(len(replicates))[:, None]
        rival, lead = runners_up(problem.risks[:, rows] + prices, chosen)
        extra = problem.costs.of(rival, classes, rows) - problem.costs.of(chosen, classes, rows)
        leads = np.einsum("kn,knb->nb", extra, replicates)
        return lead.clip(0) < STANDARD_ERRORS * leads.std(axis=1, ddof=1) / np.sqrt(leads.shape[1])

    def summarise(part: slice) -> None:
        rows = part if only is None else only[part]
        chosen = problem.chosen[rows]
        runner_up[part], margin[part] = _margins(problem, rows)
        summaries[:, part] = settledness(problem.costs.tables(rows), problem.draws(rows), chosen, noise)
        noisy[part] = within_error(rows)

    if n:
        summarise(slice(0, 1))  # draws the parameters once, before the threads ask for them
        for_blocks(summarise, n, problem.rows_per_draw_block(), problem.label("Deciding"))
    remarks = flags(problem) if remarks is None else remarks
    if only is not None:
        remarks = {text: np.flatnonzero(np.isin(only, rows)) for text, rows in remarks.items()}
    low, high, agreement, regret = Settledness(*summaries)
    alone = len(problem.actions) == 1
    columns = {
        "action": problem.actions.take(problem.chosen[picked]),
        "risk": risks_of(problem.risks[:, picked], problem.chosen[picked]),
        "risk_low": low,
        "risk_high": high,
        "runner_up": np.full(n, None) if alone else problem.actions.take(runner_up),
        "margin": margin,
        "agreement": agreement,
        "regret": regret,
        "flag": _flag_column(n, remarks | {WITHIN_MONTE_CARLO_ERROR: np.flatnonzero(noisy)}),
    }
    return pd.DataFrame(
        columns, index=predictions.index if only is None else predictions.index[only], copy=False
    )


def _margins(problem: Problem, rows: Positions) -> tuple[Ints, Floats]:
    """The runners-up, and how much more they risk: less only for rows that lost their place."""
    chosen = problem.chosen[rows]
    runner_up, lead = runners_up(problem.risks[:, rows], chosen)
    return runner_up, np.where(chosen == problem.wanted[rows], lead.clip(0), lead)


def flags(problem: Problem) -> dict[str, Ints]:
    """What there is to say about rows without drawing."""
    moved = np.flatnonzero(problem.chosen != problem.wanted)
    wanted = problem.wanted[moved]
    full = {f"no place left in {quoted(problem.actions[a])}": moved[wanted == a] for a in np.unique(wanted)}
    return problem.predictions.flags() | full


def _flag_column(n: int, flags: dict[str, Ints]) -> pd.Index:
    """Each row's remarks joined by semicolons; each distinct text is built once."""
    texts, codes = [""], np.zeros(n, np.intp)
    for remark, rows in flags.items():
        earlier, positions = np.unique(codes[rows], return_inverse=True)
        codes[rows] = len(texts) + positions
        texts += [f"{texts[code]}; {remark}" if code else remark for code in earlier]
    return pd.Index(texts).take(codes)
