"""Plots of decisions: what they cost, whether their probabilities hold, and what they hinge on."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from pmdecide._drawing.costs import draw_own_policies, draw_policies
from pmdecide._drawing.results import (
    draw_calibration,
    draw_capacity_curve,
    draw_sensitivity,
)
from pmdecide._messages import listed
from pmdecide._public.comparison import Comparison
from pmdecide._public.decisions import Decisions
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._types import Column, Label


def calibration(
    decisions: Decisions | Evaluation,
    truth: Column | None = None,
    *,
    classes: Iterable[Label] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often a class was the true one, against the probability that it was given, with 89% bands.

    Args:
        decisions: Decisions, or the result of their `evaluate`.
        truth: The true classes, as for `evaluate`.
        classes: Those to show. By default, the rarer of two, or else the four commonest.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> ax = pmd.plots.calibration(pmd.decide(p), ["well", "well", "ill"])
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['ill', '89% band', 'perfect']
        >>> plt.close(ax.figure)
    """
    return draw_calibration(evaluation_of(decisions, truth), classes, ax)


def policy_costs(
    decisions: Decisions | Evaluation | Comparison,
    truth: Column | None = None,
    *,
    most: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean cost of the decisions, of the minimum-error rule and of the constant actions; or of compared rules.

    The thick interval is of the expected cost, and the thin one of what one batch realises.

    Args:
        decisions: Decisions, or the result of their `evaluate` or of `compare`.
        truth: The true classes, as for `evaluate`. Without them, costs are what the model expects.
        most: How many constant actions to show, the cheapest first.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> ax = pmd.plots.policy_costs(pmd.decide(p, loss))
        >>> [text.get_text() for text in ax.get_yticklabels()]
        ['this rule', 'minimum error', 'always treat', 'always wait']
        >>> plt.close(ax.figure)
    """
    if isinstance(decisions, Comparison) and truth is None:
        return draw_policies(decisions._scorecard, decisions.policies, 0, ax)
    return draw_own_policies(evaluation_of(decisions, truth)._scorecard, most, ax)


def sensitivity(decisions: Decisions | Sensitivity, *, most: int = 8, ax: Axes | None = None) -> Axes:
    """Plot what keeping the present actions loses, if one cost or prevalence is really lower or higher.

    Each bar is marked with the other value, and with how many actions would change there.

    Args:
        decisions: Decisions, or the result of their `sensitivity`.
        most: How many costs and prevalences to show, those with the most at stake first.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> ax = pmd.plots.sensitivity(pmd.decide(p, loss), most=1)
        >>> [text.get_text() for text in ax.get_yticklabels()]
        ['cost of wait if well']
        >>> plt.close(ax.figure)
    """
    if isinstance(decisions, Sensitivity):
        return draw_sensitivity(decisions, most, ax)
    if not isinstance(decisions, Decisions):
        raise _not_decisions(decisions, "sensitivity")
    return draw_sensitivity(decisions.sensitivity(), most, ax)


def capacity_curve(
    decisions: Decisions,
    action: Label | None = None,
    *,
    places: Iterable[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the total expected cost of all rows, by the number of places in one action.

    Args:
        decisions: Decisions, made with or without a capacity.
        action: The action whose places vary. It may be left out if just one has a limit.
        places: The numbers of places to try, as for `Decisions.capacity_curve`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> ax = pmd.plots.capacity_curve(pmd.decide(p, loss, capacity={"treat": 1}))
        >>> ax.lines[0].get_ydata().round(2).tolist()
        [11.25, 4.25, 1.25]
        >>> plt.close(ax.figure)
    """
    if not isinstance(decisions, Decisions):
        raise TypeError(f"This plot takes decisions, not a {type(decisions).__name__}.")
    problem = decisions._problem
    if action is None:
        limited = problem.actions[np.isfinite(problem.places)]
        if len(limited) != 1:
            raise ValueError(f"Name the action whose places should vary: one of {listed(problem.actions)}.")
        action = limited[0]
    return draw_capacity_curve(problem, action, places, ax)


def evaluation_of(given: object, truth: Column | None) -> Evaluation:
    """The evaluation that the user passed, or that of the decisions that they passed."""
    if isinstance(given, Decisions):
        return given.evaluate(truth)
    if not isinstance(given, Evaluation):
        raise _not_decisions(given, "evaluate")
    if truth is not None:
        raise ValueError("This evaluation is already made. Leave `truth` out, or pass the decisions.")
    return given


def _not_decisions(given: object, method: str) -> TypeError:
    return TypeError(f"This plot takes decisions, or their `.{method}()`, not a {type(given).__name__}.")
