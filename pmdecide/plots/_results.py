"""Plots of decisions: what they cost, whether their probabilities hold, and what they hinge on."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.problem import Problem
from pmdecide._math.risk import INTERVAL
from pmdecide._messages import counted, listed
from pmdecide.plots._style import GREY, INK, axes, caption, legend, plain, style, tint

if TYPE_CHECKING:
    from pmdecide._public.decisions import Decisions
    from pmdecide._public.evaluation import Evaluation
    from pmdecide._public.sensitivity import Sensitivity

_MOST_CURVES = 4


def _result(given: Any, method: str, mark: str, *arguments: Any) -> Any:
    """What `given.method(...)` returns, unless `given` is that already, as its attribute `mark` shows."""
    if hasattr(type(given), mark) and hasattr(given, "_problem"):
        if any(argument is not None for argument in arguments):
            raise ValueError("This evaluation is already made. Leave `truth` out, or pass the decisions.")
        return given
    if not isinstance(getattr(given, "_problem", None), Problem) or not hasattr(given, method):
        raise TypeError(f"This plot takes decisions, or their `.{method}()`, not a {type(given).__name__}.")
    return getattr(given, method)(*arguments)


def _population(evaluation: "Evaluation") -> str:
    return "reweighted to the stated prevalence" if evaluation.reweighted else "on the rows as they are"


def calibration(
    decisions: "Decisions | Evaluation",
    truth: Any = None,
    *,
    classes: Iterable[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a class was the true one, against the probability that it was given, with 89% bands.

    Args:
        decisions: Decisions, or the result of their `evaluate`.
        truth: The true classes, as for `evaluate`.
        classes: Those to show. By default, the rarer of two, or else the four commonest.
        ax: The axes to draw on.
    """
    evaluation = _result(decisions, "evaluate", "policies", truth)
    table, shares = evaluation.calibration, evaluation.prevalence["population"]
    if table is None:
        raise ValueError(
            "Calibration needs the true classes. Pass them, as in `calibration(decisions, truth)`."
        )
    if classes is not None:
        shown = [
            position_of(k, shares.index, "class")
            for k in ([classes] if isinstance(classes, str) else classes)
        ]
    else:
        commonest = np.argsort(-shares.to_numpy(), kind="stable").tolist()
        shown = commonest[1:] if len(shares) == 2 else sorted(commonest[:_MOST_CURVES])
    canvas: Axes = axes(ax, (7.2, 4.0))
    entries: list[tuple[Artist, str]] = []
    owners = np.asarray(table.index.codes[0])
    for k in shown:
        own = table[owners == position_of(shares.index[k], table.index.levels[0], "class")]
        (colour, marker, dashes), x = style(k), own["predicted"]
        canvas.fill_between(x, own["low"], own["high"], color=colour, alpha=0.13, linewidth=0)
        canvas.vlines(x, own["low"], own["high"], color=colour, alpha=0.45, linewidth=1)
        canvas.plot(x, own["observed"], color=colour, linestyle=dashes, linewidth=0.8, alpha=0.6)
        sizes = 14 + 110 * np.sqrt(own["rows"] / own["rows"].sum())
        canvas.scatter(x, own["observed"], sizes, color=colour, marker=marker, edgecolors="white", zorder=3)
        entries.append(
            (Line2D([], [], color=colour, marker=marker, linestyle=dashes), plain(shares.index[k]))
        )
    (diagonal,) = canvas.plot([0, 1], [0, 1], color=INK, linewidth=0.8, zorder=1)
    entries += [(Patch(color=GREY, alpha=0.25, linewidth=0), f"{INTERVAL:.0%} band"), (diagonal, "perfect")]
    canvas.set(
        xlim=(-0.03, 1.03), ylim=(-0.04, 1.04), xlabel="Probability given", ylabel="How often it was true"
    )
    for axis in (canvas.xaxis, canvas.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    some = f"; {len(shown)} of {len(shares)} classes" * (2 < len(shares) > len(shown))
    caption(canvas, f"Larger marks hold more rows; {_population(evaluation)}{some}")
    legend(canvas, entries)
    return canvas


def _lines_of_labels(ax: Axes | None, labels: Iterable[object], height: float) -> Axes:
    """Axes with a line for each label, from the top down."""
    names = [plain(label) for label in labels]
    canvas: Axes = axes(ax, (7.2, 1.1 + height * max(len(names), 3)))
    canvas.set_yticks(range(len(names)), names)
    canvas.set_ylim(max(len(names), 1) - 0.4, -0.6)
    canvas.tick_params(axis="y", length=0)
    return canvas


def policy_costs(
    decisions: "Decisions | Evaluation", truth: Any = None, *, most: int = 8, ax: Axes | None = None
) -> Axes:
    """The mean cost of the decisions, the minimum-error rule and the constant actions, with both intervals.

    Args:
        decisions: Decisions, or the result of their `evaluate`.
        truth: The true classes, as for `evaluate`. Without them, costs are what the model expects.
        most: How many constant actions to show, the cheapest first.
        ax: The axes to draw on.
    """
    evaluation = _result(decisions, "evaluate", "policies", truth)
    every = evaluation.policies
    table = every.iloc[[0, 1, *(2 + np.argsort(every["cost"].to_numpy()[2:], kind="stable")[:most])]]
    allowed = table.get("within_capacity", np.ones(len(table), bool))
    names = [
        f"{name}{'' if ok else ' (over capacity)'}" for name, ok in zip(table.index, allowed, strict=True)
    ]
    canvas, y = _lines_of_labels(ax, names, 0.36), np.arange(len(table))
    colours = [style(0).colour, *[GREY] * (len(table) - 1)]
    canvas.axvline(table["cost"].iloc[0], color=tint(colours[0], 0.4), linewidth=0.8, zorder=0)
    canvas.hlines(y, table["batch_low"], table["batch_high"], colors=colours, linewidth=1.2)
    canvas.hlines(y, table["expected_low"], table["expected_high"], colors=colours, linewidth=6)
    mark: dict[str, Any] = {"marker": "o", "linestyle": "", "markerfacecolor": "white", "color": INK}
    (means,) = canvas.plot(table["cost"], y, **mark)
    if table["batch_low"].min() >= 0:
        canvas.set_xlim(left=-0.015 * canvas.get_xlim()[1])
    canvas.set_xlabel(f"{'Realised' if evaluation.realised else 'Expected'} cost per row")
    hidden = f"; {counted(len(every) - len(table), 'dearer action')} not shown" * (len(every) > len(table))
    caption(canvas, f"{INTERVAL:.0%} intervals, {_population(evaluation)}{hidden}")
    thick, thin = (Line2D([], [], color=GREY, linewidth=width, solid_capstyle="butt") for width in (6, 1.2))
    legend(canvas, [(means, "mean"), (thick, "expected cost"), (thin, "one batch")])
    return canvas


def sensitivity(decisions: "Decisions | Sensitivity", *, most: int = 8, ax: Axes | None = None) -> Axes:
    """What keeping the present actions loses, if one cost or prevalence is really lower or higher.

    Each bar is marked with the other value, and with how many actions would change there.

    Args:
        decisions: Decisions, or the result of their `sensitivity`.
        most: How many costs and prevalences to show, those with the most at stake first.
        ax: The axes to draw on.
    """
    table = _result(decisions, "sensitivity", "curves")._by_stake()
    prevalences = np.flatnonzero(table["kind"] == "prevalence")
    if len(prevalences) == 2:  # each is the other's mirror: keep the rarer
        table = table.iloc[np.arange(len(table)) != prevalences[table["value"].iloc[prevalences].argmax()]]
    table = table.head(most)
    canvas, y = _lines_of_labels(ax, table.index, 0.44), np.arange(len(table))
    entries: list[tuple[Artist, str]] = []
    for k, (side, name, hatch) in enumerate((("down", "if lower", None), ("up", "if higher", "////"))):
        look: dict[str, Any] = {"facecolor": style(k).colour, "edgecolor": "white", "hatch": hatch}
        bars = canvas.barh(y + 0.38 * (k - 0.5), table[f"{side}_loss"], 0.38, linewidth=0, **look)
        moves = table[["value", f"{side}_to", f"{side}_changed"]].itertuples(index=False)
        marks = [f"{now:.3g} → {then:.3g}: {counted(count, 'change')}" for now, then, count in moves]
        canvas.bar_label(bars, marks, padding=4, fontsize="x-small", color=INK)
        entries.append((Patch(linewidth=0, **look), name))
    canvas.set_xlim(0, 1.7 * table[["down_loss", "up_loss"]].to_numpy().max(initial=0) or 1)
    canvas.locator_params(axis="x", nbins=5)
    canvas.set_xlabel("Loss per row from keeping the present actions")
    legend(canvas, entries)
    return canvas


def capacity_curve(
    decisions: "Decisions",
    action: Hashable = None,
    *,
    places: Iterable[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The total expected cost of all rows, by the number of places in one action.

    Args:
        decisions: Decisions, made with or without a capacity.
        action: The action whose places vary. It may be left out if just one has a limit.
        places: The numbers of places to try, as for `Decisions.capacity_curve`.
        ax: The axes to draw on.
    """
    if not hasattr(decisions, "capacity_curve"):
        raise TypeError(f"This plot takes decisions, not a {type(decisions).__name__}.")
    problem = decisions._problem
    limited = problem.actions[np.isfinite(problem.limits)]
    if action is None and len(limited) != 1:
        raise ValueError(f"Name the action whose places should vary: one of {listed(problem.actions)}.")
    position = position_of(limited[0] if action is None else action, problem.actions, "action")
    action, limit = problem.actions[position], problem.limits[position]
    curve = decisions.capacity_curve(action, places).sort_index()
    canvas: Axes = axes(ax, (7.2, 3.2))
    (line,) = canvas.plot(curve.index, curve["total_risk"], ".-", color=style(0).colour, markersize=4)
    entries: list[tuple[Artist, str]] = [(line, "best use of the places")]
    if np.isfinite(limit):
        now = decisions.capacity_curve(action, [int(limit)]).iloc[0]
        (mark,) = canvas.plot(limit, now["total_risk"], "D", color=style(1).colour, zorder=3)
        entries.append((mark, f"now {counted(limit, 'place')};\none more saves {now['worth']:.3g}"))
    canvas.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    canvas.set(xlabel=f"Places for {plain(action)}", ylabel="Total expected cost")
    legend(canvas, entries)
    return canvas
