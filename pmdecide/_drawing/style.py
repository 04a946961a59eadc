"""What all plots share: colours that the colour-blind can tell apart, and labels that stay text."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats

type LegendEntry = tuple[Artist, str]

INK = "#222222"
GREY = "#777777"

# Inches. It suits a page of text, with the legend beside the axes.
FIGURE_WIDTH = 7.2

# Okabe and Ito's palette without its yellow and black, then three of Paul Tol's muted colours.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933")
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">", "*", "p", "h", "d")
_DOTTED = (0, (1, 1.2))
_DASHES: tuple[LineStyleType, ...] = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), _DOTTED)

# A longer label would squeeze the axes.
_LONGEST_LABEL = 48

# What fits beside the axes: one column in small type, then one in smaller type, then two.
_MOST_ENTRIES_IN_SMALL_TYPE = 14
_MOST_ENTRIES_IN_A_COLUMN = 18
_MOST_ENTRIES = 2 * _MOST_ENTRIES_IN_A_COLUMN

# The last entries explain the lines and bands, so a shortened legend keeps them.
_LAST_ENTRIES_KEPT = 4

# The groups of matplotlib's settings that do not change the look of a picture made by `as_svg`.
_UNRELATED_SETTINGS = (
    *("animation", "backend", "date", "docstring", "interactive", "keymap", "macosx", "pdf", "pgf", "ps"),
    *("savefig", "timezone", "tk", "toolbar", "webagg", "figure.max_open_warning", "figure.raise_window"),
)

_settings_lock = threading.RLock()


class Style(NamedTuple):
    """The look of one class or action."""

    colour: str
    marker: str
    dashes: LineStyleType


_HEDGE = Style(GREY, "", _DOTTED)


def style(position: int) -> Style:
    """Colour never stands alone: colour and marker together are distinct for 117 positions."""
    return Style(
        colour=_COLOURS[position % len(_COLOURS)],
        marker=_MARKERS[position % len(_MARKERS)],
        dashes=_DASHES[position % len(_DASHES)],
    )


def styles_of_actions(actions: pd.Index, classes: pd.Index, costs: Floats) -> list[Style]:
    """An action looks like the class that it is named after, or that it suits best by `costs` `(A, K)`.

    The first action without a class is grey. Any others take the styles that follow the classes'.
    """
    class_of_action = positions(actions, classes).astype(int)
    for k, best_action in enumerate(costs.argmin(axis=0)):
        if k not in class_of_action and class_of_action[best_action] < 0:
            class_of_action[best_action] = k

    styles = [style(k) for k in class_of_action]
    for rank, action in enumerate(np.flatnonzero(class_of_action < 0)):
        styles[action] = _HEDGE if rank == 0 else style(len(classes) + rank - 1)
    return styles


def tint(colour: str, strength: float = 0.2) -> tuple[float, float, float]:
    """`colour` mixed with white."""
    red, green, blue = 1 - strength * (1 - np.array(to_rgb(colour)))
    return red, green, blue


def plain(label: object) -> str:
    """A user's label as matplotlib must get it so as not to read mathematics; shortened if very long."""
    text = re.sub(r"[\x00-\x1f]", " ", str(label))  # fonts lack these, and SVG forbids them
    return shortened(text, _LONGEST_LABEL).replace("$", r"\$")


def shortened(text: str, longest: int) -> str:
    """`text`, with an ellipsis for its middle if it is too long. Labels often differ only at their ends."""
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}…{text[1 - half :]}"


@contextmanager
def default_settings() -> Iterator[None]:
    """Draw as matplotlib does by default, whatever style the user has chosen, one thread at a time.

    matplotlib has one set of settings for the whole process. Only those that the user changed are touched,
    and one that another thread sets meanwhile keeps its new value, which `rc_context` would undo.
    """
    settings = matplotlib.rcParams
    defaults = matplotlib.rcParamsDefault
    with _settings_lock:
        names = [name for name in defaults if not name.startswith(_UNRELATED_SETTINGS)]
        chosen = {name: settings[name] for name in names if settings[name] != defaults[name]}
        settings.update({name: defaults[name] for name in chosen})
        try:
            yield
        finally:
            settings.update({name: chosen[name] for name in chosen if settings[name] == defaults[name]})


def new_axes(height: float, width: float = FIGURE_WIDTH, projection: str | None = None) -> Axes:
    """Axes in the house style, on a new figure of this size in inches."""
    import matplotlib.pyplot as plt  # reports do without it, and so without a backend

    figure = plt.figure(figsize=(width, height), layout="constrained")
    ax = figure.add_subplot(projection=projection)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def labelled_lines(ax: Axes | None, labels: Sequence[object], line_height: float) -> Axes:
    """Axes with a line for each label, from the top down. New ones give each `line_height` inches."""
    n_lines = len(labels)
    ax = new_axes(height=1.1 + line_height * max(n_lines, 3)) if ax is None else ax
    ax.set_yticks(range(n_lines), [plain(label) for label in labels])
    ax.set_ylim(max(n_lines, 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def add_legend(ax: Axes, entries: Sequence[LegendEntry], anchor: float = 1.01) -> None:
    """A legend beside the axes. Labels are passed outright, so one that starts with `_` is kept."""
    shown = _entries_that_fit(entries)
    ax.legend(
        [handle for handle, _ in shown],
        [label for _, label in shown],
        loc="upper left",
        bbox_to_anchor=(anchor, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small" if len(shown) <= _MOST_ENTRIES_IN_SMALL_TYPE else "x-small",
        ncols=1 if len(shown) <= _MOST_ENTRIES_IN_A_COLUMN else 2,
    )


def add_caption(ax: Axes, text: str) -> None:
    """A quiet line of text above the axes."""
    ax.set_title(text, loc="left", fontsize="small", color=GREY)


def _entries_that_fit(entries: Sequence[LegendEntry]) -> Sequence[LegendEntry]:
    """All entries, or the first and the last with a count of those between."""
    if len(entries) <= _MOST_ENTRIES:
        return entries
    first = entries[: _MOST_ENTRIES - _LAST_ENTRIES_KEPT - 1]
    last = entries[-_LAST_ENTRIES_KEPT:]
    n_hidden = len(entries) - len(first) - len(last)
    return [*first, (Line2D([], [], linestyle=""), f"and {n_hidden} more"), *last]
