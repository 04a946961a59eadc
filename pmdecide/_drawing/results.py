"""Plots of decisions: whether their probabilities hold, and what they hinge on."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.capacity_worth import capacity_curve
from pmdecide._decisions.problem import Problem
from pmdecide._drawing.costs import population
from pmdecide._drawing.style import (
    GREY,
    INK,
    LegendEntry,
    Style,
    add_caption,
    add_legend,
    labelled_lines,
    new_axes,
    plain,
    style,
)
from pmdecide._math.risk import INTERVAL
from pmdecide._messages import counted
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._types import Label

# With more, the bands of a calibration plot hide one another.
_MOST_CALIBRATION_CURVES = 4

# As a share of the space between parameters, each of which has two bars.
_BAR_HEIGHT = 0.38

# The axis is this many times as long as the longest bar, which leaves room for that bar's text.
_ROOM_FOR_TEXT = 1.7


def draw_calibration(
    evaluation: Evaluation, classes: Iterable[Label] | None = None, ax: Axes | None = None
) -> Axes:
    """How often each of some `classes` was the true one, against the probability that it was given."""
    table = evaluation.calibration
    if table is None:
        raise ValueError(
            "Calibration needs the true classes. Pass them, as in `calibration(decisions, truth)`."
        )
    shares = evaluation.prevalence["population"].iloc[: len(table.index.levels[0])]
    shown = _calibrated_classes(shares, classes)

    ax = new_axes(height=4.0) if ax is None else ax
    entries: list[LegendEntry] = []
    for k in shown:
        label = shares.index[k]
        handle = _draw_calibration_curve(ax, _bins_of_class(table, label), style(k))
        entries.append((handle, plain(label)))
    (diagonal,) = ax.plot([0, 1], [0, 1], color=INK, linewidth=0.8, zorder=1)
    entries.append((Patch(color=GREY, alpha=0.25, linewidth=0), f"{INTERVAL:.0%} band"))
    entries.append((diagonal, "perfect"))

    ax.set(xlim=(-0.03, 1.03), ylim=(-0.04, 1.04), xlabel="Probability given", ylabel="How often it was true")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    caption = f"Larger marks hold more rows; {population(evaluation._scorecard)}"
    if len(shares) > 2 and len(shown) < len(shares):
        caption += f"; {len(shown)} of {len(shares)} classes"
    add_caption(ax, caption)
    add_legend(ax, entries)
    return ax


def _calibrated_classes(shares: pd.Series, classes: Iterable[Label] | None) -> list[int]:
    """The positions of the `classes` asked for; by default the rarer of two, or else the commonest few."""
    if classes is not None:
        labels = [classes] if isinstance(classes, str) else classes
        return [position_of(label, shares.index, "class") for label in labels]
    commonest_first = np.argsort(-shares.to_numpy(), kind="stable").tolist()
    if len(shares) == 2:
        return commonest_first[1:]
    return sorted(commonest_first[:_MOST_CALIBRATION_CURVES])


def _bins_of_class(table: pd.DataFrame, label: Label) -> pd.DataFrame:
    """One class's part of `Evaluation.calibration`. `.loc` would misread a label that is a tuple."""
    code = position_of(label, table.index.levels[0], "class")
    return table[table.index.codes[0] == code]


def _draw_calibration_curve(ax: Axes, bins: pd.DataFrame, look: Style) -> Line2D:
    """Draw one class's bins with their intervals, and give its handle for the legend."""
    colour, marker, dashes = look
    predicted = bins["predicted"]
    ax.fill_between(predicted, bins["low"], bins["high"], color=colour, alpha=0.13, linewidth=0)
    ax.vlines(predicted, bins["low"], bins["high"], color=colour, alpha=0.45, linewidth=1)
    ax.plot(predicted, bins["observed"], color=colour, linestyle=dashes, linewidth=0.8, alpha=0.6)
    areas = 14 + 110 * np.sqrt(bins["rows"] / bins["rows"].sum())
    ax.scatter(predicted, bins["observed"], areas, color=colour, marker=marker, edgecolors="white", zorder=3)
    return Line2D([], [], color=colour, marker=marker, linestyle=dashes)


def draw_sensitivity(sensitivity: Sensitivity, most: int, ax: Axes | None = None) -> Axes:
    """What keeping the actions loses if a number is lower or higher, for the `most` with the most at stake."""
    table = _without_mirrored_prevalence(sensitivity._by_stake()).head(most)
    ax = labelled_lines(ax, list(table.index), line_height=0.44)
    lower = _draw_losses(ax, table, "down", -_BAR_HEIGHT / 2, style(0).colour, hatch=None)
    higher = _draw_losses(ax, table, "up", _BAR_HEIGHT / 2, style(1).colour, hatch="////")

    greatest_loss = table[["down_loss", "up_loss"]].to_numpy().max(initial=0)
    ax.set_xlim(0, _ROOM_FOR_TEXT * greatest_loss if greatest_loss else 1)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("Loss per row from keeping the present actions")
    add_legend(ax, [(lower, "if lower"), (higher, "if higher")])
    return ax


def _without_mirrored_prevalence(table: pd.DataFrame) -> pd.DataFrame:
    """Of just two prevalences each is the other's mirror, so keep only the rarer."""
    prevalences = np.flatnonzero(table["kind"] == "prevalence")
    if len(prevalences) != 2:
        return table
    commoner = prevalences[table["value"].iloc[prevalences].argmax()]
    return table.iloc[np.arange(len(table)) != commoner]


def _draw_losses(
    ax: Axes, table: pd.DataFrame, side: str, offset: float, colour: str, hatch: str | None
) -> Patch:
    """Draw each parameter's bar for one `side`, "down" or "up", and give the handle for the legend."""
    places = np.arange(len(table)) + offset
    losses = table[f"{side}_loss"]
    bars = ax.barh(places, losses, _BAR_HEIGHT, facecolor=colour, edgecolor="white", hatch=hatch, linewidth=0)
    moves = table[["value", f"{side}_to", f"{side}_changed"]].itertuples(index=False)
    texts = [
        f"{value:.3g} → {other:.3g}: {counted(n_changed, 'change')}" for value, other, n_changed in moves
    ]
    ax.bar_label(bars, texts, padding=4, fontsize="x-small", color=INK)
    return Patch(facecolor=colour, edgecolor="white", hatch=hatch, linewidth=0)


def draw_capacity_curve(
    problem: Problem, action: Label, places: Iterable[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The total risk by the number of `places` in one action, with a mark at its present limit."""
    position = position_of(action, problem.actions, "action")
    action = problem.actions[position]
    limit = problem.places[position]

    curve = capacity_curve(problem, action, places).sort_index()
    ax = new_axes(height=3.2) if ax is None else ax
    (line,) = ax.plot(curve.index, curve["total_risk"], ".-", color=style(0).colour, markersize=4)
    entries: list[LegendEntry] = [(line, "best use of the places")]
    if np.isfinite(limit):
        present = capacity_curve(problem, action, [int(limit)]).iloc[0]
        (mark,) = ax.plot(limit, present["total_risk"], "D", color=style(1).colour, zorder=3)
        entries.append((mark, f"now {counted(limit, 'place')};\none more saves {present['worth']:.3g}"))
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    ax.set(xlabel=f"Places for {plain(action)}", ylabel="Total expected cost")
    add_legend(ax, entries)
    return ax
