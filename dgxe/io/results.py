"""The results store: labelled xarray Datasets in Zarr format 2."""

import math
import os
from collections.abc import Iterator
from functools import cached_property, partial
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
    reader = _Reader(store)
    variables = {
        name: reader.lazy(str(name), variable, numpy_type(variable.dtype))
        for name, variable in reader.stored.variables.items()
    }
    coords = {name: variables.pop(name).load() for name in reader.stored.coords}
    return xr.Dataset(variables, coords, reader.stored.attrs)


def stored_variables(store: Folder, arrays: list[Array]) -> dict[str, xr.Variable]:
    """As `open_results` gives them. Their writer need not open the store, and wait for zarr's import."""
    reader, variables = _Reader(store), {}
    for array in arrays:
        encoding = {"preferred_chunks": dict(zip(array.dims, array.chunks, strict=True))}
        like = xr.Variable(array.dims, np.broadcast_to(0, array.shape), array.attrs, encoding, fastpath=True)
        variables[array.name] = reader.lazy(array.name, like, array.dtype)
    return variables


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


class _Reader:
    """Guards stored variables against the two ways in which Zarr gives wrong values without a word."""

    def __init__(self, store: Folder) -> None:
        self._store, self._receipt = store, store.read(RECEIPT)
        self._counted: set[str] = set()

    @cached_property
    def stored(self) -> xr.Dataset:
        # Naming the backend's class saves importing every other backend that is installed.
        options: dict[str, Any] = {"engine": xr.backends.ZarrBackendEntrypoint, "cache": False}
        consolidated = self._store.read(".zmetadata") is not None
        return with_retries(lambda: xr.open_dataset(self._store.url, consolidated=consolidated, **options))

    def lazy(self, name: str, like: xr.Variable, dtype: np.dtype) -> xr.Variable:
        variable = lazy_variable(like, dtype, partial(self._read, name))
        variable.attrs = like.attrs
        return variable

    def _read(self, name: str, key: Key) -> np.ndarray:
        if self._store.read(RECEIPT) != self._receipt:
            raise DgxeError(
                f"{self._store} was replaced or removed after these results were opened. Open it again; "
                "to keep results in memory, call .load() on them first."
            )
        variable = self.stored.variables[name]
        if self._receipt and name not in self._counted:  # other writers may leave out empty chunks
            self._count_chunks(name, variable)
        return with_retries(lambda: variable[key].values)

    def _count_chunks(self, name: str, variable: xr.Variable) -> None:
        sizes = zip(variable.shape, variable.encoding["chunks"], strict=True)
        expected = math.prod(math.ceil(size / chunk) for size, chunk in sizes)
        files = (self._store / name).names()
        found = sum(file[0].isdigit() for file in files)
        if found < expected and ".zarray" in files:  # a web server may list nothing
            raise DgxeError(
                f"{self._store} is incomplete: {name} has {found:,} of its {expected:,} chunks. "
                "Copy the store again, or repeat its scan with --overwrite."
            )
        self._counted.add(name)
