"""The sample lists that come with genotype files: .fam, .psam and Oxford .sample."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dgxe.errors import DgxeError
from dgxe.io.genotypes.files import File
from dgxe.io.genotypes.source import Samples
from dgxe.io.text import numbered_lines, open_text, split_fields

_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]
_MALE = {"1", "1.0", "m", "male"}
_SEX = re.compile(r"[-0-9.]*|[mfun]|(fe)?male|nan?|unknown|other")

Line = tuple[int, list[str]]


class SampleFile(NamedTuple):
    samples: Samples
    male: np.ndarray


@dataclass(frozen=True)
class _Text:
    """Equal if the content is: each chromosome has its own copy of the list, which is slow to parse."""

    content: str
    file: File = field(compare=False)

    @classmethod
    def of(cls, file: File) -> "_Text":
        with open_text(file.url) as text:
            return cls(text.read(), file)


def read_plink_samples(file: File) -> SampleFile:
    """A .psam, or a .fam, which is a .psam with no header."""
    return _plink_samples(_Text.of(file))


def read_oxford_samples(file: File) -> SampleFile:
    """A line of column names, a line of column types that starts with 0, then one line for each sample."""
    return _oxford_samples(_Text.of(file))


@lru_cache(maxsize=1)
def _plink_samples(text: _Text) -> SampleFile:
    file, lines = text.file, _lines(text)
    header = None
    while lines and lines[0][1][0].startswith("#"):
        fields = lines.pop(0)[1]
        if fields[0].upper() in ("#FID", "#IID"):
            header = [name.lstrip("#").upper() for name in fields]
    if header is not None and "IID" not in header:
        raise DgxeError(f"The header of {file} has no IID column. It must start with #IID or #FID IID.")
    return _table(file, lines, header or _FAM_COLUMNS)


@lru_cache(maxsize=1)
def _oxford_samples(text: _Text) -> SampleFile:
    file, lines = text.file, _lines(text)
    if len(lines) < 2 or lines[1][1][0] != "0":
        raise DgxeError(
            f"{file} is not an Oxford .sample file. It must start with two header lines, "
            "such as `ID_1 ID_2 missing sex` and `0 0 0 D`."
        )
    header = [name.upper() for name in lines[0][1]]
    ids = ["FID", "IID"] if header[1:2] in (["ID_2"], ["ID2"], ["IID"]) else ["IID"]
    return _table(file, lines[2:], ids + header[len(ids) :])


def text_array(values: Iterable[str]) -> np.ndarray:
    return np.array(list(values), object)


def _lines(text: _Text) -> list[Line]:
    """PLINK splits at any white space, but a file with tabs throughout may have a space in an ID."""
    lines = list(numbered_lines(io.StringIO(text.content)))
    n_tabs = {line.count("\t") for _, line in lines}
    tabbed = len(n_tabs) == 1 and len(lines[0][1].split()) == n_tabs.pop() + 1
    return [(number, split_fields(line, "\t" if tabbed else " ")) for number, line in lines]


def _table(file: File, lines: list[Line], header: list[str]) -> SampleFile:
    if not lines:
        raise DgxeError(f"{file} lists no samples.")
    wanted = {name: header.index(name) for name in ("FID", "IID", "SEX") if name in header}
    width = max(wanted.values()) + 1
    for number, fields in lines:
        if len(fields) < width:
            raise DgxeError(
                f"{file}, line {number}, has {len(fields)} of the {width} columns "
                f"{' '.join(header[:width])}. Give one sample a line, with spaces or tabs between columns."
            )
    columns = {name: text_array(fields[at] for _, fields in lines) for name, at in wanted.items()}
    sex = [code.lower() for code in columns.get("SEX", [""] * len(lines))]
    if odd := {code for code in set(sex) if not _SEX.fullmatch(code)}:  # a header, or shifted columns
        at = next(i for i, code in enumerate(sex) if code in odd)
        raise DgxeError(
            f"{file}, line {lines[at][0]}, has {columns['SEX'][at]!r} in column {wanted['SEX'] + 1}, "
            "where the sex belongs (1 male, 2 female, 0 or NA unknown). Remove any extra header or column."
        )
    family_id = columns.get("FID")
    if family_id is not None and (family_id == "0").all():  # PLINK's "no family ID"
        family_id = None
    return SampleFile(Samples(columns["IID"], family_id), np.array([code in _MALE for code in sex]))
