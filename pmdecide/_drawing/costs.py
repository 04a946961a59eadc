"""Plots of what policies cost: side by side, and at every threshold."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.scoring.policies import MINIMUM_ERROR, THIS_RULE
from pmdecide._decisions.scoring.scorecard import Scorecard, breaches
from pmdecide._drawing.style import (
    GREY,
    INK,
    LegendEntry,
    add_caption,
    add_legend,
    labelled_lines,
    new_axes,
    plain,
    style,
    tint,
)
from pmdecide._math.risk import INTERVAL
from pmdecide._messages import counted
from pmdecide._types import Label

# The widths, in points, of a policy's two intervals.
_THICK = 6
_THIN = 1.2

_COST_TITLES = {"outcomes": "Realised", "model": "Expected", "outcomes and model": "Model-based"}
_ROOM_BELOW_ZERO = 0.15  # of the greatest net benefit; curves that fall further are of no use


def population(scorecard: Scorecard) -> str:
    return "reweighted to the stated prevalence" if scorecard.reweighted else "on the rows as they are"


def draw_own_policies(scorecard: Scorecard, most: int, ax: Axes | None = None) -> Axes:
    """The mean cost of the rule, of minimum error and of the `most` cheapest constant actions."""
    policies = scorecard.table
    constant = policies.iloc[MINIMUM_ERROR + 1 :].sort_values("cost", kind="stable")
    shown = pd.concat([policies.iloc[[THIS_RULE, MINIMUM_ERROR]], constant.head(most)])
    return draw_policies(scorecard, shown, len(policies) - len(shown), ax)


def draw_policies(scorecard: Scorecard, shown: pd.DataFrame, n_hidden: int, ax: Axes | None = None) -> Axes:
    """These lines of the scorecard's table. The first is the one to beat."""
    names = [
        f"{name} ({breach})" if breach else name
        for name, breach in zip(shown.index, breaches(shown), strict=True)
    ]
    ax = labelled_lines(ax, names, line_height=0.36)
    lines = np.arange(len(shown))
    rule_colour = style(0).colour
    colours = [rule_colour] + [GREY] * (len(shown) - 1)
    wide, wide_name = ("bound", "bounds") if "bound_low" in shown else ("batch", "one batch")
    ax.axvline(shown["cost"].iloc[THIS_RULE], color=tint(rule_colour, 0.4), linewidth=0.8, zorder=0)
    ax.hlines(lines, shown[f"{wide}_low"], shown[f"{wide}_high"], colors=colours, linewidth=_THIN)
    ax.hlines(lines, shown["expected_low"], shown["expected_high"], colors=colours, linewidth=_THICK)
    (means,) = ax.plot(shown["cost"], lines, marker="o", linestyle="", markerfacecolor="white", color=INK)

    if shown[f"{wide}_low"].min() >= 0:
        _, right = ax.get_xlim()
        ax.set_xlim(left=-0.015 * right)  # from zero, with room for a mark there
    ax.set_xlabel(f"{_COST_TITLES[scorecard.basis]} cost per row")
    caption = f"{INTERVAL:.0%} intervals, {population(scorecard)}"
    if n_hidden:
        caption += f"; {counted(n_hidden, 'dearer action')} not shown"
    add_caption(ax, caption)
    thick = Line2D([], [], color=GREY, linewidth=_THICK, solid_capstyle="butt")
    thin = Line2D([], [], color=GREY, linewidth=_THIN, solid_capstyle="butt")
    add_legend(ax, [(means, "mean"), (thick, "expected cost"), (thin, wide_name)])
    return ax


def draw_decision_curves(
    scorecard: Scorecard, net_benefit: pd.DataFrame, positive: Label | None, ax: Axes | None = None
) -> Axes:
    """Each column of `net_benefit`, of which the last two act on all and on none. `positive` defaults to the rarer."""
    classes = scorecard.cases.classes
    shares = scorecard.estimator.table().sum(axis=0)
    k = int(shares.argmin()) if positive is None else position_of(positive, classes, "class")
    curves = net_benefit.iloc[np.split(np.arange(len(net_benefit)), 2)[k]].droplevel("class")

    ax = new_axes(height=3.8) if ax is None else ax
    n_rules = curves.shape[1] - 2
    entries: list[LegendEntry] = []
    for j, (name, curve) in enumerate(curves.items()):
        colour, _, dashes = style(j) if j < n_rules else (GREY, "", ":" if j == n_rules else "-")
        (line,) = ax.plot(
            curves.index, curve, color=colour, linestyle=dashes, linewidth=1.8 if j < n_rules else 1
        )
        entries.append((line, plain(name)))
    top = max(float(shares[k]), np.finfo(float).eps)
    ax.set(xlim=(0, 1), ylim=(-_ROOM_BELOW_ZERO * top, 1.05 * top), ylabel="Net benefit per row")
    ax.set_xlabel(f"Threshold: the probability of {plain(classes[k])} at which acting is worthwhile")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    add_caption(ax, f"Higher is better; {_COST_TITLES[scorecard.basis].lower()}, {population(scorecard)}")
    add_legend(ax, entries)
    return ax
