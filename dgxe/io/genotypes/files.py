"""An input file on any fsspec file system."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from dgxe.errors import DgxeError
from dgxe.io.storage import locate, redact, with_retries

SKIPPED_BYTES = 2**16  # a gap this short costs less to read than a second request does
_COMPRESSION = {"gz": "gzip", "zst": "zstd"}
_CHANGE_MARKS = ("size", "mtime", "ETag", "etag", "created")


@dataclass(frozen=True)
class File:
    """Only the URL travels to workers, which find their own credentials."""

    url: str

    @classmethod
    def at(cls, path: str | os.PathLike) -> Self:
        """A local path becomes absolute, since workers have their own working directory."""
        fs, inner = locate(path)
        return cls(inner if isinstance(fs, LocalFileSystem) else os.fspath(path).rstrip("/"))

    def __repr__(self) -> str:
        return redact(self.url)

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @property
    def compression(self) -> str | None:
        return _COMPRESSION.get(self.url.rpartition(".")[2])

    def beside(self, *suffixes: str) -> Self | None:
        """The first file that exists with one of these suffixes in place of this one's."""
        candidates = (type(self)(self.url.rpartition(".")[0] + suffix) for suffix in suffixes)
        return next((file for file in candidates if file.exists()), None)

    def companion(self, *suffixes: str) -> Self:
        if file := self.beside(*suffixes):
            return file
        raise DgxeError(f"{self} needs a {suffixes[0]} file of the same name beside it, and there is none.")

    def exists(self) -> bool:
        fs, path = locate(self.url)
        return with_retries(fs.isfile, path)

    def check_readable(self) -> None:
        if not self.exists():
            raise DgxeError(
                f"A worker cannot see {self}. Put the genotypes on a file system that all workers share, "
                "or in a bucket."
            )

    def info(self) -> dict[str, Any]:
        fs, path = locate(self.url)
        return with_retries(fs.info, os.path.realpath(path) if self.local else path)

    def stamp(self) -> tuple:
        return stamp_of(self.info())

    def read(self, start: int, stop: int) -> bytes:
        fs, path = locate(self.url)
        content = with_retries(lambda: fs.cat_file(path, start=int(start), end=int(stop)))
        if len(content) != stop - start:
            raise self.truncated(f"it ends before byte {stop:,}")
        return content

    def read_array(self, start: int, stop: int) -> np.ndarray:
        """Writable, since Numba compiles each kernel again for a read-only array."""
        if not self.local:
            return np.frombuffer(self.read(start, stop), np.uint8).copy()
        content = with_retries(lambda: np.fromfile(self.url, np.uint8, stop - start, offset=start))
        if len(content) != stop - start:
            raise self.truncated(f"it ends before byte {stop:,}")
        return content

    def truncated(self, evidence: str) -> DgxeError:
        return DgxeError(f"{self} is truncated or damaged: {evidence}. Copy or download it again.")

    def open(self) -> BinaryIO:
        fs, path = locate(self.url)
        return open(path, "rb") if self.local else with_retries(fs.open, path)  # noqa: SIM115

    @contextmanager
    def local_copy(self) -> Iterator[str]:
        if self.local:
            yield self.url
            return
        fs, path = locate(self.url)
        with tempfile.NamedTemporaryFile(prefix="dgxe-") as copy:
            with_retries(fs.get_file, path, copy.name)
            yield copy.name

    @contextmanager
    def open_decompressed(self) -> Iterator[BinaryIO]:
        with self.open() as stream:
            try:
                yield pa.input_stream(stream, compression=self.compression) if self.compression else stream
            except OSError as error:
                raise self.truncated(redact(str(error))) from error


def stamp_of(info: dict[str, Any]) -> tuple:
    """What changes when a file is written again. A local file's `created` also changes with its mode."""
    return tuple(str(info[mark]) for mark in _CHANGE_MARKS if mark in info)[:2]
