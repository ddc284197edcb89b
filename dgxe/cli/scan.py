"""`dgxe scan`."""

from typing import Any

import click

import dgxe
from dgxe.cli.design_options import design_options, pop_design
from dgxe.cli.genotype_options import genotype_options, pop_genotypes
from dgxe.cli.options import compute, given
from dgxe.cli.scan_options import scan_options, scan_output, variant_options


@click.command()
@genotype_options
@design_options
@scan_options
@variant_options
@scan_output("The results store, such as snps.zarr.")
@compute
def scan(**options: Any) -> None:
    """Test each variant for interaction with the exposure.

    \b
    Example:
      dgxe scan demo/cohort.bed --pheno demo/pheno.tsv --pheno-name bmi \\
          --exposure activity --covar-name age,sex,pc1,pc2 --out snps.zarr
    """
    dgxe.scan_variants(pop_genotypes(options), pop_design(options), **given(options))
