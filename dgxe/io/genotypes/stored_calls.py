"""Blocks from the chunks of a store's biallelic `call_genotype`, several times faster than through Zarr."""

from dataclasses import dataclass

import numpy as np

from dgxe.io.genotypes.bit_planes import Calls, read_calls
from dgxe.io.genotypes.dataset_calls import HardCalls
from dgxe.io.genotypes.dataset_labels import DatasetLabels
from dgxe.io.genotypes.ploidy import PloidyGroups
from dgxe.io.genotypes.rows import as_array, as_key, ascending, compose, runs
from dgxe.io.genotypes.source import stack_blocks
from dgxe.io.genotypes.store import StoredArray
from dgxe.io.genotypes.views import View
from dgxe.stats.blocks import Block, Haploid


@dataclass(frozen=True, eq=False)
class StoredCalls:
    """Reads the rows that a view selects. Its samples stay in their stored columns."""

    stored: StoredArray
    calls: View
    labels: DatasetLabels
    strips: list[int]  # the chunks of samples from which the view takes anyone

    @classmethod
    def of(cls, calls: View, labels: DatasetLabels) -> "StoredCalls | None":
        stored = calls.base
        if not isinstance(stored, StoredArray) or stored.name != "call_genotype" or not stored.is_plain_blosc:
            return None
        _, width, ploidy = stored.chunks
        if stored.dtype != np.int8 or ploidy != 2 or (width % 4 and width < stored.shape[1]):
            return None
        return cls(stored, calls, labels, np.unique(as_array(calls.index[1]) // width).tolist())

    def read(self, rows: np.ndarray) -> Block:
        stored_rows = as_array(compose(self.calls.index[0], rows))
        wanted, first, order = np.unique(stored_rows, return_index=True, return_inverse=True)
        chunks, within = np.divmod(wanted, self.stored.chunks[0])
        blocks = []
        for run in runs(chunks):
            block = self._from_planes(int(chunks[run.start]), within[run])
            blocks.append(self._through_zarr(rows[first[run]]) if block is None else block)
        return stack_blocks(blocks).take(as_key(order))

    def _through_zarr(self, rows: np.ndarray) -> Block:
        all_samples = View(self.stored, (self.calls.index[0], *map(range, self.stored.shape[1:])))
        wanted, order = ascending(rows)
        return HardCalls(all_samples, self.labels).read(wanted).take(order)

    def _from_planes(self, chunk: int, rows: np.ndarray) -> Block | None:
        codes, single = {}, {}
        for strip in self.strips:
            if (calls := self._strip(chunk, strip, rows)) is None:
                return None
            codes[strip] = calls.codes
            if calls.single is not None:
                single[strip] = calls.single
        values = self._side_by_side(codes, len(rows))
        haploid = self._haploid(values, self._side_by_side(single, len(rows))) if single else ()
        return Block(values, self.stored.shape[1], haploid)

    def _strip(self, chunk: int, strip: int, rows: np.ndarray) -> Calls | None:
        frame = self.stored.read_chunk(chunk, strip, 0)
        try:
            return None if frame is None else read_calls(frame, self.stored.chunks, rows)
        except RuntimeError as error:
            raise self.stored.undecodable(error) from None

    def _side_by_side(self, strips: dict[int, np.ndarray], n_rows: int) -> np.ndarray:
        n_samples, width = self.stored.shape[1], self.stored.chunks[1]
        if width == n_samples:
            return strips[0]
        whole = np.zeros((n_rows, (n_samples + 3) // 4), np.uint8)
        for strip, values in strips.items():
            place = whole[:, strip * width // 4 :][:, : values.shape[1]]
            place[:] = values[:, : place.shape[1]]
        return whole

    def _haploid(self, codes: np.ndarray, single: np.ndarray) -> tuple[Haploid, ...]:
        """As `calls.haploid_of_calls`, with four people to a byte."""
        chosen = np.zeros((4 * codes.shape[1], 2), bool)
        chosen[as_array(self.calls.index[1]), 0] = True
        people, groups = np.packbits(chosen, bitorder="little"), PloidyGroups(len(codes))
        for row, (code, one_allele) in enumerate(zip(codes, single, strict=True)):
            homozygous = ~(code ^ code >> 1) & people
            groups.add(row, homozygous & one_allele, homozygous & ~one_allele)
        n_bits = 2 * self.stored.shape[1]
        return tuple(
            group._replace(samples=np.unpackbits(group.samples, count=n_bits, bitorder="little")[::2] > 0)
            for group in groups.haploid()
        )
