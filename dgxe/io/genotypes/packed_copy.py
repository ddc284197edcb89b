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

_SIGNED_BYTES = 4096
_BLOSC_BLOCK = 2**17
_HEADER = struct.Struct("<II")  # the checksum, and the number of haploid groups


def signature_block_size(n_bytes: int) -> int:
    """Blosc's own block sizes are powers of two, or the whole chunk."""
    return min(n_bytes // 2, 2**20) // 64 * 64 + 192


def piece_file(chunk: int, block: Block, genotype_chunk: bytes, n_stored_bytes: int) -> dict[str, bytes]:
    """`block` has a whole chunk's rows, whose other files take `n_stored_bytes`."""
    masks = [np.packbits(np.concatenate(group)).tobytes() for group in block.haploid]
    header = _HEADER.pack(_checksum(genotype_chunk, len(block), block.n_samples), len(masks))
    # LZ4 unpacks six times as fast, but must not take the store to twice the size of a .bed.
    frame = blosc.compress(block.values, b"lz4", 1, blosc.NOSHUFFLE, _BLOSC_BLOCK)
    if n_stored_bytes + len(frame) > 1.8 * block.values.nbytes:
        frame = blosc.compress(block.values, b"zstd", 1, blosc.NOSHUFFLE, _BLOSC_BLOCK)
    return {_name(chunk): b"".join([header, *masks, frame])}


def _name(chunk: int) -> str:
    """In the array's own folder, where Zarr ignores it, and removes it with the array."""
    return f"call_genotype/packed-{chunk}"


def _checksum(genotype_chunk: bytes, n_rows: int, n_samples: int) -> int:
    return zlib.crc32(genotype_chunk[:_SIGNED_BYTES] + struct.pack("<QQ", n_rows, n_samples))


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
        return cls(base, calls, labels) if (base.store.folder / _name(0)).is_file() else None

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
        content = self.stored.store.folder.read(_name(chunk))
        if content is None or len(content) < _HEADER.size + 16:
            return None
        checksum, n_groups = _HEADER.unpack_from(content)
        n_rows, n_samples = self.stored.chunks[0], self.stored.shape[1]
        if checksum != _checksum(with_retries(self._first_bytes, chunk), n_rows, n_samples):
            return None
        masks = np.frombuffer(content, np.uint8, n_groups * ((n_rows + n_samples + 7) // 8), _HEADER.size)
        frame = memoryview(content)[_HEADER.size + len(masks) :]
        if int.from_bytes(frame[12:16], "little") != len(frame):  # Blosc would read past a truncated frame
            return None
        values = np.empty((n_rows, (n_samples + 3) // 4), np.uint8)
        blosc.decompress(frame, values)
        groups = [np.unpackbits(mask).view(bool) for mask in np.split(masks, n_groups)] if n_groups else []
        return Block(values, n_samples, tuple(Haploid(g[:n_rows], g[n_rows:][:n_samples]) for g in groups))

    def _first_bytes(self, chunk: int) -> bytes:
        fs, path = locate(f"{self.stored.store.folder.url}/call_genotype/{chunk}.0.0")
        try:
            return fs.cat_file(path, start=0, end=_SIGNED_BYTES)
        except FileNotFoundError:
            raise self.stored.store.half_written(f"call_genotype lacks chunk {chunk}") from None
