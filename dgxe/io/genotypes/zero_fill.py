"""Zarr 2 returns uninitialised memory for an absent chunk of an array with no fill value.

Zarr 3 leaves out chunks that are all zero, and bio2zarr declares no fill value, so such chunks are common.
"""

import io
import pickle
import sys
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
import zarr

from dgxe.io.genotypes.views import View


class ZeroFilled(zarr.Array):
    """Zarr 2 loads the metadata again when an array is unpickled, so workers need the class, not a value."""

    def _load_metadata_nosync(self) -> None:
        super()._load_metadata_nosync()  # type: ignore[misc]
        self.fill_with_zeros()

    def fill_with_zeros(self) -> None:
        if self._fill_value is None:  # type: ignore[has-type]
            self._fill_value = "" if self.dtype.kind in "OSU" else 0


@cache
def absent_chunks_are_garbage() -> bool:
    return hasattr(zarr.Array, "_load_metadata_nosync")


def repair_zarr_arrays(variable: object) -> list[zarr.Array | View]:
    """Give zeros to each Zarr array behind a variable, however deep in its graph. Returns what it reads."""
    finder = _ArrayFinder(io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    finder.arrays = []
    finder.dump(variable)
    for array in finder.arrays:
        if isinstance(array, zarr.Array) and absent_chunks_are_garbage():
            array.__class__ = ZeroFilled
            ZeroFilled.fill_with_zeros(array)  # type: ignore[arg-type]
    return finder.arrays


class _ArrayFinder(cloudpickle.Pickler):
    """Pickling visits everything that a variable is computed from."""

    arrays: list

    def persistent_id(self, thing: Any) -> int | None:
        if isinstance(thing, zarr.Array | View):
            self.arrays.append(thing)
            return 0
        future = getattr(sys.modules.get("distributed"), "Future", ())
        return 0 if isinstance(thing, (np.ndarray, future)) else None
