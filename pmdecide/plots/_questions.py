"""Plots that answer one question each: which rule, how often wrong, which features, and which tests."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes

from pmdecide._drawing.costs import draw_decision_curves
from pmdecide._drawing.questions import draw_importance, draw_rates, draw_routes
from pmdecide._public.comparison import Comparison
from pmdecide._public.decisions import Decisions
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.pathway import Pathway, Replay
from pmdecide._types import Column, Label
from pmdecide.plots._decisions import evaluation_of


def decision_curves(
    result: Comparison | Evaluation | Decisions,
    truth: Column | None = None,
    *,
    positive: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each rule's net benefit at every threshold, for two classes (Vickers and Elkin, 2006).

    Args:
        result: The result of `compare` or of `evaluate`; or decisions.
        truth: The true classes of those decisions, as for `evaluate`.
        positive: The class that is acted on. By default, the rarer.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> result = pmd.compare({"model": pmd.decide(p), "today": ["ill", "ill", "well"]}, ["well", "well", "ill"])
        >>> ax = pmd.plots.decision_curves(result)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['model', 'today', 'act on all', 'act on none']
        >>> plt.close(ax.figure)
    """
    scored = result if isinstance(result, Comparison) and truth is None else evaluation_of(result, truth)
    net_benefit = scored.net_benefit
    if net_benefit is None:
        raise ValueError(
            "Decision curves need two classes, and a label or a model for every row. Use `plots.policy_costs`."
        )
    return draw_decision_curves(scored._scorecard, net_benefit, positive, ax)


def rates(
    decisions: Decisions | Evaluation,
    truth: Column | None = None,
    *,
    cells: Iterable[tuple[Label, Label]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot rates P(action | class) with their intervals; by group, if the evaluation has `by`.

    Args:
        decisions: Decisions, or the result of their `evaluate`.
        truth: The true classes, as for `evaluate`.
        cells: The pairs (action, class) to show. By default, the mistakes that add most to the cost.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> ax = pmd.plots.rates(pmd.decide(p, loss), ["well", "well", "ill"])
        >>> [text.get_text() for text in ax.get_yticklabels()]
        ['treat if well', 'wait if ill']
        >>> plt.close(ax.figure)
    """
    pairs = None if cells is None else list(cells)
    if pairs is not None and not (
        pairs and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
    ):
        raise TypeError("`cells` must be a list of pairs, as in `[('refuse', 'good')]`.")
    return draw_rates(evaluation_of(decisions, truth), pairs, ax)


def importance(table: pd.DataFrame, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Plot what the decisions would lose without each feature.

    Args:
        table: The result of `Fit.importance`.
        most: How many features to show, the most important first.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm", "body_mass_g"]]
        >>> ax = pmd.plots.importance(pmd.fit(birds, "species", pmd.Gaussian("shared")).importance())
        >>> [text.get_text() for text in ax.get_yticklabels()]
        ['bill_length_mm', 'body_mass_g']
        >>> plt.close(ax.figure)
    """
    if not isinstance(table, pd.DataFrame) or not {"cost", "low", "high"} <= set(table.columns):
        raise TypeError("This plot takes the table that `fit.importance(loss)` gives.")
    return draw_importance(table, most, ax)


def routes(pathway: Pathway | Replay, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """Plot how many rows take each sequence of tests, and the actions that they end in.

    Args:
        pathway: A pathway on rows that have every result, or its `replay`.
        most: How many sequences to show, the commonest first.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> ax = pmd.plots.routes(model.pathway(pd.DataFrame({"x": [-1.0, 3.0]}), tests={"scan": ("x", 0.1)}))
        >>> [text.get_text() for text in ax.get_yticklabels()]
        ['scan']
        >>> plt.close(ax.figure)
    """
    if not isinstance(pathway, Pathway | Replay):
        raise TypeError(f"This plot takes a pathway, or its `.replay()`, not a {type(pathway).__name__}.")
    return draw_routes(pathway.replay() if isinstance(pathway, Pathway) else pathway, most, ax)
