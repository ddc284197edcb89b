"""`dgxe simulate genes`."""

from typing import Any, get_args

import click

import dgxe
from dgxe.cli.options import CommaList
from dgxe.cli.study_options import report, study_options
from dgxe.schema import Inference


@click.command()
@click.option("--genotypes", metavar="PATH", help="Take the gene's LD from these.  [default: simulated]")
@click.option("--region", "regions", help="Where the gene starts in them, such as 20:44689000-45000000.")
@click.option("--variants", "n_variants", type=int, help="Common variants in the gene.  [default: 15]")
@click.option("--samples", type=CommaList(), default="200,500,1000", help="Sample sizes.")
@click.option("--variances", type=CommaList(), default="1,2,3", help="Error variances.")
@click.option("--effects", type=CommaList(), default="0,0.5,1", help="Multiples of the gene's effect.")
@click.option("--shape", type=click.Choice(["curved", "linear"]), help="Of the effects.  [default: curved]")
@click.option("--inference", type=click.Choice(get_args(Inference)), help="As in a scan.  [default: classic]")
@click.option("--alpha", type=float, help="Level of the tests.  [default: 0.05]")
@study_options
def genes(samples: list[str], variances: list[str], effects: list[str], **options: Any) -> None:
    """Repeat the study of Sa et al. (2016): size and power of the gene tests.

    \b
    Example:
      dgxe simulate genes --samples 500 --variances 1 --replicates 40
    """
    report(
        dgxe.simulate.gene_study,
        ["n_samples", "variance", "effect", "model", "overall", "interaction", "omnibus"],
        samples=list(map(click.INT, samples)),
        variances=list(map(click.FLOAT, variances)),
        effects=list(map(click.FLOAT, effects)),
        **options,
    )
