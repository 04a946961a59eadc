"""The price of a place in each posterior draw.

Under a capacity, rows compete. If a draw makes every row riskier, the price of a place rises with it, and the
same rows keep their places. So an action is settled if it stays best at each draw's own prices.
"""

import numpy as np

from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.assignment import CLOSED_PRICE, clearing_prices
from pmdecide._math.blocks import for_blocks, in_parallel, rows_per_block, slices
from pmdecide._math.risk import runners_up

_MOST_ROWS_TAKEN_WHOLE = 2000
_SAMPLE_ROWS = 600  # the prices' own error is then about a tenth of the spread of one row's risk
_MOST_DRAWN_RISKS = 2**25  # 134 MB
_LEAST_SAMPLE_ROWS = 50


def prices_by_draw(problem: Problem) -> Floats:
    """`(A, S)`, for the joint draws of a problem that has a capacity."""
    n_actions = len(problem.actions)
    n_draws = problem.n_draws
    rows, weights = _sample(problem)
    risks = np.empty((n_actions, n_draws, len(rows)), np.float32)

    def fill(block: slice) -> None:
        draws = problem.probability_draws(rows[block], joint=True)
        tables = problem.charged_costs.tables(rows[block]).astype(draws.dtype)
        by_row = tables @ draws.transpose(1, 0, 2)
        for deviation in problem.costs.noise(n_draws, rows[block]):
            by_row[:, deviation.action] += deviation.of_risk(draws)
        risks[..., block] = by_row.transpose(1, 2, 0)

    fill(slice(0, 1))  # draws the parameters once, before the threads ask for them
    for_blocks(fill, len(rows), problem.rows_per_draw_block())

    # The sample gets the places that it holds now and any spare ones, so that its luck cancels.
    spare = problem.places - np.bincount(problem.chosen, minlength=n_actions)
    places = np.bincount(problem.chosen[rows], weights, n_actions) + spare
    places[(problem.places == 0) | (problem.places >= problem.n_rows)] = np.inf
    start = np.minimum(problem.prices, CLOSED_PRICE)
    parts = slices(n_draws, rows_per_block(len(rows), least=1))
    return np.hstack(
        list(in_parallel(lambda part: clearing_prices(risks[:, part], weights, places, start), parts))
    )


def _sample(problem: Problem) -> tuple[Ints, Floats]:
    """All rows; or most of the closest calls and ever fewer of the others, with how many each stands for."""
    n_rows = problem.n_rows
    affordable = max(_MOST_DRAWN_RISKS // (len(problem.actions) * problem.n_draws), _LEAST_SAMPLE_ROWS)
    if n_rows <= min(_MOST_ROWS_TAKEN_WHOLE, affordable):
        return np.arange(n_rows), np.ones(n_rows)
    _, leads = runners_up(problem.charged_risks + problem.prices[:, None], problem.chosen)
    closest_first = np.argsort(leads, kind="stable")
    edges = np.unique((n_rows * np.linspace(0, 1, min(_SAMPLE_ROWS, affordable)) ** 2).round().astype(int))
    return closest_first[(edges[:-1] + edges[1:]) // 2], np.diff(edges).astype(float)
