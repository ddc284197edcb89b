import errno
import gc
import gzip
import threading
import traceback
from unittest import mock

import pytest
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io import storage
from dgxe.io.storage import Folder, StorageError, redact, with_retries
from tests import toy_scan


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(storage, "_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ftp://me:secret@host/a.zarr", "ftp://host/a.zarr"),
        ("s3://KEY:se/c@ret@bucket/a", "s3://bucket/a"),
        ("https://token@host/a", "https://host/a"),
        ("Cannot get 'https://host/a?X-Amz-Signature=secret' now", "Cannot get 'https://host/a' now"),
        ("simplecache::https://host:9000/a?sig=secret", "simplecache::https://host:9000/a"),
        ("https://host:9000/me@lab/a", "https://host:9000/me@lab/a"),
        ("/home/me@lab/why?.zarr", "/home/me@lab/why?.zarr"),
    ],
)
def test_redact(text, expected):
    assert redact(text) == expected


def test_passing_errors_change_nothing(tmp_path, monkeypatch):
    def every_other_call_fails(function):
        failing = False

        def call(*args, **options):
            nonlocal failing
            if failing := not failing:
                raise ConnectionResetError
            return function(*args, **options)

        return call

    expected = toy_scan.scan()
    monkeypatch.setattr(toy_scan, "values", every_other_call_fails(toy_scan.values))
    monkeypatch.setattr(storage, "_write_by_rename", every_other_call_fails(storage._write_by_rename))
    xr.testing.assert_identical(toy_scan.scan(tmp_path / "out.zarr"), expected)


def test_a_readers_own_words_do_not_hide_a_passing_error():
    worded = DgxeError("cannot read the cohort")
    worded.__cause__ = TimeoutError()
    assert with_retries(mock.Mock(side_effect=[worded, "read"])) == "read"


@pytest.mark.parametrize("error", [PermissionError(), FileNotFoundError(), OSError(errno.ENOSPC, "full")])
def test_lasting_errors_end_at_once(error):
    with pytest.raises(StorageError, match=type(error).__name__):
        with_retries(request := mock.Mock(side_effect=error))
    assert request.call_count == 1


def test_a_damaged_file_is_not_waited_for():
    with pytest.raises(StorageError, match="Not a gzipped file"):
        with_retries(request := mock.Mock(side_effect=gzip.BadGzipFile("Not a gzipped file")))
    assert request.call_count == 3


def test_endless_errors_end_without_credentials_in_logs_or_tracebacks(caplog):
    request = mock.Mock(
        side_effect=OSError(errno.EIO, "503 from https://me:hunter2@host/a?signature=hunter2")
    )
    with pytest.raises(StorageError, match="503 from https://host/a") as raised:
        with_retries(request)
    assert request.call_count == 4 and "trying again" in caplog.text
    assert "hunter2" not in caplog.text + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://KEY:hunter2@bucket/out.zarr", "holds credentials"),
        ("nowhere://me:hunter2@host/out.zarr", "Cannot use nowhere://host/out.zarr"),
        ("memory://run[1]", "without them"),
    ],
)
def test_bad_urls(url, message):
    with pytest.raises(DgxeError, match=message) as raised:
        Folder.at(url)
    assert "hunter2" not in str(raised.value)


def test_a_request_leaves_the_garbage_collector_no_thread_local():
    """In Python 3.11, collecting one while Dask's profiler looks at the stacks hangs the worker."""

    def count():
        return sum(type(thing) is threading.local for thing in gc.get_objects())

    gc.disable()
    try:
        before = count()
        for _ in range(50):
            storage.with_retries(int)
        assert count() <= before
    finally:
        gc.enable()
