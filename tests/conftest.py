from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import settings

from dgxe.cli.main import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """Other tools' public test files, which are kept outside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """The address of a scheduler with two worker processes."""
    from distributed import LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as local:
        yield local.scheduler_address


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The `folder` that `dgxe demo` wrote, and its `output`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("study") / "demo"
    result = CliRunner().invoke(main, ["demo", "--out", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return SimpleNamespace(folder=folder, output=result.output)
