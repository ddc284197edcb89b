"""Text files as people save them: local or at a URL, compressed or not, with any line ends."""

import csv
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from dgxe.errors import DgxeError
from dgxe.io.storage import locate, redact

FilePath = str | os.PathLike[str]
Lines = Iterator[tuple[int, str]]

# The space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ",", ";", " ")
FILLER = " \t\f\v\xa0\u3000,;\x1a"
_BLOCK = 1 << 18


def shown(path: FilePath) -> str:
    """The path for messages, without a URL's credentials."""
    return redact(os.fspath(path))


@contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    """Bytes that are not Unicode come through as escapes, so different names stay different."""
    name, (filesystem, inner) = shown(path), locate(path)
    compression = "gzip" if inner.endswith(".bgz") else infer_compression(inner)
    try:
        with OpenFile(filesystem, inner, compression=compression) as raw:
            stream = io.BufferedReader(raw, 1 << 20)
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "backslashreplace")
            if text.encoding.startswith("utf-8") and b"\0" in stream.peek():
                raise DgxeError(
                    f"{name} is not a text file. Save a workbook as CSV; end a gzipped file's name in .gz"
                )
            yield text
    except (OSError, EOFError, csv.Error, zlib.error) as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else redact(str(error))
        raise DgxeError(f"cannot read {name}: {cause}. Check the path, and that the file is whole") from error


def split_fields(line: str, separator: str) -> list[str]:
    """One line's fields, without quotes or padding."""
    if '"' not in line:
        return line.split() if separator == " " else [field.strip() for field in line.split(separator)]
    line = " ".join(line.split()) if separator == " " else line
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def numbered_lines(file: TextIO) -> Lines:
    """The lines that hold something, without their ends. Spreadsheets save an empty row as its separators."""
    number = 0
    while block := file.read(_BLOCK) + file.readline():  # several times as fast as line by line
        for line in block.removesuffix("\n").split("\n"):
            number += 1
            if line.lstrip(FILLER + '"') or line.replace('""', "").lstrip(FILLER):
                yield number, line
