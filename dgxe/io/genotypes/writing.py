"""The files of an imported store: a plain sgkit dataset, and the packed copy of its calls."""

import numpy as np
from numcodecs import blosc

from dgxe.io.genotypes.as_dataset import Union, call_variables, chunk_rows
from dgxe.io.genotypes.genotypes import Genotypes
from dgxe.io.genotypes.packed_copy import piece_file, signature_block_size
from dgxe.io.zarr_format import Array
from dgxe.stats.blocks import Block, Haploid


class StoreWriter:
    def __init__(self, genotypes: Genotypes) -> None:
        self._union = union = Union(genotypes)
        self.n_samples = len(union.samples)
        self._arrays = {
            name: Array(name, dims, tuple(union.sizes()[dim] for dim in dims), dtype, chunk_rows(union, name))
            for name, (dims, dtype) in union.variables().items()
        }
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
        arrays = call_variables(block)
        files = {f"{name}/{chunk}{'.0' * (array.ndim - 1)}": _compressed(array) for name, array in arrays}
        if block.packed:
            files |= piece_file(
                chunk, block, files[f"call_genotype/{chunk}.0.0"], sum(map(len, files.values()))
            )
        return files


def _padded(block: Block, n_rows: int) -> Block:
    """Zarr stores the last chunk at full size too."""
    if not (extra := n_rows - len(block)):
        return block
    haploid = tuple(Haploid(np.pad(group.variants, (0, extra)), group.samples) for group in block.haploid)
    return Block(np.pad(block.values, ((0, extra), (0, 0))), block.n_samples, haploid)


def _compressed(values: np.ndarray) -> bytes:
    """A Blosc frame states its own settings, so they need not be those of the array's metadata."""
    if values.dtype == bool and np.count_nonzero(values) < 0.015 * values.size:
        codec, shuffle = b"lz4", blosc.NOSHUFFLE  # three times as fast, and small enough for so few
    else:
        codec, shuffle = b"zstd", blosc.BITSHUFFLE if values.itemsize == 1 else blosc.NOSHUFFLE
    return blosc.compress(
        np.ascontiguousarray(values), codec, 1, shuffle, signature_block_size(values.nbytes)
    )
