"""Two-bit calls from a compressed chunk of `call_genotype`, with no byte for each allele in between.

sgkit, bio2zarr and `dgxe import` compress these chunks with Blosc's bit shuffle, which stores each block of
bytes as eight planes: bit 0 of every byte, then bit 1, and so on. Asked not to undo the shuffle, Blosc
returns the planes, in which one byte covers the alleles of four people, as one byte of a `Block` does.
The frame's header is described in c-blosc's README_CHUNK_FORMAT.rst.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit
from numcodecs import blosc

from dgxe.stats.linear_algebra import tiles

# Version, flags and item size, then the bytes in the chunk, in a block and in the frame. Each block's
# offset in the frame follows.
_HEADER = struct.Struct("<BxBB3I")
_BYTE_SHUFFLED, _COPIED, _BIT_SHUFFLED = 1, 2, 4
_PIECE_BYTES = 2**22  # of planes at a time, which stay in the cache

_FIRST = 0b01010101  # each person's first allele in a plane, and the low bit of their code in a block


class Calls(NamedTuple):
    """Packed rows of codes and, if anyone has no second allele, rows with the low bit set for those."""

    codes: np.ndarray
    single: np.ndarray | None


def read_calls(frame: bytes, shape: tuple[int, ...], rows: np.ndarray) -> Calls | None:
    """Some ascending rows of an int8 chunk of (variants, samples, 2). A damaged frame is a RuntimeError.

    None if the frame is not bit-shuffled, or holds anything but 0, 1, -1 and -2.
    """
    version, flags, item_size, size, block_size, frame_size = _HEADER.unpack(frame[:16].ljust(16))
    if (size, frame_size) != (np.prod(shape), len(frame)):  # Blosc would read past the end of a short one
        raise RuntimeError("it has the wrong length")
    form = version, item_size, flags & (_BYTE_SHUFFLED | _COPIED | _BIT_SHUFFLED)
    # Blosc leaves a block as it is unless the planes fill whole bytes.
    if form != (2, 1, _BIT_SHUFFLED) or size % 8 or block_size % 8 or not 0 < block_size <= size:
        return None
    codes, single = np.empty(size // 8 + 1, np.uint8), np.zeros(size // 8 + 1, np.uint8)
    any_single = False
    for start, planes in _pieces(frame, size, block_size, 2 * shape[1] * rows, 2 * shape[1]):
        stray, haploid = _decode(planes, block_size, codes[start // 8 :], single[start // 8 :])
        if stray:
            return None
        any_single |= haploid
    return Calls(_rows_of(codes, rows, shape[1]), _rows_of(single, rows, shape[1]) if any_single else None)


def _pieces(
    frame: bytes, size: int, block_size: int, starts: np.ndarray, length: int
) -> Iterator[tuple[int, np.ndarray]]:
    """The planes of the blocks that hold these ranges of bytes, some at a time, and where those start."""
    # A frame cannot be shorter than a block, so a short last block goes with the one before it.
    n_blocks = size // block_size
    first, last = (min(int(at) // block_size, n_blocks - 1) for at in (starts[0], starts[-1] + length - 1))
    per_piece = max(1, _PIECE_BYTES // block_size)
    offsets = np.frombuffer(frame, "<u4", -(-size // block_size), _HEADER.size)
    edited, planes = bytearray(frame), np.empty((per_piece + 1) * block_size, np.uint8)
    edited[2] &= ~_BIT_SHUFFLED
    for piece in tiles(last + 1 - first, per_piece):
        start, stop = first + piece.start, first + piece.stop
        n_bytes = (size if stop == n_blocks else stop * block_size) - start * block_size
        chosen = offsets[start : stop + 1].tobytes()
        struct.pack_into("<I", edited, 4, n_bytes)
        edited[_HEADER.size : _HEADER.size + len(chosen)] = chosen
        blosc.decompress(edited, planes)
        yield start * block_size, planes[:n_bytes]


@njit(nogil=True, cache=True)
def _decode(blocks: np.ndarray, block_size: int, codes: np.ndarray, single: np.ndarray) -> tuple[bool, bool]:
    """Fill in the calls, end to end. Returns whether any allele is stray, and whether anyone is haploid.

    Alleles 0, 1, -1 and -2 are 00000000, 00000001, 11111111 and 11111110: planes 1 to 7 are all the sign.
    """
    stray = any_single = np.uint8(0)
    for start in range(0, len(blocks), block_size):
        planes = blocks[start : start + block_size].reshape(8, -1)
        odd, negative, out = planes[0], planes[7], codes[start // 8 :]
        for number in range(1, 7):
            plane = planes[number]
            for byte in range(len(plane)):
                stray = np.uint8(stray | plane[byte] ^ negative[byte])
        for byte in range(len(odd)):
            first, second, no_second = odd[byte], np.uint8(odd[byte] >> 1), np.uint8(negative[byte] >> 1)
            alone = np.uint8(no_second & ~second & _FIRST)
            missing = np.uint8(negative[byte] | no_second & second)
            second = np.uint8(second | alone & first)
            low, high = missing | ~(first | second), ~(missing | first & second)
            out[byte] = low & _FIRST | (high & _FIRST) << 1
            any_single = np.uint8(any_single | alone)
        if any_single:
            out = single[start // 8 :]
            for byte in range(len(odd)):
                out[byte] = (negative[byte] & ~odd[byte]) >> 1 & _FIRST
    return stray != 0, any_single != 0


@njit(nogil=True, cache=True)
def _rows_of(pairs: np.ndarray, rows: np.ndarray, n_people: int) -> np.ndarray:
    """From pairs of bits that lie end to end, where a row may start inside a byte."""
    packed = np.empty((len(rows), (n_people + 3) // 4), np.uint8)
    for at, row in enumerate(rows):
        source, target = pairs[row * n_people // 4 :], packed[at]
        shift = np.uint16(2 * (row * n_people % 4))
        for byte in range(len(target)):
            target[byte] = np.uint16(source[byte] | np.uint16(source[byte + 1]) << 8) >> shift
    return packed
