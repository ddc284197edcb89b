"""The files of a Zarr format 2 store, as bytes.

The zarr library's two major versions spell text arrays differently, leave out different chunks, and cannot
write a group's metadata last. The format is small: https://zarr-specs.readthedocs.io/en/latest/v2/v2.0.html
"""

import json
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import ArrayLike

from dgxe.io.storage import Folder, redact

GROUP_FILES = (".zattrs", ".zmetadata", ".zgroup")  # in the order of writing
_COMPRESSOR = Blosc(cname="zstd", clevel=1, shuffle=Blosc.SHUFFLE)


def numpy_type(dtype: Any) -> np.dtype:
    """Text of every sort becomes Python strings, which have no maximum length."""
    return np.dtype(object) if dtype == "str" or np.dtype(dtype).kind in "OTU" else np.dtype(dtype)


@dataclass(frozen=True)
class Array:
    """An array that is cut into chunks of `chunk_rows` along its first dimension only."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunk_rows: int
    attrs: dict[str, Any] = field(default_factory=dict)
    filters: list[dict[str, Any]] | None = None  # for an array whose writer encodes the chunks itself

    @property
    def chunks(self) -> tuple[int, ...]:
        sizes = (min(self.chunk_rows, self.shape[0]), *self.shape[1:]) if self.shape else ()
        return tuple(max(size, 1) for size in sizes)

    def metadata_files(self) -> dict[str, bytes]:
        metadata = {
            "zarr_format": 2,
            "shape": self.shape,
            "chunks": self.chunks,
            "dtype": self.dtype.str,
            "order": "C",
            "compressor": _COMPRESSOR.get_config(),
            "filters": [VLenUTF8().get_config()] if self.dtype == object else self.filters,
            # xarray reads any other fill value as "missing", and would turn each 0 into NaN.
            "fill_value": "NaN" if self.dtype.kind == "f" else None,
        }
        return {
            f"{self.name}/.zarray": to_json(metadata),
            f"{self.name}/.zattrs": to_json(self.attrs | {"_ARRAY_DIMENSIONS": self.dims}),
        }

    def chunk_file(self, number: int, values: ArrayLike) -> dict[str, bytes]:
        rows = np.asarray(values, self.dtype)
        if rows.size == 0:
            return {}
        # The last chunk is stored at full size too.
        chunk = np.full(self.chunks or (1,), "" if self.dtype == object else 0, self.dtype)
        chunk[: len(rows) if rows.ndim else 1] = rows
        if self.dtype == object:
            chunk[chunk != chunk] = ""  # pandas marks missing text with NaN
        key = ".".join([str(number), *"0" * (len(self.shape) - 1)])
        return {
            f"{self.name}/{key}": _COMPRESSOR.encode(
                VLenUTF8().encode(chunk) if chunk.dtype == object else chunk
            )
        }


def consolidate(arrays: Folder, attrs: dict[str, Any]) -> dict[str, Any]:
    """All metadata of the group that these arrays form."""
    metadata = {".zgroup": {"zarr_format": 2}, ".zattrs": storable(attrs)}
    for name in arrays.names():
        if (description := arrays.read_json(f"{name}/.zarray")) is not None:
            metadata[f"{name}/.zarray"] = description
            metadata[f"{name}/.zattrs"] = arrays.read_json(f"{name}/.zattrs") or {}
    return metadata


def group_files(metadata: dict[str, Any]) -> dict[str, bytes]:
    contents = metadata | {".zmetadata": {"zarr_consolidated_format": 1, "metadata": metadata}}
    return {name: to_json(contents[name]) for name in GROUP_FILES}


def to_json(value: Any) -> bytes:
    return json.dumps(storable(value), indent=1).encode()


def storable(value: Any) -> Any:
    """The value in JSON's types, with no credentials in its URLs."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): storable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    return redact(os.fspath(value)) if isinstance(value, str | os.PathLike) else value
