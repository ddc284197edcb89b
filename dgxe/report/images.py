"""Figures as images inside the page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

_DPI, _SHOWN_DPI = 200, 120


@dataclass(frozen=True)
class Image:
    """`width` and `height` are as shown on the page."""

    source: str
    width: int
    height: int


def render(draw: Callable[[Any], object], size: tuple[float, float], **grid: Any) -> Image:
    """A notebook's dark theme is no use on the page, but its fonts may be what spells the user's names."""
    fonts = {name: matplotlib.rcParams[name] for name in ("font.family", "font.sans-serif")}
    with matplotlib.style.context(["default", fonts]):
        figure, png = Figure(size, dpi=_DPI, layout="constrained"), io.BytesIO()
        draw(figure.subplots(**grid))
        figure.savefig(png, format="png", metadata={"Software": None})
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Image(source, round(size[0] * _SHOWN_DPI), round(size[1] * _SHOWN_DPI))
