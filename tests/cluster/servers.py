"""Real schedulers, workers and an S3 server, as processes on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from dgxe.io.storage import with_retries
from tests.toy_scan import wait_until

ROOT = Path(__file__).parents[2]
SECRET = "dummy-secret-for-tests"
DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Processes(ExitStack):
    """Kills what it started. Their output is in `folder`/log."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def __enter__(self):
        try:
            self.begin()
        except BaseException:
            self.close()
            raise
        return self

    def begin(self):
        pass

    def start(self, command, **environment):
        with open(self.folder / "log", "ab") as log:
            environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, env=environment)
        self.callback(kill, process)
        return process


def kill(process):
    process.kill()
    process.wait()


class Minio(Processes):
    def begin(self):
        self.port = free_port()
        self.serve()

    def serve(self):
        self.server = self.start(
            ["minio", "--certs-dir=certs", "server", f"--address=127.0.0.1:{self.port}", "data"],
            MINIO_ROOT_USER="dummy",
            MINIO_ROOT_PASSWORD=SECRET,
            MINIO_BROWSER="off",
            MINIO_UPDATE="off",
        )
        wait_until(lambda: is_listening(self.port))

    def client_environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",  # leaves the retries to dgxe
        }

    def make_bucket(self, name):
        from s3fs import S3FileSystem

        S3FileSystem.clear_instance_cache()  # an earlier server had another port
        with_retries(S3FileSystem().mkdir, name)


class Cluster(Processes):
    def begin(self):
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self.start([*DASK, "scheduler", f"--port={port}", *ON_LOOPBACK])
        wait_until(lambda: is_listening(port))
        self.client = Client(self.address, set_as_default=False)
        self.callback(self.client.close)

    def add_workers(self, count, *options, **environment):
        """Single-thread workers with no nanny, so that a killed one stays dead."""
        before = set(self.client.nthreads())
        command = [*DASK, "worker", self.address, "--nthreads=1", "--no-nanny", *ON_LOOPBACK, *options]
        workers = [self.start(command, **environment) for _ in range(count)]
        wait_until(lambda: len(set(self.client.nthreads()) - before) == count)
        return workers
