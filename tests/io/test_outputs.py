import os
import threading
import uuid

import pytest

from dgxe.errors import DgxeError
from dgxe.io.outputs import write_file
from dgxe.io.storage import Folder


@pytest.fixture(params=["disk", "memory"])
def folder(request, tmp_path):
    return Folder.at(tmp_path / "new folder" if request.param == "disk" else f"memory://{uuid.uuid4()}")


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(folder):
    path = f"{folder.url}/table.tsv"
    with write_file(path) as file:
        file.write(b"first")
        assert folder.read("table.tsv") is None
    with pytest.raises(DgxeError, match="table.tsv already exists.*--overwrite"), write_file(path):
        pass
    with pytest.raises(RuntimeError), write_file(path, overwrite=True) as file:
        file.write(b"half")
        raise RuntimeError
    assert folder.read("table.tsv") == b"first"
    with write_file(path, overwrite=True) as file:
        file.write(b"second")
    assert folder.read("table.tsv") == b"second" and folder.names() == ["table.tsv"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(DgxeError, match="already exists"), write_file(tmp_path / "table.tsv"):
        (tmp_path / "table.tsv").write_text("theirs")
    assert (tmp_path / "table.tsv").read_text() == "theirs"


def test_a_folder_is_never_replaced(tmp_path):
    with pytest.raises(DgxeError, match="is a folder"), write_file(tmp_path, overwrite=True):
        pass


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    with write_file(pipe, overwrite=True) as file:
        file.write(b"rows")
    reader.join(30)
    assert received == [b"rows"] and pipe.is_fifo()
