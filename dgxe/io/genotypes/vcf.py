"""VCF and BCF. One pass finds where each record lies, so no index is needed; cyvcf2 parses the genotypes."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, BinaryIO

import cyvcf2
import numpy as np

from dgxe.errors import DgxeError
from dgxe.io.genotypes.files import File
from dgxe.io.genotypes.gzip_members import MaybeGzipped
from dgxe.io.genotypes.records import Record, RecordFile, excerpt
from dgxe.io.genotypes.sample_files import text_array
from dgxe.io.genotypes.source import Samples, digest
from dgxe.io.genotypes.vcf_calls import as_block
from dgxe.stats.blocks import Block

_BCF_MAGIC = b"BCF\x02"
_SITES_AT_ONCE = 2**14
_N_SITE_COLUMNS = 9

cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors only: each excerpt would repeat the header's warnings


class Vcf(RecordFile):
    def __init__(self, file: File, field: str | None) -> None:
        self.file, self._content = file, MaybeGzipped(file)
        with self._content.open() as stream:
            self._header = _bcf_header(stream) if stream.peek(4)[:4] == _BCF_MAGIC else _text_header(stream)
            names = re.search(rb"\n#CHROM(?:\t[^\t\n]*){7}\tFORMAT\t([^\r\n]+)", self._header)
            if names is None:
                raise DgxeError(f"{file} has no samples, or no tab-separated header line #CHROM ... FORMAT.")
            samples = Samples(text_array(names[1].decode(errors="replace").split("\t")))
            super().__init__(file, self._find_records(stream), samples)
        # A DS that the header does not declare gets its own error, rather than being passed over.
        has_dosages = b"##FORMAT=<ID=DS," in self._header or self._starts_with_dosages()
        if field == "DS" and not has_dosages:
            raise DgxeError(f"{file} has no DS values. Leave out --field.")
        self.packed = field == "GT" or not has_dosages

    def fingerprint(self) -> str:
        return digest(self.file.stamp(), self.packed)

    def read_bytes(self, start: int, stop: int) -> bytes:
        return self._content.read(start, stop)

    def read(self, rows: np.ndarray) -> Block:
        alleles = self.table.column("allele", rows)
        return as_block(self._variants(rows), alleles, self.n_samples, self.packed, self.file)

    def _variants(self, rows: np.ndarray) -> Iterator[cyvcf2.Variant]:
        return self._parsed(chain.from_iterable(self.records(rows)))

    def _starts_with_dosages(self) -> bool:
        return any("DS" in variant.FORMAT for variant in self._variants(np.array([0])))

    def _parsed(self, records: Iterable[bytes | memoryview], **options: Any) -> Iterator[cyvcf2.Variant]:
        with excerpt(self._header, records) as path, self._reader(path, **options) as reader:
            yield from self._checked(reader)

    def _reader(self, path: str, **options: Any) -> closing:
        try:
            return closing(cyvcf2.VCF(path, **options))
        except Exception as error:  # cyvcf2 raises nothing more specific
            raise self.file.truncated(f"htslib cannot parse its header ({error})") from None

    def _checked(self, variants: Iterable[cyvcf2.Variant]) -> Iterator[cyvcf2.Variant]:
        variant = None
        try:
            for variant in variants:  # noqa: UP028
                yield variant
        except Exception as error:
            place = f"the record after {variant.CHROM}:{variant.POS}" if variant else "a record"
            raise self.file.truncated(f"htslib cannot parse {place} ({error})") from None

    def _find_records(self, stream: BinaryIO) -> Iterator[Record]:
        return self._bcf_records(stream) if self._header[:4] == _BCF_MAGIC else self._text_records(stream)

    def _text_records(self, stream: BinaryIO) -> Iterator[Record]:
        stop = len(self._header)
        for number, line in enumerate(stream, self._header.count(b"\n") + 1):
            start, stop = stop, stop + len(line)
            if line.isspace():
                continue
            fields = line.split(b"\t", _N_SITE_COLUMNS)
            n_columns = len(fields) + fields[-1].count(b"\t")
            if n_columns != _N_SITE_COLUMNS + self.n_samples or not fields[1].lstrip(b"-").isdigit():
                raise self.file.truncated(
                    f"line {number:,} has {n_columns:,} columns for {self.n_samples:,} samples, "
                    "or no position"
                )
            chromosome, position, name, other, effect = (
                field.decode(errors="replace") for field in fields[:5]
            )
            yield Record(chromosome, int(position), name, other, effect.split(","), start, stop)

    def _bcf_records(self, stream: BinaryIO) -> Iterator[Record]:
        sites, stop = self._bcf_sites(stream), len(self._header)
        while batch := list(islice(sites, _SITES_AT_ONCE)):
            variants = self._parsed((site for site, _ in batch), samples=[])
            for variant, (_, size) in zip(variants, batch, strict=True):
                yield as_record(variant, stop, stop := stop + size)

    def _bcf_sites(self, stream: BinaryIO) -> Iterator[tuple[bytes, int]]:
        """Each record without its genotypes, and its full size. It starts with the sizes of its halves."""
        while sizes := stream.read(8):
            site_size, calls_size = struct.unpack("<II", sizes.ljust(8, b"\xff"))
            halves = stream.read(site_size + calls_size) if len(sizes) == 8 else b""
            if len(halves) != site_size + calls_size:
                raise self.file.truncated("its last record is incomplete")
            yield struct.pack("<II", site_size, 0) + halves[:site_size], 8 + len(halves)


def as_record(variant: cyvcf2.Variant, start: int, stop: int) -> Record:
    return Record(
        variant.CHROM, variant.POS, variant.ID or ".", variant.REF, variant.ALT or ["."], start, stop
    )


def _bcf_header(stream: BinaryIO) -> bytes:
    start = stream.read(9)
    return start + stream.read(int.from_bytes(start[5:], "little"))


def _text_header(stream: BinaryIO) -> bytes:
    lines = [stream.readline()]
    while lines[-1].startswith(b"##"):
        lines.append(stream.readline())
    return b"".join(lines)
