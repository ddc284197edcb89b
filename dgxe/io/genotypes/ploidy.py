"""Who has one allele at which variants."""

from collections.abc import Sequence

import numpy as np

from dgxe.io.contigs import canonical_contig
from dgxe.stats.blocks import Haploid


def haploid_contigs(contigs: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the contigs where males are haploid, and where everyone is.

    As in PLINK 2, the pseudo-autosomal regions are known by their codes: XY, 25, PAR1 and PAR2.
    """
    names = np.array([canonical_contig(name) for name in contigs], object)
    return names == "X", (names == "Y") | (names == "MT")


class SexPloidy:
    """Ploidy for formats that store every call as diploid."""

    def __init__(self, contigs: Sequence[str], male: np.ndarray) -> None:
        pairs = zip(haploid_contigs(contigs), (male, np.ones_like(male)), strict=True)
        self._rules = [(where, who) for where, who in pairs if where.any() and who.any()]

    def __bool__(self) -> bool:
        return bool(self._rules)

    def haploid(self, contig: np.ndarray) -> tuple[Haploid, ...]:
        return tuple(Haploid(where[contig], who) for where, who in self._rules if where[contig].any())


class PloidyGroups:
    """Gathers variants whose calls agree on who is haploid. A missing call agrees with anything."""

    def __init__(self, n_variants: int) -> None:
        self._n_variants = n_variants
        self._groups: list[tuple[Haploid, np.ndarray]] = []

    def add(self, variant: int, haploid: np.ndarray, diploid: np.ndarray) -> None:
        if not haploid.any():
            return
        for group, known_diploid in reversed(self._groups):
            if not (haploid & known_diploid).any() and not (diploid & group.samples).any():
                break
        else:
            group = Haploid(np.zeros(self._n_variants, bool), np.zeros_like(haploid))
            known_diploid = np.zeros_like(haploid)
            self._groups.append((group, known_diploid))
        group.variants[variant] = True
        group.samples[:] |= haploid
        known_diploid |= diploid

    def haploid(self) -> tuple[Haploid, ...]:
        return tuple(group for group, _ in self._groups)
