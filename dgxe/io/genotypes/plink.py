"""What PLINK's .bed and .pgen share: a list of variants, a list of samples, and ploidy from sex."""

import numpy as np

from dgxe.io.genotypes.files import File
from dgxe.io.genotypes.ploidy import SexPloidy
from dgxe.io.genotypes.sample_files import read_plink_samples
from dgxe.io.genotypes.source import Label, Part, digest
from dgxe.io.genotypes.variant_files import VariantFile
from dgxe.stats.blocks import Haploid


class PlinkFiles:
    chunk_variants = 1

    def __init__(self, file: File, variants: VariantFile, sample_file: File) -> None:
        self.file, self.variants, self.sample_file = file, variants, sample_file
        samples, male = read_plink_samples(sample_file)
        self.n_samples = len(samples)
        self.parts: tuple[Part, ...] = (Part(0, len(variants.table), samples),)
        self.contigs = variants.table.contigs
        self._ploidy = SexPloidy(self.contigs, male)

    def label(self, name: Label, rows: np.ndarray) -> np.ndarray:
        return self.variants.table.column(name, rows)

    def haploid(self, rows: np.ndarray) -> tuple[Haploid, ...]:
        return self._ploidy.haploid(self.label("contig", rows)) if self._ploidy else ()

    def fingerprint(self) -> str:
        return digest([file.stamp() for file in (self.file, self.variants.file, self.sample_file)])

    def check_readable(self) -> None:
        self.file.check_readable()
        self.variants.file.check_readable()
