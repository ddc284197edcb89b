"""Claiming an output path: nothing is replaced unasked, and nothing unfinished is left under its name."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from fsspec.implementations.local import LocalFileSystem

from dgxe.errors import DgxeError
from dgxe.io.storage import locate, redact, with_retries


@dataclass(frozen=True, repr=False)
class Output:
    """Where results go: a path, a URL, or None to keep them in memory."""

    path: str | os.PathLike | None
    overwrite: bool = False


def check_file(path: str | os.PathLike, overwrite: bool = False) -> None:
    """Refuse now, before any work, what `write_file` would refuse."""
    fs, inner = locate(path)
    shown = redact(os.fspath(path))
    if with_retries(fs.isdir, inner):
        raise DgxeError(f"{shown} is a folder. Give the name of a file to write.")
    if not overwrite and with_retries(fs.exists, inner):
        raise DgxeError(f"{shown} already exists. Choose another path, or replace it with --overwrite.")


@contextmanager
def write_file(path: str | os.PathLike, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once the block has ended without an error."""
    check_file(path, overwrite)
    fs, inner = locate(path)
    if isinstance(fs, LocalFileSystem):
        if os.path.exists(inner) and not os.path.isfile(inner):  # a pipe or /dev/stdout is not to be renamed
            with open(inner, "wb") as stream:
                yield stream
            return
        inner = os.path.realpath(inner)
        os.makedirs(os.path.dirname(inner), exist_ok=True)
    unfinished = f"{inner}.{uuid.uuid4().hex[:8]}.part"
    try:
        with fs.open(unfinished, "wb") as file:
            yield file
        check_file(path, overwrite)
        with_retries(fs.mv if isinstance(fs, LocalFileSystem) else fs.cp_file, unfinished, inner)
    finally:
        with suppress(OSError):
            fs.rm_file(unfinished)
