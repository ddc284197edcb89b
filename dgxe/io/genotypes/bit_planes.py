"""Chunks of `call_genotype` and its mask, compressed straight from 2-bit calls.

Blosc's bit shuffle stores a block of bytes as eight planes: bit 0 of every byte, then bit 1, and so on. For
alleles 0, 1 and -1 the planes follow from the 2-bit codes by a few logical operations, so the calls are never
unpacked to eight times their size. The frame is as in c-blosc's README_CHUNK_FORMAT.rst.
"""

import struct
from functools import lru_cache

import numpy as np
from numcodecs import zstd

from dgxe.io.genotypes.packed_copy import signature_block_size
from dgxe.io.genotypes.rows import batches
from dgxe.stats.blocks import Block

_ZSTD_UNSPLIT_BITSHUFFLED = 0b1001_0100
_LOW_BITS = 0b0101_0101


def has_planes(block: Block) -> bool:
    """Blosc shuffles only whole groups of eight bytes, and stores a tiny chunk as it is."""
    n_calls = len(block) * block.n_samples
    return block.packed and not block.haploid and n_calls % 4 == 0 and n_calls >= 2048


def call_chunks(block: Block) -> dict[str, bytes]:
    codes = _without_padding(block)
    block_size = signature_block_size(8 * len(codes))
    genotypes, masks = [], []
    for piece in batches(len(codes), block_size // 8):
        low, high = codes[piece] & _LOW_BITS, codes[piece] >> 1 & _LOW_BITS
        odd = ~(high + 2 * (high & low))  # the alleles that are 1 or -1
        missing = 3 * (low & ~high)
        # -1 has all eight bits, and True only the lowest.
        genotypes.append(_compressed(odd, missing))
        masks.append(_compressed(missing, np.zeros_like(missing)))
    blocks = {"call_genotype": genotypes, "call_genotype_mask": masks}
    return {name: _frame(blocks[name], 8 * len(codes), block_size) for name in blocks}


def _without_padding(block: Block) -> np.ndarray:
    """The codes of all rows, end to end. Four rows fill a whole number of bytes."""
    if block.n_samples % 4 == 0:
        return block.values.reshape(-1)
    groups = (block.values[rows] for rows in batches(len(block), 4))
    bits = (np.unpackbits(rows, axis=1, count=2 * block.n_samples, bitorder="little") for rows in groups)
    return np.concatenate([np.packbits(rows, bitorder="little") for rows in bits])


def _compressed(first_plane: np.ndarray, other_planes: np.ndarray) -> bytes:
    """Zstandard reads frames that follow one another as one."""
    others = zstd.compress(other_planes.tobytes() * 7, 1) if other_planes.any() else _zeros(len(other_planes))
    content = zstd.compress(first_plane, 1) + others
    # Blosc takes a block that has its full length to be uncompressed.
    return (
        content if len(content) < 8 * len(first_plane) else first_plane.tobytes() + other_planes.tobytes() * 7
    )


@lru_cache(maxsize=8)
def _zeros(plane_bytes: int) -> bytes:
    return zstd.compress(bytes(7 * plane_bytes), 1)


def _frame(blocks: list[bytes], n_bytes: int, block_size: int) -> bytes:
    edges = 16 + 4 * len(blocks) + np.cumsum([0, *(4 + len(block) for block in blocks)])
    header = struct.pack("<4B3I", 2, 1, _ZSTD_UNSPLIT_BITSHUFFLED, 1, n_bytes, block_size, edges[-1])
    sized = (part for block in blocks for part in (struct.pack("<I", len(block)), block))
    return b"".join([header, edges[:-1].astype("<u4").tobytes(), *sized])
