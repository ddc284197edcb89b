"""The 2-bit copy of the calls that an imported store keeps beside `call_genotype`, for speed.

Each piece starts with a checksum of the first bytes of the `call_genotype` chunk that it was made with.
Those bytes state a Blosc block size that Blosc never chooses by itself, so any other program that writes
the chunk changes them, even to edit one call. Then the piece is passed over, and the chunk is read.
"""

import struct
import zlib
from dataclasses import dataclass

import numpy as np
from numcodecs import blosc

from dgxe.io.genotypes.dataset_calls import HardCalls
from dgxe.io.genotypes.dataset_labels import DatasetLabels
from dgxe.io.genotypes.rows import as_array, as_key, ascending, compose, runs
from dgxe.io.genotypes.source import stack_blocks
from dgxe.io.genotypes.store import StoredArray
from dgxe.io.genotypes.views import View
from dgxe.io.storage import locate, with_retries
from dgxe.stats.blocks import Block, Haploid

GROUP = "packed_calls"
ATTRIBUTE = "packed_calls_layout"  # the shape and chunks of `call_genotype` at import
_SIGNED_BYTES = 4096
_HEADER = struct.Struct("<II")  # the checksum, and the number of haploid groups


def signature_block_size(n_bytes: int) -> int:
    """Blosc's own block sizes are powers of two, or the whole chunk."""
    return min(n_bytes // 2, 2**18) // 64 * 64 + 192


def encode_piece(block: Block, genotype_chunk: bytes) -> bytes:
    masks = [np.packbits(np.concatenate(group)).tobytes() for group in block.haploid]
    header = _HEADER.pack(zlib.crc32(genotype_chunk[:_SIGNED_BYTES]), len(masks))
    return b"".join([header, *masks, blosc.compress(block.values, b"zstd", 1, blosc.NOSHUFFLE)])


@dataclass(frozen=True, eq=False)
class PackedCopy:
    """Reads all stored samples, at the rows that a view of `call_genotype` selects."""

    stored: StoredArray
    calls: View
    labels: DatasetLabels

    @classmethod
    def of(cls, calls: View, labels: DatasetLabels) -> "PackedCopy | None":
        base = calls.base
        if not isinstance(base, StoredArray) or base.name != "call_genotype":
            return None
        unchanged = base.store_attrs.get(ATTRIBUTE) == [list(base.shape), list(base.chunks)]
        return cls(base, calls, labels) if unchanged else None

    def read(self, rows: np.ndarray) -> Block:
        stored_rows = as_array(compose(self.calls.index[0], rows))
        wanted, first, order = np.unique(stored_rows, return_index=True, return_inverse=True)
        chunks, within = np.divmod(wanted, self.stored.chunks[0])
        blocks = []
        for run in runs(chunks):
            piece = self._piece(int(chunks[run.start]))
            blocks.append(
                self._from_calls(rows[first[run]]) if piece is None else piece.take(as_key(within[run]))
            )
        return stack_blocks(blocks).take(as_key(order))

    def _from_calls(self, rows: np.ndarray) -> Block:
        all_samples = View(self.stored, (self.calls.index[0], *map(range, self.stored.shape[1:])))
        wanted, order = ascending(rows)
        return HardCalls(all_samples, self.labels).read(wanted).take(order)

    def _piece(self, chunk: int) -> Block | None:
        content = self.stored.store.folder.read(f"{GROUP}/{chunk}")
        if content is None or len(content) < _HEADER.size + 16:
            return None
        checksum, n_groups = _HEADER.unpack_from(content)
        if checksum != self._checksum(chunk):
            return None
        n_rows, n_samples = self.stored.chunks[0], self.stored.shape[1]
        masks = np.frombuffer(content, np.uint8, n_groups * ((n_rows + n_samples + 7) // 8), _HEADER.size)
        frame = memoryview(content)[_HEADER.size + len(masks) :]
        if int.from_bytes(frame[12:16], "little") != len(frame):  # Blosc would read past a truncated frame
            return None
        values = np.empty((n_rows, (n_samples + 3) // 4), np.uint8)
        blosc.decompress(frame, values)
        groups = [np.unpackbits(mask).view(bool) for mask in np.split(masks, n_groups)] if n_groups else []
        return Block(values, n_samples, tuple(Haploid(g[:n_rows], g[n_rows:][:n_samples]) for g in groups))

    def _checksum(self, chunk: int) -> int | None:
        fs, path = locate(f"{self.stored.store.folder.url}/call_genotype/{chunk}.0.0")

        def checksum() -> int | None:
            try:
                return zlib.crc32(fs.cat_file(path, start=0, end=_SIGNED_BYTES))
            except FileNotFoundError:
                raise self.stored.store.half_written(f"call_genotype lacks chunk {chunk}") from None

        return with_retries(checksum)
