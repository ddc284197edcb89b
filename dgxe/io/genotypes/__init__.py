"""Genotypes in any format, as a lazy sgkit Dataset for users and as blocks for the analyses."""

from dgxe.io.genotypes.genotypes import Genotypes
from dgxe.io.genotypes.opening import GenotypeInput, as_genotypes, open_genotypes
from dgxe.io.genotypes.source import Part, Samples

__all__ = ["GenotypeInput", "Genotypes", "Part", "Samples", "as_genotypes", "open_genotypes"]
