"""What all plots share: colours that the colour-blind can tell apart, and labels that stay text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats

INK, GREY = "#222222", "#777777"
MOST_LEGEND_ENTRIES = 36
_LONGEST_LABEL = 48
# Okabe and Ito's palette without its yellow and black, then three of Paul Tol's muted colours.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933")
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">", "*", "p", "h", "d")
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)))


class Style(NamedTuple):
    colour: str
    marker: str
    dashes: Any


def style(position: int) -> Style:
    """Colour never stands alone: colour and marker together are distinct for 117 positions."""
    colour, marker = _COLOURS[position % len(_COLOURS)], _MARKERS[position % len(_MARKERS)]
    return Style(colour, marker, _DASHES[position % len(_DASHES)])


def styles_of_actions(actions: pd.Index, classes: pd.Index, costs: Floats) -> list[Style]:
    """An action looks like the class that it is named after or suits best; the first other is grey."""
    own = positions(actions, classes).astype(int)
    for k, column in enumerate(costs.T):
        if k not in own and own[column.argmin()] < 0:
            own[column.argmin()] = k
    others = np.flatnonzero(own < 0)
    own[others] = len(classes) - 1 + np.arange(len(others))
    styles = [style(position) for position in own]
    for action in others[:1]:
        styles[action] = Style(GREY, "", (0, (1, 1.2)))
    return styles


def tint(colour: str, strength: float = 0.2) -> tuple[float, float, float]:
    """`colour` mixed with white."""
    red, green, blue = 1 - strength * (1 - np.array(to_rgb(colour)))
    return red, green, blue


def plain(label: object) -> str:
    """A user's label as matplotlib must get it so as not to read mathematics; shortened if very long."""
    text = re.sub(r"[\x00-\x1f]", " ", str(label))  # fonts lack these, and SVG forbids them
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
    return text.replace("$", r"\$")


def axes(ax: Axes | None, size: tuple[float, float] = (7.2, 4.2), projection: str | None = None) -> Any:
    """The user's axes, or new ones in the house style."""
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, entries: Iterable[tuple[Artist, str]], anchor: float = 1.01) -> None:
    """A legend beside the axes. Labels are passed outright, so one that starts with `_` is kept."""
    shown: Sequence[tuple[Artist, str]] = list(entries)
    if len(shown) > MOST_LEGEND_ENTRIES:
        kept = MOST_LEGEND_ENTRIES - 5
        shown = [
            *shown[:kept],
            (plt.Line2D([], [], linestyle=""), f"and {len(shown) - kept - 4} more"),
            *shown[-4:],
        ]
    ax.legend(
        [handle for handle, _ in shown],
        [label for _, label in shown],
        loc="upper left",
        bbox_to_anchor=(anchor, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small" if len(shown) <= 14 else "x-small",
        ncols=1 + (len(shown) > MOST_LEGEND_ENTRIES // 2),
    )


def caption(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="small", color=GREY)
