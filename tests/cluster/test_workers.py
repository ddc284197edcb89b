"""Workers that die, join late or differ, and a scheduler that is lost or was never there."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from threadpoolctl import threadpool_info

from dgxe.engine import Compute, Shared, cluster, run_tasks
from dgxe.errors import DgxeError
from tests.cluster.servers import free_port, kill
from tests.toy_scan import scan, started, wait_until

OLDER_DGXE = "--preload=import dgxe; dgxe.__version__ = '0.0.1'"


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal").mkdir()
    yield tmp_path / "journal"
    (tmp_path / "go").touch()


@pytest.fixture
def background(bare_cluster):
    pool = ThreadPoolExecutor(1)
    yield pool.submit
    pool.shutdown(wait=False)


def test_what_workers_are_given(bare_cluster):
    bare_cluster.add_workers(1, "--memory-limit=1GiB", OPENBLAS_NUM_THREADS="2")
    bare_cluster.add_workers(1, "--memory-limit=4GiB")
    compute = Compute(scheduler=bare_cluster.address)
    assert (compute.n_threads(), compute.bytes_per_thread()) == (2, 2**30 / 4)

    def task(model):
        time.sleep(0.02)
        return os.getpid(), id(model), max(library["num_threads"] for library in threadpool_info())

    model = Shared(np.ones(3_000_000))
    seen = set(run_tasks(task, [(model,)] * 200, compute, "Test"))
    assert len(seen) == len({pid for pid, _, _ in seen}) == 2  # one copy of the model on each
    assert {threads for _, _, threads in seen} == {1}
    transfers = bare_cluster.client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
    assert sum(transfers.values()) == 1  # the other worker had it from the scheduler


def test_a_scan_waits_for_workers_and_outlives_the_loss_of_all(bare_cluster, background, journal, tmp_path):
    # With no failure allowed, the first loss is like the fourth on a cluster of spot nodes.
    bare_cluster.client.run_on_scheduler(
        lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
    )
    (tmp_path / "go").touch()
    out = tmp_path / "out.zarr"
    run = background(scan, out, journal=journal, hold=True, size=1000, scheduler=bare_cluster.address)
    [first] = bare_cluster.add_workers(1)
    wait_until(lambda: len(started(journal)) > 5)
    (tmp_path / "go").unlink()
    kill(first)
    assert len(started(journal)) < 100
    (tmp_path / "go").touch()
    bare_cluster.add_workers(1)
    xr.testing.assert_identical(run.result(120), scan(size=1000))


def test_a_block_that_kills_its_worker_ends_the_run(bare_cluster):
    bare_cluster.client.run_on_scheduler(
        lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
    )
    bare_cluster.add_workers(1)
    with pytest.raises(DgxeError, match="lack of memory"):
        run_tasks(signal.raise_signal, [(signal.SIGKILL,)], Compute(scheduler=bare_cluster.address), "Test")


def test_another_version_of_dgxe_is_refused_also_on_a_late_worker(bare_cluster, background, journal):
    run = background(scan, journal=journal, scheduler=bare_cluster.address)
    wait_until(lambda: bare_cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    bare_cluster.add_workers(1, OLDER_DGXE)
    with pytest.raises(DgxeError, match="A worker has dgxe version 0.0.1"):
        run.result(120)
    with pytest.raises(DgxeError, match="Worker tcp://127.0.0.1.* has dgxe version 0.0.1"):
        scan(journal=journal, scheduler=bare_cluster.address)
    assert started(journal) == []


def test_a_lost_scheduler_ends_the_run_with_advice(bare_cluster, background, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    run = background(scan, tmp_path / "out.zarr", scheduler=bare_cluster.address)
    wait_until(lambda: bare_cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    bare_cluster.client.close()
    kill(bare_cluster.scheduler)
    with pytest.raises(DgxeError, match="scheduler was lost.*same command"):
        run.result(120)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "bogus://127.0.0.1:{port}", "127.0.0.1:x"])
def test_no_scheduler_at_the_address(address, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with pytest.raises(DgxeError, match="Cannot connect to the Dask scheduler"):
        scan(scheduler=address.format(port=free_port()))
