"""VCF Zarr stores, as sgkit, bio2zarr and `dgxe import` write them."""

import math
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io.genotypes.files import File, stamp_of
from dgxe.io.genotypes.source import digest
from dgxe.io.genotypes.views import Key, View
from dgxe.io.storage import Folder, locate, redact, with_retries

METADATA_FILES = (".zgroup", "zarr.json")
_READ = (
    "call_genotype",
    "call_DS",
    "call_dosage",
    "variant_contig",
    "variant_position",
    "variant_allele",
    "variant_id",
    "variant_part",
    "sample_id",
)
_NEVER_BLANK = ("variant_allele", "sample_id")
_LISTED_CHUNKS = 50_000  # listing more than this takes a bucket more than a few seconds


@dataclass(frozen=True)
class Store:
    folder: Folder

    @classmethod
    def behind(cls, dataset: xr.Dataset) -> "Store | None":
        """The store that xarray opened a Dataset from, if it still knows."""
        source = dataset.encoding.get("source")
        if not isinstance(source, str | os.PathLike):
            return None
        return cls(Folder(str(source) if "://" in str(source) else os.path.abspath(source)))

    @property
    def local(self) -> bool:
        return "://" not in self.folder.url

    def exists(self) -> bool:
        return any((self.folder / name).is_file() for name in METADATA_FILES)

    def check_readable(self) -> None:
        if not self.exists():
            File(f"{self.folder.url}/{METADATA_FILES[0]}").check_readable()

    def open(self) -> tuple[dict[str, tuple[xr.Variable, View]], dict[str, Any]]:
        """Each variable as it is stored, and the attributes."""
        from dgxe.io.genotypes.zero_fill import repair_zarr_arrays

        self.check_whole()
        try:
            with warnings.catch_warnings(action="ignore"):
                dataset = xr.open_dataset(
                    self.folder.url,
                    engine="zarr",
                    decode_cf=False,
                    cache=False,
                    # Consolidated metadata goes stale when a store is edited, but HTTP cannot list a folder.
                    consolidated=None if self.folder.url.startswith("http") else False,
                )
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise DgxeError(
                redact(f"Cannot open {self.folder} ({error}). ")
                + "Convert the genotypes again, to Zarr format 2 if sgkit is installed."
            ) from error
        variables = {}
        for name, variable in dataset.variables.items():
            repair_zarr_arrays(variable)
            variable.attrs.pop("_FillValue", None)
            variables[str(name)] = variable, View.of(StoredArray(self, str(name), variable))
        return variables, dataset.attrs

    def check_whole(self) -> None:
        """An absent chunk means zeros only if the writer leaves such chunks out."""
        if self.folder.read("wip/metadata.json") is not None:
            raise self.half_written("bio2zarr's `wip` folder is still there")
        for name in _READ:
            metadata = self.metadata(name)
            if metadata is None:
                continue
            strict = _writes_every_chunk(metadata) or name in _NEVER_BLANK
            absent = self._n_absent(name, metadata) if strict or name == "call_genotype" else 0
            if absent and (strict or absent == _n_chunks(metadata)):
                raise self.half_written(f"{name} lacks {absent:,} of its {_n_chunks(metadata):,} chunks")

    def half_written(self, evidence: str) -> DgxeError:
        return DgxeError(f"{self.folder} is half-written: {evidence}. Convert, import or copy it again.")

    def check_loaded(self, name: str) -> None:
        """Values that were read before they came to dgxe cannot be repaired."""
        from dgxe.io.genotypes.zero_fill import absent_chunks_are_garbage

        at_risk = absent_chunks_are_garbage() and name.startswith(("call_", "variant_contig"))
        metadata = self.metadata(name) if at_risk else None
        if metadata is not None and metadata["fill_value"] is None and self._n_absent(name, metadata):
            raise DgxeError(
                f"{name} was loaded from {self.folder}, which leaves out chunks that are all zero, and "
                "Zarr 2 fills those with arbitrary values. Open the store with dgxe.open_genotypes instead."
            )

    def stamp(self, name: str) -> str:
        """Changes when an array is written again. A huge one is judged by chunks spread over it."""
        metadata = self.metadata(name)
        if metadata is None or _n_chunks(metadata) <= _LISTED_CHUNKS:
            return digest(metadata, sorted(self._listing(name).items()))
        rows = np.linspace(0, -(-metadata["shape"][0] // metadata["chunks"][0]) - 1, 32).astype(int)
        keys = (_chunk_key(metadata, row, *[0] * (len(metadata["shape"]) - 1)) for row in rows)
        files = [File(f"{self.folder.url}/{name}/{key}") for key in [".zarray", *keys]]
        return digest(metadata, [file.exists() and file.stamp() for file in files])

    def metadata(self, name: str) -> dict[str, Any] | None:
        """An array's, in Zarr format 2."""
        return self.folder.read_json(f"{name}/.zarray")

    def _n_absent(self, name: str, metadata: dict[str, Any]) -> int:
        fs, root = locate((self.folder / name).url)
        if self.folder.url.startswith("http") or _n_chunks(metadata) > _LISTED_CHUNKS * (
            40 if self.local else 1
        ):
            return 0
        if self.local:  # fsspec would ask for the details of each file
            names = [file for _, _, files in os.walk(root) for file in files]
        else:
            names = [key.rpartition("/")[2] for key in self._listing(name)]
        return max(0, _n_chunks(metadata) - sum(name.replace(".", "").isdecimal() for name in names))

    def _listing(self, name: str) -> dict[str, tuple]:
        fs, root = locate((self.folder / name).url)
        found = with_retries(lambda: fs.find(root, detail=True))
        return {path.removeprefix(root): stamp_of(info) for path, info in found.items()}


def _n_chunks(metadata: dict[str, Any]) -> int:
    return math.prod(
        -(-size // chunk) for size, chunk in zip(metadata["shape"], metadata["chunks"], strict=True)
    )


def _writes_every_chunk(metadata: dict[str, Any]) -> bool:
    """Zarr 2, which sorts the keys, and dgxe, which states no separator, do so if there is no fill value."""
    writer_does = list(metadata) == sorted(metadata) or "dimension_separator" not in metadata
    return writer_does and metadata["fill_value"] in (None, "NaN")


def _chunk_key(metadata: dict[str, Any], *index: int) -> str:
    return (metadata.get("dimension_separator") or ".").join(map(str, index))


@dataclass(eq=False)
class StoredArray:
    store: Store
    name: str
    variable: xr.Variable

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.variable.shape, self.variable.dtype
        self.chunks = tuple(self.variable.encoding.get("chunks") or self.shape)

    def read(self, key: Key) -> np.ndarray:
        try:
            return self.variable[key].values
        except (RuntimeError, ValueError) as error:  # what the codecs raise
            raise self.undecodable(error) from None

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return self.store.metadata(self.name) or {}

    @property
    def is_plain_blosc(self) -> bool:
        """Whether each chunk is one Blosc frame of the values in C order."""
        codec = self._metadata.get("compressor") or {}
        return codec.get("id") == "blosc" and self._metadata["order"] == "C" and not self._metadata["filters"]

    def read_chunk(self, *index: int) -> bytes | None:
        """A chunk as it is stored, or None if its writer left it out."""
        name = f"{self.name}/{_chunk_key(self._metadata, *index)}"
        content = self.store.folder.read(name)
        if content is None and _writes_every_chunk(self._metadata):
            raise self.store.half_written(f"it lacks {name}")
        return content

    def undecodable(self, reason: object) -> DgxeError:
        return self.store.half_written(f"a chunk of {self.name} cannot be decoded ({reason})")

    def fingerprint(self) -> str:
        return self.store.stamp(self.name)

    def token(self) -> str:
        return digest(self.store.folder.url, self.name, self.shape)
