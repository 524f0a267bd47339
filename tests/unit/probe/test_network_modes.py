import time

import pytest

from serai.host import network_lacks
from serai.host.network_lacks import NetworkLack
from serai.model.job import Job, Network, TaskGroup
from serai.model.node import Node
from serai.scheduling.feasibility.filters import filters_of
from serai_workers.probe.fingerprints import network_modes
from serai_workers.probe.reading import Reading


@pytest.mark.parametrize(
    ("ruled_out", "refused"),
    [((), set()), (("bridge",), {"bridge"}), (("bridge", "cni", "none"), {"bridge", "cni/own", "none"})],
)
def test_a_node_refuses_only_the_modes_that_its_runner_rules_out(tmp_path, ruled_out, refused):
    network_lacks.save(tmp_path, (NetworkLack(modes=ruled_out, need="root"),))
    node = Node(name="n", attributes={"plugins.cni.network.own": "true", **network_modes.read(tmp_path, "").attributes})

    def passes(mode):
        group = TaskGroup(name="g", networks=[Network(mode=mode)])
        return all(check.passes(node) for check in filters_of(Job(id="j"), group))

    assert {mode for mode in ("host", "bridge", "cni/own", "none") if not passes(mode)} == refused


def test_missing_plugins_count_only_once_the_probe_has_had_them_for_a_while(tmp_path):
    def read(later_s):
        return network_modes.read(tmp_path, str(tmp_path), lambda: time.time() + later_s)

    network_lacks.save(tmp_path, (NetworkLack(modes=("bridge",), need="the CNI plugin portmap", plugins=("portmap",)),))
    assert read(3600) == Reading()
    (tmp_path / "portmap").touch()
    assert read(-3600) == Reading()
    assert read(3600).attributes == {"network.mode.bridge": "false"}
    assert [note.message for note in read(3600).notes] == ['For "bridge", the runner needs the CNI plugin portmap']


def test_a_torn_file_rules_nothing_out(tmp_path):
    (tmp_path / "network-lacks.json").write_text('{"lacks": [')
    assert network_modes.read(tmp_path, "") == Reading()
