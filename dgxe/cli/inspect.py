"""`dgxe inspect`."""

from typing import Any

import click

import dgxe
from dgxe.cli.genotype_options import genotype_options
from dgxe.cli.options import given


@click.command()
@genotype_options
def inspect(genotypes: tuple[str, ...], **options: Any) -> None:
    """Describe genotypes or results at a glance, finished or not.

    GENO is a genotype store, genotype files, or a results store.

    \b
    Example:
      dgxe inspect demo/cohort.bed
      dgxe inspect demo/variants.zarr
    """
    click.echo(dgxe.inspect(genotypes, **given(options)))
