import os
import shutil

import pytest

from tests.cluster.servers import Cluster, Minio


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """A real S3 server with the bucket `study`, which this process and its children are set up to use."""
    pytest.importorskip("s3fs")
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    with pytest.MonkeyPatch.context() as patch, Minio(tmp_path_factory.mktemp("minio")) as server:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in server.client_environment().items():
            patch.setenv(name, value)
        server.make_bucket("study")
        yield server


@pytest.fixture
def bare_cluster(tmp_path):
    """A scheduler process with no workers yet."""
    with Cluster(tmp_path) as cluster:
        yield cluster
