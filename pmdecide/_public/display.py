"""One layout for terminals and notebooks: a title, then lines or a table under each heading."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

type Sections = Sequence[tuple[str, list[str] | pd.DataFrame]]

_WIDTH, _MOST_ROWS = 100, 45


class Displayed(ABC):
    @abstractmethod
    def _display(self) -> tuple[str, Sections]: ...

    def __repr__(self) -> str:
        title, sections = self._display()
        return "\n".join(
            [title, *(f"{heading}\n{textwrap.indent(_text(body), '  ')}" for heading, body in sections)]
        )

    def _repr_html_(self) -> str:
        title, sections = self._display()
        parts = [f"<p><b>{escape(heading)}</b></p>{_html(body)}" for heading, body in sections]
        # The two classes keep a notebook from reading dollar signs in labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(title)}</h4>{"".join(parts)}</div>'


def shares_line(classes: pd.Index, shares: Iterable[float]) -> str:
    line = ", ".join(f"{label} {share:.3g}" for label, share in zip(classes[:20], shares, strict=False))
    return line + ", …" * (len(classes) > 20)


def _text(body: list[str] | pd.DataFrame) -> str:
    if isinstance(body, pd.DataFrame):
        if list(body.columns) != ["weight", "assumes"]:
            return body.to_string(
                float_format="{:.4g}".format, max_rows=_MOST_ROWS, min_rows=20, index_names=False
            )
        body = [f"{label}  {weight:4.0%}  {words}" for label, weight, words in body.itertuples()]
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent=" " * 9) for line in body)


def _html(body: list[str] | pd.DataFrame) -> str:
    if isinstance(body, pd.DataFrame):
        return body.to_html(float_format="{:.4g}".format, max_rows=_MOST_ROWS, border=0)
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in body)}</ul>"
