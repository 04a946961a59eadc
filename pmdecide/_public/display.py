"""One layout for terminals and notebooks: a title, then lines or a table under each heading."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

type Section = tuple[str, list[str] | pd.DataFrame]
"""A heading, and the lines or the table under it."""

type Sections = Sequence[Section]

# Lines are wrapped to fit a wide terminal.
_WIDTH = 100

# The rest of a wrapped line starts here: under the description, where a label and a share come before it.
_HANGING_INDENT = " " * 9

# A longer table is cut to its first and last rows, so that it fits on a screen.
_MOST_ROWS = 45

# What a terminal then shows of it: enough to see both ends.
_ROWS_WHEN_CUT = 20

# The shares of this many classes fill a few lines.
_MOST_CLASSES = 20


class Displayed(ABC):
    """A result that prints as text in a terminal, and as HTML in a notebook."""

    @abstractmethod
    def _display(self) -> tuple[str, Sections]:
        """The title and the sections to print."""

    def __repr__(self) -> str:
        title, sections = self._display()
        parts = [title]
        for heading, body in sections:
            parts.append(heading)
            parts.append(textwrap.indent(_as_text(body), "  "))
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        title, sections = self._display()
        content = "".join(f"<p><b>{escape(heading)}</b></p>{_as_html(body)}" for heading, body in sections)
        # These CSS classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(title)}</h4>{content}</div>'


def shares_line(classes: pd.Index, shares: Iterable[float]) -> str:
    """Each class with its share, as in "well 0.9, ill 0.1"."""
    shown = zip(classes[:_MOST_CLASSES], shares, strict=False)
    parts = [f"{label} {share:.3g}" for label, share in shown]
    if len(classes) > _MOST_CLASSES:
        parts.append("…")
    return ", ".join(parts)


def _as_text(body: list[str] | pd.DataFrame) -> str:
    """The body of a section, for a terminal."""
    if not isinstance(body, pd.DataFrame):
        return _wrapped(body)
    if _is_shares_with_descriptions(body):
        # pandas would align long text to the right, and never wrap it.
        return _wrapped(f"{label}  {share:4.0%}  {text}" for label, share, text in body.itertuples())
    return body.to_string(
        float_format=_format_number, max_rows=_MOST_ROWS, min_rows=_ROWS_WHEN_CUT, index_names=False
    )


def _as_html(body: list[str] | pd.DataFrame) -> str:
    """The body of a section, for a notebook."""
    if isinstance(body, pd.DataFrame):
        return body.to_html(float_format=_format_number, max_rows=_MOST_ROWS, border=0)
    items = "".join(f"<li>{escape(line)}</li>" for line in body)
    return f"<ul>{items}</ul>"


def _is_shares_with_descriptions(table: pd.DataFrame) -> bool:
    """Whether the last column is text, and all that comes before it is one column of floats, its shares."""
    if len(table.columns) != 2:
        return False
    first_dtype, last_dtype = table.dtypes
    return pd.api.types.is_float_dtype(first_dtype) and pd.api.types.is_string_dtype(last_dtype)


def _wrapped(lines: Iterable[str]) -> str:
    """The lines as one text, each wrapped by itself."""
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent=_HANGING_INDENT) for line in lines)


def _format_number(value: float) -> str:
    """A number in a table, to four significant digits."""
    return f"{value:.4g}"
