"""Results as tables for other programs, written a batch at a time."""

import gzip
import hashlib
import logging
import os
import posixpath
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import BinaryIO, Literal, get_args

import numpy as np
import pyarrow as pa
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io import delimited
from dgxe.io.export_layouts import VARIABLES, GwasSsf, gem_columns
from dgxe.io.flat_results import Columns, FlatResults, PValues
from dgxe.io.outputs import check_file, write_file
from dgxe.io.results import open_results
from dgxe.io.text import FilePath, shown

log = logging.getLogger("dgxe")

Format = Literal["tsv", "csv", "parquet", "gwas-ssf", "gem"]

_SUFFIXES: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}
_NOT_WRITTEN = (".xlsx", ".xls", ".zarr", ".zip", ".bz2", ".xz", ".zst", ".bgz")
_THREADS = 4


def export_results(
    results: xr.Dataset | FilePath,
    out: FilePath,
    *,
    format: Format | None = None,
    max_p: float | None = None,
    test: str | None = None,
    trait: str | None = None,
    table: Literal["components", "loadings"] | None = None,
    overwrite: bool = False,
) -> int:
    """Write one row for each variant or gene and trait, and return the number of rows.

    Parameters
    ----------
    results
        A Dataset, or the path or URL of stored results. It may be larger than memory.
    out
        A path or URL. Text is gzipped if the name ends in .gz.
    format
        By default "csv" or "parquet" if the name says so, else "tsv". "gwas-ssf" and "gem" hold the
        tested variants of one trait.
    max_p, test
        Keep rows whose p-value for `test` is at most `max_p`. The test, by default "interaction", is
        also the one that GWAS-SSF holds.
    trait
        Only this trait.
    table
        One of the gene results' long tables, in place of the genes.
    """
    format, gzipped = _format_of(out, format)
    if max_p is not None and not 0 < max_p <= 1:
        raise DgxeError(f"the largest p-value to keep is {max_p}. Give one above 0 and up to 1, such as 1e-5")
    check_file(out, overwrite)
    flat = FlatResults.of(results if isinstance(results, xr.Dataset) else open_results(results), table, trait)
    if test is not None or max_p is not None or format == "gwas-ssf":
        test = _checked_test(flat, test)
    if format in ("gwas-ssf", "gem"):
        _check_one_trait(flat, format)
    if format == "gwas-ssf":
        rows = _write_ssf(GwasSsf(flat, str(test)), max_p, out, gzipped, overwrite)
    else:
        batches: Iterator[Columns]
        if format == "gem":
            variables = [*VARIABLES, "covariance"] if "covariance" in flat.results else VARIABLES
            batches = (gem_columns(batch, flat) for batch in flat.batches(variables, test, max_p))
        else:
            batches = flat.batches(flat.variables(), test, max_p)
        with write_file(out, overwrite) as file:
            if format == "parquet":
                rows = _write_parquet(batches, file)
            else:
                rows = _write_text(batches, file.write, "," if format == "csv" else "\t", "NA", gzipped)
    log.info("Wrote %s rows to %s", f"{rows:,}", shown(out))
    return rows


def _format_of(out: FilePath, format: Format | None) -> tuple[Format, bool]:
    name = shown(out).lower()
    gzipped, suffix = name.endswith(".gz"), posixpath.splitext(name.removesuffix(".gz"))[1]
    format = format or _SUFFIXES.get(suffix, "tsv")
    if format not in get_args(Format):
        raise DgxeError(f"{format!r} is not a format. Choose from {', '.join(get_args(Format))}")
    if suffix in _NOT_WRITTEN or _SUFFIXES.get(suffix, format) != format or (format == "parquet" and gzipped):
        raise DgxeError(
            f"{shown(out)} would not hold what its name says, as the format is {format}. "
            "End the name in .tsv, .csv or .parquet to suit the format; text may add .gz"
        )
    return format, gzipped


def _checked_test(flat: FlatResults, test: str | None) -> str:
    if flat.dimension == "loadings":
        raise DgxeError("loadings have no p-values. Leave out --max-p and --test")
    tests = flat.labels("component_tests" if flat.dimension == "components" else "tests")
    test = test or (tests[0] if len(tests) == 1 else "interaction")
    if test not in tests:
        raise DgxeError(f"these results have no {test!r} test. Choose from {', '.join(tests)} with --test")
    return test


def _check_one_trait(flat: FlatResults, format: str) -> None:
    if flat.dimension != "variants":
        raise DgxeError(f"the {format} format holds variants, not {flat.dimension}. Use tsv, csv or parquet")
    if len(traits := flat.labels("traits")) != 1:
        raise DgxeError(f"the {format} format holds one trait. Choose from {', '.join(traits)} with --trait")


def _write_ssf(layout: GwasSsf, max_p: float | None, out: FilePath, gzipped: bool, overwrite: bool) -> int:
    metadata, md5 = f"{os.fspath(out)}-meta.yaml", hashlib.md5(usedforsecurity=False)
    with write_file(metadata, overwrite) as metadata_file, write_file(out, overwrite) as file:

        def write(data: bytes) -> None:
            md5.update(data)
            file.write(data)

        batches = map(layout, layout.flat.batches(VARIABLES, layout.test, max_p))
        rows = _write_text(batches, write, "\t", "#NA", gzipped)
        metadata_file.write(layout.metadata(posixpath.basename(shown(out)), md5.hexdigest()))
    if layout.unfit:
        log.warning(
            "%d tested variants are left out: GWAS-SSF allows only human chromosomes, positive positions "
            "and alleles made of A, C, G and T",
            layout.unfit,
        )
    log.info("Fill in the genome assembly, genotyping technology and ancestry in %s", shown(metadata))
    return rows


def _write_text(
    batches: Iterator[Columns], write: Callable[[bytes], object], separator: str, missing: str, gzipped: bool
) -> int:
    """Batches are formatted and compressed side by side; gzip members in a row are one gzip file."""

    def packed(text: bytes) -> bytes:
        return gzip.compress(text, compresslevel=1, mtime=0) if gzipped else text

    def render(batch: Columns) -> tuple[int, bytes]:
        arrays = [
            delimited.p_values_as_text(values.neg_log10) if isinstance(values, PValues) else _array(values)
            for values in batch.values()
        ]
        return len(arrays[0]), packed(delimited.lines(arrays, separator, missing))

    first, rows = next(batches), 0
    write(packed(delimited.header_line(first, separator)))
    pending: deque[Future[tuple[int, bytes]]] = deque()
    with ThreadPoolExecutor(min(_THREADS, pa.cpu_count())) as pool:
        for batch in chain([first], batches, [None]):
            if batch is not None:
                pending.append(pool.submit(render, batch))
            while len(pending) > (0 if batch is None else _THREADS):
                count, data = pending.popleft().result()
                write(data)
                rows += count
    return rows


def _write_parquet(batches: Iterator[Columns], file: BinaryIO) -> int:
    from pyarrow import parquet

    tables = (pa.table({name: _array(values) for name, values in batch.items()}) for batch in batches)
    first, rows = next(tables), 0
    text = [field.name for field in first.schema if pa.types.is_string(field.type)]
    with parquet.ParquetWriter(file, first.schema, compression="zstd", use_dictionary=text) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _array(values: np.ndarray | PValues) -> pa.Array:
    if isinstance(values, PValues):  # too small a p-value becomes the least float: a true bound, unlike 0
        values = np.maximum(10.0**-values.neg_log10, np.finfo(float).smallest_subnormal)
    if values.dtype.kind in "OUT":
        return pa.array(values.astype(object, copy=False), pa.string(), from_pandas=True)
    return pa.array(values, from_pandas=True)
