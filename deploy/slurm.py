"""Run a dgxe command on Slurm jobs that start for it and end with it. Needs dask-jobqueue and cryptography.

\b
  python deploy/slurm.py --interface ib0 --partition short --jobs 50 -- \\
      scan cohort.vcz --pheno pheno.tsv --pheno-name bmi --exposure activity --out bmi.zarr
"""

import os

import click
import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from dgxe.cli.main import main as dgxe

# Dask always opens an HTTP port. This keeps it on loopback, and the empty routes below leave it no pages.
HTTP_ADDRESS = "127.0.0.1:0"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--interface", default="lo", help="The network that the nodes share. The default suits one node."
)
@click.option("--jobs", default=10, help="The most jobs at once. One that ends or is pre-empted is replaced.")
@click.option("--cores", default=4, help="Threads in each job.")
@click.option("--memory", default="8GiB", help="Memory of each job.")
@click.option("--walltime", default="02:00:00", help="Time limit of each job.")
@click.option("--partition", help="Slurm partition.")
@click.option("--account", help="Slurm account.")
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], jobs: int, partition: str | None, **job_options: object) -> None:
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.adaptive.target-duration": "300s"})
    with (
        SLURMCluster(
            name="dgxe",
            job_name="dgxe",
            queue=partition,
            processes=1,  # so that a job holds the null model once
            security=True,
            shared_temp_directory=os.getcwd(),  # for this run's TLS key, in a file only its owner can read
            log_directory="dgxe-logs",
            scheduler_options={"dashboard": False, "dashboard_address": HTTP_ADDRESS},
            worker_extra_args=["--no-dashboard", "--dashboard-address", HTTP_ADDRESS],
            job_script_prologue=["export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"],
            **job_options,
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.adapt(minimum_jobs=1, maximum_jobs=jobs)
        click.echo("Waiting for the first Slurm job, whose memory sets the size of the blocks.", err=True)
        client.wait_for_workers(1)
        dgxe(list(command), prog_name="dgxe")


if __name__ == "__main__":
    run()
