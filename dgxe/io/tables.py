"""Tables of people, from text, Parquet or a DataFrame. Only the columns asked for are loaded."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dgxe.errors import DgxeError
from dgxe.io.storage import locate, redact
from dgxe.io.text import SEPARATORS, FilePath, Lines, numbered_lines, open_text, shown, split_fields

TableSource = FilePath | pd.DataFrame

# In order of preference, and in any case.
ID_COLUMNS = ("iid", "eid", "participant.eid", "f.eid", "sampleid", "sample_id", "person_id")
MISSING = ("", "NA", "na", "NaN", "nan", "NAN", ".", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null")

_MAX_TITLE_LINES = 200
_MAX_LINES_IN_CELL = 100
_BATCH_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Table:
    """A text file's cells are strings, and `lines` holds each row's line number."""

    name: str
    sample_id: pa.Array
    family_id: pa.Array | None
    columns: dict[str, pa.Array]
    header: list[str]
    lines: np.ndarray | None = None
    separator: str | None = None

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"


@dataclass(frozen=True)
class _Request:
    table: str
    names: Sequence[str]
    id_column: str | None
    all_up_to: int | None

    def ids(self, header: Sequence[str]) -> list[int]:
        """Where the sample ID is, then the family ID if there is one."""
        plain = [name.lstrip("# ").lower() for name in header]
        known = [self.id_column.lstrip("# ").lower()] if self.id_column else ID_COLUMNS
        sample = [plain.index(name) for name in known if name in plain][:1]
        return sample + [plain.index("fid")] if sample and "fid" in plain else sample

    def positions(self, header: Sequence[str]) -> tuple[list[int], dict[str, int]]:
        ids = self.ids(header)
        if not ids and self.id_column:
            raise no_such_column(self.id_column, self.table, header)
        if not ids:
            raise DgxeError(
                f"{self.table} has no header with an ID column (IID, eid, participant.eid, sampleid or "
                f"person_id) among {', '.join(map(repr, header[:8])) or 'its lines'}. Name it with --id-column"
            )
        others = [name for at, name in enumerate(header) if name and at not in ids]
        if self.all_up_to is not None and len(others) > self.all_up_to:
            raise DgxeError(
                f"{self.table} has {len(others):,} columns, and the limit is {self.all_up_to:,}. "
                "Name those to use with --covar-name"
            )
        names = [name for name in (others if self.all_up_to else self.names) if _composed(name) in header]
        for name in [header[ids[0]], *names]:
            if header.count(_composed(name)) > 1:
                raise DgxeError(f"{self.table} has more than one column named {name!r}. Rename or remove one")
        return ids, {name: header.index(_composed(name)) for name in names}


def read_table(
    source: TableSource, names: Sequence[str], *, id_column: str | None = None, all_up_to: int | None = None
) -> Table:
    """The IDs, and those of `names` that the table has, or with `all_up_to` all its columns, if no more than that."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, _Request("the DataFrame", names, id_column, all_up_to))
    request = _Request(shown(source), names, id_column, all_up_to)
    return (
        _read_parquet(source, request)
        if request.table.lower().endswith((".parquet", ".pq"))
        else _read_text(source, request)
    )


def no_such_column(name: str, table: str, header: Sequence[str]) -> DgxeError:
    by_lower = {column.lower(): column for column in header}
    nearest = [by_lower[match] for match in difflib.get_close_matches(name.lower(), by_lower, 3, cutoff=0.3)]
    offer = "The nearest names are" if nearest else "Its columns begin"
    return DgxeError(f"no column {name!r} in {table}. {offer} {', '.join(map(repr, nearest or header[:8]))}")


def to_arrow(values: Any) -> pa.Array:
    """A Series or sequence as one Arrow array; one of mixed types becomes text."""
    series = pd.Series(values)
    if series.dtype == object or isinstance(series.dtype, pd.SparseDtype):
        series = series.astype(object).infer_objects()
    array = pa.array(series.astype("string") if series.dtype == object else series, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _composed(name: str) -> str:
    """An accent can be typed as one character or two."""
    return unicodedata.normalize("NFC", name)


def _table(request: _Request, header: list[str], cells: dict[int, pa.Array], **text: Any) -> Table:
    ids, named = request.positions(header)
    family_id = cells[ids[1]] if len(ids) > 1 else None
    columns = {name: cells[at] for name, at in named.items()}
    return Table(request.table, cells[ids[0]], family_id, columns, header, **text)


def _needed(request: _Request, header: list[str]) -> list[int]:
    ids, named = request.positions(header)
    return sorted({*ids, *named.values()})


def _from_frame(frame: pd.DataFrame, request: _Request) -> Table:
    header = [_composed(str(name)) for name in frame.columns]
    levels = []
    if not request.ids(header):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        # An unnamed index of numbers may be mere positions, so only one of text counts as IDs.
        header += [str(level.name or ("IID" if level.inferred_type == "string" else "")) for level in levels]
    width = frame.shape[1]
    cells = {
        at: to_arrow(frame.iloc[:, at] if at < width else levels[at - width])
        for at in _needed(request, header)
    }
    return _table(request, header, cells)


def _read_parquet(source: FilePath, request: _Request) -> Table:
    from pyarrow import parquet

    filesystem, path = locate(source)
    try:
        dataset = parquet.ParquetDataset(path, filesystem=filesystem)
        stored = dataset.schema.names
        header = [_composed(name) for name in stored]
        needed = _needed(request, header)
        table = dataset.read([stored[at] for at in needed])
    except (OSError, pa.ArrowException) as error:
        raise DgxeError(
            f"cannot read {request.table} as Parquet: {redact(str(error))}. Check the path, and that the file is whole"
        ) from error
    return _table(request, header, {at: table[stored[at]].combine_chunks() for at in needed})


def _read_text(source: FilePath, request: _Request) -> Table:
    with open_text(source) as file:
        lines = numbered_lines(file)
        top = list(islice(lines, _MAX_TITLE_LINES))
        at, separator, header = _find_header([line for _, line in top], request)
        needed = _needed(request, header)
        numbers: list[int] = []
        pieces = []
        for batch in _batches(_rows(chain(top[at + 1 :], lines), separator, request.table)):
            pieces.append(_parse(batch, separator, len(header), needed, request.table))
            numbers += batch
    if not pieces:
        raise DgxeError(f"{request.table} has a header but no rows. Check that the file is whole")
    table = pa.concat_tables(pieces)
    cells = {at: table[str(at)].combine_chunks() for at in needed}
    return _table(request, header, cells, lines=np.array(numbers), separator=separator)


def _find_header(lines: list[str], request: _Request) -> tuple[int, str, list[str]]:
    """The line and separator that show most of the names asked for. Titles above it are skipped."""
    wanted = {_composed(name) for name in request.names}
    best: tuple[int, str, list[str]] = (0, " ", [])
    best_score = (False, 0, False)
    for at, line in enumerate(lines):
        for separator in (mark for mark in SEPARATORS if mark in line or mark == " "):
            fields = split_fields(_composed(line), separator)
            fits = at + 1 < len(lines) and len(split_fields(lines[at + 1], separator)) == len(fields) > 1
            score = (bool(request.ids(fields)), len(wanted.intersection(fields)), fits)
            if score > best_score or not best[2]:
                best, best_score = (at, separator, fields), score
        if best_score[0] and best_score[2] and best_score[1] >= min(1, len(wanted)):
            break
    return best


def _rows(lines: Lines, separator: str, name: str) -> Lines:
    """Whole rows, though a quoted cell may span lines, with one separator between cells."""
    open_quote = re.compile(f'(^|{separator})"([^"]|"")*+\\Z')
    for number, row in lines:
        if '"' in row and row.count('"') % 2 and open_quote.search(row):
            for _, more in islice(lines, _MAX_LINES_IN_CELL):
                row += more
                if row.count('"') % 2 == 0:
                    break
            if open_quote.search(row) or row.count('"') % 2:
                raise DgxeError(
                    f"{name}, line {number}: a quotation mark is never closed. Close or remove it"
                )
        if separator == " " and ("  " in row or "\t" in row or row[0] == " " or " " in row[-2:]):
            row = " ".join(row.split()) + "\n"
        yield number, row


def _batches(rows: Iterable[tuple[int, str]]) -> Iterator[dict[int, str]]:
    batch, size = {}, 0
    for number, row in rows:
        batch[number] = row
        size += len(row)
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _parse(rows: dict[int, str], separator: str, width: int, needed: list[int], name: str) -> pa.Table:
    data = "".join(rows.values()).encode()
    ragged = []

    def note(row: Any) -> str:
        ragged.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(at) for at in range(width)], use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=note),
            pyarrow.csv.ConvertOptions(
                include_columns=[str(at) for at in needed],
                column_types={str(at): pa.string() for at in needed},
                null_values=MISSING,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DgxeError(f"cannot read {name} as a table: {error}") from error
        raise DgxeError(
            f"{name}, line {list(rows)[ragged[0].number - 1]} has {ragged[0].actual_columns} fields but the "
            f"header has {width}. Give every row one cell for each column, with NA where a value is missing"
        ) from error
