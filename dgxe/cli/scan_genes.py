"""`dgxe scan-genes`."""

from typing import Any

import click

import dgxe
from dgxe.cli.design_options import design_options, pop_design
from dgxe.cli.genotype_options import genotype_options, pop_genotypes
from dgxe.cli.options import CommaList, compute, given, group, output
from dgxe.cli.scan_options import scan_options

gene_options = group(
    click.option(
        "--gene-types", type=CommaList(), help="Keep these types from a GTF or GFF3, such as protein_coding."
    ),
    click.option("--gene-ranges", metavar="FILE", help="Where the genes are that a GMT's pathways name."),
    click.option(
        "--components",
        type=click.Choice(["sparse", "pca", "variants"]),
        help="Sparse or ordinary principal components; or every variant, with a linear interaction.  "
        "[default: sparse]",
    ),
    click.option("--flank", type=int, metavar="BP", help="Widen each gene on both sides.  [default: 0]"),
    click.option("--min-variants", type=int, help="Fewest variants in a tested gene.  [default: 3]"),
    click.option("--variance", type=float, help="Share of a gene's variance to explain.  [default: 0.8]"),
    click.option("--max-components", type=int, help="Most components for a gene.  [default: 200]"),
)


def pop_genes(options: dict[str, Any]) -> Any:
    """The table that --genes, --gene-types and --gene-ranges describe."""
    path, types, ranges = (options.pop(name) for name in ("genes", "gene_types", "gene_ranges"))
    return dgxe.read_genes(path, gene_types=types, genes=ranges)


@click.command("scan-genes")
@genotype_options
@click.option(
    "--genes",
    required=True,
    metavar="FILE",
    help="GTF, GFF3, BED, PLINK range list, MAGMA gene.loc, regenie set list or GMT.",
)
@gene_options
@design_options
@scan_options
@output("The results store, such as genes.zarr.")
@compute
def scan_genes(**options: Any) -> None:
    """Test whether each gene's effect varies with the exposure.

    \b
    Example:
      dgxe scan-genes demo/cohort.bed --genes demo/genes.bed --pheno demo/pheno.tsv \\
          --pheno-name bmi --exposure activity --covar-name age,sex,pc1,pc2 --out genes.zarr
    """
    dgxe.scan_genes(pop_genotypes(options), pop_design(options), pop_genes(options), **given(options))
