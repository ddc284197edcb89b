"""Keeping, of any number of points, those that can be seen."""

from collections.abc import Callable

import numpy as np

from dgxe.summary.quantiles import STRONG

Points = dict[str, np.ndarray]

# A cell is under half a marker across in a figure as wide as a page.
_COLUMNS, _ROWS = 1200, 100
_MOST_POINTS = 200_000


class Cloud:
    """Points with the columns `y` (-log10 p) and `hit`, and whichever others `place` needs to give their x.

    Once there are many, points that hide each other give way to one of them. Hits and strong points all stay.
    """

    def __init__(self, place: Callable[[Points], np.ndarray]) -> None:
        self._place, self._pieces, self._n_new = place, list[Points](), 0
        self.count = 0

    def add(self, **points: np.ndarray) -> None:
        self._pieces.append(points)
        self.count += len(points["y"])
        self._n_new += len(points["y"])
        if self._n_new > _MOST_POINTS:
            self._thin()

    def points(self) -> Points:
        return {name: np.concatenate([piece[name] for piece in self._pieces]) for name in self._pieces[0]}

    def _thin(self) -> None:
        points = self.points()
        x, y = self._place(points), points["y"]
        column = ((x - x.min()) * (_COLUMNS / max(np.ptp(x), 1e-9))).astype(np.intp)
        row = (np.clip(y, 0, STRONG) * (_ROWS / STRONG)).astype(np.intp)
        # The earliest point keeps its cell, so that what stands for a dropped point does not wander off.
        first = np.full((_COLUMNS + 1) * (_ROWS + 1), len(x))
        np.minimum.at(first, column * (_ROWS + 1) + row, np.arange(len(x)))
        kept = points["hit"] | (y >= STRONG)
        kept[first[first < len(x)]] = True
        self._pieces, self._n_new = [{name: values[kept] for name, values in points.items()}], 0
