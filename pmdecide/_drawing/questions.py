"""Plots of rates, of the features' importance, and of the routes through a pathway."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pmdecide._decisions.capacity import position_of
from pmdecide._drawing.costs import population
from pmdecide._drawing.style import (
    GREY,
    LegendEntry,
    add_caption,
    add_legend,
    labelled_lines,
    plain,
    style,
    styles_of_actions,
)
from pmdecide._math.risk import INTERVAL
from pmdecide._messages import counted
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.pathway import Replay
from pmdecide._types import Label

_MOST_RATES = 12
_MOST_RATES_BY_GROUP = 4
_SPREAD_OF_A_LINE = 0.6  # the part of the space between two lines that one line's marks take


def draw_rates(
    evaluation: Evaluation, cells: list[tuple[Label, Label]] | None, ax: Axes | None = None
) -> Axes:
    """A line for each rate; or, by group, a line for each group and a mark for each rate."""
    scorecard = evaluation._scorecard
    by_group = evaluation.rates_by_group
    actions, classes = scorecard.problem.actions, scorecard.cases.classes
    if cells is None:
        shown = _costliest_mistakes(evaluation, _MOST_RATES if by_group is None else _MOST_RATES_BY_GROUP)
    else:
        shown = [
            (position_of(action, actions, "action"), position_of(k, classes, "class")) for action, k in cells
        ]
    names = [f"{actions[action]} if {classes[k]}" for action, k in shown]
    positions = [action * len(classes) + k for action, k in shown]

    if by_group is None:
        ax = labelled_lines(ax, names, line_height=0.34)
        _draw_intervals(ax, evaluation.rates.iloc[positions], ["rate", "rate_low", "rate_high"], 0.0, 0)
    else:
        n_cells = len(actions) * len(classes)
        groups = by_group.index.get_level_values(0)[::n_cells]
        ax = labelled_lines(ax, list(groups), line_height=0.22 + 0.12 * len(shown))
        ax.set_ylabel(plain(groups.name))
        offsets = _SPREAD_OF_A_LINE * ((np.arange(len(shown)) + 0.5) / len(shown) - 0.5)
        entries: list[LegendEntry] = []
        for j, position in enumerate(positions):
            table = by_group.iloc[position::n_cells]
            handle = _draw_intervals(ax, table, ["rate", "rate_low", "rate_high"], offsets[j], j)
            entries.append((handle, plain(names[j])))
        add_legend(ax, entries)
    ax.set_xlim(left=0)
    ax.set_xlabel("Share of the class that gets the action")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    by_model = (
        "" if evaluation.realised else ", by the model" if evaluation.basis == "model" else ", model-based"
    )
    add_caption(ax, f"{INTERVAL:.0%} intervals{by_model}, {population(scorecard)}")
    return ax


def _costliest_mistakes(evaluation: Evaluation, most: int) -> list[tuple[int, int]]:
    """The pairs of an action and a class that it does not suit best, by what they add to the cost."""
    scorecard = evaluation._scorecard
    costs = scorecard.cases.costs.means()
    excess = costs - costs.min(axis=0)
    added = np.where(excess > 0, excess * scorecard.estimator.table(), -1.0)
    costliest = np.argsort(-added, axis=None, kind="stable")[: min(most, max(np.count_nonzero(excess), 1))]
    return [divmod(int(cell), costs.shape[1]) for cell in costliest]


def draw_importance(table: pd.DataFrame, most: int, ax: Axes | None = None) -> Axes:
    """The `most` important lines of `Fit.importance`."""
    shown = table.sort_values("cost", ascending=False, kind="stable").head(most)
    ax = labelled_lines(ax, list(shown.index), line_height=0.28)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    _draw_intervals(ax, shown, ["cost", "low", "high"], 0.0, 0)
    ax.set_xlabel("Rise in cost per row without it")
    hidden = f"; {len(table) - len(shown):,} more not shown" if len(shown) < len(table) else ""
    add_caption(ax, f"{INTERVAL:.0%} intervals, on rows left out{hidden}")
    return ax


def draw_routes(replay: Replay, most: int, ax: Axes | None = None) -> Axes:
    """The `most` common sequences of tests, each with its rows by their final action."""
    routes = replay.routes
    shown = routes.head(most)
    problem = replay._problem
    styles = styles_of_actions(problem.actions, problem.predictions.classes, problem.costs.means())
    ax = labelled_lines(ax, list(shown.index), line_height=0.36)
    counts = shown.to_numpy()
    starts = counts.cumsum(axis=1) - counts
    entries: list[LegendEntry] = []
    for action in np.flatnonzero(counts.any(axis=0)):
        colour = styles[action].colour
        bars = ax.barh(
            range(len(shown)), counts[:, action], 0.6, starts[:, action], color=colour, edgecolor="white"
        )
        entries.append((bars[0], plain(problem.actions[action])))
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    ax.set_xlabel("Rows")
    hidden = (
        f"; {counted(len(routes) - len(shown), 'rarer route')} not shown" if len(shown) < len(routes) else ""
    )
    add_caption(ax, f"The tests taken, in order, and the final action{hidden}")
    add_legend(ax, entries)
    return ax


def _draw_intervals(ax: Axes, table: pd.DataFrame, columns: list[str], offset: float, look: int) -> Line2D:
    """A mark and an interval on each line. `columns` name the estimate and its two ends."""
    estimate, low, high = (table[name].to_numpy() for name in columns)
    lines = np.arange(len(table)) + offset
    colour, marker, _ = style(look)
    ax.hlines(lines, low, high, colors=colour, linewidth=1.6)
    (marks,) = ax.plot(
        estimate, lines, linestyle="", marker=marker, color=colour, markersize=5, clip_on=False
    )
    return marks
