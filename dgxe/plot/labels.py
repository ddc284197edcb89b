"""Naming points without covering them or each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from dgxe.plot.style import INK, LITERAL, SMALL_FONT_SIZE, short, size_in_points

LOCUS_MB = 0.5

_HEIGHT, _GAP = SMALL_FONT_SIZE + 2, 3.5  # in points
# From a point to its label's centre, in half widths and half heights, nearest first.
_PLACES = (
    (0, 1),
    (1, 0),
    (-1, 0),
    (0, 3),
    (1, 2),
    (-1, 2),
    (0, 5),
    (1, 4),
    (-1, 4),
    (1, -2),
    (-1, -2),
    (0, 7),
)


def variant_name(variant: Mapping[Any, Any]) -> str:
    """Its ID, or its place if it has none."""
    known = variant["variant_id"] not in ("", ".")
    return variant["variant_id"] if known else f"{variant['chromosome']}:{variant['base_pair_location']}"


def find_peaks(x: np.ndarray, y: np.ndarray, most: int, width: float) -> list[int]:
    """The highest points that have no higher peak within `width`. `y` is NaN for those that cannot be peaks."""
    peaks, left = list[int](), np.flatnonzero(~np.isnan(y))
    while len(left) and len(peaks) < most:
        peaks.append(left[y[left].argmax()])
        left = left[np.abs(x[left] - x[peaks[-1]]) > width]
    return peaks


def label_points(ax: Axes, xy: np.ndarray, names: Sequence[str], obstacles: np.ndarray) -> None:
    """Earlier names get the nearer places. The axes must have their final limits."""
    size = size_in_points(ax)

    def in_points(data: np.ndarray) -> np.ndarray:
        return (ax.transData + ax.transAxes.inverted()).transform(data) * size

    taken: list[Bbox] = []
    obstacles = in_points(obstacles)
    for point, anchor, name in zip(xy, in_points(xy), (short(name, 24) for name in names), strict=True):
        width = text_to_path.get_text_width_height_descent(name, FontProperties(size=SMALL_FONT_SIZE), False)[
            0
        ]
        half = np.array([width + 3, _HEIGHT]) / 2
        centres = np.clip(anchor + _PLACES * half + np.sign(_PLACES) * _GAP, half, size - half)
        boxes = [Bbox([centre - half, centre + half]) for centre in centres]
        costs = [(box.count_overlaps(taken), box.padded(1).count_contains(obstacles)) for box in boxes]
        best = costs.index(min(costs))
        taken.append(boxes[best])
        apart = np.abs(centres[best] - anchor) - half > 2 * _GAP
        ax.annotate(
            name,
            point,
            centres[best] - anchor,
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=SMALL_FONT_SIZE,
            arrowprops={"arrowstyle": "-", "color": INK, "lw": 0.5, "shrinkA": 0}
            if best > 2 or apart.any()
            else None,
            **LITERAL,
        ).set_in_layout(False)
