import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from serai.host.identity import machine_lock, node_id, stored_node_id
from serai.model.problem import SeraiError


def test_workers_that_start_together_agree_on_one_id(tmp_path):
    assert stored_node_id(tmp_path / "data") is None
    with ThreadPoolExecutor(16) as pool:
        ids = set(pool.map(node_id, [tmp_path / "data"] * 16))
    assert ids == {stored_node_id(tmp_path / "data")}
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["node-id"]


def test_an_id_restored_with_an_editor_is_the_same_id(tmp_path):
    made = node_id(tmp_path)
    (tmp_path / "node-id").write_bytes(f"\ufeff{made.upper()}\r\n\r\n".encode())
    assert node_id(tmp_path) == made


def test_a_damaged_id_is_refused_and_not_replaced(tmp_path):
    (tmp_path / "node-id").write_text("oops")
    with pytest.raises(SeraiError, match="does not hold a UUID"):
        node_id(tmp_path)
    assert (tmp_path / "node-id").read_text() == "oops"


def test_a_data_folder_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SeraiError, match="Cannot use the data folder"):
        node_id(tmp_path / "file")


def test_the_lock_admits_one_worker_of_each_name(tmp_path):
    refused = pytest.raises(SeraiError, match=rf"Another probe \(process {os.getpid()}\)")
    with machine_lock(tmp_path, "probe"), machine_lock(tmp_path, "runner"), refused, machine_lock(tmp_path, "probe"):
        pass
    with machine_lock(tmp_path, "probe"):
        pass
