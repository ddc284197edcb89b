"""The files of an imported store, which is a plain sgkit dataset."""

import threading
from dataclasses import replace

import numpy as np
from numcodecs import PackBits, blosc

from dgxe.io.genotypes.as_dataset import Union, chunk_rows
from dgxe.io.genotypes.calls import call_genotype
from dgxe.io.genotypes.genotypes import Genotypes
from dgxe.io.zarr_format import Array
from dgxe.stats.blocks import Block, Haploid
from dgxe.stats.linear_algebra import tiles

_BLOSC_BLOCK = 2**18
# LZ4 is twice as fast as Zstandard, both ways. It keeps the store under twice the size of a .bed as long as
# no more than this share of the mask's bytes is set, which is 4% of the calls.
_FEW_MISSING = 0.15
_kept = threading.local()


class StoreWriter:
    # Changes with how chunks are cut or encoded, so that no import continues one that was laid out otherwise.
    LAYOUT = 2

    def __init__(self, genotypes: Genotypes) -> None:
        self._union = union = Union(genotypes)
        self.n_samples = len(union.samples)
        self._arrays = {
            name: Array(name, dims, tuple(union.sizes()[dim] for dim in dims), dtype, chunk_rows(union, name))
            for name, (dims, dtype) in union.variables().items()
        }
        self._arrays["call_genotype_mask"] = replace(
            self._arrays["call_genotype_mask"], filters=[PackBits().get_config()]
        )
        self.call_rows = self._arrays["call_genotype"].chunks[0]
        self.label_rows = self._arrays["variant_id"].chunks[0]

    def first_files(self) -> dict[str, bytes]:
        """Each array's metadata, and the arrays that have no value for each variant."""
        files: dict[str, bytes] = {}
        for array in self._arrays.values():
            files |= array.metadata_files()
        for name, (dims, values) in self._union.small_variables().items():
            array = Array(name, dims, values.shape, values.dtype, len(values))
            files |= array.metadata_files() | array.chunk_file(0, values)
        return files

    def chunk_files(self, start: int) -> dict[str, bytes]:
        """The chunks that start at this row. A chunk of labels spans a whole number of chunks of calls."""
        files = self._call_files(start // self.call_rows, self._rows_from(start, self.call_rows))
        if start % self.label_rows == 0:
            files |= self._label_files(start // self.label_rows, self._rows_from(start, self.label_rows))
        return files

    def _rows_from(self, start: int, size: int) -> np.ndarray:
        return np.arange(start, min(start + size, self._union.genotypes.n_variants))

    def _label_files(self, chunk: int, rows: np.ndarray) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for name, array in self._arrays.items():
            if name.startswith("variant_"):
                files |= array.chunk_file(chunk, self._union.label(name, rows))
        return files

    def _call_files(self, chunk: int, rows: np.ndarray) -> dict[str, bytes]:
        block = _padded(self._union.read(rows), self.call_rows)
        genotypes = call_genotype(block, _scratch((len(block), block.n_samples, 2)))
        mask = _packed_signs(genotypes.reshape(-1))
        codec = b"lz4" if np.count_nonzero(mask) < _FEW_MISSING * len(mask) else b"zstd"
        files = {
            f"call_genotype/{chunk}.0.0": _compressed(genotypes, codec, blosc.BITSHUFFLE),
            f"call_genotype_mask/{chunk}.0.0": _compressed(mask, codec, blosc.NOSHUFFLE),
        }
        if not block.packed:
            files[f"call_dosage/{chunk}.0"] = _compressed(block.values, b"zstd", blosc.NOSHUFFLE)
            files[f"call_dosage_mask/{chunk}.0"] = _compressed(
                np.isnan(block.values), codec, blosc.BITSHUFFLE
            )
        return files


def _scratch(shape: tuple[int, ...]) -> np.ndarray:
    """The thread's own int8 array. Fresh memory for each chunk costs the system a tenth of an import."""
    if getattr(_kept, "array", np.empty(0)).shape != shape:
        _kept.array = np.empty(shape, np.int8)
    return _kept.array


def _padded(block: Block, n_rows: int) -> Block:
    """Zarr stores the last chunk at full size too."""
    if not (extra := n_rows - len(block)):
        return block
    haploid = tuple(Haploid(np.pad(group.variants, (0, extra)), group.samples) for group in block.haploid)
    return Block(np.pad(block.values, ((0, extra), (0, 0))), block.n_samples, haploid)


def _packed_signs(alleles: np.ndarray) -> np.ndarray:
    """`PackBits().encode(alleles < 0)`, without that large array: the number of spare bits, then the bits."""
    encoded = np.empty(1 + (len(alleles) + 7) // 8, np.uint8)
    encoded[0], bits = -len(alleles) % 8, encoded[1:]
    for tile in tiles(len(bits), 2**14):
        bits[tile] = np.packbits(alleles[8 * tile.start : 8 * tile.stop] < 0)
    return encoded


def _compressed(values: np.ndarray, codec: bytes, shuffle: int) -> bytes:
    """A Blosc frame states its own settings, so they need not be those of the array's metadata."""
    return blosc.compress(values, codec, 1, shuffle, _BLOSC_BLOCK)
