"""One column of a table, as numbers or categories."""

from dataclasses import dataclass, replace

import numpy as np

MAX_LEVELS = 1000

# Words that settle which level is the control or the baseline, and which the case.
_NEGATIVE = {"no", "n", "false", "control", "controls", "ctrl", "unaffected", "healthy", "negative"}
_NEGATIVE |= {"absent", "never", "none", "unexposed", "normal", "alive"}
_POSITIVE = {"yes", "true", "case", "cases", "affected", "positive", "present", "exposed"}

Code = float | str


@dataclass(frozen=True)
class Column:
    """`values` is NaN where missing. With `levels` it holds their numbers, the baseline being 0."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    missing_codes: tuple[Code, ...] = ()

    def take(self, rows: np.ndarray) -> "Column":
        """Row -1 is missing."""
        return replace(self, values=np.append(self.values, np.nan)[rows])

    def two_values(self) -> tuple[float, float] | None:
        low, high = float(np.nanmin(self.values)), float(np.nanmax(self.values))
        return None if low == high or ((self.values > low) & (self.values < high)).any() else (low, high)

    def label(self, value: float) -> str:
        return f"{value:.15g}" if self.levels is None else self.levels[int(value)]

    def dummies(self) -> tuple[np.ndarray, tuple[str, ...], str]:
        """A mask (n, k) and a name for each level that occurs after the first, and that baseline."""
        present = np.flatnonzero(np.bincount(self.values.astype(np.intp)))
        names = tuple(f"{self.name}={self.label(level)}" for level in present[1:])
        return (self.values == present[1:, None]).T, names, self.label(present[0])


def polarity(word: str) -> int:
    """-1 for a word that means "no", 1 for one that means "yes", else 0."""
    word = word.casefold()
    return (word in _POSITIVE) - (word in _NEGATIVE or word.startswith(("no ", "no_", "non", "not ", "not_")))
