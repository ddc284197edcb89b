"""The results store: labelled xarray Datasets in Zarr format 2."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dgxe import __version__
from dgxe.errors import DgxeError
from dgxe.io.drafts import RECEIPT, WORK, Draft, draft_store, finished_attrs
from dgxe.io.lazy import Key, lazy_variable
from dgxe.io.storage import Folder, with_retries
from dgxe.io.zarr_format import Array, numpy_type, storable
from dgxe.schema import FORMAT_VERSION

_CHUNK_VALUES = 2**20


def stamped(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Attributes as they are stored, so that results in memory equal those read back."""
    return storable(
        {"kind": "results"} | attrs | {"format_version": FORMAT_VERSION, "dgxe_version": __version__}
    )


def open_results(path: str | os.PathLike) -> xr.Dataset:
    """Open stored results. Values are read when they are used, so the store may be larger than memory."""
    store = Folder.at(path)
    _check_is_results(store)
    receipt = store.read(RECEIPT)
    stored = with_retries(_open_zarr, store)
    variables = {}
    for name, variable in stored.variables.items():
        reader = _Reader(store, receipt, str(name), variable)
        variables[name] = lazy_variable(variable, numpy_type(variable.dtype), reader)
        variables[name].attrs = variable.attrs
    coords = {name: variables.pop(name).load() for name in stored.coords}
    return xr.Dataset(variables, coords, stored.attrs)


def save_results(dataset: xr.Dataset, path: str | os.PathLike, overwrite: bool = False) -> None:
    """Store results, for example corrected or selected ones, a block at a time."""
    with draft_store(path, overwrite, stamped(dataset.attrs), resume=False) as draft:
        assert draft is not None
        write_dataset(draft, dataset)


def write_dataset(draft: Draft, dataset: xr.Dataset) -> None:
    labels = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
    for name, variable in dataset.variables.items():
        attrs = variable.attrs | ({"coordinates": labels} if labels and name in dataset.data_vars else {})
        rows = max(1, _CHUNK_VALUES // max(1, math.prod(variable.shape[1:])))
        if not isinstance(variable.dtype, np.dtype):  # a column from pandas
            variable = variable.copy(data=variable.values)
        dtype = numpy_type(variable.dtype)
        array = Array(str(name), tuple(map(str, variable.dims)), variable.shape, dtype, rows, attrs)
        draft.arrays.write(array.metadata_files(), scratch=draft.work)
        for number, block in enumerate(_row_blocks(variable, rows)):
            draft.arrays.write(array.chunk_file(number, block.values), scratch=draft.work)


def _row_blocks(variable: xr.Variable, rows: int) -> Iterator[xr.Variable]:
    if variable.ndim == 0:
        yield variable
    else:
        yield from (variable[start : start + rows] for start in range(0, len(variable), rows))


def _check_is_results(store: Folder) -> None:
    attrs = finished_attrs(store)
    if attrs is None and WORK in store.names():
        raise DgxeError(
            f"{store} is incomplete: its run is still going or was interrupted. "
            "Run the same command again to finish it."
        )
    if attrs is None and not store.names() and not store.is_file():
        raise DgxeError(f"{store} does not exist. Give the path that a scan had as its output.")
    if attrs is None or attrs["kind"] == "genotypes":
        raise DgxeError(f"{store} does not hold dgxe results. Give the path that a scan had as its output.")
    if attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise DgxeError(
            f"{store} is in results format {attrs['format_version']}, from dgxe {attrs['dgxe_version']}, "
            f"and dgxe {__version__} reads formats up to {FORMAT_VERSION}. Upgrade dgxe."
        )


def _open_zarr(store: Folder) -> xr.Dataset:
    # Naming the backend's class saves importing every other backend that is installed.
    return xr.open_dataset(
        store.url,
        engine=xr.backends.ZarrBackendEntrypoint,
        cache=False,
        consolidated=store.read(".zmetadata") is not None,
    )


@dataclass(eq=False, repr=False)
class _Reader:
    """Guards a stored variable against the two ways in which Zarr gives wrong values without a word."""

    store: Folder
    receipt: bytes | None
    name: str
    variable: xr.Variable
    counted: bool = False

    def __call__(self, key: Key) -> np.ndarray:
        if self.store.read(RECEIPT) != self.receipt:
            raise DgxeError(
                f"{self.store} was replaced or removed after these results were opened. Open it again; "
                "to keep results in memory, call .load() on them first."
            )
        if self.receipt and not self.counted:  # other writers may leave out empty chunks; we never do
            self._count_chunks()
        return with_retries(lambda: self.variable[key].values)

    def _count_chunks(self) -> None:
        sizes = zip(self.variable.shape, self.variable.encoding["chunks"], strict=True)
        expected = math.prod(math.ceil(size / chunk) for size, chunk in sizes)
        names = (self.store / self.name).names()
        found = sum(name[0].isdigit() for name in names)
        if found < expected and ".zarray" in names:  # a web server may list nothing
            raise DgxeError(
                f"{self.store} is incomplete: {self.name} has {found:,} of its {expected:,} chunks. "
                "Copy the store again, or repeat its scan with --overwrite."
            )
        self.counted = True
