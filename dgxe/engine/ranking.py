"""Sorting columns of results that need not fit in memory: sorted runs go to a temporary file, then merge."""

import math
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

_VALUES_IN_MEMORY = 2**21
_ENTRY = np.dtype([("row", np.int64), ("negated", np.float64)])  # negated, as NumPy sorts upwards


class Ranking:
    """Every column of a table, from one pass over it. Columns are numbered as in `reshape(rows, -1)`."""

    def __init__(self, table: Any) -> None:
        self._file = SpooledTemporaryFile(_VALUES_IN_MEMORY * _ENTRY.itemsize)  # noqa: SIM115
        # Each column's sorted runs, as ranges of entries in the file.
        self._runs: list[list[range]] = [[] for _ in range(math.prod(table.shape[1:]))]
        step = max(1, _VALUES_IN_MEMORY // max(1, len(self._runs)))
        for start in range(0, table.shape[0], step):
            block = np.asarray(table[start : start + step], float)
            for runs, values in zip(self._runs, block.reshape(len(block), -1).T, strict=True):
                runs.append(self._write_run(start, -values))

    def __enter__(self) -> "Ranking":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def count(self, column: int) -> int:
        return sum(map(len, self._runs[column]))

    def batches(self, column: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows and their values: largest first, ties in row order, and no NaN."""
        unread = list(self._runs[column])
        heads = [np.empty(0, _ENTRY)] * len(unread)
        head_size = max(1, _VALUES_IN_MEMORY // max(1, len(unread)))
        while any(unread) or any(map(len, heads)):
            for run, head in enumerate(heads):
                if unread[run] and (room := head_size - len(head)):
                    heads[run] = np.concatenate([head, self._read(unread[run][:room])])
                    unread[run] = unread[run][room:]
            # Nothing unread comes before the last entry in hand of its run, so the least of those is safe.
            ends = [(head["negated"][-1], run) for run, head in enumerate(heads) if unread[run]]
            bound, bounding_run = min(ends, default=(np.inf, len(heads)))
            counts = [
                np.searchsorted(head["negated"], bound, "right" if run <= bounding_run else "left")
                for run, head in enumerate(heads)
            ]
            batch = np.concatenate([head[:count] for head, count in zip(heads, counts, strict=True)])
            heads = [head[count:] for head, count in zip(heads, counts, strict=True)]
            order = np.argsort(batch["negated"], kind="stable")
            yield batch["row"][order], -batch["negated"][order]

    def _write_run(self, first_row: int, negated: np.ndarray) -> range:
        rows = np.flatnonzero(~np.isnan(negated))
        rows = rows[np.argsort(negated[rows], kind="stable")]
        run = np.empty(len(rows), _ENTRY)
        run["row"], run["negated"] = first_row + rows, negated[rows]
        start = self._file.tell() // _ENTRY.itemsize
        self._file.write(run.tobytes())
        return range(start, start + len(run))

    def _read(self, entries: range) -> np.ndarray:
        self._file.seek(entries.start * _ENTRY.itemsize)
        return np.frombuffer(self._file.read(len(entries) * _ENTRY.itemsize), _ENTRY)
