"""Gene-level analyses: varying-coefficient regression on sparse principal components."""

from dgxe.genes.fit import fit_gene
from dgxe.genes.gene_fit import GeneFit
from dgxe.genes.scan import scan_genes

__all__ = ["GeneFit", "fit_gene", "scan_genes"]
