"""VCF and BCF. One pass finds where each record lies, so no index is needed; cyvcf2 parses the genotypes."""

import re
import struct
from collections.abc import Iterator
from contextlib import closing
from typing import Any, BinaryIO

import cyvcf2
import numpy as np

from dgxe.errors import DgxeError
from dgxe.io.genotypes.calls import (
    MISSING_ALLELE,
    NO_ALLELE,
    checked_dosages,
    complete_from_calls,
    count_copies,
    haploid_of_calls,
)
from dgxe.io.genotypes.files import File
from dgxe.io.genotypes.gzip_members import MaybeGzipped
from dgxe.io.genotypes.records import Record, RecordFile, excerpt
from dgxe.io.genotypes.sample_files import text_array
from dgxe.io.genotypes.source import Samples, digest
from dgxe.stats.blocks import Block

_BCF_MAGIC = b"BCF\x02"
_BATCH_BYTES = 2**25
_N_SITE_COLUMNS = 9

cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors only: each excerpt would repeat the header's warnings


class Vcf(RecordFile):
    def __init__(self, file: File, field: str | None) -> None:
        self.file, self._content = file, MaybeGzipped(file)
        with self._content.first_pass() as stream:
            is_bcf = stream.peek(4).startswith(_BCF_MAGIC)
            self._header = _bcf_header(stream) if is_bcf else _text_header(stream)
            names = re.search(rb"\n#CHROM(?:\t[^\t\n]*){7}\tFORMAT\t([^\r\n]+)", self._header)
            if names is None:
                raise DgxeError(f"{file} has no samples, or no tab-separated header line #CHROM ... FORMAT.")
            samples = Samples(text_array(names[1].decode(errors="replace").split("\t")))
            self.n_samples, self._has_dosages = len(samples), False
            super().__init__(
                file, self._bcf_records(stream) if is_bcf else self._text_records(stream), samples
            )
        if field == "DS" and not self._has_dosages:
            raise DgxeError(f"{file} has no DS values. Leave out --field.")
        self.packed = field == "GT" or not self._has_dosages
        self.read(np.array([0]))

    def fingerprint(self) -> str:
        return digest(self.file.stamp(), self.packed)

    def read_bytes(self, start: int, stop: int) -> bytes:
        return self._content.read(start, stop)

    def read(self, rows: np.ndarray) -> Block:
        values = np.empty((len(rows), self.n_samples), np.int8 if self.packed else np.float32)
        alleles, single = self.table.column("allele", rows), {}
        variants = self._parsed(record for batch in self.records(rows) for record in batch)
        for row, variant in zip(range(len(rows)), variants, strict=True):
            copies, haploid = self._calls(variant, alleles[row])
            values[row] = copies if self.packed else self._dosages(variant, alleles[row], copies, haploid)
            if haploid is not None:
                single[row] = haploid
        block = Block.from_calls(values) if self.packed else checked_dosages(values, (), str(self.file))
        return Block(block.values, self.n_samples, haploid_of_calls(block, single))

    def _parsed(self, records: Any, **options: Any) -> Iterator[Any]:
        with excerpt(self._header, records) as path:
            variant = None
            try:
                with closing(cyvcf2.VCF(path, **options)) as reader:
                    for variant in reader:  # noqa: UP028
                        yield variant
            except Exception as error:  # cyvcf2 raises nothing more specific
                place = (
                    f"the record after {variant.CHROM}:{variant.POS}" if variant else "its header or a record"
                )
                raise self.file.truncated(f"htslib cannot parse {place} ({error})") from None

    def _calls(self, variant: Any, allele: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Copies of the allele, and the calls with no second allele if there are any."""
        if "GT" not in variant.FORMAT:
            if self.packed:
                raise DgxeError(f"{self._place(variant)} has no GT. Genotypes must be given as GT or DS.")
            return np.full(self.n_samples, MISSING_ALLELE, np.int8), None
        indices = variant.genotype.array()[:, :-1]  # the last column is the phase
        if indices.shape[1] > 2 or indices.max() > len(variant.ALT):
            raise DgxeError(
                f"{self._place(variant)} has a call with over two alleles, or one that ALT lacks."
            )
        pairs = np.full((self.n_samples, 2), NO_ALLELE, np.int8)
        # All other alleles are alike here, and there can be more than int8 holds.
        pairs[:, : indices.shape[1]] = np.where(indices < 0, indices, indices == allele)
        copies, lowest, _ = count_copies(pairs.reshape(1, -1), np.zeros(1, np.int64), np.ones(1, np.int64))
        return copies[0], pairs[:, 1] == NO_ALLELE if lowest[0] == NO_ALLELE else None

    def _dosages(
        self, variant: Any, allele: int, copies: np.ndarray, haploid: np.ndarray | None
    ) -> np.ndarray:
        dosages = np.full(self.n_samples, np.nan, np.float32)
        stored = variant.format("DS") if "DS" in variant.FORMAT else None
        if stored is not None and stored.dtype.kind not in "fi":
            raise DgxeError(f"The header of {self.file} must declare ##FORMAT=<ID=DS,Number=A,Type=Float>.")
        if stored is not None and stored.shape[1] == max(1, len(variant.ALT)):
            column = stored[:, allele - 1]
            dosages[:] = np.where(column > -(2**30), column, np.nan)  # missing is NaN, or the least integer
        elif stored is not None and "GT" not in variant.FORMAT and not np.isnan(stored).all():
            raise DgxeError(f"{self._place(variant)} must have one DS for each alternate allele.")
        complete_from_calls(dosages, copies, haploid)
        return dosages

    def _place(self, variant: Any) -> str:
        return f"{self.file}, at {variant.CHROM}:{variant.POS},"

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
            self._has_dosages |= b"DS" in fields[8].split(b":")
            yield Record(chromosome, int(position), name, other, effect.split(","), start, stop)

    def _bcf_records(self, stream: BinaryIO) -> Iterator[Record]:
        self._has_dosages, stop = b"##FORMAT=<ID=DS," in self._header, len(self._header)
        while batch := self._bcf_batch(stream):
            for record, variant in zip(batch, self._parsed(batch, samples=[]), strict=True):
                start, stop = stop, stop + len(record)
                yield Record(
                    variant.CHROM,
                    variant.POS,
                    variant.ID or ".",
                    variant.REF,
                    variant.ALT or ["."],
                    start,
                    stop,
                )

    def _bcf_batch(self, stream: BinaryIO) -> list[bytes]:
        """A record starts with the lengths of its two halves."""
        batch, size = [], 0
        while size < _BATCH_BYTES and (lengths := stream.read(8)):
            expected = 8 + sum(struct.unpack("<II", lengths.ljust(8, b"\0")))
            batch.append(lengths + stream.read(expected - 8))
            if len(batch[-1]) != expected:
                raise self.file.truncated("its last record is incomplete")
            size += expected
        return batch


def _bcf_header(stream: BinaryIO) -> bytes:
    start = stream.read(9)
    return start + stream.read(int.from_bytes(start[5:], "little"))


def _text_header(stream: BinaryIO) -> bytes:
    lines = [stream.readline()]
    while lines[-1].startswith(b"##"):
        lines.append(stream.readline())
    return b"".join(lines)
