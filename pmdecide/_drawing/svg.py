"""A figure as SVG whose text stays text, in whatever script the browser has a font for.

matplotlib's own way to that is a setting of the whole process. It then warns of every letter that its own
font lacks, and only the whole process's warning filters could stop that. This renderer needs neither.
"""

import codecs
import re
from io import BytesIO
from typing import Literal

from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

_POINTS_PER_INCH = 72
_FONTS = "'DejaVu Sans', Verdana, Arial, sans-serif"  # text is measured in the first
_WIDE_LETTER = "W"  # about as wide as an ideograph

# For each alignment, SVG's name for it, and the share of the text's width that lies before the anchor.
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}

_RANDOM_ID = re.compile(r'(?:(?<= id=")|(?<=href="#)|(?<=url\(#))\w*[0-9a-f]{10}(?=[")])')


class _Renderer(RendererSVG):
    """Leaves the letters to the browser. Mathematics, as on a logarithmic axis, is still drawn as outlines."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: bool | Literal["TeX"]
    ) -> tuple[float, float, float]:
        font = get_font(findfont(prop))
        measurable = "".join(letter if font.get_char_index(ord(letter)) else _WIDE_LETTER for letter in s)
        return super().get_text_width_height_descent(measurable, prop, ismath)

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: bool | Literal["TeX"] = False,
        mtext: Text | None = None,
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        # The browser's font may be narrower, so the text is held at the point that it is aligned by.
        anchor, share = _ANCHORS["left" if mtext is None else mtext.get_horizontalalignment()]
        width, _, _ = self.get_text_width_height_descent(s, prop, ismath)
        font = f"{prop.get_style()} {prop.get_weight()} {prop.get_size_in_points():.2f}px {_FONTS}"
        self.writer.element(
            "text",
            s,
            x=f"{share * width:.2f}",
            transform=f"translate({x:.2f} {y:.2f}) rotate({-angle:g})",
            style=f"font: {font}; text-anchor: {anchor}; fill: {to_hex(gc.get_rgb())}",
        )


class _Canvas(FigureCanvasSVG):
    """The layout engine, too, measures text with the renderer that the figure's canvas prints with."""

    def print_svg(self, filename: BytesIO, **_: object) -> None:
        width, height = self.figure.get_size_inches()
        dpi = self.figure.dpi
        self.figure.dpi = _POINTS_PER_INCH
        text = codecs.getwriter("utf-8")(filename, "replace")
        vector = _Renderer(
            width * _POINTS_PER_INCH, height * _POINTS_PER_INCH, text, image_dpi=dpi, metadata={"Date": None}
        )
        self.figure.draw(MixedModeRenderer(self.figure, width, height, dpi, vector))  # type: ignore[arg-type]
        vector.finalize()


def as_svg(figure: Figure, dpi: float) -> str:
    """The same figure always gives the same text. `dpi` is for any parts that are pixels."""
    file = BytesIO()
    figure.dpi = dpi
    _Canvas(figure).print_svg(file)
    return _with_numbered_ids(file.getvalue().decode())


def _with_numbered_ids(svg: str) -> str:
    """matplotlib names clipping paths and markers at random. Number them in their order instead."""
    numbers: dict[str, int] = {}
    return _RANDOM_ID.sub(lambda found: f"n{numbers.setdefault(found[0], len(numbers))}", svg)
