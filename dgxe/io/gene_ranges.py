"""Gene files with one gene a line: BED, PLINK range lists, MAGMA's gene.loc and regenie set lists."""

import logging
import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from dgxe.errors import DgxeError
from dgxe.io.text import SEPARATORS, Lines, split_fields

log = logging.getLogger("dgxe")

_LAYOUTS = {
    "bed": "BED (chromosome, start, end, name; 0-based)",
    "plink": "a PLINK range list (chromosome, start, end, name; 1-based)",
    "magma": "MAGMA's gene.loc (ID, chromosome, start, end, strand, symbol; 1-based)",
    "setlist": "a regenie set list (name, chromosome, position, variant IDs)",
}
_CHROMOSOME = re.compile(r"(?i)chr.+|[0-9]|[12][0-9]|X|Y|XY|MT?")
# R writes 12000000 as 1.2e+07, exactly. A spreadsheet's 1.23E+07 has lost digits, and is refused.
_EXACT = re.compile(r"\d+(\.0{1,2})?|\d(\.\d+)?e\+?\d\d?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(([,'\s])\d{3}(\2\d{3})*|(\.\d{3}){2,}|\.(?!000)\d{3})")
_TOTAL = re.compile(r"(?i)(grand )?(total|sum)s?:?")  # a spreadsheet's last row
_MAX_POSITION = 2**40


class Gene(NamedTuple):
    """`start` and `end` are 1-based and closed."""

    chromosome: str
    start: int
    end: int
    variant_ids: tuple[str, ...] | None
    symbol: str
    accession: str | None = None


def position(text: str) -> int | None:
    """The whole number that the text holds, if it holds one."""
    if _EXACT.fullmatch(text):
        number = float(text)
    elif _GROUPED.fullmatch(text):
        number = float(re.sub(r"\D", "", text))
    else:
        return None
    return int(number) if number < _MAX_POSITION and number.is_integer() else None


def checked_range(start: str, end: str, place: str, zero_based: bool = False) -> tuple[int, int]:
    first, last = position(start), position(end)
    if first is None or last is None:
        wrong = start if first is None else end
        raise DgxeError(f"{place}: {wrong[:40]!r} is not a position. Write it as a whole number, 0 or more")
    if last < first:
        raise DgxeError(f"{place}: the end, {last}, is before the start, {first}. Put the lower one first")
    return first + zero_based, last


def read_ranges(lines: Lines, sample: list[str], name: str, layout: str | None) -> list[Gene]:
    """`sample` holds the first lines, which show the separator and, if it is None, the layout."""
    by_separator = {
        separator: [fields for line in sample if _is_record(fields := split_fields(line, separator))]
        for separator in SEPARATORS
    }
    separator = max(by_separator, key=lambda mark: len(by_separator[mark]))
    if not by_separator[separator]:
        raise DgxeError(
            f"{name} holds no genes in a layout that is known. Give GTF, GFF3, a .gmt file, "
            + ", or ".join(_LAYOUTS.values())
        )
    has_track = any(line.startswith(("track ", "browser ")) for line in sample)
    layout = layout or ("bed" if has_track else _recognise(by_separator[separator]))
    genes = list(_genes(lines, separator, name, layout))
    log.info("%s: %d genes, read as %s", name, len(genes), _LAYOUTS[layout])
    return genes


def _is_record(fields: list[str]) -> bool:
    if len(fields) < 3 or position(fields[2]) is None:
        return False
    return position(fields[1]) is not None or (len(fields) > 3 and bool(fields[3]))


def _recognise(records: list[list[str]]) -> str:
    first = [*records[len(records) // 2], "", "", ""]
    ranged = all(len(fields) > 3 and position(fields[3]) is not None for fields in records[-5:])
    if ranged and first[4] in ("+", "-"):
        return "magma"
    if first[5] in ("+", "-", "."):
        return "bed"
    leading, second = (sum(bool(_CHROMOSOME.fullmatch(fields[at])) for fields in records) for at in (0, 1))
    if second > leading or (second == leading and (position(first[1]) is None or "," in first[3])):
        return "magma" if ranged else "setlist"
    return "plink" if first[3] else "bed"


def _is_heading(fields: list[str]) -> bool:
    """A title or a header. A first gene with one spoilt position is not one, and gets its error."""
    return all(position(field) is None for field in fields[1:4]) or not (
        len(fields) > 2 and any(character.isdigit() for field in fields[1:3] for character in field)
    )


def _genes(lines: Lines, separator: str, name: str, layout: str) -> Iterator[Gene]:
    rows = (
        (number, split_fields(line, separator)) for number, line in lines if not line.startswith("track ")
    )
    for number, fields in dropwhile(lambda row: _is_heading(row[1]) or row[1][0] == "browser", rows):
        place, needed = f"{name}, line {number}", 3 if layout == "bed" else 4
        if _TOTAL.fullmatch(fields[0]) and not all([*fields, ""][:4]):
            continue
        if len(fields) < needed or not all(fields[:needed]):
            raise DgxeError(f"{place} has too few fields for {_LAYOUTS[layout]}. Correct or remove it")
        yield _gene([*fields, "", "", ""], layout, place)


def _gene(fields: list[str], layout: str, place: str) -> Gene:
    if layout == "setlist":
        ids = (variant.strip() for field in fields[3:] for variant in field.split(","))
        start, end = checked_range(fields[2], fields[2], place)
        return Gene(fields[1], start, end, tuple(dict.fromkeys(filter(None, ids))), fields[0])
    if layout == "magma":
        start, end = checked_range(fields[2], fields[3], place)
        symbol = fields[5] if fields[5] not in ("", "NA", ".") else fields[0]
        return Gene(fields[1], start, end, None, symbol, fields[0])
    start, end = checked_range(fields[1], fields[2], place, zero_based=layout == "bed")
    return Gene(
        fields[0], start, end, None, fields[3] if fields[3] not in ("", ".") else f"{fields[0]}:{start}-{end}"
    )
